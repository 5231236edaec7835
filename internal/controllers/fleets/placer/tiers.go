package placer

import (
	"cmp"
	"math"
	"slices"
)

// tier says which offers compete with each other, and on what terms.
type tier struct {
	// keeps admits an offer's running nodes, and buys new ones. Either may be nil.
	keeps, buys func(*Offer) bool
	// discount is the share of their price that running nodes are let off.
	discount float64
}

// fillTiers places the on-demand part of the target, and then the rest.
func (p *placement) fillTiers(strategy Strategy, tiersFor func(rest bool) []tier) {
	for _, t := range tiersFor(false) {
		p.fill(strategy, t, p.needsOnDemand())
	}
	for _, t := range tiersFor(true) {
		p.fill(strategy, t, p.needsRest())
	}
}

// preferredTiers puts running nodes before new ones, known prices before unknown ones,
// spot before a fallback, and doubtful offers last.
func (p *placement) preferredTiers(rest bool) []tier {
	kinds := []bool{rest}
	if rest && p.FallBack {
		kinds = append(kinds, false)
	}
	var tiers, doubtful []tier
	for _, spot := range kinds {
		kept := tier{keeps: func(o *Offer) bool { return o.Spot == spot && (p.MinSaving == 0 || !o.Priced) }}
		priced := tier{buys: func(o *Offer) bool { return o.Spot == spot && !o.Doubtful && o.Priced }}
		if p.MinSaving > 0 {
			// New nodes then win only where they are cheaper by that share.
			priced.keeps, priced.discount = func(o *Offer) bool { return o.Spot == spot && o.Priced }, p.MinSaving
		}
		unpriced := tier{buys: func(o *Offer) bool { return o.Spot == spot && !o.Doubtful && !o.Priced }}
		tiers = append(tiers, kept, priced, unpriced)
		doubtful = append(doubtful, tier{buys: func(o *Offer) bool { return o.Spot == spot && o.Doubtful }})
	}
	return append(tiers, doubtful...)
}

// oneTier lets all the offers that may serve compete.
func (p *placement) oneTier(rest bool) []tier {
	serves := func(o *Offer) bool { return o.Spot == rest || (rest && p.FallBack) }
	return []tier{{keeps: serves, buys: serves, discount: max(p.MinSaving, memberSaving)}}
}

// choices returns what a tier offers, the best value first.
func (p *placement) choices(t tier) []choice {
	// Of new members that take the same room, only the cheapest is of use.
	type size struct {
		cluster       int
		amount, vcpus int64
	}
	var all []choice
	cheapest, smallest := map[size]int{}, int64(math.MaxInt64)
	for i := range p.Offers {
		offer := &p.Offers[i]
		if offer.Pinned || (!offer.Priced && !math.IsInf(p.MaxCost, 1)) {
			continue
		}
		if unkept := offer.Running - p.nodes[i]; unkept > 0 && t.keeps != nil && t.keeps(offer) {
			all = append(all, choice{offer: i, most: unkept, weight: p.priceOf(offer) * (1 - t.discount), running: true})
		}
		if !offer.InStock || t.buys == nil || !t.buys(offer) {
			continue
		}
		c, key := choice{offer: i, most: Unlimited, weight: p.priceOf(offer)}, size{offer.Cluster, offer.Amount, offer.VCPUs}
		switch rival, found := cheapest[key]; {
		case offer.Running > 0 || p.nodes[i] > 0:
			all = append(all, c)
		case !found:
			c.opens, cheapest[key] = true, len(all)
			all = append(all, c)
		case c.weight < all[rival].weight:
			all[rival].offer, all[rival].weight = i, c.weight
		}
	}
	for _, c := range all {
		smallest = min(smallest, p.Offers[c.offer].Amount)
	}
	for i := range all {
		amount := float64(p.Offers[all[i].offer].Amount)
		all[i].weight *= 1 - smallNodeBonus*float64(smallest)/amount
		all[i].unit = all[i].weight / amount
	}
	slices.SortFunc(all, func(a, b choice) int {
		if a.unit != b.unit {
			return cmp.Compare(a.unit, b.unit)
		}
		return cmp.Or(cmp.Compare(a.offer, b.offer), cmp.Compare(a.most, b.most))
	})
	return all
}

// fill takes up to about need from a tier.
func (p *placement) fill(strategy Strategy, t tier, need int64) {
	if need == 0 {
		return
	}
	all := p.choices(t)
	if strategy == LowestPrice {
		p.cover(all, need, searchSteps)
		return
	}
	byCluster := make([][]choice, len(p.Clusters))
	for _, c := range all {
		cluster := p.Offers[c.offer].Cluster
		byCluster[cluster] = append(byCluster[cluster], c)
	}
	if strategy == Spread {
		p.spread(byCluster, need)
		return
	}
	for _, choices := range byCluster {
		need -= p.cover(choices, need, searchSteps/len(byCluster))
	}
}

// spread gives the cluster that has least its share of what is needed, until nothing is,
// or no cluster takes more. The first of equals gets what does not divide, so that is the cheapest.
func (p *placement) spread(byCluster [][]choice, need int64) {
	has := func(cluster int) int64 { return p.MaxPerCluster - p.left[cluster].amount }
	var open []int
	for cluster, choices := range byCluster {
		if len(choices) > 0 {
			open = append(open, cluster)
		}
	}
	for need > 0 && len(open) > 0 {
		slices.SortFunc(open, func(a, b int) int {
			return cmp.Or(cmp.Compare(has(a), has(b)), cmp.Compare(byCluster[a][0].unit, byCluster[b][0].unit), cmp.Compare(a, b))
		})
		// Find the level to which the need raises the lowest clusters.
		total, raised := need, int64(0)
		for _, cluster := range open {
			if raised > 0 && has(cluster)*raised >= total {
				break
			}
			total, raised = total+has(cluster), raised+1
		}
		share := min(ceilDiv(total, raised)-has(open[0]), need)
		got := p.cover(byCluster[open[0]], share, searchSteps/len(byCluster))
		if need -= got; got < share {
			open = open[1:]
		}
	}
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
