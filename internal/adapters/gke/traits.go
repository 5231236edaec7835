package gke

import (
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

func newTraits(cfg *configpb.Gke) *adapters.Traits {
	return &adapters.Traits{
		Provider:        "gke",
		Region:          cfg.GetLocation(),
		ClusterID:       cfg.GetClusterId(),
		Fields:          bindings.Fields(),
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
