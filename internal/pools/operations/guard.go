package operations

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// The guard checks every cloud write just before it is sent. A plan is made
// from the pool as it was, and by the time a write is due, an autoscaler or a
// person may have changed the pool. The rules here check the write itself
// against the pool as it is now and against the operation's contract. They do
// not depend on how the write was planned, so they also catch a mistake in the
// planner.

// violation is a rule's refusal of a write. The operation then plans again.
type violation struct {
	reason string
	// found is the generation of a native that has turned up in the cloud, if that is the reason.
	found int32
}

func (v *violation) Error() string { return v.reason }

func violated(format string, args ...any) error {
	return &violation{reason: fmt.Sprintf(format, args...)}
}

// write is a cloud write about to be sent, with all that is known of it.
type write struct {
	op     *state.Operation
	pool   *state.Pool
	task   *state.Task
	traits *adapters.Traits
	// change is what is left of the task's change, with the pool as just read.
	change *adapters.Change
	// fields are those that this very step carries.
	fields []string
	impact plan.Impact
	// current is a fresh read of the pool's current native. It is set only if the
	// write deletes another native.
	current *adapters.Pool
	// owed is set if the write scales up a successor. It is the count that the
	// pools which it replaces require of it.
	owed int32
	// drained says that Kubernetes has just shown impact.Drain to be cordoned and empty,
	// and that a drain has waited for those of them that boot.
	drained bool
	// allowUndrained is from the cluster's config.
	allowUndrained bool
}

func (w *write) native() *state.Native { return w.pool.Native(w.task.GetGeneration()) }

// judge applies all the rules.
func (w *write) judge() error { return cmp.Or(w.judgeBeforeDrain(), w.checkDrained()) }

// judgeBeforeDrain applies every rule except the one that nodes are drained. It
// also runs before a drain, so that no pod is evicted for a write that would
// then be refused.
func (w *write) judgeBeforeDrain() error {
	return cmp.Or(w.checkDeletion(), w.checkSuccessor(), w.checkKeptCount(), w.checkCount(), w.checkSettings(), w.checkPicks(), w.checkRemovals(), w.checkConsent())
}

// checkDeletion refuses to delete the current native unless the caller asked to
// delete the pool, and refuses to delete a protected native in any case.
func (w *write) checkDeletion() error {
	switch live := w.change.Live; {
	case w.change.Kind != adapters.Delete || live == nil:
		return nil
	case w.native() == w.pool.GetCurrent() && w.op.GetContract().GetDelete() == nil:
		return violated("%s is the pool that serves", live.NativeName)
	case live.Spec.GetDeletionProtection():
		return plan.ProtectedInCloud(w.traits, w.pool, w.native())
	}
	return nil
}

// checkSuccessor refuses to delete a replaced pool until its successor has as
// many ready nodes. When the current native has vanished, it also refuses to
// delete a replaced pool that is empty, or any other native with running nodes,
// since those may be the last that serve.
func (w *write) checkSuccessor() error {
	live, native := w.change.Live, w.native()
	if w.change.Kind != adapters.Delete || live == nil || live.Phase == adapters.Deleting || w.op.GetContract().GetDelete() != nil {
		return nil
	}
	replaced := w.pool.Role(native) == pb.NativePool_PREDECESSOR
	if replaced {
		if err := checkTakesOver(w.current, native, live); err != nil {
			return err
		}
	}
	vanished := w.pool.GetCurrent().GetCreated() && (w.current == nil || w.current.Phase == adapters.Deleting)
	if vanished && (replaced || len(w.impact.Ending) > 0) {
		return violated("%s is all that is left of the pool", live.NativeName)
	}
	return nil
}

