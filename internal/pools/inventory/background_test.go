package inventory

import (
	"testing"
	"time"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

func TestSyncIsJitteredAndBacksOffWhileThrottled(t *testing.T) {
	const interval = 30 * time.Second
	throttled := map[string]error{"a": adapters.Errorf(adapters.Unavailable, "down"), "b": adapters.Errorf(adapters.Throttled, "slow down")}
	down := map[string]error{"a": throttled["a"]}
	pace, waits := syncPace{interval: interval}, map[time.Duration]bool{}
	for i, step := range []struct {
		failures  map[string]error
		intervals time.Duration
	}{{nil, 1}, {nil, 1}, {throttled, 2}, {throttled, 4}, {throttled, 8}, {throttled, 8}, {down, 1}, {throttled, 2}, {nil, 1}} {
		wait, most := pace.next(step.failures), step.intervals*interval
		if wait > most || wait < most*4/5 {
			t.Errorf("sync %d: waits %v, want within a fifth below %v", i, wait, most)
		}
		waits[wait] = true
	}
	if len(waits) <= 4 {
		t.Errorf("the waits have no jitter: %v", waits)
	}
}
