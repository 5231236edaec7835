package footprint

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets garbage grow as large as the live heap. Ours is mostly tables and pools
// that never die, so a third of that will do; but below minGarbage a small, busy
// process would do little but collect.
const (
	garbagePercent = 33
	minGarbage     = 12 << 20
	// minLive stands in for a heap that has not been measured yet.
	minLive = 8 << 20
)

func gcPercent(live uint64) int { return max(garbagePercent, int(100*minGarbage/max(live, minLive))) }

// paceCollector sets GOGC for the live heap, and again after each collection.
func paceCollector(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), paceCollector, ctx)
}
