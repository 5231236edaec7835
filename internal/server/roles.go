package server

import (
	"context"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	ca "github.com/nodepoold/nodepoold/internal/controllers/autoscaler/externalgrpc"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

// rule is the role that a method needs, and where.
type rule struct {
	role access.Role
	in   place
}

// place says which of a request's fields names the cluster.
type place int

const (
	// anyCluster is for a method whose handler shows only what the caller may see.
	anyCluster place = iota
	inParent
	// inParentOrAny takes clusters/- as anyCluster.
	inParentOrAny
	inName
	inNodePool
	inCluster
	// inOperation is the named operation's target.
	inOperation
	// ownCluster is the one whose autoscalerSubject the caller is. No binding gives that, so
	// the role only says whether the method changes anything.
	ownCluster
)

// rules holds every method that may be called. One that is not here is denied.
var rules = map[string]rule{
	pb.NodePoolService_GetCaller_FullMethodName: {access.None, anyCluster},

	pb.NodePoolService_GetNodePool_FullMethodName:          {access.Viewer, inName},
	pb.NodePoolService_ListNodePools_FullMethodName:        {access.Viewer, inParentOrAny},
	pb.NodePoolService_WatchNodePools_FullMethodName:       {access.Viewer, inParentOrAny},
	pb.NodePoolService_CompareNodePool_FullMethodName:      {access.Viewer, inParentOrAny},
	pb.NodePoolService_PlanNodePool_FullMethodName:         {access.Viewer, inNodePool},
	pb.NodePoolService_ListNodes_FullMethodName:            {access.Viewer, inParentOrAny},
	pb.NodePoolService_ListRevisions_FullMethodName:        {access.Viewer, inParent},
	pb.NodePoolService_GetCosts_FullMethodName:             {access.Viewer, anyCluster},
	pb.NodePoolService_GetCluster_FullMethodName:           {access.Viewer, inName},
	pb.NodePoolService_ListClusters_FullMethodName:         {access.Viewer, anyCluster},
	pb.NodePoolService_ListMachineTypes_FullMethodName:     {access.Viewer, inParent},
	pb.NodePoolService_ListImages_FullMethodName:           {access.Viewer, inParent},
	longrunningpb.Operations_GetOperation_FullMethodName:   {access.Viewer, anyCluster},
	longrunningpb.Operations_ListOperations_FullMethodName: {access.Viewer, anyCluster},
	longrunningpb.Operations_WaitOperation_FullMethodName:  {access.Viewer, inOperation},

	pb.NodePoolService_CreateNodePool_FullMethodName:        {access.Operator, inParent},
	pb.NodePoolService_UpdateNodePool_FullMethodName:        {access.Operator, inNodePool},
	pb.NodePoolService_RollbackNodePool_FullMethodName:      {access.Operator, inName},
	pb.NodePoolService_ResizeNodePool_FullMethodName:        {access.Operator, inName},
	pb.NodePoolService_RollNodePool_FullMethodName:          {access.Operator, inName},
	pb.NodePoolService_DeleteNode_FullMethodName:            {access.Operator, inName},
	pb.NodePoolService_DeleteNodePool_FullMethodName:        {access.Operator, inName},
	longrunningpb.Operations_CancelOperation_FullMethodName: {access.Operator, inOperation},

	// A fleet has several clusters, and package fleets wants the role in each.
	pb.FleetService_GetFleet_FullMethodName:    {access.Viewer, anyCluster},
	pb.FleetService_ListFleets_FullMethodName:  {access.Viewer, anyCluster},
	pb.FleetService_WatchFleets_FullMethodName: {access.Viewer, anyCluster},
	pb.FleetService_PlanFleet_FullMethodName:   {access.Viewer, anyCluster},
	pb.FleetService_CreateFleet_FullMethodName: {access.Operator, anyCluster},
	pb.FleetService_UpdateFleet_FullMethodName: {access.Operator, anyCluster},
	pb.FleetService_DeleteFleet_FullMethodName: {access.Operator, anyCluster},

	// Package rollouts wants the role on each of a rollout's pools.
	pb.RolloutService_GetRollout_FullMethodName:    {access.Viewer, anyCluster},
	pb.RolloutService_ListRollouts_FullMethodName:  {access.Viewer, anyCluster},
	pb.RolloutService_CreateRollout_FullMethodName: {access.Operator, anyCluster},
	pb.RolloutService_PauseRollout_FullMethodName:  {access.Operator, anyCluster},
	pb.RolloutService_ResumeRollout_FullMethodName: {access.Operator, anyCluster},
	pb.RolloutService_CancelRollout_FullMethodName: {access.Operator, anyCluster},

	pb.NodePoolService_AdoptNodePool_FullMethodName:         {access.Admin, inName},
	pb.NodePoolService_ReleaseNodePool_FullMethodName:       {access.Admin, inName},
	pb.NodePoolService_UpdateCluster_FullMethodName:         {access.Admin, inCluster},
	pb.NodePoolService_ListAuditEntries_FullMethodName:      {access.Admin, anyCluster},
	longrunningpb.Operations_DeleteOperation_FullMethodName: {access.Admin, anyCluster},

	ca.CloudProvider_NodeGroups_FullMethodName:                  {access.Viewer, ownCluster},
	ca.CloudProvider_NodeGroupForNode_FullMethodName:            {access.Viewer, ownCluster},
	ca.CloudProvider_Refresh_FullMethodName:                     {access.Viewer, ownCluster},
	ca.CloudProvider_Cleanup_FullMethodName:                     {access.Viewer, ownCluster},
	ca.CloudProvider_GPULabel_FullMethodName:                    {access.Viewer, ownCluster},
	ca.CloudProvider_GetAvailableGPUTypes_FullMethodName:        {access.Viewer, ownCluster},
	ca.CloudProvider_NodeGroupTargetSize_FullMethodName:         {access.Viewer, ownCluster},
	ca.CloudProvider_NodeGroupNodes_FullMethodName:              {access.Viewer, ownCluster},
	ca.CloudProvider_NodeGroupTemplateNodeInfo_FullMethodName:   {access.Viewer, ownCluster},
	ca.CloudProvider_NodeGroupGetOptions_FullMethodName:         {access.Viewer, ownCluster},
	ca.CloudProvider_PricingNodePrice_FullMethodName:            {access.Viewer, ownCluster},
	ca.CloudProvider_PricingPodPrice_FullMethodName:             {access.Viewer, ownCluster},
	ca.CloudProvider_NodeGroupIncreaseSize_FullMethodName:       {access.Operator, ownCluster},
	ca.CloudProvider_NodeGroupDecreaseTargetSize_FullMethodName: {access.Operator, ownCluster},
	ca.CloudProvider_NodeGroupDeleteNodes_FullMethodName:        {access.Operator, ownCluster},
}

// need is a role in some clusters, or with none in any.
type need struct {
	role     access.Role
	clusters []string
	// owners are those whose things the call is about. With none, a role on anything will do.
	owners []string
}

// authorize refuses a request that its caller may not make, and notes in the
// call what it needs.
func (s *Server) authorize(ctx context.Context, c *call, req any) error {
	rule, ok := rules[c.method]
	if !ok {
		return problem.New(problem.PermissionDenied, "no role may call %s", c.method)
	}
	c.need = need{role: rule.role}
	switch name := rule.in.nameIn(req); {
	case rule.in == ownCluster:
		return c.caller.RequireAutoscaler()
	case rule.in == anyCluster, rule.in == inParentOrAny && clusters.ClusterName(name) == "clusters/-":
	case rule.in == inOperation:
		meta, err := s.operations.Metadata(ctx, name)
		if err != nil {
			return err
		}
		c.need.clusters, c.need.owners = clusters.Concerned(meta), []string{meta.GetOwner()}
	case rule.in == inCluster:
		c.need.clusters, c.need.owners = []string{clusters.ClusterName(name)}, []string{access.NoOwner}
	default:
		return s.authorizeInCluster(c, name, req)
	}
	return c.need.check(c.caller)
}

// authorizeInCluster is for a request that names a cluster or a pool. It needs the role on
// what the pool's owner has, and on what the owner in its spec has.
func (s *Server) authorizeInCluster(c *call, name string, req any) error {
	cluster := clusters.ClusterName(name)
	c.need.clusters = []string{cluster}
	if err := c.need.check(c.caller); err != nil || c.caller.Role(access.NoOwner, cluster) >= c.need.role {
		return err
	}
	if pool := s.service.Inventory.Record(name); pool != nil {
		owner := pool.GetSpec().GetOwner()
		if !c.caller.Sees(owner, cluster) && readMethod.MatchString(c.method) {
			return problem.New(problem.NotFound, "there is no %s", name)
		}
		c.need.owners = append(c.need.owners, owner)
	}
	if owner := specIn(req).GetOwner(); owner != access.NoOwner {
		c.need.owners = append(c.need.owners, owner)
	}
	return c.need.check(c.caller)
}

// nameIn returns the name that a request has in this place.
func (p place) nameIn(req any) string {
	switch p {
	case inParent, inParentOrAny:
		return req.(interface{ GetParent() string }).GetParent()
	case inName, inOperation:
		return req.(interface{ GetName() string }).GetName()
	case inNodePool:
		return specIn(req).GetName()
	case inCluster:
		return req.(interface{ GetCluster() *pb.Cluster }).GetCluster().GetName()
	default:
		return ""
	}
}

// specIn returns the pool's spec that a request carries, or nil.
func specIn(req any) *pb.NodePool {
	if withPool, ok := req.(interface{ GetNodePool() *pb.NodePool }); ok {
		return withPool.GetNodePool()
	}
	return nil
}

// check gives the same answer whether or not the cluster exists.
func (n need) check(caller access.Caller) error {
	switch {
	case len(n.clusters) == 0:
		return caller.RequireAnywhere(n.role)
	case len(n.owners) == 0:
		return caller.RequireIn(n.role, n.clusters[0])
	}
	for _, owner := range n.owners {
		if err := caller.Require(n.role, owner, n.clusters...); err != nil {
			return err
		}
	}
	return nil
}
