package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
)

// Go lets a heap double between collections. A server with little to hold has the time to collect sooner, and may be
// on a small machine. So it leaves out smallHeap from what may double, and comes close to Go's rule as it grows.
const (
	smallHeap    = 80 << 20
	leastGarbage = 32 << 20
)

// garbagePercent returns GOGC for so many bytes in use.
func garbagePercent(live uint64) int {
	return int(min(100, 100*(max(live, smallHeap+leastGarbage)-smallHeap)/max(live, 1)))
}

// paceCollector applies that after each collection until ctx ends, unless the operator has set GOGC.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" || ctx.Err() != nil {
		return
	}
	live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	runtimemetrics.Read(live)
	debug.SetGCPercent(garbagePercent(live[0].Value.Uint64() + live[1].Value.Uint64()))
	runtime.AddCleanup(new(*byte), paceCollector, ctx)
}
