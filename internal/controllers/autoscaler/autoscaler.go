// Package autoscaler is what cluster-autoscaler talks to. A cluster's node groups are its
// managed EXTERNAL pools that have a maximum.
//
// The client calls often and waits five seconds at most, so no call reaches a cloud.
// Reads answer from a stored copy of each group's nodes. A scale call only adds to the
// group's record. The controller keeps that copy up to date, and turns what was asked
// into ordinary pool commands, one at a time.
package autoscaler

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"go.uber.org/zap"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/flight"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Manager answers for the node groups of all clusters.
type Manager struct {
	store      *store.Store
	inventory  *inventory.Inventory
	pools      *pools.Manager
	clusterSet func() *clusters.Set
	log        *zap.Logger

	catchUps flight.Group[struct{}]
	called   flight.Signal

	mu sync.RWMutex
	// groups follows the store up to version, by uid.
	groups  map[string]*entry
	version int64
	loaded  bool
	// holders has the groups that list a VM, oldest record first. A record may be out of
	// date, so there can be several.
	holders map[string][]*entry
	// looks has, by uid, this replica's last look at each group.
	looks map[string]look
}

// entry is a group's record in memory. Only spellings changes.
type entry struct {
	record *state.NodeGroup
	// byVM has the record's nodes, by what vmOf makes of their provider IDs.
	byVM map[string]*pb.Node
	// spellings has the provider IDs that the client has shown to differ from the record's,
	// by the record's. A cloud's controller managers do not all spell them alike.
	spellings sync.Map
}

// New returns a manager. Run makes it look at the clouds and act on them.
func New(s *store.Store, inv *inventory.Inventory, commands *pools.Manager, current func() *clusters.Set, log *zap.Logger) *Manager {
	return &Manager{
		store: s, inventory: inv, pools: commands, clusterSet: current, log: log,
		groups: map[string]*entry{}, holders: map[string][]*entry{}, looks: map[string]look{},
	}
}

// Refresh brings memory up to all that any replica had stored before the call.
func (m *Manager) Refresh(ctx context.Context) error {
	m.mu.RLock()
	current := m.loaded && !m.store.Shared
	m.mu.RUnlock()
	if current {
		return nil
	}
	return m.catchUp(ctx)
}

func (m *Manager) catchUp(ctx context.Context) error {
	_, err := m.catchUps.Do(ctx, "", func(ctx context.Context) (struct{}, error) {
		records, err := m.store.NodeGroups(ctx, m.version)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.loaded = err == nil
		for _, record := range records {
			m.put(m.newEntry(record))
			m.version = record.GetVersion()
		}
		return struct{}{}, err
	})
	return err
}

func (m *Manager) newEntry(record *state.NodeGroup) *entry {
	e, old := &entry{record: record, byVM: make(map[string]*pb.Node, len(record.GetNodes()))}, m.groups[record.GetUid()]
	for _, node := range record.GetNodes() {
		if e.byVM[m.vmOf(node.GetProviderId())] = node; old != nil && old.providerID(node) != node.GetProviderId() {
			e.spellings.Store(node.GetProviderId(), old.providerID(node))
		}
	}
	return e
}

// put replaces a group's entry. The caller holds the lock, as for drop.
func (m *Manager) put(e *entry) {
	if old := m.groups[e.record.GetUid()]; old != nil {
		m.drop(old)
	}
	m.groups[e.record.GetUid()] = e
	for vm := range e.byVM {
		m.holders[vm] = append(m.holders[vm], e)
	}
}

func (m *Manager) drop(e *entry) {
	delete(m.groups, e.record.GetUid())
	for vm := range e.byVM {
		if m.holders[vm] = slices.DeleteFunc(m.holders[vm], func(other *entry) bool { return other == e }); len(m.holders[vm]) == 0 {
			delete(m.holders, vm)
		}
	}
}

// vmOf returns what all spellings of a provider ID have in common.
func (m *Manager) vmOf(providerID string) string {
	return cmp.Or(m.clusterSet().Providers.VM(providerID), providerID)
}

func (e *entry) providerID(node *pb.Node) string {
	if spelled, ok := e.spellings.Load(node.GetProviderId()); ok {
		return spelled.(string)
	}
	return node.GetProviderId()
}

