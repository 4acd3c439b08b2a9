package quota

import (
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Growth holds a stage's autoscaled units by location. They request more than UseOf says once they have grown.
type Growth map[string][]*pb.ReplicaSet

// GrowthOf returns that of a stage in its locations.
func GrowthOf(stage *pb.Stage, locations []string) (growth Growth) {
	for _, location := range locations {
		for _, unit := range spec.Resolve(stage, location) {
			if unit.GetAutoscale() == nil {
				continue
			}
			if growth == nil {
				growth = Growth{}
			}
			growth[location] = append(growth[location], spec.ReplicaSetAmong(unit, stage, locations))
		}
	}
	return growth
}

// Use returns what the units request beyond their first pods, at the counts that their locations report. An override is not counted.
func (g Growth) Use(reports map[string]*pb.Report) Use {
	use := Use{}
	for location, sets := range g {
		summary := reports[location].GetSummary()
		for _, set := range sets {
			count := spec.Scaled(set, spec.ByName(summary.GetHealth().GetUnits(), set.GetUnit()).GetReplicas()).GetReplicas()
			if count > set.GetReplicas() && summary.GetOverride() == nil {
				use.AddSet(location, &pb.ReplicaSet{Needs: set.GetNeeds(), Replicas: count - set.GetReplicas()})
			}
		}
	}
	return use
}
