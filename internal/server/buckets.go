package server

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// maxBuckets keeps a set of buckets to about 2 MB.
const maxBuckets = 10000

// buckets is a token bucket for each key, in bounded memory: while there are too
// many keys, the new ones share a bucket. A nil one allows all.
type buckets struct {
	mu     sync.Mutex
	byKey  map[string]*rate.Limiter
	shared *rate.Limiter
	swept  time.Time
}

func newBuckets(perMinute, burst int) *buckets {
	if perMinute == 0 {
		return nil
	}
	return &buckets{byKey: map[string]*rate.Limiter{}, shared: rate.NewLimiter(rate.Limit(perMinute)/60, burst)}
}

func (b *buckets) allow(key string, now time.Time) bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.Sub(b.swept) > time.Minute {
		// A full bucket behaves like a new one, so it can be dropped.
		maps.DeleteFunc(b.byKey, func(_ string, l *rate.Limiter) bool { return l.TokensAt(now) >= float64(l.Burst()) })
		b.swept = now
	}
	bucket := b.byKey[key]
	switch {
	case bucket != nil:
	case len(b.byKey) >= maxBuckets:
		bucket = b.shared
	default:
		bucket = rate.NewLimiter(b.shared.Limit(), b.shared.Burst())
		b.byKey[key] = bucket
	}
	return bucket.AllowN(now, 1)
}
