package tke

import (
	"context"
	"slices"
	"strconv"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// listPools is the authority on which pools exist. It is not paged.
func (a *Adapter) listPools(ctx context.Context) ([]*nodePool, error) {
	var out struct{ NodePoolSet []*nodePool }
	err := a.client.call(ctx, tkeAPI, "DescribeClusterNodePools", a.clusterRef(), &out)
	return slices.DeleteFunc(out.NodePoolSet, isGone), err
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
		// The detail call words a deleted pool as one of several faults, and a
		// fault as a deleted pool.
		if err != nil && !mayMeanGone(err) {
			return nil, err
		}
	}
	pools, err := a.listPools(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range pools {
		byMarker := ref.NativeID == "" && p.Name == ref.NativeName && valueOf(p.Annotations, uidAnnotation) == ref.UID
		if byMarker || p.NodePoolID == ref.NativeID {
			return p, nil
		}
	}
	return nil, adapters.Errorf(adapters.NotFound, "cluster %s has no such node pool", a.cfg.GetClusterId())
}

// byID reads the items with these IDs, a page of IDs at a time. One that does
// not exist is left out. Limit must be sent, or only 20 come back.
func byID[T any](ids []string, key func(*T) string, fetch func(ids []string) ([]T, error)) (map[string]*T, error) {
	found := map[string]*T{}
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" })
	for chunk := range slices.Chunk(ids, pageSize) {
		items, err := fetch(chunk)
		if err != nil {
			return nil, err
		}
		for i := range items {
			found[key(&items[i])] = &items[i]
		}
	}
	return found, nil
}

func (a *Adapter) groups(ctx context.Context, ids []string) (map[string]*group, error) {
	return byID(ids, func(g *group) string { return g.ID }, func(ids []string) ([]group, error) {
		var out struct{ AutoScalingGroupSet []group }
		err := a.client.call(ctx, asAPI, "DescribeAutoScalingGroups", params{"AutoScalingGroupIds": ids, "Limit": pageSize}, &out)
		return out.AutoScalingGroupSet, err
	})
}

func (a *Adapter) launchConfigs(ctx context.Context, ids []string) (map[string]*launchConfig, error) {
	return byID(ids, func(c *launchConfig) string { return c.ID }, func(ids []string) ([]launchConfig, error) {
		var out struct{ LaunchConfigurationSet []launchConfig }
		err := a.client.call(ctx, asAPI, "DescribeLaunchConfigurations", params{"LaunchConfigurationIds": ids, "Limit": pageSize}, &out)
		return out.LaunchConfigurationSet, err
	})
}

// lastActivities returns each group's latest scaling activity, by group ID.
func (a *Adapter) lastActivities(ctx context.Context, groupIDs []string) (map[string]*activity, error) {
	return byID(groupIDs, func(act *activity) string { return act.GroupID }, func(ids []string) ([]activity, error) {
		var out struct{ ActivitySet []activity }
		err := a.client.call(ctx, asAPI, "DescribeAutoScalingGroupLastActivities", params{"AutoScalingGroupIds": ids}, &out)
		return out.ActivitySet, err
	})
}

func (a *Adapter) vms(ctx context.Context, ids []string) (map[string]*vm, error) {
	return byID(ids, func(v *vm) string { return v.InstanceID }, func(ids []string) ([]vm, error) {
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
	subnets, err := adapters.AllPages(pageSize, func(s subnet) string { return s.SubnetID }, func(offset int) ([]subnet, int, error) {
		// VPC alone takes these two numbers as strings.
		in := params{"Filters": []filter{{"vpc-id", []string{vpcID}}}, "Offset": strconv.Itoa(offset), "Limit": strconv.Itoa(pageSize)}
		var out struct {
			SubnetSet  []subnet
			TotalCount int
		}
		err := a.client.call(ctx, vpcAPI, "DescribeSubnets", in, &out)
		return out.SubnetSet, out.TotalCount, err
	})
	for _, s := range subnets {
		a.subnetZones.Store(s.SubnetID, s.Zone)
	}
	return subnets, err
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
