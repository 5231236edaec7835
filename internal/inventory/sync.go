package inventory

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/fleet"
	"github.com/nodepoold/nodepoold/internal/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/state"
	"github.com/nodepoold/nodepoold/internal/store"
)

const (
	// keptDropped outlasts any listing.
	keptDropped = time.Hour
	// syncsPerAccount is enough to use up its rate limit. More would only hold
	// more half-read clusters in memory.
	syncsPerAccount = 8
)

// Sync reads the clusters' pools, sharing calls among those of an account, and
// stores what changed, or else why it could not. It returns that by cluster name.
func (inv *Inventory) Sync(ctx context.Context, clusters ...*fleet.Cluster) map[string]error {
	began, failures := time.Now(), map[string]error{}
	var mu sync.Mutex
	var syncs sync.WaitGroup
	turns := map[*fleet.Account]chan struct{}{}
	for _, cluster := range clusters {
		if turns[cluster.Account] == nil {
			turns[cluster.Account] = make(chan struct{}, syncsPerAccount)
		}
		turn := turns[cluster.Account]
		syncs.Go(func() {
			turn <- struct{}{}
			defer func() { <-turn }()
			if err := inv.sync(ctx, cluster, began); err != nil {
				inv.syncFailed(ctx, cluster, began, err)
				mu.Lock()
				defer mu.Unlock()
				failures[cluster.Name] = err
			}
		})
	}
	syncs.Wait()
	// Watchers look for clusters that have turned stale by their age.
	inv.changed.Raise()
	return failures
}

func (inv *Inventory) syncFailed(ctx context.Context, cluster *fleet.Cluster, began time.Time, cause error) {
	if ctx.Err() != nil {
		return
	}
	inv.log.Warn("sync failed", zap.String("cluster", cluster.Name), zap.Error(cause))
	// If the store fails too, the cluster turns stale by its age.
	_ = inv.store.Update(ctx, func(tx *store.Tx) error {
		return tx.ChangeCluster(ctx, cluster.Name, func(c *state.Cluster) {
			if c.GetSyncTime().AsTime().Before(began) {
				c.Failure = problem.Proto(cause)
			}
		})
	})
	_ = inv.CatchUp(ctx)
}

func (inv *Inventory) sync(ctx context.Context, cluster *fleet.Cluster, after time.Time) error {
	listing, err := cluster.List(ctx, after)
	if err != nil {
		return err
	}
	// A record is stored before its pool is made, so after this memory knows of
	// every pool of ours that the listing can hold.
	if err := inv.CatchUp(ctx); err != nil {
		return err
	}
	records := inv.recordsOf(cluster.Name)
	strangers := inv.strangers(listing, records)
	changed := map[*state.Pool]fleet.Sighting{}
	for _, record := range records {
		seen, err := sighting(ctx, cluster, listing, record)
		if err != nil {
			return err
		}
		if news(cluster, record, seen) {
			changed[record] = seen
		}
	}
	err = inv.store.Update(ctx, func(tx *store.Tx) error {
		for record, seen := range changed {
			if err := observeIn(ctx, tx, cluster, record, seen); err != nil {
				return err
			}
		}
		for _, live := range strangers {
			if err := addStranger(ctx, tx, cluster, fleet.Sighting{Pool: live, At: listing.At}); err != nil {
				return err
			}
		}
		return tx.ChangeCluster(ctx, cluster.Name, func(c *state.Cluster) {
			if !c.GetSyncTime().AsTime().After(listing.At) {
				c.SyncTime, c.Failure = timestamppb.New(listing.At), nil
			}
		})
	})
	if err != nil {
		return err
	}
	return inv.CatchUp(ctx)
}

func (inv *Inventory) recordsOf(cluster string) []*state.Pool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	var records []*state.Pool
	start, _ := slices.BinarySearch(inv.names, cluster+"/")
	for _, name := range inv.names[start:] {
		if !strings.HasPrefix(name, cluster+"/") {
			break
		}
		records = append(records, inv.pools[name].record)
	}
	return records
}

