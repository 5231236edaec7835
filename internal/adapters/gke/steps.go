package gke

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/fields"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/versions"
)

// GKE's writes.
const (
	actionCreate        = "CreateNodePool"
	actionDelete        = "DeleteNodePool"
	actionUpdate        = "UpdateNodePool"
	actionSetSize       = "SetNodePoolSize"
	actionAutoscaling   = "SetNodePoolAutoscaling"
	actionManagement    = "SetNodePoolManagement"
	actionUpdateCluster = "UpdateCluster"
	actionCancel        = "CancelOperation"
)

// edit is a kind of change that GKE takes in one request.
type edit struct {
	action, purpose string
	paths           []string
	// rolls says that GKE recreates the nodes.
	rolls bool
}

var (
	editUpgrade     = &edit{action: actionUpdate, purpose: "set the upgrade strategy", paths: []string{"upgrade", "gke.blueGreen"}}
	editManagement  = &edit{action: actionManagement, paths: []string{"gke.autoRepair", "gke.autoUpgrade"}}
	editAutoscaling = &edit{action: actionAutoscaling, paths: []string{"size.mode", "size.min", "size.max", "gke.perZoneLimits", "allocation.zonePolicy"}}
	editLabels      = &edit{action: actionUpdate, purpose: "set the node labels", paths: []string{"labels"}}
	editTaints      = &edit{action: actionUpdate, purpose: "set the taints", paths: []string{"taints"}}
	editManagerTags = &edit{action: actionUpdate, purpose: "set the resource manager tags", paths: []string{"gke.resourceManagerTags"}}
	editZones       = &edit{action: actionUpdate, purpose: "set the zones", paths: []string{"allocation.zones"}}
	editSize        = &edit{action: actionSetSize, paths: []string{"size.desired"}}
	editVersion     = &edit{action: actionUpdate, purpose: "recreate the nodes at the new version", paths: []string{"kubernetesVersion"}, rolls: true}
	editImage       = &edit{action: actionUpdate, purpose: "recreate the nodes with the new image", paths: []string{"image"}, rolls: true}
	editMachine     = &edit{action: actionUpdate, purpose: "recreate the nodes with the new machine type or disk", paths: []string{"shape.machineTypes", "bootDisk"}, rolls: true}
	editGPUs        = &edit{action: actionUpdate, purpose: "recreate the nodes with the new GPUs or driver", paths: []string{"shape.gpu", "gke.gpuDriverVersion"}, rolls: true}
	editTags        = &edit{action: actionUpdate, purpose: "recreate the nodes with the new resource labels", paths: []string{"tags"}, rolls: true}

	// The upgrade strategy leads, as it governs the rolls that follow.
	quietEdits   = []*edit{editUpgrade, editManagement, editAutoscaling, editLabels, editTaints, editManagerTags}
	sizeEdits    = []*edit{editZones, editSize}
	rollingEdits = []*edit{editVersion, editImage, editMachine, editGPUs, editTags}
	allEdits     = slices.Concat(quietEdits, sizeEdits, rollingEdits)
)

// editOf returns the edit that carries a field, or nil.
func editOf(field string) *edit {
	for _, e := range allEdits {
		if slices.ContainsFunc(e.paths, func(p string) bool { return fields.Within(field, p) }) {
			return e
		}
	}
	return nil
}

func stepEdit(step *pb.Step) *edit { return editOf(cmp.Or(step.GetFields()...)) }

// Steps returns the writes that carry out a change.
func (a *Adapter) Steps(change *adapters.Change) ([]*pb.Step, error) {
	switch change.Kind {
	case adapters.Create:
		if change.Live != nil {
			return nil, nil
		}
		if err := cmp.Or(checkCount(change), checkVersion(change), checkTaints(change)); err != nil {
			return nil, err
		}
		return []*pb.Step{{Action: actionCreate}}, nil
	case adapters.Update:
		return updateSteps(change)
	case adapters.Delete:
		return []*pb.Step{{Action: actionDelete}}, nil
	case adapters.RemoveNode:
		if change.Replace {
			return []*pb.Step{{Action: actionRecreateInstances}}, nil
		}
		return []*pb.Step{{Action: actionDeleteInstances}}, nil
	default:
		// Only an update that stopped half way leaves nodes outdated. Sending the
		// pool's own version again makes GKE finish it.
		return []*pb.Step{{Action: actionUpdate, Fields: editVersion.paths, Purpose: "recreate the outdated nodes"}}, nil
	}
}

func updateSteps(change *adapters.Change) ([]*pb.Step, error) {
	for _, field := range change.Fields {
		if editOf(field) == nil {
			return nil, problem.Field(problem.ReplaceNotAllowed, field, "GKE fixes this when it creates a pool")
		}
	}
	var steps []*pb.Step
	for _, e := range editOrder(change) {
		changed := change.Changed(e.paths...)
		if len(changed) == 0 {
			continue
		}
		if err := checkEdit(e, change); err != nil {
			return nil, err
		}
		steps = append(steps, &pb.Step{Action: e.action, Fields: changed, Purpose: e.purpose})
	}
	return steps, nil
}

