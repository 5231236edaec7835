package adapters

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"

	"github.com/nodepoold/nodepoold/internal/flight"
)

const (
	// callTimeout bounds one request. The clouds answer at once and work later,
	// so a longer silence is a fault.
	callTimeout = 30 * time.Second
	// maxTries is enough for a brief fault. After that the error is returned to
	// the operation or the sync loop, which retry on their own schedule.
	maxTries = 4
)

// Env is what an adapter is given besides its config.
type Env struct {
	// Gate must carry every call to the cloud.
	Gate *Gate
	// HTTP is the client that every such call must use.
	HTTP *http.Client
	// Siblings says that the config has other clusters in the same account. One
	// list of the whole account, through Share, is then cheaper than one per
	// cluster.
	Siblings bool
}

// Account says whose rate limit a cluster's calls count against.
type Account struct {
	// Key is equal for clusters that share a limit. It holds no secret.
	Key string
	// RequestsPerSecond and Burst are the limit unless the config sets one. A
	// second may hold as many calls as the two together.
	RequestsPerSecond float64
	Burst             int
}

// Call describes one request to a cloud.
type Call struct {
	// Action is the vendor's name for it.
	Action string
	Write  bool
	// Count is how many nodes the pool aims for after the write. It is set for each
	// write that moves the count on a cloud with Traits.CountsPerZone.
	Count *int32
}

// Gate is the one place where calls to a cloud account are paced and retried.
type Gate struct {
	limiter    *rate.Limiter
	firstRetry time.Duration
	background chan struct{}
	observe    Observer
	shared     *flight.Latest[any]
	common     *sync.Map
	// guardedOnly refuses a write whose context has no Guard.
	guardedOnly bool
}

// Observer is called after each request that a gate sent, with its result.
type Observer func(ctx context.Context, call Call, start time.Time, requestID string, err error)

// Observed returns a gate that shares g's rate limit and reports to observe.
func (g *Gate) Observed(observe Observer) *Gate {
	observed := *g
	observed.observe = observe
	return &observed
}

// GuardedOnly returns a gate that shares g's rate limit and sends no write unless a
// Guard has passed it.
func (g *Gate) GuardedOnly() *Gate {
	strict := *g
	strict.guardedOnly = true
	return &strict
}

// NewGate returns a gate whose waits between tries start at firstRetry.
func NewGate(requestsPerSecond float64, burst int, firstRetry time.Duration) *Gate {
	return &Gate{
		limiter: rate.NewLimiter(rate.Limit(requestsPerSecond), burst), firstRetry: firstRetry,
		background: make(chan struct{}, 1), shared: new(flight.Latest[any]), common: new(sync.Map),
	}
}

// Do makes a call through send, which returns the cloud's request ID and, on
// failure, an *Error. A throttled call is tried again, and so is a read that
// got no answer. A write that got none is not: it may have happened, and only
// the step that made it can tell.
func (g *Gate) Do(ctx context.Context, call Call, send func(context.Context) (requestID string, err error)) error {
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.Multiplier = g.firstRetry, 2
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := g.try(ctx, call, send)
		if class := ClassOf(err); err == nil || class == Throttled || (class == Unavailable && !call.Write) {
			return struct{}{}, err
		}
		return struct{}{}, backoff.Permanent(err)
	}, backoff.WithBackOff(waits), backoff.WithMaxTries(maxTries))
	return err
}

func (g *Gate) try(ctx context.Context, call Call, send func(context.Context) (string, error)) error {
	// Run the guard before the rate limiter. The guard's reads take a varying
	// time, and after the limiter they would bunch up calls that it had spaced
	// out.
	if guard, ok := ctx.Value(guardKey{}).(Guard); ok && call.Write {
		if err := guard(call); err != nil {
			return &Error{Class: Busy, Action: call.Action, Message: "not sent: " + err.Error()}
		}
	} else if call.Write && g.guardedOnly {
		return fmt.Errorf("%s was not sent, because no guard stands before it", call.Action)
	}
	if g.wait(ctx) != nil {
		return &Error{Class: Throttled, Action: call.Action, Message: "no time left to wait for the account's rate limit"}
	}
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	start := time.Now()
	requestID, err := send(callCtx)
	if e, ok := errors.AsType[*Error](err); ok {
		e.Action = call.Action
		if e.RequestID == "" {
			e.RequestID = requestID
		}
		requestID = e.RequestID
	}
	if g.observe != nil {
		g.observe(ctx, call, start, requestID, err)
	}
	if watch, ok := ctx.Value(observerKey{}).(Observer); ok {
		watch(ctx, call, start, requestID, err)
	}
	return err
}

// wait blocks until the rate limit allows a call. Background calls queue among
// themselves first, so that at most one of them is ever ahead of a user's call.
func (g *Gate) wait(ctx context.Context) error {
	if ctx.Value(backgroundKey{}) != nil {
		select {
		case g.background <- struct{}{}:
			defer func() { <-g.background }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return g.limiter.Wait(ctx)
}

type (
	backgroundKey struct{}
	observerKey   struct{}
	guardKey      struct{}
)

// Background returns a context whose calls yield to others on their account.
func Background(ctx context.Context) context.Context {
	return context.WithValue(ctx, backgroundKey{}, true)
}

// OnCall returns a context under which observe hears of every request that is sent.
func OnCall(ctx context.Context, observe Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, observe)
}

// Guard is asked just before a write is sent. If it returns an error the write is
// not sent, and the adapter gets an Error of class Busy: nothing happened.
type Guard func(Call) error

// Guarded returns a context under which every write must pass the guard.
func Guarded(ctx context.Context, guard Guard) context.Context {
	return context.WithValue(ctx, guardKey{}, guard)
}
