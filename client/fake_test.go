package client

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// fake is a server that answers from a script, for failures that the real one
// cannot be made to have at a chosen moment.
type fake struct {
	pb.UnimplementedNodePoolServiceServer
	longrunningpb.UnimplementedOperationsServer

	mu sync.Mutex
	// script has one reply for each call.
	script []reply
	// asked has each call's resume token, request ID or operation.
	asked []string
}

type reply struct {
	events []*pb.WatchNodePoolsResponse
	op     *Operation
	err    error
}

func (f *fake) next(asked string) reply {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.asked = append(f.asked, asked); len(f.asked) > len(f.script) {
		return reply{err: fmt.Errorf("the script has no call %d", len(f.asked))}
	}
	return f.script[len(f.asked)-1]
}

func (f *fake) calls() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.asked
}

func (f *fake) WatchNodePools(req *pb.WatchNodePoolsRequest, stream grpc.ServerStreamingServer[pb.WatchNodePoolsResponse]) error {
	r := f.next(req.GetResumeToken())
	for _, event := range r.events {
		if err := stream.Send(event); err != nil {
			return err
		}
	}
	return r.err
}

func (f *fake) ResizeNodePool(_ context.Context, req *pb.ResizeNodePoolRequest) (*Operation, error) {
	r := f.next(req.GetRequestId())
	return r.op, r.err
}

func (f *fake) WaitOperation(_ context.Context, req *longrunningpb.WaitOperationRequest) (*Operation, error) {
	r := f.next(req.GetName())
	return r.op, r.err
}

// GetCaller names the caller after the credentials that it sent.
func (*fake) GetCaller(ctx context.Context, _ *pb.GetCallerRequest) (*pb.Caller, error) {
	return &pb.Caller{Name: fmt.Sprint(metadata.ValueFromIncomingContext(ctx, "authorization"))}, nil
}

// serve returns the address of the fake.
func (f *fake) serve(t *testing.T, options ...grpc.ServerOption) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(options...)
	pb.RegisterNodePoolServiceServer(server, f)
	longrunningpb.RegisterOperationsServer(server, f)
	go func() { _ = server.Serve(listener) }() // ends with Stop
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func scripted(t *testing.T, script ...reply) (*fake, *Client) {
	t.Helper()
	t.Parallel()
	f := &fake{script: script}
	return f, connect(t, Config{Server: f.serve(t)})
}

func connect(t *testing.T, config Config) *Client {
	t.Helper()
	c, err := New(config)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want); g != w {
		t.Errorf("%s: got %s, want %s", what, g, w)
	}
}
