package planner

import (
	"cmp"
	"slices"
	"time"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// NoteSuccession sets Succeeds in a stage's new replica sets, given those that they replace. A unit that is added
// succeeds every unit that is dropped at the same time, since no spec says which is a renaming.
// running reports whether a unit has any pod.
func NoteSuccession(before, after []*pb.ReplicaSet, running func(unit string) bool) {
	old, wanted := map[string]*pb.ReplicaSet{}, map[string]bool{}
	for _, set := range after {
		wanted[set.GetUnit()] = true
	}
	var dropped []string
	for _, set := range before {
		old[set.GetUnit()] = set
		if !wanted[set.GetUnit()] && set.GetBatch() == nil {
			dropped = append(append(dropped, set.GetUnit()), set.GetSucceeds()...)
		}
	}
	for _, set := range after {
		names := dropped
		if was := old[set.GetUnit()]; was != nil {
			names = was.GetSucceeds()
		}
		set.Succeeds = nil
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if set.GetBatch() == nil && !wanted[name] && running(name) {
				set.Succeeds = append(set.Succeeds, name)
			}
		}
	}
}

// keepElders moves the pods of each dropped unit to a successor that is not yet wholly available, as its elders.
// They go on serving, and one is stopped only to make room for that successor, within its budget.
func keepElders(units []unit, now time.Time) {
	if !slices.ContainsFunc(units, func(u unit) bool { return len(u.set.GetSucceeds()) > 0 }) {
		return
	}
	for i := range units {
		dropped := &units[i]
		if dropped.set.GetType() != pb.UnitType_UNIT_TYPE_UNSPECIFIED {
			continue
		}
		var first *unit
		claimants := map[string]*unit{}
		for j := range units {
			u := &units[j]
			if !slices.Contains(u.set.GetSucceeds(), dropped.set.GetUnit()) || u.whollyAvailable(now) {
				continue
			}
			if first == nil || (!first.lacksRoom() && u.lacksRoom()) {
				first = u
			}
			for _, pod := range u.pods {
				if !pod.placed() {
					claimants[pod.GetHandover().GetFrom()] = u
				}
			}
		}
		if first == nil {
			continue
		}
		dropped.pods = slices.DeleteFunc(dropped.pods, func(pod Pod) bool {
			if !pod.placed() || pod.stopping() || pod.lost() || pod.evicted() || pod.GetIdentity().GetRun() != 0 {
				return false
			}
			successor := cmp.Or(claimants[pod.id()], first)
			pod.elder = true
			successor.elders = append(successor.elders, pod)
			return true
		})
	}
}

func (u unit) whollyAvailable(now time.Time) bool {
	served := map[uint32]bool{}
	for _, pod := range u.pods {
		if pod.slot() < u.set.GetReplicas() && pod.available(u.set, now) {
			served[pod.slot()] = true
		}
	}
	return len(served) == int(u.set.GetReplicas())
}

// lacksRoom reports whether a pod that the unit wants has been tried in vain.
func (u unit) lacksRoom() bool {
	return slices.ContainsFunc(u.pods, func(pod Pod) bool { return pod.noRoom() && Matches(u.set, pod.GetIdentity()) })
}
