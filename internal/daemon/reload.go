package daemon

import (
	"context"
	"errors"
	"fmt"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/fleet"
)

// Reload puts in force a config that has been through config.Complete: all of it,
// or on an error none. Calls and turns of operations in progress finish on the old.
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
	next, err := fleet.New(config, d.providers)
	if err != nil {
		return err
	}
	if err := d.checkRemoved(next); err != nil {
		return err
	}
	old := d.fleet.Swap(next)
	d.Apply(settings)
	d.stopSync()
	d.syncing.Wait()
	old.Close()
	d.startSync(ctx)
	return nil
}

// checkRemoved refuses to drop a cluster from under a change, which would fail half made.
func (d *Daemon) checkRemoved(next *fleet.Fleet) error {
	for _, cluster := range d.fleet.Load().Clusters() {
		if _, err := next.Of(cluster.Name); err == nil {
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
	f := d.fleet.Load()
	ctx, d.stopSync = context.WithCancel(context.WithoutCancel(ctx))
	d.syncing.Go(func() { d.Service.Inventory.Run(ctx, f) })
}
