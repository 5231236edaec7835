package autoscaler

import (
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/controllers/autoscaler/externalgrpc"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// The client sends a stand-in with this annotation for an instance that it has found no
// Node for. It has drained nothing then.
const standInAnnotation, unregistered = "k8s.io/cluster-autoscaler/fake-node-reason", "unregistered"

// Call says who scales which group.
type Call struct {
	// Caller goes into operations and the audit trail.
	Caller string
	// Cluster is the caller's own.
	Cluster, Group string
}

// Increase asks for more nodes.
func (m *Manager) Increase(ctx context.Context, call Call, delta int32) error {
	return m.accept(ctx, call, func(pool *state.Pool, g *state.NodeGroup) error {
		switch _, most := limitsOf(pool, g); {
		case delta <= 0:
			return problem.Field(problem.InvalidSpec, "delta", "an increase must be above 0")
		case delta > most-g.Target():
			return problem.Field(problem.InvalidSpec, "delta", "%s aims for %d nodes, and %d more would pass its size.max of %d", call.Group, g.Target(), delta, most)
		}
		// If someone else has shrunk the pool, more may have been taken off than it has.
		g.Delta -= min(g.Target(), 0)
		g.Delta, g.Awaited, g.Failure, g.Refusal = g.GetDelta()+delta, g.GetAwaited()+delta, nil, nil
		return nil
	})
}

// Decrease gives up nodes that have no VM. delta is negative.
func (m *Manager) Decrease(ctx context.Context, call Call, delta int32) error {
	return m.accept(ctx, call, func(pool *state.Pool, g *state.NodeGroup) error {
		switch {
		case delta >= 0:
			return problem.Field(problem.InvalidSpec, "delta", "a decrease must be below 0")
		case delta < -shownMissing(g):
			return problem.Field(problem.InvalidSpec, "delta", "only %d of the %d nodes of %s have no VM, and a decrease removes none that has", shownMissing(g), shownTarget(g), call.Group)
		}
		giveUp(pool, g, -delta)
		return nil
	})
}

// Delete removes nodes and placeholders, all or none. A node that is leaving already, or
// a placeholder whose VM has come after all, changes nothing.
func (m *Manager) Delete(ctx context.Context, call Call, nodes []*externalgrpc.Node) error {
	return m.accept(ctx, call, func(pool *state.Pool, g *state.NodeGroup) error {
		byVM, before, placeholders := map[string]*pb.Node{}, g.Target(), map[string]bool{}
		for _, vm := range g.GetNodes() {
			byVM[m.vmOf(vm.GetProviderId())] = vm
		}
		for _, node := range nodes {
			switch vm := byVM[m.vmOf(node.GetProviderId())]; {
			case placeholderOwner(node.GetProviderId()) == g.GetUid():
				placeholders[node.GetProviderId()] = true
			case vm == nil:
				return problem.Field(problem.NotFound, "nodes", "%s has no node with the provider ID %q", call.Group, node.GetProviderId())
			case g.Leaving(vm):
			case !plan.Pickable(vm):
				return problem.Field(problem.CloudRefused, "nodes", "%s is protected from scale-in, or was added by hand", vm.GetName())
			case node.GetAnnotations()[standInAnnotation] == unregistered && vm.GetState() == pb.Node_READY:
				// Its Node may have another provider ID or none, and run pods.
				return problem.Field(problem.DisruptionNotAllowed, "nodes", "%s is ready and has not been drained; give its Node the spec.providerID %s, or delete the node through the API", vm.GetName(), vm.GetProviderId())
			default:
				g.Removing = append(g.Removing, vm.GetNativeId())
			}
		}
		if least, _ := limitsOf(pool, g); g.Target() < min(least, before) {
			return problem.New(problem.InvalidSpec, "%s would aim for %d nodes, below its size.min of %d", call.Group, g.Target(), least)
		}
		giveUp(pool, g, min(int32(len(placeholders)), shownMissing(g)))
		return nil
	})
}

// giveUp takes missing nodes off the target that the client sees, and off the count as far
// as size.min allows. To refuse the rest would stop the client's loop, for all of its
// groups, until the cloud had stock again.
func giveUp(pool *state.Pool, g *state.NodeGroup, nodes int32) {
	least, _ := limitsOf(pool, g)
	spare := min(nodes, max(g.Target()-least, 0))
	g.Unmet += nodes - spare
	if g.Delta, g.Awaited = g.GetDelta()-spare, max(g.GetAwaited()-nodes, 0); g.Missing() == 0 {
		g.Refusal = nil
	}
}

func unmet(g *state.NodeGroup) int32 { return min(g.GetUnmet(), g.Missing()) }

func shownTarget(g *state.NodeGroup) int32 { return max(g.Target()-unmet(g), 0) }

func shownMissing(g *state.NodeGroup) int32 { return g.Missing() - unmet(g) }

// accept stores a call's change to a group. It starts from the stored record, so calls
// that come together, on any replicas, add up.
func (m *Manager) accept(ctx context.Context, call Call, change func(*state.Pool, *state.NodeGroup) error) error {
	if _, err := m.Group(ctx, call.Cluster, call.Group); err != nil {
		return err
	}
	err := m.store.Update(ctx, func(tx *store.Tx) error {
		pool, err := tx.Pool(ctx, call.Group)
		if err != nil {
			return err
		}
		g, err := tx.NodeGroup(ctx, pool.GetSpec().GetUid())
		if err != nil {
			return err
		}
		if g == nil || !isGroup(pool) {
			return noGroup(call.Cluster, call.Group)
		}
		// Or nodes that this call asks for could pass for ones that were given up.
		g.Unmet = unmet(g)
		if err := change(pool, g); err != nil {
			return err
		}
		g.Caller, g.CallTime = call.Caller, timestamppb.Now()
		return tx.PutNodeGroup(ctx, g)
	})
	if err == nil {
		m.follow(ctx)
		m.called.Raise()
	}
	return err
}

// follow brings memory up to a write of this replica's. The write stands even if that
// fails, and the next read then tries again before it answers.
func (m *Manager) follow(ctx context.Context) { _ = m.catchUp(context.WithoutCancel(ctx)) }

func has(nodes []*pb.Node, id string) bool {
	return slices.ContainsFunc(nodes, func(n *pb.Node) bool { return n.GetNativeId() == id && n.GetState() != pb.Node_DELETING })
}
