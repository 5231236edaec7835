// Package service is the gRPC handlers. Each checks its request, asks the core,
// and returns the answer; the server turns errors into statuses.
package service

import (
	"context"
	"regexp"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/access"
	"github.com/nodepoold/nodepoold/internal/fleet"
	"github.com/nodepoold/nodepoold/internal/inventory"
	"github.com/nodepoold/nodepoold/internal/operations"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
)

// Service implements nodepool.v1.NodePoolService.
type Service struct {
	pb.UnimplementedNodePoolServiceServer
	Store     *store.Store
	Inventory *inventory.Inventory
	Engine    *operations.Engine
	Fleet     func() *fleet.Fleet
}

const (
	allClusters = "clusters/-"
	// maxPoolID fits the strictest cloud. Pools that we only found may have longer IDs.
	maxPoolID = 25
	maxID     = 63
)

var idPattern = regexp.MustCompile(`^[a-z]([a-z0-9-]*[a-z0-9])?$`)

// isName reports whether name is made of these collections, each with a valid ID.
func isName(name string, collections ...string) bool {
	parts := strings.Split(name, "/")
	if len(parts) != 2*len(collections) {
		return false
	}
	for i, collection := range collections {
		if id := parts[2*i+1]; parts[2*i] != collection || len(id) > maxID || !idPattern.MatchString(id) {
			return false
		}
	}
	return true
}

func checkPoolID(field, id string) error {
	if len(id) > maxPoolID || !idPattern.MatchString(id) {
		return problem.Field(problem.InvalidSpec, field, "a pool's ID has 1 to %d lower-case letters, digits and hyphens, starts with a letter and does not end with a hyphen", maxPoolID)
	}
	return nil
}

// cluster returns the cluster that a request's field names.
func (s *Service) cluster(field, name string) (*fleet.Cluster, error) {
	if !isName(name, "clusters") {
		return nil, problem.Field(problem.InvalidSpec, field, "write it as clusters/{cluster}")
	}
	return s.Fleet().Of(name)
}

// clusterOfPool returns the cluster of the pool that a request's field names.
func (s *Service) clusterOfPool(field, name string) (*fleet.Cluster, error) {
	if !isName(name, "clusters", "nodePools") {
		return nil, problem.Field(problem.InvalidSpec, field, "write it as clusters/{cluster}/nodePools/{pool}, with lower-case letters, digits and hyphens in each ID")
	}
	return s.Fleet().Of(name)
}

// clusters returns those that a parent stands for and the caller may see.
func (s *Service) clusters(ctx context.Context, parent string) ([]*fleet.Cluster, error) {
	if parent != allClusters {
		cluster, err := s.cluster("parent", parent)
		return []*fleet.Cluster{cluster}, err
	}
	var visible []*fleet.Cluster
	for _, cluster := range s.Fleet().Clusters() {
		if access.From(ctx).Sees(cluster.Name) {
			visible = append(visible, cluster)
		}
	}
	return visible, nil
}

func notFound(name string) error { return problem.New(problem.NotFound, "there is no %s", name) }
