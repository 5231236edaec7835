package oke

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	atPodNetwork = "nodeConfigDetails.nodePoolPodNetworkOptionDetails"
	atEviction   = "nodeEvictionNodePoolSettings"
	atCycling    = "nodePoolCyclingDetails"
)

// nodePoolParts says which parts of a node pool hold which fields. OKE replaces
// each of them whole.
var nodePoolParts = map[string][]string{
	"nodeShape":         {pathShape},
	"nodeShapeConfig":   {pathShape},
	"kubernetesVersion": {pathVersion},
	"nodeSourceDetails": {pathImage, pathBootSize},
	"initialNodeLabels": {pathLabels},
	atEviction:          {pathEviction},
	atNodePlacements:    placementPaths,
	atPodNetwork:        {pathPodNetwork},
}

// editNodePool writes the changed fields of a spec into a node pool's settings,
// but for its tags and its count.
func (a *Adapter) editNodePool(ctx context.Context, pool object, want *state.Resolution, changes fieldSet) error {
	spec := want.GetSpec()
	if shape := spec.GetShape(); changes(pathShape) {
		pool["nodeShape"] = shapeName(shape)
		editShapeConfig(pool, "nodeShapeConfig", shape)
	}
	if changes(pathVersion) {
		pool["kubernetesVersion"] = spec.GetKubernetesVersion()
	}
	if changes(pathImage, pathBootSize) || pool["nodeSourceDetails"] == nil { // An old pool has only nodeImageId.
		editSource(pool.child("nodeSourceDetails"), "IMAGE", spec)
	}
	if changes(pathLabels) {
		var labels []object
		for _, key := range slices.Sorted(maps.Keys(spec.GetLabels())) {
			labels = append(labels, object{"key": key, "value": spec.GetLabels()[key]})
		}
		pool.set("initialNodeLabels", labels)
	}
	if eviction := spec.GetOke().GetEviction(); changes(pathEviction) {
		pool.set(atEviction+".evictionGraceDuration", fmt.Sprintf("PT%dM", graceOf(eviction)/time.Minute))
		pool.set(atEviction+".isForceDeleteAfterGraceDuration", eviction.GetForceDelete())
	}
	if changes(pathPodNetwork) {
		editPodNetwork(pool, spec.GetOke().GetPodNetwork())
	}
	if err := a.editPlacements(ctx, pool, spec, changes); err != nil {
		return err
	}
	metadata := pool.textMap("nodeMetadata")
	if changes(stampPaths...) {
		metadata[metaStamp] = stampOf(spec)
	}
	// OKE's default boot script does not join an Ubuntu node.
	needsScript := changes(pathImage) && want.GetImage().GetOs().GetFamily() == ubuntu && metadata[metaUserData] == ""
	if changes(pathTaints) || needsScript {
		if err := writeTaints(metadata, spec.GetTaints()); err != nil {
			return err
		}
	}
	pool.set("nodeMetadata", metadata)
	return nil
}

// nodePoolUpdate holds the parts of the live pool that the step changes, and no other.
func (a *Adapter) nodePoolUpdate(ctx context.Context, run *adapters.Run, live nodePoolReply) (object, error) {
	spec, changes := run.Want.GetSpec(), fieldsOf(run.Step)
	if live.NodeConfigDetails == nil && (changes(placementPaths...) || changes(pathDesired, pathPodNetwork)) {
		return nil, adapters.Errorf(adapters.Refused, "the pool is sized by the deprecated quantityPerSubnet; give it a placement configuration in OKE first")
	}
	pool, err := nodePoolSettings(live)
	if err != nil {
		return nil, err
	}
	if err := a.editNodePool(ctx, pool, run.Want, changes); err != nil {
		return nil, err
	}
	update := object{}
	for part, paths := range nodePoolParts {
		if changes(paths...) {
			pool.move(part, update, part)
		}
	}
	if !maps.Equal(pool.textMap("nodeMetadata"), live.NodeMetadata) {
		update["nodeMetadata"] = pool["nodeMetadata"]
	}
	if changes(pathTags, pathProtection) {
		update.set("freeformTags", editTags(live.FreeformTags, spec, changes))
	}
	if changes(pathDesired) {
		update.set("nodeConfigDetails.size", spec.GetSize().GetDesired())
	}
	return update, nil
}

// editShapeConfig always sends the memory, whose default depends on the baseline.
func editShapeConfig(parent object, key string, shape *pb.Shape) {
	if !flexible(shapeName(shape)) {
		parent.drop(key)
		return
	}
	config := parent.child(key)
	config["ocpus"], config["memoryInGBs"] = ocpusOf(shape), float32(shape.GetMemoryGib())
	config.drop("vcpus") // It is another way to say ocpus.
}

func editSource(source object, sourceType string, spec *pb.NodePool) {
	source["sourceType"], source["imageId"] = sourceType, spec.GetImage().GetId()
	source.setIf(spec.GetBootDisk().GetSizeGib() != 0, "bootVolumeSizeInGBs", spec.GetBootDisk().GetSizeGib())
}

func editPodNetwork(pool object, network *pb.OkeOptions_PodNetwork) {
	if network == nil {
		pool.set(atPodNetwork, object{"cniType": "FLANNEL_OVERLAY"})
		return
	}
	pods := pool.child(atPodNetwork)
	pods["cniType"], pods["maxPodsPerNode"] = "OCI_VCN_IP_NATIVE", network.GetMaxPodsPerNode()
	pods.set("podSubnetIds", network.GetSubnetIds())
	pods.set("podNsgIds", network.GetNsgIds())
}

func graceOf(eviction *pb.OkeOptions_Eviction) time.Duration {
	if eviction.GetGraceDuration() == nil {
		return defaultGrace
	}
	return eviction.GetGraceDuration().AsDuration()
}
