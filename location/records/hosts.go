package records

import (
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// ForgetHost removes the records of a host, its pods and its volumes, and leaves the orders that it must have if
// it returns.
func (t *Tables) ForgetHost(change *store.Change, host store.Row[*pb.Host], farewell *pb.Farewell) {
	for _, row := range t.VolumesByHost.Get(host.Key) {
		t.Volumes.Remove(change, row)
	}
	for _, row := range t.PodsByHost.Get(host.Key) {
		t.Pods.Remove(change, row)
	}
	if len(farewell.GetStop())+len(farewell.GetDeleteVolumes())+len(farewell.GetSetAsideVolumes()) > 0 {
		t.Farewells.Swap(change, t.Farewells.Get(host.Key).Discarding(), farewell)
	}
	t.Hosts.Remove(change, host)
}
