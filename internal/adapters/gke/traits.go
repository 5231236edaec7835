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
		DrainsShrink:    drainsShrink,
		BooksCapacity:   booksCapacity,
		StartsEmpty:     func(spec *pb.NodePool) bool { return spec.GetGke().GetQueuedProvisioning() },
		NodeMarks:       nodeMarks,
		Warnings:        warnings,
		MaxNameLength:   39,
	}
}

func zoneLimit(spec *pb.NodePool) (most int32, has bool) {
	limits := spec.GetGke().GetPerZoneLimits()
	return limits.GetMax(), limits != nil
}

func booksCapacity(spec *pb.NodePool) bool {
	return spec.GetGke().GetQueuedProvisioning() || spec.GetAllocation().GetReservation().GetType() == pb.Reservation_SPECIFIC_RESERVATION
}

func warnings(change *adapters.Change) []string {
	var texts []string
	creates := change.Kind == adapters.Create && change.Live == nil
	if creates && change.From != nil {
		texts = append(texts, "the new pool has another name, so a selector on the node label cloud.google.com/gke-nodepool will not match its nodes")
	}
	if (creates || len(change.Changed("gke.autoRepair")) > 0) && !change.Want.GetSpec().GetGke().GetAutoRepair() && change.Catalog.Facts[factChannel] != "" {
		texts = append(texts, "GKE may refuse gke.autoRepair: false while the cluster is in a release channel")
	}
	return texts
}

// Traits returns what is fixed about GKE and the cluster.
func (a *Adapter) Traits() *adapters.Traits { return a.traits }
