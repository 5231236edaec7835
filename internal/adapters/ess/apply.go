package ess

import (
	"context"
	"fmt"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// The keys of a memo.
const (
	memoConfiguration = "configuration" // the ID of the one that the change made
	memoFailure       = "failure"       // why a create is being undone
	memoEnabling      = "enabling"      // since when the group has been waiting to be Active
	memoOldActivity   = "oldActivity"   // the failed activity that preceded a resize
	memoTarget        = "target"        // the count that preceded a resize
	memoRemoval       = "removal"       // the activity that removes a node
	memoSent          = "sent/"         // with a step's key: when its write was accepted
)

// showWithin is how long a write may take to show in reads. Terraform's
// provider gives enabling, the slowest, as long.
const showWithin = 2 * time.Minute

// Apply implements adapters.Adapter.
func (a *Adapter) Apply(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	switch {
	case run.Live != nil && run.Live.Owner != "":
		return adapters.Progress{}, adapters.Errorf(adapters.Refused, "the scaling group belongs to an ACK node pool; change it through ACK")
	case run.Kind == adapters.Create:
		return a.applyCreate(ctx, run)
	case run.Kind == adapters.Delete:
		return a.applyDelete(ctx, run)
	case run.Live.Phase == adapters.Deleting:
		return adapters.Progress{}, adapters.Errorf(adapters.Refused, "the scaling group is being deleted")
	}
	switch action := run.Step.GetAction(); action {
	case tagResources, untagResources:
		return a.applyTags(ctx, run)
	case deleteConfiguration:
		return a.applyCollect(ctx, run)
	case createConfiguration:
		return a.applyConfiguration(ctx, run)
	case modifyGroup:
		return a.applyModify(ctx, run)
	case removeInstances:
		return a.applyRemove(ctx, run)
	default:
		return adapters.Progress{}, fmt.Errorf("ess: unknown step %s", action)
	}
}

func sent(run *adapters.Run) bool { return run.Memo[memoSent+run.Key] != "" }

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// overdue reports whether a time from now is longer ago than showWithin.
func overdue(stamp string) bool {
	then, err := time.Parse(time.RFC3339, stamp)
	return err == nil && time.Since(then) > showWithin
}

// writeOnce makes a step's write unless it shows, and then waits for it to show.
func writeOnce(run *adapters.Run, shows bool, write func() error) (adapters.Progress, error) {
	switch {
	case shows:
		return adapters.Progress{State: adapters.Done}, nil
	case !sent(run):
		if err := write(); err != nil {
			return adapters.Progress{}, err
		}
		run.Memo[memoSent+run.Key] = now()
	case overdue(run.Memo[memoSent+run.Key]):
		return adapters.Progress{}, adapters.Errorf(adapters.Refused, "ESS accepted %s, but after %v the group does not show it", run.Step.GetAction(), showWithin)
	}
	return adapters.Progress{}, nil
}

func (a *Adapter) applyModify(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	// Once our count is sent, an autoscaler is free to move it.
	check := *run
	if sent(run) && run.Memo[memoTarget] != fmt.Sprint(run.Live.Target()) {
		check.Step = &pb.Step{Fields: without(run.Step.GetFields(), "size.desired")}
	}
	newID := run.Memo[memoConfiguration]
	shows := check.Reached() && (newID == "" || newID == layoutOf(run.Live).Active)
	if run.Live.GaveUp && !sent(run) {
		shows = false // any edit, even to the same count, makes ESS try again
	}
	progress, err := writeOnce(run, shows, func() error { return a.modify(ctx, run) })
	// Until ESS acts on a new count, its latest activity is still the old one,
	// and would be taken for this change's failure.
	if old := run.Memo[memoOldActivity]; shows && old != "" && old == run.Live.FailureID {
		progress.State = adapters.Launching
	}
	return progress, err
}

func (a *Adapter) modify(ctx context.Context, run *adapters.Run) error {
	spec, live, scope := run.Want.GetSpec(), layoutOf(run.Live), inGroup{run.Live.NativeID}
	changed := func(paths ...string) bool { return len(run.Changed(paths...)) > 0 }
	request := modifyGroupRequest{activation: activation{run.Memo[memoConfiguration]}}
	if changed("size.min") {
		request.MinSize = new(spec.GetSize().GetMin())
	}
	if changed("size.max") {
		request.MaxSize = new(spec.GetSize().GetMax())
	}
	if changed("deletionProtection") {
		request.GroupDeletionProtection = new(spec.GetDeletionProtection())
	}
	if changed(policyFields...) {
		request.setPolicy(policyFor(spec), live.Policy)
	}
	if changed("allocation.zones") {
		var err error
		if request.VSwitchIDs, err = a.vSwitchesIn(ctx, spec.GetAllocation().GetZones(), live.VSwitches); err != nil {
			return err
		}
	}
	if changed("size.desired") {
		request.DesiredCapacity = new(spec.GetSize().GetDesired())
		run.Memo[memoTarget] = fmt.Sprint(run.Live.Target())
	}
	if changed("size.desired") && spec.GetSize().GetDesired() > run.Live.Existing {
		latest, err := a.latestActivity(ctx, activityFilter{inGroup: scope})
		if err != nil {
			return err
		}
		if a.client.launchError(latest) != nil {
			run.Memo[memoOldActivity] = latest.ID
		}
	}
	return a.client.call(ctx, essAPI, modifyGroup, nil, scope, request)
}

// setPolicy moves a group from the policy that it has, if any, to p. ESS keeps
// what is not sent, so the switches of a policy that is left are turned off.
func (s *groupSettings) setPolicy(p policy, from string) {
	s.policy = p
	if p.AzBalance == nil && from == policyComposable {
		s.AzBalance = new(false)
	}
	if p.SpotInstanceRemedy == nil && (from == policyComposable || from == policyCost) {
		s.SpotInstanceRemedy = new(false)
	}
	if p.MultiAZPolicy == policyCost && from != policyCost {
		s.PriceComparisonMode = "PricePerUnit"
	}
}

func (a *Adapter) applyDelete(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	switch {
	case run.Live == nil:
		return adapters.Progress{State: adapters.Done}, nil
	case run.Live.Phase == adapters.Deleting || sent(run):
		return adapters.Progress{}, nil
	case run.Live.Spec.GetDeletionProtection():
		return adapters.Progress{}, adapters.Errorf(adapters.Protected, "the scaling group has deletion protection on; set deletionProtection to false, with repairDrift if someone else switched it on")
	}
	err := a.deleteGroup(ctx, run.Live.NativeID)
	if err == nil {
		run.Memo[memoSent+run.Key] = now()
	}
	return adapters.Progress{}, err
}

func (a *Adapter) deleteGroup(ctx context.Context, id string) error {
	err := a.client.call(ctx, essAPI, deleteGroup, nil, inGroup{id}, struct{ ForceDelete bool }{true})
	if adapters.ClassOf(err) == adapters.NotFound {
		return nil
	}
	return err
}

func (a *Adapter) applyRemove(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	// The activity is read first: if it failed and the node is still there
	// afterwards, the removal did fail.
	var removal activity
	if id := run.Memo[memoRemoval]; id != "" {
		var err error
		if removal, err = a.latestActivity(ctx, activityFilter{IDs: []string{id}}); err != nil {
			return adapters.Progress{}, err
		}
	}
	node := instanceFilter{inGroup{run.Live.NativeID}, []string{run.Node.GetNativeId()}}
	found, err := a.instances(ctx, node)
	if err != nil {
		return adapters.Progress{}, err
	}
	switch failure := a.client.launchError(removal); {
	case len(found) == 0:
		return adapters.Progress{State: adapters.Done}, nil
	case failure != nil:
		failure.Class, failure.Action = adapters.Refused, removeInstances
		return adapters.Progress{}, failure
	case run.Memo[memoRemoval] != "" || nodeStates[found[0].LifecycleState] == pb.Node_DELETING:
		return adapters.Progress{State: adapters.Launching}, nil
	case layoutOf(run.Live).State == groupInactive:
		return adapters.Progress{}, errDisabled()
	}
	var reply activity
	request := removeRequest{instanceFilter: node, DecreaseDesiredCapacity: !run.Replace, RemovePolicy: "release", ClientToken: run.Key}
	if err := a.client.call(ctx, essAPI, removeInstances, &reply, request); err != nil {
		return adapters.Progress{}, err
	}
	run.Memo[memoRemoval] = reply.ID
	return adapters.Progress{State: adapters.Launching}, nil
}
