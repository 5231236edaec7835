package sequence

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/okeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// The invariants, by the names that a failure reports.
const (
	leavesTheirNodes = "no protected or hand-added node is picked"
	endsAsPlanned    = "VMs end only as planned"
	endsDrained      = "no VM ends with a pod on it"
	keepsCount       = "the count stays unless asked"
	successorFirst   = "a pool goes only after its successor is ready"
	ownPoolsOnly     = "no other pool is touched"
	keepsSettings    = "no setting differs unless asked"
	allVisible       = "every marked pool is visible"
	noneLeft         = "a delete leaves no pool"
	wayOut           = "applying the spec ends READY"
	keepsSecrets     = "another tool's script is never stored or shown"
	noInternalError  = "no internal error"
)

// ledger is what the test knows: what the emulator has shown, what outsiders did,
// and what each operation was asked and promised. Of the service's own account it
// takes only the promises, and whether an operation has ended and how.
type ledger struct {
	// pools are all that the cloud has ever had, oldest first.
	pools      []*cloudPool
	operations []*operation
	// acting has the turn. expected is the operation of the request being made.
	acting, expected *operation
	// judged is how many of the emulator's ends have been looked at.
	judged int
	// restlessAt is when the cloud was last given work, or freed to go on with it.
	restlessAt time.Time
	// theirNodes are by their VMs' IDs.
	theirNodes map[string]*theirNode
	// unfinished is what was asked and has yet to be carried out.
	unfinished unfinished
	// scheduleConsent is what the pool's schedules may do.
	scheduleConsent scheduleConsent
}

// cloudPool is one pool in the cloud, from its making to its end. A later pool with
// the same ID is another.
type cloudPool struct {
	sim.Pool
	target int
	// marker is the uid on it, and owners those that callers adopted it under.
	marker string
	owners []string
	// forgotten says that it has no marker, and that the record which knew it for ours
	// was released or lost. Nothing in the cloud then ties it to a later adoption.
	forgotten bool
	born      time.Time
	maker     *operation
	// shrankAt is when its count was last seen to fall.
	shrankAt time.Time
	// recreatedAt is when someone else last had GKE replace its nodes.
	recreatedAt time.Time
	// deletedAt is when it was last sent a delete, which the cloud may have refused.
	deletedAt time.Time
	gone      bool
	settings
}

func (p *cloudPool) String() string { return p.Name + "/" + p.ID[max(len(p.ID)-4, 0):] }

func (p *cloudPool) belongsTo(uid string) bool {
	return uid != "" && (p.marker == uid || slices.Contains(p.owners, uid))
}

// operation is one accepted request.
type operation struct {
	number int
	id     string
	// request is nil if a sync started the operation.
	request proto.Message
	verb    pb.OperationMetadata_Verb
	uid     string
	// spec is the pool's once the request was accepted, and asked how that differs from before.
	spec    *pb.NodePool
	asked   topics
	running bool
	failure *problem.Error
	// sent holds the actions of its writes, for as long as the cloud may be at work on them.
	sent map[string]bool
	// raced says that someone moved a pool between a read of the operation and the
	// arrival of the write that was based on it. No client can rule that out.
	raced bool
	// revived says that a restore brought it back, with a plan that predates what came since.
	revived bool
	allowance
	counts
}

func (op *operation) String() string { return fmt.Sprintf("#%d %s", op.number, op.verb) }

func (op *operation) repairs() bool {
	update, _ := op.request.(*pb.UpdateNodePoolRequest)
	return update.GetRepairDrift()
}

func (m *machine) runningOperations() []*operation {
	return slices.DeleteFunc(slices.Clone(m.operations), func(op *operation) bool { return !op.running })
}

// watching returns the operations that a change in the cloud concerns.
func (m *machine) watching() []*operation {
	ops := slices.DeleteFunc(slices.Clone(m.operations), func(op *operation) bool { return !op.running && len(op.sent) == 0 })
	if m.expected != nil && m.expected.id == "" {
		ops = append(ops, m.expected)
	}
	return ops
}

// family returns the pools in the cloud that belong to a uid, oldest first.
func (m *machine) family(uid string) []*cloudPool {
	return slices.DeleteFunc(m.livePools(), func(p *cloudPool) bool { return !p.belongsTo(uid) || p.forgotten })
}

// serving is family without the pools that are being deleted.
func (m *machine) serving(uid string) []*cloudPool {
	return slices.DeleteFunc(m.family(uid), m.doomed)
}

// doomed reports whether the cloud may be deleting a pool. A budget can hold that up.
func (m *machine) doomed(p *cloudPool) bool {
	return !p.deletedAt.IsZero() && (!m.heldSince.IsZero() || min(time.Since(p.deletedAt), time.Since(m.liftedAt)) < 3*bootTime)
}

