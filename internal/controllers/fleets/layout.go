package fleets

import (
	"math"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/controllers/fleets/placer"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// maxMemberNodes is the most nodes in one member. GKE allows no more in a pool's zone.
const maxMemberNodes = 1000

var strategies = map[pb.Fleet_Strategy]placer.Strategy{pb.Fleet_PRIORITY: placer.Priority, pb.Fleet_SPREAD: placer.Spread}

// layout is where a fleet's capacity should be.
type layout struct {
	placer.Request
	// lots and nodes go with the request's offers.
	lots  []lot
	nodes []int64
}

// lot is a member, or a kind of node that a new member could have.
type lot struct {
	kind
	site *site
	// One of these is set.
	member *member
	market *market
}

// amount returns what the layout's nodes give.
func (l *layout) amount() (total int64) {
	for i, n := range l.nodes {
		total += n * l.Offers[i].Amount
	}
	return total
}

// cost returns what they cost. known is false if one has no price.
func (l *layout) cost() (total float64, known bool) {
	known = true
	for i, n := range l.nodes {
		total, known = total+float64(n)*l.Offers[i].Price, known && (n == 0 || l.Offers[i].Priced)
	}
	return total, known
}

// lacks returns how much of the target the layout leaves out. Spot does not make up for
// the part that must be on demand.
func (l *layout) lacks() int64 {
	onDemand := l.OnDemand
	for i, n := range l.nodes {
		if !l.Offers[i].Spot {
			onDemand -= n * l.Offers[i].Amount
		}
	}
	return max(l.Target-l.amount(), onDemand, 0)
}

func (l *layout) short() bool { return l.lacks() > 0 }

func (s *scene) maxCost() float64 {
	if limit := s.spec.GetMaxHourlyCost(); limit != nil {
		return plan.Approximate(limit)
	}
	return math.Inf(1)
}

// newLayout returns a layout with the fleet's limits, and no offers yet.
func (s *scene) newLayout() *layout {
	l := &layout{Request: placer.Request{
		Target: s.target, OnDemand: s.onDemand, FallBack: s.spec.GetTemplate().GetAllocation().GetFallBackToOnDemand(),
		Strategy: strategies[s.spec.GetStrategy()], MaxPerCluster: placer.Unlimited, MaxCost: s.maxCost(), MinSaving: float64(s.spec.GetMinSavingPercent()) / 100,
	}}
	if percent := int64(s.spec.GetMaxPercentPerCluster()); percent > 0 && percent < 100 {
		l.MaxPerCluster = s.target * percent / 100
	}
	offers := len(s.members)
	for _, at := range s.sites {
		l.Clusters = append(l.Clusters, placer.Room{Nodes: at.nodes, VCPUs: at.vcpus})
		for _, k := range at.markets {
			offers += len(k.listings)
		}
	}
	l.Offers, l.lots = make([]placer.Offer, 0, offers), make([]lot, 0, offers)
	for _, m := range s.members {
		room := &l.Clusters[m.site.index]
		room.Nodes, room.VCPUs = room.Nodes+m.billed(), room.VCPUs+m.billed()*int64(m.machine.GetVcpus())
	}
	return l
}

func (s *scene) addOffer(l *layout, at lot, p price, offer placer.Offer) {
	offer.Cluster, offer.Amount, offer.VCPUs, offer.Spot = at.site.index, amountOf(s.spec, at.machine), int64(at.machine.GetVcpus()), at.spot
	if offer.Price, offer.Priced = s.convert(p); offer.Amount > 0 {
		l.Offers, l.lots = append(l.Offers, offer), append(l.lots, at)
	}
}

// supply is what is known of the stock in one market.
type supply struct {
	site     *site
	setbacks []*setback
	doubtful bool
}

func (s *scene) supplyOf(at *site, spot bool) supply {
	setbacks := s.launchSetbacks(at)
	return supply{at, setbacks, doubtful(setbacks, spot)}
}

// has reports whether no launch of a kind has lately failed, ours or another pool's.
func (p supply) has(k kind) bool {
	return !stops(p.setbacks, k) && !slices.ContainsFunc(p.site.soldOut, func(out *state.Cluster_SoldOut) bool {
		return out.GetMachineType() == k.machine.GetName() && out.GetZone() == k.zone && out.GetSpot() == k.spot
	})
}

// addMembers offers the members that can stay. Lost ones only use up money.
func (s *scene) addMembers(l *layout) {
	for _, m := range s.members {
		switch {
		case m.site.reach == lost:
			each, _ := s.convert(m.price)
			l.MaxCost = max(l.MaxCost-each*float64(m.billed()), 0)
		case m.site.reach == silent:
			s.addOffer(l, lot{kind: m.kind, site: m.site, member: m}, m.price, placer.Offer{Running: s.counted(m), Pinned: true})
		case m.matches && !m.leaving() && !m.absent():
			stock := s.supplyOf(m.site, m.spot)
			open := (m.idle() || s.growing(m)) && s.blocker(m.name()) == nil && !s.stuck(m) && m.asked() < maxMemberNodes
			offer := placer.Offer{Running: s.counted(m), InStock: open && stock.has(m.kind) && m.site.sells(m.kind), Doubtful: stock.doubtful}
			s.addOffer(l, lot{kind: m.kind, site: m.site, member: m}, m.price, offer)
		}
	}
}

// sells reports whether an open market has a kind of node.
func (at *site) sells(of kind) bool {
	return slices.ContainsFunc(at.markets, func(k *market) bool {
		return k.spot == of.spot && slices.ContainsFunc(k.listings, func(l listing) bool {
			return l.machine.GetName() == of.machine.GetName() && slices.Contains(l.zones, of.zone)
		})
	})
}

// addMarkets offers each type once, in its first zone with stock.
func (s *scene) addMarkets(l *layout, heedStock bool) {
	for _, at := range s.sites {
		if heedStock && s.clogged(at) {
			continue
		}
		for _, k := range at.markets {
			stock := supply{site: &site{}}
			if heedStock {
				stock = s.supplyOf(at, k.spot)
			}
			for i := range k.listings {
				listed := &k.listings[i]
				if zone, soldOut := k.zoneFor(listed, stock, heedStock); zone != "" {
					s.addOffer(l, lot{kind: kind{listed.machine, zone, k.spot}, site: at, market: k}, listed.priceIn(zone), placer.Offer{InStock: true, Doubtful: stock.doubtful || soldOut})
				}
			}
		}
	}
}

// place runs the placer on what build offers, until it picks nothing that a cluster refuses.
func place(build func() *layout) *layout {
	for {
		l, refused := build(), false
		l.nodes = placer.Place(l.Request)
		for i, n := range l.nodes {
			if at := l.lots[i]; n > 0 && at.market != nil && at.market.refusal(at.kind) != nil {
				at.market.tryAll()
				refused = true
			}
		}
		if !refused {
			return l
		}
	}
}

// placeNow lays the fleet out from its members and open markets, and sets each member's want.
func (s *scene) placeNow() *layout {
	l := place(func() *layout {
		l := s.newLayout()
		s.addMembers(l)
		s.addMarkets(l, true)
		return l
	})
	for _, m := range s.members {
		m.want = 0
	}
	for i, n := range l.nodes {
		if m := l.lots[i].member; m != nil {
			m.want = n
		}
	}
	return l
}

// fellBack returns how much a layout has on demand that should be spot.
func (l *layout) fellBack() (amount int64) {
	var smallest int64 = placer.Unlimited
	for i, n := range l.nodes {
		if offer := l.Offers[i]; n > 0 && !offer.Spot {
			amount, smallest = amount+n*offer.Amount, min(smallest, offer.Amount)
		}
	}
	// Less than a node is only rounding.
	if amount -= l.OnDemand; amount < smallest {
		return 0
	}
	return amount
}
