package ess

import (
	"cmp"
	"context"
	"slices"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// Get implements adapters.Adapter.
func (a *Adapter) Get(ctx context.Context, ref adapters.Ref) (*adapters.Pool, error) {
	g, err := a.group(ctx, ref)
	if err != nil {
		return nil, err
	}
	pools, err := a.pools(ctx, []*group{g}, inGroup{g.ID})
	if err != nil {
		return nil, err
	}
	return pools[0], nil
}

// List implements adapters.Adapter.
func (a *Adapter) List(ctx context.Context) ([]*adapters.Pool, error) {
	groups, err := a.groups(ctx, groupFilter{})
	if err != nil {
		return nil, err
	}
	groups = slices.DeleteFunc(groups, func(g *group) bool { return !a.inCluster(g) })
	if len(groups) == 0 {
		return nil, nil
	}
	return a.pools(ctx, groups, inGroup{})
}

// Nodes implements adapters.Adapter.
func (a *Adapter) Nodes(ctx context.Context, pool *adapters.Pool) ([]*pb.Node, error) {
	g, err := a.group(ctx, pool.Ref)
	if err != nil {
		return nil, err
	}
	views, err := a.views(ctx, []*group{g}, inGroup{g.ID})
	if err != nil {
		return nil, err
	}
	nodes := views[0].nodes()
	slices.SortFunc(nodes, func(a, b *pb.Node) int { return strings.Compare(a.GetName(), b.GetName()) })
	return nodes, nil
}

// inCluster goes by our tag, or for another tool's group by its vSwitches.
func (a *Adapter) inCluster(g *group) bool {
	if cluster, ok := g.tags()[clusterTag]; ok {
		return cluster == a.cfg.GetClusterId()
	}
	return slices.ContainsFunc(g.vSwitches(), func(id string) bool { return slices.Contains(a.cfg.GetSubnets(), id) })
}

// group finds one group. ESS answers an unknown ID or name with an empty list.
func (a *Adapter) group(ctx context.Context, ref adapters.Ref) (*group, error) {
	filter := groupFilter{IDs: []string{ref.NativeID}}
	matches := func(g *group) bool { return g.ID == ref.NativeID }
	if ref.NativeID == "" {
		filter = groupFilter{Names: []string{ref.NativeName}}
		matches = func(g *group) bool { return g.Name == ref.NativeName && g.tags()[uidTag] == ref.UID }
	}
	groups, err := a.groups(ctx, filter)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(groups, matches); i >= 0 {
		return groups[i], nil
	}
	return nil, adapters.Errorf(adapters.NotFound, "there is no scaling group %s", cmp.Or(ref.NativeID, ref.NativeName))
}

func (a *Adapter) groups(ctx context.Context, filter groupFilter) ([]*group, error) {
	return listAll[groupsReply](ctx, a.client, essAPI, "DescribeScalingGroups", 50, filter)
}

func (a *Adapter) configurations(ctx context.Context, scope inGroup) ([]*configuration, error) {
	return listAll[configurationsReply](ctx, a.client, essAPI, "DescribeScalingConfigurations", 50, scope)
}

func (a *Adapter) instances(ctx context.Context, filter instanceFilter) ([]*instance, error) {
	return listAll[instancesReply](ctx, a.client, essAPI, "DescribeScalingInstances", 100, filter)
}

// latestActivity returns the zero activity if there is none. It reads one page,
// since ESS lists the newest first.
func (a *Adapter) latestActivity(ctx context.Context, filter activityFilter) (activity, error) {
	var reply activitiesReply
	err := a.client.call(ctx, essAPI, "DescribeScalingActivities", &reply, filter, paging{1, 10})
	if err != nil || len(reply.ScalingActivities.ScalingActivity) == 0 {
		return activity{}, err
	}
	return slices.MaxFunc(reply.ScalingActivities.ScalingActivity, func(a, b activity) int {
		return strings.Compare(a.StartTime, b.StartTime)
	}), nil
}

// views reads what belongs to the groups, with one list of each kind over the scope.
func (a *Adapter) views(ctx context.Context, groups []*group, scope inGroup) ([]*view, error) {
	var vSwitches []string
	for _, g := range groups {
		vSwitches = append(vSwitches, g.vSwitches()...)
	}
	zoneOf, err := a.zones(ctx, vSwitches)
	if err != nil {
		return nil, err
	}
	configurations, err := a.configurations(ctx, scope)
	if err != nil {
		return nil, err
	}
	var instances []*instance
	if slices.ContainsFunc(groups, func(g *group) bool { return g.existing() > 0 }) {
		if instances, err = a.instances(ctx, instanceFilter{inGroup: scope}); err != nil {
			return nil, err
		}
	}
	views := make([]*view, len(groups))
	byID := map[string]*view{}
	for i, g := range groups {
		views[i] = newView(g, zoneOf)
		byID[g.ID] = views[i]
	}
	for _, c := range configurations {
		if v := byID[c.GroupID]; v != nil {
			v.configurations = append(v.configurations, c)
		}
	}
	for _, i := range instances {
		if v := byID[i.GroupID]; v != nil {
			v.instances = append(v.instances, i)
		}
	}
	return views, nil
}

func (a *Adapter) pools(ctx context.Context, groups []*group, scope inGroup) ([]*adapters.Pool, error) {
	views, err := a.views(ctx, groups, scope)
	if err != nil {
		return nil, err
	}
	pools := make([]*adapters.Pool, len(views))
	for i, v := range views {
		if v.needsActivity() {
			// A group that was deleted just now must not fail the whole list.
			v.latest, err = a.latestActivity(ctx, activityFilter{inGroup: inGroup{v.ID}})
			if err != nil && adapters.ClassOf(err) != adapters.NotFound {
				return nil, err
			}
		}
		pools[i] = a.pool(v)
	}
	return pools, nil
}
