package planner

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// withRefreshes returns the sets to move towards. A revision that has failed may never replace the pods that went
// before it, and they must not keep a secret that has been rotated. So while one of them serves on the old value,
// its unit is updated to that pod's own template with the new value, within the usual budget. Then the spec in force
// takes over again.
func (s Snapshot) withRefreshes() []*pb.ReplicaSet {
	if !s.Failed {
		return s.Sets
	}
	sets := slices.Clone(s.Sets)
	for i, set := range sets {
		stale := slices.IndexFunc(s.Pods, func(pod Pod) bool {
			id := pod.GetIdentity()
			return id.GetUnit() == set.GetUnit() && set.GetRefreshed()[id.GetTemplate()] != "" && pod.Ready()
		})
		if stale < 0 {
			continue
		}
		pod := s.Pods[stale]
		sets[i] = proto.CloneOf(set)
		sets[i].Template = set.GetRefreshed()[pod.GetIdentity().GetTemplate()]
		sets[i].Needs = pod.GetNeeds()
		sets[i].Data = pod.GetData()
	}
	return sets
}
