// Package access says who is calling and what they may see.
package access

import "context"

// Caller is who made a call.
type Caller struct {
	// Name goes into operations and logs.
	Name string
}

// Sees reports whether the caller may know of a cluster and all that is in it.
func (c Caller) Sees(string) bool { return true }

type callerKey struct{}

// WithCaller returns a context that carries the caller.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// From returns the context's caller.
func From(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}
