package oke

import (
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// maxNameLength is OKE's limit on a node pool's name.
const maxNameLength = 32

// Traits returns what is fixed about OKE and the cluster.
func (a *Adapter) Traits() *adapters.Traits { return a.traits }

func newTraits(cfg *configpb.Oke) *adapters.Traits {
	return &adapters.Traits{
		Provider:        "oke",
		Region:          cfg.GetRegion(),
		ClusterID:       cfg.GetClusterId(),
		MaxMachineTypes: 1,
		MarksProtection: true,
		MaxNameLength:   maxNameLength,
		DefaultImages:   []*pb.ImageSelector{{Selector: &pb.ImageSelector_Os{Os: &pb.Os{Family: oracleLinux}}}},
		Fields:          bindings.Fields(),
	}
}
