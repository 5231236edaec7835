package fleets

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/controllers/fleets/placer"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// shortfall says how much cannot be placed, and then why each cluster gives no more.
func (s *scene) shortfall(l *layout, ready int64) []*pb.Condition {
	whole := &pb.Condition{Type: pb.Condition_SHORT, Message: fmt.Sprintf("%s of %s cannot be placed", describe(s.spec, l.lacks()), describe(s.spec, s.target))}
	if ready >= s.target {
		whole.Type, whole.Message = pb.Condition_BLOCKED, whole.GetMessage()+", so nodes that no longer suit stay"
	}
	return withReasons(whole, s.elsewhere(l))
}

// failingLaunches is shortfall for a fleet that has more to try. A cloud may have hundreds
// of types that suit, so that list need never end.
func (s *scene) failingLaunches(l *layout, ready int64) []*pb.Condition {
	var reasons []*pb.FleetPlan_Elsewhere
	unused := s.elsewhere(l)
	for _, at := range s.sites {
		if len(s.launchSetbacks(at)) > 0 {
			reasons = append(reasons, at.passedOver(s.lastSetback(at)))
		} else if i := slices.IndexFunc(unused, func(why *pb.FleetPlan_Elsewhere) bool { return why.GetCluster() == at.name && why.GetReason() != "" }); i >= 0 {
			reasons = append(reasons, unused[i])
		}
	}
	message := fmt.Sprintf("%s of %s are missing, and launches keep failing", describe(s.spec, s.target-ready), describe(s.spec, s.target))
	return withReasons(&pb.Condition{Type: pb.Condition_SHORT, Message: message}, reasons)
}

// withReasons follows a condition of the whole fleet with one for each cluster.
func withReasons(whole *pb.Condition, reasons []*pb.FleetPlan_Elsewhere) []*pb.Condition {
	conditions := []*pb.Condition{whole}
	for _, why := range reasons {
		conditions = append(conditions, &pb.Condition{Type: whole.GetType(), Cluster: why.GetCluster(), Reason: why.GetReason(), Message: why.GetMessage()})
		// A cluster that could never run the template is the least of the reasons.
		if reason := problem.Reason(why.GetReason()); whole.GetReason() == "" || reason == problem.StockOut || reason == problem.QuotaExceeded || reason == problem.CostLimit {
			whole.Reason = why.GetReason()
		}
	}
	return conditions
}

// elsewhere says why each cluster that the layout does not use gets nothing, or if the
// layout is short, why each gets no more.
func (s *scene) elsewhere(l *layout) (all []*pb.FleetPlan_Elsewhere) {
	if s.target == 0 {
		return nil
	}
	offers := make([][]int, len(s.sites))
	for i, offer := range l.Offers {
		offers[offer.Cluster] = append(offers[offer.Cluster], i)
	}
	for _, at := range s.sites[:len(s.record.GetClusters())] {
		if l.short() || !slices.ContainsFunc(offers[at.index], func(i int) bool { return l.nodes[i] > 0 }) {
			all = append(all, at.passedOver(s.whyNoMore(l, at, offers[at.index])))
		}
	}
	return all
}

func (at *site) passedOver(why *problem.Error) *pb.FleetPlan_Elsewhere {
	return &pb.FleetPlan_Elsewhere{Cluster: at.name, Reason: string(why.Reason), Message: why.Message}
}

