package service

import (
	"context"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// clusterReadTimeout is how long GetCluster waits before it answers without the cloud.
const clusterReadTimeout = 5 * time.Second

// GetCluster implements the RPC.
func (s *Service) GetCluster(ctx context.Context, req *pb.GetClusterRequest) (*pb.Cluster, error) {
	cluster, err := s.cluster("name", req.GetName())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, clusterReadTimeout)
	defer cancel()
	_, err = cluster.Catalog(ctx)
	if updater, ok := cluster.Adapter.(adapters.ClusterUpdater); ok && err == nil {
		var settings *pb.Cluster
		if settings, err = updater.Settings(ctx); err == nil {
			return s.Pools.DescribeWith(cluster, settings), nil
		}
	}
	out := s.Pools.Describe(cluster)
	if err != nil {
		e := problem.From(err)
		out.Conditions = []*pb.Condition{{Type: pb.Condition_STALE, Reason: string(e.Reason), Message: e.Message}}
	}
	return out, nil
}

// ListClusters implements the RPC.
func (s *Service) ListClusters(ctx context.Context, req *pb.ListClustersRequest) (*pb.ListClustersResponse, error) {
	p, err := parsePage(req, "clusters")
	if err != nil {
		return nil, err
	}
	visible, err := s.clustersOf(ctx, allClusters)
	if err != nil {
		return nil, err
	}
	reply := &pb.ListClustersResponse{}
	for _, provider := range s.Clusters().Providers {
		reply.Providers = append(reply.Providers, &pb.Provider{Id: provider.Name, DisplayName: provider.DisplayName, Color: provider.Color})
	}
	visible, reply.NextPageToken = byKey(p, visible, func(c *clusters.Cluster) string { return c.Name })
	for _, cluster := range visible {
		reply.Clusters = append(reply.Clusters, s.Pools.Describe(cluster))
	}
	return reply, nil
}

type catalogRequest interface {
	pageRequest
	GetParent() string
}

func (s *Service) catalogPage(ctx context.Context, req catalogRequest, list string) (*adapters.Catalog, page, error) {
	cluster, err := s.cluster("parent", req.GetParent())
	if err != nil {
		return nil, page{}, err
	}
	p, err := parsePage(req, req.GetParent(), list)
	if err != nil {
		return nil, p, err
	}
	catalog, err := cluster.Catalog(ctx)
	return catalog, p, err
}

// ListMachineTypes implements the RPC.
func (s *Service) ListMachineTypes(ctx context.Context, req *pb.ListMachineTypesRequest) (*pb.ListMachineTypesResponse, error) {
	catalog, p, err := s.catalogPage(ctx, req, "machineTypes")
	if err != nil {
		return nil, err
	}
	types, next, err := byOffset(p, plan.AllowedTypes(catalog))
	return &pb.ListMachineTypesResponse{MachineTypes: types, NextPageToken: next}, err
}

// ListImages implements the RPC.
func (s *Service) ListImages(ctx context.Context, req *pb.ListImagesRequest) (*pb.ListImagesResponse, error) {
	catalog, p, err := s.catalogPage(ctx, req, "images")
	if err != nil {
		return nil, err
	}
	images, next, err := byOffset(p, catalog.Images)
	return &pb.ListImagesResponse{Images: images, NextPageToken: next}, err
}
