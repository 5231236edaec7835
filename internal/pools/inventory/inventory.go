// Package inventory answers reads and watches from memory, and keeps what the
// clouds last said up to date.
//
// Every change, ours or a cloud's, is first written to the store, and memory
// follows the store's events. So a restart or another replica shows the same
// pools in the same order of changes.
package inventory

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/flight"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// KeptEvents is how far a watcher may fall behind.
	KeptEvents = 4096
	// staleAfter is how many sync intervals may pass without an answer before a
	// cloud counts as unreachable, though no call to it has failed yet.
	staleAfter = 4
)

// Inventory is the pools of all configured clusters. The messages that it
// returns are shared: do not change them.
type Inventory struct {
	store      *store.Store
	clusterSet func() *clusters.Set
	log        *zap.Logger
	began      time.Time

	clearLeftovers func(context.Context, *clusters.Cluster, *state.Pool) error
	renewJoin      func(context.Context, *clusters.Cluster, *state.Pool, *adapters.Pool) error
	// priceRetries has the priceRetry of each list that could not be read, by its key. It
	// outlasts a reload.
	priceRetries sync.Map

	catchUps flight.Group[struct{}]
	changed  flight.Signal
	// scheduledChanged is raised only for pools that have schedules.
	scheduledChanged flight.Signal

	mu       sync.RWMutex
	pools    *table
	fleets   map[string]*fleetEntry
	clusters map[string]clusterState
	// scheduled has the records of the pools with schedules, by name.
	scheduled map[string]*state.Pool
	// scalable has the records of the pools that an autoscaler may scale, by uid.
	scalable map[string]*state.Pool
	// dropped holds, by cloud ID, when a pool in the cloud was removed from its
	// record. A listing that began earlier may still show it, and must not bring
	// it back as an unmanaged pool.
	dropped map[string]time.Time
	events  []event
	// events holds every change after floor, up to revision.
	floor, revision int64
	clusterVersion  int64
}

type entry struct {
	record *state.Pool
	view   *pb.NodePool
	// shown caches the view with its observe time, until the next sync changes
	// that.
	shown atomic.Pointer[pb.NodePool]
}

// New loads the inventory from the store. It calls no cloud.
func New(ctx context.Context, s *store.Store, current func() *clusters.Set, log *zap.Logger) (*Inventory, error) {
	inv := &Inventory{store: s, clusterSet: current, log: log, began: time.Now(), clusters: map[string]clusterState{}, dropped: map[string]time.Time{}}
	if err := inv.load(ctx); err != nil {
		return nil, err
	}
	return inv, inv.CatchUp(ctx)
}

