package operations

import (
	"errors"
	"testing"

	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// waiting returns a create that waits for three of its six nodes.
func (b *rig) waiting() (id string) {
	id = b.create()
	b.cloud.short = 3
	b.turns(id, 3)
	return id
}

func TestATurnWritesOnlyWhatChanged(t *testing.T) {
	b := newRig(t)
	id := b.waiting()
	updatesOf := func(turns int) int64 {
		before := b.store.Updates()
		b.turns(id, turns)
		return b.store.Updates() - before
	}
	if n := updatesOf(10); n != 0 {
		t.Errorf("ten turns that only waited opened %d write transactions", n)
	}
	// This shows in the record, and not in the operation.
	b.cloud.pool.Outdated = new(int32(1))
	if n := updatesOf(10); n != 1 || b.record().GetObservation().GetStatus().GetOutdatedNodes() != 1 {
		t.Errorf("one change took %d write transactions, and left %v", n, b.record().GetObservation())
	}
	b.must(b.Cancel(t.Context(), id, "me"))
	b.wantEnd(id, problem.Cancelled)
}

func TestASaveWithNothingToWriteIsStillFenced(t *testing.T) {
	b := newRig(t)
	id := b.waiting()
	r := &run{Engine: b.Engine, cluster: b.configured.All()[0], op: b.turns(id, 0), pool: b.record()}
	b.must(b.Cancel(t.Context(), id, "me"))
	if b.must(r.save(t.Context())); r.stopped() == nil {
		t.Error("the save did not pick up the cancel")
	}
	b.rewrite(id, func(op *state.Operation) { op.Saves++ })
	if err := r.save(t.Context()); !errors.Is(err, errReplaced) {
		t.Errorf("after another worker's save, got %v", err)
	}
}
