package flight

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestLatestServesOnlyWhatIsNewEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var latest Latest[int]
		var failure error
		fetches := 0
		after := func(at time.Time) (int, error) {
			time.Sleep(time.Second)
			got, err := latest.After(t.Context(), "key", at, func(context.Context) (Dated[int], error) {
				fetches++
				return Dated[int]{fetches, time.Now()}, failure
			})
			return got.Value, err
		}
		start := time.Now()
		first, _ := after(start)
		again, _ := after(start)
		newer, _ := after(time.Now())
		kept, _ := after(start)
		failure = errors.New("down")
		_, err := after(time.Now())
		if got := [4]int{first, again, newer, kept}; got != [4]int{1, 1, 2, 2} || !errors.Is(err, failure) {
			t.Errorf("got fetches %v and error %v", got, err)
		}
	})
}

func TestLatestDoesNotSettleForAnotherCallersOlderResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var latest Latest[int]
		fetch := func(context.Context) (Dated[int], error) {
			defer time.Sleep(time.Minute)
			return Dated[int]{At: time.Now()}, nil
		}
		// The first begins a fetch, and the second queues a call that will settle for it.
		start := time.Now()
		for range 2 {
			time.Sleep(time.Second)
			go func() { _, _ = latest.After(t.Context(), "key", start, fetch) }()
		}
		time.Sleep(time.Second)
		asked := time.Now()
		if got, err := latest.After(t.Context(), "key", asked, fetch); err != nil || !got.At.After(asked) {
			t.Errorf("asked at %v, got a fetch begun at %v, %v", asked, got.At, err)
		}
	})
}
