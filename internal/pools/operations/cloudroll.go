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

// cordonOutdated is called at each poll of a roll that the cloud makes. The cloud
// cordons only the node that it drains, so a pod could move to another old node and be
// evicted again. The roll is safe without our cordons, so only the store's errors stop it.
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
		// No new node comes up, so none is being drained. GKE can take half an hour to give up.
		if err = r.cluster.Kube.Uncordon(ctx, owner); err == nil {
			native.CordonedForRoll = false
		}
	}
	if err != nil && ctx.Err() == nil && !adapters.ClassOf(err).Passing() && adapters.ClassOf(err) != adapters.NotFound {
		r.warn("a pod may be evicted more than once, since the outdated nodes could not be cordoned: %s", problem.From(err).Message)
	}
	return nil
}

// cordonsNow reports whether evicted pods will have a new node to go to. The cloud
// starts to drain the moment that its surge node is ready, which a poll would see too
// late. If it does not wait for one, the first pods need the old nodes.
func cordonsNow(nodes []*pb.Node, limits *pb.Upgrade) bool {
	return hasNew(nodes, pb.Node_READY) || (limits.GetMaxUnavailable() == 0 && !hasNew(nodes, pb.Node_FAILED))
}

func hasNew(nodes []*pb.Node, state pb.Node_State) bool {
	return slices.ContainsFunc(nodes, func(n *pb.Node) bool { return !n.GetOutdated() && n.GetState() == state })
}

// stillRolling reports whether the cloud goes on with a roll for which we cordoned. It
// may be draining any of those nodes, and a pod that landed there would be killed.
// A roll whose first new node fails to launch drains none.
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
