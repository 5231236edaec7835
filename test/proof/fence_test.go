package proof

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/store"
)

// secondJob has the form of the engine's own job.
type secondJob struct {
	Operation string `json:"operation"`
}

func (secondJob) Kind() string { return "operation" }

// TestTwoWorkersResendOnce gives an operation two workers, as happens when a
// replica that was taken for dead reports back. Both find that the create never
// arrived. TKE has no idempotency token, so only one may send it again.
func TestTwoWorkersResendOnce(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), adaptertest.Start(t, "tke", adaptertest.Options{Config: unhurried})
	record := func() (operation string, looksLeft int32) {
		pool := h.Daemon.Service.Inventory.Record(h.Name(poolID))
		return pool.GetOperation(), pool.GetCurrent().GetLooksLeft()
	}
	var creates atomic.Int32
	var lastLook atomic.Bool
	bothLook, resent := make(chan struct{}), make(chan func(), 1)
	h.Emulator.Intercept(func(call sim.Call, apply func()) (drop bool) {
		if call.Action == "CreateClusterNodePool" {
			n := creates.Add(1)
			if n == 2 {
				// This create takes effect only once the other worker has made up its mind.
				applied := make(chan struct{})
				resent <- func() { apply(); close(applied) }
				select {
				case <-applied:
				case <-ctx.Done():
				}
			}
			return n <= 2
		}
		switch _, looksLeft := record(); {
		case creates.Load() == 1 && looksLeft == 0:
			lastLook.Store(true)
			select {
			case <-bothLook:
			case <-ctx.Done():
			}
		case looksLeft < 5 && len(resent) > 0:
			select {
			case apply := <-resent:
				apply()
			default:
			}
		}
		return false
	})
	op := h.Begin(h.CreateRequest(poolID, small))
	await(t, "the last look for the pool", lastLook.Load)
	id, _ := record()
	must(t, h.Daemon.Service.Store.Update(ctx, func(tx *store.Tx) error { return tx.Enqueue(ctx, secondJob{id}, "tke") }))
	// A worker that starts later than this sees the first one's intent, and waits.
	time.Sleep(5 * pollInterval)
	close(bothLook)
	must(t, h.Finish(op))
	equal(t, "creates sent, with the one that was lost", creates.Load(), 2)
	equal(t, "pools in the cloud", len(h.CloudPools()), 1)
}