// checkTakesOver returns an error unless the successor, which may be nil, has
// the target count and the ready nodes that the old pool requires.
func checkTakesOver(successor *adapters.Pool, old *state.Native, live *adapters.Pool) error {
	switch target, ready := plan.Owed(old, live); {
	case target == 0:
		return nil
	case successor == nil || successor.Phase == adapters.Deleting:
		return violated("the successor of %s is gone", live.NativeName)
	case successor.ReadinessUnknown:
		return adapters.Errorf(adapters.Unavailable, "the Kubernetes API server does not say whether the successor's nodes are ready")
	case successor.Target() < target || successor.Ready < ready:
		return violated("%s needs a successor of %d nodes, and that has %d ready of %d", live.NativeName, target, successor.Ready, successor.Target())
	}
	return nil
}

// checkCount lets a write change the node count only toward a count that the
// caller asked for. Without one, a write may only add or remove a roll's surge
// nodes, or scale up a successor.
func (w *write) checkCount() error {
	contract, update := w.op.GetContract(), w.task.GetUpdate()
	// A top-up that goes zone by zone must not shrink the pool in any of its steps.
	if !w.setsCount() && (!update.GetTopUp() || len(w.change.Changed("size.desired")) == 0) {
		return nil
	}
	now, after := w.change.Live.Target(), plan.CountAfter(w.change)
	if limit := w.change.Want.GetSpec().GetSize().Max; limit != nil && slices.Contains(w.fields, "size.max") {
		after = min(after, *limit)
	}
	own := w.native().OwnCount(now)
	var allowed bool
	switch asked := contract.GetCount(); {
	case update.GetTopUp():
		allowed = now <= after && after <= max(now, w.owed)
	case w.scalesFromAnotherCount():
	case w.limitsAreMet():
		allowed = after == now
	case contract != nil && contract.Count != nil:
		allowed = min(now, asked) <= after && after <= max(now, asked+update.GetSurge())
		// The number of removals was planned from the earlier count. If the pool
		// has grown since, they would not reach the requested count, so plan again.
		if left := w.removalsAfter(); w.change.Kind == adapters.RemoveNode && contract.GetRoll() == nil && after-left > asked {
			return violated("%s now aims for %d nodes, and the planned removals would leave %d", w.change.Live.NativeName, now, after-left)
		}
	case contract.GetDeleteNode() != nil:
		allowed = w.change.Kind == adapters.RemoveNode
	case update.GetSurge() > 0:
		allowed = after == own+update.GetSurge() && after >= now
	default:
		allowed = own <= after && after <= now
	}
	if !allowed {
		return violated("%s now aims for %d nodes, and the write would leave %d", w.change.Live.NativeName, now, after)
	}
	return nil
}

// scalesFromAnotherCount reports whether someone has moved the pool under an autoscaler's
// step. That asked for so many more or fewer nodes, and not for the count that this gave.
func (w *write) scalesFromAnotherCount() bool {
	contract, now := w.op.GetContract(), w.change.Live.Target()
	from, to := contract.GetScale().GetFrom(), contract.GetCount()
	return contract.GetScale() != nil && (now < min(from, to) || now > max(from, to))
}

// limitsAreMet reports whether the contract's count was only to bring the pool within its
// limits, and the pool is now within them. Someone else may have set it lower than that.
func (w *write) limitsAreMet() bool {
	now := w.change.Live.Target()
	return w.op.GetContract().GetApply().GetCountSource() == state.Contract_LIMITS && w.native() == w.pool.GetCurrent() && plan.WithinLimits(now, w.pool.GetSpec()) == now
}

// keepsCountInSteps reports whether the write is part of a change of zones on a
// cloud that counts per zone. Adding or removing a zone changes the total
// there, and further writes restore it.
func (w *write) keepsCountInSteps() bool {
	if contract, owed := w.op.GetContract(), w.native().OwedCount; contract != nil && contract.Count != nil {
		return w.task.GetUpdate() != nil && owed != nil && *owed == contract.GetCount()
	}
	return w.movesZones() && w.traits.CountsPerZone
}

func (w *write) movesZones() bool {
	return slices.ContainsFunc(w.task.GetUpdate().GetChanges(), func(c *pb.Change) bool { return c.GetField() == "allocation.zones" })
}

