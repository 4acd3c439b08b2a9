package spec

import (
	"maps"
	"slices"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

func (ps *Problems) checkQuota(quota *pb.Quota) {
	for i, limit := range quota.GetLimits() {
		path := Path("limits").Index(i)
		ps.checkLocationList(path.Field("locations"), limit.GetLocations(), nameSet{})
		if limit.Cpu == nil && limit.Memory == nil && limit.Disk == nil && len(limit.GetCounted()) == 0 {
			ps.addf(path, "limits nothing; give it cpu, memory, disk or counted")
		}
		if min(limit.GetCpu(), limit.GetMemory(), limit.GetDisk()) < 0 {
			ps.addf(path, "an amount must not be below 0")
		}
		for _, name := range slices.Sorted(maps.Keys(limit.GetCounted())) {
			if err := ValidHostLabel(name); err != nil {
				ps.addf(path.Field("counted").Field(name), "%v", err)
			}
		}
	}
}
