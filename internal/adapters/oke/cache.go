package oke

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

const (
	// sweepInterval bounds how long a change that summaries do not show stays
	// unseen: an edit to a pool's metadata, or the loss of one of its nodes.
	sweepInterval = 5 * time.Minute
	// sweepPerPool stretches that for a large compartment, so that the sweep takes
	// about a quarter of the default rate limit at most.
	sweepPerPool = 500 * time.Millisecond
)

// view is one full reading of a pool. Once cached, it does not change.
type view struct {
	pool    *adapters.Pool
	members []member
	digest  digest
	readAt  time.Time
	sweep   time.Duration
	// launchHash is the launch hash that a new node would get.
	launchHash string
	// fixed lists the fields that cannot be written into its boot script, each with why.
	fixed map[string]error

	// vms describes the members' instances, as of vmsAt. A nil entry is one
	// that the compartment does not list.
	vms   map[string]*vm
	vmsAt time.Time

	// template is an instance pool's configuration.
	template *template
}

// holds reports whether the view is recent enough to use instead of reading the pool
// again.
func (v *view) holds(s summary, now time.Time) bool {
	if v == nil || v.digest != s.digest || v.expired(v.readAt, now) {
		return false
	}
	p := v.pool
	return p.Phase == adapters.Settled && p.Failure == nil && p.Ready == p.Target() && p.Existing == p.Target()
}

// expired gives each pool its own lifetime, between half a sweep and a whole
// one, so that pools first read together do not all come due together.
func (v *view) expired(since, now time.Time) bool {
	early := time.Duration(crc32.ChecksumIEEE([]byte(v.pool.NativeID))%1000) * v.sweep / 2000
	return now.Sub(since) >= v.sweep-early
}

type digest [sha256.Size]byte

// digestOf hashes plain values: no pointers, and maps print in key order.
func digestOf(values ...any) digest { return sha256.Sum256(fmt.Appendf(nil, "%#v", values)) }

// cache holds the latest view of each pool, by OCID.
type cache struct {
	mu    sync.Mutex
	views map[string]*view
}

func (c *cache) get(id string) *view {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.views[id]
}

func (c *cache) ids() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.views))
}

// put stores a view, unless a reading that began later has come in first.
func (c *cache) put(v *view) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.views[v.pool.NativeID]; old == nil || !old.readAt.After(v.readAt) {
		c.views[v.pool.NativeID] = v
	}
}

// keep forgets the pools that a list lacks, unless they were read since it began.
func (c *cache) keep(listed []summary, began time.Time) {
	ids := make(map[string]bool, len(listed))
	for _, s := range listed {
		ids[s.ref.NativeID] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.views, func(id string, v *view) bool { return !ids[id] && v.readAt.Before(began) })
}

// Doubt implements adapters.Rememberer.
func (a *Adapter) Doubt(nativeID string) {
	if v := a.cache.get(nativeID); v != nil {
		doubted := *v
		doubted.digest = digest{}
		a.cache.put(&doubted)
	}
}
