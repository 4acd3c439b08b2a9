package placement

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/atoll-platform/atoll/location/checkpoint"
	"github.com/atoll-platform/atoll/location/scheduler"
)

// keptChanges is how many a journal remembers at least, and half of how many at most.
const keptChanges = 5000

// A journal is a cell that remembers its latest changes. It keeps no second copy of the cell: the past is found by undoing them.
type journal struct {
	*scheduler.Cell
	// now is the time of the present pass.
	now     time.Time
	changes []undoable
}

// An undoable change has the host or the pod as it was before, or the zero one if there was none.
type undoable struct {
	checkpoint.Change
	host scheduler.Host
	pod  checkpoint.Pod
}

func (j *journal) note(u undoable) {
	if len(j.changes) == 2*keptChanges {
		j.changes = slices.Delete(j.changes, 0, keptChanges)
	}
	u.Time = j.now
	j.changes = append(j.changes, u)
}

func (j *journal) notePod(kind checkpoint.Kind, pod, before checkpoint.Pod) {
	j.note(undoable{Change: checkpoint.Change{Kind: kind, Pod: pod}, pod: before})
}

// pod returns one with no ID if the cell does not know it.
func (j *journal) pod(id string) checkpoint.Pod {
	model, reservation, _ := j.Pod(id)
	pod := checkpoint.Pod{Pod: model, Host: j.HostOf(id)}
	if pod.Host != "" && reservation != model.Needs.Resources {
		pod.Reservation = &reservation
	}
	return pod
}

func (j *journal) SetHost(host scheduler.Host) {
	if before := j.Host(host.Name); !reflect.DeepEqual(before, host) {
		j.note(undoable{Change: checkpoint.Change{Kind: checkpoint.SetHost, Host: host}, host: before})
	}
	j.Cell.SetHost(host)
}

func (j *journal) RemoveHost(name string) bool {
	before := j.Host(name)
	removed := j.Cell.RemoveHost(name)
	if removed {
		j.note(undoable{Change: checkpoint.Change{Kind: checkpoint.RemoveHost, Host: scheduler.Host{Name: name}}, host: before})
	}
	return removed
}

func (j *journal) Submit(pod scheduler.Pod) {
	j.arrive(pod)
	j.Cell.Submit(pod)
}

func (j *journal) Bind(pod scheduler.Pod, host string) {
	if j.Host(host).Name == "" {
		j.SetHost(scheduler.Host{Name: host})
	}
	if j.arrive(pod); j.HostOf(pod.ID) != host {
		j.placed(pod, host)
	}
	j.Cell.Bind(pod, host)
}

func (j *journal) Schedule() []scheduler.Decision {
	decisions := j.Cell.Schedule()
	for _, decision := range decisions {
		if decision.Outcome == scheduler.Placed {
			j.placed(j.pod(decision.Pod).Pod, decision.Host)
		}
	}
	return decisions
}

func (j *journal) arrive(pod scheduler.Pod) {
	if j.pod(pod.ID).ID == "" {
		j.notePod(checkpoint.Submit, checkpoint.Pod{Pod: pod}, checkpoint.Pod{})
	}
}

func (j *journal) placed(pod scheduler.Pod, host string) {
	j.notePod(checkpoint.Place, checkpoint.Pod{Pod: pod, Host: host}, checkpoint.Pod{Pod: pod})
}

// evicted notes that a victim has been given its stop order.
func (j *journal) evicted(id string) {
	if victim := j.pod(id); victim.ID != "" {
		j.notePod(checkpoint.Evict, checkpoint.Pod{Pod: victim.Pod}, victim)
	}
}

func (j *journal) Reserve(id string, reservation scheduler.Resources) {
	if pod, reserved, _ := j.Pod(id); reserved != reservation {
		j.notePod(checkpoint.Reserve, checkpoint.Pod{Pod: pod, Reservation: &reservation}, j.pod(id))
		j.Cell.Reserve(id, reservation)
	}
}

func (j *journal) Release(id string) {
	if before := j.pod(id); before.ID != "" {
		j.notePod(checkpoint.Remove, checkpoint.Pod{Pod: before.Pod}, before)
	}
	j.Cell.Release(id)
}

// checkpoint returns the cell as it is or, with its changes, as it was before them.
func (j *journal) checkpoint(now time.Time, withChanges bool) *checkpoint.Checkpoint {
	c, hosts, pods := &checkpoint.Checkpoint{Time: now}, map[string]scheduler.Host{}, map[string]checkpoint.Pod{}
	names, ids := j.Names()
	for _, name := range names {
		hosts[name] = j.Host(name)
	}
	for _, id := range ids {
		pods[id] = j.pod(id)
	}
	for _, u := range slices.Backward(j.changes) {
		if !withChanges {
			break
		}
		if c.Time, c.Changes = u.Time, append(c.Changes, u.Change); u.Kind == checkpoint.SetHost || u.Kind == checkpoint.RemoveHost {
			hosts[u.Host.Name] = u.host
		} else if pods[u.Pod.ID] = u.pod; u.Kind == checkpoint.Remove {
			ids = append(ids, u.Pod.ID)
		}
	}
	slices.Reverse(c.Changes)
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		if hosts[name].Name != "" {
			c.Hosts = append(c.Hosts, hosts[name])
		}
	}
	for _, id := range ids {
		if pods[id].ID != "" {
			c.Pods = append(c.Pods, pods[id])
		}
		delete(pods, id)
	}
	return c
}