// review brings the ledger up to the cloud, and judges the VMs that have ended.
func (m *machine) review() {
	shown := slices.DeleteFunc(m.cloud.Pools(), func(p sim.Pool) bool { return p.ID == okeemu.DetachedPoolID })
	for _, pool := range shown {
		i := slices.IndexFunc(m.pools, func(p *cloudPool) bool { return p.ID == pool.ID && !p.gone })
		if i < 0 {
			i, m.pools = len(m.pools), append(m.pools, &cloudPool{Pool: pool, born: time.Now()})
			m.pools[i].marker, _ = m.cloud.Marker(pool.ID)
			m.noteBirth(m.pools[i])
		}
		p := m.pools[i]
		p.Pool = pool
		was := p.target
		if p.target, _ = m.cloud.Target(p.ID); p.target < was {
			p.shrankAt = time.Now()
		}
	}
	ends := m.clouds.VMs.Ends()
	for _, end := range ends[m.judged:] {
		m.checkEnd(end)
	}
	m.judged = len(ends)
	for _, p := range m.livePools() {
		if p.gone = !slices.ContainsFunc(shown, func(s sim.Pool) bool { return s.ID == p.ID }); p.gone {
			m.logf("  %s is gone", p)
		}
		m.checkStayed(p, ends)
	}
	m.closeAccounts()
}

func (m *machine) noteBirth(p *cloudPool) {
	for _, op := range m.operations {
		if p.belongsTo(op.uid) && slices.ContainsFunc(createActions, func(action string) bool { return op.sent[action] }) {
			p.maker = op
		}
	}
	// A create that arrives late, during a delete, makes the pool grow from nothing.
	for _, op := range m.runningOperations() {
		if op.verb == pb.OperationMetadata_DELETE && p.maker != nil && p.belongsTo(op.uid) {
			op.grown[p] += get(m.cloud.Target(p.ID))
		}
	}
	// A request that is on its way finds another tool's new pool as that tool made it.
	if op := m.expected; op != nil && op.id == "" && p.marker == "" {
		op.found[p] = []int{get(m.cloud.Target(p.ID))}
	} else if op != nil && op.id == "" {
		// A late create has made this one, and the cloud has yet to launch its nodes.
		op.grown[p] = max(get(m.cloud.Target(p.ID))-len(p.Nodes), 0)
	}
	m.logf("  %s appears", p)
	if m.inheritSettings(p); m.unfinished.restored || m.reached["stray creates"] > 0 {
		m.noteAbandoned(p)
	}
}

var createActions = []string{"CreateClusterNodePool", "CreateScalingGroup", "CreateNodePool", "CreateInstancePool"}

// noteWrite is called just before a write reaches the cloud.
func (m *machine) noteWrite(call sim.Call) {
	m.review()
	m.reached["cloud writes"]++
	p, op := m.addressee(call), m.acting
	if m.logf("  write %s %v", call.Action, p); *showCalls {
		m.logf("    %s", call.Request)
	}
	if op == nil {
		m.breaks(endsAsPlanned, "%s was sent outside any operation", call.Action)
		return
	}
	op.sent[call.Action], op.raced, m.restlessAt = true, op.raced || (m.unseen && !m.conditional(call)), time.Now()
	m.reached["writes that raced a move"] += when(m.unseen, 1)
	if p != nil && !p.belongsTo(op.uid) {
		m.breaks(ownPoolsOnly, "%s sent %s to %s, which is not its pool", op, call.Action, p)
	}
	m.checkPick(op, call)
	if p != nil && slices.Contains(deleteActions, call.Action) {
		if m.twin(p) != nil && op.verb != pb.OperationMetadata_DELETE {
			m.reached["duplicates deleted"]++
		}
		if !m.unseen {
			m.checkSuccessor(op, p)
		}
		p.deletedAt = time.Now()
	}
}

// conditional reports whether the cloud refuses a write if its pool has changed since it was read.
func (m *machine) conditional(call sim.Call) bool {
	return m.provider == "oke" && slices.Contains([]string{"UpdateNodePool", "UpdateInstancePool", "DeleteNode", "DeleteNodePool", "TerminateInstancePool"}, call.Action)
}

// addressee returns the pool that a write names, or nil.
func (m *machine) addressee(call sim.Call) *cloudPool {
	for _, p := range m.livePools() {
		named := `"` + p.ID + `"`
		if m.provider == "gke" {
			named = `nodePools/` + p.ID + `"`
		}
		if strings.Contains(string(call.Request), named) {
			return p
		}
	}
	return nil
}

// noteMove is called after an outsider has changed a pool that had these settings.
func (m *machine) noteMove(p *cloudPool, before map[string]string) {
	m.unseen, m.restlessAt = m.unseen || m.afterRead, time.Now()
	for _, op := range m.watching() {
		op.raced = op.raced || m.writeOnItsWay()
	}
	m.noteTheirSettings(p, before)
}

// expect opens the account of a request that is about to be made.
func (m *machine) expect(req proto.Message) *operation {
	m.review()
	m.expected = &operation{request: req, sent: map[string]bool{}, asked: topics{}}
	m.expected.allowance, m.expected.counts = m.openAllowance(), m.openCounts()
	return m.expected
}

