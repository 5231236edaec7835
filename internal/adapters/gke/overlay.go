package gke

import (
	"slices"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	rolloutPath = "upgradeSettings.blueGreenSettings.standardRolloutPolicy"
	heedsPath   = "nodeDrainConfig.respectPdbDuringNodePoolDeletion"
)

// carriers says which paths of a NodePool carry which fields of a spec. They are
// as narrow as can be, so that a change leaves their neighbours alone.
var carriers = []struct{ fields, paths []string }{
	{[]string{"shape.machineTypes"}, []string{"config.machineType"}},
	{[]string{"image"}, []string{"config.imageType", "config.nodeImageConfig"}},
	{[]string{"allocation.capacityType", "gke.preemptible"}, []string{"config.spot", "config.preemptible"}},
	{[]string{"allocation.zones"}, []string{"locations"}},
	{[]string{"allocation.reservation", "gke.reservationKey"}, []string{"config.reservationAffinity"}},
	{editAutoscaling.paths, []string{
		"autoscaling.enabled", "autoscaling.locationPolicy", "autoscaling.minNodeCount", "autoscaling.maxNodeCount",
		"autoscaling.totalMinNodeCount", "autoscaling.totalMaxNodeCount",
	}},
	{[]string{"kubernetesVersion"}, []string{"version"}},
	{editLabels.paths, []string{"config.labels"}},
	{[]string{"tags"}, []string{"config.resourceLabels"}},
	{[]string{"bootDisk.sizeGib"}, []string{"config.diskSizeGb"}},
	{[]string{"bootDisk.type"}, []string{"config.diskType"}},
	// A move to or from blue-green sets or clears the surge numbers too.
	{[]string{"upgrade"}, []string{"upgradeSettings.strategy", "upgradeSettings.maxSurge", "upgradeSettings.maxUnavailable", "upgradeSettings.blueGreenSettings"}},
	{[]string{"gke.blueGreen.poolSoakDuration"}, []string{"upgradeSettings.blueGreenSettings.nodePoolSoakDuration"}},
	{[]string{"gke.blueGreen.batchNodeCount", "gke.blueGreen.batchPercent", "gke.blueGreen.batchSoakDuration"}, []string{
		rolloutPath + ".batchNodeCount", rolloutPath + ".batchPercentage", rolloutPath + ".batchSoakDuration",
		"upgradeSettings.blueGreenSettings.autoscaledRolloutPolicy",
	}},
	{[]string{"gke.autoRepair"}, []string{"management.autoRepair"}},
	{[]string{"gke.autoUpgrade"}, []string{"management.autoUpgrade"}},
	{[]string{"gke.queuedProvisioning"}, []string{"queuedProvisioning.enabled"}},
	{[]string{"gke.resourceManagerTags"}, []string{"config.resourceManagerTags.tags"}},
	{[]string{"gke.sandbox"}, []string{"config.sandboxConfig"}},
	{[]string{"gke.nodeGroup"}, []string{"config.nodeGroup"}},
	{[]string{"gke.oauthScopes"}, []string{"config.oauthScopes"}},
	{[]string{"gke.serviceAccount"}, []string{"config.serviceAccount"}},
}

// modelled returns a NodePool with only what a spec says.
func modelled(ref adapters.Ref, want *state.Resolution) (object, error) {
	raw, err := protojson.Marshal(newPool(ref, want))
	if err != nil {
		return nil, err
	}
	return parseObject(raw)
}

// overlay lays a change's fields over a pool's settings, in place. It takes their
// values from wanted, which modelled made.
func overlay(settings, wanted object, change *adapters.Change) {
	for _, carrier := range carriers {
		if len(change.Changed(carrier.fields...)) > 0 {
			for _, path := range carrier.paths {
				setAt(settings, path, valueAt(wanted, path))
			}
		}
	}
	if len(change.Changed("taints")) > 0 {
		overlayTaints(settings, wanted)
	}
	if len(change.Changed("shape", "gke.gpuDriverVersion")) > 0 {
		overlayGPUs(settings, wanted, len(change.Changed("gke.gpuDriverVersion")) > 0)
	}
}

// overlayTaints keeps a taint that looks like one of GKE's, and so is in no spec,
// but that someone else put on the pool.
func overlayTaints(settings, wanted object) {
	taints, _ := valueAt(wanted, "config.taints").([]any)
	hadGPU := valueAt(settings, "config.accelerators") != nil
	for _, old := range objectsAt(settings, "config.taints") {
		overruled := slices.ContainsFunc(objectsAt(wanted, "config.taints"), func(t object) bool {
			return t["key"] == old["key"] && t["effect"] == old["effect"]
		})
		if serverTaint(taintOf(old), hadGPU) && !overruled {
			taints = append(taints, old)
		}
	}
	setAt(settings, "config.taints", nil)
	if len(taints) > 0 {
		setAt(settings, "config.taints", taints)
	}
}

// overlayGPUs keeps what else is set on the GPUs, such as time-sharing.
func overlayGPUs(settings, wanted object, newDriver bool) {
	const path, driver = "config.accelerators", "gpuDriverInstallationConfig.gpuDriverVersion"
	had, want := objectsAt(settings, path), objectsAt(wanted, path)
	if len(had) == 0 || len(want) == 0 {
		setAt(settings, path, valueAt(wanted, path))
		return
	}
	had[0]["acceleratorType"], had[0]["acceleratorCount"] = want[0]["acceleratorType"], want[0]["acceleratorCount"]
	if newDriver {
		setAt(had[0], driver, valueAt(want[0], driver))
	}
}
