package fleets

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/flight"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// marketTimeout is how long a cloud that hangs can hold up a placement.
	marketTimeout = 5 * time.Second
	// quotedTypes is how many of the closest fits get a price on a cloud that quotes
	// one type to a call.
	quotedTypes = 8
)

// market is what one cluster sells, in one way, that suits a template.
type market struct {
	spot bool
	// from is what it was made from. It holds until one of them changes.
	from marketSource
	// err says why the cluster cannot run the template in this way.
	err      error
	listings []listing

	template *pb.NodePool
	planner  *plan.Planner
	// tried has the kinds that have been planned, with the refusal if there was one.
	tried map[kind]error
}

type marketSource struct {
	cluster *clusters.Cluster
	catalog *adapters.Catalog
	etag    string
}

// listing is one machine type in a market.
type listing struct {
	machine *pb.MachineType
	zones   []string
	price   price
	// byZone is set if the price depends on the zone. One that it lacks has no known price.
	byZone map[string]price
}

func (l *listing) priceIn(zone string) price {
	if l.byZone != nil {
		return l.byZone[zone]
	}
	return l.price
}

// marketCache keeps a fleet's markets from one round to the next, by cluster.
type marketCache map[string][]*market

// openMarkets gives each cluster that the fleet can use its markets.
func (m *Manager) openMarkets(ctx context.Context, s *scene, cache marketCache) {
	ctx, cancel := context.WithTimeout(ctx, marketTimeout)
	defer cancel()
	var all sync.WaitGroup
	for _, at := range s.sites {
		if !at.allowed || at.reach != reachable {
			continue
		}
		known := cache[at.name]
		all.Go(func() {
			for _, spot := range kindsOf(s.spec.GetTemplate()) {
				at.markets = append(at.markets, m.marketOf(ctx, s.spec, s.supplyOf(at, spot), spot, known))
			}
		})
	}
	all.Wait()
	var currencies []string
	for _, at := range s.sites {
		cache[at.name] = at.markets
		for _, k := range at.markets {
			if i := slices.IndexFunc(k.listings, func(l listing) bool { return l.price.currency != "" }); i >= 0 {
				currencies = append(currencies, k.listings[i].price.currency)
			}
		}
	}
	s.chooseCurrency(currencies)
}

func (m *Manager) marketOf(ctx context.Context, spec *pb.Fleet, stock supply, spot bool, known []*market) *market {
	at := stock.site
	from := marketSource{at.cluster, at.cluster.CachedCatalog(), spec.GetEtag()}
	k := &market{spot: spot, from: from, template: spec.GetTemplate(), tried: map[kind]error{}}
	if i := slices.IndexFunc(known, func(old *market) bool { return old.spot == spot && old.from == from && !transient(old.err) }); i >= 0 {
		k = known[i]
	} else {
		_, k.err = flight.Safely(func() (struct{}, error) { return struct{}{}, m.stock(ctx, k) })
		if k.err != nil && ctx.Err() != nil {
			k.err = problem.New(problem.CloudUnavailable, "the cloud did not answer within %s", marketTimeout)
		}
	}
	if k.err != nil {
		k.listings = nil
		return k
	}
	if from.catalog == nil {
		at.measureRoom(m.inventory, k.planner.Catalog)
	}
	for i := range k.listings[:min(len(k.listings), quotedTypes)] {
		l := &k.listings[i]
		if plan.ListPrice(l.machine, spot) != nil {
			continue
		}
		l.price = priceOf(at.cluster.Quote(ctx, l.machine.GetName(), l.zones[0], spot))
		l.byZone = map[string]price{l.zones[0]: l.price}
		if zone, _ := k.zoneFor(l, stock, true); zone != "" && zone != l.zones[0] {
			l.byZone[zone] = priceOf(at.cluster.Quote(ctx, l.machine.GetName(), zone, spot))
		}
	}
	return k
}

// transient reports whether an error says nothing of the request itself.
func transient(err error) bool {
	if err == nil {
		return false
	}
	switch problem.From(err).Reason {
	case problem.CloudUnavailable, problem.OperationInProgress, problem.StoreUnavailable, problem.Timeout, problem.Cancelled:
		return true
	default:
		return adapters.ClassOf(err).Passing()
	}
}

// stock fills a market from its cluster's catalog.
func (m *Manager) stock(ctx context.Context, k *market) error {
	online, err := m.inventory.Planner(ctx, k.from.cluster, k.template.GetImage().GetId())
	if err != nil {
		return err
	}
	k.planner = &plan.Planner{Planner: online.Planner, Catalog: online.Catalog}
	offers, err := k.planner.Offers(k.template, capacityType(k.spot))
	if err != nil {
		return err
	}
	k.listings = make([]listing, len(offers))
	for i, offer := range offers {
		k.listings[i] = listing{machine: offer.Machine, zones: offer.Zones, price: priceOf(offer.Price)}
		if byZone := k.from.cluster.SpotPrices(online.Catalog, offer.Machine.GetName()); byZone != nil && k.spot {
			k.listings[i].priceZones(byZone)
		}
	}
	// The resources that a template names do not depend on the type, so one that
	// plans is enough to have the cloud check them.
	var first error
	for _, l := range k.listings {
		for _, zone := range l.zones {
			probe := kind{l.machine, zone, k.spot}
			err := k.refusal(probe)
			if err == nil {
				err = k.plan(online, probe)
			}
			if err == nil || transient(err) {
				return err
			}
			k.tried[probe], first = err, cmp.Or(first, err)
		}
		if slices.ContainsFunc(l.zones, func(zone string) bool { return k.plan(k.planner, kind{l.machine, zone, k.spot}) == nil }) {
			break
		}
	}
	return first
}

// priceZones gives each zone its own price, and puts the cheapest first.
func (l *listing) priceZones(prices map[string]*pb.Money) {
	l.byZone = map[string]price{}
	for zone, each := range prices {
		l.byZone[zone] = priceOf(each)
	}
	l.zones = slices.SortedStableFunc(slices.Values(l.zones), func(a, b string) int {
		return cmp.Compare(plan.Approximate(prices[a]), plan.Approximate(prices[b]))
	})
}

// zoneFor returns a listing's first zone with stock, or "". One that the catalog calls
// sold out is the last resort, since that may be minutes old.
func (k *market) zoneFor(l *listing, stock supply, heedCatalog bool) (best string, soldOut bool) {
	for _, zone := range l.zones {
		switch of := (kind{l.machine, zone, k.spot}); {
		case !stock.has(of) || k.tried[of] != nil:
		case !heedCatalog || !slices.Contains(l.machine.GetSoldOutZones(), zone):
			return zone, false
		case best == "":
			best = zone
		}
	}
	return best, true
}

// refusal returns why a member of this kind could not be made, or nil. It calls no cloud.
func (k *market) refusal(of kind) error {
	err, tried := k.tried[of]
	if !tried {
		err = k.plan(k.planner, of)
		k.tried[of] = err
	}
	return err
}

func (k *market) plan(planner *plan.Planner, of kind) error {
	p, err := planner.Create(k.from.cluster.Name+"/nodePools/member", "member", memberSpec(k.template, planner.Traits(), of, 0))
	if err != nil {
		return err
	}
	return p.CheckGuardrails(nil, nil, planner.Traits(), planner.Catalog, func() ([]*state.Pool, error) { return nil, nil })
}

// tryAll plans every kind. A refusal often holds for a whole family of types.
func (k *market) tryAll() {
	for _, l := range k.listings {
		for _, zone := range l.zones {
			if k.refusal(kind{l.machine, zone, k.spot}) == nil {
				break
			}
		}
	}
}
