package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/atoll-platform/atoll/pkg/spec"
)

// enoughCandidates ends a search early, so that the cost of placing a pod does not grow with the cell.
const enoughCandidates = 32

// A Decision is a host, or why there is none.
type Decision struct {
	Host   string
	Reason string
}

// A verdict is how far a host got through the tests of fit.
type verdict int

const (
	closed verdict = iota
	lacksRuntime
	tooSmall
	tooFull
	fits
)

// Place chooses a host for a pod and binds it there. Of the hosts that it looks
// at, it takes the one with the fewest pods of the same group, and then the emptiest.
// It leaves a pod without a host only after it has looked at them all.
func (c *Cell) Place(pod Pod) Decision {
	var best *machine
	furthest, candidates := closed, 0
	for looked := 0; looked < len(c.ring) && candidates < enoughCandidates; looked++ {
		c.cursor = (c.cursor + 1) % len(c.ring)
		m := c.ring[c.cursor]
		v := m.judge(pod.Needs)
		if furthest = max(furthest, v); v != fits {
			continue
		}
		candidates++
		if best == nil || m.preferredTo(best, pod.Group) {
			best = m
		}
	}
	if best == nil {
		return Decision{Reason: furthest.explain(pod.Needs)}
	}
	c.Bind(pod, best.Name)
	return Decision{Host: best.Name}
}

// Fits reports whether one host could take a pod now.
func (c *Cell) Fits(host string, needs Needs) bool {
	m := c.hosts[host]
	return m != nil && m.judge(needs) == fits
}

func (m *machine) judge(needs Needs) verdict {
	switch {
	case !m.Open:
		return closed
	case !slices.Contains(m.Runtimes, needs.Runtime):
		return lacksRuntime
	case needs.CPUMillis > m.Capacity.CPUMillis || needs.MemoryBytes > m.Capacity.MemoryBytes:
		return tooSmall
	case needs.CPUMillis > m.Capacity.CPUMillis-m.used.CPUMillis || needs.MemoryBytes > m.Capacity.MemoryBytes-m.used.MemoryBytes:
		return tooFull
	}
	return fits
}

func (m *machine) preferredTo(other *machine, group string) bool {
	return cmp.Or(
		cmp.Compare(m.groups[group], other.groups[group]),
		cmp.Compare(m.load(), other.load()),
		cmp.Compare(m.Name, other.Name),
	) < 0
}

// load is the used share of the host's scarcer resource.
func (m *machine) load() float64 {
	return max(
		float64(m.used.CPUMillis)/float64(m.Capacity.CPUMillis),
		float64(m.used.MemoryBytes)/float64(m.Capacity.MemoryBytes),
	)
}

// explain gives no counts, so that a pending pod's record is not written again each time a host comes or goes.
func (v verdict) explain(needs Needs) string {
	request := fmt.Sprintf("%s CPU and %s of memory", spec.FormatCPU(needs.CPUMillis), spec.FormatBytes(needs.MemoryBytes))
	switch v {
	case lacksRuntime:
		return fmt.Sprintf("no host offers the %s runtime", strings.ToLower(strings.TrimPrefix(needs.Runtime.String(), "RUNTIME_")))
	case tooSmall:
		return "no host is large enough for " + request
	case tooFull:
		return "no host has " + request + " free"
	default:
		return "no host is in contact"
	}
}