// strangers returns the listed pools that belong to no record, in a stable order.
func (inv *Inventory) strangers(listing fleet.Listing, records []*state.Pool) []*adapters.Pool {
	ids, uids := map[string]bool{}, map[string]bool{}
	for _, record := range records {
		for _, native := range record.Natives() {
			ids[native.GetId()] = true
			uids[record.GetSpec().GetUid()+"/"+native.GetName()] = record.Managed()
		}
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	maps.DeleteFunc(inv.dropped, func(_ string, at time.Time) bool { return time.Since(at) > keptDropped })
	var strangers []*adapters.Pool
	for _, id := range slices.Sorted(maps.Keys(listing.Pools)) {
		live := listing.Pools[id]
		if !ids[id] && !uids[live.UID+"/"+live.NativeName] && !inv.dropped[id].After(listing.At) && live.Phase != adapters.Deleting {
			strangers = append(strangers, live)
		}
	}
	return strangers
}

// sighting finds a record's pool in a listing. A list may lag, so a managed pool
// counts as gone only after a read of its own.
func sighting(ctx context.Context, cluster *fleet.Cluster, listing fleet.Listing, record *state.Pool) (fleet.Sighting, error) {
	ref := plan.RefOf(record, record.GetCurrent())
	live := listing.Find(ref)
	wasThere := record.GetObservation().GetStatus() != nil || record.GetCurrent().GetLooksLeft() > 0
	switch {
	case live != nil || !record.Managed() || !wasThere:
		return fleet.Sighting{Pool: live, At: listing.At}, nil
	case record.GetOperation() != "":
		// The operation is looking. A sighting with no time is older than any.
		return fleet.Sighting{}, nil
	}
	return cluster.Look(ctx, ref)
}

// news reports whether a sighting would change a record.
func news(cluster *fleet.Cluster, record *state.Pool, seen fleet.Sighting) bool {
	after := shallow(record)
	after.Current = shallow(record.GetCurrent())
	observeIdle(cluster, after, seen)
	return !SameBarTime(record, after)
}

// observeIdle is Observe, and also counts off the looks for a pool that may yet show.
func observeIdle(cluster *fleet.Cluster, pool *state.Pool, seen fleet.Sighting) {
	Observe(cluster.Adapter.Traits(), pool, seen)
	if seen.Pool == nil && pool.GetOperation() == "" && pool.GetCurrent().GetLooksLeft() > 0 {
		pool.Current.LooksLeft--
	}
}

// observeIn applies a sighting to the stored record, if that is still of the
// pool that was looked for.
func observeIn(ctx context.Context, tx *store.Tx, cluster *fleet.Cluster, looked *state.Pool, seen fleet.Sighting) error {
	pool, err := tx.Pool(ctx, looked.GetSpec().GetName())
	if err != nil || pool == nil || plan.RefOf(pool, pool.GetCurrent()) != plan.RefOf(looked, looked.GetCurrent()) {
		return err
	}
	before := proto.CloneOf(pool)
	observeIdle(cluster, pool, seen)
	switch {
	case !pool.Managed() && pool.GetObservation().GetStatus() == nil:
		return tx.RemovePool(ctx, before)
	case SameBarTime(before, pool):
		return nil
	}
	return tx.PutPool(ctx, pool)
}

func addStranger(ctx context.Context, tx *store.Tx, cluster *fleet.Cluster, seen fleet.Sighting) error {
	for _, id := range plan.FoundIDs(seen.Pool.Ref) {
		name := cluster.Name + "/nodePools/" + id
		taken, err := tx.Pool(ctx, name)
		if err != nil || taken.GetCurrent().GetId() == seen.Pool.NativeID {
			return err
		}
		if taken == nil {
			pool := plan.Unmanaged(name, seen.Pool)
			Observe(cluster.Adapter.Traits(), pool, seen)
			return tx.PutPool(ctx, pool)
		}
	}
	return nil
}

// Refresh asks the cloud about one pool, and returns it as of that answer, or nil.
func (inv *Inventory) Refresh(ctx context.Context, cluster *fleet.Cluster, name string) (*pb.NodePool, error) {
	record := inv.Record(name)
	if record == nil {
		// It may be a pool that someone else has just made.
		if err := inv.sync(ctx, cluster, time.Now()); err != nil {
			return nil, err
		}
		return inv.Get(name), nil
	}
	seen, err := cluster.Look(ctx, plan.RefOf(record, record.GetCurrent()))
	if err != nil {
		return nil, err
	}
	if now := inv.Record(name); now != nil && news(cluster, now, seen) {
		if err := inv.store.Update(ctx, func(tx *store.Tx) error { return observeIn(ctx, tx, cluster, record, seen) }); err != nil {
			return nil, err
		}
		if err := inv.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
	if record = inv.Record(name); record == nil {
		return nil, nil
	}
	return dated(View(record), seen.At, nil), nil
}
