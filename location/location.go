// Package location assembles a datacenter's server: its store, API, fleet,
// replica-set controller and scheduler. It is internal to Atoll. A location needs
// nothing outside itself, and never dials global.
package location

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-platform/atoll/location/api"
	"github.com/atoll-platform/atoll/location/fleet"
	"github.com/atoll-platform/atoll/location/placement"
	"github.com/atoll-platform/atoll/location/records"
	"github.com/atoll-platform/atoll/location/replicaset"
	"github.com/atoll-platform/atoll/location/tracker"
	"github.com/atoll-platform/atoll/pkg/pki"
	"github.com/atoll-platform/atoll/pkg/server"
	"github.com/atoll-platform/atoll/pkg/store"
)

// minHostLostAfter keeps heartbeats, which come six times as often, from being a load of their own.
const minHostLostAfter = time.Second

// Commands returns "location serve".
func Commands() []*cli.Command {
	lostAfter := &cli.DurationFlag{Name: "host-lost-after", Value: time.Minute, Usage: "replace the pods of a host that has been silent for `DURATION`"}
	return []*cli.Command{{
		Name:  "location",
		Usage: "Run and register locations",
		Subcommands: []*cli.Command{{
			Name:  "serve",
			Usage: "Run one of a location's servers",
			Flags: append(server.Flags(":7401"), lostAfter),
			Action: func(c *cli.Context) error {
				config, err := server.ConfigFrom(c)
				if err != nil {
					return err
				}
				if config.Authority.Identity.Scope == pki.Global {
					return cli.Exit("--credentials: these are global's; a location's are in locations/NAME.pem", 2)
				}
				if lostAfter.Get(c) < minHostLostAfter {
					return cli.Exit(fmt.Sprintf("--host-lost-after: the least is %s", minHostLostAfter), 2)
				}
				return server.Run(c.Context, config, func(shell *server.Shell) server.Layer { return layer(shell, lostAfter.Get(c)) })
			},
		}},
	}}
}

func layer(shell *server.Shell, hostLostAfter time.Duration) server.Layer {
	tables := records.Declare(shell.Store)
	live := server.NewLeading[api.Live](shell)
	return server.Layer{
		Rules:    api.Rules(),
		Register: api.New(shell, tables, live).Register,
		Lead: func(ctx context.Context, term *store.Term) error {
			group, ctx := errgroup.WithContext(ctx)
			hosts := fleet.New(shell, term, tables, hostLostAfter)
			view := replicaset.View{Tables: tables, Fleet: hosts}
			blobs := tracker.New()
			group.Go(func() error { return hosts.Run(ctx) })
			group.Go(func() error { return blobs.Run(ctx) })
			group.Go(func() error { return replicaset.Run(ctx, shell, term, view) })
			group.Go(func() error { return placement.Run(ctx, term, tables, hosts, shell.Log) })
			group.Go(func() error { return live.Hold(ctx, &api.Live{View: view, Tracker: blobs, Over: ctx.Done()}) })
			return group.Wait()
		},
	}
}
