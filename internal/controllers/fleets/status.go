package fleets

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// readyNodes returns a member's ready nodes, unless it is lost.
func readyNodes(m *member) int64 {
	if m.site.reach == lost {
		return 0
	}
	return m.ready
}

// status describes the members, and what keeps them from the layout. held is from steps,
// and pending says that a step waits to be taken.
func (s *scene) status(l *layout, held error, pending bool) *pb.FleetStatus {
	ready := s.tally(readyNodes).amount
	status := &pb.FleetStatus{ReadyAmount: shown(s.spec, ready), Conditions: s.silences()}
	total, allKnown, moving := 0.0, true, pending || s.busy()
	for _, m := range s.members {
		view := inventory.View(m.Pool).GetStatus()
		cost, known := s.convert(priceOf(view.GetHourlyCost()))
		total, allKnown = total+cost, allKnown && (known || m.billed() == 0)
		moving = moving || (m.site.reach == reachable && m.GetObservation().GetSettling() && !s.stuck(m))
		status.Members = append(status.Members, &pb.FleetStatus_Member{
			Pool: m.name(), Nodes: new(int32(m.asked())), ReadyNodes: new(int32(m.ready)), Amount: shown(s.spec, m.asked()*m.amount), HourlyCost: s.money(cost, known),
			MachineType: m.machine.GetName(), Zone: m.zone, CapacityType: capacityType(m.spot),
		})
	}
	status.HourlyCost = s.money(total, allKnown)
	trouble := s.blockers()
	switch {
	case l.short():
		trouble = append(s.shortfall(l, ready), trouble...)
	case moving:
	case held != nil && ready < s.target:
		trouble = append(trouble, condition(pb.Condition_SHORT, "", held))
	case held != nil:
		trouble = append(trouble, condition(pb.Condition_BLOCKED, "", held))
	case ready < s.target:
		trouble = append(trouble, condition(pb.Condition_SHORT, "", problem.New(problem.LaunchFailed, "%s are not ready", describe(s.spec, s.target-ready))))
	}
	if amount := l.fellBack(); amount > 0 {
		status.Conditions = append(status.Conditions, condition(pb.Condition_FELL_BACK, "", problem.New(problem.StockOut, "%s are on demand until there is spot", describe(s.spec, amount))))
	}
	switch status.Conditions = slices.Concat(trouble, status.GetConditions()); {
	case len(trouble) > 0:
		status.State = pb.FleetStatus_DEGRADED
	case moving:
		status.State = pb.FleetStatus_UPDATING
	default:
		status.State = pb.FleetStatus_READY
	}
	return status
}

func condition(kind pb.Condition_Type, cluster string, err error) *pb.Condition {
	cause := problem.From(err)
	return &pb.Condition{Type: kind, Cluster: cluster, Reason: string(cause.Reason), Message: cause.Message}
}

// silences reports the clusters that hold members and do not answer.
func (s *scene) silences() (conditions []*pb.Condition) {
	for _, at := range s.sites {
		if at.reach == reachable || !slices.ContainsFunc(s.members, func(m *member) bool { return m.site == at }) {
			continue
		}
		c := condition(pb.Condition_STALE, at.name, at.silence)
		if c.Message += "; its members still count"; at.reach == lost {
			c.Message = problem.From(at.silence).Message + "; its members no longer count, and may still be billed"
		}
		conditions = append(conditions, c)
	}
	return conditions
}

// blockers reports the members that cannot be changed.
func (s *scene) blockers() (conditions []*pb.Condition) {
	for _, m := range s.members {
		cause := s.blocker(m.name())
		if m.site.cluster == nil && deleting(s.record) {
			cause = m.site.silence
		}
		if cause != nil {
			c := condition(pb.Condition_BLOCKED, m.site.name, cause)
			c.Message = m.id() + ": " + c.GetMessage()
			conditions = append(conditions, c)
		}
	}
	for _, at := range s.sites {
		if at.unread && deleting(s.record) {
			c := condition(pb.Condition_BLOCKED, at.name, at.silence)
			c.Message += "; the cluster must be read once before the fleet can go"
			conditions = append(conditions, c)
		}
	}
	return conditions
}

// shortfall says how much cannot be placed, and then why each cluster gives no more.
func (s *scene) shortfall(l *layout, ready int64) []*pb.Condition {
	whole := &pb.Condition{Type: pb.Condition_SHORT, Message: fmt.Sprintf("%s of %s cannot be placed", describe(s.spec, l.lacks()), describe(s.spec, s.target))}
	if ready >= s.target {
		whole.Type, whole.Message = pb.Condition_BLOCKED, whole.GetMessage()+", so nodes that no longer suit stay"
	}
	conditions := []*pb.Condition{whole}
	for _, why := range s.elsewhere(l) {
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
	offers := make([][]int, len(s.sites))
	for i, offer := range l.Offers {
		offers[offer.Cluster] = append(offers[offer.Cluster], i)
	}
	for _, at := range s.sites[:len(s.record.GetClusters())] {
		if l.short() || !slices.ContainsFunc(offers[at.index], func(i int) bool { return l.nodes[i] > 0 }) {
			why := s.whyNoMore(l, at, offers[at.index])
			all = append(all, &pb.FleetPlan_Elsewhere{Cluster: at.name, Reason: string(why.Reason), Message: why.Message})
		}
	}
	return all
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
	case l.Strategy == strategies[pb.Fleet_PRIORITY]:
		return problem.New("", "the clusters before it, or the nodes that run already, are enough")
	case narrow(func(i int) bool { return l.Offers[i].Priced }):
		return problem.New("", "it has no known price, so it ranks last")
	}
	return s.whyNotCheapest(l, offers)
}

// whyNotCheapest says what the whole target would cost, in whole nodes, with the best of some offers.
func (s *scene) whyNotCheapest(l *layout, offers []int) *problem.Error {
	nodes := func(i int) int64 { return (s.target + l.Offers[i].Amount - 1) / l.Offers[i].Amount }
	cost := func(i int) float64 { return l.Offers[i].Price * float64(nodes(i)) }
	// Spot comes before on demand whatever they cost, so a fallback's price would mislead.
	best := slices.MinFunc(offers, func(a, b int) int {
		return cmp.Or(cmp.Compare(capacityType(l.Offers[b].Spot), capacityType(l.Offers[a].Spot)), cmp.Compare(cost(a), cost(b)))
	})
	why := problem.New("", "its best value, %d x %s as %s, would cost %s an hour for the whole target",
		nodes(best), l.lots[best].machine.GetName(), capacityType(l.Offers[best].Spot), moneyText(s.money(cost(best), true)))
	if placed, _ := l.cost(); cost(best) < placed && slices.ContainsFunc(s.members, func(m *member) bool { return m.want > 0 }) {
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
	if i := slices.IndexFunc(at.markets, func(k *market) bool { return k.err != nil }); i >= 0 {
		return problem.From(inTemplate(at.markets[i].err))
	}
	return problem.New(problem.StockOut, "the types that suit are sold out")
}
