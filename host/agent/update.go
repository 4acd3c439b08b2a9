//go:build linux

package agent

import (
	"cmp"
	"fmt"
	"strings"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// halted reports whether a pod has had a stop order of either kind.
func halted(assignment *pb.StoredAssignment) bool {
	return assignment.GetStop() || assignment.GetHalt()
}

// changes returns what an update adds to the assignments held: new pods and new stop orders.
// There is no other kind of change, since a pod's template is fixed, a stop order is final,
// and absence never deletes. An assignment that cannot be used affects no other.
func changes(update *pb.Update, held func(id string) *pb.StoredAssignment) (changed []*pb.StoredAssignment, problems []error) {
	earlier := map[string]*pb.StoredAssignment{}
	for _, assignment := range update.GetAssignments() {
		identity := assignment.GetPod()
		id, template := identity.GetId(), update.GetTemplates()[identity.GetTemplate()]
		var next *pb.StoredAssignment
		switch before := cmp.Or(earlier[id], held(id)); {
		case id == "" || strings.HasPrefix(id, ".") || strings.ContainsAny(id, "/\x00"):
			problems = append(problems, fmt.Errorf("pod id %q is not safe as a file name", id))
		case before.GetStop(), before.GetHalt() && assignment.GetKeepLogs():
		case assignment.GetStop() && assignment.GetKeepLogs() && before != nil:
			next = &pb.StoredAssignment{Pod: identity, Template: before.GetTemplate(), Halt: true, Volumes: assignment.GetVolumes()}
		case assignment.GetStop():
			next = &pb.StoredAssignment{Pod: identity, Template: before.GetTemplate(), Stop: true, Volumes: assignment.GetVolumes()}
		case before != nil:
		case len(template.GetContainers()) == 0:
			problems = append(problems, fmt.Errorf("pod %s came without its template", id))
		default:
			next = &pb.StoredAssignment{Pod: identity, Template: template, Volumes: assignment.GetVolumes(), Secrets: assignment.GetSecrets()}
		}
		if next != nil {
			earlier[id], changed = next, append(changed, next)
		}
	}
	return changed, problems
}
