package operations

import (
	"context"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// cordonOutdated cordons all outdated nodes, at each poll of a roll that the
// cloud carries out. The cloud cordons only the node that it is draining, so a
// pod could move to another old node and be evicted again. The roll is safe
// without our cordons, so failing to set them is at most a warning. Only an
// error from the store is returned.
func (r *run) cordonOutdated(ctx context.Context, task *state.Task, live *adapters.Pool, limits *pb.Upgrade) error {
	can, err := r.cluster.CanDrain(ctx)
	var nodes []*pb.Node
	if can {
		nodes, err = r.cluster.Nodes(ctx, live)
	}
	native, owner, outdated := r.nativeOf(task), r.pool.GetSpec().GetUid(), plan.Outdated(nodes)
	switch {
	case len(outdated) == 0:
	case cordonsNow(nodes, limits):
		if !native.GetCordonedForRoll() || !r.op.GetCordoned() {
			native.CordonedForRoll, r.op.Cordoned = true, true
			if err := r.save(ctx); err != nil || r.stopped() != nil {
				return err
			}
		}
		err = r.cluster.Kube.Cordon(ctx, outdated, owner)
	case limits.GetMaxUnavailable() == 0 && native.GetCordonedForRoll():
		// The surge node failed to launch, so the cloud is draining nothing, and
		// GKE can take half an hour to give up. Make the old nodes schedulable
		// meanwhile.
		if err = r.cluster.Kube.Uncordon(ctx, owner); err == nil {
			native.CordonedForRoll = false
		}
	}
	if err != nil && ctx.Err() == nil && !adapters.ClassOf(err).Passing() && adapters.ClassOf(err) != adapters.NotFound {
		r.warn("a pod may be evicted more than once, since the outdated nodes could not be cordoned: %s", problem.From(err).Message)
	}
	return nil
}

// cordonsNow reports whether it is time to cordon the old nodes: evicted pods
// must have a new node to go to. With maxUnavailable 0 the cloud drains as soon
// as its surge node is ready, and a poll would notice too late, so we cordon
// ahead unless that node has failed. With more, the cloud drains before any new
// node is ready, and the first pods need the other old nodes.
func cordonsNow(nodes []*pb.Node, limits *pb.Upgrade) bool {
	return hasNew(nodes, pb.Node_READY) || (limits.GetMaxUnavailable() == 0 && !hasNew(nodes, pb.Node_FAILED))
}

func hasNew(nodes []*pb.Node, state pb.Node_State) bool {
	return slices.ContainsFunc(nodes, func(n *pb.Node) bool { return !n.GetOutdated() && n.GetState() == state })
}

// stillRolling reports whether the cloud is still running a roll for which we
// cordoned nodes. They must then stay cordoned: the cloud may be draining any
// of them, and a pod that landed there would be killed. A roll whose first new
// node failed to launch drains none, and does not count.
func stillRolling(native *state.Native, live *adapters.Pool, nodes []*pb.Node) bool {
	stuck := hasNew(nodes, pb.Node_FAILED) && !hasNew(nodes, pb.Node_READY)
	return native.GetCordonedForRoll() && live.Phase == adapters.Updating && len(plan.Outdated(nodes)) > 0 && !stuck
}

func cordonedForRoll(pool *state.Pool) bool {
	return slices.ContainsFunc(pool.Natives(), (*state.Native).GetCordonedForRoll)
}

// noteUncordoned records that none of our cordons is left to undo.
func noteUncordoned(pool *state.Pool) {
	pool.Cordoned = false
	for _, native := range pool.Natives() {
		native.CordonedForRoll = false
	}
}
