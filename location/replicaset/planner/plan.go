package planner

import (
	"cmp"
	"slices"
	"time"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Actions are what to do next. Any part of them may be done alone, and the rest planned again.
type Actions struct {
	Stop   []Stop
	Create []Create
}

// A Stop asks for a stop order.
type Stop struct {
	Pod    string
	Reason string
}

// A Create asks for a new pod.
type Create struct {
	Set    *pb.ReplicaSet
	Slot   uint32
	Reason string
}

// Plan moves each unit towards one matching pod in every slot, within its update policy.
//
// It stops an available pod only while more than replicas - max_unavailable are
// available, and creates one only while fewer than replicas + max_surge exist.
// So a revision whose pods never become ready stops by itself, at those limits.
func Plan(s Snapshot) Actions {
	var actions Actions
	for _, u := range s.units() {
		slots := u.sortIntoSlots(s.Now)
		slots.stop(&actions)
		slots.create(&actions)
	}
	return actions
}

// slots is a unit's pods by their part in the plan. Those that have a stop order play none, but still exist.
type slots struct {
	set *pb.ReplicaSet
	now time.Time
	// holders has the best matching pod of each slot that has one.
	holders map[uint32]Pod
	// unwanted pods are outdated, beyond the count, or second in their slot.
	unwanted []Pod
	lost     []Pod
	// existing counts the pods that use resources. A lost pod uses no surge.
	existing  int
	available int
}

func (u unit) sortIntoSlots(now time.Time) *slots {
	s := &slots{set: u.set, now: now, holders: map[uint32]Pod{}}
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
		case !Matches(u.set, pod.GetIdentity()):
			s.unwanted = append(s.unwanted, pod)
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
		// Until its replacement works, a lost pod is worth more running, in case its host comes back.
		if pod.slot() >= s.set.GetReplicas() || s.replaced(pod) {
			actions.Stop = append(actions.Stop, Stop{pod.id(), "its host is lost"})
		}
	}

	// Those whose slots are served already go first, then those whose slots soon will be.
	slices.SortStableFunc(s.unwanted, func(a, b Pod) int {
		_, aHeld := s.holders[a.slot()]
		_, bHeld := s.holders[b.slot()]
		return cmp.Or(compareBool(s.replaced(b), s.replaced(a)), compareBool(bHeld, aHeld), cmp.Compare(a.slot(), b.slot()))
	})
	spare := s.available - (int(s.set.GetReplicas()) - int(s.set.GetMaxUnavailable()))
	for _, pod := range s.unwanted {
		switch {
		case !pod.Ready():
			// Broken pods cost nothing, so a bad revision never blocks its own fix.
		case pod.available(s.set, s.now):
			if spare <= 0 {
				continue
			}
			spare--
		case spare < 0 || (spare == 0 && !s.replaced(pod) && pod.slot() < s.set.GetReplicas()):
			continue // It may well be serving, although it does not count.
		}
		actions.Stop = append(actions.Stop, Stop{pod.id(), s.whyUnwanted(pod)})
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
	case Matches(s.set, pod.GetIdentity()):
		return "its slot has another pod"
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
	// Slots that nothing serves come before those that only need an update.
	for _, served := range []bool{false, true} {
		for slot := uint32(0); slot < s.set.GetReplicas() && room > 0; slot++ {
			if _, held := s.holders[slot]; held || serving[slot] != served {
				continue
			}
			reason := "its slot is empty"
			if served {
				reason = "it replaces an outdated pod"
			} else if host, ok := lost[slot]; ok {
				reason = host + " is lost"
			}
			actions.Create = append(actions.Create, Create{s.set, slot, reason})
			room--
		}
	}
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
