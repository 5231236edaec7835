package oke

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	ce "github.com/oracle/oci-go-sdk/v65/containerengine"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/state"
)

func (a *Adapter) createDetails(ref adapters.Ref, spec *pb.NodePool) (ce.CreateNodePoolDetails, error) {
	details := ce.CreateNodePoolDetails{
		CompartmentId:     &a.cfg.CompartmentId,
		ClusterId:         &a.cfg.ClusterId,
		Name:              &ref.NativeName,
		KubernetesVersion: new(spec.GetKubernetesVersion()),
		NodeShape:         new(shapeName(spec.GetShape())),
		NodeShapeConfig:   (*ce.CreateNodeShapeConfigDetails)(shapeConfig(spec.GetShape())),
		NodeSourceDetails: nodeSource(spec),
		InitialNodeLabels: nodeLabels(spec),
		NodeMetadata:      map[string]string{metaStamp: stampOf(spec)},
		SshPublicKey:      unlessZero(a.cfg.GetLoginKey()),
		FreeformTags:      withOwnTags(spec.GetTags(), markerTags(ref.Marker)),
		NodeConfigDetails: &ce.CreateNodePoolNodeConfigDetails{
			Size:                            new(int(spec.GetSize().GetDesired())),
			PlacementConfigs:                a.placements(spec, nil, everyField),
			NsgIds:                          a.cfg.GetSecurityGroups(),
			NodePoolPodNetworkOptionDetails: podNetwork(spec),
		},
	}
	if spec.GetOke().GetEviction() != nil {
		details.NodeEvictionNodePoolSettings = evictionSettings(spec, ce.NodeEvictionNodePoolSettings{})
	}
	return details, writeTaints(details.NodeMetadata, spec.GetTaints())
}

// updateDetails holds the step's fields and nothing else. OKE replaces a list,
// a map or a group of settings whole, so each starts from the live one.
func (a *Adapter) updateDetails(run *adapters.Run, live ce.NodePool) (ce.UpdateNodePoolDetails, error) {
	spec, changes := run.Want.GetSpec(), fieldsOf(run.Step)
	var details ce.UpdateNodePoolDetails
	if changes(pathShape) {
		details.NodeShape = new(shapeName(spec.GetShape()))
		details.NodeShapeConfig = (*ce.UpdateNodeShapeConfigDetails)(shapeConfig(spec.GetShape()))
	}
	if changes(pathVersion) {
		details.KubernetesVersion = new(spec.GetKubernetesVersion())
	}
	if changes(pathImage, pathBootSize) {
		details.NodeSourceDetails = nodeSource(spec)
	}
	if changes(pathLabels) {
		details.InitialNodeLabels = nodeLabels(spec)
	}
	if changes(pathTags) {
		details.FreeformTags = withOwnTags(spec.GetTags(), live.FreeformTags)
	}
	if changes(pathEviction) {
		details.NodeEvictionNodePoolSettings = evictionSettings(spec, val(live.NodeEvictionNodePoolSettings))
	}
	if config := a.updateNodeConfig(spec, val(live.NodeConfigDetails), changes); config != nil {
		if live.NodeConfigDetails == nil {
			return details, adapters.Errorf(adapters.Refused, "the pool is sized by the deprecated quantityPerSubnet; give it a placement configuration in OKE first")
		}
		details.NodeConfigDetails = config
	}
	var err error
	details.NodeMetadata, err = updateMetadata(run.Want, live.NodeMetadata, changes)
	return details, err
}

// updateMetadata returns an edited copy of a pool's metadata, or nil if it is
// to stay as it is.
func updateMetadata(want *state.Resolution, live map[string]string, changes fieldSet) (map[string]string, error) {
	metadata := map[string]string{}
	maps.Copy(metadata, live)
	if changes(stampPaths...) {
		metadata[metaStamp] = stampOf(want.GetSpec())
	}
	// OKE's default boot script does not join an Ubuntu node.
	needsScript := changes(pathImage) && want.GetImage().GetOs().GetFamily() == ubuntu && live[metaUserData] == ""
	if changes(pathTaints) || needsScript {
		if err := writeTaints(metadata, want.GetSpec().GetTaints()); err != nil {
			return nil, err
		}
	}
	if maps.Equal(metadata, live) {
		return nil, nil
	}
	return metadata, nil
}

func (a *Adapter) updateNodeConfig(spec *pb.NodePool, live ce.NodePoolNodeConfigDetails, changes fieldSet) *ce.UpdateNodePoolNodeConfigDetails {
	var config ce.UpdateNodePoolNodeConfigDetails
	if changes(pathDesired) {
		config.Size = new(int(spec.GetSize().GetDesired()))
	}
	if changes(pathZones, pathFaultDomains, pathCapacityType, pathPreserveBoot, pathReservation) {
		config.PlacementConfigs = a.placements(spec, live.PlacementConfigs, changes)
	}
	if changes(pathPodNetwork) {
		config.NodePoolPodNetworkOptionDetails = podNetwork(spec)
	}
	if config.Size == nil && config.PlacementConfigs == nil && config.NodePoolPodNetworkOptionDetails == nil {
		return nil
	}
	return &config
}

