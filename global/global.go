// Package global assembles the thin layer above the locations: its store, API,
// rollout controller and couriers. It is internal to Atoll. Nothing in a
// location depends on it being there.
package global

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-platform/atoll/global/api"
	"github.com/atoll-platform/atoll/global/courier"
	"github.com/atoll-platform/atoll/global/ledger"
	"github.com/atoll-platform/atoll/global/records"
	"github.com/atoll-platform/atoll/global/recovery"
	"github.com/atoll-platform/atoll/global/rollout"
	"github.com/atoll-platform/atoll/pkg/pki"
	"github.com/atoll-platform/atoll/pkg/server"
	"github.com/atoll-platform/atoll/pkg/store"
)

// Commands returns "global serve".
func Commands() []*cli.Command {
	return []*cli.Command{{
		Name:  "global",
		Usage: "Run the global layer",
		Subcommands: []*cli.Command{{
			Name:  "serve",
			Usage: "Run one of global's servers",
			Flags: server.Flags(":7400"),
			Action: func(c *cli.Context) error {
				config, err := server.ConfigFrom(c)
				if err != nil {
					return err
				}
				if scope := config.Authority.Identity.Scope; scope != pki.Global {
					return cli.Exit(fmt.Sprintf("--credentials: these are %s's; global's are in global.pem", scope), 2)
				}
				return server.Run(c.Context, config, layer)
			},
		}},
	}}
}

func layer(shell *server.Shell) server.Layer {
	tables := records.Declare(shell.Store)
	revisions := ledger.New(shell, tables)
	live := server.NewLeading[api.Live](shell)
	return server.Layer{
		Rules:    api.Rules(),
		Records:  tables,
		Register: api.New(shell, tables, revisions, live).Register,
		Lead: func(ctx context.Context, term *store.Term) error {
			if err := recovery.AfterRestore(ctx, shell, term, tables, revisions); err != nil {
				return err
			}
			group, ctx := errgroup.WithContext(ctx)
			contacts := courier.NewContacts(tables, term.ID)
			publishLeader(ctx, shell, tables, contacts)
			group.Go(func() error { return courier.Run(ctx, shell, term, tables, contacts) })
			if contacts.AwaitFirstRound(ctx) == nil {
				group.Go(func() error { return rollout.Run(ctx, shell, term, tables, revisions, contacts) })
				group.Go(func() error { return live.Hold(ctx, api.NewLive(ctx, tables, contacts)) })
			}
			return group.Wait()
		},
	}
}
