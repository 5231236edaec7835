package oke

import (
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// The paths that Complete, Steps and the requests refer to.
const (
	pathShape        = "shape"
	pathBaseline     = "shape.cpuBaseline"
	pathImage        = "image"
	pathCapacityType = "allocation.capacityType"
	pathZones        = "allocation.zones"
	pathReservation  = "allocation.reservation"
	pathDesired      = "size.desired"
	pathVersion      = "kubernetesVersion"
	pathLabels       = "labels"
	pathTaints       = "taints"
	pathTags         = "tags"
	pathProtection   = "deletionProtection"
	pathBootSize     = "bootDisk.sizeGib"
	pathFaultDomains = "oke.faultDomains"
	pathPodNetwork   = "oke.podNetwork"
	pathEviction     = "oke.eviction"
	pathPreserveBoot = "oke.preserveBootVolume"
)

// maxNameLength is OKE's limit on a node pool's name.
const maxNameLength = 32

// Traits returns what is fixed about OKE and the cluster.
func (a *Adapter) Traits() *adapters.Traits { return a.traits }

func newTraits(cfg *configpb.Oke) *adapters.Traits {
	const (
		none      = pb.Change_NONE
		newNodes  = pb.Change_NEW_NODES_ONLY
		recreates = pb.Change_RECREATES_NODES
	)
	orders := []string{"PRIORITY", "LOWEST_PRICE"}
	return &adapters.Traits{
		Provider:        "oke",
		Region:          cfg.GetRegion(),
		ClusterID:       cfg.GetClusterId(),
		MaxMachineTypes: 1,
		MarksProtection: true,
		MaxNameLength:   maxNameLength,
		DefaultImages:   []*pb.ImageSelector{{Selector: &pb.ImageSelector_Os{Os: &pb.Os{Family: oracleLinux}}}},
		Fields: []adapters.Field{
			{Path: "shape.vcpus", Disruption: newNodes, Note: "`nodeShapeConfig.ocpus` of a Flex shape: two vCPUs to an OCPU, but one on A1"},
			{Path: "shape.memoryGib", Disruption: newNodes, Note: "`nodeShapeConfig.memoryInGBs` of a Flex shape"},
			{Path: "shape.architecture", Disruption: newNodes, Note: "Picks the shape and the image"},
			{Path: "shape.gpu", Disruption: newNodes, Note: "Picks a GPU shape, and an image with the driver"},
			{Path: "shape.machineTypes", Disruption: newNodes, Note: "`nodeShape`; a pool has one"},
			{Path: pathBaseline, Disruption: pb.Change_REPLACES_POOL, Note: "Below 1/1, `baselineOcpuUtilization` of an instance pool. Needs an enhanced cluster; not with spot, a reservation or `oke.eviction`"},
			{Path: pathImage, Disruption: newNodes, Note: "`nodeSourceDetails.imageId`. `os` and `name` find OKE images and golden ones; others need `id`"},
			{Path: pathCapacityType, Values: []string{"ON_DEMAND", "SPOT"}, Disruption: newNodes, Note: "`preemptibleNodeConfig` in every placement"},
			{Path: "allocation.fallBackToOnDemand", Disruption: none, Note: "nodepoold tries a sold-out create again on demand"},
			{Path: "allocation.order", Values: orders, Disruption: none, Note: "nodepoold picks the shape; prices come from the config"},
			{Path: "allocation.spotOrder", Values: orders, Disruption: none, Note: "As `allocation.order`"},
			{Path: "allocation.zonePolicy", Values: []string{"BALANCED"}, Disruption: none, Note: "OCI spreads nodes evenly"},
			{Path: pathZones, Disruption: recreates, Note: "One of `placementConfigs` for each availability domain"},
			{Path: pathReservation, Disruption: newNodes, Note: "`capacityReservationId`: one OCID for each zone, empty for none, or left out for the domain's default reservation. Not with spot"},
			{Path: pathDesired, Disruption: none, Note: "`nodeConfigDetails.size`"},
			{Path: "size.min", Disruption: none, Note: "Enforced by nodepoold"},
			{Path: "size.max", Disruption: none, Note: "Enforced by nodepoold"},
			{Path: "size.mode", Values: []string{"FIXED", "EXTERNAL"}, Disruption: none, Note: "Use `EXTERNAL` with the Cluster Autoscaler"},
			{Path: pathVersion, Disruption: newNodes, Note: "`kubernetesVersion`; up to three minor versions behind the control plane"},
			{Path: pathLabels, Disruption: newNodes, Note: "`initialNodeLabels`"},
			{Path: pathTaints, Disruption: newNodes, Note: "A kubelet argument in `nodeMetadata`: `user_data` and `kubelet-extra-args`"},
			{Path: pathTags, Disruption: none, Note: "`freeformTags` of the pool, not of its nodes; at most 9, or 8 if burstable"},
			{Path: pathBootSize, Disruption: newNodes, Note: "`nodeSourceDetails.bootVolumeSizeInGBs`; 50 to 32768"},
			{Path: "upgrade", Disruption: none, Note: "Bounds a roll: `nodePoolCyclingDetails` where OKE cycles the nodes"},
			{Path: pathProtection, Disruption: none, Note: "Kept in the `nodepoold` tag, and enforced by nodepoold"},
			{Path: pathFaultDomains, Disruption: recreates, Note: "`faultDomains` in every placement"},
			{Path: pathPodNetwork, Disruption: newNodes, Note: "`nodePoolPodNetworkOptionDetails`; needs a cluster with VCN-native pods"},
			{Path: pathEviction, Disruption: none, Note: "`nodeEvictionNodePoolSettings`"},
			{Path: pathPreserveBoot, Disruption: newNodes, Note: "`isPreserveBootVolume` of the preemption action; needs spot"},
		},
	}
}
