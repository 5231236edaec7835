package server

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/nodepoold/nodepoold/internal/problem"
)

// unblockGrace is how long a handler has to return once its call is told to end.
const unblockGrace = 100 * time.Millisecond

// guardStream runs a stream's handler on its own goroutine, so that the
// interceptor can return while the handler is blocked. gRPC unblocks a send to
// a stalled client only when the interceptor returns.
func (s *Server) guardStream(ctx context.Context, c *call, stream grpc.ServerStream, handle func(grpc.ServerStream) error) error {
	ctx, release := s.longLivedContext(ctx, c)
	defer release()
	timeout := s.settings.Load().slowClient
	guarded := &guardedStream{ServerStream: stream, ctx: ctx, server: s, call: c, timeout: timeout}
	guarded.stall = time.AfterFunc(timeout, func() {
		c.end(problem.New(problem.Timeout, "the client held up the stream for %s; watch again with the last resume token", timeout))
	})
	defer guarded.stall.Stop()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { err = s.recovered(recover(), c, err) }()
		err = handle(guarded)
	}()
	select {
	case <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(unblockGrace):
	}
	return context.Cause(ctx)
}

// guardedStream sends nothing before its request has been authorized, or after
// its call was told to end.
type guardedStream struct {
	grpc.ServerStream
	ctx     context.Context
	server  *Server
	call    *call
	allowed bool
	stall   *time.Timer
	timeout time.Duration
}

func (g *guardedStream) Context() context.Context { return g.ctx }

func (g *guardedStream) RecvMsg(m any) error {
	receiving, err := g.server.callerTurn(g.ctx, g.call)
	if err == nil {
		err = g.ServerStream.RecvMsg(m)
		receiving.end()
	}
	g.stall.Stop()
	if err == nil {
		err = g.server.admit(g.ctx, g.call, m.(proto.Message))
	}
	if err == nil {
		err = g.server.hold(g.ctx, g.call)
	}
	g.allowed = err == nil
	return err
}

func (g *guardedStream) SendMsg(m any) error {
	switch {
	case g.ctx.Err() != nil:
		return context.Cause(g.ctx)
	case !g.allowed:
		return problem.New(problem.PermissionDenied, "the request has not been authorized")
	}
	g.stall.Reset(g.timeout)
	defer g.stall.Stop()
	return g.ServerStream.SendMsg(m)
}

// openStream is a stream of a method that needs no credentials.
type openStream struct {
	grpc.ServerStream
	server *Server
}

func (o openStream) RecvMsg(m any) error {
	return o.server.receiveOpen(o.Context(), o.ServerStream.RecvMsg, m)
}