// placements returns one entry for each zone. A zone that is already in use
// keeps all that is not being changed: a different subnet or fault domain would
// make OKE replace its nodes.
func (a *Adapter) placements(spec *pb.NodePool, live []ce.NodePoolPlacementConfigDetails, changes fieldSet) []ce.NodePoolPlacementConfigDetails {
	zones := spec.GetAllocation().GetZones()
	var placements []ce.NodePoolPlacementConfigDetails
	for _, p := range live {
		if slices.Contains(zones, val(p.AvailabilityDomain)) {
			placements = append(placements, placement(spec, p, changes))
		}
	}
	for _, zone := range zones {
		if !slices.ContainsFunc(live, func(p ce.NodePoolPlacementConfigDetails) bool { return val(p.AvailabilityDomain) == zone }) {
			p := ce.NodePoolPlacementConfigDetails{AvailabilityDomain: &zone, SubnetId: new(a.cfg.GetSubnets()[zone])}
			placements = append(placements, placement(spec, p, everyField))
		}
	}
	return placements
}

func placement(spec *pb.NodePool, p ce.NodePoolPlacementConfigDetails, changes fieldSet) ce.NodePoolPlacementConfigDetails {
	allocation := spec.GetAllocation()
	if changes(pathFaultDomains) {
		p.FaultDomains = spec.GetOke().GetFaultDomains()
	}
	if len(p.FaultDomains) == 0 {
		p.FaultDomains = nil
	}
	if changes(pathCapacityType, pathPreserveBoot) {
		p.PreemptibleNodeConfig = nil
		if allocation.GetCapacityType() == pb.Allocation_SPOT {
			action := ce.TerminatePreemptionAction{IsPreserveBootVolume: new(spec.GetOke().GetPreserveBootVolume())}
			p.PreemptibleNodeConfig = &ce.PreemptibleNodeConfigDetails{PreemptionAction: action}
		}
	}
	if changes(pathReservation) {
		names, i := allocation.GetReservation().GetNames(), slices.Index(allocation.GetZones(), val(p.AvailabilityDomain))
		switch {
		case i < len(names):
			p.CapacityReservationId = &names[i]
		case allocation.GetReservation().GetType() == pb.Reservation_NO_RESERVATION:
			p.CapacityReservationId = new("")
		default:
			p.CapacityReservationId = nil
		}
	}
	return p
}

func shapeConfig(shape *pb.Shape) *ce.NodeShapeConfig {
	if !flexible(shapeName(shape)) {
		return nil
	}
	return &ce.NodeShapeConfig{Ocpus: new(ocpusOf(shape)), MemoryInGBs: new(float32(shape.GetMemoryGib()))}
}

func nodeSource(spec *pb.NodePool) ce.NodeSourceViaImageDetails {
	return ce.NodeSourceViaImageDetails{
		ImageId:             new(spec.GetImage().GetId()),
		BootVolumeSizeInGBs: unlessZero(int64(spec.GetBootDisk().GetSizeGib())),
	}
}

// nodeLabels is never nil, since only an empty list clears them.
func nodeLabels(spec *pb.NodePool) []ce.KeyValue {
	labels := []ce.KeyValue{}
	for _, key := range slices.Sorted(maps.Keys(spec.GetLabels())) {
		labels = append(labels, ce.KeyValue{Key: &key, Value: new(spec.GetLabels()[key])})
	}
	return labels
}

func podNetwork(spec *pb.NodePool) ce.NodePoolPodNetworkOptionDetails {
	network := spec.GetOke().GetPodNetwork()
	if network == nil {
		return ce.FlannelOverlayNodePoolPodNetworkOptionDetails{}
	}
	return ce.OciVcnIpNativeNodePoolPodNetworkOptionDetails{
		PodSubnetIds:   network.GetSubnetIds(),
		PodNsgIds:      append([]string{}, network.GetNsgIds()...),
		MaxPodsPerNode: new(int(network.GetMaxPodsPerNode())),
	}
}

func evictionSettings(spec *pb.NodePool, settings ce.NodeEvictionNodePoolSettings) *ce.NodeEvictionNodePoolSettings {
	eviction := spec.GetOke().GetEviction()
	grace := defaultGrace
	if eviction.GetGraceDuration() != nil {
		grace = eviction.GetGraceDuration().AsDuration()
	}
	settings.EvictionGraceDuration = new(fmt.Sprintf("PT%dM", grace/time.Minute))
	settings.IsForceDeleteAfterGraceDuration = new(eviction.GetForceDelete())
	return &settings
}

// cyclingDetails keeps both limits within the pool's size, as OKE demands.
func cyclingDetails(upgrade *pb.Upgrade, size int32) *ce.NodePoolCyclingDetails {
	limit := func(n int32) *string { return new(strconv.Itoa(int(min(n, max(size, 1))))) }
	return &ce.NodePoolCyclingDetails{
		IsNodeCyclingEnabled: new(true),
		MaximumSurge:         limit(upgrade.GetMaxSurge()),
		MaximumUnavailable:   limit(upgrade.GetMaxUnavailable()),
		CycleModes:           []ce.CycleModeEnum{ce.CycleModeInstanceReplace},
	}
}
