// Package scheduler chooses hosts for pods, over an in-memory model of a
// location. It is internal to Atoll, and pure: it uses no store, network, clock
// or random source, so the same calls always give the same decisions.
package scheduler

import (
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Resources is an amount of what pods use.
type Resources struct {
	CPUMillis   int64
	MemoryBytes int64
}

// ResourcesOf converts a record's capacity.
func ResourcesOf(c *pb.Capacity) Resources {
	return Resources{CPUMillis: c.GetCpuMillis(), MemoryBytes: c.GetMemoryBytes()}
}

// A Host is what the scheduler knows of a machine.
type Host struct {
	Name     string
	Capacity Resources
	Runtimes []pb.Runtime
	Features Features
	// Open means that it takes new pods.
	Open bool
}

// Needs decide where a pod fits. Pods with equal needs fit on the same hosts.
type Needs struct {
	Resources
	Runtime  pb.Runtime
	Features Features
	// Host is the only one that will do, because it has the pod's volumes; or empty.
	Host string
}

// Features is a set of them.
type Features uint64

// FeaturesOf converts a record's list.
func FeaturesOf(list []pb.Feature) (set Features) {
	for _, feature := range list {
		set |= 1 << feature
	}
	return set
}

// A Pod is what the scheduler knows of a pod.
type Pod struct {
	ID    string
	Needs Needs
	// Group names the pods that should not share a host.
	Group string
	// Avoid names the hosts that have refused such a pod. They are a last resort.
	Avoid []string
}

// A Cell is a location's hosts and the pods on them. It is not safe for concurrent use.
type Cell struct {
	hosts  map[string]*machine
	ring   []*machine // in order of arrival
	cursor int        // where in ring the next search begins
	pods   map[string]binding
}

type machine struct {
	Host
	used   Resources
	groups map[string]int
}

type binding struct {
	pod  Pod
	host *machine
}

// NewCell returns a cell with no hosts.
func NewCell() *Cell {
	return &Cell{hosts: map[string]*machine{}, pods: map[string]binding{}}
}

// SetHost adds a host or describes it anew, keeping its pods.
func (c *Cell) SetHost(host Host) { c.machine(host.Name).Host = host }

// Bind records that a pod is on a host, whether or not it fits. The host need not be known yet.
func (c *Cell) Bind(pod Pod, host string) {
	c.Release(pod.ID)
	m := c.machine(host)
	m.used.CPUMillis += pod.Needs.CPUMillis
	m.used.MemoryBytes += pod.Needs.MemoryBytes
	m.groups[pod.Group]++
	c.pods[pod.ID] = binding{pod: pod, host: m}
}

// Release frees a pod's resources, and returns the host that had them.
func (c *Cell) Release(id string) (host string, ok bool) {
	b, ok := c.pods[id]
	if !ok {
		return "", false
	}
	delete(c.pods, id)
	b.host.used.CPUMillis -= b.pod.Needs.CPUMillis
	b.host.used.MemoryBytes -= b.pod.Needs.MemoryBytes
	if b.host.groups[b.pod.Group]--; b.host.groups[b.pod.Group] == 0 {
		delete(b.host.groups, b.pod.Group)
	}
	return b.host.Name, true
}

func (c *Cell) machine(name string) *machine {
	m := c.hosts[name]
	if m == nil {
		m = &machine{Host: Host{Name: name}, groups: map[string]int{}}
		c.hosts[name] = m
		c.ring = append(c.ring, m)
	}
	return m
}
