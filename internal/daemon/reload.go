package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/controllers/schedules"
	"github.com/nodepoold/nodepoold/internal/controllers/webhooks"
	"github.com/nodepoold/nodepoold/internal/store"
)

// Reload applies a config that has been through config.Complete: all of it, or
// on an error none of it. Calls and operation turns in progress finish with the
// old config.
func (d *Daemon) Reload(ctx context.Context, config *configpb.Config) error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	if d.stopSync == nil {
		return errors.New("the service has stopped")
	}
	settings, err := d.Prepare(config)
	if err != nil {
		return err
	}
	hooks, err := webhooks.Parse(config)
	if err != nil {
		return err
	}
	next, err := clusters.New(config, d.providers)
	if err != nil {
		return err
	}
	if err := d.checkRemoved(next); err != nil {
		return err
	}
	if err := d.bind(ctx, d.Service.Store, next); err != nil {
		return err
	}
	// Until Assume is called, the store rejects this process's writes under every
	// cluster name that has changed. So the old sync loops, which stop first,
	// cannot store their results under a name that now means another cluster.
	old := d.clusterSet.Swap(next)
	d.Apply(settings)
	d.stopSync()
	d.syncing.Wait()
	d.Service.Store.Assume(next.Identities())
	old.Close()
	// The new config is already in use, so only log these errors. Returning one
	// would tell the caller that the reload had failed.
	if err := d.outbox.Use(hooks); err != nil {
		d.log.Error("cannot start a webhook's queue; its events wait for the next reload", zap.Error(err))
	}
	if err := d.Service.Inventory.CatchUp(ctx); err != nil {
		d.log.Warn("cannot follow the store", zap.Error(err))
	}
	d.startSync(ctx)
	return nil
}

// bind records the clusters' identities in the store, which moves the pools of
// renamed clusters. It fails if the store refuses a rename or the reuse of a
// name.
func (d *Daemon) bind(ctx context.Context, s *store.Store, set *clusters.Set) error {
	renames, err := s.Bind(ctx, set.Identities())
	if err != nil {
		return err
	}
	for _, rename := range renames {
		if rename.To == "" {
			d.log.Info("cluster name now means another cluster", zap.String("cluster", rename.From))
		} else {
			d.log.Info("cluster renamed", zap.String("from", rename.From), zap.String("to", rename.To))
		}
	}
	return nil
}

// checkRemoved refuses to remove a cluster that has a running operation, which
// would be left half done.
func (d *Daemon) checkRemoved(next *clusters.Set) error {
	staying := slices.Collect(maps.Values(next.Identities()))
	for _, cluster := range d.clusterSet.Load().All() {
		// A cluster that is only renamed can go on. If its name now means another
		// cluster, Store.Bind decides whether that is allowed.
		if _, err := next.Of(cluster.Name); err == nil || slices.Contains(staying, cluster.Identity()) {
			continue
		}
		busy := d.Service.Inventory.List(cluster.Name+"/", "", 1, func(p *pb.NodePool) bool { return p.GetStatus().GetOperation() != "" })
		if len(busy) > 0 {
			return fmt.Errorf("%s cannot leave the config while %s runs; wait for it or cancel it", cluster.Name, busy[0].GetStatus().GetOperation())
		}
	}
	return nil
}

func (d *Daemon) startSync(ctx context.Context) {
	set := d.clusterSet.Load()
	ctx, d.stopSync = context.WithCancel(context.WithoutCancel(ctx))
	s := d.Service
	scheduler := &schedules.Controller{Store: s.Store, Inventory: s.Inventory, Engine: s.Engine, Pools: s.Pools, Clusters: s.Clusters, Log: d.log}
	d.syncing.Go(func() { scheduler.Run(ctx) })
	d.syncing.Go(func() { d.Service.Inventory.Run(ctx, set) })
	d.syncing.Go(func() { d.Service.Autoscaler.Run(ctx, set) })
	d.syncing.Go(func() { d.Service.Fleets.Run(ctx) })
	d.syncing.Go(func() { d.Service.Rollouts.Run(ctx) })
	d.syncing.Go(func() { d.outbox.Run(ctx) })
}
