package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Assess compares a stage's pods with its replica sets.
func Assess(s Snapshot) *pb.Health {
	health := &pb.Health{}
	for _, pod := range s.Pods {
		if pod.GetHost() != "" && !pod.stopping() && !pod.lost() && !pod.finished() {
			health.Placed++
		}
	}
	var crashing, waiting, queued, displaced, sparing, leaving, nowhere string
	var coming, going uint32
	units := s.units()
	for _, u := range units {
		waiting = cmp.Or(waiting, u.evictions.reason(s.Now))
		if finished := u.finishedJob(); finished != nil {
			health.FinishedJobs = append(health.FinishedJobs, finished)
		}
		if batch := u.set.GetBatch(); batch != nil {
			if batch.GetBefore() || batch.GetSchedule() != nil {
				continue
			}
			state, succeeded, reason := u.outcome()
			health.Replicas, health.Ready, health.Updated = health.GetReplicas()+u.set.GetReplicas(), health.GetReady()+succeeded, health.GetUpdated()+succeeded
			switch {
			case state == pb.RunState_RUN_STATE_FAILED:
				health.CrashLoop, health.RunFailed, crashing = true, true, reason
			case u.whollyDisplaced():
				displaced = cmp.Or(displaced, reason)
			default:
				waiting = cmp.Or(waiting, reason)
			}
			continue
		}
		if u.set.GetType() == pb.UnitType_UNIT_TYPE_DAEMON && len(u.hosts) == 0 {
			nowhere = cmp.Or(nowhere, fmt.Sprintf(`no host suits the daemon %s; see "atoll explain"`, u.set.GetUnit()))
		}
		slots := u.sortIntoSlots(s.Now)
		here := &pb.UnitHealth{Name: u.set.GetUnit(), Replicas: u.set.GetReplicas()}
		health.Units, sparing = append(health.Units, here), cmp.Or(sparing, slots.sparing())
		health.Replicas += u.set.GetReplicas()
		health.Outdated += uint32(slots.existing - len(slots.holders) + len(u.elders))
		for _, pod := range u.elders {
			if pod.Ready() && !pod.unconfirmed() {
				health.Ready++
			}
		}
		if len(u.standIns) > 0 {
			nowhere = cmp.Or(nowhere, u.standIns[0].String())
		}
		up, down := slots.scaling()
		coming, going = coming+up, going+down
		for _, pod := range u.pods {
			if pod.Ready() && !pod.unconfirmed() {
				health.Ready++
				here.Ready++
			}
			switch problem := DataProblem(pod.Pod, u.set.GetData()); {
			case slots.holders[pod.slot()].Pod != pod.Pod:
				if pod.lost() && u.set.GetKeep() && pod.slot() < u.set.GetReplicas() && !pod.GetStop().GetAbandoned() {
					waiting = fmt.Sprintf("%s keeps its slot until %s, which is lost, returns or is removed", pod.id(), pod.GetHost())
				} else if !pod.lost() && leaving == "" {
					leaving = pod.id() + " has yet to stop"
				}
			case pod.available(u.set, s.Now) && pod.sees(u.set.GetData()) && spec.SameData(pod.GetData(), u.set.GetData()):
				health.Updated++
				if pod.slot() < u.lowest && pod.GetReadySince().AsTime().After(health.GetReadySince().AsTime()) {
					health.ReadySince = pod.GetReadySince()
				}
			case u.crashing(pod):
				health.CrashLoop = true
				crashing = cmp.Or(crashing, pod.id()+": "+pod.GetStatus().GetReason())
			case problem.GetLasting() && !pod.unconfirmed() && pod.GetStatus().GetHasRun():
				health.CrashLoop, health.DataFailed, crashing = true, true, cmp.Or(crashing, pod.id()+": "+problem.GetReason())
			case slots.joining(pod):
				if pod.GetPendingReason() != "" {
					nowhere = cmp.Or(nowhere, fmt.Sprintf("the autoscaler has added %s, which waits: %s", pod.id(), pod.GetPendingReason()))
				}
			case problem != nil:
				waiting = pod.id() + ": " + problem.GetReason()
			case pod.Ready() && !pod.unconfirmed() && !spec.SameData(pod.GetData(), u.set.GetData()):
				queued = cmp.Or(queued, pod.id()+whyQueued(pod, u.set))
			case pod.GetDisplaced():
				displaced = cmp.Or(displaced, pod.id()+": "+whyUnavailable(pod))
			case waiting == "":
				waiting = pod.id() + ": " + whyUnavailable(pod)
			}
		}
	}
	health.Data, waiting = tallyData(units), cmp.Or(waiting, queued)
	health.Settled = health.GetUpdated()+coming == health.GetReplicas() && health.GetOutdated() == going && !health.GetCrashLoop()
	if _, heldBack := s.setsToPlan(); len(slices.DeleteFunc(heldBack, isBefore)) > 0 {
		health.Settled, waiting = false, waitsFor(s.beforeUnderWay())
	}
	standstill, why := s.standstill(units)
	if health.Standstill = standstill; why != "" {
		health.Settled, health.CrashLoop, health.RunFailed = false, false, false
	}
	if health.GetSettled() {
		health.Reason = nowhere
	} else {
		health.ReadySince = nil
		health.Reason = cmp.Or(why, crashing, waiting, displaced, sparing, leaving, "pods are being created")
		health.Sparing = sparing != "" && why == "" && crashing == "" && waiting == ""
		health.Displaced = displaced != "" && why == "" && crashing == "" && waiting == ""
	}
	return health
}

// whollyDisplaced reports whether a batch unit has no pod at work only because of evictions for a higher band.
func (u unit) whollyDisplaced() bool {
	return slices.ContainsFunc(u.pods, Pod.GetDisplaced) &&
		!slices.ContainsFunc(u.pods, func(pod Pod) bool { return !pod.GetDisplaced() && !pod.finished() && !pod.stopping() })
}

func whyUnavailable(pod Pod) string {
	switch {
	case pod.GetHost() == "":
		return cmp.Or(pod.GetPendingReason(), "waiting for a host")
	case pod.unconfirmed():
		return fmt.Sprintf("%s is out of contact", pod.GetHost())
	case pod.Ready() && !pod.sees(pod.GetData()):
		return "swapping its data"
	case pod.Ready() && pod.GetSwapped() != nil:
		return "ready, but its data has only just changed"
	case pod.Ready():
		return "ready, but not yet for min_ready"
	}
	return cmp.Or(pod.GetStatus().GetReason(), "starting")
}
