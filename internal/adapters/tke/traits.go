package tke

import (
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

func newTraits(cfg *configpb.Tke) *adapters.Traits {
	return &adapters.Traits{
		Provider:            "tke",
		Region:              cfg.GetRegion(),
		ClusterID:           cfg.GetClusterId(),
		Fields:              capabilities(),
		MaxMachineTypes:     10,
		UniformMachineTypes: true,
		DefaultImages: []*pb.ImageSelector{
			{Selector: &pb.ImageSelector_Name{Name: "tlinux2.4x86_64"}},
			{Selector: &pb.ImageSelector_Os{Os: &pb.Os{Family: "tencentos"}}},
		},
		ImagesByName:  true,
		MaxNameLength: 25,
	}
}

func capabilities() []adapters.Field {
	const (
		none     = pb.Change_NONE
		newNodes = pb.Change_NEW_NODES_ONLY
		newPool  = pb.Change_REPLACES_POOL

		picksTypes = "Picks the machine types. The first can never change."
	)
	return []adapters.Field{
		{Path: "shape.vcpus", Disruption: newPool, Note: picksTypes},
		{Path: "shape.memoryGib", Disruption: newPool, Note: picksTypes},
		{Path: "shape.architecture", Disruption: newPool, Note: picksTypes},
		{Path: "shape.gpu", Disruption: newPool, Note: picksTypes + " TKE installs its default driver."},
		{Path: "shape.cpuBaseline", Values: []string{"BASELINE_1_1"}, Disruption: none, Note: "CVM has no burstable types."},
		{Path: "shape.machineTypes", Disruption: newNodes, Note: "`InstanceTypes`, all of one size. A change of the first needs a new pool."},
		{Path: "image", Disruption: newNodes, Note: "`NodePoolOs`: a public image's OS name, or an image ID."},
		{Path: "allocation.capacityType", Disruption: newNodes, Note: "`InstanceChargeType` and `InstanceAllocationPolicy`."},
		{Path: "allocation.onDemandBase", Disruption: none, Note: "`BaseCapacity`; at most `size.max`."},
		{Path: "allocation.onDemandPercent", Disruption: none, Note: "`OnDemandPercentageAboveBaseCapacity`."},
		{Path: "allocation.fallBackToOnDemand", Disruption: none, Note: "`CompensateWithBaseInstance`; makes the group `SPOT_MIXED`."},
		{Path: "allocation.maxSpotPrice", Disruption: none, Note: "`MaxPrice`, in the account's currency. Not in a `SPOT_MIXED` group."},
		{Path: "allocation.order", Values: []string{"PRIORITY", "LOWEST_PRICE"}, Disruption: none, Note: "The order of `InstanceTypes`. `LOWEST_PRICE` sorts them by the catalog's prices."},
		{Path: "allocation.spotOrder", Disruption: none, Note: "`SpotAllocationStrategy` in a `SPOT_MIXED` group, which has no `PRIORITY`; otherwise the order of `InstanceTypes`."},
		{Path: "allocation.zonePolicy", Disruption: none, Note: "`MultiZoneSubnetPolicy`: `EQUALITY` for `BALANCED`, `PRIORITY` for `ORDERED` and `ANY`."},
		{Path: "allocation.zones", Disruption: newNodes, Note: "`SubnetIds`: the configured subnets in these zones."},
		{Path: "size.desired", Disruption: none, Note: "`DesiredCapacity`; at most 2000."},
		{Path: "size.min", Disruption: none, Note: "`MinNodesNum`; 0 if unset."},
		{Path: "size.max", Disruption: none, Note: "`MaxNodesNum`; 2000 if unset."},
		{Path: "size.mode", Disruption: none, Note: "`EnableAutoscale` is true for `AUTOSCALED`."},
		{Path: "labels", Disruption: none, Note: "`Labels`. A change reaches running nodes."},
		{Path: "taints", Disruption: none, Note: "`Taints`. A change reaches running nodes."},
		{Path: "tags", Disruption: none, Note: "`Tags`, which new VMs inherit. At most 50, none with an empty value."},
		{Path: "bootDisk.sizeGib", Disruption: newNodes, Note: "`SystemDisk.DiskSize`, 20 to 2048; 50 if unset."},
		{Path: "bootDisk.type", Disruption: newNodes, Note: "`SystemDisk.DiskType`. If unset `CLOUD_PREMIUM`, or where a machine type lacks that and the pool has no data disks, what Auto Scaling picks."},
		{Path: "upgrade", Disruption: none, Note: "Not sent: it paces the rolls that nodepoold runs."},
		{Path: "deletionProtection", Disruption: none, Note: "`DeletionProtection`."},
		{Path: "tke.osType", Disruption: newNodes, Note: "`OsCustomizeType`. Public images only."},
		{Path: "tke.retryPolicy", Disruption: none, Note: "`RetryPolicy`."},
		{Path: "tke.scalingGroupName", Disruption: none, Note: "`AutoScalingGroupName`, unique in the account; `tke-` and the pool's ID if unset."},
		{Path: "tke.nodeConfig.dataDisks", Disruption: newNodes, Note: "`DataDisks` of the launch configuration and, if mounted, of the pool. A change to a mounted disk needs a new pool."},
		{Path: "tke.nodeConfig.bootScript", Disruption: newNodes, Note: "`UserScript`."},
		{Path: "tke.nodeConfig.kubeletArgs", Disruption: newNodes, Note: "`ExtraArgs.Kubelet`."},
	}
}