// editOrder keeps each state on the way a valid one, and rolls the pool while
// it is at its smallest.
func editOrder(change *adapters.Change) []*edit {
	live, want := change.Live.Spec, change.Want.GetSpec()
	rolling := rollingEdits
	had := live.GetShape().GetGpu().GetCount()
	// A larger N1 may need the further GPUs, and Ubuntu has no LATEST driver.
	if (had > 0 && want.GetShape().GetGpu().GetCount() > had) ||
		(live.GetGke().GetGpuDriverVersion() == pb.GkeOptions_LATEST && want.GetImage().GetName() != imageCOS) {
		rolling = []*edit{editVersion, editGPUs, editImage, editMachine, editTags}
	}
	order := slices.Concat(quietEdits, sizeEdits, rolling)
	if want.GetSize().GetDesired() > change.Live.Target() {
		order = slices.Concat(quietEdits, rolling, sizeEdits)
	}
	// Auto-upgrade can be turned on only once the nodes are recent enough.
	if enablesAutoUpgrade(change) {
		order = append(slices.DeleteFunc(order, func(e *edit) bool { return e == editManagement }), editManagement)
	}
	return order
}

func enablesAutoUpgrade(change *adapters.Change) bool {
	return change.Want.GetSpec().GetGke().GetAutoUpgrade() && !change.Live.Spec.GetGke().GetAutoUpgrade()
}

func checkEdit(e *edit, change *adapters.Change) error {
	switch e {
	case editSize:
		return checkCount(change)
	case editVersion:
		return checkVersion(change)
	case editManagement:
		if enablesAutoUpgrade(change) {
			return checkVersion(change)
		}
	case editTaints:
		return checkTaints(change)
	case editMachine, editGPUs:
		return checkHardware(change)
	}
	return nil
}

// checkCount holds only for a count that is sent: an autoscaler or a removed
// node may leave a pool at any size.
func checkCount(change *adapters.Change) error {
	const path = "size.desired"
	want := change.Want.GetSpec()
	total, zones := want.GetSize().GetDesired(), zoneCount(want)
	limits := want.GetGke().GetPerZoneLimits()
	switch each := total / zones; {
	case want.GetGke().GetQueuedProvisioning() && (total > 0 || change.Kind == adapters.Update):
		return problem.Clash(problem.InvalidSpec, path, "gke.queuedProvisioning", "a queued pool starts empty, and only ProvisioningRequests size it")
	case total%zones != 0:
		return problem.Clash(problem.InvalidSpec, path, "allocation.zones",
			"GKE puts the same number of nodes in each of the %d zones, so it cannot make %d; ask for %d or %d, or for a number of zones that divides %d",
			zones, total, each*zones, (each+1)*zones, total)
	case each > maxNodesPerZone:
		return problem.Clash(problem.InvalidSpec, path, "allocation.zones", "GKE allows %d nodes per zone, so %d in these zones", maxNodesPerZone, maxNodesPerZone*zones)
	case limits != nil && (each < limits.GetMin() || each > limits.GetMax()):
		return problem.Clash(problem.InvalidSpec, path, "gke.perZoneLimits", "in %d zones they allow %d to %d nodes", zones, limits.GetMin()*zones, limits.GetMax()*zones)
	}
	return nil
}

func zoneCount(spec *pb.NodePool) int32 { return int32(max(1, len(spec.GetAllocation().GetZones()))) }

// checkVersion holds only for a version that is sent: the control plane may
// move on from a pool that exists.
func checkVersion(change *adapters.Change) error {
	want, master := change.Want.GetSpec(), change.Catalog.KubernetesVersion
	if version := want.GetKubernetesVersion(); version != "" && want.GetGke().GetAutoUpgrade() && versions.MinorsBehind(version, master) > 1 {
		return problem.Clash(problem.InvalidSpec, "kubernetesVersion", "gke.autoUpgrade", "with auto-upgrade, nodes may be only one minor version behind the control plane's %s", master)
	}
	return nil
}

// checkTaints refuses a taint that would collide with the one that GKE gives GPU nodes.
func checkTaints(change *adapters.Change) error {
	for _, taint := range change.Want.GetSpec().GetTaints() {
		if taint.GetKey() == gpuTaint && taint.GetEffect() == pb.Taint_NO_SCHEDULE && machineOf(change.Want).GetGpu() != nil {
			return ownTaintError(taint)
		}
	}
	return nil
}

// checkHardware refuses what no series of requests reaches. An update cannot
// empty the list of accelerators, or change it along with the machine type.
func checkHardware(change *adapters.Change) error {
	live, want := change.Live.Spec, machineOf(change.Want)
	if live.GetShape().GetGpu().GetCount() > 0 && change.Want.GetSpec().GetShape().GetGpu().GetCount() == 0 {
		return problem.Field(problem.ReplaceNotAllowed, "shape.gpu", "GKE cannot take attached GPUs off a pool")
	}
	if typeName(live) == typeName(change.Want.GetSpec()) {
		return nil
	}
	// A custom type is not in the catalog by its full name. All are x86, with no GPU built in.
	was := &pb.MachineType{Architecture: pb.Shape_X86_64}
	for _, m := range change.Catalog.MachineTypes {
		if m.GetName() == typeName(live) {
			was = m
		}
	}
	if was.GetArchitecture() != want.GetArchitecture() {
		return problem.Field(problem.ReplaceNotAllowed, "shape.architecture", "GKE cannot move a pool from %s to %s", was.GetArchitecture(), want.GetArchitecture())
	}
	if !proto.Equal(builtInGPUs(was), builtInGPUs(want)) {
		return problem.Field(problem.ReplaceNotAllowed, "shape.gpu", "GKE cannot move a pool from %s to %s, whose built-in GPUs differ", typeName(live), want.GetName())
	}
	return nil
}

func builtInGPUs(m *pb.MachineType) *pb.Gpu {
	if m.GetGpuAttached() {
		return nil
	}
	return m.GetGpu()
}
