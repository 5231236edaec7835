package placer

import (
	"cmp"
	"math"
	"slices"
)

const (
	// memberSaving is the share of a tier's cost that a further member must save.
	memberSaving = 0.0015
	// smallNodeBonus lets the smaller of two sizes win where prices are in proportion.
	// Losing a small node costs less.
	smallNodeBonus = 0.001
	// searchSteps bounds the search, so that its result does not depend on a clock.
	// Small cases are searched to the end.
	searchSteps = 1_000_000
	// noGain is the share of a cost that is not worth searching for.
	noGain = 1e-6
)

// choice is up to so many nodes of an offer.
type choice struct {
	offer int
	most  int64
	// weight is what a node counts for in the search. It is never above its price.
	weight, unit float64
	// running says that these nodes exist, and opens that they would be a new member.
	running, opens bool
}

// pick is a number of nodes of a choice.
type pick struct {
	*choice
	n int64
}

// search is a branch and bound for the picks that come closest to a need, and of those
// weigh least.
type search struct {
	*placement
	choices []choice
	need    int64
	// opening is the weight of a new member.
	opening float64
	steps   int

	picks, best []pick
	bestAmount  int64
	bestWeight  float64

	// densest is, by cluster, the most amount for a node and for a vCPU. used is
	// scratch space for bound.
	densest []density
	used    []float64
}

type density struct{ perNode, perVCPU float64 }

// cover takes the best picks, and returns what they give. It lowers the choices' most.
func (p *placement) cover(choices []choice, need int64, steps int) int64 {
	if len(choices) == 0 || need <= 0 {
		return 0
	}
	s := &search{
		placement: p, choices: choices, need: need, steps: steps, opening: memberSaving * float64(need) * choices[0].unit,
		densest: make([]density, len(p.Clusters)), used: make([]float64, len(p.Clusters)),
	}
	for _, c := range choices {
		offer := &p.Offers[c.offer]
		d := &s.densest[offer.Cluster]
		d.perNode, d.perVCPU = max(d.perNode, float64(offer.Amount)), max(d.perVCPU, float64(offer.Amount)/float64(max(offer.VCPUs, 1)))
	}
	// The search may be cut short, so it starts from two answers that it must not lose to:
	// keeping what runs, and what goes furthest in little room.
	s.tryInOrder(func(a, b *choice) int { return cmp.Compare(rank(a.running), rank(b.running)) })
	if slices.ContainsFunc(p.left, func(left capacity) bool { return left.nodes < need }) {
		s.tryInOrder(func(a, b *choice) int { return cmp.Compare(p.Offers[b.offer].Amount, p.Offers[a.offer].Amount) })
	}
	s.descend(0, 0, 0)
	before := p.amount
	for _, best := range s.best {
		p.take(best.offer, best.n)
		best.most, best.opens = best.most-best.n, false
	}
	return p.amount - before
}

func rank(first bool) int {
	if first {
		return 0
	}
	return 1
}

// most returns how many nodes of a choice are allowed and of use.
func (s *search) most(c *choice, got int64) int64 {
	offer := &s.Offers[c.offer]
	return min(c.most, s.fits(offer), ceilDiv(s.need-got, offer.Amount))
}

// push tries out a pick, and returns its amount and weight. pop takes it back.
func (s *search) push(c *choice, n int64) (amount int64, weight float64) {
	s.take(c.offer, n)
	s.picks = append(s.picks, pick{c, n})
	if weight = float64(n) * c.weight; c.opens {
		weight += s.opening
	}
	return n * s.Offers[c.offer].Amount, weight
}

func (s *search) pop(budget float64) {
	last := s.picks[len(s.picks)-1]
	s.take(last.offer, -last.n)
	// Adding the price back would let rounding errors pile up.
	s.picks, s.budget = s.picks[:len(s.picks)-1], budget
}

// beats reports whether a result is better than the best so far.
func (s *search) beats(amount int64, weight float64) bool {
	amount = min(amount, s.need)
	return amount > s.bestAmount || (amount == s.bestAmount && weight < s.bestWeight*(1-noGain))
}

func (s *search) consider(got int64, weight float64) {
	if s.beats(got, weight) {
		s.best, s.bestAmount, s.bestWeight = append(s.best[:0], s.picks...), min(got, s.need), weight
	}
}

// tryInOrder considers taking as much as it can of each choice in turn.
func (s *search) tryInOrder(order func(a, b *choice) int) {
	sorted := make([]*choice, len(s.choices))
	for i := range s.choices {
		sorted[i] = &s.choices[i]
	}
	slices.SortStableFunc(sorted, order)
	got, total, budget := int64(0), 0.0, s.budget
	for _, c := range sorted {
		if got >= s.need {
			break
		}
		if n := s.most(c, got); n > 0 {
			amount, weight := s.push(c, n)
			got, total = got+amount, total+weight
		}
	}
	for s.consider(got, total); len(s.picks) > 0; {
		s.pop(budget)
	}
}

// descend tries every way to go on from the picks so far, with the choices from an index.
func (s *search) descend(from int, got int64, total float64) {
	if s.consider(got, total); got >= s.need {
		return
	}
	for i := from; i < len(s.choices); i++ {
		c := &s.choices[i]
		n := s.most(c, got)
		if s.steps--; n == 0 {
			continue
		}
		// Later choices are no better, so they cannot win either.
		if reach, least := s.bound(i, s.need-got); !s.beats(got+reach, total+least) {
			return
		}
		for budget := s.budget; n > 0; n-- {
			amount, weight := s.push(c, n)
			s.descend(i+1, got+amount, total+weight)
			// The first descent always reaches its end.
			if s.pop(budget); s.steps <= 0 {
				return
			}
		}
	}
}

// bound returns the most of a need that the choices from an index could cover if nodes
// could be cut, and the least that this would weigh.
func (s *search) bound(from int, need int64) (reach int64, weight float64) {
	clear(s.used)
	s.steps -= len(s.used) / 16
	var covered, unit float64
	for i := from; i < len(s.choices) && covered < float64(need); i++ {
		c := &s.choices[i]
		offer := &s.Offers[c.offer]
		left, densest := s.left[offer.Cluster], s.densest[offer.Cluster]
		room := min(float64(left.amount), float64(left.nodes)*densest.perNode, float64(left.vcpus)*densest.perVCPU) - s.used[offer.Cluster]
		amount := min(float64(need)-covered, room, float64(min(c.most, s.fits(offer)))*float64(offer.Amount))
		if c.unit > 0 {
			amount = min(amount, (s.budget+Rounding-weight)/c.unit)
		}
		if s.steps--; amount > 0 {
			s.used[offer.Cluster] += amount
			covered, weight, unit = covered+amount, weight+amount*c.unit, c.unit
		}
	}
	whole := math.Floor(covered + 1e-6)
	return int64(whole), weight - max(covered-whole, 0)*unit
}
