// Package service is the gRPC handlers. Each checks its request, asks the core,
// and returns the answer; the server turns errors into statuses.
package service

import (
	"context"
	"strings"

	"go.einride.tech/aip/resourcename"
	"go.uber.org/zap"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/controllers/autoscaler"
	"github.com/nodepoold/nodepoold/internal/controllers/fleets"
	"github.com/nodepoold/nodepoold/internal/controllers/rollouts"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
	"github.com/nodepoold/nodepoold/internal/store"
)

// Service implements nodepool.v1.NodePoolService.
type Service struct {
	pb.UnimplementedNodePoolServiceServer
	Store      *store.Store
	Inventory  *inventory.Inventory
	Engine     *operations.Engine
	Clusters   func() *clusters.Set
	Pools      *pools.Manager
	Fleets     *fleets.Manager
	Autoscaler *autoscaler.Manager
	Rollouts   *rollouts.Manager
}

// New returns the handlers over a store, its inventory and its engine.
func New(s *store.Store, inv *inventory.Inventory, engine *operations.Engine, current func() *clusters.Set, log *zap.Logger) *Service {
	manager := pools.New(s, inv, engine, current)
	return &Service{
		Store: s, Inventory: inv, Engine: engine, Clusters: current, Pools: manager, Fleets: fleets.New(s, inv, engine, manager, current, log),
		Autoscaler: autoscaler.New(s, inv, manager, current, log), Rollouts: rollouts.New(s, inv, engine, manager, current, log),
	}
}

const (
	allClusters = "clusters/-"
	maxID       = 63
)

// The patterns of resource names.
const (
	clusterPattern = "clusters/{cluster}"
	poolPattern    = "clusters/{cluster}/nodePools/{pool}"
	fleetPattern   = "fleets/{fleet}"
)

// isName reports whether name fits a pattern, with a valid ID for each variable.
func isName(name, pattern string) bool {
	// Match would also take a leading slash, or a full name with a service's host.
	if strings.HasPrefix(name, "/") || !resourcename.Match(pattern, name) {
		return false
	}
	var segments resourcename.Scanner
	segments.Init(name)
	// Collections and IDs alternate.
	for isID := false; segments.Scan(); isID = !isID {
		if id := string(segments.Segment()); isID && (len(id) > maxID || !pools.IsID(id)) {
			return false
		}
	}
	return true
}

// cluster returns the cluster that a request's field names.
func (s *Service) cluster(field, name string) (*clusters.Cluster, error) {
	if !isName(name, clusterPattern) {
		return nil, problem.Field(problem.InvalidSpec, field, "write it as clusters/{cluster}")
	}
	return s.Clusters().Of(name)
}

// clusterOfPool returns the cluster of the pool that a request's field names.
func (s *Service) clusterOfPool(field, name string) (*clusters.Cluster, error) {
	if err := checkPoolName(field, name); err != nil {
		return nil, err
	}
	return s.Clusters().Of(name)
}

func checkPoolName(field, name string) error {
	if !isName(name, poolPattern) {
		return problem.Field(problem.InvalidSpec, field, "write it as clusters/{cluster}/nodePools/{pool}, with lower-case letters, digits and hyphens in each ID")
	}
	return nil
}

// clustersOf returns the clusters that a parent stands for and the caller may see.
func (s *Service) clustersOf(ctx context.Context, parent string) ([]*clusters.Cluster, error) {
	if parent != allClusters {
		cluster, err := s.cluster("parent", parent)
		return []*clusters.Cluster{cluster}, err
	}
	var visible []*clusters.Cluster
	for _, cluster := range s.Clusters().All() {
		if access.From(ctx).SeesCluster(cluster.Name) {
			visible = append(visible, cluster)
		}
	}
	return visible, nil
}

func actorOf(ctx context.Context) pools.Actor {
	caller := access.From(ctx)
	return pools.Actor{Name: caller.Name, Rights: caller}
}

func notFound(name string) error { return problem.New(problem.NotFound, "there is no %s", name) }
