package clusters

import (
	"context"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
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

// Quote returns a machine type's hourly price from a cloud that quotes them one at
// a time. It is nil on any other cloud, and if the price cannot be had.
func (c *Cluster) Quote(ctx context.Context, machineType, zone string, spot bool) *pb.Money {
	pricer, ok := c.Adapter.(adapters.Pricer)
	if !ok {
		return nil
	}
	key := quoteKey{machineType, zone, spot}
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
