package oke

import (
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// maxNameLength is OKE's limit on a node pool's name.
const maxNameLength = 32

// Traits returns what is fixed about OKE and the cluster.
func (a *Adapter) Traits() *adapters.Traits { return a.traits }

func newTraits(cfg *configpb.Oke, native *adapters.Native) *adapters.Traits {
	own := slices.Clone(bindings)
	for i := range own {
		if own[i].Path == pathNative {
			own[i].Native = native
		}
	}
	return &adapters.Traits{
		Provider:        "oke",
		Region:          cfg.GetRegion(),
		ClusterID:       cfg.GetClusterId(),
		MaxMachineTypes: 1,
		MarksProtection: true,
		DrainsShrink:    drainsShrink,
		NodeMarks:       nodeMarks,
		MaxNameLength:   maxNameLength,
		DefaultImages:   []*pb.ImageSelector{{Selector: &pb.ImageSelector_Os{Os: &pb.Os{Family: oracleLinux}}}},
		Fields:          own.LinkNative().Fields(),
		ClusterSettings: []adapters.ClusterSetting{
			{Key: "subnets", Path: pathSubnets, Value: func(spec *pb.NodePool, _ *adapters.Catalog) []string {
				return configuredSubnets(cfg.GetSubnets(), spec)
			}},
			{Key: "securityGroups", Path: pathSecurityGroups, Value: adapters.Always(distinct(cfg.GetSecurityGroups())...)},
			{Key: "loginKey", Path: pathLoginKey, Value: adapters.Always(cfg.GetLoginKey()), Overridden: func(spec *pb.NodePool) bool {
				return spec.GetOke().GetNative().GetFields()[atLoginKey.nodePool] != nil
			}},
		},
	}
}

func nodeMarks(native *state.Native) (marks adapters.NodeMarks, known bool) {
	const preemptible = "oci.oraclecloud.com/oke-is-preemptible"
	res := native.GetResolution()
	if res.GetCapacityType() == pb.Allocation_SPOT {
		marks.Labels, marks.Taints = map[string]string{preemptible: "true"}, []*pb.Taint{{Key: preemptible, Effect: pb.Taint_NO_SCHEDULE}}
	}
	if machines := res.GetMachines(); len(machines) > 0 && machines[0].GetGpu() != nil {
		marks.Taints = append(marks.Taints, &pb.Taint{Key: adapters.GPUResource(machines[0].GetGpu()), Effect: pb.Taint_NO_SCHEDULE})
	}
	return marks, true
}