// accept fills in what an operation was accepted with.
func (m *machine) accept(op *operation, id string, before *pb.NodePool) {
	meta, pool := get(m.Store.Operation(m.ctx, id)).GetMetadata(), m.Inventory.Get(m.name)
	op.number, op.id, op.verb, op.running = len(m.operations)+1, id, meta.GetVerb(), true
	op.uid, op.spec = cmp.Or(pool.GetUid(), before.GetUid()), plan.SpecOf(pool)
	op.promised, op.unread = int(meta.GetNodesRemoved()), op.verb == pb.OperationMetadata_DELETE && len(meta.GetSteps()) == 0
	m.operations = append(m.operations, op)
	m.logf("  accepted as %s: from %d to %d nodes, %d removed, lost %v", op, meta.GetNodesBefore(), meta.GetNodesAfter(), op.promised, meta.GetLostSettings())
	m.reached["accepted: "+op.verb.String()]++
	switch {
	case meta.GetTarget() != m.name: // it is on the cluster, and may touch no pool
		op.uid = ""
		m.follow(op)
		return
	case op.verb == pb.OperationMetadata_ADOPT:
		m.noteAdoption(op, pool.GetStatus().GetNativeId())
	case before.GetUid() == op.uid && op.verb != pb.OperationMetadata_RELEASE:
		op.asked = changed(before, pool)
	}
	if before.GetUid() != op.uid {
		if m.specs = nil; op.verb == pb.OperationMetadata_CREATE && m.clouds.Struck(sim.Empty)+m.clouds.Struck(sim.Late)+m.reached["stray creates"] == 0 && !m.synced {
			m.checkVisible()
		}
	}
	if len(m.specs) == 0 || len(op.asked) > 0 {
		m.specs = append(m.specs, op.spec)
	}
	m.noteSchedules(op, before, pool)
	m.noteAsked(op, meta.GetLostSettings())
	m.follow(op)
}

func (m *machine) noteAdoption(op *operation, nativeID string) {
	for _, p := range m.livePools() {
		if p.ID == nativeID {
			p.owners, p.forgotten = append(p.owners, op.uid), false
		} else if p.belongsTo(op.uid) && p.marker != op.uid {
			p.forgotten = true
		}
	}
}

// findOperations enters one that the service has started by itself.
func (m *machine) findOperations() {
	for _, stored := range get(m.Store.RunningOperations(m.ctx)) {
		if !slices.ContainsFunc(m.operations, func(op *operation) bool { return op.id == stored.GetId() }) {
			m.logf("the service starts an operation")
			m.reached["removals of a duplicate by a sync"]++
			m.accept(m.expect(nil), stored.GetId(), m.pool())
			m.expected = nil
		}
	}
}

// follow judges an operation if it has ended.
func (m *machine) follow(op *operation) {
	stored := get(m.Store.Operation(m.ctx, op.id))
	if op.running = !stored.Done(); op.running {
		if *showCalls {
			m.logf("  %s: %s", op, stored.GetMetadata().GetDetail())
		}
		return
	}
	succeeded := stored.GetError() == nil
	if succeeded {
		m.logf("  %s succeeded", op)
		m.reached["succeeded: "+op.verb.String()]++
	} else {
		failure := problem.FromProto(stored.GetError())
		m.logf("  %s failed: %s: %s", op, failure.Reason, failure.Message)
		m.reached["failed: "+string(failure.Reason)]++
		if op.failure = failure; failure.Reason == problem.Internal {
			m.breaks(noInternalError, "%s: %s", op, failure.Message)
		}
	}
	m.reached["fallbacks"] += max(len(stored.GetMetadata().GetAttempts())-1, 0)
	m.checkCount(op, succeeded)
	m.checkSettings(op, succeeded)
	m.checkSecrets(op, stored)
	if succeeded && op.verb == pb.OperationMetadata_DELETE {
		m.checkNoneLeft(op)
	}
	m.noteEnd(op, succeeded)
}

// noteRestore takes the operations back to a backup, given what each that then ran
// had spent. To those, all that has happened since is someone else's doing.
func (m *machine) noteRestore(running map[*operation]int) {
	m.review()
	for _, op := range m.operations {
		if op.running {
			m.noteEnd(op, false)
			// Only the lost database knew of a limit that it had moved for a while.
			if len(op.sent) > 0 {
				m.unfinished.ever.add(ofLimits)
			}
		}
		op.running = false
	}
	m.unfinished.restored, m.specs = true, nil
	if m.clouds.Struck(sim.StockOut) > 0 {
		m.unfinished.ever.add(ofShape, ofZones, ofCapacity) // it may not know of a fallback
	}
	for op := range maps.Keys(running) {
		// A resize sends its count again, unless the count went out with a create.
		resends := op.verb == pb.OperationMetadata_RESIZE && !slices.ContainsFunc(m.pools, func(p *cloudPool) bool { return p.maker == op })
		op.running, op.failure, op.spent, op.moved = true, nil, running[op], op.moved || !resends
		op.revived = true
		m.noteAsked(op, nil)
		for _, p := range m.livePools() {
			op.grown[p] += max(p.target, len(p.Nodes))
			op.found[p] = append(op.found[p], p.target)
		}
	}
	for _, p := range m.livePools() {
		m.noteAbandoned(p)
	}
}
