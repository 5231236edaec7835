package autoscaler

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const (
	// GPULabel is the label by which the client knows a Node that has GPUs, before their
	// driver has made them allocatable. It is for the pool's own labels to set.
	GPULabel = "nodepoold.io/gpu"
	// GroupAnnotation names the group on a template, which has no provider ID to tell it by.
	GroupAnnotation = "nodepoold.io/node-group"

	// defaultPods is the kubelet's default.
	defaultPods = 110
	// defaultDiskGiB is less than any cloud's default boot disk.
	defaultDiskGiB = 20
)

var effects = map[pb.Taint_Effect]corev1.TaintEffect{
	pb.Taint_NO_SCHEDULE: corev1.TaintEffectNoSchedule, pb.Taint_PREFER_NO_SCHEDULE: corev1.TaintEffectPreferNoSchedule, pb.Taint_NO_EXECUTE: corev1.TaintEffectNoExecute,
}

// Machine returns the smallest type that the group can launch, or nil if none is known.
// The client takes a group's nodes to be alike, and what fits the smallest fits all.
func (g Group) Machine() *pb.MachineType {
	machines := g.Pool.GetCurrent().GetResolution().GetMachines()
	if len(machines) == 0 {
		return nil
	}
	least := slices.MinFunc(machines, func(a, b *pb.MachineType) int {
		return cmp.Or(cmp.Compare(a.GetVcpus(), b.GetVcpus()), cmp.Compare(a.GetMemoryGib(), b.GetMemoryGib()))
	})
	smallest := &pb.MachineType{Name: least.GetName(), Architecture: least.GetArchitecture(), Vcpus: least.GetVcpus(), MemoryGib: least.GetMemoryGib(), Gpu: least.GetGpu()}
	for _, t := range machines {
		if smallest.MemoryGib = min(smallest.GetMemoryGib(), t.GetMemoryGib()); t.GetGpu().GetCount() < smallest.GetGpu().GetCount() {
			smallest.Gpu = t.GetGpu()
		}
	}
	return smallest
}

// Template describes a new node of the group, for the client to try pods on. If it cannot,
// the error is UNIMPLEMENTED: after any other, the client scales none of the cluster's groups.
func (g Group) Template(traits *adapters.Traits) (*corev1.Node, error) {
	machine, res := g.Machine(), g.Pool.GetCurrent().GetResolution()
	if machine.GetVcpus() == 0 {
		return nil, problem.New(problem.Unimplemented, "the size of the machine type of %s is not known, so it cannot be grown from no nodes", g.Name())
	}
	var marks adapters.NodeMarks
	if traits.NodeMarks != nil {
		var known bool
		if marks, known = traits.NodeMarks(g.Pool.GetCurrent()); !known {
			return nil, problem.New(problem.Unimplemented, "the settings of %s have yet to be read from the cloud", g.Name())
		}
	}
	spec, name := res.GetSpec(), "template-"+path.Base(g.Name())
	labels := map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", corev1.LabelInstanceTypeStable: machine.GetName()}
	if machine.GetArchitecture() == pb.Shape_ARM64 {
		labels[corev1.LabelArchStable] = "arm64"
	}
	labels[corev1.LabelTopologyRegion] = traits.Region
	if zones := res.GetZones(); len(zones) > 0 {
		// A label has no room for the prefix that some clouds give a zone in each account.
		zone := zones[0][strings.LastIndexByte(zones[0], ':')+1:]
		if labels[corev1.LabelTopologyZone] = zone; zone == labels[corev1.LabelTopologyRegion] {
			delete(labels, corev1.LabelTopologyRegion) // the cluster is in one zone, and that is all that its config names
		}
	}
	maps.Copy(labels, marks.Labels)
	maps.Copy(labels, spec.GetLabels())
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: map[string]string{GroupAnnotation: g.Name()}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	for _, taint := range slices.Concat(spec.GetTaints(), marks.Taints) {
		next := corev1.Taint{Key: taint.GetKey(), Value: taint.GetValue(), Effect: effects[taint.GetEffect()]}
		if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&next) }) {
			node.Spec.Taints = append(node.Spec.Taints, next)
		}
	}
	node.Status.Capacity, node.Status.Allocatable = resourcesOf(machine, spec)
	return node, nil
}

// resourcesOf estimates what a node has for pods, on the low side: with too high a figure
// the client would add a node that the pod then does not fit.
func resourcesOf(machine *pb.MachineType, spec *pb.NodePool) (capacity, allocatable corev1.ResourceList) {
	const gib = 1 << 30
	vcpus, memory, disk := float64(machine.GetVcpus()), machine.GetMemoryGib(), float64(cmp.Or(spec.GetBootDisk().GetSizeGib(), defaultDiskGiB))
	list := func(vcpus, memory, disk float64) corev1.ResourceList {
		l := corev1.ResourceList{
			corev1.ResourceCPU:              *resource.NewMilliQuantity(int64(vcpus*1000), resource.DecimalSI),
			corev1.ResourceMemory:           *resource.NewQuantity(int64(memory*gib), resource.BinarySI),
			corev1.ResourceEphemeralStorage: *resource.NewQuantity(int64(disk*gib), resource.BinarySI),
			corev1.ResourcePods:             *resource.NewQuantity(int64(cmp.Or(spec.GetNetwork().GetMaxPodsPerNode(), defaultPods)), resource.DecimalSI),
		}
		if gpus := machine.GetGpu().GetCount(); gpus > 0 {
			l[corev1.ResourceName(adapters.GPUResource(machine.GetGpu()))] = *resource.NewQuantity(int64(gpus), resource.DecimalSI)
		}
		return l
	}
	// The kernel keeps a part of the memory, and the kubelet evicts pods before it runs out.
	const kernelShare, evictionGiB, diskShare = 0.04, 0.1, 0.4
	allocatable = list(vcpus-reserved(vcpus, reservedVCPUs), max(memory*(1-kernelShare)-reserved(memory, reservedGiB)-evictionGiB, 0), disk*diskShare)
	for name, text := range spec.GetKubelet().GetSystemReserved() {
		left, has := allocatable[corev1.ResourceName(name)]
		if amount, err := resource.ParseQuantity(text); has && err == nil {
			left.Sub(amount)
			allocatable[corev1.ResourceName(name)] = left
		}
	}
	return list(vcpus, memory, disk), allocatable
}

// tier is the share of a resource, up to an amount, that a node keeps for its own daemons.
type tier struct{ upTo, share float64 }

var (
	reservedVCPUs = []tier{{1, 0.1}, {4, 0.05}, {1 << 20, 0.025}}
	reservedGiB   = []tier{{4, 0.25}, {8, 0.2}, {16, 0.1}, {128, 0.06}, {1 << 20, 0.02}}
)

func reserved(amount float64, tiers []tier) (sum float64) {
	var from float64
	for _, t := range tiers {
		sum, from = sum+t.share*max(min(amount, t.upTo)-from, 0), t.upTo
	}
	return sum
}
