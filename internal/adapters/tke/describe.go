package tke

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// listPools returns all the cluster's pools. Only this call reliably says whether a pool
// exists. It is not paged.
func (a *Adapter) listPools(ctx context.Context) ([]*nodePool, error) {
	var out struct{ NodePoolSet []*nodePool }
	err := a.client.call(ctx, tkeAPI, "DescribeClusterNodePools", a.clusterRef(), &out)
	return slices.DeleteFunc(out.NodePoolSet, isGone), err
}

// listPoolsTwice repeats an empty list. It is for callers that act on a pool's absence.
func (a *Adapter) listPoolsTwice(ctx context.Context) ([]*nodePool, error) {
	return confirmEmpty(true, func() ([]*nodePool, error) { return a.listPools(ctx) })
}

// confirmEmpty repeats a read that found nothing, if something was expected.
// Tencent's lists can come back empty for a moment, with no error.
func confirmEmpty[T any](expected bool, read func() ([]T, error)) ([]T, error) {
	items, err := read()
	if err == nil && len(items) == 0 && expected {
		return read()
	}
	return items, err
}

func (p *nodePool) is(ref adapters.Ref) bool {
	if ref.NativeID != "" {
		return p.NodePoolID == ref.NativeID
	}
	return p.Name == ref.NativeName && valueOf(p.Annotations, uidAnnotation) == ref.UID
}

func isGone(p *nodePool) bool { return p == nil || p.LifeState == "deleted" }

// findPool returns a pool, or an error of class NotFound.
func (a *Adapter) findPool(ctx context.Context, ref adapters.Ref) (*nodePool, error) {
	if ref.NativeID != "" {
		var out struct{ NodePool *nodePool }
		err := a.client.call(ctx, tkeAPI, "DescribeClusterNodePoolDetail", a.poolRef(ref.NativeID), &out)
		if err == nil && !isGone(out.NodePool) {
			return out.NodePool, nil
		}
		// The detail call returns the same error codes for a deleted pool and for some internal
		// errors, so the list decides.
		if err != nil && !mayMeanGone(err) {
			return nil, err
		}
	}
	// A create polls for its pool by name many times and expects empty lists at first, so
	// those are not repeated.
	pools, err := confirmEmpty(ref.NativeID != "", func() ([]*nodePool, error) { return a.listPools(ctx) })
	if err != nil {
		return nil, err
	}
	switch pools = slices.DeleteFunc(pools, func(p *nodePool) bool { return !p.is(ref) }); len(pools) {
	case 0:
		return nil, adapters.Errorf(adapters.NotFound, "cluster %s has no such node pool", a.cfg.GetClusterId())
	case 1:
		return pools[0], nil
	}
	return a.oldest(ctx, pools)
}

// oldest compares the creation times of the pools' groups, since a pool has none. A pool
// with no group is being created or deleted, and sorts last.
func (a *Adapter) oldest(ctx context.Context, pools []*nodePool) (*nodePool, error) {
	views, err := a.views(ctx, pools)
	if err != nil {
		return nil, err
	}
	return slices.MinFunc(views, func(x, y *view) int {
		switch {
		case x.group != nil && y.group != nil:
			return cmp.Compare(x.group.CreatedTime, y.group.CreatedTime)
		case x.group != nil:
			return -1
		case y.group != nil:
			return 1
		}
		return 0
	}).pool, nil
}

// byID reads the items with these IDs, a page of IDs at a time. One that does
// not exist is left out; expected says that some should. Limit must be sent, or
// only 20 come back.
func byID[T any](ids []string, expected bool, key func(*T) string, fetch func(ids []string) ([]T, error)) (map[string]*T, error) {
	found := map[string]*T{}
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" })
	for chunk := range slices.Chunk(ids, pageSize) {
		items, err := confirmEmpty(expected, func() ([]T, error) { return fetch(chunk) })
		if err != nil {
			return nil, err
		}
		for i := range items {
			found[key(&items[i])] = &items[i]
		}
	}
	return found, nil
}

func (a *Adapter) groups(ctx context.Context, ids []string, expected bool) (map[string]*group, error) {
	return byID(ids, expected, func(g *group) string { return g.ID }, func(ids []string) ([]group, error) {
		var out struct{ AutoScalingGroupSet []group }
		err := a.client.call(ctx, asAPI, "DescribeAutoScalingGroups", params{"AutoScalingGroupIds": ids, "Limit": pageSize}, &out)
		return out.AutoScalingGroupSet, err
	})
}

func (a *Adapter) launchConfigs(ctx context.Context, ids []string, expected bool) (map[string]*launchConfig, error) {
	return byID(ids, expected, func(c *launchConfig) string { return c.ID }, func(ids []string) ([]launchConfig, error) {
		var out struct{ LaunchConfigurationSet []launchConfig }
		err := a.client.call(ctx, asAPI, "DescribeLaunchConfigurations", params{"LaunchConfigurationIds": ids, "Limit": pageSize}, &out)
		return out.LaunchConfigurationSet, err
	})
}

