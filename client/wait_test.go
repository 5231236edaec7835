package client

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const small = `{"shape":{"vcpus":4,"memoryGib":16},"size":{"desired":2}}`

// service starts the real service, which restarts at the same address.
func service(t *testing.T) (*adaptertest.Harness, *Client) {
	t.Helper()
	t.Parallel()
	h := adaptertest.Start(t, "gke")
	h.Start.GRPCAddr = h.Daemon.GRPCAddr
	return h, connect(t, Config{Server: h.Daemon.GRPCAddr})
}

// meanwhile runs fn in the background. What it returns moves the emulators' clock
// until fn has ended.
func meanwhile(h *adaptertest.Harness, fn func() error) (finish func() error) {
	ended := make(chan error, 1)
	go func() { ended <- fn() }()
	return func() error {
		h.Eventually("the client", func() bool { return len(ended) > 0 })
		return <-ended
	}
}

func TestAWaitOutlastsARestart(t *testing.T) {
	h, c := service(t)
	op, err := c.CreateNodePool(t.Context(), h.CreateRequest("web", small))
	must(t, err)
	h.Soon("the create to be under way", func() bool { return len(h.Writes()) > 0 })
	var ops []*Operation
	polls := make(chan error, 1000)
	finish := meanwhile(h, func() (err error) {
		ops, err = c.WaitAll(t.Context(), []*Operation{op}, func(_ []*Operation, outage error) { polls <- outage })
		return err
	})
	must(t, errors.Join(<-polls, <-polls))
	h.Stop()
	h.Soon("the outage to be reported", func() bool { return len(polls) > 0 && Transient(<-polls) })
	h.Restart()
	must(t, finish())
	pool := &pb.NodePool{}
	must(t, ops[0].GetResponse().UnmarshalTo(pool))
	equal(t, "ready nodes", pool.GetStatus().GetReadyNodes(), 2)
}

func TestAFailedOperationIsAnErrorWithItsReason(t *testing.T) {
	h, c := service(t)
	h.Fault(sim.Fault{Kind: sim.StockOut})
	// With its type named, the create has no others to try first.
	name := h.Begin(h.CreateRequest("web", small, `{"shape":{"machineTypes":["n2-standard-4"]}}`)).GetName()
	var op *Operation
	err := meanwhile(h, func() (err error) {
		op, err = c.Wait(t.Context(), &Operation{Name: name}, nil)
		return err
	})()
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Reason != "STOCK_OUT" || e.Code != codes.ResourceExhausted || e.Operation != name || !op.GetDone() {
		t.Errorf("got %#v, and %v", err, op)
	}
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	h, c := service(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	op, err := c.Wait(ctx, h.Begin(h.CreateRequest("web", small)), func(*pb.OperationMetadata) { cancel() })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	must(t, h.Finish(op))
}

func TestAWaitEndsWhenTheBearerTokenExpires(t *testing.T) {
	running := &Operation{Name: "operations/1"}
	server, c := scripted(t, reply{op: running}, reply{err: problem.New(problem.RateLimited, "slow down")}, reply{err: problem.New(problem.Unauthenticated, "the token has expired")})
	op, err := c.Wait(t.Context(), running, nil)
	if e, ok := errors.AsType[*Error](err); !ok || e.Reason != "UNAUTHENTICATED" || e.Operation != "" || op.GetName() != running.GetName() {
		t.Errorf("got %#v, and %v", err, op)
	}
	equal(t, "calls", len(server.calls()), 3)
}
