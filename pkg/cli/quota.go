package cli

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/atoll-platform/atoll/pkg/cli/view"
	"github.com/atoll-platform/atoll/pkg/spec"
	"github.com/atoll-platform/atoll/pkg/spec/encode"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

func quotaCommand() *cli.Command {
	return &cli.Command{
		Name:   "quota",
		Usage:  "show a project's limits, and how much of each is in use",
		Flags:  []cli.Flag{projectFlag(), outputFlag()},
		Action: action(showQuota),
		Subcommands: []*cli.Command{{
			Name:      "get",
			Usage:     "print a quota's spec, as apply takes it back",
			ArgsUsage: "QUOTA",
			Flags:     readFlags(&cli.Uint64Flag{Name: "revision", Usage: "print revision `N`", DefaultText: "the newest"}),
			Action:    action(getQuota),
		}, {
			Name:      "delete",
			Usage:     "delete a quota, which lifts its limits",
			ArgsUsage: "QUOTA",
			UsageText: "atoll quota delete QUOTA --yes [FLAGS]",
			Flags:     conflictFlags(reasonFlag(), switchFlag("yes", "do not ask", "y"), projectFlag(), outputFlag()),
			Action:    action(deleteQuota),
		}},
	}
}

func showQuota(ctx context.Context, inv *invocation) error {
	t, global, err := inv.global()
	if err != nil {
		return err
	}
	response, err := ask(ctx, t, global.GetQuotaUse, &pb.GetQuotaUseRequest{Project: inv.project()})
	if err != nil {
		return err
	}
	uses := response.GetUses()
	return inv.printList(encode.List(uses), "project "+inv.project()+" has no limits", func() { view.Quota(inv.stdout, uses) })
}

func getQuota(ctx context.Context, inv *invocation) error {
	ref, err := inv.quota()
	if err != nil {
		return err
	}
	t, err := inv.target(ctx)
	if err != nil {
		return err
	}
	return get(ctx, t, ref)
}

func deleteQuota(ctx context.Context, inv *invocation) error {
	ref, err := inv.quota()
	if err != nil {
		return err
	}
	if !inv.Bool("yes") {
		return inv.misuse("this lifts every limit of quota %s; add --yes to go ahead", ref.GetName())
	}
	return inv.edit(ctx, &pb.Edit{Ref: ref, Action: &pb.Edit_Delete{Delete: &pb.Deletion{}}})
}

// quota returns the quota that the first argument names.
func (inv *invocation) quota() (*pb.Ref, error) {
	if err := spec.ValidName(inv.Args().First()); err != nil {
		return nil, inv.misuse("quota: %v", err)
	}
	return &pb.Ref{Kind: pb.Kind_KIND_QUOTA, Project: inv.project(), Name: inv.Args().First()}, nil
}
