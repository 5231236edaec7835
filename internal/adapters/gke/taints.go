package gke

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// The memos of a step that sets the taints.
const (
	// memoOwnTaints holds the keys of the taints that GKE had added before the update.
	memoOwnTaints adapters.Memo[[]string] = "ownTaints"
	// memoTaintsSet is set once the update has ended.
	memoTaintsSet adapters.Memo[bool] = "taintsSet"
	// memoRestored holds the operation that puts GKE's taints back.
	memoRestored adapters.Memo[string] = "restored"
)

// setTaints writes the taints. An update replaces the list, and GKE does not say whether
// it keeps those that it added, such as the one that keeps other pods off GPU nodes.
// Sending them can be refused as a duplicate, so they are sent only if they went.
func (a *Adapter) setTaints(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	own, set := memoOwnTaints.ForStep(run), memoTaintsSet.ForStep(run)
	if !own.Has(run) {
		raw, err := a.getPool(ctx, run.Live.NativeID)
		if err != nil {
			return working, err
		}
		if own.Set(run, ownTaintKeys(raw)); len(own.Get(run)) > 0 {
			return working, nil // The memo is stored before the write.
		}
	}
	if !set.Get(run) {
		if progress, err := a.update(ctx, run, editTaints); err != nil || progress != done || len(own.Get(run)) == 0 {
			return progress, err
		}
		set.Set(run, true)
		return working, nil
	}
	return a.restoreTaints(ctx, run, own.Get(run))
}

func (a *Adapter) restoreTaints(ctx context.Context, run *adapters.Run, keys []string) (adapters.Progress, error) {
	restore := a.track(run, actionUpdate)
	restore.ID = memoRestored.ForStep(run)
	sent, err := restore.Follow(ctx)
	if err != nil || sent.Running {
		return working, err
	}
	raw, err := a.getPool(ctx, run.Live.NativeID)
	if err != nil {
		return working, err
	}
	kept := ownTaintKeys(raw)
	lost := slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(kept, key) || !addsTaint(raw.NodePool, key) })
	if len(lost) == 0 {
		return done, nil
	}
	if !sent.Ended {
		if run.Live.Phase != adapters.Settled {
			return working, nil
		}
		err = restore.Begin(a.addOwnTaints(ctx, raw, lost))
		if class := adapters.ClassOf(err); class != adapters.Invalid && class != adapters.Refused {
			return working, err
		}
	}
	return working, adapters.Errorf(adapters.Refused, "the taints are set, but GKE dropped its own taint %s and did not take it back; other pods can now run on these nodes", strings.Join(lost, ", "))
}

func (a *Adapter) addOwnTaints(ctx context.Context, raw *nodePool, keys []string) (string, error) {
	pool, err := parseObject(raw.raw)
	if err != nil {
		return "", err
	}
	taints := objectsAt(pool, "config.taints")
	for _, key := range keys {
		taints = append(taints, object{"key": key, "value": serverTaints[key], "effect": "NO_SCHEDULE"})
	}
	req := write(http.MethodPut, actionUpdate, a.poolName(raw.GetName()), object{"etag": raw.GetEtag(), "taints": object{"taints": taints}})
	return a.begin(ctx, req)
}

// ownTaintKeys returns the keys of the taints that GKE has added to a pool.
func ownTaintKeys(raw *nodePool) []string {
	var keys []string
	for _, t := range raw.GetConfig().GetTaints() {
		if serverTaint(specTaint(t), true) && addsTaint(raw.NodePool, t.GetKey()) {
			keys = append(keys, t.GetKey())
		}
	}
	return keys
}
