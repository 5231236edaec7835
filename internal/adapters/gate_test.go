package adapters

import (
	"context"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyWhatIsSafeIsRetried(t *testing.T) {
	for _, c := range []struct {
		class Class
		write bool
		tries int
	}{
		{Throttled, true, maxTries}, {Throttled, false, maxTries}, {Unavailable, false, maxTries},
		{Unavailable, true, 1}, {Busy, true, 1}, {Auth, false, 1}, {Invalid, true, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			tries := 0
			err := NewGate(100, 1, time.Second).Do(t.Context(), Call{Action: "Act", Write: c.write}, func(context.Context) (string, error) {
				tries++
				return "req-1", Errorf(c.class, "no")
			})
			e, ok := err.(*Error) //nolint:errorlint // it must not come wrapped
			if tries != c.tries || !ok || e.Class != c.class || e.Problem().Metadata["cloudRequestId"] != "req-1" {
				t.Errorf("%s (write: %v) was tried %d times and gave %#v", c.class, c.write, tries, err)
			}
		})
	}
}

func TestBackgroundCallsYieldWithinTheRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, start := NewGate(10, 1, time.Second), time.Now()
		call := func(ctx context.Context) {
			if err := gate.Do(ctx, Call{}, func(context.Context) (string, error) { return "", nil }); err != nil {
				t.Error(err)
			}
		}
		var background sync.WaitGroup
		for range 100 {
			background.Go(func() { call(Background(t.Context())) })
		}
		synctest.Wait()
		call(t.Context())
		if waited := time.Since(start); waited > 200*time.Millisecond {
			t.Errorf("a user's call waited %v behind the sync", waited)
		}
		background.Wait()
		if took := time.Since(start); took < 10*time.Second {
			t.Errorf("101 calls at 10 a second took %v", took)
		}
	})
}

func TestUnreachableDropsTheURL(t *testing.T) {
	err := Unreachable(&url.Error{Op: "Post", URL: "https://cloud/?UserData=canary", Err: context.DeadlineExceeded})
	if strings.Contains(err.Error(), "canary") || err.Class != Unavailable {
		t.Errorf("got %#v", err)
	}
}
