package operations

import (
	"testing"
	"time"
)

func TestOperationsFallDueTogether(t *testing.T) {
	const interval = 4 * time.Second
	tick := time.Now().Truncate(interval)
	for ended, due := range map[time.Duration]time.Duration{
		0: interval, time.Millisecond: interval, 2900 * time.Millisecond: interval,
		3100 * time.Millisecond: 2 * interval, 5 * time.Second: 2 * interval,
	} {
		if got := ended + untilNextPoll(tick.Add(ended), interval); got != due {
			t.Errorf("a turn that ends at %v falls due at %v, want %v", ended, got, due)
		}
	}
}
