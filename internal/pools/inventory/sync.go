package inventory

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// droppedTTL is how long an entry stays in Inventory.dropped. No listing
	// takes that long.
	droppedTTL = time.Hour
	// syncsPerAccount is how many of an account's clusters sync at once. That is
	// enough to use up its rate limit, and more would only take more memory.
	syncsPerAccount = 8
)

// Sync reads the clusters' pools and stores what changed. Clusters of one
// account share calls. If a cluster's sync fails, the error is stored and
// returned under its name.
func (inv *Inventory) Sync(ctx context.Context, which ...*clusters.Cluster) map[string]error {
	began, failures := time.Now(), map[string]error{}
	var mu sync.Mutex
	var syncs sync.WaitGroup
	turns := map[*clusters.Account]chan struct{}{}
	for _, cluster := range which {
		if turns[cluster.Account] == nil {
			turns[cluster.Account] = make(chan struct{}, syncsPerAccount)
		}
		turn := turns[cluster.Account]
		syncs.Go(func() {
			turn <- struct{}{}
			defer func() { <-turn }()
			if err := inv.sync(cluster.Account.ReportingAnswers(ctx), cluster, began); err != nil {
				inv.syncFailed(ctx, cluster, began, err)
				mu.Lock()
				defer mu.Unlock()
				failures[cluster.Name] = err
			}
		})
	}
	syncs.Wait()
	// A cluster can become stale just because time passes, so wake the watchers
	// to check.
	inv.changed.Raise()
	return failures
}

func (inv *Inventory) syncFailed(ctx context.Context, cluster *clusters.Cluster, began time.Time, cause error) {
	if ctx.Err() != nil {
		return
	}
	inv.noteOutcome(cluster.Name, time.Time{})
	inv.log.Warn("sync failed", zap.String("cluster", cluster.Name), zap.Error(cause))
	if proto.Equal(inv.Stale(cluster.Name), condition(pb.Condition_STALE, problem.From(cause))) {
		return
	}
	// If this write fails too, the cluster still becomes stale once its last sync
	// is old enough.
	_ = inv.store.Update(ctx, func(tx *store.Tx) error {
		if err := inv.SaveSyncTimes(ctx, tx); err != nil {
			return err
		}
		return tx.ChangeCluster(ctx, cluster.Name, func(c *state.Cluster) {
			if c.GetSyncTime().AsTime().Before(began) {
				c.Failure = problem.Proto(cause)
			}
		})
	})
	_ = inv.CatchUp(ctx)
}

func (inv *Inventory) sync(ctx context.Context, cluster *clusters.Cluster, after time.Time) error {
	listing, err := cluster.List(ctx, after)
	if err != nil || inv.storedSince(cluster, after) {
		return err
	}
	catalog := cluster.CachedCatalog()
	if err := inv.record(ctx, cluster, listing); err != nil {
		return err
	}
	inv.noteOutcome(cluster.Name, listing.At)
	// A catalog or prices that arrived meanwhile may have missed the new records.
	if cluster.CachedCatalog() != catalog {
		inv.reappraise(ctx, cluster)
	}
	inv.reportLeftovers(ctx, cluster)
	return nil
}

// storedSince reports whether another sync has stored a listing that began after a time.
// Syncs that overlap share their listings, and each need be compared only once.
func (inv *Inventory) storedSince(cluster *clusters.Cluster, after time.Time) bool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	c := inv.clusters[cluster.Name]
	return c.listed.After(after) && c.identity == cluster.Identity() && c.GetFailure() == nil
}

// record stores what a listing shows to have changed.
func (inv *Inventory) record(ctx context.Context, cluster *clusters.Cluster, listing clusters.Listing) error {
	// A record is stored before its pool is created. So catching up after the
	// listing ensures that no pool of ours in it is mistaken for an unmanaged
	// one.
	if err := inv.CatchUp(ctx); err != nil {
		return err
	}
	records := inv.Records(cluster.Name)
	marked, unmanaged := inv.classifyUnclaimed(listing, records)
	changed := map[*state.Pool]findings{}
	for _, record := range records {
		found, err := find(ctx, cluster, listing, record, marked)
		if err != nil {
			return err
		}
		if found.changes(cluster, record) {
			changed[record] = found
		}
	}
	if len(changed)+len(unmanaged) == 0 && inv.noteUnchanged(cluster, listing.At) {
		return nil
	}
	err := inv.store.Update(ctx, func(tx *store.Tx) error {
		for record, found := range changed {
			if err := found.store(ctx, tx, cluster, record); err != nil {
				return err
			}
		}
		for _, live := range unmanaged {
			if err := addUnmanaged(ctx, tx, cluster, clusters.Snapshot{Pool: live, At: listing.At}); err != nil {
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

// Current reports whether the store can be trusted to have all of a cluster's
// pools. A sync from before this process began does not count: the database may
// have been restored since.
func (inv *Inventory) Current(cluster string) bool {
	return inv.Stale(cluster) == nil && inv.SyncTime(cluster).After(inv.began)
}

// Records returns the records of a cluster's pools, in order.
func (inv *Inventory) Records(cluster string) (records []*state.Pool) {
	inv.Each(cluster+"/", func(record *state.Pool, _ *pb.NodePool) { records = append(records, record) })
	return records
}

func addUnmanaged(ctx context.Context, tx *store.Tx, cluster *clusters.Cluster, seen clusters.Snapshot) error {
	for _, id := range plan.FoundIDs(seen.Pool.Ref) {
		name := cluster.Name + "/nodePools/" + id
		taken, err := tx.Pool(ctx, name)
		if err != nil || (taken.GetCurrent().GetId() == seen.Pool.NativeID && plan.Is(taken, taken.GetCurrent(), seen.Pool)) {
			return err
		}
		if taken == nil {
			pool := plan.Unmanaged(name, seen.Pool)
			Observe(cluster, pool, seen)
			return tx.PutPool(ctx, pool)
		}
	}
	return nil
}

// Refresh asks the cloud about one pool, and returns it as of that answer, or nil.
func (inv *Inventory) Refresh(ctx context.Context, cluster *clusters.Cluster, name string) (*pb.NodePool, error) {
	record := inv.Record(name)
	if record == nil {
		// It may be a pool that someone else has just made.
		if err := inv.sync(ctx, cluster, time.Now()); err != nil {
			return nil, err
		}
		return inv.Get(name), nil
	}
	seen, err := ReadNative(ctx, cluster, record, record.GetCurrent())
	if err != nil {
		return nil, err
	}
	found := findings{current: seen}
	// If the record has other natives, or its current one is gone, another pool
	// with its marker may have to become the current one. Only a full sync can
	// find that.
	if record.Managed() && record.GetOperation() == "" && (len(record.GetOthers()) > 0 || (seen.Pool == nil && record.GetCurrent().GetCreated())) {
		if err := inv.sync(ctx, cluster, time.Now()); err != nil {
			return nil, err
		}
	} else if now := inv.Record(name); now != nil && found.changes(cluster, now) {
		if err := inv.store.Update(ctx, func(tx *store.Tx) error { return found.store(ctx, tx, cluster, record) }); err != nil {
			return nil, err
		}
		if err := inv.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
	if record = inv.Record(name); record == nil {
		return nil, nil
	}
	return withObserveTime(View(record), seen.At, nil), nil
}
