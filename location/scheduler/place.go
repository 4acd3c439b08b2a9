package scheduler

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// enoughCandidates ends a search early, so that the cost of placing a pod does not grow with the cell.
const enoughCandidates = 32

// A Decision is a host, or why there is none.
type Decision struct {
	Host   string
	Reason string
	// furthest is how far the best host got.
	furthest verdict
}

// A verdict is how far a host got through the tests of fit.
type verdict int

const (
	closed verdict = iota
	lacksRuntime
	lacksFeature
	tooSmall
	tooFull
	fits
)

// Place chooses a host for a pod and binds it there. Of the hosts that it looks
// at, it takes the one with the fewest pods of the same group, and then the emptiest.
// It leaves a pod without a host only after it has looked at them all.
func (c *Cell) Place(pod Pod) Decision {
	if pod.Needs.Host != "" {
		return c.placeOn(c.machine(pod.Needs.Host), pod)
	}
	var best *machine
	furthest, candidates := closed, 0
	for looked := 0; looked < len(c.ring) && candidates < enoughCandidates; looked++ {
		c.cursor = (c.cursor + 1) % len(c.ring)
		m := c.ring[c.cursor]
		v := m.judge(pod.Needs)
		if furthest = max(furthest, v); v != fits {
			continue
		}
		if !slices.Contains(pod.Avoid, m.Name) {
			candidates++
		}
		if best == nil || m.preferredTo(best, pod) {
			best = m
		}
	}
	if best == nil {
		return Decision{Reason: furthest.explain(pod.Needs), furthest: furthest}
	}
	c.Bind(pod, best.Name)
	return Decision{Host: best.Name}
}

func (c *Cell) placeOn(m *machine, pod Pod) Decision {
	v := m.judge(pod.Needs)
	if v != fits {
		why := map[verdict]string{closed: "is out of contact", lacksRuntime: "lacks its runtime", lacksFeature: "does not allow it"}[v]
		return Decision{Reason: fmt.Sprintf("its volumes are on %s, which %s", m.Name, cmp.Or(why, "has no room for it")), furthest: v}
	}
	c.Bind(pod, m.Name)
	return Decision{Host: m.Name}
}

// Improves reports whether a host, as it is now, would change a decision to leave a pod pending.
func (c *Cell) Improves(host string, needs Needs, pending Decision) bool {
	m := c.hosts[host]
	return m != nil && (needs.Host == "" || needs.Host == host) && m.judge(needs) > pending.furthest
}

func (m *machine) judge(needs Needs) verdict {
	switch {
	case !m.Open:
		return closed
	case !slices.Contains(m.Runtimes, needs.Runtime):
		return lacksRuntime
	case needs.Features&^m.Features != 0:
		return lacksFeature
	case needs.CPUMillis > m.Capacity.CPUMillis || needs.MemoryBytes > m.Capacity.MemoryBytes:
		return tooSmall
	case needs.CPUMillis > m.Capacity.CPUMillis-m.used.CPUMillis || needs.MemoryBytes > m.Capacity.MemoryBytes-m.used.MemoryBytes:
		return tooFull
	}
	return fits
}

func (m *machine) preferredTo(other *machine, pod Pod) bool {
	return cmp.Or(
		cmp.Compare(slices.Index(pod.Avoid, m.Name), slices.Index(pod.Avoid, other.Name)),
		cmp.Compare(m.groups[pod.Group], other.groups[pod.Group]),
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
	case lacksFeature:
		return "no host allows " + needs.Features.String()
	case tooSmall:
		return "no host is large enough for " + request
	case tooFull:
		return "no host has " + request + " free"
	default:
		return "no host is in contact"
	}
}

func (set Features) String() string {
	var words []string
	for ; set != 0; set &= set - 1 {
		words = append(words, spec.Word(pb.Feature(bits.TrailingZeros64(uint64(set)))))
	}
	return strings.Join(words, " and ")
}
