package ess

import (
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

func newTraits(cfg *configpb.Ess) *adapters.Traits {
	const none, newNodes = pb.Change_NONE, pb.Change_NEW_NODES_ONLY
	orders := []string{"PRIORITY", "LOWEST_PRICE"}
	return &adapters.Traits{
		Provider:        "ess",
		Region:          cfg.GetRegion(),
		ClusterID:       cfg.GetClusterId(),
		MaxMachineTypes: 10,
		MaxNameLength:   64,
		DefaultImages:   []*pb.ImageSelector{{Selector: &pb.ImageSelector_Os{Os: &pb.Os{Family: "alinux"}}}},
		Fields: []adapters.Field{
			{Path: "shape.vcpus", Disruption: newNodes, Note: "Selects the `InstanceTypes`."},
			{Path: "shape.memoryGib", Disruption: newNodes, Note: "Selects the `InstanceTypes`."},
			{Path: "shape.architecture", Disruption: newNodes, Note: "Selects the `InstanceTypes` and the image."},
			{Path: "shape.gpu", Disruption: newNodes, Note: "Selects the `InstanceTypes`. The driver comes from the image or the join template."},
			{Path: "shape.cpuBaseline", Disruption: newNodes, Note: "Selects t5 and t6 types that sustain at least this share."},
			{Path: "shape.machineTypes", Disruption: newNodes, Note: "`InstanceTypes`, at most 10."},
			{Path: "image", Disruption: newNodes, Note: "`ImageId`."},
			{Path: "allocation.capacityType", Disruption: newNodes, Note: "`SpotStrategy`, and the group's on-demand share."},
			{Path: "allocation.onDemandBase", Disruption: newNodes, Note: "`OnDemandBaseCapacity`."},
			{Path: "allocation.onDemandPercent", Disruption: newNodes, Note: "`OnDemandPercentageAboveBaseCapacity`."},
			{Path: "allocation.fallBackToOnDemand", Disruption: newNodes, Note: "`CompensateWithOnDemand`."},
			{Path: "allocation.maxSpotPrice", Disruption: newNodes, Note: "`SpotPriceLimit` of every type, in the cluster's `currency`."},
			{Path: "allocation.order", Values: orders, Disruption: newNodes, Note: "`MultiAZPolicy` and `AllocationStrategy`. `LOWEST_PRICE` does not go with `ORDERED` zones."},
			{Path: "allocation.spotOrder", Values: orders, Disruption: newNodes, Note: "`MultiAZPolicy` and `SpotAllocationStrategy`. `LOWEST_PRICE` does not go with `ORDERED` zones."},
			{Path: "allocation.zonePolicy", Disruption: newNodes, Note: "`MultiAZPolicy` and `AzBalance`."},
			{Path: "allocation.zones", Disruption: newNodes, Note: "`VSwitchIds`: the cluster's `subnets` in these zones."},
			{Path: "allocation.reservation", Disruption: newNodes, Note: "`PrivatePoolOptions`, for on-demand nodes. At most one name. Default: no private pool."},
			{Path: "size.desired", Disruption: none, Note: "`DesiredCapacity`."},
			{Path: "size.min", Disruption: none, Note: "`MinSize`. Default 0."},
			{Path: "size.max", Disruption: none, Note: "`MaxSize`. Default: the cluster's `groupSizeQuota`."},
			{Path: "size.mode", Values: []string{"FIXED", "EXTERNAL"}, Disruption: none, Note: "Kept by nodepoold."},
			{Path: "labels", Disruption: newNodes, Note: "`UserData`. Refused unless the join template prints `.Labels`."},
			{Path: "taints", Disruption: newNodes, Note: "`UserData`. Refused unless the join template prints `.Taints`."},
			{Path: "tags", Disruption: none, Note: "The group's tags, at most 17, which instances get when they launch."},
			{Path: "bootDisk.sizeGib", Disruption: newNodes, Note: "`SystemDisk.Size`, 20 to 500. Default: 40, or the image's size if larger."},
			{Path: "bootDisk.type", Disruption: newNodes, Note: "`SystemDisk.Category`. Default: `cloud_essd`, or `cloud_efficiency` where that cannot be had."},
			{Path: "upgrade", Disruption: none, Note: "Kept by nodepoold, which replaces the nodes itself."},
			{Path: "deletionProtection", Disruption: none, Note: "`GroupDeletionProtection`."},
			{Path: "ess.spotInstancePools", Disruption: newNodes, Note: "`SpotInstancePools`. Needs spot ordered by `LOWEST_PRICE`."},
			{Path: "ess.spotInstanceRemedy", Disruption: none, Note: "`SpotInstanceRemedy`. Needs spot."},
			{Path: "ess.creditMode", Disruption: newNodes, Note: "`CreditSpecification`. Needs a t5 or t6 type."},
		},
	}
}
