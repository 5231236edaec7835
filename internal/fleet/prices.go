package fleet

import (
	"context"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/plan"
	"github.com/nodepoold/nodepoold/internal/state"
)

// quoteTimeout is how long a change waits for a price, which it can do without.
const quoteTimeout = 3 * time.Second

type quoteKey struct {
	machineType, zone string
	spot              bool
}

type quote struct {
	price   *pb.Money
	expires time.Time
}

// Price brings the prices of a resolution's first machine type up to date, in
// place: from the catalog, or else from a cloud that quotes them one at a time.
// A price that cannot be had is left unknown.
func (c *Cluster) Price(ctx context.Context, res *state.Resolution) {
	catalog := c.CachedCatalog()
	if catalog == nil || len(res.GetMachines()) == 0 || len(res.GetZones()) == 0 {
		return
	}
	t := res.GetMachines()[0]
	t.HourlyPrice, t.HourlySpotPrice = plan.ListPrices(res, catalog)
	pricer, ok := c.Adapter.(adapters.Pricer)
	if !ok {
		return
	}
	if t.GetHourlyPrice() == nil && res.GetCapacityType() != pb.Allocation_SPOT {
		t.HourlyPrice = c.quote(ctx, pricer, quoteKey{t.GetName(), res.GetZones()[0], false})
	}
	if t.GetHourlySpotPrice() == nil && res.GetCapacityType() != pb.Allocation_ON_DEMAND {
		t.HourlySpotPrice = c.quote(ctx, pricer, quoteKey{t.GetName(), res.GetZones()[0], true})
	}
}

func (c *Cluster) quote(ctx context.Context, pricer adapters.Pricer, key quoteKey) *pb.Money {
	c.mu.Lock()
	known := c.quotes[key]
	c.mu.Unlock()
	if time.Now().Before(known.expires) {
		return known.price
	}
	ctx, cancel := context.WithTimeout(ctx, quoteTimeout)
	defer cancel()
	ctx, oldest := adapters.Since(ctx, time.Now().Add(-c.catalogTTL/2))
	price, err := pricer.Price(ctx, key.machineType, key.zone, key.spot)
	if adapters.ClassOf(err).Passing() || ctx.Err() != nil {
		return known.price
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quotes[key] = quote{price, oldest().Add(c.catalogTTL)}
	return price
}
