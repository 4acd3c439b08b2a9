package records

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/spec"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// A VolumeRow is a persistent volume's record.
type VolumeRow = store.Row[*pb.PersistentVolume]

// slotPrefix returns what the keys of a slot's volumes start with.
func slotPrefix(project, stage, unit string, slot uint32) string {
	return fmt.Sprintf("%s%s/%06d/", keys.Under(keys.Stage(project, stage)), unit, slot)
}

// VolumeKey returns the key of an active volume. It leaves the id out, so that two attempts
// to give a slot the same volume collide.
func VolumeKey(v *pb.VolumeIdentity) string {
	return slotPrefix(v.GetProject(), v.GetStage(), v.GetUnit(), v.GetSlot()) + v.GetName()
}

// RetiredKey returns the key of any other volume.
func RetiredKey(v *pb.VolumeIdentity) string { return VolumeKey(v) + "/" + v.GetId() }

// Volume returns the volume with an id, which may not exist.
func (t *Tables) Volume(id string) VolumeRow {
	for _, row := range t.VolumesByID.Get(id) {
		return row
	}
	return VolumeRow{}
}

// UserOf returns the pod that has a volume, which may not exist.
func (t *Tables) UserOf(volume *pb.PersistentVolume) store.Row[*pb.Pod] {
	if row := t.Pods.Get(volume.GetPod()); !spec.Finished(row.Value.GetStatus()) {
		return row
	}
	return store.Row[*pb.Pod]{}
}

// Retire takes a volume from its slot.
func (t *Tables) Retire(change *store.Change, row VolumeRow, state pb.VolumeState) {
	retired := proto.CloneOf(row.Value)
	retired.State = state
	t.Volumes.Remove(change, row)
	t.Volumes.Put(change, RetiredKey(retired.GetIdentity()), retired)
}

// SlotVolumes returns the volumes that are a slot's own. They share a host.
func (t *Tables) SlotVolumes(project, stage, unit string, slot uint32) []VolumeRow {
	return slices.DeleteFunc(t.Volumes.List(slotPrefix(project, stage, unit, slot)), func(row VolumeRow) bool {
		return row.Key != VolumeKey(row.Value.GetIdentity())
	})
}

// EndImport settles a volume that was being imported. One that a pod has been given is kept even
// after a failure, since the host may have finished unheard, and the pod may have written to it.
func (t *Tables) EndImport(change *store.Change, row VolumeRow, succeeded bool) {
	switch {
	case row.Value.GetState() != pb.VolumeState_VOLUME_STATE_IMPORTING:
	case succeeded || row.Value.GetPod() != "":
		active := proto.CloneOf(row.Value)
		active.State = pb.VolumeState_VOLUME_STATE_ACTIVE
		t.Volumes.Swap(change, row, active)
	default:
		t.Retire(change, row, pb.VolumeState_VOLUME_STATE_RELEASED)
	}
}
