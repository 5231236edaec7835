package gke

import (
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// nodeMarks goes by the pool's settings, since a spec does not say whether the Arm taint is off.
func nodeMarks(native *state.Native) (_ adapters.NodeMarks, known bool) {
	pool := &containerpb.NodePool{}
	if lenient.Unmarshal(native.GetBlueprint().GetSettings(), pool) != nil {
		return adapters.NodeMarks{}, false
	}
	const google = "cloud.google.com/"
	config := pool.GetConfig()
	labels := map[string]string{google + "gke-nodepool": native.GetName(), google + "machine-family": seriesOf(config.GetMachineType())}
	switch {
	case config.GetSpot():
		labels[google+"gke-spot"], labels[google+"gke-provisioning"] = "true", "spot"
	case config.GetPreemptible():
		labels[google+"gke-preemptible"], labels[google+"gke-provisioning"] = "true", "preemptible"
	}
	if gpus := config.GetAccelerators(); len(gpus) > 0 {
		labels[google+"gke-accelerator"] = gpus[0].GetAcceleratorType()
	}
	var taints []*pb.Taint
	for _, key := range slices.Sorted(maps.Keys(serverTaints)) {
		if !addsTaint(pool, key) {
			continue
		}
		taints = append(taints, &pb.Taint{Key: key, Value: serverTaints[key], Effect: pb.Taint_NO_SCHEDULE})
		if serverLabel(key) {
			labels[key] = serverTaints[key]
		}
	}
	if isWindows(native.GetResolution().GetSpec()) {
		labels["kubernetes.io/os"] = "windows"
	}
	return adapters.NodeMarks{Labels: labels, Taints: taints}, true
}
