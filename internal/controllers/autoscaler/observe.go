package autoscaler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// unseenChangeAge is how old a list of nodes may get where a sync shows only counts, and
// so misses a VM that has taken another's place. It is well within the 15 minutes
// after which the client acts on an instance that has no Node.
const unseenChangeAge = 5 * time.Minute

// look is what a replica remembers of its last read of a group.
type look struct {
	at time.Time
	// digest is that of the pool as it was read.
	digest string
	// steady says that no operation ran, so the read stands until a sync differs.
	steady bool
}

// digestOf stands for all that a sync shows of a pool's nodes.
func digestOf(live *adapters.Pool) string {
	members := make([]string, len(live.Members))
	for i, member := range live.Members {
		members[i] = fmt.Sprint(member.ID, member.State)
	}
	slices.Sort(members)
	return fmt.Sprint(live.NativeID, live.Target(), live.Existing, live.Ready, *cmp.Or(live.Outdated, new(int32)), live.Failure != nil, members)
}

// due reports whether a group's nodes have to be read. At rest they are read only if a
// sync shows a change, which also leaves that to the replica that syncs.
func (m *Manager) due(cluster *clusters.Cluster, pool *state.Pool) bool {
	m.mu.RLock()
	e, last := m.groups[pool.GetSpec().GetUid()], m.looks[pool.GetSpec().GetUid()]
	m.mu.RUnlock()
	if e == nil || e.record.Open() || pool.GetOperation() != "" || !last.steady || pool.GetSpec().GetUpdateTime().AsTime().After(last.at) {
		return true
	}
	// An operation may have come and gone between two passes.
	if seen := pool.GetObservation(); seen.GetTime().AsTime().After(last.at) && seen.GetStatus().GetTargetNodes() != e.record.GetCount()+e.record.GetSurge() {
		return true
	}
	listing := cluster.LastListing()
	live := listing.Pools[pool.GetCurrent().GetId()]
	if live == nil || !listing.At.After(last.at) {
		return false
	}
	return digestOf(live) != last.digest || (len(live.Members) < int(live.Existing) && listing.At.Sub(last.at) > unseenChangeAge)
}

// observation is one complete read of a group.
type observation struct {
	at    time.Time
	pool  *state.Pool
	live  *adapters.Pool
	nodes []*pb.Node
	// step is the operation of the group's step, as it was before the read began.
	step *state.Operation
	// quiet says that no operation was changing the pool meanwhile, so it may be scaled.
	quiet bool
}

// observe reads a group from the cloud. It returns nil if the pool is not there, which
// is for the inventory to confirm, and an error if the list of nodes may be partial.
func (m *Manager) observe(ctx context.Context, cluster *clusters.Cluster, name string, g *state.NodeGroup) (_ *observation, err error) {
	o := &observation{at: time.Now()}
	if o.step, err = m.store.Operation(ctx, g.GetStep().GetOperation()); err != nil {
		return nil, err
	}
	var before *state.Operation
	if o.pool, before, err = m.load(ctx, name); err != nil || !isGroup(o.pool) {
		return nil, err
	}
	seen, err := inventory.ReadNative(ctx, cluster, o.pool, o.pool.GetCurrent())
	if o.live = seen.Pool; err != nil || o.live == nil {
		return nil, err
	}
	if o.nodes, err = readNodes(ctx, cluster, o.live, g); err != nil {
		return nil, err
	}
	_, after, err := m.load(ctx, name)
	// An operation saves before each write.
	still := before.GetId() == after.GetId() && before.GetSaves() == after.GetSaves()
	o.quiet = still && (before == nil || operations.Interruptible(before)) && !o.live.TargetEstimated
	return o, err
}

// load returns a pool's stored record, and the operation that owns it.
func (m *Manager) load(ctx context.Context, name string) (*state.Pool, *state.Operation, error) {
	pool, err := m.store.Pool(ctx, name)
	if err != nil || pool.GetOperation() == "" {
		return pool, nil, err
	}
	op, err := m.store.Operation(ctx, pool.GetOperation())
	return pool, op, err
}

// readNodes returns what is kept of a pool's VMs.
func readNodes(ctx context.Context, cluster *clusters.Cluster, live *adapters.Pool, g *state.NodeGroup) ([]*pb.Node, error) {
	all, err := cluster.NodeLister(ctx, live)(live)
	if err != nil {
		return nil, err
	}
	if len(all) < int(live.Existing) {
		return nil, adapters.Errorf(adapters.Unavailable, "the cloud lists %d of the %d nodes of %s", len(all), live.Existing, live.NativeName)
	}
	vms := plan.Counted(cluster.Adapter, live, all)
	// What Kubernetes has said of a VM stands while it does not answer.
	known := map[string]string{}
	for _, vm := range g.GetNodes() {
		if vm.GetState() != pb.Node_CREATING {
			known[vm.GetNativeId()] = vm.GetProviderId()
		}
	}
	for _, vm := range vms {
		vm.ProviderId = cmp.Or(vm.GetProviderId(), known[vm.GetNativeId()])
	}
	if err := cluster.Identify(ctx, vms); err != nil {
		return nil, err
	}
	for i, vm := range vms {
		vms[i] = &pb.Node{
			Name: vm.GetName(), NativeId: vm.GetNativeId(), ProviderId: vm.GetProviderId(), State: vm.GetState(),
			ScaleInProtected: vm.GetScaleInProtected(), HandAdded: vm.GetHandAdded(),
		}
	}
	slices.SortFunc(vms, func(a, b *pb.Node) int { return cmp.Compare(a.GetNativeId(), b.GetNativeId()) })
	return vms, nil
}
