package fleet

import (
	"context"
	"maps"
	"sync"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/flight"
)

// sharedPollFrom is how many waiting operations make one list cheaper than a
// read each.
const sharedPollFrom = 3

// Cluster is one configured cluster.
type Cluster struct {
	// Name is clusters/{cluster}.
	Name    string
	Config  *configpb.Cluster
	Adapter adapters.Adapter
	// Kube is nil without a kubeconfig.
	Kube Kube

	catalogTTL, pollInterval time.Duration

	catalog catalogCache
	gets    flight.Group[Sighting]
	lists   flight.Group[*Listing]

	mu       sync.Mutex
	lastList *Listing
	polled   map[string]time.Time
	members  map[string][]*pb.Node
	quotes   map[quoteKey]quote
}

// Sighting is one pool as the cloud showed it.
type Sighting struct {
	// Pool is nil if the cloud has no such pool. It is shared: do not change it.
	Pool *adapters.Pool
	// At is when the cloud was asked.
	At time.Time
}

// Listing is all of a cluster's pools as the cloud showed them.
type Listing struct {
	// Pools are by native ID. They are shared: do not change them.
	Pools map[string]*adapters.Pool
	// At is when the cloud was asked.
	At time.Time
}

// Look reads a pool afresh. Concurrent callers share calls.
func (c *Cluster) Look(ctx context.Context, ref adapters.Ref) (Sighting, error) {
	return c.gets.Do(ctx, ref.NativeID+"/"+ref.NativeName, func(ctx context.Context) (Sighting, error) {
		at := time.Now()
		pool, err := c.Adapter.Get(ctx, ref)
		if adapters.ClassOf(err) == adapters.NotFound {
			return Sighting{At: at}, nil
		}
		if err != nil {
			return Sighting{}, err
		}
		return Sighting{c.vouch(ctx, pool)[0], at}, nil
	})
}

// List reads all pools, unless a listing begun after the given time is at hand.
func (c *Cluster) List(ctx context.Context, after time.Time) (*Listing, error) {
	if recent := c.listedAfter(after); recent != nil {
		return recent, nil
	}
	return c.lists.Do(ctx, "", func(ctx context.Context) (*Listing, error) {
		if recent := c.listedAfter(after); recent != nil {
			return recent, nil
		}
		listing := &Listing{Pools: map[string]*adapters.Pool{}, At: time.Now()}
		pools, err := c.Adapter.List(ctx)
		if err != nil {
			return nil, err
		}
		for _, pool := range c.vouch(ctx, pools...) {
			listing.Pools[pool.NativeID] = pool
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		maps.DeleteFunc(c.members, func(id string, _ []*pb.Node) bool { return listing.Pools[id] == nil })
		c.lastList = listing
		return listing, nil
	})
}

func (c *Cluster) listedAfter(after time.Time) *Listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastList != nil && c.lastList.At.After(after) {
		return c.lastList
	}
	return nil
}

// Poll is Look for an operation that waits for nodes. When several wait they
// share a listing, which is at most a poll interval old and begun after since.
func (c *Cluster) Poll(ctx context.Context, ref adapters.Ref, since time.Time) (Sighting, error) {
	if c.waiting(ref.NativeID) >= sharedPollFrom {
		after := time.Now().Add(-c.pollInterval)
		if since.After(after) {
			after = since
		}
		listing, err := c.List(ctx, after)
		if err != nil {
			return Sighting{}, err
		}
		// A list may lag, so a pool that is not in it gets a read of its own.
		if pool := listing.Pools[ref.NativeID]; pool != nil && listing.At.After(since) {
			return Sighting{pool, listing.At}, nil
		}
	}
	return c.Look(ctx, ref)
}

// waiting notes a poll, and returns how many pools were polled lately.
func (c *Cluster) waiting(nativeID string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.polled[nativeID] = now
	maps.DeleteFunc(c.polled, func(_ string, at time.Time) bool { return now.Sub(at) > 3*c.pollInterval })
	return len(c.polled)
}

// Nodes lists a pool's nodes afresh.
func (c *Cluster) Nodes(ctx context.Context, pool *adapters.Pool) ([]*pb.Node, error) {
	nodes, err := c.Adapter.Nodes(ctx, pool)
	if err != nil || c.Kube == nil || pool.Readiness != pb.NodePoolStatus_KUBERNETES {
		return nodes, err
	}
	isReady, err := c.Kube.Ready(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if node.GetState() == pb.Node_READY && !isReady(node) {
			node.State, node.Error = pb.Node_NOT_READY, "its Kubernetes Node is missing or not Ready"
		}
	}
	return nodes, nil
}
