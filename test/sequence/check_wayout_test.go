package sequence

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// checkWayOut stops the faults, and takes one of the three ways out of whatever
// state the sequence has left: the spec, the one before it, or delete.
func (m *machine) checkWayOut() {
	m.calm()
	m.finish()
	m.deliverStray()
	m.liftSurplusProtection()
	m.wait(longestWork)
	for range 2 { // the first may start the removal of a duplicate
		if !m.sync() {
			m.breaks(wayOut, "a sync fails with no fault")
		}
		if len(m.runningOperations()) == 0 {
			break
		}
		m.finish()
	}
	if pool := m.pool(); pool != nil && !pool.GetStatus().GetManaged() {
		m.adopt(flags{})
		m.sync() // it finds the other pools with the same marker
	}
	if m.broken != nil {
		return
	}
	if !m.pool().GetStatus().GetManaged() {
		m.checkApply(m.newSpec())
		return
	}
	m.choose(
		choice{6, func() { m.checkApply(plan.SpecOf(m.pool())) }},
		choice{when(len(m.specs) > 1, 2), func() { m.checkApply(m.specs[len(m.specs)-2]) }},
		choice{2, m.checkDelete},
	)
}

func consenting() flags {
	return flags{"allow_disruption": yes, "allow_replace": yes, "allow_settings_loss": yes, "allow_missing": yes}
}

// carryOut runs a request to its end, and returns why it was refused or failed.
func (m *machine) carryOut(op *operation, refusal error) error {
	if op == nil {
		return refusal
	}
	if m.finish(); op.failure != nil {
		return op.failure
	}
	return nil
}

// unprotect does what DELETION_PROTECTED tells a caller to do.
func (m *machine) unprotect() {
	for _, p := range m.family(m.pool().GetUid()) {
		m.outside("lift protection", p, func(p *cloudPool) error { return m.cloud.Protect(p.ID, false) })
	}
	// Where protection is our own mark, turning it off lifts it from every pool of the family.
	// A restore or a stopped update can leave that mark on a pool whose spec lacks it.
	marked := m.provider == "oke" || m.provider == "gke"
	for _, on := range []bool{true, false} {
		spec := plan.SpecOf(m.pool())
		if spec.GetDeletionProtection() == on || (on && !marked) {
			continue
		}
		spec.DeletionProtection = on
		f := consenting()
		if m.pool().GetStatus().GetState() == pb.NodePoolStatus_MISSING {
			f["repair_drift"] = yes
		}
		request := func() (*operation, error) { return m.apply(spec, "deletionProtection", f) }
		err := m.carryOut(request())
		if err != nil && f["repair_drift"].IsValid() {
			err = m.insist(request) // a repair is about the count too
		}
		if err != nil {
			m.breaks(wayOut, "the protection cannot be lifted: %v", err)
		}
	}
}

func (m *machine) checkDelete() {
	m.reached["way out: delete"]++
	remove := func() error { return m.insist(func() (*operation, error) { return m.delete(consenting()) }) }
	err := remove()
	if problem.Is(err, problem.DeletionProtected) {
		m.unprotect()
		err = remove()
	}
	// It ends no pool that its plan did not count, and says to delete again.
	if problem.Is(err, problem.PlanOutdated) && m.unfinished.restored {
		err = remove()
	}
	if err != nil {
		m.breaks(wayOut, "with no fault, a delete fails: %v", err)
	}
}

func (m *machine) checkApply(spec *pb.NodePool) {
	// A pool that was adopted half made has no shape until the caller's own spec gives it one.
	if proto.Size(spec.GetShape()) == 0 {
		m.reached["way out: a half-made pool is given a spec"]++
		spec = m.newSpec()
		spec.Tags = m.pool().GetTags()
	}
	m.reached["way out: apply"]++
	f := consenting()
	if m.chance(30) {
		f["repair_drift"] = yes
	}
	m.checkApplied(spec, f)
}

// checkApplied applies a spec, which must end READY, and then again, which must write nothing.
func (m *machine) checkApplied(spec *pb.NodePool, f flags) {
	apply := func() error { return m.insist(func() (*operation, error) { return m.apply(spec, "*", f) }) }
	err := apply()
	// These two refusals are meant, and say what to do.
	if problem.Is(err, problem.PoolMissing) {
		f["repair_drift"] = yes
		err = apply()
	}
	pastProtection := func(err error) error {
		if !problem.Is(err, problem.DeletionProtected) {
			return err
		}
		m.unprotect()
		spec = proto.CloneOf(spec)
		spec.DeletionProtection = false
		return apply()
	}
	err = pastProtection(err)
	// Another spec leaves an old pool alone, and says that applying it again ends that.
	if err == nil && len(m.operations[len(m.operations)-1].asked) > 0 && !m.atRest() {
		err = pastProtection(apply()) // only this apply meets that pool's protection
	}
	// An earlier spec may have kept settings that the move to an instance pool lost with consent.
	if problem.Is(err, problem.Unsupported) && strings.Contains(err.Error(), "oke.native.") && !proto.Equal(spec, plan.SpecOf(m.pool())) {
		m.reached["way out: an earlier spec is refused"]++
		m.checkApplied(plan.SpecOf(m.pool()), f)
		return
	}
	if err != nil {
		m.breaks(wayOut, "with no fault, applying the spec fails: %s: %v", problem.From(err).Reason, err)
		return
	}
	m.settleSchedules()
	m.sync()
	// An apply replaces no node unasked, so a stopped blue-green upgrade takes the roll that its condition asks for.
	if slices.ContainsFunc(m.pool().GetStatus().GetConditions(), func(c *pb.Condition) bool { return strings.Contains(c.GetMessage(), "roll the pool to finish it") }) {
		m.reached["way out: a blue-green upgrade is finished"]++
		if err := m.carryOut(send(m, m.RollNodePool, &pb.RollNodePoolRequest{Name: m.name}, consenting())); err != nil {
			m.breaks(wayOut, "with no fault, the roll fails: %v", err)
		}
		m.sync()
	}
	m.checkReady(spec)
	writes := m.reached["cloud writes"]
	if err := m.carryOut(m.apply(spec, "*", f)); err != nil || m.reached["cloud writes"] > writes {
		m.breaks(wayOut, "a second apply made %d writes: %v", m.reached["cloud writes"]-writes, err)
	}
}

func (m *machine) atRest() bool { return m.pool().GetStatus().GetState() == pb.NodePoolStatus_READY }

// checkReady holds the API's READY against the cloud.
func (m *machine) checkReady(spec *pb.NodePool) {
	pool := m.pool()
	family := m.family(pool.GetUid())
	switch cordoned := m.clouds.VMs.Cordoned(m.provider); {
	case !m.atRest() || !proto.Equal(plan.SpecOf(pool), spec):
		m.breaks(wayOut, "the pool is %s after an apply: %v", pool.GetStatus().GetState(), pool.GetStatus().GetConditions())
	case len(family) != 1:
		m.breaks(wayOut, "the pool is READY, and the cloud has %v for it", family)
	case len(family[0].Nodes) != family[0].target:
		m.breaks(wayOut, "the pool is READY with %d of its %d nodes", len(family[0].Nodes), family[0].target)
	case len(cordoned) > 0 && !m.unfinished.restored:
		m.breaks(wayOut, "the pool is READY, and %d nodes are still cordoned", len(cordoned))
	}
}
