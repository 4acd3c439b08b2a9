//go:build linux

package proc

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// tick is the unit of times in /proc, on every architecture that Go supports.
const tick = time.Second / 100

// Usage is the sum over some processes.
type Usage struct {
	CPU time.Duration
	// MemoryBytes divides a shared page among its users, so that forked workers do not each count their parent's.
	MemoryBytes int64
	Threads     uint32
}

// Sessions are the machine's processes at one moment, by their session leader's process id.
type Sessions map[int][]stat

// ListSessions returns all that it could read, even with an error.
func ListSessions() (Sessions, error) {
	all, err := list()
	sessions := Sessions{}
	for _, s := range all {
		sessions[s.session] = append(sessions[s.session], s)
	}
	return sessions, err
}

// Usage measures one session. The kernel walks the page tables of each of its processes for it.
func (sessions Sessions) Usage(leader int) (sum Usage) {
	for _, s := range sessions[leader] {
		sum.CPU += time.Duration(s.cpuTicks) * tick
		sum.MemoryBytes += s.memoryBytes()
		sum.Threads += uint32(s.threads)
	}
	return sum
}

// memoryBytes is the proportional set size or, where the kernel does not tell that, the resident one.
func (s stat) memoryBytes() int64 {
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", s.id.PID))
	_, rest, _ := strings.Cut(string(rollup), "\nPss:")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err == nil {
		return kibibytes << 10
	}
	return int64(s.residentPages) * int64(os.Getpagesize())
}
