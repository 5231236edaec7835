// Package placer decides how many nodes a fleet takes of each offer. It is a pure
// function of its request, and knows nothing of clouds or pools.
//
// It fills the target from tiers of offers, the preferred first. Within a tier it
// searches for the cheapest way to cover what is still needed.
package placer

import (
	"cmp"
	"math"
	"slices"
)

// Unlimited stands for no limit on a count or an amount.
const Unlimited = math.MaxInt32 << 10

// Strategy says how what is needed is divided among the clusters.
type Strategy int

// The strategies.
const (
	LowestPrice Strategy = iota
	Priority
	Spread
)

// Offer is one kind of node that a fleet has or can buy.
type Offer struct {
	// Cluster is an index into Request.Clusters.
	Cluster int
	// Amount is what one node gives toward the target. It is above 0.
	Amount int64
	VCPUs  int64
	// Price is per node and hour. It counts only if Priced.
	Price  float64
	Priced bool
	Spot   bool
	// Running is how many nodes the fleet has already.
	Running int64
	// Pinned says that those cannot be given up.
	Pinned bool
	// InStock says that more can be bought. Doubtful ones are bought last.
	InStock, Doubtful bool
}

// Room is what a cluster has for the fleet, its running nodes included.
type Room struct{ Nodes, VCPUs int64 }

// Request is a fleet's target, limits and offers.
type Request struct {
	Target int64
	// OnDemand is the part of the target that must be on demand. The rest is spot,
	// or with FallBack on demand where there is no spot.
	OnDemand int64
	FallBack bool
	Strategy Strategy
	// MaxPerCluster is the most of the amount in one cluster, or Unlimited.
	MaxPerCluster int64
	// MaxCost is +Inf for no limit. A limit rules out offers with no price.
	MaxCost float64
	// MinSaving is the share of their cost, from 0 to 1, that giving up running nodes
	// must save. With 0 they are kept at any price. It is for LowestPrice only.
	MinSaving float64
	// Clusters are in order of priority.
	Clusters []Room
	// Offers that are equally good are taken in this order.
	Offers []Offer
}

// Place returns the number of nodes of each offer. They keep to every limit, and reach
// the target if they can. Taking away any one that is not pinned would fall short.
func Place(req Request) []int64 {
	p := newPlacement(&req)
	p.fillTiers(req.Strategy, p.preferredTiers)
	if p.short() > 0 {
		// A preferred tier may have used up room or money that others use better.
		other := newPlacement(&req)
		if other.fillTiers(LowestPrice, other.oneTier); other.short() < p.short() {
			p = other
		}
	}
	p.dropSurplus()
	return p.nodes
}

// placement is a result in the making.
type placement struct {
	*Request
	nodes []int64
	// left is what each cluster can still take, and budget what may still be spent.
	left   []capacity
	budget float64
	// amount is what the nodes give, and onDemand the part of it that is not spot.
	amount, onDemand int64
	// unknownUnit stands in for an unknown price per unit. It is above all known ones.
	unknownUnit float64
}

type capacity struct{ nodes, vcpus, amount int64 }

func newPlacement(req *Request) *placement {
	p := &placement{Request: req, nodes: make([]int64, len(req.Offers)), budget: req.MaxCost, unknownUnit: 1}
	for _, room := range req.Clusters {
		p.left = append(p.left, capacity{room.Nodes, room.VCPUs, req.MaxPerCluster})
	}
	for i, offer := range req.Offers {
		if offer.Priced {
			p.unknownUnit = max(p.unknownUnit, 2*offer.Price/float64(offer.Amount))
		}
		if offer.Pinned {
			p.take(i, offer.Running)
		}
	}
	return p
}

// take adds nodes of an offer, or gives them back if n is negative.
func (p *placement) take(i int, n int64) {
	offer := &p.Offers[i]
	left := &p.left[offer.Cluster]
	left.nodes, left.vcpus, left.amount = left.nodes-n, left.vcpus-n*offer.VCPUs, left.amount-n*offer.Amount
	p.nodes[i], p.amount = p.nodes[i]+n, p.amount+n*offer.Amount
	if !offer.Spot {
		p.onDemand += n * offer.Amount
	}
	if offer.Priced {
		p.budget -= float64(n) * offer.Price
	}
}

// Rounding is how far a cost may pass its limit through floating-point error alone.
const Rounding = 1e-9

// fits returns how many more nodes of an offer the limits allow.
func (p *placement) fits(offer *Offer) int64 {
	left := p.left[offer.Cluster]
	n := min(left.nodes, left.amount/offer.Amount, left.vcpus/max(offer.VCPUs, 1))
	if affordable := (p.budget + Rounding) / offer.Price; offer.Priced && offer.Price > 0 && affordable < float64(n) {
		n = int64(affordable)
	}
	return max(n, 0)
}

func (p *placement) needsOnDemand() int64 { return max(p.OnDemand-p.onDemand, 0) }

// needsRest leaves out what is lacking on demand, which spot must not make up for.
func (p *placement) needsRest() int64 { return max(p.Target-p.amount-p.needsOnDemand(), 0) }

func (p *placement) short() int64 { return p.needsOnDemand() + p.needsRest() }

// dropSurplus gives back the nodes that a later tier's rounding has made needless,
// those that do not run yet first, and then the dearest.
func (p *placement) dropSurplus() {
	var taken []int
	for i, n := range p.nodes {
		if n > 0 && !p.Offers[i].Pinned {
			taken = append(taken, i)
		}
	}
	slices.SortStableFunc(taken, func(a, b int) int { return cmp.Compare(p.priceOf(&p.Offers[b]), p.priceOf(&p.Offers[a])) })
	for _, keepsRunning := range []bool{true, false} {
		for _, i := range taken {
			offer, spare, n := &p.Offers[i], p.amount-p.Target, p.nodes[i]
			if !offer.Spot {
				spare = min(spare, p.onDemand-p.OnDemand)
			}
			if keepsRunning {
				n -= offer.Running
			}
			p.take(i, -max(min(n, spare/offer.Amount), 0))
		}
	}
}

func (p *placement) priceOf(offer *Offer) float64 {
	if offer.Priced {
		return offer.Price
	}
	return p.unknownUnit * float64(offer.Amount)
}
