package placement

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/atoll-platform/atoll/location/records"
	"github.com/atoll-platform/atoll/pkg/ids"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// volumeOf names one of a pod's persistent volumes, without an id.
func volumeOf(pod *pb.Pod, name string) *pb.VolumeIdentity {
	id := pod.GetIdentity()
	return &pb.VolumeIdentity{Project: id.GetProject(), Stage: id.GetStage(), Unit: id.GetUnit(), Slot: id.GetSlot(), Name: name}
}

// pin returns the host that has a pod's volumes. It returns none if the pod has none
// yet, or if that host is lost and the pod's unit would rather do without them.
func (l *loop) pin(pod *pb.Pod) string {
	replaces := slices.ContainsFunc(l.tables.Objects.Get(records.StageKey(pod)).Value.GetReplicaSets(), func(set *pb.ReplicaSet) bool {
		return set.GetUnit() == pod.GetIdentity().GetUnit() && !set.GetKeep()
	})
	for _, name := range pod.GetNeeds().GetVolumes() {
		host := l.tables.Volumes.Get(records.VolumeKey(volumeOf(pod, name))).Value.GetHost()
		if host != "" && (!replaces || l.fleet.State(host) != pb.HostState_HOST_STATE_LOST) {
			return host
		}
	}
	return ""
}

// bindVolumes gives a placed pod its slot's volumes, and makes those that the slot lacks.
// It writes each record, so that a release or an import at the same moment conflicts.
func (l *loop) bindVolumes(change *store.Change, pod *pb.Pod) (bindings []*pb.VolumeBinding) {
	for _, name := range pod.GetNeeds().GetVolumes() {
		identity := volumeOf(pod, name)
		row := l.tables.Volumes.Get(records.VolumeKey(identity))
		volume := proto.CloneOf(row.Value)
		fresh := !row.Exists() || (volume.GetHost() != pod.GetHost() && l.pin(pod) == "" && l.fleet.State(volume.GetHost()) == pb.HostState_HOST_STATE_LOST)
		if fresh {
			if row.Exists() {
				l.tables.Retire(change, row, pb.VolumeState_VOLUME_STATE_REPLACED)
			}
			identity.Id = ids.New()
			volume = &pb.PersistentVolume{Identity: identity, Host: pod.GetHost(), Created: timestamppb.Now(), State: pb.VolumeState_VOLUME_STATE_ACTIVE}
		}
		volume.Pod = pod.GetIdentity().GetId()
		l.tables.Volumes.Swap(change, row, volume)
		bindings = append(bindings, &pb.VolumeBinding{Volume: volume.GetIdentity(), Fresh: fresh})
	}
	return bindings
}
