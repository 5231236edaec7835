package oke

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// maxFetches bounds how many pools List reads at once.
const maxFetches = 8

// summary is what a list says of a pool.
type summary struct {
	ref adapters.Ref
	// cluster is the OCID of the cluster that it is in, or is tagged with.
	cluster string
	// digest changes with anything else that the list shows.
	digest digest
}

// Get reads one pool afresh, and leaves the result for List.
func (a *Adapter) Get(ctx context.Context, ref adapters.Ref) (*adapters.Pool, error) {
	v, err := a.get(ctx, ref)
	if err != nil {
		return nil, err
	}
	return v.pool, nil
}

// Nodes lists a pool's nodes afresh.
func (a *Adapter) Nodes(ctx context.Context, pool *adapters.Pool) ([]*pb.Node, error) {
	v, err := a.get(ctx, pool.Ref)
	if err != nil {
		return nil, err
	}
	nodes := make([]*pb.Node, len(v.members))
	for i, m := range v.members {
		nodes[i] = v.describe(m)
	}
	return nodes, nil
}

func (a *Adapter) get(ctx context.Context, ref adapters.Ref) (*view, error) {
	id := ref.NativeID
	if id == "" {
		named, err := a.summaries(ctx, &a.cfg.ClusterId, &ref.NativeName)
		if err != nil {
			return nil, err
		}
		named = a.own(indexSummaries(named))
		i := slices.IndexFunc(named, func(s summary) bool { return s.ref.NativeName == ref.NativeName && s.ref.UID == ref.UID })
		if i < 0 {
			return nil, gone(ref.NativeName)
		}
		id = named[i].ref.NativeID
	}
	v, err := a.fetch(ctx, id)
	if err != nil {
		return nil, err
	}
	return v, a.finish(ctx, v)
}

// List reads the summaries, and in full only those pools whose cached view may be out of
// date.
func (a *Adapter) List(ctx context.Context) ([]*adapters.Pool, error) {
	type list struct {
		summaries adapters.Index[summary]
		began     time.Time
	}
	cluster := &a.cfg.ClusterId
	if a.siblings {
		cluster = nil
	}
	all, err := share(ctx, a, "pools", func(ctx context.Context) (list, error) {
		began := a.now()
		summaries, err := a.summaries(ctx, cluster, nil)
		return list{indexSummaries(summaries), began}, err
	})
	if err != nil {
		return nil, err
	}
	a.listed.Store(int64(all.summaries.Len()))
	listed := a.own(all.summaries)
	a.cache.keep(listed, all.began)

	views, fetched := make([]*view, len(listed)), make([]*view, len(listed))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxFetches)
	for i, s := range listed {
		if v := a.cache.get(s.ref.NativeID); v.holds(s, a.now()) {
			views[i] = v
			continue
		}
		group.Go(func() error {
			v, err := a.fetch(groupCtx, s.ref.NativeID)
			if adapters.ClassOf(err) == adapters.NotFound {
				return nil
			}
			views[i], fetched[i] = v, v
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := a.finish(ctx, slices.DeleteFunc(fetched, func(v *view) bool { return v == nil })...); err != nil {
		return nil, err
	}
	pools := make([]*adapters.Pool, 0, len(views))
	for _, v := range views {
		if v != nil {
			pools = append(pools, v.pool)
		}
	}
	return pools, nil
}

// summaries lists the compartment's pools of both backings, or those with one
// name. Only managed pools can be narrowed to a cluster.
func (a *Adapter) summaries(ctx context.Context, cluster, name *string) ([]summary, error) {
	managed, err := a.listNodePools(ctx, cluster, name)
	if err != nil {
		return nil, err
	}
	selfManaged, err := a.listInstancePools(ctx, name)
	return append(managed, selfManaged...), err
}

func indexSummaries(summaries []summary) adapters.Index[summary] {
	return adapters.NewIndex(summaries, func(s summary) []string { return []string{s.cluster, s.ref.NativeID} })
}

// own picks the cluster's pools. An instance pool that lost its tag after it was read
// still is one.
func (a *Adapter) own(summaries adapters.Index[summary]) []summary {
	return summaries.Under(append(a.cache.ids(), a.cfg.GetClusterId())...)
}

// fetch reads a pool, but not yet its VMs.
func (a *Adapter) fetch(ctx context.Context, id string) (*view, error) {
	list := func() ([]summary, error) { return a.listNodePools(ctx, &a.cfg.ClusterId, nil) }
	if isOCID(id, kindInstancePool) {
		list = func() ([]summary, error) { return a.listInstancePools(ctx, nil) }
	}
	began := a.now()
	v, err := a.read(ctx, id)
	if hidden(err) {
		// OCI gives one error for a missing pool and a forbidden one. The pool is gone only if a
		// list succeeds and lacks it.
		listed, listErr := list()
		if listErr != nil {
			return nil, listErr
		}
		if !slices.ContainsFunc(listed, func(s summary) bool { return s.ref.NativeID == id }) {
			return nil, gone(id)
		}
	}
	if err != nil {
		return nil, err
	}
	v.readAt, v.sweep = began, max(sweepInterval, time.Duration(a.listed.Load())*sweepPerPool)
	return v, nil
}

// read returns an error of class NotFound only if OCI shows the pool as deleted.
func (a *Adapter) read(ctx context.Context, id string) (*view, error) {
	if isOCID(id, kindInstancePool) {
		return a.fetchInstancePool(ctx, id)
	}
	return a.fetchNodePool(ctx, id)
}

// finish completes fetched views with their VMs, and caches them. The VMs of
// all of them cost at most one list of the compartment's instances.
func (a *Adapter) finish(ctx context.Context, views ...*view) error {
	var lacking []*view
	for _, v := range views {
		if !v.inheritVMs(a.cache.get(v.pool.NativeID)) {
			lacking = append(lacking, v)
		}
	}
	if len(lacking) > 0 {
		vms, err := a.vmsOf(ctx, lacking)
		if err != nil {
			return err
		}
		for _, v := range lacking {
			v.takeVMs(vms)
		}
	}
	for _, v := range views {
		v.pool.Outdated, v.pool.Notes = v.countOutdated(), v.notes()
		v.describeMembers()
		a.cache.put(v)
	}
	return nil
}

func gone(pool string) error {
	return adapters.Errorf(adapters.NotFound, "pool %s does not exist", pool)
}
