package records

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// A VolumeRow is a persistent volume's record.
type VolumeRow = store.Row[*pb.PersistentVolume]

// SlotPrefix returns what the keys of a slot's volumes start with.
func SlotPrefix(project, stage, unit string, slot uint32) string {
	return fmt.Sprintf("%s%s/%06d/", keys.Under(keys.Stage(project, stage)), unit, slot)
}

// VolumeKey returns the key of an active volume. It leaves the id out, so that two attempts
// to give a slot the same volume collide. Any other volume has its id added.
func VolumeKey(v *pb.VolumeIdentity) string {
	return SlotPrefix(v.GetProject(), v.GetStage(), v.GetUnit(), v.GetSlot()) + v.GetName()
}

// Volume returns the volume with an id, which may not exist.
func (t *Tables) Volume(id string) VolumeRow {
	for _, row := range t.VolumesByID.Get(id) {
		return row
	}
	return VolumeRow{}
}

// UserOf returns the pod that has a volume, which may not exist.
func (t *Tables) UserOf(volume *pb.PersistentVolume) store.Row[*pb.Pod] {
	return t.Pods.Get(volume.GetPod())
}

// Retire takes a volume from its slot.
func (t *Tables) Retire(change *store.Change, row VolumeRow, state pb.VolumeState) {
	retired := proto.CloneOf(row.Value)
	retired.State = state
	t.Volumes.Remove(change, row)
	t.Volumes.Put(change, VolumeKey(retired.GetIdentity())+"/"+retired.GetIdentity().GetId(), retired)
}
