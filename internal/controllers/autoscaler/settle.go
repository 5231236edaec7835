package autoscaler

import (
	"slices"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// lagPolls is for how many polls a cloud may still show what was there before a write.
	lagPolls = 15
	// maxRetries is how often in a row a step is planned again because the pool changed.
	maxRetries = 3
)

// settle takes an observation into a group's record, and strikes out what has been
// done or can no longer be. lag is lagPolls as a time.
func settle(g *state.NodeGroup, o *observation, lag time.Duration) {
	first, target := g.GetObserveTime() == nil, o.live.Target()
	own := o.pool.GetCurrent().OwnCount(target)
	g.Nodes, g.CloudMin = o.nodes, o.live.Spec.GetSize().GetMin()
	least, most := limitsOf(o.pool, g)
	staying, _ := g.Staying()
	g.Unmet = min(g.GetUnmet(), max(least-staying, 0))
	if g.GetStep() != nil && !endStep(g, o, own, lag) {
		return
	}
	switch {
	// A roll keeps the count, while its writes and the cloud's own rolls blur it.
	case o.quiet || (o.pool.GetVerb() != pb.OperationMetadata_ROLL && !o.live.TargetEstimated):
		g.Count, g.Surge = own, target-own
	case first:
		g.Count = o.pool.GetCurrent().GetLastCount()
	}
	// A node that went in another way did not lower the count.
	g.Removing = slices.DeleteFunc(g.Removing, func(id string) bool { return !has(o.nodes, id) })
	if g.Abandoned(o.at) {
		g.Delta, g.Awaited = 0, 0
	}
	if g.Failure = nil; !o.quiet {
		return
	}
	vms, booted := g.Staying()
	kept := g.GetCount() - int32(len(g.GetRemoving()))
	// A VM that came after it was given up stays, until the client finds it unneeded.
	floor := min(0, max(vms-kept-g.GetSurge(), least-kept))
	g.Delta = min(max(g.GetDelta(), floor), max(most-kept, 0))
	g.Awaited = max(min(g.GetAwaited(), g.Target()+g.GetSurge()-booted), 0)
	g.Unmet = unmet(g)
	old := g.OldFailureId != nil && g.GetOldFailureId() == o.live.FailureID && o.at.Before(g.GetOldFailureTime().AsTime())
	if o.live.Failure != nil && !old && g.GetDelta() <= 0 {
		g.Failure = problem.Proto(o.live.Failure)
	}
	if g.Missing() == 0 {
		g.Refusal = nil
	}
}

// endStep closes the group's step if its operation has ended and the cloud shows that.
// Until then the count stays as the step will leave it.
func endStep(g *state.NodeGroup, o *observation, own int32, lag time.Duration) (ended bool) {
	step, op := g.GetStep(), o.step
	switch {
	case op == nil: // it has expired
	case !op.Done():
		return false
	case op.GetError() == nil:
		if own != g.GetCount() && o.at.Sub(op.GetMetadata().GetEndTime().AsTime()) < lag {
			return false
		}
		g.Retries = 0
	default:
		// Give back what the operation took over and did not do.
		undone := min(max(g.GetCount()-own, min(step.GetDelta(), 0)), max(step.GetDelta(), 0))
		g.Count, g.Delta = g.GetCount()-undone, g.GetDelta()+undone
		if step.GetNode() != "" {
			g.Count, g.Removing = g.GetCount()+1, append(g.Removing, step.GetNode())
		}
		if g.Retries++; problem.FromProto(op.GetError()).Reason != problem.PlanOutdated || g.GetRetries() > maxRetries {
			refuse(g, step, problem.FromProto(op.GetError()))
		}
	}
	g.Step = nil
	return true
}

// refuse gives up a step that has failed. Nodes that could not be added become
// placeholders, and those that could not be removed or given up count again.
func refuse(g *state.NodeGroup, step *state.NodeGroup_Step, cause error) {
	switch g.Retries = 0; {
	case step.GetNode() != "":
		g.Removing = slices.DeleteFunc(g.Removing, func(id string) bool { return id == step.GetNode() })
	case step.GetDelta() > 0:
		g.Refusal = problem.Proto(cause)
	default:
		g.Delta = max(g.GetDelta(), 0)
	}
}

// nextStep returns what to do next for a group, or nil. Pods may be waiting for new
// nodes, so a change of the count goes before a removal, which can be slow.
func nextStep(g *state.NodeGroup, o *observation) *state.NodeGroup_Step {
	_, most := limitsOf(o.pool, g)
	switch delta := g.GetDelta(); {
	case !o.quiet || g.GetStep() != nil:
		return nil
	case delta > 0 && g.GetRefusal() == nil && g.GetCount() < most, delta < 0 && g.GetFailure() != nil:
		return &state.NodeGroup_Step{Delta: delta}
	case len(g.GetRemoving()) > 0:
		return &state.NodeGroup_Step{Node: g.GetRemoving()[0]}
	}
	return nil
}
