package ess

import (
	"context"
	"errors"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// Without a stop timeout, ESS rolls back the removal of a VM that does not shut down.
// With one, it releases the VM when the time is up. We give it the longest.
const stopTimeout, stopTimeoutSeconds = "StopInstanceTimeout", "240"

// ESS never goes below MinSize, even to replace an instance. So the minimum is
// lowered for the removal and put back afterwards. The desired capacity is left
// alone throughout, so an autoscaler can move it between any two steps.

func removeSteps(change *adapters.Change) ([]*pb.Step, error) {
	id := change.Node.GetNativeId()
	if change.Node.GetScaleInProtected() {
		return nil, problem.Field(problem.CloudRefused, "node", "%s", errProtected(id).Message)
	}
	remove := &pb.Step{Action: removeInstances, Purpose: "release " + id}
	if change.Node.GetHandAdded() {
		remove = &pb.Step{Action: detachInstances, Purpose: "detach " + id + ", which keeps running"}
	}
	switch {
	case !change.Replace || change.Live == nil:
	case change.Live.Target() <= minOf(change.Live):
		return []*pb.Step{
			{Action: modifyGroup, Purpose: "lower the minimum for the removal", Fields: []string{"size.min"}},
			remove,
			{Action: modifyGroup, Purpose: "put the minimum back", Fields: []string{"size.min"}},
		}, nil
	case layoutOf(change.Live).NoDesired:
		return []*pb.Step{{Action: modifyGroup, Purpose: "give the group a desired capacity, so that it replaces the node"}, remove}, nil
	}
	return []*pb.Step{remove}, nil
}

func errProtected(id string) *adapters.Error {
	return adapters.Errorf(adapters.Refused, "%s is protected from scale-in; lift that in the ESS console first", id)
}

func minOf(pool *adapters.Pool) int32 { return pool.Spec.GetSize().GetMin() }

func (a *Adapter) applyRemoveNode(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	apply := a.applyRemove
	switch setsSizes := run.Step.GetAction() == modifyGroup; {
	case failureMemo.Has(run):
		return adapters.Progress{}, a.undoRemove(ctx, run)
	case setsSizes && len(run.Later) == 0:
		return doneIf(a.restoreMin(ctx, run))
	case setsSizes:
		apply = a.applyPrepareRemoval
	}
	progress, err := apply(ctx, run)
	if minMemo.Has(run) && failedPermanently(ctx, err) {
		saveFailure(run, err)
		return adapters.Progress{}, nil
	}
	return progress, err
}

func doneIf(done bool, err error) (adapters.Progress, error) {
	if done {
		return adapters.Progress{State: adapters.Done}, err
	}
	return adapters.Progress{}, err
}

// undoRemove returns nil until the minimum is back, and then the error that stopped the removal.
func (a *Adapter) undoRemove(ctx context.Context, run *adapters.Run) error {
	restored, err := a.restoreMin(ctx, run)
	if !restored && !failedPermanently(ctx, err) {
		return err
	}
	return savedFailure(run, "size.min is left lowered", err)
}

// Unwind implements adapters.Unwinder.
func (a *Adapter) Unwind(ctx context.Context, run *adapters.Run) error {
	_, err := a.restoreMin(ctx, run)
	return err
}

// applyPrepareRemoval is the step before a removal, which adjusts the group's sizes to allow it.
func (a *Adapter) applyPrepareRemoval(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	if member := memberOf(run); member == nil || member.State == pb.Node_DELETING {
		return doneIf(true, nil)
	}
	return doneIf(a.prepareRemoval(ctx, run))
}

func memberOf(run *adapters.Run) *adapters.Member {
	if i := slices.IndexFunc(run.Live.Members, func(m adapters.Member) bool { return m.ID == run.Node.GetNativeId() }); i >= 0 {
		return &run.Live.Members[i]
	}
	return nil
}

// formerMin returns the minimum before we lowered it, unless someone has set another since.
func formerMin(run *adapters.Run) (was int32, ours bool) {
	noted := minMemo.Get(run)
	return noted.Was, minMemo.Has(run) && noted.Lowered <= minOf(run.Live) && minOf(run.Live) <= noted.Was
}

// prepareRemoval reports whether the group's sizes allow removing one instance. If not, it
// lowers MinSize or sets DesiredCapacity.
func (a *Adapter) prepareRemoval(ctx context.Context, run *adapters.Run) (ready bool, err error) {
	live := run.Live
	var request groupSizes
	// Without a desired capacity, ESS would not launch a replacement.
	if run.Replace && layoutOf(live).NoDesired {
		request.DesiredCapacity = new(live.Target())
	}
	if left := max(live.Existing-1, 0); left < minOf(live) && (run.Replace || live.Target() > minOf(live)) {
		was, ours := formerMin(run)
		if !ours {
			was = minOf(live)
		}
		// The old minimum is stored before it is overwritten, so a crash cannot lose it.
		if note := (loweredMin{was, left}); minMemo.Get(run) != note {
			minMemo.Set(run, note)
			return false, nil
		}
		request.MinSize = &left
	}
	if request.MinSize == nil && request.DesiredCapacity == nil {
		return true, nil
	}
	return false, a.resize(ctx, run, request)
}

// restoreMin reports whether the minimum is back. It leaves one that someone else
// has set, and never raises the count.
func (a *Adapter) restoreMin(ctx context.Context, run *adapters.Run) (restored bool, err error) {
	was, ours := formerMin(run)
	least := min(was, run.Live.Target())
	if !ours || least <= minOf(run.Live) {
		return true, nil
	}
	return false, a.resize(ctx, run, groupSizes{MinSize: &least})
}

// resize sends sizes that were computed from run.Live. If ESS reports a conflict, it
// returns Busy, so that the next call computes them again.
func (a *Adapter) resize(ctx context.Context, run *adapters.Run, sizes groupSizes) error {
	_, err := patience.Write(run).Try(func() error {
		return a.client.call(ctx, essAPI, modifyGroup, nil, inGroup{run.Live.NativeID}, sizes)
	})
	if codeOf(err) == "InvalidParameter.Conflict" {
		return adapters.Errorf(adapters.Busy, "the group's sizes changed while they were read")
	}
	return err
}

func codeOf(err error) string {
	if e, ok := errors.AsType[*adapters.Error](err); ok {
		return e.Code
	}
	return ""
}

func (a *Adapter) applyRemove(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	// The activity is read first: if it failed and the node is still there
	// afterwards, the removal did fail.
	var removal activity
	if id := removalMemo.Get(run); id != "" {
		var err error
		if removal, err = a.latestActivity(ctx, activityFilter{IDs: []string{id}}); err != nil {
			return adapters.Progress{}, err
		}
	}
	found, err := a.instances(ctx, nodeFilter(run))
	if err != nil {
		return adapters.Progress{}, err
	}
	switch failure := a.client.launchError(removal); {
	case len(found) == 0 && memberOf(run) != nil:
		return adapters.Progress{}, nil // it is gone only when both reads agree
	case len(found) == 0:
		if len(run.Later) > 0 {
			return doneIf(true, nil)
		}
		return doneIf(a.restoreMin(ctx, run)) // the group came to its minimum only after the plan
	case failure != nil:
		failure.Class, failure.Action = adapters.Refused, run.Step.GetAction()
		return adapters.Progress{}, failure
	case removalMemo.Has(run) || nodeStates[found[0].LifecycleState] == pb.Node_DELETING:
		return removing(run), nil
	}
	return a.startRemoval(ctx, run, found[0])
}

// removing returns Launching, which lets the caller stop waiting, only if MinSize does not
// have to be restored.
func removing(run *adapters.Run) adapters.Progress {
	if minMemo.Has(run) {
		return adapters.Progress{}
	}
	return adapters.Progress{State: adapters.Launching}
}

func nodeFilter(run *adapters.Run) instanceFilter {
	return instanceFilter{inGroup{run.Live.NativeID}, []string{run.Node.GetNativeId()}}
}

func (a *Adapter) startRemoval(ctx context.Context, run *adapters.Run, node *instance) (adapters.Progress, error) {
	switch {
	case layoutOf(run.Live).State == groupInactive:
		return adapters.Progress{}, errDisabled()
	case node.protected():
		return adapters.Progress{}, errProtected(node.ID)
	}
	if ready, err := a.prepareRemoval(ctx, run); !ready {
		return adapters.Progress{}, err
	}
	action, request := removeInstances, removeRequest{instanceFilter: nodeFilter(run), DecreaseDesiredCapacity: !run.Replace, RemovePolicy: "release", ClientToken: run.Key}
	if node.handAdded() {
		action, request.RemovePolicy = detachInstances, "" // RemoveInstances would release an entrusted one
	} else if originOf(&run.Change).Group[stopTimeout] == "" {
		request.StopInstanceTimeout = stopTimeoutSeconds
	}
	var reply activity
	made, err := patience.Write(run).Try(func() error { return a.client.call(ctx, essAPI, action, &reply, request) })
	if codeOf(err) == "IncorrectCapacity.MinSize" && run.Replace {
		return adapters.Progress{}, adapters.Errorf(adapters.Busy, "the group shrank while it was read")
	}
	if !made {
		return adapters.Progress{}, err
	}
	removalMemo.Set(run, reply.ID)
	return removing(run), nil
}
