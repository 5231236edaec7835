package gke

import (
	"cmp"
	"maps"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// newPool returns the pool that a spec describes.
func newPool(ref adapters.Ref, want *state.Resolution) *containerpb.NodePool {
	spec := want.GetSpec()
	pool := &containerpb.NodePool{
		Name:             ref.NativeName,
		Config:           nodeConfig(ref.Marker, want),
		InitialNodeCount: startCount(spec),
		Locations:        spec.GetAllocation().GetZones(),
		Version:          spec.GetKubernetesVersion(),
		Management:       management(spec),
		UpgradeSettings:  upgradeSettings(spec),
		NodeDrainConfig:  &containerpb.NodePool_NodeDrainConfig{RespectPdbDuringNodePoolDeletion: new(true)},
	}
	if isAutoscaled(spec) {
		pool.Autoscaling = autoscaling(spec)
	}
	if spec.GetGke().GetQueuedProvisioning() {
		pool.QueuedProvisioning = &containerpb.NodePool_QueuedProvisioning{Enabled: true}
	}
	return pool
}

func nodeConfig(marker adapters.Marker, want *state.Resolution) *containerpb.NodeConfig {
	spec, options := want.GetSpec(), want.GetSpec().GetGke()
	config := &containerpb.NodeConfig{
		MachineType:         typeName(spec),
		Accelerators:        accelerators(want),
		ImageType:           spec.GetImage().GetName(),
		DiskSizeGb:          spec.GetBootDisk().GetSizeGib(),
		DiskType:            spec.GetBootDisk().GetType(),
		Spot:                isSpot(spec) && !options.GetPreemptible(),
		Preemptible:         options.GetPreemptible(),
		ReservationAffinity: reservationAffinity(spec),
		Labels:              nodeLabels(spec),
		Taints:              taints(spec),
		ResourceLabels:      spec.GetTags(),
		NodeGroup:           options.GetNodeGroup(),
		OauthScopes:         options.GetOauthScopes(),
		ServiceAccount:      options.GetServiceAccount(),
		// GKE's default for the legacy endpoints is spelled out, so that it does
		// not hang on our sending metadata.
		Metadata: map[string]string{markerUID: marker.UID, markerID: marker.ID, "disable-legacy-endpoints": "true"},
	}
	if scopes := options.GetOauthScopes(); len(scopes) > 0 {
		config.Metadata[markerScopes] = strings.Join(scopes, " ")
	}
	if tags := options.GetResourceManagerTags(); len(tags) > 0 {
		config.ResourceManagerTags = &containerpb.ResourceManagerTags{Tags: tags}
	}
	if options.GetSandbox() == pb.GkeOptions_GVISOR {
		config.SandboxConfig = &containerpb.SandboxConfig{Type: containerpb.SandboxConfig_GVISOR}
	}
	return config
}

// nodeLabels returns a spec's labels, with the mark of deletion protection.
func nodeLabels(spec *pb.NodePool) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, spec.GetLabels())
	if spec.GetDeletionProtection() {
		labels[protectedLabel] = "true"
	}
	return labels
}

// accelerators lists built-in GPUs too, since the driver is set there.
func accelerators(want *state.Resolution) []*containerpb.AcceleratorConfig {
	// A change that clears the GPUs field by field leaves their message behind, empty.
	gpu := want.GetSpec().GetShape().GetGpu()
	if gpu.GetCount() == 0 {
		gpu = machineOf(want).GetGpu()
	}
	if gpu == nil {
		return nil
	}
	config := &containerpb.AcceleratorConfig{}
	driver := containerpb.GPUDriverInstallationConfig_GPUDriverVersion_value[want.GetSpec().GetGke().GetGpuDriverVersion().String()]
	config.AcceleratorType, config.AcceleratorCount = acceleratorOf(gpu.GetModel()), int64(gpu.GetCount())
	config.GpuDriverInstallationConfig = &containerpb.GPUDriverInstallationConfig{
		GpuDriverVersion: new(containerpb.GPUDriverInstallationConfig_GPUDriverVersion(driver)),
	}
	return []*containerpb.AcceleratorConfig{config}
}

