package oke

import (
	"context"
	"slices"

	"github.com/oracle/oci-go-sdk/v65/core"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// An instance pool shows a write as soon as it is answered, and then adds or
// removes VMs on its own.

// sent marks a step's write as made, in the memo.
const sent = "sent"

func (a *Adapter) createInstancePool(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	if run.Live != nil {
		return adapters.Progress{State: adapters.Done, NativeID: run.Live.NativeID}, nil
	}
	spec := run.Want.GetSpec()
	details := core.CreateInstancePoolDetails{
		CompartmentId:           &a.cfg.CompartmentId,
		DisplayName:             &run.Ref.NativeName,
		InstanceConfigurationId: new(run.Memo[memoConfiguration]),
		Size:                    new(int(spec.GetSize().GetDesired())),
		FreeformTags:            withOwnTags(spec.GetTags(), a.ownTags(run.Ref)),
	}
	for _, p := range a.instancePlacements(spec, nil) {
		details.PlacementConfigurations = append(details.PlacementConfigurations, core.CreateInstancePoolPlacementConfigurationDetails{
			AvailabilityDomain: p.AvailabilityDomain, FaultDomains: p.FaultDomains, PrimaryVnicSubnets: p.PrimaryVnicSubnets,
		})
	}
	reply, err := call(ctx, &a.clients, a.pools.CreateInstancePool, core.CreateInstancePoolRequest{CreateInstancePoolDetails: details, OpcRetryToken: &run.Key})
	if err != nil {
		return working, a.abandonConfiguration(ctx, run, err)
	}
	return adapters.Progress{State: adapters.Done, NativeID: val(reply.Id)}, nil
}

// abandonConfiguration returns err, after removing the configuration that the
// change made if err means that no pool will use it.
func (a *Adapter) abandonConfiguration(ctx context.Context, run *adapters.Run, err error) error {
	if id := run.Memo[memoConfiguration]; id != "" && !adapters.ClassOf(err).Passing() && ctx.Err() == nil {
		_ = a.deleteConfiguration(ctx, id) // What this misses goes with the pool's next update or its delete.
	}
	return err
}

// instancePlacements returns one entry for each zone. A zone that is already in
// use keeps its subnets.
func (a *Adapter) instancePlacements(spec *pb.NodePool, live []core.InstancePoolPlacementConfiguration) []core.UpdateInstancePoolPlacementConfigurationDetails {
	var placements []core.UpdateInstancePoolPlacementConfigurationDetails
	for _, zone := range spec.GetAllocation().GetZones() {
		p := core.UpdateInstancePoolPlacementConfigurationDetails{
			AvailabilityDomain: &zone,
			FaultDomains:       spec.GetOke().GetFaultDomains(),
			PrimaryVnicSubnets: &core.InstancePoolPlacementPrimarySubnet{SubnetId: new(a.cfg.GetSubnets()[zone])},
		}
		if i := slices.IndexFunc(live, func(l core.InstancePoolPlacementConfiguration) bool { return val(l.AvailabilityDomain) == zone }); i >= 0 {
			p.PrimaryVnicSubnets, p.SecondaryVnicSubnets = live[i].PrimaryVnicSubnets, live[i].SecondaryVnicSubnets
			if p.PrimaryVnicSubnets == nil {
				p.PrimarySubnetId = live[i].PrimarySubnetId
			}
		}
		placements = append(placements, p)
	}
	return placements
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
	if !takesWrites(run.Live) {
		return working, nil
	}
	live, err := a.getInstancePool(ctx, run.Live.NativeID)
	if err != nil || val(live.Etag) != run.Live.Revision {
		return working, err
	}
	spec, changes := run.Want.GetSpec(), fieldsOf(run.Step)
	var details core.UpdateInstancePoolDetails
	if changes(pathDesired) {
		details.Size = new(int(spec.GetSize().GetDesired()))
	}
	if changes(pathTags) {
		details.FreeformTags = withOwnTags(spec.GetTags(), live.FreeformTags)
	}
	if changes(pathZones, pathFaultDomains) {
		details.PlacementConfigurations = a.instancePlacements(spec, live.PlacementConfigurations)
	}
	if changes(templatePaths...) {
		details.InstanceConfigurationId = new(run.Memo[memoConfiguration])
	}
	_, err = call(ctx, &a.clients, a.pools.UpdateInstancePool, core.UpdateInstancePoolRequest{
		InstancePoolId: &run.Live.NativeID, IfMatch: live.Etag, UpdateInstancePoolDetails: details,
	})
	switch {
	case err == nil:
		return done, nil
	case details.InstanceConfigurationId != nil:
		return working, a.abandonConfiguration(ctx, run, err)
	default:
		return working, err
	}
}

func (a *Adapter) terminateInstancePool(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	switch {
	case run.Live == nil:
		return done, nil
	case run.Memo[run.Key] == sent, !takesWrites(run.Live):
		return working, nil
	}
	_, err := call(ctx, &a.clients, a.pools.TerminateInstancePool, core.TerminateInstancePoolRequest{InstancePoolId: &run.Live.NativeID})
	if err == nil {
		run.Memo[run.Key] = sent
	}
	return working, a.unlessGone(ctx, run, err)
}

func (a *Adapter) detachInstance(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	id := run.Node.GetNativeId()
	members, err := a.instancePoolMembers(ctx, run.Live.NativeID)
	if err != nil {
		return working, err
	}
	i := slices.IndexFunc(members, func(m member) bool { return m.id == id })
	switch {
	case i < 0:
		return a.awaitTermination(ctx, id)
	case members[i].state == pb.Node_DELETING, run.Memo[run.Key] == sent, !takesWrites(run.Live):
		return working, nil
	}
	_, err = call(ctx, &a.clients, a.pools.DetachInstancePoolInstance, core.DetachInstancePoolInstanceRequest{
		InstancePoolId: &run.Live.NativeID,
		OpcRetryToken:  &run.Key,
		DetachInstancePoolInstanceDetails: core.DetachInstancePoolInstanceDetails{
			InstanceId: &id, IsDecrementSize: new(!run.Replace),
			IsAutoTerminate: new(true), // Or the VM would run on, and be billed.
		},
	})
	if err == nil {
		run.Memo[run.Key] = sent
	}
	return working, err
}

// awaitTermination is Done once a VM that has left its pool is gone too.
func (a *Adapter) awaitTermination(ctx context.Context, id string) (adapters.Progress, error) {
	reply, err := call(ctx, &a.clients, a.compute.GetInstance, core.GetInstanceRequest{InstanceId: &id})
	if hidden(err) || reply.LifecycleState == core.InstanceLifecycleStateTerminated {
		return done, nil
	}
	return working, err
}