// checkKeptCount stops a change of zones if the pool has a count that our last
// write does not explain. Someone else has then set it, and restoring ours
// would undo that.
func (w *write) checkKeptCount() error {
	if last := w.native().GetCountWrite(); last != nil && w.keepsCountInSteps() && !last.Explains(w.change.Live.Target()) {
		return violated("someone has set %s to %d nodes", w.change.Live.NativeName, w.change.Live.Target())
	}
	return nil
}

// removalsAfter counts the nodes that the operation is to remove after this one.
func (w *write) removalsAfter() (n int32) {
	for _, task := range w.op.GetTasks() {
		if remove := task.GetRemoveNode(); remove != nil && task.GetStep().GetLast() && remove.GetNode().GetNativeId() != w.change.Node.GetNativeId() {
			n++
		}
	}
	return n
}

// setsCount reports whether the write can change how many nodes the pool aims for.
func (w *write) setsCount() bool {
	switch w.change.Kind {
	case adapters.RemoveNode:
		// Once the cloud has accepted a step of the removal, the count has already
		// fallen.
		return !w.change.Replace && !w.op.GetChangeAccepted()
	case adapters.Update:
		// On a cloud that counts per zone, the total is temporarily off between the
		// step that changes the zones and the one that restores the count.
		// checkKeptCount covers those steps.
		if w.movesZones() && (w.op.GetChangeAccepted() || w.native().GetCountWrite() != nil) {
			return false
		}
		return len(w.change.Changed("size.desired", "size.max")) > 0 && (!w.op.GetChangeAccepted() || slices.Contains(w.fields, "size.desired") || slices.Contains(w.fields, "size.max"))
	default:
		return false
	}
}

// checkSettings refuses to lose a setting that the plan did not list.
func (w *write) checkSettings() error {
	for _, setting := range w.impact.Lost {
		if !slices.Contains(w.op.GetMetadata().GetLostSettings(), setting) {
			return violated("the setting %s would be lost", setting)
		}
	}
	return nil
}

// checkPicks refuses to remove a node that is protected from scale-in or was
// added by hand, unless the caller named it.
func (w *write) checkPicks() error {
	if w.impact.RisksHandAdded {
		return violated("the cloud would choose the nodes that end, and one was added by hand")
	}
	if w.impact.NeedsProtected {
		return violated("the count is lower than the number of nodes that are protected from scale-in")
	}
	if w.change.Kind != adapters.RemoveNode {
		return nil
	}
	for _, node := range w.impact.Leaving {
		if !plan.Pickable(node) && node.GetNativeId() != w.op.GetContract().GetDeleteNode().GetNode() {
			return violated("the node %s is protected from scale-in, or was added by hand", node.GetName())
		}
	}
	return nil
}

// checkRemovals refuses to terminate more nodes in all than the plan said.
func (w *write) checkRemovals() error {
	contract := w.op.GetContract()
	// Count launching nodes too: they may be running by the time that the cloud
	// picks.
	ends := w.impact.Picked + w.impact.Launching
	for _, node := range w.impact.Ending {
		if _, counted := contract.GetEnded()[node.GetNativeId()]; !counted {
			ends++
		}
	}
	if spent, _ := contract.Spent(); ends > 0 && spent+ends > w.op.GetMetadata().GetNodesRemoved() {
		return violated("%d nodes would end, and the plan said %d", spent+ends, w.op.GetMetadata().GetNodesRemoved())
	}
	return nil
}

// checkConsent refuses to kill or evict pods unless the caller allowed that.
func (w *write) checkConsent() error {
	switch {
	case w.op.GetContract().GetConsent().GetDisruption():
		return nil
	case w.impact.Undrained && !w.allowUndrained:
		return violated("nodes would end that nobody can drain")
	case w.impact.Evicts:
		return violated("a NO_EXECUTE taint would evict running pods")
	}
	return nil
}

// checkDrained refuses to terminate a node that we must drain, until it is
// drained.
func (w *write) checkDrained() error {
	if len(w.impact.Drain) > 0 && !w.drained {
		return violated("nodes would end that are not drained")
	}
	return nil
}
