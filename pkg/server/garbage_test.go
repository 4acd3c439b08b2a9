package server

import (
	"testing"
)

func TestAHeapMayAlwaysGrowAndALargeOneNearlyDoubles(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 100, 10: 100, 64: 50, 112: 28, 160: 50, 1600: 95} {
		if got := garbagePercent(liveMiB << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, not %d%%", liveMiB, got, want)
		}
	}
}