// load reads every pool, and replays the latest events so that watchers can
// resume from before the load.
func (inv *Inventory) load(ctx context.Context) error {
	var pools []*state.Pool
	var fleets []*state.Fleet
	var events []store.Event
	err := inv.store.Update(ctx, func(tx *store.Tx) (err error) {
		var revision int64
		if revision, err = tx.Revision(ctx); err != nil {
			return err
		}
		if events, err = tx.Events(ctx, revision-KeptEvents); err != nil {
			return err
		}
		if fleets, err = tx.Fleets(ctx); err != nil {
			return err
		}
		// A pool's last event holds it as it is now.
		replayed := map[string]bool{}
		for _, e := range events {
			replayed[e.Pool.GetSpec().GetName()] = !e.Removed
		}
		pools, err = tx.PoolsExcept(ctx, replayed)
		return err
	})
	if err != nil {
		return err
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.pools, inv.fleets, inv.events, inv.floor = newTable(), map[string]*fleetEntry{}, nil, 0
	inv.scheduled, inv.scalable = map[string]*state.Pool{}, map[string]*state.Pool{}
	if len(events) > 0 {
		inv.floor = events[0].Revision - 1
	}
	for _, e := range events {
		inv.apply(e)
	}
	for i := range inv.events {
		inv.events[i].replayed = true
	}
	for _, pool := range pools {
		inv.put(pool)
		inv.noteMember(pool, false)
	}
	for _, fleet := range fleets {
		inv.fleetEntry(fleet.GetSpec().GetName()).record = fleet
	}
	return nil
}

// CatchUp brings memory up to all that was committed before the call.
func (inv *Inventory) CatchUp(ctx context.Context) error {
	_, err := inv.catchUps.Do(ctx, "", func(ctx context.Context) (struct{}, error) { return struct{}{}, inv.catchUp(ctx) })
	return err
}

// catchUp is the only writer of memory once the inventory is loaded.
func (inv *Inventory) catchUp(ctx context.Context) error {
	// Read the clusters before the events. The other way round, a sync that
	// commits in between would show its new time beside the pools from before it.
	clusters, err := inv.store.Clusters(ctx, inv.clusterVersion)
	if err != nil {
		return err
	}
	events, err := inv.store.Events(ctx, inv.revision)
	if err != nil || len(clusters)+len(events) == 0 {
		return err
	}
	// A sync that changed no pool and no cluster's staleness need not wake the
	// watchers.
	changed := len(events) > 0
	defer func() {
		if changed {
			inv.changed.Raise()
		}
	}()
	if len(events) > 0 && events[0].Revision != inv.revision+1 {
		if err := inv.load(ctx); err != nil {
			return err
		}
		events = nil
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for _, e := range events {
		inv.apply(e)
	}
	for _, row := range clusters {
		changed = changed || row.State.GetFailure() != nil || inv.stale(row.Name) != nil
		inv.clusters[row.Name], inv.clusterVersion = inv.clusters[row.Name].updated(row), max(inv.clusterVersion, row.Version)
	}
	return nil
}

func (inv *Inventory) apply(e store.Event) {
	switch inv.revision = e.Revision; e.Kind {
	case store.KindPool:
		inv.applyPool(e)
	case store.KindFleet:
		inv.applyFleet(e)
	}
}

func (inv *Inventory) applyPool(e store.Event) {
	inv.noteMember(e.Pool, e.Removed)
	name := e.Pool.GetSpec().GetName()
	change := event{revision: e.Revision, removed: e.Removed}
	if old := inv.pools.get(name); old != nil {
		change.before = old.view
		for _, native := range old.record.Natives() {
			if now := e.Pool.Native(native.GetGeneration()); e.Removed || now.GetId() != native.GetId() {
				inv.dropped[native.GetId()] = time.Now()
			}
		}
	}
	view := inv.put(e.Pool).view
	if e.Removed {
		inv.pools.remove(name)
		delete(inv.scheduled, name)
		delete(inv.scalable, e.Pool.GetSpec().GetUid())
	}
	if !e.Removed && change.before != nil && proto.Equal(change.before, view) {
		return
	}
	change.changed = &pb.WatchNodePoolsResponse{
		Type: pb.WatchNodePoolsResponse_CHANGED, NodePool: withObserveTime(view, observedAt(e.Pool), nil), ResumeToken: inv.token(e.Revision),
	}
	if inv.events = append(inv.events, change); len(inv.events) > KeptEvents {
		inv.floor, inv.events = inv.events[0].revision, inv.events[1:]
	}
}

func (inv *Inventory) put(pool *state.Pool) *entry {
	name := pool.GetSpec().GetName()
	if old := inv.pools.get(name); old != nil {
		delete(inv.scalable, old.record.GetSpec().GetUid())
	}
	if pool.Scalable() {
		inv.scalable[pool.GetSpec().GetUid()] = pool
	}
	inv.noteScheduled(pool)
	e := &entry{record: pool, view: View(pool)}
	inv.pools.set(name, e)
	return e
}

func observedAt(pool *state.Pool) time.Time {
	if pool.GetObservation() == nil {
		return time.Time{}
	}
	return pool.GetObservation().GetTime().AsTime()
}

// Get returns a pool, or nil.
func (inv *Inventory) Get(name string) *pb.NodePool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	if e := inv.pools.get(name); e != nil {
		return inv.present(e)
	}
	return nil
}

// Record returns a pool's record, or nil.
func (inv *Inventory) Record(name string) *state.Pool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	if e := inv.pools.get(name); e != nil {
		return e.record
	}
	return nil
}

// Scalable returns the record of the pool with a uid, or nil unless an autoscaler may scale it.
func (inv *Inventory) Scalable(uid string) *state.Pool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return inv.scalable[uid]
}

