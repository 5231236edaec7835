package clusters

import (
	"context"
	"fmt"
	"testing"
	"time"
)

func TestTurnsGoInTheOrderOfDueTimes(t *testing.T) {
	var turns Turns
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	start := time.Now()
	take := func(id string, version int64, due time.Duration) (time.Duration, bool) {
		at, ok := turns.Take(gone, Claim{ID: id, Version: version, Due: start.Add(due)})
		return at.Sub(start), ok
	}
	for i := range maxTurns {
		if _, ok := take(fmt.Sprint(i), 0, 0); !ok {
			t.Fatalf("turn %d was refused", i)
		}
	}
	if _, ok := take("early", 0, 1); ok {
		t.Fatal("there was a turn too many")
	}
	turns.queue[0].leftAt = start.Add(time.Hour) // its place is kept, however slow this test is
	turns.Done()
	if _, ok := take("late", 0, 2); ok {
		t.Error("a later one took the turn that was kept")
	}
	if due, ok := take("early", 0, 3); !ok || due != 1 {
		t.Errorf("the one that came back got %v, %v; want its turn and its first due time", due, ok)
	}
	if due, _ := take("late", 1, 4); due != 4 {
		t.Errorf("one that had a turn elsewhere is still due at %v", due)
	}
	turns.queue[0].leftAt = start.Add(-reservationTTL)
	turns.Done()
	if _, ok := take("last", 0, 5); !ok {
		t.Error("a place was kept for one that never came back")
	}
}
