package tke

import (
	"math"
	"slices"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// moveSubnets returns a group's subnets after a change of its allocation. If
// someone else chose the current ones, they all stay in the zones that stay.
func (a *Adapter) moveSubnets(current []string, from, to *pb.Allocation, catalog *adapters.Catalog) ([]string, error) {
	if ours, err := a.subnetsFor(from, catalog, nil); err == nil && slices.Equal(current, ours) {
		current = nil
	}
	return a.subnetsFor(to, catalog, current)
}

// subnetsFor returns the subnets for an allocation's zones: those to keep, and in
// other zones the configured ones. AS balances over subnets, not zones, so a
// balanced pool gets no more of those in a zone than its poorest zone has.
func (a *Adapter) subnetsFor(alloc *pb.Allocation, catalog *adapters.Catalog, keep []string) ([]string, error) {
	kept, configured, fewest := map[string][]string{}, map[string][]string{}, math.MaxInt
	for _, id := range keep {
		kept[a.zoneOf(id)] = append(kept[a.zoneOf(id)], id)
	}
	for _, zone := range alloc.GetZones() {
		if len(kept[zone]) == 0 {
			configured[zone] = strings.Fields(catalog.Facts[subnetsFact(zone)])
		}
		n := len(kept[zone]) + len(configured[zone])
		if n == 0 {
			return nil, adapters.Errorf(adapters.Invalid, "none of the cluster's configured subnets is in zone %s", zone)
		}
		if alloc.GetZonePolicy() == pb.Allocation_BALANCED {
			fewest = min(fewest, n)
		}
	}
	var subnets []string
	for _, zone := range alloc.GetZones() {
		subnets = slices.Concat(subnets, kept[zone], configured[zone][:min(len(configured[zone]), fewest)])
	}
	return subnets, nil
}
