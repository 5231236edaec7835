package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nodepoold/nodepoold/client"
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// watcher prints the pools, then their changes.
type watcher struct {
	*app
	table *table
	// shown is each pool's last row, without its age.
	shown         map[string]string
	staleClusters []string
	lost          bool
}

func (a *app) watch(ctx context.Context, parent, filter string) error {
	if a.format == formatManifest {
		return errors.New("--watch prints events, not manifests; use -o yaml")
	}
	w := &watcher{app: a, table: a.out.table(poolHeader...), shown: map[string]string{}}
	err := a.api.Watch(ctx, &pb.WatchNodePoolsRequest{Parent: parent, Filter: filter},
		client.WatchHandler{Snapshot: w.showSnapshot, Event: w.showEvent, Interrupted: w.interrupted})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // Ctrl-C is how a watch ends
	}
	return err
}

func (w *watcher) interrupted(error) {
	if !w.lost {
		w.lost = true
		w.warn("lost the server; reconnecting")
	}
}

// showSnapshot prints every pool as JSON or YAML. In a table it prints only the
// rows that differ from those already shown.
func (w *watcher) showSnapshot(pools []*pb.NodePool) error {
	if w.format != formatTable {
		for _, pool := range pools {
			if err := w.printOne(&pb.WatchNodePoolsResponse{Type: pb.WatchNodePoolsResponse_SNAPSHOT, NodePool: pool}); err != nil {
				return err
			}
		}
		return w.out.failed
	}
	gone := maps.Clone(w.shown)
	var rows []row
	for _, pool := range pools {
		delete(gone, pool.GetName())
		rows = append(rows, w.changed(pool)...)
	}
	for _, name := range slices.Sorted(maps.Keys(gone)) {
		rows = append(rows, w.removed(name))
	}
	w.table.print(rows...)
	return w.out.failed
}

func (w *watcher) showEvent(event *pb.WatchNodePoolsResponse) error {
	if event.GetType() == pb.WatchNodePoolsResponse_CURRENT {
		if w.lost {
			w.err.printf("Reconnected.\n")
		}
		if !slices.Equal(w.staleClusters, event.GetUnreachable()) {
			w.warnUnreachable(event.GetUnreachable())
		}
		w.lost, w.staleClusters = false, event.GetUnreachable()
	}
	switch pool := event.GetNodePool(); {
	case w.format != formatTable:
		return cmp.Or(w.printOne(event), w.out.failed)
	case event.GetType() == pb.WatchNodePoolsResponse_CHANGED:
		w.table.print(w.changed(pool)...)
	case event.GetType() == pb.WatchNodePoolsResponse_REMOVED:
		w.table.print(w.removed(pool.GetName()))
	}
	return w.out.failed
}

// changed returns a pool's row, unless it would say nothing new.
func (w *watcher) changed(pool *pb.NodePool) []row {
	text := fmt.Sprint(pool.GetEtag(), poolRow(&pb.NodePool{Status: pool.GetStatus()}))
	if w.shown[pool.GetName()] == text {
		return nil
	}
	w.shown[pool.GetName()] = text
	return []row{poolRow(pool)}
}

func (w *watcher) removed(name string) row {
	delete(w.shown, name)
	return cells(short(name), dim.of("REMOVED"))
}
