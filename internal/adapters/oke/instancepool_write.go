package oke

import (
	"context"
	"slices"

	"github.com/oracle/oci-go-sdk/v65/core"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// An instance pool shows a write as soon as it is answered, and then adds or
// removes VMs on its own.

// sent marks a step's write as made, in the memo.
const sent = "sent"

func (a *Adapter) createInstancePool(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	if run.Live != nil {
		return adapters.Progress{State: adapters.Done, NativeID: run.Live.NativeID}, nil
	}
	pool, err := a.newSettings(ctx, run)
	if err != nil {
		return working, a.abandonConfiguration(ctx, run, err)
	}
	pool.drop(atConfiguration)
	pool["displayName"], pool["instanceConfigurationId"] = run.Ref.NativeName, memoConfiguration.Get(run)
	pool["size"] = run.Want.GetSpec().GetSize().GetDesired()
	reply, err := a.send(ctx, a.pools.BaseClient, rawWrite{action: createInstancePool, collection: "instancePools", retryToken: run.Key, body: pool})
	if err != nil {
		return working, a.abandonConfiguration(ctx, run, err)
	}
	return adapters.Progress{State: adapters.Done, NativeID: reply.id}, nil
}

// editInstancePool writes the changed fields of a spec into an instance pool's
// settings, but for its tags and its count.
func (a *Adapter) editInstancePool(ctx context.Context, pool object, want *state.Resolution, changes fieldSet) error {
	if err := editLaunch(pool.child(atLaunch), want.GetSpec(), changes); err != nil {
		return err
	}
	return a.editPlacements(ctx, pool, want.GetSpec(), changes)
}

// abandonConfiguration returns err, after removing the configuration that the
// change made if err means that no pool will use it.
func (a *Adapter) abandonConfiguration(ctx context.Context, run *adapters.Run, err error) error {
	if id := memoConfiguration.Get(run); id != "" && !adapters.ClassOf(err).Passing() && ctx.Err() == nil {
		_ = a.deleteConfiguration(ctx, id) // What this misses goes with the pool's next update or its delete.
	}
	return err
}

// takesWrites reports whether to try a write now. A pool that cannot launch may
// go on scaling for long, and a write is the way out of that.
func takesWrites(pool *adapters.Pool) bool {
	return pool.Phase == adapters.Settled || pool.Failure != nil
}

func (a *Adapter) updateInstancePool(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	if written(run) {
		return done, nil
	}
	// To send the same count again is no way out of scaling, so that waits for its end.
	if !takesWrites(run.Live) || (run.Reached() && run.Live.Phase != adapters.Settled) {
		return working, nil
	}
	live, err := a.getInstancePool(ctx, run.Live.NativeID)
	if err != nil || val(live.Etag) != run.Live.Revision {
		return working, err
	}
	update, err := a.instancePoolUpdate(ctx, run, live)
	if err == nil {
		_, err = a.send(ctx, a.pools.BaseClient, rawWrite{
			action: updateInstancePool, collection: "instancePools", id: run.Live.NativeID, etag: run.Live.Revision, body: update,
		})
	}
	switch {
	case err == nil:
		return done, nil
	case fieldsOf(run.Step)(templatePaths...):
		return working, a.abandonConfiguration(ctx, run, err)
	default:
		return working, err
	}
}

// instancePoolUpdate holds the parts of the live pool that the step changes, and no other.
func (a *Adapter) instancePoolUpdate(ctx context.Context, run *adapters.Run, live core.GetInstancePoolResponse) (object, error) {
	spec, changes, update := run.Want.GetSpec(), fieldsOf(run.Step), object{}
	if changes(pathDesired) {
		update["size"] = spec.GetSize().GetDesired()
	}
	if changes(pathTags, pathProtection) {
		update.set("freeformTags", editTags(live.FreeformTags, spec, changes))
	}
	if changes(templatePaths...) {
		made, inUse := memoConfiguration.Get(run), val(live.InstanceConfigurationId)
		if copied := memoCopied.Get(run); copied != "" && inUse != copied && inUse != made {
			return nil, adapters.Errorf(adapters.Refused, "someone gave the pool the instance configuration %s meanwhile; apply again to change that one", inUse)
		}
		update["instanceConfigurationId"] = made
	}
	if !changes(pathZones, pathFaultDomains) {
		return update, nil
	}
	if err := checkAttached(&run.Change); err != nil {
		return nil, err
	}
	pool, err := instancePoolSettings(live, object{})
	if err != nil {
		return nil, err
	}
	err = a.editPlacements(ctx, pool, spec, changes)
	for _, p := range pool.list(atInstancePlacements) {
		p.drop("computeClusterId") // Only a create takes it.
	}
	pool.move(atInstancePlacements, update, atInstancePlacements)
	return update, err
}

func (a *Adapter) detachInstance(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	id := run.Node.GetNativeId()
	members, err := a.instancePoolMembers(ctx, run.Live.NativeID)
	if err != nil {
		return working, err
	}
	i := slices.IndexFunc(members, func(m member) bool { return m.id == id })
	switch {
	case i < 0 && run.Node.GetHandAdded():
		return done, nil
	case i < 0:
		return a.awaitTermination(ctx, id)
	case members[i].state == pb.Node_DELETING, adapters.OwnID(run).Has(run), !takesWrites(run.Live):
		return working, nil
	}
	err = a.detach(ctx, run.Live.NativeID, run.Key, core.DetachInstancePoolInstanceDetails{
		InstanceId: &id, IsDecrementSize: new(!run.Replace),
		// A VM that someone attached is theirs. One of ours would run on, and be billed.
		IsAutoTerminate: new(!run.Node.GetHandAdded()),
	})
	if err == nil {
		adapters.OwnID(run).Set(run, sent)
	}
	return working, err
}

func (a *Adapter) detach(ctx context.Context, pool, retryToken string, details core.DetachInstancePoolInstanceDetails) error {
	_, err := call(ctx, &a.clients, a.pools.DetachInstancePoolInstance, core.DetachInstancePoolInstanceRequest{
		InstancePoolId: &pool, OpcRetryToken: &retryToken, DetachInstancePoolInstanceDetails: details,
	})
	return err
}

// awaitTermination is Done once a VM that has left its pool is gone too.
func (a *Adapter) awaitTermination(ctx context.Context, id string) (adapters.Progress, error) {
	reply, err := call(ctx, &a.clients, a.compute.GetInstance, core.GetInstanceRequest{InstanceId: &id})
	if hidden(err) || reply.LifecycleState == core.InstanceLifecycleStateTerminated {
		return done, nil
	}
	return working, err
}