func (m *Manager) entry(pool *state.Pool) *entry {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.groups[pool.GetSpec().GetUid()]
}

// Group is a node group at one moment.
type Group struct {
	// Pool is its record. It is shared: do not change it.
	Pool *state.Pool
	*entry
}

// isGroup reports whether a pool is one to scale: it is made, and is neither going nor gone.
func isGroup(pool *state.Pool) bool {
	seen := pool.GetObservation()
	gone := seen.GetDeleting() || (seen != nil && seen.GetStatus() == nil) || pool.GetVerb() == pb.OperationMetadata_DELETE
	return pool.Scalable() && pool.GetCurrent().GetCreated() && !gone
}

// Groups returns a cluster's groups in order. A pool is none until its nodes have been
// read once, so that the client never sees a group without them.
func (m *Manager) Groups(cluster string) (groups []Group) {
	records := m.inventory.Records(cluster)
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, pool := range records {
		if e := m.groups[pool.GetSpec().GetUid()]; e != nil && isGroup(pool) {
			groups = append(groups, Group{pool, e})
		}
	}
	return groups
}

// Group returns one of a cluster's groups, as of the latest call on any replica.
func (m *Manager) Group(ctx context.Context, cluster, name string) (Group, error) {
	if err := m.Refresh(ctx); err != nil {
		return Group{}, err
	}
	pool := m.inventory.Record(name)
	if clusters.ClusterName(name) != cluster || !isGroup(pool) {
		return Group{}, noGroup(cluster, name)
	}
	if e := m.entry(pool); e != nil {
		return Group{pool, e}, nil
	}
	return Group{}, problem.New(problem.CloudUnavailable, "the nodes of %s have yet to be read from the cloud", name)
}

func noGroup(cluster, name string) error {
	return problem.New(problem.NotFound, "%s has no node group %q; its groups are its managed pools with size.mode EXTERNAL and a size.max", cluster, name)
}

// GroupOf returns the group that has the Node with a provider ID, and learns how the ID
// is spelled.
func (m *Manager) GroupOf(ctx context.Context, cluster, providerID string) (_ Group, found bool, _ error) {
	m.mu.RLock()
	loaded := m.loaded
	m.mu.RUnlock()
	if !loaded {
		if err := m.catchUp(ctx); err != nil {
			return Group{}, false, err
		}
	}
	vm := m.vmOf(providerID)
	for _, e := range slices.Backward(m.holdersOf(vm)) {
		pool := m.inventory.Scalable(e.record.GetUid())
		if !isGroup(pool) || clusters.ClusterName(pool.GetSpec().GetName()) != cluster {
			continue
		}
		if node := e.byVM[vm]; node != nil && providerID != node.GetProviderId() {
			e.spellings.Store(node.GetProviderId(), providerID)
		}
		return Group{pool, e}, true, nil
	}
	return Group{}, false, nil
}

// holdersOf returns the groups that a VM or a placeholder may belong to.
func (m *Manager) holdersOf(vm string) []*entry {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if e := m.groups[placeholderOwner(vm)]; e != nil {
		return []*entry{e}
	}
	return slices.Clone(m.holders[vm])
}

// Name returns the pool's full name.
func (g Group) Name() string { return g.Pool.GetSpec().GetName() }

// Limits returns the fewest and the most nodes that the client may ask for.
func (g Group) Limits() (least, most int32) { return limitsOf(g.Pool, g.record) }

// limitsOf heeds the cloud's own minimum too, since it would refuse each step below that.
func limitsOf(pool *state.Pool, g *state.NodeGroup) (least, most int32) {
	size := pool.GetSpec().GetSize()
	return max(size.GetMin(), min(g.GetCloudMin(), size.GetMax())), size.GetMax()
}

// Target returns how many nodes it aims for, without a roll's surge or those given up.
func (g Group) Target() int32 { return shownTarget(g.record) }

// Changing reports whether its nodes are being replaced. New ones then look unneeded
// until the old ones have been drained onto them.
func (g Group) Changing() bool {
	verb := g.Pool.GetVerb()
	return verb == pb.OperationMetadata_ROLL || verb == pb.OperationMetadata_UPDATE
}
