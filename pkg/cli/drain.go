package cli

import (
	"context"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll-platform/atoll/pkg/cli/term"
	"github.com/atoll-platform/atoll/pkg/cli/view"
	"github.com/atoll-platform/atoll/pkg/ids"
	"github.com/atoll-platform/atoll/pkg/spec/encode"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

func drainCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "drain",
		Usage:     "move a host's pods away, within their update policies, and give it no new ones",
		ArgsUsage: "HOST",
		Flags: []cli.Flag{
			switchFlag("wait", "wait until all that can move has"), oneLocationFlag(),
			&cli.DurationFlag{Name: "timeout", Usage: "wait, but fail after `DURATION`; the drain carries on", DefaultText: "none"},
		},
		Action: action(drain),
	}, {
		Name:      "undrain",
		Usage:     "let a host take pods again",
		ArgsUsage: "HOST",
		Flags:     []cli.Flag{oneLocationFlag()},
		Action: action(func(ctx context.Context, inv *invocation) error {
			s, err := inv.setDraining(ctx, false)
			if err == nil {
				inv.stdout.Linef(`%s in %s takes pods again; "atoll rebalance" moves some back`, inv.Args().First(), s.location)
			}
			return err
		}),
	}}
}

func (inv *invocation) setDraining(ctx context.Context, draining bool) (site, error) {
	s, err := inv.answeringSite(ctx)
	if err == nil {
		_, err = insist(ctx, s.target, s.api.DrainHost, &pb.DrainHostRequest{RequestId: ids.New(), Name: inv.Args().First(), Drain: draining})
	}
	return s, err
}

func drain(ctx context.Context, inv *invocation) error {
	s, err := inv.setDraining(ctx, true)
	if err != nil {
		return err
	}
	host, began, leaving := inv.Args().First(), time.Now(), -1
	return until(ctx, func() (bool, error) {
		pods, err := s.pods(ctx, podFilter{host: host})
		if err != nil {
			return false, err
		}
		movable := slices.DeleteFunc(slices.Clone(pods), func(pod *pb.PodInfo) bool { return pod.GetStays() != "" })
		staying := func(w *term.Writer) {
			for _, pod := range pods {
				if pod.GetStays() != "" && len(pod.GetPids()) > 0 {
					w.Linef("  %s stays: %s", pod.GetId(), pod.GetStays())
				}
			}
		}
		switch waits := inv.Bool("wait") || inv.IsSet("timeout"); {
		case inv.IsSet("timeout") && len(movable) > 0 && time.Since(began) > inv.Duration("timeout"):
			return true, exitf(exitFailed, `%s still has %s to move, such as %s; the drain carries on, and "atoll explain %s" says what holds it up`,
				host, view.Count(uint32(len(movable)), "pod"), movable[0].GetId(), movable[0].GetStage())
		case waits && len(movable) > 0:
			if len(movable) != leaving {
				inv.stderr.Linef("%s: %s to go", host, view.Count(uint32(len(movable)), "pod"))
			}
			if leaving < 0 { // The wait may never end.
				staying(inv.stderr)
			}
			leaving = len(movable)
			return false, nil
		case len(movable) > 0:
			inv.stdout.Linef("%s in %s is draining, with %s to go", host, s.location, view.Count(uint32(len(movable)), "pod"))
		default:
			inv.stdout.Linef("%s in %s is drained", host, s.location)
		}
		staying(inv.stdout)
		return true, nil
	})
}

func rebalanceCommand() *cli.Command {
	return &cli.Command{
		Name:      "rebalance",
		Usage:     "spread services over hosts that have come back, within their update policies",
		ArgsUsage: "[STAGE[/UNIT]]",
		Flags:     []cli.Flag{switchFlag("dry-run", "only list the pods that would move"), oneLocationFlag(), projectFlag(), allProjectsFlag(), outputFlag()},
		Action:    action(rebalance),
	}
}

func rebalance(ctx context.Context, inv *invocation) error {
	ref, unit, err := inv.optionalUnit()
	if err != nil {
		return err
	}
	s, err := inv.answeringSite(ctx)
	if err != nil {
		return err
	}
	response, err := insist(ctx, s.target, s.api.Rebalance, &pb.RebalanceRequest{
		RequestId: ids.New(), Project: inv.project(), Stage: ref.GetName(), Unit: unit, DryRun: inv.Bool("dry-run"),
	})
	if err != nil {
		return err
	}
	return inv.printList(encode.List(response.GetPods()), "no move would spread a unit better", func() {
		verb := map[bool]string{false: "will", true: "would"}[inv.Bool("dry-run")]
		for _, pod := range response.GetPods() {
			inv.stdout.Linef("%s %s leave %s", pod.GetId(), verb, pod.GetHost())
		}
	})
}