// List returns, in order, up to limit pools that match, whose names start with
// prefix and come after the given one.
func (inv *Inventory) List(prefix, after string, limit int, match func(*pb.NodePool) bool) []*pb.NodePool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return inv.list(prefix, after, limit, match)
}

// Each calls visit, in order, for the pools whose names start with prefix. The view lacks
// its observe time and any STALE condition. visit must not call the inventory.
func (inv *Inventory) Each(prefix string, visit func(record *state.Pool, view *pb.NodePool)) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	for e := range inv.pools.scan(prefix, "") {
		visit(e.record, e.view)
	}
}

// Count returns how many pools a cluster has.
func (inv *Inventory) Count(cluster string) int {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return inv.pools.counts[cluster]
}

func (inv *Inventory) list(prefix, after string, limit int, match func(*pb.NodePool) bool) []*pb.NodePool {
	var pools []*pb.NodePool
	for e := range inv.pools.scan(prefix, after) {
		if len(pools) == limit {
			break
		}
		if match(e.view) {
			pools = append(pools, inv.present(e))
		}
	}
	return pools
}

// present returns a pool with its observe time and any STALE condition. A sync
// does not rewrite a pool that is unchanged, so the cluster's last sync counts
// as an observation too.
func (inv *Inventory) present(e *entry) *pb.NodePool {
	cluster, observed := clusters.ClusterName(e.view.GetName()), observedAt(e.record)
	if synced := inv.clusters[cluster].GetSyncTime().AsTime(); !observed.IsZero() && synced.After(observed) {
		observed = synced
	}
	if stale := inv.stale(cluster); stale != nil {
		return withObserveTime(e.view, observed, stale)
	}
	shown := e.shown.Load()
	if shown == nil || !shown.GetStatus().GetObserveTime().AsTime().Equal(observed) {
		shown = withObserveTime(e.view, observed, nil)
		e.shown.Store(shown)
	}
	return shown
}

// Stale says why what is known of a cluster may be old, or returns nil.
func (inv *Inventory) Stale(cluster string) *pb.Condition {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return inv.stale(cluster)
}

func (inv *Inventory) stale(cluster string) *pb.Condition {
	c := inv.clusters[cluster]
	switch {
	case c.GetFailure() != nil:
		return condition(pb.Condition_STALE, problem.FromProto(c.GetFailure()))
	case c.GetSyncTime() == nil:
		return condition(pb.Condition_STALE, problem.New(problem.CloudUnavailable, "the cloud has not answered yet"))
	case time.Since(c.lastHeard()) > inv.staleAge():
		return condition(pb.Condition_STALE, problem.New(problem.CloudUnavailable, "the cloud has not answered since %s", c.lastHeard().UTC().Format(time.RFC3339)))
	}
	return nil
}

// staleAge is how long a cloud may be silent.
func (inv *Inventory) staleAge() time.Duration {
	return max(staleAfter*inv.clusterSet().Config.GetSyncInterval().AsDuration(), minStaleAge)
}

// minStaleAge keeps a very short sync interval from making one slow answer stale.
const minStaleAge = 5 * time.Second

// SyncTime returns when a cluster's last successful sync began, or the zero time.
func (inv *Inventory) SyncTime(cluster string) time.Time {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	if synced := inv.clusters[cluster].GetSyncTime(); synced != nil {
		return synced.AsTime()
	}
	return time.Time{}
}

// SoldOut returns what launches in a cluster lately found to be out of stock.
func (inv *Inventory) SoldOut(cluster string) []*state.Cluster_SoldOut {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return slices.DeleteFunc(slices.Clone(inv.clusters[cluster].GetSoldOut()), (*state.Cluster_SoldOut).Expired)
}

// Untried reports whether no sync of a cluster has succeeded or failed yet.
func (inv *Inventory) Untried(cluster string) bool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return inv.clusters[cluster].GetSyncTime() == nil && inv.clusters[cluster].GetFailure() == nil
}

// Awaited reports whether this process has yet to learn anything of a cluster: what the
// store has is from before it began, and no sync has failed.
func (inv *Inventory) Awaited(cluster string) bool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	c := inv.clusters[cluster]
	return c.GetFailure() == nil && !c.GetSyncTime().AsTime().After(inv.began)
}
