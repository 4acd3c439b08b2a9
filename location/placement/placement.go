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
	"github.com/atoll-platform/atoll/pkg/spec"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// A subject is a host or a pod whose part of the model is out of date.
type subject struct {
	host, pod string
}

type loop struct {
	term   *store.Term
	tables *records.Tables
	fleet  *fleet.Fleet
	log    zerolog.Logger

	dirty *queue.Queue[subject]
	cell  *scheduler.Cell
	// waiting has the pending pods as they were submitted, and pinned their ids by the host that they need.
	waiting map[string]scheduler.Pod
	pinned  map[string]map[string]struct{}
}

// Run places pods, for one term.
func Run(ctx context.Context, term *store.Term, tables *records.Tables, hosts *fleet.Fleet, log zerolog.Logger) error {
	l := &loop{
		term: term, tables: tables, fleet: hosts, log: log,
		dirty: queue.New[subject](), cell: scheduler.NewCell(scheduler.Default()),
		waiting: map[string]scheduler.Pod{}, pinned: map[string]map[string]struct{}{},
	}
	defer hosts.Subscribe(func(host string) { l.dirty.Mark(subject{host: host}) })()
	defer tables.Pods.Subscribe(func(before, after store.Row[*pb.Pod]) {
		if before.Exists() != after.Exists() || before.Value.GetHost() != after.Value.GetHost() || spec.Finished(after.Value.GetStatus()) {
			l.dirty.Mark(subject{pod: after.Key})
		}
	})()
	defer tables.Volumes.Subscribe(func(before, after store.Row[*pb.PersistentVolume]) {
		l.dirty.Mark(subject{host: store.Latest(before, after).GetHost()})
	})()
	// A pass takes every mark, because no pod may be placed on a model that lacks another.
	return l.dirty.Run(ctx, math.MaxInt, func(subjects []subject) {
		l.submit(l.refresh(subjects))
		l.record(ctx, l.decide())
	})
}

// refresh brings the model up to date, and returns the pods to submit.
func (l *loop) refresh(subjects []subject) (pending []string) {
	for _, s := range subjects {
		if s.host != "" {
			l.cell.SetHost(l.host(s.host))
			pending = slices.AppendSeq(pending, maps.Keys(l.pinned[s.host])) // A pin can be lifted.
			continue
		}
		l.forget(s.pod)
		switch row := l.tables.Pods.Get(s.pod); {
		case !row.Exists() || spec.Finished(row.Value.GetStatus()):
			l.cell.Release(s.pod)
		case row.Value.GetHost() != "":
			l.cell.Bind(model(row.Value), row.Value.GetHost())
		default:
			pending = append(pending, s.pod)
		}
	}
	slices.Sort(pending)
	return slices.Compact(pending)
}

// submit queues pods in the order in which they were made.
func (l *loop) submit(ids []string) {
	var pods []*pb.Pod
	for _, id := range ids {
		if row := l.tables.Pods.Get(id); row.Exists() && row.Value.GetHost() == "" {
			pods = append(pods, row.Value)
		}
	}
	slices.SortStableFunc(pods, func(a, b *pb.Pod) int { return a.GetCreated().AsTime().Compare(b.GetCreated().AsTime()) })
	for _, pod := range pods {
		wanted := model(pod)
		wanted.Needs.Host, wanted.Avoid = l.pin(pod), l.refusers(pod)
		l.forget(wanted.ID)
		l.waiting[wanted.ID] = wanted
		if host := wanted.Needs.Host; host != "" {
			if l.pinned[host] == nil {
				l.pinned[host] = map[string]struct{}{}
			}
			l.pinned[host][wanted.ID] = struct{}{}
		}
		l.cell.Submit(wanted)
	}
}

func (l *loop) forget(id string) {
	host := l.waiting[id].Needs.Host
	delete(l.waiting, id)
	if delete(l.pinned[host], id); len(l.pinned[host]) == 0 {
		delete(l.pinned, host)
	}
}

// decide returns the cell's decisions. A pod whose volumes or refusers changed while it waited is marked instead, and so submitted again.
func (l *loop) decide() []scheduler.Decision {
	return slices.DeleteFunc(l.cell.Schedule(), func(d scheduler.Decision) bool {
		row, submitted := l.tables.Pods.Get(d.Pod), l.waiting[d.Pod]
		stale := !row.Exists() || submitted.Needs.Host != l.pin(row.Value) || !slices.Equal(submitted.Avoid, l.refusers(row.Value))
		if stale {
			l.dirty.Mark(subject{pod: d.Pod})
		}
		return stale
	})
}

func (l *loop) record(ctx context.Context, decisions []scheduler.Decision) {
	changes := make([]*store.Change, len(decisions))
	for i, decision := range decisions {
		changes[i] = &store.Change{}
		row, placed := l.tables.Pods.Get(decision.Pod), decision.Outcome == scheduler.Placed
		if !row.Exists() || row.Value.GetHost() != "" {
			continue // The change that did this has marked it.
		}
		if !placed && decision.Reason == row.Value.GetPendingReason() {
			continue
		}
		pod := proto.CloneOf(row.Value)
		pod.PendingReason = decision.Reason
		if placed {
			l.forget(decision.Pod)
			pod.Host, pod.LastResort = decision.Host, decision.Choice.Rank.Refused > 0
			pod.Volumes = l.bindVolumes(changes[i], pod)
		}
		l.tables.Pods.Swap(changes[i], row, pod)
	}
	// A pod whose write failed is marked again, which also takes it off its host in the model.
	results := l.term.CommitEach(ctx, changes)
	for i, err := range results {
		l.dirty.Done(subject{pod: decisions[i].Pod}, err)
	}
	if err := store.Worst(results); err != nil && !errors.Is(err, store.ErrConflict) && ctx.Err() == nil {
		l.log.Error().Err(err).Msg("could not record placements, and will try again")
	}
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
		Cordoned: l.tables.Hosts.Get(name).Value.GetDraining(),
		Open:     l.fleet.State(name) == pb.HostState_HOST_STATE_READY,
	}
}

// model groups a pod with those of its own template and generation. Counting the
// pods that it replaces would leave a unit bunched up once they had gone.
func model(pod *pb.Pod) scheduler.Pod {
	id := pod.GetIdentity()
	return scheduler.Pod{
		ID:      id.GetId(),
		Project: id.GetProject(),
		Needs:   scheduler.NeedsOf(pod.GetNeeds()),
		Group:   fmt.Sprintf("%s/%s/%s/%d", records.StageKey(pod), id.GetUnit(), id.GetTemplate(), id.GetGeneration()),
	}
}
