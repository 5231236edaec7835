package gke

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// share makes a read once for all the project's clusters that have our credentials.
func share[T any](ctx context.Context, a *Adapter, key string, read func(context.Context) (T, error)) (T, error) {
	return adapters.Share(ctx, a.gate, a.identity+" "+key, read)
}

// List reads the pools in one call, and their groups in one per zone.
func (a *Adapter) List(ctx context.Context) ([]*adapters.Pool, error) {
	raws, answered, err := a.listPools(ctx)
	if err != nil {
		return nil, err
	}
	// An older list of groups could lack those of a new pool.
	later, _ := adapters.Since(ctx, answered)
	find, err := a.listGroups(later, raws)
	if err != nil {
		return nil, err
	}
	pools := make([]*adapters.Pool, len(raws))
	for i, raw := range raws {
		if pools[i], err = a.observe(ctx, raw, find); err != nil {
			return nil, err
		}
	}
	a.blueprints.keepOnly(raws)
	return pools, nil
}

// listPools also returns when GKE answered.
func (a *Adapter) listPools(ctx context.Context) ([]*nodePool, time.Time, error) {
	cluster, answered, err := a.findCluster(ctx)
	if err != nil {
		return nil, answered, err
	}
	var pools []*nodePool
	var autopilot struct{ Enabled bool }
	if err := cluster.read("autopilot", &autopilot); err != nil {
		return nil, answered, err
	}
	if cluster == nil || autopilot.Enabled {
		pools, err = twiceIfEmpty(func() ([]*nodePool, error) { return a.listOwnPools(ctx) })
		return pools, time.Now(), err
	}
	err = cluster.read("nodePools", &pools)
	return pools, answered, err
}

func (a *Adapter) listOwnPools(ctx context.Context) ([]*nodePool, error) {
	reply, err := call[struct{ NodePools []*nodePool }](ctx, a, a.containerURL, get("ListNodePools", a.cluster+"/nodePools"))
	if err != nil {
		return nil, a.explain(ctx, err)
	}
	return reply.NodePools, nil
}

// findCluster returns the cluster from the list of the project's, and when GKE
// answered. It returns nil if the cluster is the project's only one in the
// config, or if the list lacks it, as when its zone is down: a read of its own
// then says why.
func (a *Adapter) findCluster(ctx context.Context) (listedCluster, time.Time, error) {
	if !a.siblings {
		return nil, time.Time{}, nil
	}
	type project struct {
		clusters map[[2]string]listedCluster
		answered time.Time
	}
	p, err := share(ctx, a, "clusters", func(ctx context.Context) (project, error) {
		reply, err := call[struct{ Clusters []listedCluster }](ctx, a, a.containerURL, get("ListClusters", "projects/"+a.project+"/locations/-/clusters"))
		if err != nil {
			return project{}, err
		}
		p := project{map[[2]string]listedCluster{}, time.Now()}
		for _, cluster := range reply.Clusters {
			var key [2]string
			if err := cmp.Or(cluster.read("location", &key[0]), cluster.read("name", &key[1])); err != nil {
				return project{}, err
			}
			p.clusters[key] = cluster
		}
		return p, nil
	})
	return p.clusters[[2]string{a.traits.Region, a.traits.ClusterID}], p.answered, err
}

// listGroups lists the instance groups of every zone that the pools are in.
func (a *Adapter) listGroups(ctx context.Context, pools []*nodePool) (groupFinder, error) {
	zones := map[zoneRef]bool{}
	for _, pool := range pools {
		for _, url := range pool.GetInstanceGroupUrls() {
			ref, err := parseGroupURL(url)
			if err != nil {
				return nil, err
			}
			zones[ref.zoneRef] = true
		}
	}
	var mu sync.Mutex
	byZone := map[zoneRef]map[string]*instanceGroup{}
	calls, ctx := errgroup.WithContext(ctx)
	for zone := range zones {
		calls.Go(func() error {
			groups, err := a.groupsIn(ctx, zone)
			mu.Lock()
			defer mu.Unlock()
			byZone[zone] = groups
			return err
		})
	}
	return func(ctx context.Context, ref groupRef) (*instanceGroup, error) {
		if g := byZone[ref.zoneRef][ref.name]; g != nil {
			return g, nil
		}
		// A list can wrongly lack a group, so the group is read on its own.
		return a.getGroup(ctx, ref)
	}, calls.Wait()
}

func (a *Adapter) groupsIn(ctx context.Context, zone zoneRef) (map[string]*instanceGroup, error) {
	path := zone.path() + "/instanceGroupManagers"
	return share(ctx, a, path, func(ctx context.Context) (map[string]*instanceGroup, error) {
		listed, err := computeList[*instanceGroup](ctx, a, get(actionListGroups, path))
		byName := make(map[string]*instanceGroup, len(listed))
		for _, g := range listed {
			byName[g.Name] = g
		}
		return byName, err
	})
}
