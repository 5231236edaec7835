package server

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

// burstSeconds is how many seconds' worth of calls a caller may save up.
const burstSeconds = 2

// rates limits each caller's calls. A nil one allows all.
type rates struct {
	perSecond int

	mu       sync.Mutex
	byCaller map[string]*rate.Limiter
	swept    time.Time
}

func newRates(perSecond int) *rates {
	if perSecond == 0 {
		return nil
	}
	return &rates{perSecond: perSecond, byCaller: map[string]*rate.Limiter{}}
}

func (r *rates) take(caller access.Caller, now time.Time) error {
	if r == nil {
		return nil
	}
	who := limitKey(caller)
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.swept) > time.Minute {
		// A full bucket behaves like a new one, so it can be dropped.
		maps.DeleteFunc(r.byCaller, func(_ string, l *rate.Limiter) bool { return l.TokensAt(now) >= float64(l.Burst()) })
		r.swept = now
	}
	limiter := r.byCaller[who]
	if limiter == nil {
		limiter = rate.NewLimiter(rate.Limit(r.perSecond), burstSeconds*r.perSecond)
		r.byCaller[who] = limiter
	}
	if !limiter.AllowN(now, 1) {
		return problem.New(problem.RateLimited, "%s may make %d calls a second; slow down, or watch in place of polling", who, r.perSecond)
	}
	return nil
}
