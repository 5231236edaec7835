package ess

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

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
	case run.Kind == adapters.RemoveNode:
		return a.applyRemoveNode(ctx, run)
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
	default:
		return adapters.Progress{}, fmt.Errorf("ess: unknown step %s", action)
	}
}

// failedForGood is false for a call that our own shutdown cut short.
func failedForGood(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !adapters.ClassOf(err).Passing()
}

// noteFailure stores why a change is to be undone, so that a crash cannot lose it.
func noteFailure(run *adapters.Run, failure error) {
	cause, ok := errors.AsType[*adapters.Error](failure)
	if !ok {
		cause = adapters.Errorf(adapters.Invalid, "%v", failure)
	}
	failureMemo.Set(run, *cause)
}

// notedFailure returns that cause, and says what is left if undoing it failed too.
func notedFailure(run *adapters.Run, left string, undoing error) error {
	cause := failureMemo.Get(run)
	if undoing != nil {
		cause.Message += fmt.Sprintf(" (%s: %v)", left, undoing)
	}
	return &cause
}

func (a *Adapter) applyModify(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	// Once our count is sent, an autoscaler is free to move it.
	check, write := *run, patience.Write(run)
	if write.Accepted() && (!targetMemo.Has(run) || targetMemo.Get(run) != run.Live.Target()) {
		check.Step = &pb.Step{Fields: without(run.Step.GetFields(), "size.desired")}
	}
	newID := configurationMemo.Get(run)
	shows := check.Reached() && (newID == "" || newID == layoutOf(run.Live).Active)
	shows = shows && (write.Accepted() || !retries(run))
	progress, err := write.Once(shows, "the change", func() error { return a.modify(ctx, run) })
	// Until ESS acts on a new count, its latest activity is still the old one,
	// and would be taken for this change's failure.
	live := run.Live
	if shows && len(oldActivitiesMemo.Get(run)) > 0 && (oldFailure(run) || live.Failure == nil && live.Existing < live.Target()) {
		progress.State = adapters.Launching
	}
	return progress, err
}

// retries reports whether the step has to be sent even if the group shows its
// values. Any edit, even to the same count, makes ESS try a failed launch again.
func retries(run *adapters.Run) bool {
	failed, tried := run.Live.FailureID != "", targetMemo.Has(run)
	return run.Live.GaveUp || len(run.Changed("size.desired")) > 0 && failed && (!tried || oldFailure(run))
}

// oldFailure reports whether the group's failure is of an activity that began before our write.
func oldFailure(run *adapters.Run) bool {
	return slices.Contains(oldActivitiesMemo.Get(run), run.Live.FailureID)
}

func (a *Adapter) modify(ctx context.Context, run *adapters.Run) error {
	request, err := a.modifyRequest(ctx, run)
	if err != nil {
		return err
	}
	scope, count := inGroup{run.Live.NativeID}, request.DesiredCapacity
	if count != nil && *count > run.Live.Existing {
		newest, err := a.activities(ctx, activityFilter{inGroup: scope})
		if err != nil {
			return err
		}
		old := []string{run.Live.FailureID}
		if i := lastEnded(newest); i >= 0 && a.client.launchError(newest[i]) != nil {
			for _, act := range newest[:i+1] {
				old = append(old, act.ID)
			}
		}
		oldActivitiesMemo.Set(run, without(old, ""))
	}
	err = a.client.call(ctx, essAPI, modifyGroup, nil, scope, request)
	if count != nil && (err == nil || adapters.ClassOf(err) == adapters.Unavailable) {
		targetMemo.Set(run, run.Live.Target())
	}
	return err
}

func (a *Adapter) modifyRequest(ctx context.Context, run *adapters.Run) (request modifyGroupRequest, err error) {
	spec, live := run.Want.GetSpec(), layoutOf(run.Live)
	request.ActiveID = configurationMemo.Get(run)
	if source := sourceMemo.Get(run); source != "" && request.ActiveID != live.Active && source != launchDigest(run.Live) {
		return request, adapters.Errorf(adapters.Refused, "someone changed the group's scaling configuration after it was copied; apply again")
	}
	changed := func(paths ...string) bool { return len(run.Changed(paths...)) > 0 }
	if changed("size.min") {
		request.MinSize = new(spec.GetSize().GetMin())
	}
	if changed("size.max") {
		request.MaxSize = new(spec.GetSize().GetMax())
	}
	if changed("size.desired") {
		request.DesiredCapacity = new(spec.GetSize().GetDesired())
	}
	if changed("deletionProtection") {
		request.GroupDeletionProtection = new(spec.GetDeletionProtection())
	}
	if changed(policyFields...) {
		request.setPolicy(policyAfter(run.Live.Spec, live.Policy, spec), live.Policy)
	}
	if changed("allocation.zones") {
		request.VSwitchIDs, err = a.vSwitchesIn(ctx, spec.GetAllocation().GetZones(), live.VSwitches)
	}
	return request, err
}

// setPolicy moves a group from the policy that it has, if any, to p. ESS keeps
// what is not sent, so the switches of a policy that is left are turned off.
func (s *groupSettings) setPolicy(p policy, from string) {
	if s.policy = p; p.MultiAZPolicy == from {
		return
	}
	if p.AzBalance == nil && from == policyComposable {
		s.AzBalance = new(false)
	}
	if p.SpotInstanceRemedy == nil && (from == policyComposable || from == policyCost) {
		s.SpotInstanceRemedy = new(false)
	}
	if p.MultiAZPolicy == policyCost {
		s.PriceComparisonMode = "PricePerUnit"
	}
}
