// Package planner decides which pods a stage needs in a location, and how
// healthy those that it has are. It is internal to Atoll, and pure: it uses no
// store, network, clock or random source.
package planner

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// A Snapshot is one stage in one location, at one moment.
type Snapshot struct {
	Sets []*pb.ReplicaSet
	// Version counts the changes of the spec in force.
	Version uint64
	// Attempt rises when a person has the failed batch units tried again.
	Attempt uint32
	// Deleted means that the base is a tombstone.
	Deleted bool
	// NoSpec means that none is in force, as after a deletion in the location alone.
	NoSpec bool
	// Spared names the units that may give up no available pod.
	Spared []string
	// Pods are in order of id, which settles ties.
	Pods []Pod
	// Hosts are in order of name. Only a daemon needs them.
	Hosts []Host
	Jobs  *pb.Jobs
	// Refusals is nil unless a host has refused some pod.
	Refusals *pb.Refusals
	// Scales is nil unless the autoscaler has chosen some count.
	Scales *pb.Scales
	Now    time.Time

	// Condition is the location's.
	Condition *pb.Condition
	// Unaccounted is nil unless the store has lost records since every slot that must not run
	// twice was seen. It then reports whether a slot has no volume on record either.
	Unaccounted func(unit string, slot uint32) bool
	// Damage names a record of the stage that cannot be read.
	Damage string
	// Contest says which slot two volumes claim, if there is one.
	Contest string
}

// recoveryTime is how long a pod that was ready is expected to become so again. It allows for a reboot and a slow start.
const recoveryTime = 5 * time.Minute

// A Pod is a pod's record, and the state of its host if it has one.
type Pod struct {
	*pb.Pod
	HostState pb.HostState
	Draining  bool
	// Rival marks an orphan on a volume that contests its slot. It is not adopted, so it gets no traffic.
	Rival bool
	// seat takes the place of the slot of a daemon's pod.
	seat uint32
}

// Matches reports whether a pod is one that a replica set asks for, at any count that the autoscaler may choose.
func Matches(set *pb.ReplicaSet, pod *pb.PodIdentity) bool {
	return pod.GetUnit() == set.GetUnit() &&
		pod.GetTemplate() == set.GetTemplate() &&
		pod.GetGeneration() >= set.GetGeneration() &&
		(pod.GetSlot() < max(set.GetReplicas(), set.GetAutoscale().GetMax()) || set.GetType() == pb.UnitType_UNIT_TYPE_DAEMON)
}

// Stays returns why a drain leaves a pod where it is, or nothing.
func Stays(pod *pb.Pod) string {
	switch {
	case spec.Finished(pod.GetStatus()):
		return "it has finished, and only its logs are left"
	case pod.GetOrphan() != pb.Orphan_ORPHAN_UNSPECIFIED:
		return "it is an orphan"
	case len(pod.GetVolumes()) > 0:
		return "it is pinned by volume " + pod.GetVolumes()[0].GetVolume().GetName()
	case pod.GetForHost() != "":
		return "it is a daemon's"
	}
	return ""
}

// moving returns why a pod that is as it should be is to be replaced all the same, or nothing.
func (p Pod) moving() string {
	switch {
	case p.evicted():
		return cmp.Or(p.GetStatus().GetReason(), "evicted")
	case Stays(p.Pod) != "":
	case p.Draining:
		return p.GetHost() + " is draining"
	case p.GetRebalance():
		return "its unit is being rebalanced"
	}
	return ""
}

func (u unit) matches(pod Pod) bool {
	return Matches(u.set, pod.GetIdentity()) && pod.slot() < u.set.GetReplicas() && pod.GetIdentity().GetRun() == 0
}

// Ready reports whether the pod should get traffic, going by its host's last report.
func (p Pod) Ready() bool { return p.GetStatus().GetReady() && !p.stopping() && !p.lost() }

func (p Pod) id() string     { return p.GetIdentity().GetId() }
func (p Pod) slot() uint32   { return max(p.GetIdentity().GetSlot(), p.seat) }
func (p Pod) stopping() bool { return p.GetStop() != nil }
func (p Pod) evicted() bool  { return p.GetStatus().GetEvicted() }
func (p Pod) lost() bool     { return p.HostState == pb.HostState_HOST_STATE_LOST }

// unconfirmed means that the pod's host is out of contact, so its status may be wrong either way.
func (p Pod) unconfirmed() bool { return p.HostState == pb.HostState_HOST_STATE_SILENT }

// available means that the pod is known to be ready now, and has been for the set's min_ready, and with the data that it was last told to see.
func (p Pod) available(set *pb.ReplicaSet, now time.Time) bool {
	return p.Ready() && !p.unconfirmed() && p.sees(p.GetData()) && p.untilAvailable(set, now) == 0
}

