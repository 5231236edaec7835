package inventory

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/store"
)

// The sync of a large account can take many sync intervals at its rate limit. Its
// clusters stay fresh for as long as the cloud keeps answering that sync's calls,
// or those of a listing that it waits for. Each pool's observe time still shows how
// old its facts are.

// answerResolution is how often an answer is noted. It is well below minStaleAge.
const answerResolution = minStaleAge / 10

// lastHeard returns when the cloud was last known to answer a sync.
func (c clusterState) lastHeard() time.Time { return later(c.storedHeard(), c.answered) }

func (c clusterState) storedHeard() time.Time {
	return later(c.GetSyncTime().AsTime(), c.GetAnswerTime().AsTime())
}

// answerNoter returns the function that hears of an account's answers. They count for a
// cluster only while its syncs succeed. One that is stale, as after a long stop, stays so
// until its own sync has ended, and one whose sync cannot be stored becomes so.
func (inv *Inventory) answerNoter(account *clusters.Account) func() {
	var noted atomic.Int64
	return func() {
		if time.Since(time.Unix(0, noted.Load())) < answerResolution {
			return
		}
		noted.Store(time.Now().UnixNano())
		inv.mu.Lock()
		defer inv.mu.Unlock()
		for _, cluster := range account.Clusters {
			if c := inv.clusters[cluster.Name]; !c.failing && inv.stale(cluster.Name) == nil {
				c.answered = time.Now()
				inv.clusters[cluster.Name] = c
			}
		}
	}
}

// noteOutcome notes in memory that a cluster's sync has ended. listed is when its listing
// began, or the zero time if it failed.
func (inv *Inventory) noteOutcome(cluster string, listed time.Time) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if c, known := inv.clusters[cluster]; known {
		if c.listed, c.failing, c.answered = listed, listed.IsZero(), time.Now(); c.failing {
			c.answered = time.Time{}
		}
		inv.clusters[cluster] = c
	}
}

// saveAnswerTimes tells the other replicas of the syncs that take long enough to look
// stale to them.
func (inv *Inventory) saveAnswerTimes(ctx context.Context, tx *store.Tx) error {
	unsaved := map[string]clusterState{}
	inv.mu.RLock()
	for name, c := range inv.clusters {
		if c.answered.Sub(c.GetSyncTime().AsTime()) > inv.staleAge()/staleAfter && c.answered.After(c.storedHeard()) {
			unsaved[name] = c
		}
	}
	inv.mu.RUnlock()
	for name, c := range unsaved {
		if err := tx.RaiseAnswerTime(ctx, name, c.identity, c.answered); err != nil {
			return err
		}
	}
	return nil
}
