package ess

import (
	"context"
	"slices"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

func (a *Adapter) applyDelete(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	id, write := run.Ref.NativeID, patience.Write(run)
	switch live := run.Live; {
	case live == nil && (id == "" || write.Accepted()):
		return doneIf(a.gone(ctx, run.Ref))
	case live == nil: // the read may be wrong, so ESS itself has to say that there is no such group
	case live.Phase == adapters.Deleting:
		write.Accept()
		return adapters.Progress{}, nil
	case write.Accepted():
		return adapters.Progress{}, nil
	case live.Spec.GetDeletionProtection():
		return adapters.Progress{}, adapters.Errorf(adapters.Protected, "the scaling group has deletion protection on; set deletionProtection to false, with repairDrift if someone else switched it on")
	case len(layoutOf(live).Entrusted) > 0:
		return adapters.Progress{}, a.detachEntrusted(ctx, run)
	default:
		id = live.NativeID
	}
	_, err := write.Send(func() error { return a.deleteGroup(ctx, id) })
	if adapters.ClassOf(err) == adapters.NotFound {
		return doneIf(true, nil)
	}
	return adapters.Progress{}, err
}

// checkDetachable refuses a delete that would end a hand-added VM, because ESS will not detach it first.
func (l layout) checkDetachable() error {
	const ends = "%s was added by hand and would end with the group, "
	switch {
	case len(l.Entrusted) == 0 || l.State == groupDeleting:
	case l.State == groupInactive:
		return adapters.Errorf(adapters.Refused, ends+"which is disabled and so cannot detach it; enable the group in the ESS console", l.Entrusted[0])
	case l.Pinned != "":
		return adapters.Errorf(adapters.Refused, ends+"which cannot detach it while it is protected from scale-in; lift that in the ESS console", l.Pinned)
	}
	return nil
}

// detachEntrusted detaches the next batch of manually added instances that ESS would
// release with the group.
func (a *Adapter) detachEntrusted(ctx context.Context, run *adapters.Run) error {
	const mostPerCall = 20
	live, l := run.Live, layoutOf(run.Live)
	if err := l.checkDetachable(); err != nil {
		return err
	}
	ids := l.Entrusted[:min(len(l.Entrusted), mostPerCall)]
	switch left := max(live.Existing-int32(len(ids)), 0); {
	case slices.ContainsFunc(live.Members, func(m adapters.Member) bool { return m.State == pb.Node_DELETING }):
		return nil
	case left < minOf(live):
		return a.resize(ctx, run, groupSizes{MinSize: &left})
	}
	request := removeRequest{instanceFilter: instanceFilter{inGroup{live.NativeID}, ids}, DecreaseDesiredCapacity: true, ClientToken: run.Key + "-" + digest(strings.Join(ids, " "))}
	_, err := patience.Write(run).Try(func() error { return a.client.call(ctx, essAPI, detachInstances, nil, request) })
	return err
}

func (a *Adapter) deleteGroup(ctx context.Context, id string) error {
	return a.client.call(ctx, essAPI, deleteGroup, nil, inGroup{id}, struct{ ForceDelete bool }{true})
}

// gone reads a group again after one read missed it, and reports whether it is still
// missing.
func (a *Adapter) gone(ctx context.Context, ref adapters.Ref) (bool, error) {
	_, err := a.group(ctx, ref)
	if adapters.ClassOf(err) == adapters.NotFound {
		return true, nil
	}
	return false, err
}