// untilAvailable is what remains of a ready pod's min_ready, and of the time that its probes need after a swap.
func (p Pod) untilAvailable(set *pb.ReplicaSet, now time.Time) (wait time.Duration) {
	if minReady := set.GetMinReady().AsDuration(); p.Ready() && minReady > 0 {
		wait = max(0, p.GetReadySince().AsTime().Add(minReady).Sub(now))
	}
	if p.Ready() && p.GetSwapped() != nil {
		wait = max(wait, p.GetSwapped().AsTime().Add(set.GetDataSettles().AsDuration()).Sub(now))
	}
	return wait
}

// untilGivenUp is how much longer an unready pod counts as one that is only restarting.
func (p Pod) untilGivenUp(now time.Time) time.Duration {
	status := p.GetStatus()
	if p.GetReadyUntil() == nil || status.GetReady() || status.GetCrashLoop() || status.GetRefused() || p.evicted() || p.stopping() || p.lost() {
		return 0
	}
	return max(0, p.GetReadyUntil().AsTime().Add(recoveryTime).Sub(now))
}

// units pairs each replica set with its pods. A unit that has pods or runs, and no set, gets an empty one.
func (s Snapshot) units() []unit {
	sets, _ := s.setsToPlan()
	units := make([]unit, len(sets))
	positions := map[string]int{}
	for i, set := range sets {
		units[i].set, positions[set.GetUnit()] = s.Count(set), i
		units[i].lowest = s.Lowest(units[i].set)
		if refusals := s.Refusals.GetUnits()[set.GetUnit()]; refusals.GetTemplate() == set.GetTemplate() {
			units[i].refusals = refusals
		}
	}
	named := func(name string) *unit {
		at, ok := positions[name]
		if !ok {
			at, positions[name] = len(units), len(units)
			units = append(units, unit{set: &pb.ReplicaSet{Unit: name}})
		}
		return &units[at]
	}
	for _, pod := range s.Pods {
		u := named(pod.GetIdentity().GetUnit())
		if pod.orphan() {
			u.orphans = append(u.orphans, pod)
			continue
		}
		u.pods = append(u.pods, pod)
		u.runsSomewhere = u.runsSomewhere || (pod.GetStatus().GetHasRun() && !pod.refused() && Matches(u.set, pod.GetIdentity()))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Jobs.GetUnits())) {
		// Nothing is remembered across a deletion.
		if u := named(name); u.set.GetBatch() != nil || (!s.Deleted && !s.NoSpec) {
			u.job = s.Jobs.GetUnits()[name]
		}
	}
	for i := range units {
		units[i].version, units[i].attempt, units[i].unaccounted = s.Version, s.Attempt, s.Unaccounted
		if units[i].dropped() {
			units[i].setAsideRemains()
		}
		if units[i].set.GetType() == pb.UnitType_UNIT_TYPE_DAEMON {
			units[i].seatOn(s.Hosts)
			units[i].lowest = units[i].set.GetReplicas()
		}
		if slices.Contains(s.Spared, units[i].set.GetUnit()) {
			units[i].spare()
		}
		units[i].noteEvictions(s.Now)
	}
	return units
}

type unit struct {
	set  *pb.ReplicaSet
	pods []Pod
	// orphans are not among the pods. Nor are remains, which a dropped unit keeps for their logs.
	orphans, remains []Pod
	unaccounted      func(unit string, slot uint32) bool
	// refusals is nil unless a host has refused or evicted the present template.
	refusals *pb.UnitRefusals
	// evictions include those that have yet to be recorded, of which evictionNews tells.
	evictions    evictions
	evictionNews []string
	// runsSomewhere means that some host has started that template.
	runsSomewhere bool
	// lowest is as from Snapshot.Lowest.
	lowest uint32
	// spared is as in the snapshot.
	spared bool
	// hosts are a daemon's, by slot.
	hosts []string
	// job is nil unless a batch unit has run.
	job *pb.Job
	// version and attempt are the snapshot's.
	version uint64
	attempt uint32
}

// Recheck returns how soon time alone may change the plan, or 0 if it cannot.
func (s Snapshot) Recheck() time.Duration {
	var soonest time.Duration
	for _, u := range s.units() {
		waits := append(u.jobWaits(s.Now), u.evictions.waits(s.Now)...)
		for _, pod := range u.pods {
			waits = append(waits, cmp.Or(pod.untilAvailable(u.set, s.Now), pod.untilGivenUp(s.Now), u.untilMove(pod, s.Now)))
		}
		for _, wait := range waits {
			if wait > 0 && (soonest == 0 || wait < soonest) {
				soonest = wait
			}
		}
	}
	return soonest
}
