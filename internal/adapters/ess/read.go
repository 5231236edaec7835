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
	one, err := a.readGroup(ctx, ref)
	if err != nil {
		return nil, err
	}
	pools, err := a.pools(ctx, one.groups, one.contents)
	if err != nil {
		return nil, err
	}
	return pools[0], nil
}

// List implements adapters.Adapter. ESS lists only the whole region.
func (a *Adapter) List(ctx context.Context) ([]*adapters.Pool, error) {
	type region struct {
		groups adapters.Index[*group]
		contents
	}
	all, err := adapters.Share(ctx, a.client.env.Gate, "groups", func(ctx context.Context) (region, error) {
		found, err := a.read(ctx, func() ([]*group, inGroup, error) {
			groups, err := a.groups(ctx, groupFilter{})
			return slices.DeleteFunc(groups, (*group).runsContainers), inGroup{}, err
		})
		return region{adapters.NewIndex(found.groups, (*group).homes), found.contents}, err
	})
	if err != nil {
		return nil, err
	}
	ours := append([]string{taggedHome(a.cfg.GetClusterId())}, a.cfg.GetSubnets()...)
	return a.pools(ctx, all.groups.Under(ours...), all.contents)
}

// Nodes implements adapters.Adapter.
func (a *Adapter) Nodes(ctx context.Context, pool *adapters.Pool) ([]*pb.Node, error) {
	one, err := a.readGroup(ctx, pool.Ref)
	if adapters.ClassOf(err) == adapters.NotFound {
		one, err = a.readGroup(ctx, pool.Ref) // the caller has seen it, so one miss is not enough
	}
	if err != nil {
		return nil, err
	}
	views, err := a.views(ctx, one.groups, one.contents)
	if err != nil {
		return nil, err
	}
	nodes := views[0].nodes()
	slices.SortFunc(nodes, func(a, b *pb.Node) int { return strings.Compare(a.GetName(), b.GetName()) })
	return nodes, nil
}

// ProviderID implements adapters.NodeIdentifier.
func (a *Adapter) ProviderID(_ context.Context, vm *pb.Node) (string, error) {
	return a.cfg.GetRegion() + "." + vm.GetNativeId(), nil
}

// snapshot is some groups and what they hold.
type snapshot struct {
	groups []*group
	contents
}

func (a *Adapter) readGroup(ctx context.Context, ref adapters.Ref) (snapshot, error) {
	return a.read(ctx, func() ([]*group, inGroup, error) {
		g, err := a.group(ctx, ref)
		if err != nil {
			return nil, inGroup{}, err
		}
		return []*group{g}, inGroup{g.ID}, nil
	})
}

// read lists the configurations and instances of the groups that find returns. If a list
// is empty although a group says it should not be, the reply was wrong or the group has
// changed, so everything is read once more.
func (a *Adapter) read(ctx context.Context, find func() ([]*group, inGroup, error)) (snapshot, error) {
	for range 2 {
		groups, scope, err := find()
		if err != nil || len(groups) == 0 {
			return snapshot{}, err
		}
		inside, err := a.contents(ctx, groups, scope)
		if err != nil || !slices.ContainsFunc(groups, inside.contradicts) {
			return snapshot{groups, inside}, err
		}
	}
	return snapshot{}, adapters.Errorf(adapters.Unavailable, "ESS lists no configuration or no instance for a scaling group that has them")
}

func (c contents) contradicts(g *group) bool {
	configured := g.ActiveID != "" && g.LaunchTemplate == ""
	return g.LifecycleState != groupDeleting && (configured && len(c.configurations) == 0 || g.ready() > 0 && len(c.instances) == 0)
}

// runsContainers reports whether the group's members are elastic container instances, which are no nodes.
func (g *group) runsContainers() bool { return g.GroupType == "ECI" }

// homes returns what tells a group's cluster: our cluster tag or, without one, its vSwitches.
func (g *group) homes() []string {
	for _, tag := range g.Tags.Tag {
		if tag.TagKey == clusterTag {
			return []string{taggedHome(tag.TagValue)}
		}
	}
	return g.vSwitches()
}

