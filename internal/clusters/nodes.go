package clusters

import (
	"context"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// NodeLister returns a function that lists the nodes of any of the pools, once each.
// What depends on it may end nodes, so a list that is short is read again, and an
// empty one is never taken for a pool that has ready nodes.
func (c *Cluster) NodeLister(ctx context.Context, pools ...*adapters.Pool) func(*adapters.Pool) ([]*pb.Node, error) {
	listed := map[string][]*pb.Node{}
	return func(pool *adapters.Pool) ([]*pb.Node, error) {
		if nodes, ok := listed[pool.NativeID]; ok {
			return nodes, nil
		}
		// A planner asks about the pool as it will be; the cloud knows it as it is.
		if i := slices.IndexFunc(pools, func(p *adapters.Pool) bool { return p != nil && p.NativeID == pool.NativeID }); i >= 0 {
			pool = pools[i]
		}
		nodes, err := c.Nodes(ctx, pool)
		if err == nil && len(nodes) < int(max(pool.Existing, pool.Target())) {
			var again []*pb.Node
			if again, err = c.Nodes(ctx, pool); len(again) > len(nodes) {
				nodes = again
			}
		}
		if err != nil {
			return nil, stillShown(pool, err)
		}
		if len(nodes) == 0 && pool.Ready > 0 {
			return nil, adapters.Errorf(adapters.Unavailable, "the cloud lists no nodes for %s, though it counts %d", pool.NativeName, pool.Ready)
		}
		listed[pool.NativeID] = nodes
		return nodes, nil
	}
}

// Attachments returns a function that names what is attached to a pool, or nil if
// the adapter reads none.
func (c *Cluster) Attachments(ctx context.Context) func(*adapters.Pool) ([]string, error) {
	reader, ok := c.Adapter.(adapters.AttachmentReader)
	if !ok {
		return nil
	}
	return func(pool *adapters.Pool) ([]string, error) {
		names, err := reader.Attachments(ctx, pool)
		return names, stillShown(pool, err)
	}
}

// stillShown makes "not found" a passing error, for a pool that was just read. The
// next read of the pool tells whether it is gone.
func stillShown(pool *adapters.Pool, err error) error {
	if adapters.ClassOf(err) == adapters.NotFound {
		return adapters.Errorf(adapters.Unavailable, "the cloud showed %s, and then did not find it", pool.NativeName)
	}
	return err
}
