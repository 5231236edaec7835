package footprint

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Go lets garbage grow as large as the live heap. Ours is mostly tables and pools
// that never die, so a share of that will do; but with less than busyGarbage a
// small, busy process would do little but collect.
const (
	garbagePercent = 30
	busyGarbage    = 10 << 20
	// busyWithin is the time between collections below which the process is busy.
	busyWithin = time.Second
	// minLive stands in for a heap that has not been measured yet.
	minLive = 8 << 20
)

// paceCollector sets GOGC, and again after each collection until ctx ends.
func paceCollector(ctx context.Context, last time.Time) {
	if ctx.Err() != nil {
		return
	}
	percent := garbagePercent
	if time.Since(last) < busyWithin {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		percent = max(percent, int(100*busyGarbage/max(live[0].Value.Uint64(), minLive)))
	}
	debug.SetGCPercent(percent)
	runtime.AddCleanup(new(*byte), func(last time.Time) { paceCollector(ctx, last) }, time.Now())
}
