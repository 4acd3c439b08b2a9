package courier

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/global/records"
	"github.com/atoll-platform/atoll/pkg/position"
	"github.com/atoll-platform/atoll/pkg/spec"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// A loss is what a location has forgotten of an object, going by what it said before.
type loss struct {
	revision, revertedTo uint64
	// mirror is nil unless a change to the override is lost.
	mirror *pb.Summary
}

// lossOf compares a location's word with the last. Its numbers and positions only grow, unless its store was wiped or restored.
func lossOf(report *pb.Report, summary *pb.Summary) (l loss) {
	was := report.GetSummary()
	had, revertedTo := report.GetLostRevision(), report.GetLostRevertedTo()
	if was.GetRevision() > had && !report.GetAhead() {
		had, revertedTo = was.GetRevision(), was.GetRevertedTo()
	}
	if had > summary.GetRevision() {
		l.revision, l.revertedTo = had, revertedTo
	}
	if position.Before(summary.GetFixPosition(), was.GetFixPosition()) {
		l.mirror = was
	}
	return l
}

// note puts a summary in a report, except for what global knows better.
func (l loss) note(report *pb.Report, summary *pb.Summary) {
	kept := proto.CloneOf(summary)
	if m := l.mirror; m != nil {
		kept.Override, kept.LastEnd, kept.Ended, kept.FixPosition = m.GetOverride(), m.GetLastEnd(), m.GetEnded(), m.GetFixPosition()
	}
	if l.revision != 0 {
		kept.WorkDone = report.GetSummary().GetWorkDone()
	}
	if summary.GetHealth().GetStandstill() == pb.Standstill_STANDSTILL_HOLD {
		kept.Exported = report.GetSummary().GetExported() // It has yet to hear of some of its pods.
	}
	report.Summary, report.LostFix, report.LostRevision, report.LostRevertedTo = kept, l.mirror != nil, l.revision, l.revertedTo
}

// packRefill returns the delivery that puts an object back as the location last reported it, or nil.
// That may be a revision which is paused or has failed: the pods are running it, and a lost store must not replace them.
func (c *courier) packRefill(ctx context.Context, key string, report *pb.Report) (*pb.Delivery, error) {
	was := report.GetSummary()
	refill := &pb.Refill{Override: was.GetOverride(), LastEnd: was.GetLastEnd(), Ended: was.GetEnded(), FixPosition: was.GetFixPosition(), WorkDone: was.GetWorkDone()}
	delivery, contents := &pb.Delivery{Ref: was.GetRef(), Refill: refill}, []proto.Message{refill}

	if number := report.GetLostRevision(); number != 0 && !report.GetAhead() && report.GetRefusal().GetRevision() != number {
		base, content, err := c.revision(ctx, key, number)
		if err != nil && !errors.Is(err, errNoContent) {
			return nil, err
		}
		delivery.Revision, delivery.Outcome, contents = base.GetSigned(), base.GetOutcome(), append(contents, content)
	}
	if delivery.GetRevision() != nil && report.GetLostRevertedTo() != 0 {
		earlier, content, err := c.revision(ctx, key, report.GetLostRevertedTo())
		if err != nil {
			return nil, err
		}
		delivery.RevertTo, contents = earlier.GetSigned(), append(contents, content)
	}
	if delivery.GetRevision() == nil && !report.GetLostFix() {
		return nil, nil
	}
	delivery.Vocabulary = spec.Vocabulary(contents...)
	return delivery, nil
}

// vouch tells a location on hold when it has been given all that it is owed. holds carries the epoch from each heartbeat that asks.
func (c *courier) vouch(ctx context.Context, holds <-chan uint64) error {
	for {
		select {
		case epoch := <-holds:
			if c.owes(ctx) {
				continue
			}
			call, cancel := context.WithTimeout(ctx, deliverTimeout)
			_, err := c.client.Vouch(call, &pb.VouchRequest{LossEpoch: epoch})
			if cancel(); err != nil && ctx.Err() == nil {
				c.log.Warn().Err(err).Msg("could not end the location's hold, and will try again")
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// owes leaves out what cannot be delivered, so that one object does not keep a whole location on hold.
func (c *courier) owes(ctx context.Context) bool {
	due := func(key string) bool {
		delivery, err := c.pack(ctx, key)
		refused := c.tables.Reports.Get(records.ReportKey(key, c.name)).Value.GetRefusal() != nil
		return (delivery != nil && !refused) || (err != nil && !errors.Is(err, errNoContent))
	}
	return slices.ContainsFunc(c.tables.ReportsByLocation.Get(c.name), func(row store.Row[*pb.Report]) bool { return due(records.ObjectKey(row.Value)) }) ||
		slices.ContainsFunc(c.tables.Rollouts.List(""), func(row store.Row[*pb.Rollout]) bool { return due(row.Key) })
}