// whyNoMore takes the indexes of a cluster's offers.
func (s *scene) whyNoMore(l *layout, at *site, offers []int) *problem.Error {
	if err := at.unusable(); err != nil {
		return problem.From(inTemplate(err))
	}
	var nodes, vcpus, amount int64
	for _, i := range offers {
		nodes, vcpus, amount = nodes+l.nodes[i], vcpus+l.nodes[i]*l.Offers[i].VCPUs, amount+l.nodes[i]*l.Offers[i].Amount
	}
	room, limited := l.Clusters[at.index], !math.IsInf(l.MaxCost, 1)
	// narrow keeps the offers that pass, and reports whether none is left.
	narrow := func(passes func(i int) bool) bool {
		offers = slices.DeleteFunc(slices.Clone(offers), func(i int) bool { return !passes(i) })
		return len(offers) == 0
	}
	switch {
	case narrow(func(i int) bool { return l.Offers[i].InStock && (l.short() || !l.Offers[i].Doubtful) }):
		return s.lastSetback(at)
	case narrow(func(i int) bool { return nodes < room.Nodes && vcpus+l.Offers[i].VCPUs <= room.VCPUs }):
		return problem.New(problem.Guardrail, "its guardrails allow no more nodes")
	case narrow(func(i int) bool { return amount+l.Offers[i].Amount <= l.MaxPerCluster }):
		return problem.New(problem.Guardrail, "one more node would pass maxPercentPerCluster")
	case limited && !slices.ContainsFunc(offers, func(i int) bool { return l.Offers[i].Priced }):
		return problem.New(problem.CostLimit, "it has no known price in %s, which maxHourlyCost rules out", s.record.GetCurrency())
	case l.short() && limited:
		return problem.New(problem.CostLimit, "one more node would pass maxHourlyCost")
	case l.short():
		return s.lastSetback(at)
	case l.Strategy != placer.LowestPrice:
		return problem.New("", "the clusters before it, or the nodes that run already, are enough")
	case narrow(func(i int) bool { return l.Offers[i].Priced }):
		return problem.New("", "it has no known price, so it ranks last")
	}
	return s.whyNotCheapest(l, offers)
}

// whyNotCheapest says what the whole target would cost, in whole nodes, with the best of some offers.
func (s *scene) whyNotCheapest(l *layout, offers []int) *problem.Error {
	var parts []string
	var total float64
	left := s.target
	for _, spot := range []bool{false, true} {
		need := min(s.onDemand, left)
		if spot {
			need = left
		}
		if need <= 0 {
			continue
		}
		nodes := func(i int) int64 { return (need + l.Offers[i].Amount - 1) / l.Offers[i].Amount }
		cost := func(i int) float64 { return l.Offers[i].Price * float64(nodes(i)) }
		suited := slices.DeleteFunc(slices.Clone(offers), func(i int) bool { return l.Offers[i].Spot != spot })
		if len(suited) == 0 {
			return problem.New("", "it has nothing to offer as %s at a known price", capacityType(spot))
		}
		best := slices.MinFunc(suited, func(a, b int) int { return cmp.Compare(cost(a), cost(b)) })
		parts = append(parts, fmt.Sprintf("%d x %s as %s", nodes(best), l.lots[best].machine.GetName(), capacityType(spot)))
		total, left = total+cost(best), left-nodes(best)*l.Offers[best].Amount
	}
	why := problem.New("", "its best value, %s, would cost %s an hour for the whole target", strings.Join(parts, " and "), moneyText(s.money(total, true)))
	if placed, _ := l.cost(); total < placed && slices.ContainsFunc(s.members, func(m *member) bool { return m.want > 0 }) {
		why.Message += "; running nodes move only for minSavingPercent"
	}
	return why
}

// unusable returns why a cluster can take none of the fleet, or nil.
func (at *site) unusable() error {
	switch {
	case at.reach != reachable:
		return at.silence
	case !at.allowed:
		return problem.New(problem.InvalidSpec, "its labels no longer match clusterSelector")
	case len(at.markets) == 0 || slices.ContainsFunc(at.markets, func(k *market) bool { return k.err == nil }):
		return nil
	}
	return at.markets[0].err
}

// lastSetback returns why a cluster has nothing to sell.
func (s *scene) lastSetback(at *site) *problem.Error {
	if setbacks := s.launchSetbacks(at); len(setbacks) > 0 {
		last := setbacks[len(setbacks)-1]
		cause := problem.FromProto(last.GetError())
		return problem.New(cause.Reason, "%s as %s: %s", last.GetMachineType(), capacityType(last.GetSpot()), cause.Message)
	}
	if s.clogged(at) {
		return problem.New(problem.LaunchFailed, "members that could not be made there must be deleted first")
	}
	if i := slices.IndexFunc(at.markets, func(k *market) bool { return k.err != nil }); i >= 0 {
		return problem.From(inTemplate(at.markets[i].err))
	}
	return problem.New(problem.StockOut, "the types that suit are sold out")
}
