// Package flight lets concurrent callers share one fetch, without giving any of
// them a result that is older than it can accept.
package flight

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
)

// Group runs at most one call per key at a time. Unlike with singleflight, a
// caller never joins a call that has begun: it joins the next, so its answer is
// always fetched after it asked. The zero value is ready.
type Group[T any] struct {
	mu sync.Mutex
	// next has an entry for each key whose call is running. The value is the call
	// that is queued to run after it, or nil.
	next map[string]*call[T]
}

type call[T any] struct {
	done    chan struct{}
	run     func()
	cancel  context.CancelFunc
	waiting int
	value   T
	err     error
}

// Do returns the result of fetch, or of another caller's fetch for the same
// key. A fetch is cancelled once all who wait for it have given up.
func (g *Group[T]) Do(ctx context.Context, key string, fetch func(context.Context) (T, error)) (T, error) {
	g.mu.Lock()
	c, running := g.next[key]
	if c == nil {
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		c = &call[T]{done: make(chan struct{}), cancel: cancel}
		c.run = func() { c.value, c.err = Safely(func() (T, error) { return fetch(shared) }) }
		if g.next == nil {
			g.next = map[string]*call[T]{}
		}
		g.next[key] = c
	}
	c.waiting++
	if !running {
		g.next[key] = nil
		go g.drain(key, c)
	}
	g.mu.Unlock()

	select {
	case <-c.done:
		return c.value, c.err
	case <-ctx.Done():
		g.leave(key, c)
		var zero T
		return zero, ctx.Err()
	}
}

func (g *Group[T]) leave(key string, c *call[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.waiting--; c.waiting == 0 {
		c.cancel()
		if g.next[key] == c {
			g.next[key] = nil
		}
	}
}

func (g *Group[T]) drain(key string, c *call[T]) {
	for c != nil {
		c.run()
		c.cancel()
		close(c.done)
		g.mu.Lock()
		if c = g.next[key]; c == nil {
			delete(g.next, key)
		} else {
			g.next[key] = nil
		}
		g.mu.Unlock()
	}
}

// Safely calls fn and turns a panic into an error. A bug on a background
// goroutine then fails the callers who wait for it, and does not crash the
// process.
func Safely[T any](fn func() (T, error)) (_ T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	return fn()
}

// Signal wakes any number of waiters. The zero value is ready.
type Signal struct {
	mu sync.Mutex
	ch chan struct{}
}

// Next returns a channel that the next Raise closes. Call it before checking
// the condition that you wait for, so that no Raise is missed in between.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

// Raise wakes all who wait.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}
