package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"
	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/cli/view"
	"github.com/atoll-platform/atoll/pkg/spec"
	"github.com/atoll-platform/atoll/pkg/spec/encode"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// stageAction adapts a command that asks global, or one location, about the stage in its argument.
func stageAction(run func(context.Context, *target, *pb.Ref) error) cli.ActionFunc {
	return readAction(pb.Kind_KIND_STAGE, run)
}

func getCommand() *cli.Command {
	return &cli.Command{
		Name:      "get",
		Usage:     "print a stage's spec, as apply takes it back",
		ArgsUsage: "STAGE",
		Flags:     readFlags(&cli.Uint64Flag{Name: "revision", Usage: "print revision `N`", DefaultText: "the newest"}),
		Action:    stageAction(get),
	}
}

func get(ctx context.Context, t *target, ref *pb.Ref) error {
	response, err := ask(ctx, t, t.Get, &pb.GetRequest{Ref: ref, Revision: t.inv.Uint64("revision")})
	if err != nil {
		return err
	}
	if response.GetObject() == nil {
		return exitf(exitUsage, "%s is deleted by %s", ref.GetName(), provenance(response))
	}
	if err := spec.CheckVocabulary(response.GetObject(), nil); err != nil {
		t.inv.stderr.Linef("warning: this is not the whole spec: %v", err)
	}
	if t.inv.String("output") != "" {
		return t.inv.print(encode.Message(response.GetObject()), nil)
	}
	text, err := encode.YAML(encode.Message(response.GetObject()))
	if err != nil {
		return err
	}
	t.inv.stdout.Linef("# %s", provenance(response))
	_, err = t.inv.stdout.Write(text)
	return err
}

func provenance(response *pb.GetResponse) string {
	if override := response.GetOverride(); override != nil {
		return fmt.Sprintf("%s (%s)", view.Override(override, time.Now()), view.Origin(override.GetOrigin()))
	}
	return view.Revision(response.GetRevision(), time.Now())
}

func listCommand() *cli.Command {
	return &cli.Command{Name: "list", Usage: "list stages", Flags: readFlags(allProjectsFlag(), selectorFlag(), watchFlag()), Action: action(list)}
}

func list(ctx context.Context, inv *invocation) error {
	t, err := inv.target(ctx)
	if err != nil {
		return err
	}
	if inv.Bool("watch") {
		return t.watchStages(ctx)
	}
	statuses, err := t.stages(ctx, inv.project())
	if err != nil {
		return err
	}
	return inv.printList(encode.List(statuses), "no stages", func() { view.Stages(inv.stdout, statuses, time.Now()) })
}

func (t *target) stages(ctx context.Context, project string) ([]*pb.Status, error) {
	return t.statuses(ctx, pb.Kind_KIND_STAGE, project)
}

func (t *target) statuses(ctx context.Context, kind pb.Kind, project string) ([]*pb.Status, error) {
	return t.list(ctx, &pb.ListRequest{Kind: kind, Project: project, LabelSelector: t.inv.selector()})
}

func (t *target) list(ctx context.Context, request *pb.ListRequest) ([]*pb.Status, error) {
	return allPages(func(token string) ([]*pb.Status, string, error) {
		request.PageToken = token
		page, err := ask(ctx, t, t.List, request)
		return page.GetStatuses(), page.GetNextPageToken(), err
	})
}

func allPages[T any](page func(token string) (items []T, next string, err error)) (all []T, err error) {
	for token := ""; ; {
		var items []T
		if items, token, err = page(token); err != nil {
			return nil, err
		}
		if all = append(all, items...); token == "" {
			return all, nil
		}
	}
}

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "show a stage in each location, and what its rollout waits for",
		ArgsUsage: "STAGE",
		Flags:     readFlags(watchFlag()),
		Action:    stageAction(showStatus),
	}
}

func showStatus(ctx context.Context, t *target, ref *pb.Ref) error {
	request := &pb.GetStatusRequest{Ref: ref}
	response, err := ask(ctx, t, t.GetStatus, request)
	if err != nil {
		return err
	}
	if !t.inv.Bool("watch") {
		return t.inv.print(encode.Message(response.GetStatus()), func() { view.Status(t.inv.stdout, response.GetStatus(), time.Now()) })
	}
	request.Revision = response.GetStatus().GetRevision() // So that a deletion is shown, and is no error.
	if err := t.watch(ctx, request); ctx.Err() == nil {
		return err
	}
	return nil
}

// watch shows a status live or, with -o, prints it each time that it changes.
func (t *target) watch(ctx context.Context, request *pb.GetStatusRequest) error {
	if t.inv.String("output") == "" {
		live := t.inv.stdout.Live()
		return t.poll(ctx, request, live, func(response *pb.GetStatusResponse) (bool, error) {
			live.Show(view.Progress(response.GetStatus(), time.Now()))
			return false, nil
		})
	}
	var printed *pb.Status
	return t.poll(ctx, request, t.inv.stderr.Live(), func(response *pb.GetStatusResponse) (bool, error) {
		news := proto.CloneOf(response.GetStatus())
		for _, location := range news.GetLocations() {
			location.LastSeen = nil
		}
		if proto.Equal(news, printed) {
			return false, nil
		}
		if printed = news; t.inv.String("output") == "yaml" {
			t.inv.stdout.Linef("---")
		}
		return false, t.inv.print(encode.Message(response.GetStatus()), nil)
	})
}

func historyCommand() *cli.Command {
	return &cli.Command{
		Name:      "history",
		Usage:     "list a stage's revisions, with who made each and from where",
		ArgsUsage: "STAGE",
		Flags:     readFlags(),
		Action:    stageAction(history),
	}
}

func history(ctx context.Context, t *target, ref *pb.Ref) error {
	response, err := ask(ctx, t, t.History, &pb.HistoryRequest{Ref: ref})
	if err != nil {
		return err
	}
	entries := response.GetEntries()
	return t.inv.printList(encode.List(entries), "no history", func() { view.History(t.inv.stdout, entries) })
}

func eventsCommand() *cli.Command {
	return &cli.Command{
		Name:      "events",
		Usage:     "show what happened to a stage, and why",
		ArgsUsage: "STAGE",
		Flags:     readFlags(),
		Action:    stageAction(events),
	}
}

func events(ctx context.Context, t *target, ref *pb.Ref) error {
	response, err := ask(ctx, t, t.ListEvents, &pb.ListEventsRequest{Ref: ref})
	if err != nil {
		return err
	}
	events := response.GetEvents()
	return t.inv.printList(encode.List(events), "no events", func() { view.Events(t.inv.stdout, events) })
}
