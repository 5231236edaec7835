package oke

import (
	"cmp"
	"context"
	"slices"

	"github.com/oracle/oci-go-sdk/v65/core"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

const (
	atNodePlacements     = "nodeConfigDetails.placementConfigs"
	atInstancePlacements = "placementConfigurations"
	// atPrimarySubnet is within one of an instance pool's placements.
	atPrimarySubnet = "primaryVnicSubnets.subnetId"
)

func placementsPath(settings object) string {
	if isInstancePool(settings) {
		return atInstancePlacements
	}
	return atNodePlacements
}

func zoneOf(placement object) string { return placement.text("availabilityDomain") }

func subnetOf(placement object) string {
	return cmp.Or(placement.text("subnetId"), placement.text(atPrimarySubnet), placement.text("primarySubnetId"))
}

// overlayPlacements leaves one placement for each of the spec's zones. A new one gets
// every field. One that exists gets only the changed fields, since a different subnet
// or fault domain would terminate its nodes.
func (a *Adapter) overlayPlacements(ctx context.Context, r *poolRequest, change *adapters.Change) error {
	if len(change.Changed(bindings.Paths(inPlacements)...)) == 0 {
		return nil
	}
	spec, placed := change.Want.GetSpec(), bindings.Of(inPlacements)
	live, zones := r.settings.list(placementsPath(r.settings)), spec.GetAllocation().GetZones()
	var placements []object
	for _, p := range live {
		if slices.Contains(zones, zoneOf(p)) {
			r.placement, placements = p, append(placements, p)
			placed.Overlay(change, r)
		}
	}
	for _, zone := range zones {
		if slices.ContainsFunc(live, func(p object) bool { return zoneOf(p) == zone }) {
			continue
		}
		p, err := a.newPlacement(ctx, r.settings, zone)
		if err != nil {
			return err
		}
		r.placement, placements = p, append(placements, p)
		placed.Write(spec, r)
	}
	r.set(placementsPath(r.settings), placements)
	return nil
}

// newPlacement is a copy of the pool's other placements if they share a subnet
// that reaches the zone. Otherwise it has the subnet from the cluster's config.
func (a *Adapter) newPlacement(ctx context.Context, settings object, zone string) (object, error) {
	live, subnet := settings.list(placementsPath(settings)), a.cfg.GetSubnets()[zone]
	shared := len(live) > 0 && !slices.ContainsFunc(live, func(p object) bool { return subnetOf(p) != subnetOf(live[0]) })
	if shared && len(live) == 1 && subnetOf(live[0]) != subnet { // Only a regional subnet can serve two zones.
		reply, err := call(ctx, &a.clients, a.network.GetSubnet, core.GetSubnetRequest{SubnetId: new(subnetOf(live[0]))})
		if err != nil {
			return nil, err
		}
		shared = val(reply.AvailabilityDomain) == ""
	}
	p := object{}
	switch {
	case shared:
		p = live[0].clone()
		p.drop("hostGroupId", "computeClusterId") // These lie in one availability domain.
	case isInstancePool(settings):
		p.set(atPrimarySubnet, subnet)
	default:
		p["subnetId"] = subnet
	}
	p["availabilityDomain"] = zone
	return p, nil
}
