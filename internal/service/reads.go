package service

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/filter"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/server/access"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// refreshTimeout is how long a list with refresh waits for a cloud.
const refreshTimeout = 30 * time.Second

// GetNodePool implements the RPC.
func (s *Service) GetNodePool(ctx context.Context, req *pb.GetNodePoolRequest) (*pb.NodePool, error) {
	cluster, err := s.clusterOfPool("name", req.GetName())
	if err != nil {
		return nil, err
	}
	var pool *pb.NodePool
	if !req.GetRefresh() {
		pool = s.Inventory.Get(req.GetName())
	} else if pool, err = s.Inventory.Refresh(ctx, cluster, req.GetName()); err != nil {
		return nil, err
	}
	if pool == nil || !access.From(ctx).Sees(pool.GetOwner(), cluster.Name) {
		return nil, notFound(req.GetName())
	}
	return pool, nil
}

// scope is the pools that a list or a watch is over.
type scope struct {
	clusters []*clusters.Cluster
	prefix   string
	caller   access.Caller
	// whole says for each cluster whether the caller sees all of it, or only what some owners have.
	whole map[string]bool
	match func(*pb.NodePool) bool
}

func (s *Service) scope(ctx context.Context, parent, text string) (sc scope, err error) {
	if sc.clusters, err = s.clustersOf(ctx, parent); err != nil {
		return sc, err
	}
	if parent != allClusters {
		sc.prefix = parent + "/"
	}
	sc.caller, sc.whole = access.From(ctx), make(map[string]bool, len(sc.clusters))
	for _, cluster := range sc.clusters {
		sc.whole[cluster.Name] = sc.caller.Sees(access.NoOwner, cluster.Name)
	}
	sc.match, err = filter.Compile[*pb.NodePool](text)
	return sc, err
}

func (sc scope) visible(pool *pb.NodePool) bool {
	whole, listed := sc.whole[clusters.ClusterName(pool.GetName())]
	return whole || (listed && sc.permitted(pool))
}

// permitted is visible for a pool whose cluster need not be in the config.
func (sc scope) permitted(pool *pb.NodePool) bool {
	return sc.caller.Sees(pool.GetOwner(), clusters.ClusterName(pool.GetName()))
}

func (sc scope) byOwner(cluster string) bool {
	whole, listed := sc.whole[cluster]
	return listed && !whole
}

func (sc scope) shows(pool *pb.NodePool) bool { return sc.visible(pool) && sc.match(pool) }

func (s *Service) unreachable(among []*clusters.Cluster) []string {
	var names []string
	for _, cluster := range among {
		if s.Inventory.Stale(cluster.Name) != nil {
			names = append(names, cluster.Name)
		}
	}
	return names
}

// ListNodePools implements the RPC.
func (s *Service) ListNodePools(ctx context.Context, req *pb.ListNodePoolsRequest) (*pb.ListNodePoolsResponse, error) {
	sc, err := s.scope(ctx, req.GetParent(), req.GetFilter())
	if err != nil {
		return nil, err
	}
	key, err := filter.Order[*pb.NodePool](req.GetOrderBy(), s.Clusters().Config.GetExchangeRates())
	if err != nil {
		return nil, err
	}
	p, err := parsePage(req, req.GetParent(), req.GetFilter()+req.GetOrderBy())
	if err != nil {
		return nil, err
	}
	var failures map[string]error
	if req.GetRefresh() && req.GetPageToken() == "" {
		bounded, cancel := context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
		failures = s.Inventory.Sync(bounded, sc.clusters...)
	}
	reply := &pb.ListNodePoolsResponse{Unreachable: slices.AppendSeq(s.unreachable(sc.clusters), maps.Keys(failures))}
	slices.Sort(reply.Unreachable)
	reply.Unreachable = slices.Compact(reply.Unreachable)
	if req.GetOrderBy() != "" {
		s.pageInOrder(reply, sc, p, key)
		return reply, nil
	}
	reply.NodePools, reply.NextPageToken = trim(p, s.Inventory.List(sc.prefix, p.after, p.size+1, sc.shows), (*pb.NodePool).GetName)
	reply.TotalSize = new(s.count(sc, req.GetFilter() != ""))
	return reply, nil
}

func (s *Service) pageInOrder(reply *pb.ListNodePoolsResponse, sc scope, p page, key func(*pb.NodePool) string) {
	var all []keyed[string]
	s.Inventory.Each(sc.prefix, func(_ *state.Pool, pool *pb.NodePool) {
		if sc.shows(pool) {
			all = append(all, keyed[string]{key(pool), pool.GetName()})
		}
	})
	reply.TotalSize = new(int32(len(all)))
	names, next := inOrder(p, all)
	for _, name := range names {
		// It may have changed since it was sorted.
		if pool := s.Inventory.Get(name); pool != nil && sc.visible(pool) {
			reply.NodePools = append(reply.NodePools, pool)
		}
	}
	reply.NextPageToken = next
}

// count looks at each pool only where it has to.
func (s *Service) count(sc scope, filtered bool) (n int32) {
	for cluster, whole := range sc.whole {
		if whole && !filtered {
			n += int32(s.Inventory.Count(cluster))
			continue
		}
		s.Inventory.Each(cluster+"/", func(_ *state.Pool, pool *pb.NodePool) {
			if sc.shows(pool) {
				n++
			}
		})
	}
	return n
}

// WatchNodePools implements the RPC.
func (s *Service) WatchNodePools(req *pb.WatchNodePoolsRequest, stream grpc.ServerStreamingServer[pb.WatchNodePoolsResponse]) error {
	sc, err := s.scope(stream.Context(), req.GetParent(), req.GetFilter())
	if err != nil {
		return err
	}
	return s.Inventory.Watch(stream.Context(), inventory.Watch{
		Prefix: sc.prefix, Visible: sc.visible, Match: sc.match, Permitted: sc.permitted, ByOwner: sc.byOwner, ResumeToken: req.GetResumeToken(),
		Unreachable: func() []string { return s.unreachable(sc.clusters) },
	}, stream.Send)
}

// ListRevisions implements the RPC.
func (s *Service) ListRevisions(ctx context.Context, req *pb.ListRevisionsRequest) (*pb.ListRevisionsResponse, error) {
	if _, err := s.clusterOfPool("parent", req.GetParent()); err != nil {
		return nil, err
	}
	p, err := parsePage(req, req.GetParent(), "revisions")
	if err != nil {
		return nil, err
	}
	all, err := s.Pools.History(ctx, actorOf(ctx), req.GetParent())
	reply := &pb.ListRevisionsResponse{}
	reply.Revisions, reply.NextPageToken = byKey(p, all, func(r *pb.Revision) string { return fmt.Sprintf("%010d", math.MaxInt32-r.GetRevision()) })
	return reply, err
}

// GetCosts implements the RPC.
func (s *Service) GetCosts(ctx context.Context, req *pb.GetCostsRequest) (*pb.Costs, error) {
	sc, err := s.scope(ctx, allClusters, req.GetFilter())
	if err != nil {
		return nil, err
	}
	costs, err := s.Pools.Costs(sc.clusters, sc.shows, req.GetGroupBy(), req.GetCurrency())
	if err == nil {
		costs.Unreachable = s.unreachable(sc.clusters)
	}
	return costs, err
}
