package operations

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// bootPatience is how long a drain waits for a booting VM to join the cluster.
// After that the VM is assumed to be broken, so that its pool can still be
// deleted.
const bootPatience = 5 * time.Minute

// drain empties the nodes that the following steps will terminate. At each poll
// it works out again which nodes those are, and checks the steps against the
// guard first, so that no pod is evicted for a write that would be refused.
func (r *run) drain(ctx context.Context, task *state.Task) (outcome, error) {
	seen, err := r.look(ctx, task)
	if err != nil {
		return later, err
	}
	if seen.Pool == nil {
		return finished, nil // the next step confirms this, and its guard catches undrained nodes
	}
	blocker, err := r.evict(ctx, task, seen.Pool)
	switch {
	case err == nil && blocker == "":
		return finished, nil
	case errors.Is(err, errStopped):
		return later, nil
	case adapters.ClassOf(err).Passing():
		blocker = err.Error()
	case err != nil:
		return later, err
	}
	if limit := r.clusterSet().Config.GetDrainTimeout().AsDuration(); r.now().Sub(task.GetStartTime().AsTime()) > limit {
		return later, problem.New(problem.DrainTimeout, "the drain did not finish within %s: %s; the nodes are still there", limit, blocker)
	}
	r.op.Metadata.Detail = "draining: " + blocker
	return later, nil
}

// evict makes one pass of a drain, and returns what is still in the way.
func (r *run) evict(ctx context.Context, task *state.Task, live *adapters.Pool) (blocker string, err error) {
	nodes, err := r.toDrain(ctx, task, live)
	if err != nil || len(nodes) == 0 {
		return "", err
	}
	if booting := r.newlyBooting(nodes); len(booting) > 0 {
		r.op.AwaitedVms, r.op.AwaitTime = append(r.op.AwaitedVms, booting...), timestamppb.New(r.now())
	}
	// Save the flag before cordoning, so that the nodes are uncordoned even if
	// this process dies and another ends the operation.
	if !r.op.GetCordoned() {
		r.op.Cordoned = true
		if err := r.save(ctx); err != nil {
			return "", err
		}
		if r.stopped() != nil {
			return "", errStopped
		}
	}
	owner := r.pool.GetSpec().GetUid()
	if others := task.GetDrain().GetAlsoCordon(); len(others) > 0 {
		if err := r.cluster.Kube.Cordon(ctx, others, owner); err != nil {
			return "", err
		}
	}
	if blocker, err = r.cluster.Kube.Drain(ctx, nodes, owner); blocker != "" || err != nil {
		return blocker, err
	}
	if !r.patientWithBoots(task) {
		return "", nil
	}
	return r.awaitJoins(ctx, nodes)
}

// newlyBooting returns the VMs that boot, and that no drain has waited for. Such a VM has no
// Node to cordon, and may join and get pods before it ends.
func (r *run) newlyBooting(vms []*pb.Node) (ids []string) {
	for _, vm := range vms {
		if vm.GetState() == pb.Node_CREATING && !slices.Contains(r.op.GetAwaitedVms(), vm.GetNativeId()) {
			ids = append(ids, vm.GetNativeId())
		}
	}
	return ids
}

// patientWithBoots gives up before the drain's timeout even if new VMs keep coming, or a
// pool whose VMs never join could not be deleted.
func (r *run) patientWithBoots(task *state.Task) bool {
	timeout := r.clusterSet().Config.GetDrainTimeout().AsDuration()
	each, all := min(bootPatience, timeout/2), min(3*bootPatience, timeout*3/4)
	waited := r.now().Sub(task.GetStartTime().AsTime())
	return min(waited, r.now().Sub(r.op.GetAwaitTime().AsTime())) < each && waited < all
}

// awaitsLaunches reports whether a pool's delete must wait for VMs that the cloud has yet to
// show. A cloud may finish a launch before it deletes, and those VMs would join and get
// pods. Once they show, the guard has the operation plan their drain.
func (r *run) awaitsLaunches(task *state.Task, live *adapters.Pool) bool {
	if live == nil || live.Drains || r.cluster.Kube == nil || task.GetStep().GetSent() || r.op.GetChangeAccepted() {
		return false
	}
	launching := live.Existing < live.Target() && live.Failure == nil && !live.GaveUp && live.Phase != adapters.Deleting
	return launching && r.patientWithBoots(task)
}

// awaitJoins names a VM that has no Node to cordon yet. It could join and get pods before
// it is terminated. A cloud may call a VM running minutes before it joins.
func (r *run) awaitJoins(ctx context.Context, vms []*pb.Node) (blocker string, _ error) {
	known, err := r.cluster.Kube.Nodes(ctx)
	if err != nil {
		return "", err
	}
	for _, vm := range vms {
		runs := vm.GetState() == pb.Node_READY || vm.GetState() == pb.Node_NOT_READY
		if vm.GetState() == pb.Node_CREATING || (runs && !known.Knows(vm)) {
			return vm.GetName() + " has yet to join the cluster", nil
		}
	}
	return "", nil
}

// toDrain returns the nodes that we must drain for the steps which follow a drain.
func (r *run) toDrain(ctx context.Context, drain *state.Task, live *adapters.Pool) (nodes []*pb.Node, err error) {
	catalog, err := r.cluster.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	listNodes, begins := r.cluster.NodeLister(ctx, live), true
	for _, task := range r.op.GetTasks()[1:] {
		if task.GetStep() == nil || task.GetGeneration() != drain.GetGeneration() {
			break
		}
		if begins {
			w, err := r.inspect(ctx, task, plan.ChangeFor(r.pool, task, live, nil, catalog), listNodes)
			if err != nil {
				return nil, err
			}
			// Only the first change applies to the pool as it is now, so only it gets
			// the full check. For later ones, all that can be checked yet is whether
			// the node that they name may be removed.
			if task == r.op.GetTasks()[1] {
				err = w.judgeBeforeDrain()
			} else if task.GetRemoveNode() != nil {
				err = w.checkPicks()
			}
			if err != nil {
				return nil, err
			}
			nodes = append(nodes, w.impact.Drain...)
		}
		begins = task.GetStep().GetLast()
	}
	return nodes, nil
}

// roll queues the next round of replacements.
func (r *run) roll(ctx context.Context, task *state.Task) (outcome, error) {
	live, err := r.expect(ctx, task)
	if live == nil {
		return later, err
	}
	planner, err := r.inventory.Planner(ctx, r.cluster, "")
	if err != nil {
		return later, err
	}
	sub := plan.Subject{Pool: r.pool, Live: map[int32]*adapters.Pool{task.GetGeneration(): live}, Nodes: r.cluster.NodeLister(ctx, live)}
	nodes, err := sub.Nodes(live)
	if err != nil {
		return later, err
	}
	meta, request := r.op.GetMetadata(), r.op.GetContract().GetRoll()
	meta.NodesDone = max(meta.GetNodesTotal()-int32(len(plan.LeftToRoll(nodes, request))), 0)
	meta.NodesAfter = new(r.nativeOf(task).OwnCount(live.Target()))
	work, more, err := planner.NextRound(sub, request)
	if err != nil {
		return later, err
	}
	rest := r.op.GetTasks()
	if !more {
		rest = rest[1:]
	}
	r.queueWork(work, rest)
	return requeued, nil
}
