//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-platform/atoll/host/image"
	"github.com/atoll-platform/atoll/host/image/peer"
	"github.com/atoll-platform/atoll/host/network"
	"github.com/atoll-platform/atoll/host/pod"
	"github.com/atoll-platform/atoll/host/runtime/oci"
	"github.com/atoll-platform/atoll/pkg/pki"
	"github.com/atoll-platform/atoll/pkg/registry"
	"github.com/atoll-platform/atoll/pkg/rpc"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const imagesFolder = "images"

func ociFlags() []cli.Flag {
	const category = "With the oci runtime"
	return []cli.Flag{
		&cli.StringSliceFlag{Category: category, Name: "allow", Usage: "take pods that need `FEATURE`: host-paths, host-network or privileged; may be repeated"},
		&cli.StringFlag{Category: category, Name: "oci-runtime", Value: "runc", Usage: "run containers with `PROGRAM`, and any flags that follow it"},
		&cli.StringFlag{Category: category, Name: "sandbox-runtime", Value: "runsc --network=host", Usage: "run sandboxed containers with `PROGRAM`, if it is installed; empty for none"},
		&cli.StringFlag{Category: category, Name: "cgroup-parent", Value: "/atoll", Usage: "make containers' cgroups in `PATH`; a relative one starts at the agent's own"},
		&cli.StringFlag{Category: category, Name: "listen", Usage: "share images with the location's other hosts on `HOST:PORT` (default: --address, and a free port)"},
		&cli.StringSliceFlag{Category: category, Name: "registry-mirror", Usage: "try a mirror first, given as `REGISTRY=MIRROR`; may be repeated"},
		&cli.StringSliceFlag{Category: category, Name: "plain-http-registry", Usage: "reach the registry at `HOST` without TLS; may be repeated"},
		&cli.StringFlag{Category: category, Name: "image-cache", Usage: "keep unused images within `SIZE` (default: until the disk is 85% full)"},
	}
}

type ociOptions struct {
	pod.OCI
	// noProgram says why there is no Program.
	noProgram  error
	registry   *registry.Client
	listen     string
	cacheBytes int64
}

// parseOCI also adds the host's features to its offer.
func parseOCI(c *cli.Context, offer *pb.HostOffer) (o *ociOptions, err error) {
	o = &ociOptions{
		OCI:      pod.OCI{CgroupParent: c.String("cgroup-parent")},
		registry: &registry.Client{Mirrors: map[string][]string{}, PlainHTTP: c.StringSlice("plain-http-registry")},
		listen:   cmp.Or(c.String("listen"), net.JoinHostPort(offer.GetAddress(), "0")),
	}
	for _, pair := range c.StringSlice("registry-mirror") {
		origin, mirror, _ := strings.Cut(pair, "=")
		if origin == "" || mirror == "" || strings.Contains(pair, "://") {
			return nil, usage("--registry-mirror %q: write it as REGISTRY=MIRROR, such as docker.io=mirror.example.com", pair)
		}
		o.registry.Mirrors[origin] = append(o.registry.Mirrors[origin], mirror)
	}
	if err := parseAmount(c, "image-cache", spec.ParseBytes, &o.cacheBytes); err != nil {
		return nil, err
	}
	if offer.Features, err = parseWords(c, "allow", pb.Feature_FEATURE_HOST_PATHS, pb.Feature_FEATURE_HOST_NETWORK, pb.Feature_FEATURE_PRIVILEGED); err != nil {
		return nil, err
	}
	o.Program, o.noProgram = oci.Find(c.String("oci-runtime"))
	switch o.Sandbox, err = oci.Find(c.String("sandbox-runtime")); {
	case err == nil:
		offer.Features = append(offer.Features, pb.Feature_FEATURE_SANDBOX)
	case c.IsSet("sandbox-runtime") && c.String("sandbox-runtime") != "":
		return nil, usage("--sandbox-runtime: %v", err)
	}
	return o, nil
}

// check names all that the machine lacks.
func (o *ociOptions) check(dir string, podNetwork bool) error {
	lacks := append(oci.Missing(dir), o.noProgram)
	if podNetwork && os.Geteuid() == 0 {
		if missing := errors.Join(network.Missing()...); missing != nil {
			lacks = append(lacks, fmt.Errorf("%w (or let pods share the host's network, with --pod-network off)", missing))
		}
	}
	if missing := errors.Join(lacks...); missing != nil {
		return usage("this host cannot offer the oci runtime:\n  %s\nMend that, or offer only plain commands, with no isolation, with --runtime process.",
			strings.ReplaceAll(missing.Error(), "\n", "\n  "))
	}
	return nil
}

// openImages opens the image store, and shares and collects it in a group.
func (o *ociOptions) openImages(ctx context.Context, group *errgroup.Group, dir, address string, creds pki.Source, conn *rpc.Conn, log zerolog.Logger) (*pod.OCI, error) {
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return nil, usage("--listen: %v", err)
	}
	o.listen = listener.Addr().String()
	advertised := net.JoinHostPort(address, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	peers := peer.New(peer.Config{Credentials: creds, Location: conn, Listener: listener, Address: advertised, Log: log})
	o.Images, err = image.Open(image.Config{Dir: filepath.Join(dir, imagesFolder), Registry: o.registry, Peers: peers, MaxBytes: o.cacheBytes, Log: log})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	group.Go(func() error { return peers.Run(ctx, o.Images) })
	group.Go(func() error { return o.Images.Run(ctx) })
	return &o.OCI, nil
}
