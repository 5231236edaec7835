package sequence

import (
	"maps"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// counts is what the pools' counts have been during an operation, through no doing of its own.
type counts struct {
	// found holds each pool's count when the operation was accepted, and after that
	// what someone else set it to.
	found map[*cloudPool][]int
	// former are those that no longer count, and copied those of them that a
	// successor may have been given.
	former, copied []int
	// moved says that someone did.
	moved bool
	// scales is set for an autoscaler's step.
	scales *scaling
}

type scaling struct{ from, to int }

// unfinished is what stopped operations left for a later one to carry out.
type unfinished struct {
	// counts were asked for, or are the pool's own beneath a roll's surge.
	counts []int
	topics topics
	// ever holds all that was asked in the sequence, and theirs every setting that
	// others changed. After a restore the database may know of none of it.
	ever     topics
	theirs   []string
	restored bool
	lost     []string
}

func (m *machine) openCounts() counts {
	c := counts{found: map[*cloudPool][]int{}}
	for _, p := range m.livePools() {
		c.found[p] = []int{p.target}
	}
	return c
}

func (m *machine) noteResize(p *cloudPool, size int) {
	if m.noteGrowth(p, size-p.target); p.known == nil {
		p.asked.add(ofLimits) // the rest of its create makes room for the count
	}
	for _, op := range m.watching() {
		// A count that a roll's surge could also have made tells nobody anything.
		surging := op.verb == pb.OperationMetadata_ROLL && slices.ContainsFunc(op.found[p], func(own int) bool { return own <= size && size <= own+mostSurge })
		supersedes := len(m.family(op.uid)) == 1 && !surging && !m.afterRead && !m.writeOnItsWay() && size != p.target
		if supersedes {
			op.former = append(op.former, op.found[p]...)
		}
		if len(op.sent) > 0 {
			// A successor starts with the plan's count unless the pool has fewer by then.
			op.copied = append(op.copied, slices.DeleteFunc(slices.Clone(op.former), func(n int) bool { return n > slices.Max(append(op.found[p], 0)) })...)
		}
		if supersedes {
			op.found[p] = nil
		}
		op.found[p], op.moved = append(op.found[p], size), true
		// GKE drains before it shrinks a group, and then takes its nodes from whatever size that has.
		asked, ok := op.askedCount()
		if !ok && op.asked[ofLimits] {
			asked, ok = int(op.spec.GetSize().GetMax()), true
		}
		if ok && op.sent["SetNodePoolSize"] && asked < p.target {
			op.found[p] = append(op.found[p], max(size-(p.target-asked), 0))
		}
	}
}

// noteRemoval allows for a pool that vanishes before anyone has read its latest count.
// If it is a copy that has not been judged, the next copy may be one of it as it is.
func (m *machine) noteRemoval(p *cloudPool) {
	m.acceptAsItIs(p)
	for _, op := range m.watching() {
		op.found[p] = append(op.found[p], op.former...)
	}
}

// mostSurge is the largest upgrade.maxSurge that any pool here has.
const mostSurge = 2

// askedCount returns the count that a request is about, if it names one.
func (op *operation) askedCount() (int, bool) {
	fixed := op.spec.GetSize().GetMode() <= pb.Size_FIXED
	asked := op.verb == pb.OperationMetadata_RESIZE || op.verb == pb.OperationMetadata_CREATE || (fixed && (op.asked[ofCount] || op.asked[ofLimits] || op.repairs()))
	return int(op.spec.GetSize().GetDesired()), asked
}

// rightCounts returns the counts that an operation may leave its pool with.
func (m *machine) rightCounts(op *operation) (right []int) {
	for p, found := range op.found {
		if p.belongsTo(op.uid) {
			right = append(right, found...)
		}
	}
	right = append(right, m.unfinished.counts...)
	if size := op.spec.GetSize(); op.asked[ofLimits] || m.unfinished.topics[ofLimits] || m.unfinished.topics[ofCount] || op.repairs() {
		for _, n := range right {
			if size.GetMax() > 0 {
				n = min(n, int(size.GetMax()))
			}
			right = append(right, max(n, int(size.GetMin())))
		}
	}
	if node, ok := op.request.(*pb.DeleteNodeRequest); ok && !node.GetReplace() {
		for _, n := range right {
			right = append(right, n-1)
		}
	}
	if n, asked := op.askedCount(); asked || (len(m.unfinished.counts) > 0 && m.unfinished.topics[ofCount]) {
		right = append(right, n)
	}
	slices.Sort(right)
	return slices.Compact(right)
}

// checkCount judges the count that an operation has left.
func (m *machine) checkCount(op *operation, succeeded bool) {
	family := m.serving(op.uid)
	if !succeeded || len(family) != 1 || op.raced || op.verb == pb.OperationMetadata_CREATE {
		return
	}
	right := m.rightCounts(op)
	if resize, ok := op.request.(*pb.ResizeNodePoolRequest); ok && !op.moved {
		right = []int{int(resize.GetDesired())}
	}
	// An update that sets the count has not succeeded until the pool has it.
	if n, asked := op.askedCount(); asked && (op.asked[ofCount] || op.repairs()) && op.verb == pb.OperationMetadata_UPDATE && !op.moved {
		right = []int{n}
	}
	// A successor that has been made follows the old pool up, but not down.
	for _, n := range op.copied {
		if family[0].maker == op && n > right[0] {
			right = append(right, n)
		}
	}
	// GKE makes it with even zones, and it gets each odd node only if it still needs that.
	for _, n := range right {
		for part := n - n%len(m.zones); m.provider == "gke" && family[0].maker == op && part < n; part++ {
			if part > right[0] {
				right = append(right, part)
			}
		}
	}
	// An autoscaler's step goes on to its count from any that lies on the way there.
	if step := op.scales; step != nil && slices.ContainsFunc(right, func(n int) bool { return min(step.from, step.to) <= n && n <= max(step.from, step.to) }) {
		right = append(right, step.to)
	}
	if m.reached["counts checked"]++; !slices.Contains(right, family[0].target) {
		m.breaks(keepsCount, "%s left %s with %d nodes, not %v", op, family[0], family[0].target, right)
	}
}

// noteEnd carries over what an operation did not finish, or strikes what it did.
func (m *machine) noteEnd(op *operation, succeeded bool) {
	_, applied := op.request.(*pb.UpdateNodePoolRequest)
	switch {
	case op.uid == "":
	case !succeeded:
		m.unfinished.counts = m.rightCounts(op)
	case len(m.family(op.uid)) > 1 || m.unfinished.restored:
		m.unfinished.counts = m.rightCounts(op)
	case applied && (len(op.asked) == 0 || op.repairs()):
		m.unfinished.counts, m.unfinished.topics, m.unfinished.lost = nil, topics{}, nil
	case applied && len(op.asked) == 1 && op.asked[ofProtection]:
		// It leaves all that a stopped operation did not finish.
	case applied:
		// A change of something else leaves a stopped roll's surge and maximum.
		maps.DeleteFunc(m.unfinished.topics, func(t topic, _ bool) bool { return t != ofLimits || len(m.unfinished.counts) == 0 })
		m.unfinished.lost = nil
	case op.verb == pb.OperationMetadata_RESIZE:
		m.unfinished.counts = nil
	case op.verb == pb.OperationMetadata_DELETE_NODE && len(m.unfinished.counts) > 0:
		// It lowers the spec's count, and so the one that is still to be reached.
		m.unfinished.counts = m.rightCounts(op)
	}
}
