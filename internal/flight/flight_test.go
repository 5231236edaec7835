package flight

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallersShareFetchesBegunAfterTheyAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[time.Time]
		fetches := 0
		var callers sync.WaitGroup
		for range 1000 {
			time.Sleep(time.Millisecond)
			callers.Go(func() {
				asked := time.Now()
				begun, err := group.Do(t.Context(), "key", func(context.Context) (time.Time, error) {
					fetches++
					defer time.Sleep(100 * time.Millisecond)
					return time.Now(), nil
				})
				if err != nil || begun.Before(asked) {
					t.Errorf("asked at %v, got a fetch begun at %v, %v", asked, begun, err)
				}
			})
		}
		callers.Wait()
		if fetches > 12 {
			t.Errorf("a second's worth of callers made %d fetches of 100 ms", fetches)
		}
	})
}

func TestAFetchEndsWithItsLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[int]
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := group.Do(ctx, "key", func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() })
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the caller's own deadline", err)
		}
		if got, err := group.Do(t.Context(), "key", func(context.Context) (int, error) { return 1, nil }); got != 1 || err != nil {
			t.Errorf("the next caller got %d, %v", got, err)
		}
	})
}

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	var g Group[int]
	if _, err := g.Do(t.Context(), "", func(context.Context) (int, error) { panic("a bug") }); err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("got %v, want the panic as an error", err)
	}
	if got, err := g.Do(t.Context(), "", func(context.Context) (int, error) { return 7, nil }); got != 7 || err != nil {
		t.Errorf("the next call got %d, %v", got, err)
	}
}
