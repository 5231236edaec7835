package fleet

import (
	"context"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// vouch has Kubernetes count the pools' ready nodes, if there is a kubeconfig.
// Where that fails the cloud's count stands, and Readiness says so.
func (c *Cluster) vouch(ctx context.Context, pools ...*adapters.Pool) []*adapters.Pool {
	if c.Kube == nil {
		return pools
	}
	isReady, err := c.Kube.Ready(ctx)
	if err != nil {
		return pools
	}
	vouched := slices.Clone(pools)
	for i, pool := range pools {
		if ready, err := c.countReady(ctx, pool, isReady); err == nil {
			own := *pool
			own.Ready, own.Readiness = ready, pb.NodePoolStatus_KUBERNETES
			vouched[i] = &own
		}
	}
	return vouched
}

// NodeRemoved drops what is remembered of a pool's nodes. A Node stays Ready for
// most of a minute after its VM goes, and would be counted for its replacement.
func (c *Cluster) NodeRemoved(nativeID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.members, nativeID)
}

// countReady asks the cloud which nodes a pool has only when those that it had
// before do not account for the cloud's own count, or may be on their way out.
func (c *Cluster) countReady(ctx context.Context, pool *adapters.Pool, isReady func(*pb.Node) bool) (int32, error) {
	count := func(nodes []*pb.Node) (n int32) {
		for _, node := range nodes {
			if node.GetState() == pb.Node_READY && isReady(node) {
				n++
			}
		}
		return n
	}
	c.mu.Lock()
	known := c.members[pool.NativeID]
	c.mu.Unlock()
	if pool.Ready == 0 || (count(known) == pool.Ready && pool.Ready == pool.Existing && (pool.Outdated == nil || *pool.Outdated == 0)) {
		return pool.Ready, nil
	}
	nodes, err := c.Adapter.Nodes(ctx, pool)
	if err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members[pool.NativeID] = nodes
	return count(nodes), nil
}
