package planner

import (
	"cmp"
	"slices"
	"time"

	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Actions are what to do next. Any part of them may be done alone, and the rest planned again.
type Actions struct {
	Stop   []Stop
	Create []Create
	Data   []DataOrder
	// Adopt holds the orphans that fit.
	Adopt []Adoption
	// Accounted says that Snapshot.Unaccounted is needed no longer.
	Accounted bool
	// Refusals replaces the snapshot's, by unit.
	Refusals map[string]*pb.UnitRefusals
	// Jobs replaces the snapshot's too, and must be stored with any of the rest.
	Jobs map[string]*pb.Job
	// News is what has happened to runs, for people.
	News []string
	// Evictions tells them of the pods that hosts have just evicted.
	Evictions []string
}

// A Stop asks for a stop order.
type Stop struct {
	Pod    string
	Reason string
	// KeepLogs has a batch pod end as failed, and stay.
	KeepLogs bool
}

// A Create asks for a new pod.
type Create struct {
	Set  *pb.ReplicaSet
	Slot uint32
	// Run is a batch pod's, and Host a daemon's.
	Run    uint64
	Host   string
	Reason string
}

// Plan moves each unit towards one matching pod in every slot, within its update policy.
//
// It stops an available pod only while more than replicas - max_unavailable are
// available, and creates one only while fewer than replicas + max_surge exist.
// So a revision whose pods never become ready stops by itself, at those limits.
func Plan(s Snapshot) Actions {
	units := s.units()
	if actions, only := s.recover(units); only {
		return actions
	}
	actions := Actions{Refusals: map[string]*pb.UnitRefusals{}, Jobs: map[string]*pb.Job{}, Accounted: s.Unaccounted != nil}
	for _, u := range units {
		actions.Accounted = actions.Accounted && len(u.awaited()) == 0
		u.dropFinishedOrphans(&actions)
		if u.dropped() {
			u.planDropped(s.Now, &actions)
		}
		if u.set.GetBatch() != nil {
			u.planJob(s.Now, &actions)
		} else {
			u.planSlots(s.Now, &actions)
		}
		u.rememberEvictions(&actions)
	}
	return actions
}

func (u unit) planSlots(now time.Time, actions *Actions) {
	slots := u.sortIntoSlots(now)
	slots.stop(actions)
	slots.create(actions)
	slots.orderData(actions)
	settled := slots.available >= int(u.set.GetReplicas()) && len(slots.unwanted) == 0
	u.stopRefused(slots.refused, settled, now, actions)
}

// slots is a unit's pods by their part in the plan. Those that have a stop order play none, but still exist.
type slots struct {
	unit
	now time.Time
	// holders has the best matching pod of each slot that has one.
	holders map[uint32]Pod
	// unwanted pods are outdated, beyond the count, or second in their slot.
	unwanted []Pod
	lost     []Pod
	// refused pods match, and are due to move to another host.
	refused []Pod
	// existing counts the pods that use resources. A lost pod uses no surge.
	existing  int
	available int
}

func (u unit) sortIntoSlots(now time.Time) *slots {
	s := &slots{unit: u, now: now, holders: map[uint32]Pod{}}
	for _, pod := range u.pods {
		if !pod.lost() {
			s.existing++
		}
		if pod.available(u.set, now) {
			s.available++
		}
		switch holder, held := s.holders[pod.slot()]; {
		case pod.stopping():
		case pod.lost():
			s.lost = append(s.lost, pod)
		case !u.matches(pod) || pod.moving() != "" || pod.brokenByOtherData(u.set):
			s.unwanted = append(s.unwanted, pod)
		case pod.refused() && u.untilMove(pod, now) == 0:
			s.refused = append(s.refused, pod)
		case !held:
			s.holders[pod.slot()] = pod
		case s.better(pod, holder):
			s.holders[pod.slot()], s.unwanted = pod, append(s.unwanted, holder)
		default:
			s.unwanted = append(s.unwanted, pod)
		}
	}
	return s
}

// better chooses between a pod whose host has come back and its replacement:
// the one that has come further, or else the replacement.
func (s *slots) better(a, b Pod) bool {
	return cmp.Or(
		compareBool(a.available(s.set, s.now), b.available(s.set, s.now)),
		compareBool(a.Ready(), b.Ready()),
		compareBool(a.GetHost() != "", b.GetHost() != ""),
		a.GetCreated().AsTime().Compare(b.GetCreated().AsTime()),
	) > 0
}

func (s *slots) stop(actions *Actions) {
	for _, pod := range s.lost {
		// Until its replacement works, a lost pod is worth more running, in case its host
		// comes back. But one with volumes is about to have them replaced, and cannot be had back.
		if pod.slot() >= s.set.GetReplicas() || s.replaced(pod) || (spec.Exclusive(s.set) && !s.set.GetKeep()) {
			actions.Stop = append(actions.Stop, Stop{Pod: pod.id(), Reason: "its host is lost"})
		}
	}
	s.stopUnwanted(actions)
}

func (s *slots) stopUnwanted(actions *Actions) {
	// Those whose slots are served already go first, then those that serve nobody, then those whose slots soon will be served.
	slices.SortStableFunc(s.unwanted, func(a, b Pod) int {
		_, aHeld := s.holders[a.slot()]
		_, bHeld := s.holders[b.slot()]
		return cmp.Or(compareBool(s.replaced(b), s.replaced(a)), compareBool(a.Ready(), b.Ready()), compareBool(bHeld, aHeld), cmp.Compare(a.slot(), b.slot()))
	})
	spare := s.available - (int(s.set.GetReplicas()) - int(s.set.GetMaxUnavailable()))
	// A pod that is only restarting is not given up for one of a revision that may never work, beyond the same budget.
	recovering := 0
	for _, pod := range s.unwanted {
		if pod.untilGivenUp(s.now) > 0 {
			recovering++
		}
	}
	for _, pod := range s.unwanted {
		needed := !s.replaced(pod) && pod.slot() < s.set.GetReplicas()
		switch {
		case pod.untilGivenUp(s.now) > 0:
			if needed && spare+recovering <= 0 {
				continue
			}
			recovering--
		case !pod.Ready():
			// Broken pods cost nothing, so a bad revision never blocks its own fix.
		case pod.available(s.set, s.now):
			if spare <= 0 {
				continue
			}
			spare--
		case spare < 0 || (spare == 0 && needed):
			continue // It may well be serving, although it does not count.
		}
		actions.Stop = append(actions.Stop, Stop{Pod: pod.id(), Reason: s.whyUnwanted(pod)})
	}
}

func (s *slots) replaced(pod Pod) bool {
	holder, held := s.holders[pod.slot()]
	return held && holder.available(s.set, s.now)
}

func (s *slots) whyUnwanted(pod Pod) string {
	switch {
	case pod.slot() >= s.set.GetReplicas():
		return "its slot is no longer wanted"
	case s.matches(pod) && pod.brokenByOtherData(s.set):
		return "it fails on data that is no longer wanted"
	case s.matches(pod):
		return cmp.Or(pod.moving(), "its slot has another pod")
	case pod.GetIdentity().GetTemplate() == s.set.GetTemplate():
		return "its unit is being restarted"
	}
	return "its spec has changed"
}

func (s *slots) create(actions *Actions) {
	room := int(s.set.GetReplicas()) + int(s.set.GetMaxSurge()) - s.existing
	if room <= 0 || len(s.holders) == int(s.set.GetReplicas()) {
		return
	}
	serving, lost := map[uint32]bool{}, map[uint32]string{}
	for _, pod := range s.unwanted {
		serving[pod.slot()] = serving[pod.slot()] || pod.Ready()
	}
	for _, pod := range s.lost {
		lost[pod.slot()] = pod.GetHost()
	}
	occupied := s.occupied()
	// Slots that nothing serves come before those that only need an update.
	for _, served := range []bool{false, true} {
		for slot := uint32(0); slot < s.set.GetReplicas() && room > 0; slot++ {
			if _, held := s.holders[slot]; held || occupied[slot] || serving[slot] != served {
				continue
			}
			reason := "its slot is empty"
			if served {
				reason = "it replaces another"
			} else if host, ok := lost[slot]; ok {
				reason = host + " is lost"
			}
			create := Create{Set: s.set, Slot: slot, Reason: reason}
			if s.hosts != nil {
				create.Slot, create.Host = 0, s.hosts[slot]
			}
			if !s.evictions.delay(create, s.now) {
				actions.Create = append(actions.Create, create)
			}
			room--
		}
	}
}

// occupied returns the slots that must stay as they are, because a pod in them may be running and may not be doubled.
func (s *slots) occupied() map[uint32]bool {
	occupied := map[uint32]bool{}
	for _, pod := range s.pods {
		// A stop order that a lost host cannot confirm holds up only a unit that would rather wait.
		givenUp := pod.lost() && pod.stopping() && (pod.GetStop().GetAbandoned() || !s.set.GetKeep())
		if spec.Exclusive(s.set) && !givenUp {
			occupied[pod.slot()] = true
		}
	}
	for _, slot := range slices.Concat(s.awaited(), s.takenByOrphans()) {
		occupied[slot] = true
	}
	return occupied
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
