package inventory

import (
	"context"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// A sync that finds nothing new has only its time to record. That stays in
// memory, and is stored with the next write that happens anyway: the renewal of
// the sync's lease, the periodic sweep, or a sync failure. It is also stored
// when syncing stops.
//
// So the stored time can be behind, and never ahead. After a crash, or on another
// replica, a pool may be shown as older than it is, and never as fresher.

// finalSaveTimeout keeps an unreachable database from holding up a stop or a
// reload.
const finalSaveTimeout = 2 * time.Second

// clusterState is a cluster's stored state, with the latest sync time that is known.
type clusterState struct {
	*state.Cluster
	identity string
	// unsaved says that the store has an earlier sync time.
	unsaved bool
	// answered is when the cloud last answered a call of this replica's sync.
	answered time.Time
	// failing says that this replica's last sync failed, and that no later one is stored.
	failing bool
	// listed is when the listing began that this replica's last sync has stored. The sync
	// time may be another replica's, by another clock.
	listed time.Time
}

// updated returns the state after reading a new row from the store. It keeps an
// unsaved sync time that is later than the row's.
func (c clusterState) updated(row store.ClusterRow) clusterState {
	next := clusterState{Cluster: row.State, identity: row.Identity}
	if c.identity == row.Identity {
		next.answered, next.listed = c.answered, c.listed
		next.failing = c.failing && !row.State.GetSyncTime().AsTime().After(c.GetSyncTime().AsTime())
	}
	if c.unsaved && c.identity == row.Identity && row.State.GetSyncTime() != nil && c.GetSyncTime().AsTime().After(row.State.GetSyncTime().AsTime()) {
		next.SyncTime, next.unsaved = c.GetSyncTime(), true
	}
	return next
}

// noteUnchanged records in memory a sync that changed no pool. It returns false
// if the sync must be written to the store after all: it is the cluster's
// first, or the first after a failure, or the name now means another cluster,
// in which case the store refuses the write.
func (inv *Inventory) noteUnchanged(cluster *clusters.Cluster, at time.Time) bool {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	c := inv.clusters[cluster.Name]
	if c.GetSyncTime() == nil || c.GetFailure() != nil || c.identity != cluster.Identity() {
		return false
	}
	if inv.stale(cluster.Name) != nil {
		defer inv.changed.Raise()
	}
	if at.After(c.GetSyncTime().AsTime()) {
		c.Cluster = shallow(c.Cluster)
		c.SyncTime, c.unsaved = timestamppb.New(at), true
		inv.clusters[cluster.Name] = c
	}
	return true
}

func (inv *Inventory) unsavedSyncs() map[string]clusterState {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	unsaved := map[string]clusterState{}
	for name, c := range inv.clusters {
		if c.unsaved {
			unsaved[name] = c
		}
	}
	return unsaved
}

// SaveSyncTimes adds to a transaction the sync times that only memory has.
func (inv *Inventory) SaveSyncTimes(ctx context.Context, tx *store.Tx) error {
	for name, c := range inv.unsavedSyncs() {
		if err := tx.RaiseSyncTime(ctx, name, c.identity, c.GetSyncTime().AsTime()); err != nil {
			return err
		}
	}
	return nil
}

// saveFinalSyncTimes stores the unsaved sync times, so that after a restart the
// pools show their true age.
func (inv *Inventory) saveFinalSyncTimes(ctx context.Context) {
	if len(inv.unsavedSyncs()) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalSaveTimeout)
	defer cancel()
	if err := inv.store.Update(ctx, func(tx *store.Tx) error { return inv.SaveSyncTimes(ctx, tx) }); err != nil {
		inv.log.Warn("cannot store when the clusters were last synced", zap.Error(err))
	}
}
