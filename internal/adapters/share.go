package adapters

import (
	"context"
	"sync"
	"time"

	"github.com/nodepoold/nodepoold/internal/flight"
)

// Share makes a read that answers for several clusters of the gate's account
// once for all of them. The key names the read, with its parameters and whatever
// else may differ between those clusters. The result is shared: do not change it.
//
// The read is begun after the call, unless ctx comes from Since.
func Share[T any](ctx context.Context, g *Gate, key string, read func(context.Context) (T, error)) (T, error) {
	fresh, ok := ctx.Value(freshnessKey{}).(*freshness)
	if !ok {
		fresh = &freshness{after: time.Now()}
	}
	result, err := g.shared.After(ctx, key, fresh.after, func(ctx context.Context) (flight.Dated[any], error) {
		at := time.Now()
		value, err := read(ctx)
		return flight.Dated[any]{Value: value, At: at}, err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	fresh.used(result.At)
	return result.Value.(T), nil
}

// Common makes a value once for all the clusters of the gate's account that ask for it by
// one key, such as the source of their tokens.
func Common[T any](g *Gate, key string, build func() (T, error)) (T, error) {
	once, _ := g.common.LoadOrStore(key, sync.OnceValues(build))
	return once.(func() (T, error))()
}

// Since returns a context under which Share may reuse any read that began after
// the given time. oldest returns when the oldest read used under that context
// began.
func Since(ctx context.Context, after time.Time) (_ context.Context, oldest func() time.Time) {
	now := time.Now()
	if after.After(now) {
		after = now
	}
	fresh := &freshness{after: after, oldest: now}
	return context.WithValue(ctx, freshnessKey{}, fresh), func() time.Time { return fresh.used(now) }
}

type freshnessKey struct{}

type freshness struct {
	after  time.Time
	mu     sync.Mutex
	oldest time.Time
}

// used notes when a read began, and returns the earliest such time.
func (f *freshness) used(at time.Time) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if at.Before(f.oldest) {
		f.oldest = at
	}
	return f.oldest
}
