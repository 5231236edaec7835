package tke

import (
	"cmp"
	"context"
	"slices"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

func (a *Adapter) delete(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	write := patience.Write(run)
	switch live := run.Live; {
	case live == nil && (run.Ref.NativeID == "" || write.Accepted()):
		return a.confirmGone(ctx, run)
	case live == nil:
		return a.deleteNotFound(ctx, run)
	case live.Phase == adapters.Deleting:
		write.Accept()
		return working, nil
	case write.Accepted():
		return working, write.Look("that the pool is being deleted")
	case live.Phase != adapters.Settled || write.AwaitsLateArrival():
		return working, nil
	case live.Spec.GetDeletionProtection():
		return working, protectedError(live)
	}
	v, err := a.viewWithNodes(ctx, run.Live.Ref)
	if adapters.ClassOf(err) == adapters.NotFound {
		return a.deleteNotFound(ctx, run)
	} else if err != nil {
		return working, err
	}
	if detached, err := a.detachHandAdded(ctx, run, v); !detached {
		return working, err
	}
	return a.sendDelete(ctx, run)
}

// detachHandAdded takes the VMs that were added by hand out of the pool, since
// TKE would destroy them with it. They stay in the cluster. It reports whether none is left.
func (a *Adapter) detachHandAdded(ctx context.Context, run *adapters.Run, v *view) (bool, error) {
	nodes, err := a.nodesOf(ctx, v)
	if err != nil {
		return false, err
	}
	var ids []string
	for _, node := range nodes {
		if node.GetHandAdded() {
			ids = append(ids, node.GetNativeId())
		}
	}
	if len(ids) == 0 && v.pool.NodeCountSummary.ManuallyAdded.Total == 0 {
		return true, nil
	}
	ids = ids[:min(len(ids), pageSize)]
	if len(ids) == 0 || detachedMemo.Get(run) == ids[0] {
		return false, patience.Write(run).Aside("spare").Look("the pool without the nodes that were added by hand")
	}
	in := params{"ClusterId": a.cfg.GetClusterId(), "NodePoolId": v.pool.NodePoolID, "InstanceIds": ids}
	if err := a.client.call(ctx, tkeAPI, releaseNodes, in, nil); err != nil {
		return false, err
	}
	detachedMemo.Set(run, ids[0])
	return false, nil
}

// deleteNotFound sends the delete for a pool that reads did not find, in case they were
// wrong. If the list has the pool after all, it waits for the next call, which first
// detaches manually added nodes.
func (a *Adapter) deleteNotFound(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	pools, err := a.listPoolsTwice(ctx)
	if err != nil || slices.ContainsFunc(pools, isPool(run)) {
		return working, err
	}
	return a.sendDelete(ctx, run)
}

func (a *Adapter) sendDelete(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	in := params{"ClusterId": a.cfg.GetClusterId(), "NodePoolIds": []string{nativeID(run)}, "KeepInstance": false}
	_, err := patience.Write(run).Send(func() error { return a.client.call(ctx, tkeAPI, deletePool, in, nil) })
	if !saysGone(err) {
		return working, err
	}
	pools, listErr := a.listPoolsTwice(ctx)
	if listErr != nil || slices.ContainsFunc(pools, isPool(run)) {
		return working, cmp.Or(listErr, err)
	}
	patience.Write(run).Accept()
	return a.afterDelete(ctx, run, pools)
}

// confirmGone finishes a step once a fresh list also lacks the pool.
func (a *Adapter) confirmGone(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	pools, err := a.listPoolsTwice(ctx)
	if err != nil || slices.ContainsFunc(pools, isPool(run)) {
		return working, err
	}
	return a.afterDelete(ctx, run, pools)
}

// afterDelete transfers the group's name to the successor, unless the plan has a later
// step for that.
func (a *Adapter) afterDelete(ctx context.Context, run *adapters.Run, pools []*nodePool) (adapters.Progress, error) {
	if len(run.Later) > 0 {
		return done, nil
	}
	return a.transferGroupName(ctx, run, pools)
}

func nativeID(run *adapters.Run) string {
	if run.Live != nil {
		return run.Live.NativeID
	}
	return run.Ref.NativeID
}

func isPool(run *adapters.Run) func(*nodePool) bool {
	ref := run.Ref
	ref.NativeID = nativeID(run)
	return func(p *nodePool) bool { return p.is(ref) }
}
