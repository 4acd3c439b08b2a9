//go:build linux

package host

import (
	"context"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/atoll-platform/atoll/host/agent"
	"github.com/atoll-platform/atoll/host/pod"
	"github.com/atoll-platform/atoll/host/proc"
	"github.com/atoll-platform/atoll/pkg/datadir"
	"github.com/atoll-platform/atoll/pkg/rpc"
)

const (
	dataOwner  = "host"
	dataFormat = 1
	podsFolder = "pods"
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

	log.Info().Str("host", name).Str("location", string(location)).Str("address", o.offer.GetAddress()).Msg("host agent started")
	return agent.Run(ctx, agent.Config{
		Offer: o.offer,
		Runner: &pod.Runner{
			Dir:      filepath.Join(dir, podsFolder),
			Location: string(location), Host: name, Address: o.offer.GetAddress(),
			Binary: binary, Build: build, AgentArgs: []string{groupName, podAgentName},
			Log: log,
		},
		Disk: agent.Files{Dir: dir, Log: log},
		Conn: conn,
		Log:  log,
	})
}

// Pods returns the pod agents and containers of the host with the given data
// folder, which must be absolute and have no symbolic links.
func Pods(dataDir string) proc.Family { return pod.Family(filepath.Join(dataDir, podsFolder)) }
