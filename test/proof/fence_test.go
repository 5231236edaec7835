package proof

import (
	"context"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// freezer stops the worker that makes the second call of Apply, before the call.
type freezer struct {
	adapters.Adapter
	calls, frozenInCreate, thawed atomic.Int32
	thaw                          chan struct{}
}

func (f *freezer) Apply(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	if f.calls.Add(1) == 2 {
		defer f.thawed.Add(1)
		if run.Kind == adapters.Create && run.Live == nil {
			f.frozenInCreate.Add(1)
		}
		select {
		case <-f.thaw:
		case <-ctx.Done():
		}
	}
	return f.Adapter.Apply(ctx, run)
}

// TestTwoWorkersResendOnce loses a create on its way. A worker decides to send it
// again, and freezes. Another takes over, decides the same, and sends it. Then the
// first wakes up. TKE has no idempotency token, so it must send nothing.
func TestTwoWorkersResendOnce(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		first := &freezer{thaw: make(chan struct{})}
		h := adaptertest.Start(t, "tke", adaptertest.Options{Daemon: func(o *daemon.Options) {
			open := o.Providers.Adapter
			o.Providers.Adapter = func(c *configpb.Cluster, env adapters.Env) (_ adapters.Adapter, err error) {
				first.Adapter, err = open(c, env)
				return first, err
			}
		}})
		var creates atomic.Int32
		h.Emulator.Intercept(func(call sim.Call, _ func()) (drop bool) {
			return call.Action == "CreateClusterNodePool" && creates.Add(1) == 1
		})
		op := h.Begin(h.CreateRequest(poolID, small))
		h.Soon("the first worker to freeze", func() bool { return first.calls.Load() == 2 && first.frozenInCreate.Load() == 1 })
		equal(t, "creates sent before the takeover", creates.Load(), 1)

		_, err := h.Daemon.Service.Engine.Turn(t.Context(), path.Base(op.GetName()), time.Now())
		must(t, err)
		if creates.Load() != 2 || first.thawed.Load() != 0 {
			t.Fatalf("there was no race: %d creates, and the first worker went on %d times", creates.Load(), first.thawed.Load())
		}

		close(first.thaw)
		h.Soon("the first worker to go on", func() bool { return first.thawed.Load() == 1 })
		equal(t, "creates sent, with the one that was lost", creates.Load(), 2)
		must(t, h.Finish(op))
		equal(t, "pools in the cloud", len(h.CloudPools()), 1)
	})
}
