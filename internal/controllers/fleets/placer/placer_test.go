package placer

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

const cases = 3000

// request is for spot in unlimited clusters, at the lowest price.
func request(target int64, offers ...Offer) Request {
	req := Request{Target: target, MaxPerCluster: Unlimited, MaxCost: math.Inf(1), Offers: offers}
	for _, offer := range offers {
		for len(req.Clusters) <= offer.Cluster {
			req.Clusters = append(req.Clusters, Room{Unlimited, Unlimited})
		}
	}
	return req
}

func spot(cluster int, vcpus int64, price float64) Offer {
	return Offer{Cluster: cluster, Amount: vcpus, VCPUs: vcpus, Price: price, Priced: price > 0, Spot: true, InStock: true}
}

func (o Offer) onDemand() Offer       { o.Spot = false; return o }
func (o Offer) running(n int64) Offer { o.Running = n; return o }
func (o Offer) soldOut() Offer        { o.InStock = false; return o }
func (o Offer) doubtful() Offer       { o.Doubtful = true; return o }
func (o Offer) pinned() Offer         { o.Pinned = true; return o }

func (r Request) with(edit func(*Request)) Request { edit(&r); return r }

func TestPlace(t *testing.T) {
	saving := func(r *Request) { r.MinSaving = 0.2 }
	fallBack := func(r *Request) { r.FallBack = true }
	for name, c := range map[string]struct {
		req  Request
		want []int64
	}{
		"the cheapest per unit":          {request(40, spot(0, 4, 0.10), spot(1, 8, 0.16)), []int64{0, 5}},
		"a small node makes up the rest": {request(44, spot(0, 4, 0.10), spot(1, 8, 0.16)), []int64{1, 5}},
		"but not for a trifle":           {request(4004, spot(0, 4, 0.10), spot(1, 8, 0.16)), []int64{0, 501}},
		"the smaller at equal value":     {request(32, spot(0, 16, 0.39999), spot(0, 4, 0.10)), []int64{0, 8}},
		"an unknown price ranks last":    {request(8, spot(0, 4, 0), spot(1, 4, 9)), []int64{0, 2}},
		"and serves if nothing else can": {request(8, spot(0, 4, 0), spot(1, 4, 9).soldOut()), []int64{2, 0}},
		"but not under a cost limit":     {request(8, spot(0, 4, 0)).with(func(r *Request) { r.MaxCost = 100 }), []int64{0}},
		"what runs stays at any price":   {request(12, spot(0, 4, 9).running(2), spot(1, 4, 1)), []int64{2, 1}},
		"the dearest surplus goes":       {request(8, spot(0, 4, 9).running(2), spot(1, 4, 1).running(1)), []int64{1, 1}},
		"no move below the saving":       {request(8, spot(0, 4, 1).running(2), spot(1, 4, 0.81)).with(saving), []int64{2, 0}},
		"a move above it":                {request(8, spot(0, 4, 1).running(2), spot(1, 4, 0.79)).with(saving), []int64{0, 2}},
		"no move from an unknown price":  {request(8, spot(0, 4, 0).running(2), spot(1, 4, 0.01)).with(saving), []int64{2, 0}},
		"pinned nodes stay":              {request(4, spot(0, 4, 9).running(2).pinned(), spot(1, 4, 1)).with(saving), []int64{2, 0}},
		"no fallback unasked":            {request(8, spot(0, 4, 1).soldOut(), spot(0, 4, 3).onDemand()), []int64{0, 0}},
		"a fallback":                     {request(8, spot(0, 4, 1).running(1).soldOut(), spot(0, 4, 3).onDemand()).with(fallBack), []int64{1, 1}},
		"and back to spot":               {request(8, spot(0, 4, 1), spot(0, 4, 3).onDemand().running(2)).with(fallBack), []int64{2, 0}},
		"but not to doubtful spot":       {request(8, spot(0, 4, 1).doubtful(), spot(0, 4, 3).onDemand().running(2)).with(fallBack), []int64{0, 2}},
		"a mix":                          {request(20, spot(0, 4, 1), spot(0, 4, 3).onDemand()).with(func(r *Request) { r.OnDemand = 6 }), []int64{3, 2}},
		"spot is no stand-in for it":     {request(20, spot(0, 4, 1)).with(func(r *Request) { r.OnDemand = 8 }), []int64{3}},
		"by priority": {request(16, spot(0, 4, 9), spot(1, 4, 5), spot(2, 4, 1)).with(func(r *Request) {
			r.Strategy, r.Clusters[0].Nodes = Priority, 3
		}), []int64{3, 1, 0}},
		"spread":             {request(24, spot(0, 4, 9), spot(1, 4, 5), spot(2, 4, 1)).with(func(r *Request) { r.Strategy = Spread }), []int64{2, 2, 2}},
		"to those with less": {request(24, spot(0, 4, 1).running(4), spot(1, 4, 5), spot(2, 4, 9)).with(func(r *Request) { r.Strategy = Spread }), []int64{4, 1, 1}},
		"the odd node where it is cheapest": {request(16, spot(0, 4, 9), spot(1, 4, 5), spot(2, 4, 1)).with(func(r *Request) {
			r.Strategy = Spread
		}), []int64{1, 1, 2}},
		"large nodes where few are allowed": {request(32, spot(0, 4, 0.1), spot(0, 16, 0.9)).with(func(r *Request) {
			r.Clusters[0].Nodes = 2
		}), []int64{0, 2}},
		"a price rise passes the limit": {request(8, spot(0, 4, 3).running(2), spot(1, 4, 1)).with(func(r *Request) { r.MaxCost = 3 }), []int64{0, 2}},
	} {
		if got := Place(c.req); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// smallRequest has spot offers only, all priced and none running.
func smallRequest(r *rand.Rand) Request {
	var offers []Offer
	unit := r.IntN(3)
	for range 1 + r.IntN(5) {
		vcpus := []int64{2, 4, 6, 8, 16}[r.IntN(5)]
		offer := spot(r.IntN(3), vcpus, float64(vcpus)*(0.01+0.02*r.Float64()))
		offer.Amount = []int64{vcpus, 1, vcpus * int64(1+r.IntN(4))}[unit]
		offers = append(offers, offer)
	}
	req := request(r.Int64N([]int64{48, 10, 80}[unit]), offers...)
	for i := range req.Clusters {
		if r.IntN(3) == 0 {
			req.Clusters[i].Nodes = r.Int64N(8)
		}
		if r.IntN(3) == 0 {
			req.Clusters[i].VCPUs = r.Int64N(48)
		}
	}
	if r.IntN(3) == 0 {
		req.MaxPerCluster = req.Target * (30 + r.Int64N(70)) / 100
	}
	if r.IntN(3) == 0 {
		req.MaxCost = r.Float64()
	}
	return req
}

// anyRequest also has every other feature.
func anyRequest(r *rand.Rand) Request {
	req := smallRequest(r)
	for i := range req.Offers {
		offer := &req.Offers[i]
		offer.Spot, offer.Priced, offer.InStock, offer.Doubtful = r.IntN(3) > 0, r.IntN(6) > 0, r.IntN(5) > 0, r.IntN(6) == 0
		offer.Running = max(r.Int64N(8)-4, 0)
	}
	req.Strategy, req.FallBack = Strategy(r.IntN(3)), r.IntN(2) == 0
	req.OnDemand = []int64{0, req.Target / 3, req.Target}[r.IntN(3)]
	if req.Strategy == LowestPrice && r.IntN(2) == 0 {
		req.MinSaving = 0.1
	}
	return req
}

// tally returns what nodes give and cost, and whether they keep to the limits.
func tally(req Request, nodes []int64) (amount, onDemand int64, cost float64, allowed bool) {
	used := make([]capacity, len(req.Clusters))
	allowed = true
	for i, n := range nodes {
		offer := req.Offers[i]
		u := &used[offer.Cluster]
		u.nodes, u.vcpus, u.amount, amount = u.nodes+n, u.vcpus+n*offer.VCPUs, u.amount+n*offer.Amount, amount+n*offer.Amount
		if !offer.Spot {
			onDemand += n * offer.Amount
		}
		if offer.Priced {
			cost += float64(n) * offer.Price
		}
		allowed = allowed && n >= 0 && (offer.InStock || n <= offer.Running) && (n == 0 || offer.Priced || math.IsInf(req.MaxCost, 1))
	}
	for i, u := range used {
		allowed = allowed && u.nodes <= req.Clusters[i].Nodes && u.vcpus <= req.Clusters[i].VCPUs && u.amount <= req.MaxPerCluster
	}
	return amount, onDemand, cost, allowed && cost <= req.MaxCost+Rounding
}

// exhaustive returns the most of the target that can be had, and the least that it costs.
func exhaustive(req Request) (most int64, least float64) {
	nodes := make([]int64, len(req.Offers))
	var try func(i int)
	try = func(i int) {
		for ; ; nodes[i]++ {
			amount, _, cost, allowed := tally(req, nodes)
			if amount = min(amount, req.Target); allowed && (amount > most || (amount == most && cost < least)) {
				most, least = amount, cost
			}
			if !allowed || amount == req.Target {
				nodes[i] = 0
				return
			}
			if i+1 < len(nodes) {
				try(i + 1)
			}
		}
	}
	try(0)
	return most, least
}

func TestPlaceIsWithinOnePercentOfExhaustiveSearch(t *testing.T) {
	worst := 1.0
	for seed := range uint64(cases) {
		req := smallRequest(rand.New(rand.NewPCG(seed, 1)))
		nodes := Place(req)
		amount, _, cost, _ := tally(req, nodes)
		most, least := exhaustive(req)
		if min(amount, req.Target) != most || cost > least*1.01 {
			t.Fatalf("seed %d: %v gives %d for %.4f, and the best gives %d for %.4f\n%+v", seed, nodes, amount, cost, most, least, req)
		}
		if least > 0 {
			worst = max(worst, cost/least)
		}
	}
	t.Logf("the worst costs %.2f%% more than the best", 100*(worst-1))
}

func TestPlaceKeepsToEveryLimitAndHasNoNodeToSpare(t *testing.T) {
	for seed := range uint64(3 * cases) {
		req := anyRequest(rand.New(rand.NewPCG(seed, 2)))
		nodes := Place(req)
		amount, onDemand, _, allowed := tally(req, nodes)
		if !allowed {
			t.Fatalf("seed %d: %v breaks a limit of %+v", seed, nodes, req)
		}
		for i, offer := range req.Offers {
			if nodes[i] > 0 && amount-offer.Amount >= req.Target && (offer.Spot || onDemand-offer.Amount >= req.OnDemand) {
				t.Fatalf("seed %d: %v has a spare node of offer %d: %+v", seed, nodes, i, req)
			}
		}
	}
}

// A fleet would flap if a placement, once carried out, led to another.
func TestAPlacementThatRunsStays(t *testing.T) {
	for seed := range uint64(3 * cases) {
		req := anyRequest(rand.New(rand.NewPCG(seed, 3)))
		var seen [][]int64
		for {
			nodes := Place(req)
			if len(seen) > 0 && slices.Equal(nodes, seen[len(seen)-1]) {
				break
			}
			if len(seen) == 3 || slices.ContainsFunc(seen, func(earlier []int64) bool { return slices.Equal(earlier, nodes) }) {
				t.Fatalf("seed %d: after %v comes %v: %+v", seed, seen, nodes, req)
			}
			seen = append(seen, nodes)
			for i, n := range nodes {
				req.Offers[i].Running = n
			}
		}
	}
}
