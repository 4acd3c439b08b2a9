//go:build linux

package host

import (
	"context"
	"path/filepath"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-platform/atoll/host/agent"
	"github.com/atoll-platform/atoll/host/pod"
	"github.com/atoll-platform/atoll/host/proc"
	"github.com/atoll-platform/atoll/host/volume"
	"github.com/atoll-platform/atoll/pkg/datadir"
	"github.com/atoll-platform/atoll/pkg/rpc"
)

const (
	dataOwner     = "host"
	dataFormat    = 1
	podsFolder    = "pods"
	volumesFolder = "volumes"
)

func serve(ctx context.Context, o options, log zerolog.Logger) error {
	data, err := datadir.Open(o.dataDir, dataOwner, dataFormat)
	if err != nil {
		return err
	}
	defer data.Close()
	// Processes are marked with paths in the folder, so it must have one spelling.
	dir, err := filepath.EvalSymlinks(data.Path)
	if err != nil {
		return err
	}
	if o.oci != nil {
		if err := o.oci.check(dir); err != nil {
			return err
		}
	}
	binary, build, err := runningBinary()
	if err != nil {
		return err
	}
	creds, err := credentials(ctx, dir, o, log)
	if err != nil {
		return err
	}
	location, name := creds.Identity.Scope, creds.Identity.Name
	conn := rpc.Dial(creds, location, o.servers)
	defer conn.Close()

	runner := &pod.Runner{
		Dir:      filepath.Join(dir, podsFolder),
		Location: string(location), Host: name, Offer: o.offer,
		Volumes: volume.Store{Dir: filepath.Join(dir, volumesFolder)},
		Binary:  binary, Build: build, AgentArgs: []string{groupName, podAgentName},
		Log: log,
	}
	group, ctx := errgroup.WithContext(ctx)
	if o.oci != nil {
		if runner.OCI, err = o.oci.openImages(ctx, group, dir, o.offer.GetAddress(), creds, conn, log); err != nil {
			return err
		}
	}
	log.Info().Str("host", name).Str("location", string(location)).Str("address", o.offer.GetAddress()).Msg("host agent started")
	group.Go(func() error {
		return agent.Run(ctx, agent.Config{Offer: o.offer, Runner: runner, Disk: agent.Files{Dir: dir, Log: log}, Conn: conn, Log: log})
	})
	return group.Wait()
}

// PowerOff does to the pods of the host with the given data folder what a reboot would. Its agent must not be running.
func PowerOff(ctx context.Context, dataDir string) error {
	return pod.PowerOff(ctx, filepath.Join(dataDir, podsFolder))
}

// Pods returns the pod agents and containers of the host with the given data
// folder, which must be absolute and have no symbolic links.
func Pods(dataDir string) proc.Family { return pod.Family(filepath.Join(dataDir, podsFolder)) }
