package planner

import (
	"cmp"
	"maps"
	"slices"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Room is what the hosts that take new pods have free.
type Room map[string]*pb.Capacity

// Rebalance returns the pods whose replacement would spread a stage's services more evenly, and takes their requests from room.
// A pod moves only if a host that has room for it has at least two fewer of its unit.
func Rebalance(s Snapshot, room Room) (moves []Pod) {
	for _, u := range s.units() {
		needs := u.set.GetNeeds()
		if u.set.GetType() != pb.UnitType_UNIT_TYPE_SERVICE || len(needs.GetCounted()) > 0 || needs.GetPlacement().GetMaxPerRack() > 0 {
			continue // Room says nothing of counted resources or racks.
		}
		// Until earlier moves are over, the hosts that they go to still look empty.
		if slices.ContainsFunc(u.pods, func(pod Pod) bool { return pod.GetRebalance() && !pod.stopping() && !pod.lost() }) {
			continue
		}
		counts, movable := map[string]int{}, map[string][]Pod{}
		for _, pod := range u.sortIntoSlots(s.Now).holders {
			if counts[pod.GetHost()]++; Stays(pod.Pod) == "" && pod.available(u.set, s.Now) {
				movable[pod.GetHost()] = append(movable[pod.GetHost()], pod)
			}
		}
		targets := preferred(s.Hosts, needs)
		byCount := func(a, b string) int { return cmp.Or(cmp.Compare(counts[a], counts[b]), cmp.Compare(a, b)) }
		for len(movable) > 0 {
			targets = slices.DeleteFunc(targets, func(host Host) bool { return !room.has(host.Name, needs.GetRequests()) })
			if len(targets) == 0 {
				break
			}
			from := slices.MaxFunc(slices.Collect(maps.Keys(movable)), byCount)
			to := slices.MinFunc(targets, func(a, b Host) int { return byCount(a.Name, b.Name) }).Name
			if counts[from]-counts[to] < 2 {
				break
			}
			pod := slices.MaxFunc(movable[from], func(a, b Pod) int { return cmp.Compare(a.slot(), b.slot()) })
			if movable[from] = slices.DeleteFunc(movable[from], func(p Pod) bool { return p.Pod == pod.Pod }); len(movable[from]) == 0 {
				delete(movable, from)
			}
			moves, counts[from], counts[to] = append(moves, pod), counts[from]-1, counts[to]+1
			room.Take(to, needs.GetRequests())
		}
	}
	return moves
}

// preferred returns the suitable hosts with the most of the preferred labels, since the scheduler puts those before spreading.
func preferred(hosts []Host, needs *pb.Needs) (best []Host) {
	most := 0
	for _, host := range hosts {
		has := 0
		for name, value := range needs.GetPlacement().GetPrefer() {
			if host.Labels[name] == value {
				has++
			}
		}
		switch {
		case !host.Suits(needs):
		case has > most:
			most, best = has, []Host{host}
		case has == most:
			best = append(best, host)
		}
	}
	return best
}

func (r Room) has(host string, requests *pb.Capacity) bool {
	return r[host].GetCpuMillis() >= requests.GetCpuMillis() && r[host].GetMemoryBytes() >= requests.GetMemoryBytes() &&
		r[host].GetDiskBytes() >= requests.GetDiskBytes()
}

// Take counts a pod against a host, if that is one that takes new pods.
func (r Room) Take(host string, requests *pb.Capacity) {
	if free := r[host]; free != nil {
		free.CpuMillis, free.MemoryBytes = free.GetCpuMillis()-requests.GetCpuMillis(), free.GetMemoryBytes()-requests.GetMemoryBytes()
		free.DiskBytes -= requests.GetDiskBytes()
	}
}
