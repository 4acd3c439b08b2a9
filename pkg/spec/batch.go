package spec

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// MaxRunsAtOnce bounds the runs of a unit whose schedule lets them overlap.
const MaxRunsAtOnce = 10

func batch(unit *pb.Unit) *pb.Batch {
	b := &pb.Batch{Parallelism: max(unit.GetParallelism(), 1), Retries: unit.GetRetries(), Deadline: unit.GetDeadline()}
	if unit.GetSchedule().GetCron() != "" {
		b.Schedule = proto.CloneOf(unit.GetSchedule())
		b.Schedule.Overlap = cmp.Or(b.GetSchedule().GetOverlap(), pb.Overlap_OVERLAP_SKIP)
		b.Schedule.Missed = cmp.Or(b.GetSchedule().GetMissed(), pb.Missed_MISSED_RUN_ONCE)
	}
	return b
}

func beforeUnit(stage *pb.Stage) *pb.Unit {
	before := stage.GetRollout().GetBefore()
	at := slices.IndexFunc(stage.GetUnits(), func(unit *pb.Unit) bool { return unit.GetName() == before.GetUnit() })
	if at < 0 {
		return nil
	}
	return resolve(stage.GetUnits()[at], stage.GetUnits()[at].GetPerLocation()[before.GetLocation()])
}

// Before returns a stage's before job, resolved for its location, and that job's replica set; or neither.
func Before(stage *pb.Stage) (*pb.Unit, *pb.ReplicaSet) {
	unit := beforeUnit(stage)
	if unit == nil {
		return nil, nil
	}
	// Two copies of a migration are worse than a release that waits.
	unit.WhenHostLost = cmp.Or(unit.GetWhenHostLost(), pb.WhenHostLost_WHEN_HOST_LOST_KEEP)
	unit.Priority = cmp.Or(unit.GetPriority(), pb.Priority_PRIORITY_PROD) // So is half of one.
	set := ReplicaSet(unit)
	if set.GetBatch() != nil {
		set.Batch.Before = true
	}
	return unit, set
}

// Finished reports whether a batch pod has ended, and so holds nothing but its logs.
func Finished(status *pb.PodStatus) bool {
	return status.GetState() == pb.PodState_POD_STATE_SUCCEEDED || status.GetState() == pb.PodState_POD_STATE_FAILED
}
