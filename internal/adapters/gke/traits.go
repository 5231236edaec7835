package gke

import (
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

const (
	inPlace   = pb.Change_NONE
	recreates = pb.Change_RECREATES_NODES
	replaces  = pb.Change_REPLACES_POOL
)

var orders = []string{"PRIORITY", "LOWEST_PRICE"}

var capabilities = []adapters.Field{
	{Path: "shape", Disruption: recreates, Note: "`config.machineType`: one predefined type, or a custom one cut to size. Another architecture needs a new pool."},
	{Path: "shape.gpu", Disruption: recreates, Note: "`config.accelerators`: built in (A and G series) or attached (N1). Removing GPUs, or changing built-in ones, needs a new pool."},
	{Path: "shape.cpuBaseline", Disruption: recreates, Note: "Allows the shared-core E2 types."},
	{Path: "image", Disruption: recreates, Note: "`config.imageType`, by `os.family` (`cos`, `ubuntu`, `windows`) or by `name`. No `id` and no `os.version`: the build follows the node version."},
	{Path: "allocation.capacityType", Values: []string{"ON_DEMAND", "SPOT"}, Disruption: replaces, Note: "`config.spot`."},
	{Path: "allocation.fallBackToOnDemand", Disruption: inPlace, Note: "By nodepoold, when it creates the pool."},
	{Path: "allocation.order", Values: orders, Disruption: inPlace, Note: "By nodepoold, when it picks the machine type."},
	{Path: "allocation.spotOrder", Values: orders, Disruption: inPlace, Note: "By nodepoold, when it picks the machine type."},
	{Path: "allocation.zonePolicy", Values: []string{"BALANCED", "ANY"}, Disruption: inPlace, Note: "`autoscaling.locationPolicy`. `ANY` needs `AUTOSCALED`."},
	{Path: "allocation.zones", Disruption: recreates, Note: "`locations`."},
	{Path: "allocation.reservation", Disruption: replaces, Note: "`config.reservationAffinity`. Spot nodes use no reservation."},
	{Path: "size.desired", Disruption: inPlace, Note: "`initialNodeCount` and `setSize`, or the size of each zone's instance group."},
	{Path: "size.min", Disruption: inPlace, Note: "`autoscaling.totalMinNodeCount` with `AUTOSCALED`; otherwise enforced by nodepoold."},
	{Path: "size.max", Disruption: inPlace, Note: "`autoscaling.totalMaxNodeCount` with `AUTOSCALED`; otherwise enforced by nodepoold."},
	{Path: "size.mode", Values: []string{"FIXED", "AUTOSCALED", "EXTERNAL"}, Disruption: inPlace, Note: "`autoscaling.enabled`."},
	{Path: "kubernetesVersion", Disruption: recreates, CloudDefault: true, Note: "`version`: no newer than the control plane, and with auto-upgrade at most one minor version older."},
	{Path: "labels", Disruption: inPlace, Note: "`config.labels`; 1,024 characters in all."},
	{Path: "taints", Disruption: inPlace, Note: "`config.taints`, without those that GKE adds."},
	{Path: "tags", Disruption: recreates, Note: "`config.resourceLabels`: lower-case letters, digits, `_` and `-`."},
	{Path: "bootDisk.sizeGib", Disruption: recreates, Note: "`config.diskSizeGb`: at least 12, default 100."},
	{Path: "bootDisk.type", Disruption: recreates, Note: "`config.diskType`. Default `pd-balanced`, or `hyperdisk-balanced` on series that take nothing else."},
	{Path: "upgrade", Disruption: inPlace, Note: "`upgradeSettings` with `SURGE`; at most 20 nodes at once."},
	{Path: "deletionProtection", Disruption: inPlace, Note: "Enforced by nodepoold, and kept as the node label `nodepoold/protected`."},
	{Path: "gke.preemptible", Disruption: replaces, Note: "`config.preemptible` in place of `config.spot`; needs `SPOT`."},
	{Path: "gke.queuedProvisioning", Disruption: replaces, Note: "`queuedProvisioning.enabled`; needs `AUTOSCALED` from 0 nodes, on demand, with no reservation."},
	{Path: "gke.perZoneLimits", Disruption: inPlace, Note: "`autoscaling.minNodeCount` and `maxNodeCount`; not with `size.min` or `size.max`."},
	{Path: "gke.blueGreen", Disruption: inPlace, Note: "`upgradeSettings` with `BLUE_GREEN`; not with `upgrade`. Default batch: one node."},
	{Path: "gke.autoRepair", Disruption: inPlace, Note: "`management.autoRepair`."},
	{Path: "gke.autoUpgrade", Disruption: inPlace, Note: "`management.autoUpgrade`; must stay on in a release channel."},
	{Path: "gke.resourceManagerTags", Disruption: inPlace, Note: "`config.resourceManagerTags`."},
	{Path: "gke.sandbox", Disruption: replaces, Note: "`config.sandboxConfig`; needs `cos`, and no shared-core type."},
	{Path: "gke.nodeGroup", Disruption: replaces, Note: "`config.nodeGroup`; not with spot, a specific reservation or a shared-core type."},
	{Path: "gke.oauthScopes", Disruption: replaces, Note: "`config.oauthScopes`. GKE may add its logging and monitoring scopes."},
	{Path: "gke.serviceAccount", Disruption: replaces, Note: "`config.serviceAccount`."},
	{Path: "gke.gpuDriverVersion", Disruption: recreates, Note: "`gpuDriverInstallationConfig` of the accelerators; `LATEST` needs `cos`."},
	{Path: "gke.reservationKey", Disruption: replaces, Note: "`config.reservationAffinity.key`; needs `SPECIFIC_RESERVATION`."},
}

func newTraits(cfg *configpb.Gke) *adapters.Traits {
	return &adapters.Traits{
		Provider:        "gke",
		Region:          cfg.GetLocation(),
		ClusterID:       cfg.GetClusterId(),
		Fields:          capabilities,
		MaxMachineTypes: 1,
		DefaultImages:   []*pb.ImageSelector{{Selector: &pb.ImageSelector_Os{Os: &pb.Os{Family: "cos"}}}},
		ImagesByName:    true,
		NoImageIDs:      true,
		CountsPerZone:   true,
		MarksProtection: true,
		ZoneLimit:       zoneLimit,
		MaxNameLength:   39,
	}
}

func zoneLimit(spec *pb.NodePool) (most int32, has bool) {
	limits := spec.GetGke().GetPerZoneLimits()
	return limits.GetMax(), limits != nil
}

// Traits returns what is fixed about GKE and the cluster.
func (a *Adapter) Traits() *adapters.Traits { return a.traits }
