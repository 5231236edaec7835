package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// watcher prints the pools, then their changes, across reconnections.
type watcher struct {
	*app
	request *pb.WatchNodePoolsRequest
	table   *table
	// shown is each pool's last row, without its age.
	shown map[string]string
	// snapshot holds the pools of a snapshot until it is whole.
	snapshot      []*pb.NodePool
	silent        []string
	started, lost bool
}

func (a *app) watch(ctx context.Context, parent, filter string) error {
	if a.format == formatManifest {
		return errors.New("--watch prints events, not manifests; use -o yaml")
	}
	w := &watcher{app: a, request: &pb.WatchNodePoolsRequest{Parent: parent, Filter: filter}, table: a.out.table(poolHeader...), shown: map[string]string{}}
	for {
		err := w.stream(ctx)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // Ctrl-C is how a watch ends
		case reasonOf(err) == "WATCH_EXPIRED":
			w.request.ResumeToken = ""
		case !w.started || (!passing(err) && !errors.Is(err, io.EOF)):
			return err
		case !w.lost:
			w.lost = true
			a.warn("lost the server; reconnecting")
		}
		pause(ctx, pollInterval)
	}
}

func (w *watcher) stream(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.snapshot = nil
	events, err := w.api.WatchNodePools(ctx, w.request)
	if err != nil {
		return err
	}
	for w.out.failed == nil {
		event, err := events.Recv()
		if err != nil {
			return err
		}
		if err := w.show(event); err != nil {
			return err
		}
		if token := event.GetResumeToken(); token != "" {
			w.request.ResumeToken = token
		}
	}
	return w.out.failed
}

func (w *watcher) show(event *pb.WatchNodePoolsResponse) error {
	current := event.GetType() == pb.WatchNodePoolsResponse_CURRENT
	if current {
		if w.lost {
			w.err.printf("Reconnected.\n")
		}
		if !slices.Equal(w.silent, event.GetUnreachable()) {
			w.warnUnreachable(event.GetUnreachable())
		}
		w.started, w.lost, w.silent = true, false, event.GetUnreachable()
	}
	switch pool := event.GetNodePool(); {
	case w.format != formatTable:
		return w.printOne(event)
	case event.GetType() == pb.WatchNodePoolsResponse_SNAPSHOT:
		w.snapshot = append(w.snapshot, pool)
	case event.GetType() == pb.WatchNodePoolsResponse_CHANGED:
		w.table.print(w.changed(pool)...)
	case event.GetType() == pb.WatchNodePoolsResponse_REMOVED:
		w.table.print(w.removed(pool.GetName()))
	case current && w.request.GetResumeToken() == "":
		gone := maps.Clone(w.shown)
		var rows []row
		for _, pool := range w.snapshot {
			delete(gone, pool.GetName())
			rows = append(rows, w.changed(pool)...)
		}
		for _, name := range slices.Sorted(maps.Keys(gone)) {
			rows = append(rows, w.removed(name))
		}
		w.table.print(rows...)
	}
	return nil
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

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
