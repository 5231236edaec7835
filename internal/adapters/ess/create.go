package ess

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

func (a *Adapter) applyCreate(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	action := run.Step.GetAction()
	switch {
	case run.Memo[memoFailure] != "":
		return adapters.Progress{}, a.undoCreate(ctx, run)
	case action == createGroup:
		return a.applyGroup(ctx, run)
	case run.Live == nil || run.Live.Phase == adapters.Deleting:
		return adapters.Progress{}, adapters.Errorf(adapters.Refused, "someone deleted the scaling group while it was being made")
	case action == protectGroup:
		return writeOnce(run, run.Reached(), func() error {
			return a.client.call(ctx, essAPI, protectGroup, nil, inGroup{run.Live.NativeID}, struct{ GroupDeletionProtection bool }{true})
		})
	}
	apply := a.applyEnable
	if action == createConfiguration {
		apply = a.applyConfiguration
	}
	progress, err := apply(ctx, run)
	progress.NativeID = run.Live.NativeID
	// Only a group that this pool made, and that has no nodes, is ours to clean up.
	if !failedForGood(ctx, err) || run.Live.UID != run.Ref.UID || run.Live.Existing > 0 {
		return progress, err
	}
	// The cause is stored before the group is deleted, so a crash cannot lose it.
	cause, ok := errors.AsType[*adapters.Error](err)
	if !ok {
		cause = adapters.Errorf(adapters.Invalid, "%v", err)
	}
	text, err := json.Marshal(cause)
	run.Memo[memoFailure] = string(text)
	return progress, err
}

// failedForGood is false for a call that our own shutdown cut short.
func failedForGood(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !adapters.ClassOf(err).Passing()
}

// undoCreate deletes a half-made group. It returns nil until the group is gone,
// and then the error that stopped the create.
func (a *Adapter) undoCreate(ctx context.Context, run *adapters.Run) error {
	cause := &adapters.Error{}
	if err := json.Unmarshal([]byte(run.Memo[memoFailure]), cause); err != nil {
		return fmt.Errorf("ess: reading the memo: %w", err)
	}
	if run.Live == nil {
		return cause
	}
	if run.Live.Phase == adapters.Deleting {
		return nil
	}
	err := a.deleteGroup(ctx, run.Live.NativeID)
	if !failedForGood(ctx, err) {
		return err
	}
	cause.Message += fmt.Sprintf(" (the empty scaling group %s is left, since it could not be deleted: %v)", run.Live.NativeID, err)
	return cause
}

func (a *Adapter) applyGroup(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	switch {
	case run.Live != nil && run.Live.Phase == adapters.Deleting:
		return adapters.Progress{}, nil // an earlier attempt's group still holds the name
	case run.Live != nil:
		return adapters.Progress{State: adapters.Done, NativeID: run.Live.NativeID}, nil
	}
	var reply inGroup
	progress, err := writeOnce(run, false, func() error {
		request, err := a.groupRequest(ctx, run)
		if err != nil {
			return err
		}
		return a.client.call(ctx, essAPI, createGroup, &reply, request)
	})
	progress.NativeID = reply.ID
	return progress, err
}

func (a *Adapter) groupRequest(ctx context.Context, run *adapters.Run) (*createGroupRequest, error) {
	spec := run.Want.GetSpec()
	// A join token that cannot be read should fail the create before anything is made.
	if _, err := a.join.userData(run.Ref.ID, spec); err != nil {
		return nil, err
	}
	vSwitches, err := a.vSwitchesIn(ctx, spec.GetAllocation().GetZones(), nil)
	if err != nil {
		return nil, err
	}
	size := spec.GetSize()
	tags, _ := tagChanges(nil, spec.GetTags())
	request := &createGroupRequest{
		groupSettings:    groupSettings{MinSize: new(size.GetMin()), MaxSize: new(size.GetMax()), DesiredCapacity: new(size.GetDesired()), VSwitchIDs: vSwitches},
		ScalingGroupName: run.Ref.NativeName,
		ClientToken:      run.Key,
		RemovalPolicy:    []string{"OldestScalingConfiguration", "OldestInstance"},
		Tag:              append(tags, groupTag{Key: clusterTag, Value: a.cfg.GetClusterId()}, groupTag{Key: uidTag, Value: run.Ref.UID}, groupTag{Key: poolTag, Value: run.Ref.ID}),
	}
	request.setPolicy(policyFor(spec), "")
	return request, nil
}

// applyEnable takes an Inactive group that has an active configuration to be
// enabling already, since ESS has no state for that, and asks again only if it
// stays so.
func (a *Adapter) applyEnable(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	l := layoutOf(run.Live)
	if l.State == groupInactive && l.Active != "" && !sent(run) {
		run.Memo[memoEnabling] = cmp.Or(run.Memo[memoEnabling], now())
		if !overdue(run.Memo[memoEnabling]) {
			return adapters.Progress{}, nil
		}
	}
	progress, err := writeOnce(run, l.State == groupActive, func() error {
		return a.client.call(ctx, essAPI, enableGroup, nil, inGroup{run.Live.NativeID}, activation{cmp.Or(run.Memo[memoConfiguration], l.Current)})
	})
	if err == nil && progress.State == adapters.Working {
		progress.State = adapters.Launching
	}
	return progress, err
}
