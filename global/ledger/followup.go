package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// FollowUp adds the revision that global owes an object without being asked, if there is one: for a
// stage whose secret has changed, or for an object that goes everywhere and that a new location lacks.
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
	pins, news := d.newerSecrets()
	if len(news) == 0 || !d.takesSecrets() {
		return nil
	}
	revision, err := d.ledger.Revision(ctx, d.Ref, d.Head().GetNumber())
	if err != nil {
		return err
	}
	next := d.Next(revision.GetObject(), head.GetLocations(), automatic(pb.Cause_CAUSE_SECRET, strings.Join(news, ", ")))
	next.Secrets = pins
	if d.Head().GetOrigin().GetSource() == pb.Source_SOURCE_AUTOMATIC && !d.Rollout.GetFixAdopted() {
		next.Info.UnprovenFix = d.Head().GetUnprovenFix() // CI has yet to answer for it.
	}
	d.Add(next, revision.GetObject().GetStage())
	return nil
}

func automatic(cause pb.Cause, reason string) *pb.RevisionInfo {
	return &pb.RevisionInfo{Cause: cause, Author: spec.Automatic, Origin: &pb.Origin{Source: pb.Source_SOURCE_AUTOMATIC}, Reason: reason}
}

// takesSecrets reports whether the head's spec can be released again. One that is on its way, paused or has failed must
// not be, unless nothing has ever completed: then it may be the secret that was wrong.
func (d *Draft) takesSecrets() bool {
	outcome := d.Rollout.GetOutcome()
	return d.Rollout.GetPaused() == "" && (outcome == pb.Outcome_OUTCOME_COMPLETED || outcome == pb.Outcome_OUTCOME_FAILED && d.Rollout.GetLastCompleted() == 0)
}

// newerSecrets returns the head's pins, moved on to any revisions that have yet to be tried, and describes those.
func (d *Draft) newerSecrets() (pins []*pb.SecretPin, news []string) {
	for _, pin := range d.Rollout.GetTarget().GetSecrets() {
		newest := d.ledger.tables.Rollouts.Get(keys.Object(d.SecretRef(pin.GetName()))).Value.GetTarget()
		secret, number := newest.GetObject().GetSecret(), newest.GetInfo().GetNumber()
		if secret != nil && number > pin.GetTried() && MissingKey(secret, pin.GetKeys()) == "" {
			pin = &pb.SecretPin{Name: pin.GetName(), Revision: number, Tried: number, Keys: pin.GetKeys()}
			news = append(news, fmt.Sprintf("revision %d of secret %s, by %s", number, pin.GetName(), newest.GetInfo().GetAuthor()))
		}
		pins = append(pins, pin)
	}
	return pins, news
}
