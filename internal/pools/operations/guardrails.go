package operations

import (
	"context"

	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// CheckGuardrails refuses an order that its cluster's guardrails forbid. Submit
// runs it inside its transaction, so that two concurrent changes cannot each
// fit the limit and together exceed it.
func CheckGuardrails(ctx context.Context, r store.Reader, order *Order) error {
	if order.Cluster.Config.GetGuardrails() == nil || order.Plan.Resolution == nil {
		return nil
	}
	// A plan that can grow a pool was made from the catalog, so one is cached.
	return order.Plan.CheckGuardrails(order.Before, order.Seen.Pool, order.Cluster.Adapter.Traits(), order.Cluster.CachedCatalog(), func() ([]*state.Pool, error) {
		return r.PoolsOf(ctx, order.Cluster.Name)
	})
}
