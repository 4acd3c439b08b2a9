// Package placement runs the scheduler against a live location: it keeps the
// scheduler's model in step with the store, and records its decisions. It is internal to Atoll.
package placement

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/location/fleet"
	"github.com/atoll-platform/atoll/location/records"
	"github.com/atoll-platform/atoll/location/scheduler"
	"github.com/atoll-platform/atoll/pkg/queue"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// A subject is a host or a pod whose part of the model is out of date.
type subject struct {
	host, pod string
}

// A backlog is the pods with the same needs, which fit nowhere. They wait, at no cost, until some host may have room.
type backlog struct {
	decision scheduler.Decision
	pods     map[string]struct{}
}

type loop struct {
	term   *store.Term
	tables *records.Tables
	fleet  *fleet.Fleet
	log    zerolog.Logger

	dirty    *queue.Queue[subject]
	cell     *scheduler.Cell
	backlogs map[scheduler.Needs]*backlog
}

// Run places pods, for one term.
func Run(ctx context.Context, term *store.Term, tables *records.Tables, hosts *fleet.Fleet, log zerolog.Logger) error {
	l := &loop{
		term: term, tables: tables, fleet: hosts, log: log,
		dirty: queue.New[subject](), cell: scheduler.NewCell(), backlogs: map[scheduler.Needs]*backlog{},
	}
	defer hosts.Subscribe(func(host string) { l.dirty.Mark(subject{host: host}) })()
	defer tables.Pods.Subscribe(func(before, after store.Row[*pb.Pod]) {
		if before.Exists() != after.Exists() || before.Value.GetHost() != after.Value.GetHost() {
			l.dirty.Mark(subject{pod: after.Key})
		}
	})()
	defer tables.Volumes.Subscribe(func(before, after store.Row[*pb.PersistentVolume]) {
		l.dirty.Mark(subject{host: store.Latest(before, after).GetHost()})
	})()
	// A pass takes every mark, because no pod may be placed on a model that lacks another.
	return l.dirty.Run(ctx, math.MaxInt, func(subjects []subject) { l.place(ctx, l.refresh(subjects)) })
}

// refresh brings the model up to date, and returns the pods that are worth trying to place.
func (l *loop) refresh(subjects []subject) (pending []string) {
	changed := map[string]bool{} // the hosts that may have room now
	for _, s := range subjects {
		if s.host != "" {
			l.cell.SetHost(l.host(s.host))
			changed[s.host] = true
			continue
		}
		row := l.tables.Pods.Get(s.pod)
		if host := row.Value.GetHost(); host != "" {
			l.cell.Bind(model(row.Value), host)
			continue
		}
		if host, ok := l.cell.Release(s.pod); ok {
			changed[host] = true
		}
		if row.Exists() {
			pending = append(pending, s.pod)
			continue
		}
		for _, b := range l.backlogs {
			delete(b.pods, s.pod)
		}
	}
	for needs, b := range l.backlogs {
		wake := len(b.pods) == 0 || changed[needs.Host] // A pin can be lifted, too.
		for host := range changed {
			wake = wake || l.cell.Improves(host, needs, b.decision)
		}
		if wake {
			pending = slices.AppendSeq(pending, maps.Keys(b.pods))
			delete(l.backlogs, needs)
		}
	}
	slices.Sort(pending)
	return slices.Compact(pending)
}

func (l *loop) place(ctx context.Context, pending []string) {
	var rows []store.Row[*pb.Pod]
	for _, id := range pending {
		if row := l.tables.Pods.Get(id); row.Exists() && row.Value.GetHost() == "" {
			rows = append(rows, row)
		}
	}
	// First come, first served.
	slices.SortStableFunc(rows, func(a, b store.Row[*pb.Pod]) int {
		return a.Value.GetCreated().AsTime().Compare(b.Value.GetCreated().AsTime())
	})

	changes := make([]*store.Change, len(rows))
	for i, row := range rows {
		changes[i] = &store.Change{}
		wanted := model(row.Value)
		wanted.Needs.Host, wanted.Avoid = l.pin(row.Value), l.refusers(row.Value)
		decision := l.decide(wanted)
		if decision.Host == "" && decision.Reason == row.Value.GetPendingReason() {
			continue
		}
		pod := proto.CloneOf(row.Value)
		pod.Host, pod.PendingReason, pod.LastResort = decision.Host, decision.Reason, slices.Contains(wanted.Avoid, decision.Host)
		if decision.Host != "" {
			pod.Volumes = l.bindVolumes(changes[i], pod)
		}
		l.tables.Pods.Swap(changes[i], row, pod)
	}
	// A pod whose write failed is marked again, which also takes it off its host in the model.
	results := l.term.CommitEach(ctx, changes)
	for i, err := range results {
		l.dirty.Done(subject{pod: rows[i].Key}, err)
	}
	if err := store.Worst(results); err != nil && !errors.Is(err, store.ErrConflict) && ctx.Err() == nil {
		l.log.Error().Err(err).Msg("could not record placements, and will try again")
	}
}

func (l *loop) decide(pod scheduler.Pod) scheduler.Decision {
	b := l.backlogs[pod.Needs]
	if b == nil {
		decision := l.cell.Place(pod)
		if decision.Host != "" {
			return decision
		}
		b = &backlog{decision: decision, pods: map[string]struct{}{}}
		l.backlogs[pod.Needs] = b
	}
	b.pods[pod.ID] = struct{}{}
	return b.decision
}

// refusers returns the hosts that could not start another pod of the same template.
func (l *loop) refusers(pod *pb.Pod) []string {
	id := pod.GetIdentity()
	if refusals := l.tables.Refusals.Get(records.StageKey(pod)).Value.GetUnits()[id.GetUnit()]; refusals.GetTemplate() == id.GetTemplate() {
		return refusals.GetHosts()
	}
	return nil
}

func (l *loop) host(name string) scheduler.Host {
	offer := l.tables.Hosts.Get(name).Value.GetOffer()
	return scheduler.Host{
		Name:     name,
		Capacity: scheduler.ResourcesOf(offer.GetCapacity()),
		Runtimes: offer.GetRuntimes(),
		Features: scheduler.FeaturesOf(offer.GetFeatures()),
		Open:     l.fleet.State(name) == pb.HostState_HOST_STATE_READY,
	}
}

// model groups a pod with those of its own template and generation. Counting the
// pods that it replaces would leave a unit bunched up once they had gone.
func model(pod *pb.Pod) scheduler.Pod {
	id, needs := pod.GetIdentity(), pod.GetNeeds()
	return scheduler.Pod{
		ID: id.GetId(),
		Needs: scheduler.Needs{
			Resources: scheduler.ResourcesOf(needs.GetRequests()),
			Runtime:   needs.GetRuntime(),
			Features:  scheduler.FeaturesOf(needs.GetFeatures()),
		},
		Group: fmt.Sprintf("%s/%s/%s/%d", records.StageKey(pod), id.GetUnit(), id.GetTemplate(), id.GetGeneration()),
	}
}