func taggedHome(cluster string) string { return clusterTag + "=" + cluster }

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

// activities returns the newest few, newest first. It reads one page, since ESS lists them so.
func (a *Adapter) activities(ctx context.Context, filter activityFilter) ([]activity, error) {
	var reply activitiesReply
	err := a.client.call(ctx, essAPI, "DescribeScalingActivities", &reply, filter, paging{1, 10})
	newest := reply.ScalingActivities.ScalingActivity
	slices.SortStableFunc(newest, func(a, b activity) int { return strings.Compare(b.StartTime, a.StartTime) })
	return newest, err
}

// latestActivity returns the zero activity if there is none.
func (a *Adapter) latestActivity(ctx context.Context, filter activityFilter) (activity, error) {
	newest, err := a.activities(ctx, filter)
	return append(newest, activity{})[0], err
}

// lastEnded returns the index of the newest activity that has ended, or -1.
func lastEnded(newest []activity) int {
	return slices.IndexFunc(newest, func(act activity) bool { return act.StatusCode != "InProgress" })
}

// latestAttempt returns the activity that explains why a group is short of nodes. ESS
// keeps retrying, so a running activity that has launched nothing yet is skipped for the
// last one that ended.
func (a *Adapter) latestAttempt(ctx context.Context, g *group) (activity, error) {
	newest, err := a.activities(ctx, activityFilter{inGroup: inGroup{g.ID}})
	if i := lastEnded(newest); i > 0 && g.PendingCapacity+g.PendingWaitCapacity == 0 {
		return newest[i], err
	}
	return append(newest, activity{})[0], err
}

// contents is what groups hold, by group ID.
type contents struct {
	configurations map[string][]*configuration
	instances      map[string][]*instance
}

// contents reads what the groups hold, with one list of each kind over the scope.
func (a *Adapter) contents(ctx context.Context, groups []*group, scope inGroup) (contents, error) {
	inside := contents{map[string][]*configuration{}, map[string][]*instance{}}
	configurations, err := a.configurations(ctx, scope)
	for _, c := range configurations {
		inside.configurations[c.GroupID] = append(inside.configurations[c.GroupID], c)
	}
	if err != nil || !slices.ContainsFunc(groups, func(g *group) bool { return g.existing() > 0 }) {
		return inside, err
	}
	instances, err := a.instances(ctx, instanceFilter{inGroup: scope})
	for _, i := range instances {
		inside.instances[i.GroupID] = append(inside.instances[i.GroupID], i)
	}
	return inside, err
}

func (a *Adapter) views(ctx context.Context, groups []*group, inside contents) ([]*view, error) {
	var vSwitches []string
	for _, g := range groups {
		vSwitches = append(vSwitches, g.vSwitches()...)
	}
	known, err := a.vSwitches(ctx, vSwitches)
	if err != nil {
		return nil, err
	}
	views, token := make([]*view, len(groups)), a.client.joinToken.Value()
	for i, g := range groups {
		views[i] = newView(g, known)
		views[i].joining = joining{a.join, g.tags()[poolTag], token}
		views[i].configurations, views[i].instances = inside.configurations[g.ID], inside.instances[g.ID]
	}
	return views, nil
}

func (a *Adapter) pools(ctx context.Context, groups []*group, inside contents) ([]*adapters.Pool, error) {
	views, err := a.views(ctx, groups, inside)
	if err != nil {
		return nil, err
	}
	pools := make([]*adapters.Pool, len(views))
	for i, v := range views {
		if v.needsActivity() {
			// A group that was deleted just now must not fail the whole list.
			v.latest, err = a.latestAttempt(ctx, v.group)
			if err != nil && adapters.ClassOf(err) != adapters.NotFound {
				return nil, err
			}
		}
		pools[i] = a.pool(v)
	}
	return pools, nil
}