// lastActivities returns each group's latest scaling activity, by group ID.
func (a *Adapter) lastActivities(ctx context.Context, groupIDs []string) (map[string]*activity, error) {
	return byID(groupIDs, true, func(act *activity) string { return act.GroupID }, func(ids []string) ([]activity, error) {
		var out struct{ ActivitySet []activity }
		err := a.client.call(ctx, asAPI, "DescribeAutoScalingGroupLastActivities", params{"AutoScalingGroupIds": ids}, &out)
		return out.ActivitySet, err
	})
}

func (a *Adapter) vms(ctx context.Context, ids []string) (map[string]*vm, error) {
	return byID(ids, true, func(v *vm) string { return v.InstanceID }, func(ids []string) ([]vm, error) {
		var out struct{ InstanceSet []vm }
		err := a.client.call(ctx, cvmAPI, "DescribeInstances", params{"InstanceIds": ids, "Limit": pageSize}, &out)
		return out.InstanceSet, err
	})
}

// members lists the nodes of one pool or, with no ID, of the whole cluster.
func (a *Adapter) members(ctx context.Context, poolID string) ([]member, error) {
	return adapters.AllPages(pageSize, func(m member) string { return m.InstanceID }, func(offset int) ([]member, int, error) {
		in := params{"ClusterId": a.cfg.GetClusterId(), "Offset": offset, "Limit": pageSize}
		if poolID != "" {
			in["Filters"] = []filter{{"nodepool-id", []string{poolID}}, {"nodepool-instance-type", []string{"ALL"}}}
		}
		var out struct {
			InstanceSet []member
			TotalCount  int
		}
		err := a.client.call(ctx, tkeAPI, "DescribeClusterInstances", in, &out)
		return out.InstanceSet, out.TotalCount, err
	})
}

func (a *Adapter) groupInstances(ctx context.Context, groupID string) ([]groupInstance, error) {
	return adapters.AllPages(pageSize, func(i groupInstance) string { return i.InstanceID }, func(offset int) ([]groupInstance, int, error) {
		in := params{"Filters": []filter{{"auto-scaling-group-id", []string{groupID}}}, "Offset": offset, "Limit": pageSize}
		var out struct {
			AutoScalingInstanceSet []groupInstance
			TotalCount             int
		}
		err := a.client.call(ctx, asAPI, "DescribeAutoScalingInstances", in, &out)
		return out.AutoScalingInstanceSet, out.TotalCount, err
	})
}

// learnSubnets notes the zone of every subnet in a VPC, and returns the subnets.
func (a *Adapter) learnSubnets(ctx context.Context, vpcID string) ([]subnet, error) {
	subnets, err := confirmEmpty(true, func() ([]subnet, error) { return a.subnets(ctx, vpcID) })
	if err == nil && len(subnets) == 0 {
		return nil, adapters.Errorf(adapters.Unavailable, "VPC %s lists no subnets", vpcID)
	}
	for _, s := range subnets {
		a.subnetZones.Store(s.SubnetID, s.Zone)
	}
	return subnets, err
}

func (a *Adapter) subnets(ctx context.Context, vpcID string) ([]subnet, error) {
	return adapters.AllPages(pageSize, func(s subnet) string { return s.SubnetID }, func(offset int) ([]subnet, int, error) {
		// VPC alone takes these two numbers as strings.
		in := params{"Filters": []filter{{"vpc-id", []string{vpcID}}}, "Offset": strconv.Itoa(offset), "Limit": strconv.Itoa(pageSize)}
		var out struct {
			SubnetSet  []subnet
			TotalCount int
		}
		err := a.client.call(ctx, vpcAPI, "DescribeSubnets", in, &out)
		return out.SubnetSet, out.TotalCount, err
	})
}

// zonesOf returns the zones of a group's subnets, in order.
func (a *Adapter) zonesOf(ctx context.Context, g *group) ([]string, error) {
	var zones []string
	for _, id := range g.SubnetIDs {
		if _, known := a.subnetZones.Load(id); !known {
			if _, err := a.learnSubnets(ctx, g.VpcID); err != nil {
				return nil, err
			}
			// A subnet that is not listed was deleted: do not ask again.
			a.subnetZones.LoadOrStore(id, "")
		}
		if zone := a.zoneOf(id); zone != "" && !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	return zones, nil
}

func (a *Adapter) zoneOf(subnetID string) string {
	value, _ := a.subnetZones.Load(subnetID)
	zone, _ := value.(string)
	return zone
}

func (a *Adapter) clusterRef() clusterRef { return clusterRef{a.cfg.GetClusterId()} }

func (a *Adapter) poolRef(id string) poolRef { return poolRef{a.cfg.GetClusterId(), id} }
