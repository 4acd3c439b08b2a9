package cli

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

func logsCommand() *cli.Command {
	return &cli.Command{
		Name:      "logs",
		Usage:     "print the output of a pod, or of all a stage's pods",
		ArgsUsage: "POD|STAGE[/UNIT]",
		Flags: []cli.Flag{
			switchFlag("follow", "keep printing, from new pods too, until interrupted", "f"),
			&cli.UintFlag{Name: "tail", Usage: "start `N` lines before the end of each pod's output", DefaultText: "all that is kept"},
			&cli.StringFlag{Name: "container", Aliases: []string{"c"}, Usage: "only the container called `NAME`"},
			locationFlag("ask only location `NAME`"), projectFlag(),
		},
		Action: action(logs),
	}
}

// A locatedPod is a pod and the site to ask about it.
type locatedPod struct {
	*pb.PodInfo
	site site
}

func logs(ctx context.Context, inv *invocation) error {
	name, unit, hasUnit := strings.Cut(inv.Args().First(), "/")
	if name == "" || hasUnit && unit == "" {
		return inv.misuse("%q is not a pod, a stage or a unit", inv.Args().First())
	}
	sites, err := inv.sites(ctx)
	if err != nil {
		return err
	}
	filter := podFilter{project: inv.String("project"), stage: name, unit: unit}
	pods, err := survey(ctx, sites, func(ctx context.Context, s site) ([]locatedPod, error) { return s.find(ctx, filter) })
	if err != nil {
		return err
	}
	printer := &logPrinter{inv: inv, labelled: len(pods) == 0 || pods[0].GetId() != name}
	switch {
	case inv.Bool("follow") && printer.labelled:
		if len(pods) == 0 {
			inv.stderr.Linef("%s has no pods yet; waiting for one", inv.Args().First())
		}
		var following sync.WaitGroup
		for _, s := range sites {
			following.Go(func() { printer.followStage(ctx, s, filter) })
		}
		following.Wait()
		return nil
	case len(pods) == 0:
		return exitf(exitUsage, `found no pod %q, and no pod of a stage or unit of that name; see "atoll pods"`, inv.Args().First())
	}
	if err := printer.printEach(ctx, pods); ctx.Err() == nil || !inv.Bool("follow") {
		return err
	}
	return nil
}

// find returns the pods of a stage or, if it has none, the pod whose id is the stage's name.
func (s site) find(ctx context.Context, filter podFilter) (found []locatedPod, err error) {
	var pods []*pb.PodInfo
	if spec.ValidName(filter.stage) == nil {
		pods, err = s.pods(ctx, filter)
	}
	if len(pods) == 0 && err == nil && filter.unit == "" {
		pods, err = s.pods(ctx, podFilter{id: filter.stage})
	}
	for _, pod := range pods {
		found = append(found, locatedPod{PodInfo: pod, site: s})
	}
	return found, err
}

// printEach prints one pod after another. It is an error only if none could be read.
func (p *logPrinter) printEach(ctx context.Context, pods []locatedPod) error {
	var errs []error
	for _, pod := range pods {
		if err := p.print(ctx, pod, p.query(pod)); err != nil {
			errs = append(errs, exitf(exitCode(err), "%s: %s", pod.GetId(), message(err)))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if len(errs) == len(pods) {
		return errors.Join(errs...)
	}
	for _, err := range errs {
		p.warnf("%v", err)
	}
	return nil
}

func (p *logPrinter) query(pod locatedPod) *pb.LogQuery {
	query := &pb.LogQuery{Pod: pod.GetId(), Container: p.inv.String("container"), Follow: p.inv.Bool("follow")}
	if p.inv.IsSet("tail") {
		query.Tail = new(uint32(min(p.inv.Uint("tail"), math.MaxUint32)))
	}
	return query
}
