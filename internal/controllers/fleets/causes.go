package fleets

import (
	"fmt"
	"slices"

	"github.com/nodepoold/nodepoold/internal/controllers/fleets/placer"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// A step's cause goes into its operation, which someone who sees only that member's
// cluster can read. So it names no other cluster or pool.

func (next step) because(cause string) step {
	next.cause = cause
	return next
}

// whyBuy says why the layout wants more nodes of an offer.
func (s *scene) whyBuy(offer placer.Offer) string {
	if counted := s.tally(s.counted).amount; counted < s.target {
		return fmt.Sprintf("the fleet was %s short of its target%s", describe(s.spec, s.target-counted), s.whyShort())
	}
	for _, m := range s.members {
		each, priced := s.convert(m.price)
		switch {
		case m.want >= s.counted(m):
		case !m.matches:
			return "they replace nodes that no longer match the spec"
		case offer.Spot && !m.spot:
			return "spot nodes replace nodes that are on demand"
		case priced && offer.Priced && offer.Price*float64(m.amount) < each*float64(offer.Amount):
			saving := 1 - offer.Price*float64(m.amount)/(each*float64(offer.Amount))
			return fmt.Sprintf("they cost %.0f%% less than the %s nodes that they replace", 100*saving, m.machine.GetName())
		}
	}
	return "the present nodes break the spec's limit for one cluster, or its share on demand"
}

func (s *scene) whyShort() string {
	if slices.ContainsFunc(s.members, func(m *member) bool { return m.site.reach == lost }) {
		return ", since a cluster with members did not answer"
	}
	for _, b := range slices.Backward(s.record.GetSetbacks()) {
		if b.GetMember() == "" && s.active(b) {
			return fmt.Sprintf(", and %s failed with %s", b.GetMachineType(), problem.FromProto(b.GetError()).Reason)
		}
	}
	return ""
}

// whyRemove says why nodes go that others stand in for.
func whyRemove(m *member) string {
	if !m.matches {
		return "its nodes no longer match the spec"
	}
	return "the fleet meets its target without these nodes"
}
