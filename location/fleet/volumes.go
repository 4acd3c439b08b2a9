package fleet

import (
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// deletions returns the ids of a host's released volumes, once no pod has them.
func (f *Fleet) deletions(host string) (ids []string) {
	for _, row := range f.tables.VolumesByHost.Get(host) {
		if row.Value.GetState() == pb.VolumeState_VOLUME_STATE_RELEASED && !f.tables.UserOf(row.Value).Exists() {
			ids = append(ids, row.Value.GetIdentity().GetId())
		}
	}
	return append(ids, f.tables.Farewells.Get(host).Value.GetDeleteVolumes()...)
}

func (f *Fleet) volumeChanged(before, after store.Row[*pb.PersistentVolume]) {
	if after.Value.GetState() != pb.VolumeState_VOLUME_STATE_RELEASED {
		f.dirty.Mark(store.Latest(before, after).GetHost())
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if p := f.hosts[after.Value.GetHost()]; p != nil && p.session != nil {
		p.session.unsent.Mark(after.Value.GetPod()) // Every update carries the deletions.
	}
}

// recordDeletions removes the records of the volumes that a host has deleted.
func (f *Fleet) recordDeletions(host string, p *presence) (changes []*store.Change) {
	for id := range p.deleted {
		row := f.tables.Volume(id)
		if row.Value.GetHost() != host || row.Value.GetState() != pb.VolumeState_VOLUME_STATE_RELEASED {
			delete(p.deleted, id)
			continue
		}
		change := &store.Change{}
		f.tables.Volumes.Remove(change, row)
		changes = append(changes, change)
	}
	return changes
}

// releaseFresh lets go of the volumes that were made for a pod that never ran. They are
// empty, and would pin its slot to a host that may be unable to start any pod.
func (f *Fleet) releaseFresh(change *store.Change, pod *pb.Pod) {
	for _, binding := range pod.GetVolumes() {
		if row := f.tables.Volume(binding.GetVolume().GetId()); binding.GetFresh() && row.Value.GetPod() == pod.GetIdentity().GetId() {
			f.tables.Retire(change, row, pb.VolumeState_VOLUME_STATE_RELEASED)
		}
	}
}
