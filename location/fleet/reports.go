package fleet

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/atoll-platform/atoll/pkg/spec"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// recordReports returns a change for each report that the store does not yet agree with, and forgets the others.
func (f *Fleet) recordReports(host string, p *presence, now time.Time) (changes []*store.Change) {
	for id, report := range p.unrecorded {
		row := f.tables.Pods.Get(id)
		change := &store.Change{}
		switch {
		case row.Value.GetHost() != host:
			// A host speaks only for its own pods.
		case report.GetGone() && row.Value.GetStop() != nil:
			f.tables.Pods.Remove(change, row)
			if report.GetNeverRan() {
				f.releaseFresh(change, row.Value)
			}
		case spec.Finished(row.Value.GetStatus()):
			// That is final, whatever a host that has lost its disk would make of the pod.
		case !proto.Equal(report.GetStatus(), row.Value.GetStatus()):
			f.tables.Pods.Swap(change, row, withStatus(row.Value, report.GetStatus(), now))
		}
		if change.Empty() {
			delete(p.unrecorded, id)
		} else {
			changes = append(changes, change)
		}
	}
	return changes
}

func withStatus(old *pb.Pod, status *pb.PodStatus, now time.Time) *pb.Pod {
	pod := proto.CloneOf(old)
	if pod.Status = status; spec.Finished(status) && pod.GetStop().GetKeepLogs() {
		pod.Stop = nil // It is done, and the pod is now like any other that has finished.
	}
	for _, binding := range pod.GetVolumes() {
		// From now on the volume may hold data, and a host that has lost it must not make another.
		binding.Fresh = binding.GetFresh() && !status.GetHasRun()
	}
	// A restart between two ready reports is a lapse too.
	lapsed := !old.GetStatus().GetReady() || status.GetRestarts() != old.GetStatus().GetRestarts()
	if !status.GetReady() {
		if pod.ReadySince = nil; old.GetStatus().GetReady() {
			pod.ReadyUntil = timestamppb.New(now)
		}
	} else if lapsed {
		pod.ReadySince = timestamppb.New(now)
	}
	return pod
}
