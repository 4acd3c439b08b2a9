package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/atoll-platform/atoll/pkg/cli/term"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Pods shows one line for each pod.
func Pods(w *term.Writer, pods []*pb.PodInfo, now time.Time) {
	var rows []term.Row
	for _, pod := range pods {
		var endpoints []string
		for _, name := range slices.Sorted(maps.Keys(pod.GetEndpoints())) {
			endpoints = append(endpoints, name+"="+pod.GetEndpoints()[name])
		}
		ready := "no"
		if pod.GetReady() {
			ready = "yes"
		}
		rows = append(rows, term.Row{
			when(pod.GetProject() != spec.DefaultProject, pod.GetProject()), pod.GetId(), pod.GetLocation(), pod.GetHost(), state(pod.GetState()),
			ready, pod.GetRestarts(), age(pod.GetCreated(), now), strings.Join(endpoints, " "),
			notes(when(pod.GetStale(), "as last reported: its host is silent"), when(!pod.GetUpdated(), "old spec"), pod.GetReason()),
		})
	}
	w.Table([]string{"PROJECT", "POD", "LOCATION", "HOST", "STATE", "READY", "RESTARTS", "AGE", "ENDPOINTS", "NOTE"}, rows)
}

// Hosts shows one line for each host.
func Hosts(w *term.Writer, hosts []*pb.HostInfo, now time.Time) {
	const gibibyte = 1 << 30
	var rows []term.Row
	for _, host := range hosts {
		var runtimes []string
		for _, runtime := range host.GetRuntimes() {
			runtimes = append(runtimes, spec.Word(runtime))
		}
		used, all := host.GetRequested(), host.GetCapacity()
		rows = append(rows, term.Row{
			host.GetName(), host.GetLocation(), state(host.GetState()), host.GetPods(),
			fmt.Sprintf("%g/%g", float64(used.GetCpuMillis())/1000, float64(all.GetCpuMillis())/1000),
			fmt.Sprintf("%.1f/%.1fGi", float64(used.GetMemoryBytes())/gibibyte, float64(all.GetMemoryBytes())/gibibyte),
			strings.Join(runtimes, ","), host.GetAddress(), ago(host.GetLastSeen(), now), strings.Join(host.GetOrphans(), " "),
		})
	}
	w.Table([]string{"HOST", "LOCATION", "STATE", "PODS", "CPU", "MEMORY", "RUNTIMES", "ADDRESS", "SEEN", "ORPHANS"}, rows)
}

// Locations shows one line for each location that global knows.
func Locations(w *term.Writer, locations []*pb.LocationInfo, now time.Time) {
	var rows []term.Row
	for _, location := range locations {
		contact := term.Red.Of("unreachable")
		if location.GetReachable() {
			contact = term.Green.Of("reachable")
		}
		rows = append(rows, term.Row{
			location.GetName(), contact, ago(location.GetLastSeen(), now), strings.Join(location.GetAddresses(), ","), location.GetReason(),
		})
	}
	w.Table([]string{"LOCATION", "STATE", "SEEN", "ADDRESSES", "NOTE"}, rows)
}
