package ledger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// FollowUp adds the revision that global owes an object without being asked, if there is one: for a
// stage whose secret or data has changed, or for an object that goes everywhere and that a new location lacks.
func (d *Draft) FollowUp(ctx context.Context) error {
	head := d.Rollout.GetTarget()
	if d.Head().GetCause() == pb.Cause_CAUSE_DELETE || slices.ContainsFunc(slices.Collect(maps.Values(d.Reports)), (*pb.Report).GetAhead) {
		return nil // In the second case the head may be out of date.
	}
	if spec.GoesEverywhere(d.Ref.GetKind()) {
		locations := d.ledger.tables.RegisteredNames()
		if slices.ContainsFunc(locations, func(name string) bool { return !slices.Contains(head.GetLocations(), name) }) {
			d.Add(d.Next(head.GetObject(), locations, automatic(pb.Cause_CAUSE_NEW_LOCATION, "")), nil)
		}
		return nil
	}
	inputs, cause, news := d.newerInputs()
	if len(news) == 0 || !d.takesInputs() {
		return nil
	}
	revision, err := d.ledger.Revision(ctx, d.Ref, d.Head().GetNumber())
	if Unavailable(err) {
		return nil // It must not keep the rest of the draft from being saved. Status shows the inputs as pending.
	}
	if err != nil {
		return err
	}
	next := d.Next(revision.GetObject(), head.GetLocations(), automatic(cause, strings.Join(news, ", ")))
	next.Inputs = inputs
	if d.Head().GetOrigin().GetSource() == pb.Source_SOURCE_AUTOMATIC && !d.Rollout.GetFixAdopted() {
		next.Info.UnprovenFix = d.Head().GetUnprovenFix() // CI has yet to answer for it.
	}
	d.Add(next, revision.GetObject().GetStage())
	return nil
}

func automatic(cause pb.Cause, reason string) *pb.RevisionInfo {
	return &pb.RevisionInfo{Cause: cause, Author: spec.Automatic, Origin: &pb.Origin{Source: pb.Source_SOURCE_AUTOMATIC}, Reason: reason}
}

// takesInputs reports whether the head's spec can be released again. One that is on its way, paused or has failed must
// not be, unless nothing has ever completed: then it may be the input that was wrong.
func (d *Draft) takesInputs() bool {
	outcome := d.Rollout.GetOutcome()
	return d.Rollout.GetPaused() == "" && (outcome == pb.Outcome_OUTCOME_COMPLETED || outcome == pb.Outcome_OUTCOME_FAILED && d.Rollout.GetLastCompleted() == 0)
}

// newerInputs returns the head's, moved on to any revisions that have yet to be tried, and describes those.
func (d *Draft) newerInputs() (inputs []*pb.Input, cause pb.Cause, news []string) {
	causes := map[pb.Kind]pb.Cause{pb.Kind_KIND_SECRET: pb.Cause_CAUSE_SECRET, pb.Kind_KIND_DATA: pb.Cause_CAUSE_DATA}
	for _, input := range d.Rollout.GetTarget().GetInputs() {
		newest := d.newest(input)
		if info := newest.GetInfo(); newest.GetObject() != nil && info.GetNumber() > input.GetTried() && MissingKey(newest.GetObject().GetSecret(), input.GetKeys()) == "" {
			input, cause = d.Pin(input, info.GetNumber()), cmp.Or(cause, causes[input.GetKind()])
			news = append(news, fmt.Sprintf("revision %d of %s %s, by %s", info.GetNumber(), spec.Word(input.GetKind()), input.GetName(), info.GetAuthor()))
		}
		inputs = append(inputs, input)
	}
	return inputs, cause, news
}
