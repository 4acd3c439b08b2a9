//go:build linux

package proc

import (
	"os"
	"time"
)

// tick is the unit of times in /proc, on every architecture that Go supports.
const tick = time.Second / 100

// Usage is the sum over some processes. A page that several share counts for each.
type Usage struct {
	CPU           time.Duration
	ResidentBytes int64
	Threads       uint32
}

// SessionUsage returns what each session on the machine uses, by its leader's process id.
func SessionUsage() (map[int]Usage, error) {
	all, err := list()
	sessions := map[int]Usage{}
	for _, s := range all {
		sum := sessions[s.session]
		sum.CPU += time.Duration(s.cpuTicks) * tick
		sum.ResidentBytes += int64(s.residentPages) * int64(os.Getpagesize())
		sum.Threads += uint32(s.threads)
		sessions[s.session] = sum
	}
	return sessions, err
}