func reservationAffinity(spec *pb.NodePool) *containerpb.ReservationAffinity {
	switch reservation := spec.GetAllocation().GetReservation(); reservation.GetType() {
	case pb.Reservation_NO_RESERVATION:
		return &containerpb.ReservationAffinity{ConsumeReservationType: containerpb.ReservationAffinity_NO_RESERVATION}
	case pb.Reservation_ANY_RESERVATION:
		return &containerpb.ReservationAffinity{ConsumeReservationType: containerpb.ReservationAffinity_ANY_RESERVATION}
	case pb.Reservation_SPECIFIC_RESERVATION:
		return &containerpb.ReservationAffinity{
			ConsumeReservationType: containerpb.ReservationAffinity_SPECIFIC_RESERVATION,
			Key:                    cmp.Or(spec.GetGke().GetReservationKey(), defaultReservationKey),
			Values:                 reservation.GetNames(),
		}
	default:
		return nil
	}
}

func taints(spec *pb.NodePool) []*containerpb.NodeTaint {
	var out []*containerpb.NodeTaint
	for _, t := range spec.GetTaints() {
		effect := containerpb.NodeTaint_Effect(containerpb.NodeTaint_Effect_value[t.GetEffect().String()])
		out = append(out, &containerpb.NodeTaint{Key: t.GetKey(), Value: t.GetValue(), Effect: effect})
	}
	return out
}

func autoscaling(spec *pb.NodePool) *containerpb.NodePoolAutoscaling {
	scaling := &containerpb.NodePoolAutoscaling{Enabled: true, LocationPolicy: containerpb.NodePoolAutoscaling_BALANCED}
	if spec.GetAllocation().GetZonePolicy() == pb.Allocation_ANY {
		scaling.LocationPolicy = containerpb.NodePoolAutoscaling_ANY
	}
	if limits := spec.GetGke().GetPerZoneLimits(); limits.GetMax() > 0 {
		scaling.MinNodeCount, scaling.MaxNodeCount = limits.GetMin(), limits.GetMax()
	} else {
		scaling.TotalMinNodeCount, scaling.TotalMaxNodeCount = spec.GetSize().GetMin(), spec.GetSize().GetMax()
	}
	return scaling
}

func management(spec *pb.NodePool) *containerpb.NodeManagement {
	return &containerpb.NodeManagement{AutoRepair: spec.GetGke().GetAutoRepair(), AutoUpgrade: spec.GetGke().GetAutoUpgrade()}
}

func upgradeSettings(spec *pb.NodePool) *containerpb.NodePool_UpgradeSettings {
	// An update that clears blue-green field by field leaves its message behind, empty.
	blueGreen := spec.GetGke().GetBlueGreen()
	if blueGreen.GetBatch() == nil {
		return &containerpb.NodePool_UpgradeSettings{
			Strategy:       new(containerpb.NodePoolUpdateStrategy_SURGE),
			MaxSurge:       spec.GetUpgrade().GetMaxSurge(),
			MaxUnavailable: spec.GetUpgrade().GetMaxUnavailable(),
		}
	}
	policy := &containerpb.BlueGreenSettings_StandardRolloutPolicy{
		UpdateBatchSize:   &containerpb.BlueGreenSettings_StandardRolloutPolicy_BatchNodeCount{BatchNodeCount: blueGreen.GetBatchNodeCount()},
		BatchSoakDuration: blueGreen.GetBatchSoakDuration(),
	}
	if percent := blueGreen.GetBatchPercent(); percent > 0 {
		policy.UpdateBatchSize = &containerpb.BlueGreenSettings_StandardRolloutPolicy_BatchPercentage{BatchPercentage: float32(percent) / 100}
	}
	return &containerpb.NodePool_UpgradeSettings{
		Strategy: new(containerpb.NodePoolUpdateStrategy_BLUE_GREEN),
		BlueGreenSettings: &containerpb.BlueGreenSettings{
			RolloutPolicy:        &containerpb.BlueGreenSettings_StandardRolloutPolicy_{StandardRolloutPolicy: policy},
			NodePoolSoakDuration: blueGreen.GetPoolSoakDuration(),
		},
	}
}
