package view

import (
	"maps"
	"slices"

	"github.com/atoll-platform/atoll/pkg/cli/term"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// A podChange is what a write does to the pods of one unit in one location.
type podChange struct {
	unit                 string
	restart, start, stop uint32
}

// podChanges compares replica sets as the location will. It leaves out the units that stay as they are.
func podChanges(inForce, after *pb.Object, location string, restarts []string) (changes []podChange) {
	was, will := replicaSets(inForce, location), replicaSets(after, location)
	all := maps.Clone(was)
	maps.Copy(all, will)
	for _, unit := range slices.Sorted(maps.Keys(all)) {
		staying := min(was[unit].GetReplicas(), will[unit].GetReplicas())
		change := podChange{unit: unit, start: will[unit].GetReplicas() - staying, stop: was[unit].GetReplicas() - staying}
		if was[unit].GetTemplate() != will[unit].GetTemplate() || slices.Contains(restarts, unit) {
			change.restart = staying
		}
		if change != (podChange{unit: unit}) {
			changes = append(changes, change)
		}
	}
	return changes
}

func replicaSets(object *pb.Object, location string) map[string]*pb.ReplicaSet {
	sets := map[string]*pb.ReplicaSet{}
	for _, unit := range spec.Resolve(object.GetStage(), location) {
		sets[unit.GetName()] = spec.ReplicaSet(unit)
	}
	return sets
}

func showPods(w *term.Writer, indent string, changes []podChange) {
	if len(changes) == 0 {
		w.Linef("%sno pod will restart", indent)
	}
	for _, c := range changes {
		w.Linef("%s%s: %s", indent, c.unit, notes(
			when(c.restart > 0, Count(c.restart, "pod")+" will restart"),
			when(c.start > 0, Count(c.start, "pod")+" will start"),
			when(c.stop > 0, Count(c.stop, "pod")+" will stop")))
	}
}
