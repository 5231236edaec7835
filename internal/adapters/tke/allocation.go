package tke

import (
	"cmp"
	"slices"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// AS has two ways to buy spot. A SPOTPAID launch configuration tries the types
// in order and needs a price cap. A SPOT_MIXED group, over an on-demand launch
// configuration, can mix, fall back and pick types by price or stock, but has
// no cap. In a resolved spec, spotOrder tells which is in use.

// isSpotPaid reports whether a resolved allocation needs a SPOTPAID launch configuration.
func isSpotPaid(alloc *pb.Allocation) bool {
	return alloc.GetCapacityType() == pb.Allocation_SPOT && alloc.GetSpotOrder() == pb.Allocation_PRIORITY
}

// isMixed reports whether a resolved allocation needs a SPOT_MIXED group.
func isMixed(alloc *pb.Allocation) bool {
	return alloc.GetCapacityType() == pb.Allocation_MIXED || (alloc.GetCapacityType() == pb.Allocation_SPOT && !isSpotPaid(alloc))
}

// hasDefaultCap reports whether AS requires a price cap that the spec does not give.
func hasDefaultCap(alloc *pb.Allocation) bool {
	return isSpotPaid(alloc) && alloc.GetMaxSpotPrice() == nil
}

// simplifyMix turns MIXED with no on-demand share into SPOT, since AS stores both the same
// way.
func simplifyMix(alloc *pb.Allocation) {
	if alloc.GetOnDemandBase() == 0 && alloc.GetOnDemandPercent() == 0 {
		alloc.CapacityType, alloc.OnDemandBase, alloc.OnDemandPercent = pb.Allocation_SPOT, nil, nil
	}
}

func (a *Adapter) completeAllocation(res *state.Resolution, asked *pb.Allocation, catalog *adapters.Catalog) error {
	spec, alloc := res.GetSpec(), res.GetSpec().GetAllocation()
	switch {
	case alloc.GetCapacityType() == pb.Allocation_ON_DEMAND:
		return nil
	case alloc.GetCapacityType() == pb.Allocation_MIXED:
		return completeMix(spec, asked, "allocation.capacityType")
	case alloc.GetFallBackToOnDemand():
		return completeMix(spec, asked, "allocation.fallBackToOnDemand")
	case alloc.GetSpotOrder() == pb.Allocation_LOWEST_PRICE && alloc.GetMaxSpotPrice() != nil:
		// A cap rules out AS's own choice by price, but the types are sorted by it.
		alloc.SpotOrder = pb.Allocation_PRIORITY
	case alloc.GetSpotOrder() != pb.Allocation_PRIORITY:
		return completeMix(spec, asked, spotOrderPath(asked))
	}
	return a.completeCap(res, catalog)
}

// spotOrderPath names the field that the spot order came from.
func spotOrderPath(asked *pb.Allocation) string {
	if asked.GetSpotOrder() == pb.Allocation_ORDER_UNSPECIFIED {
		return "allocation.order"
	}
	return "allocation.spotOrder"
}

// completeMix checks and completes an allocation that needs a SPOT_MIXED group. cause is
// the field that requires it, for error messages.
func completeMix(spec *pb.NodePool, asked *pb.Allocation, cause string) error {
	alloc := spec.GetAllocation()
	switch {
	case alloc.GetMaxSpotPrice() != nil:
		return problem.Clash(problem.Unsupported, "allocation.maxSpotPrice", cause,
			"TKE's mixed spot mode has no price cap; a cap works with SPOT, no fallback, and PRIORITY or LOWEST_PRICE order")
	case cmp.Or(asked.GetSpotOrder(), asked.GetOrder()) == pb.Allocation_PRIORITY && len(spec.GetShape().GetMachineTypes()) > 1:
		return problem.Clash(problem.Unsupported, spotOrderPath(asked), cause,
			"TKE's mixed spot mode cannot keep to a listed order; set allocation.spotOrder to LOWEST_PRICE or CAPACITY_OPTIMIZED")
	case alloc.GetOnDemandBase() > spec.GetSize().GetMax():
		return problem.Clash(problem.InvalidSpec, "allocation.onDemandBase", "size.max", "the base may not exceed the maximum of %d", spec.GetSize().GetMax())
	}
	if alloc.GetSpotOrder() == pb.Allocation_PRIORITY {
		alloc.SpotOrder = pb.Allocation_LOWEST_PRICE
	}
	simplifyMix(alloc)
	return nil
}

func (a *Adapter) completeCap(res *state.Resolution, catalog *adapters.Catalog) error {
	limit := res.GetSpec().GetAllocation().GetMaxSpotPrice()
	switch {
	case limit == nil:
		_, err := defaultCap(res, catalog)
		return err
	case limit.GetCurrency() != a.currency:
		return problem.Field(problem.InvalidSpec, "allocation.maxSpotPrice.currency", "the cluster's account is billed in %s", a.currency)
	case decimal(limit.GetAmount()) == "0":
		return problem.Field(problem.InvalidSpec, "allocation.maxSpotPrice.amount", "must be above 0; leave the cap out to pay up to the on-demand price")
	}
	limit.Amount = decimal(limit.GetAmount())
	return nil
}

// defaultCap returns the on-demand price of the first machine type: today's,
// or else as of the resolution.
func defaultCap(res *state.Resolution, catalog *adapters.Catalog) (string, error) {
	primary := primaryType(res.GetSpec())
	for _, t := range slices.Concat(catalog.MachineTypes, res.GetMachines()) {
		if t.GetName() == primary && t.GetHourlyPrice() != nil {
			return decimal(t.GetHourlyPrice().GetAmount()), nil
		}
	}
	return "", problem.Field(problem.InvalidSpec, "allocation.maxSpotPrice", "is needed: TKE requires a cap, and quotes no on-demand price for %s", primary)
}

// mixOf returns the group's policy for an allocation, or nil if it needs none.
func mixOf(alloc *pb.Allocation) *mixedPolicy {
	if !isMixed(alloc) {
		return nil
	}
	mix := &mixedPolicy{
		BaseCapacity:                        alloc.GetOnDemandBase(),
		OnDemandPercentageAboveBaseCapacity: alloc.GetOnDemandPercent(),
		SpotAllocationStrategy:              "COST_OPTIMIZED",
		CompensateWithBaseInstance:          alloc.GetFallBackToOnDemand(),
	}
	if alloc.GetSpotOrder() == pb.Allocation_CAPACITY_OPTIMIZED {
		mix.SpotAllocationStrategy = "CAPACITY_OPTIMIZED"
	}
	return mix
}

// decimal strips leading and trailing zeros, so that equal amounts are equal strings.
func decimal(amount string) string {
	whole, fraction, _ := strings.Cut(amount, ".")
	whole = cmp.Or(strings.TrimLeft(whole, "0"), "0")
	if fraction = strings.TrimRight(fraction, "0"); fraction == "" {
		return whole
	}
	return whole + "." + fraction
}
