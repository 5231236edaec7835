package plan

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
	"github.com/nodepoold/nodepoold/internal/versions"
)

func applying(apply *state.Contract_Apply) *state.Contract {
	return &state.Contract{Request: &state.Contract_Apply_{Apply: apply}}
}

// Update plans the move of a pool to a new spec. It writes what the caller
// changed and what an earlier operation left undone; other differences are
// drift, and stay unless repair is set.
//
// Applying the stored spec again also ends the nodes that an earlier operation
// left behind. A change of something else does not, since it did not ask for that.
func (s *Planner) Update(sub Subject, spec *pb.NodePool, repair bool) (*Plan, error) {
	if err := Validate(spec, s.Traits()); err != nil {
		return nil, err
	}
	stored := SpecOf(sub.Pool.GetSpec())
	same := proto.Equal(stored, spec)
	stopped := len(sub.Pool.GetOthers()) > 0 || (sub.Pool.GetCurrent().GetCreated() && len(sub.Pool.GetPending()) > 0)
	// If the successor vanished and the old pool serves again, that pool never
	// got the spec's protection, so the earlier operation is unfinished too.
	if current := sub.Pool.GetCurrent(); current.GetCreated() && stored.GetDeletionProtection() && !current.GetResolution().GetSpec().GetDeletionProtection() {
		stopped = true
	}
	if stored.DeletionProtection = spec.GetDeletionProtection(); !same && !repair && proto.Equal(stored, spec) && stopped && sub.Current() != nil {
		return s.protect(sub, spec)
	}
	return s.apply(sub, spec, &state.Contract_Apply{Repair: repair, Tidy: same || repair})
}

// protect plans a change of deletion protection alone, leaving the work of a
// stopped operation as it is, so that a pool can always be protected or deleted.
func (s *Planner) protect(sub Subject, spec *pb.NodePool) (*Plan, error) {
	b := s.begin(sub, &state.Contract{})
	setSpec(b.pool, spec)
	native, live := b.pool.GetCurrent(), sub.Current()
	native.Resolution.Spec.DeletionProtection = spec.GetDeletionProtection()
	if _, err := b.setProtection(native, live, spec.GetDeletionProtection()); err != nil {
		return nil, err
	}
	// Where protection is our own mark, another native can only have got it
	// through this field, from a request that a restore has forgotten. So a
	// request that only lifts protection lifts it there too. Nothing else does.
	for _, other := range b.pool.GetOthers() {
		if found := b.live(other); s.Traits().MarksProtection && !spec.GetDeletionProtection() && found != nil && found.Phase != adapters.Deleting {
			if _, err := b.setProtection(other, found, false); err != nil {
				return nil, err
			}
		}
	}
	b.warnOfOthers()
	p := b.plan(pb.OperationMetadata_UPDATE, native.GetResolution(), live.Target())
	p.Changes = keep(Diff(s.Traits(), live.Spec, native.GetResolution().GetSpec()), func(c *pb.Change) bool { return c.GetField() == protectionPath })
	b.notePending(p.Changes)
	return p, nil
}

func (s *Planner) apply(sub Subject, spec *pb.NodePool, request *state.Contract_Apply) (*Plan, error) {
	sub = sub.regrouped()
	previous := sub.Pool.GetCurrent().GetResolution()
	if request.GetRepair() && FellBack(previous) {
		previous = proto.CloneOf(previous)
		previous.CapacityType = pb.Allocation_CAPACITY_TYPE_UNSPECIFIED
	}
	res, err := s.Resolve(spec, previous)
	if err != nil {
		return nil, err
	}
	request = proto.CloneOf(request)
	begin := func() *builder {
		b := s.begin(sub, applying(proto.CloneOf(request)))
		setSpec(b.pool, spec)
		b.warnings = unusedTypes(spec, s.Catalog)
		if !ownsCount(spec) && spec.GetSize().GetDesired() != sub.Pool.GetSpec().GetSize().GetDesired() {
			b.warn("size.desired is only the starting count in %s mode; resize the pool to move it", spec.GetSize().GetMode())
		}
		return b
	}
	if sub.Current() == nil {
		return begin().remake(res, request.GetRepair())
	}
	carryOver(sub, spec, res)
	changes, count := s.wanted(sub, spec, res, request)
	if worst(changes) < pb.Change_REPLACES_POOL {
		p, err := begin().inPlace(res, changes, count)
		if !problem.Is(err, problem.ReplaceNotAllowed) {
			return p, err
		}
		for _, c := range changes {
			if slices.ContainsFunc(problem.From(err).Violations, problem.About(c.GetField())) {
				c.Disruption = pb.Change_REPLACES_POOL
			}
		}
	}
	return begin().replace(res, changes, count)
}

// wanted picks, from all that differs in the cloud, what this update writes. The
// count is apart from the changes, and nil unless the request is about it. It notes
// in the request whether the count follows only from the spec's limits.
func (s *Planner) wanted(sub Subject, spec *pb.NodePool, res *state.Resolution, request *state.Contract_Apply) (changes []*pb.Change, count *int32) {
	native, stored, repair := sub.Pool.GetCurrent(), sub.Pool.GetSpec(), request.GetRepair()
	live := Unsurged(native, sub.Current())
	asked := append(Diff(s.Traits(), native.GetResolution().GetSpec(), res.GetSpec()), sub.Pool.GetPending()...)
	changes = keep(Diff(s.Traits(), live.Spec, res.GetSpec()), func(c *pb.Change) bool {
		return c.GetField() != desiredPath && (among(asked, c) || (repair && isDrift(spec, c)))
	})
	was, is := stored.GetSize(), spec.GetSize()
	newLimits := was.GetMin() != is.GetMin() || was.GetMax() != is.GetMax() || (was.Max == nil) != (is.Max == nil) ||
		touches(changes, minPath) || touches(changes, maxPath) || touches(sub.Pool.GetPending(), desiredPath)
	owed, owes := native.Owed(sub.Current().Target())
	// Compare the specs' counts too. A native that has taken over may already be
	// resolved for the new count, so the diff above would miss the change.
	if was.GetDesired() != is.GetDesired() {
		asked = append(asked, countChange(was.GetDesired(), is.GetDesired()))
	}
	// A half-made successor whose old pool has vanished must still reach that
	// pool's count.
	inherits := !native.GetCreated() && native.GetOrigin() != nil && native.GetOrigin().Count != nil
	// When such a request is planned again, the count that it left pending was never asked for.
	countAsked := touches(asked, desiredPath) && !request.GetCountFromLimits()
	switch limited := WithinLimits(live.Target(), spec); {
	case ownsCount(spec) && (repair || !ownsCount(stored) || countAsked || (!native.GetCreated() && !inherits)):
		return changes, res.GetSpec().GetSize().Desired
	case ownsCount(spec) && inherits && newLimits:
		return changes, new(WithinLimits(max(StartCount(native), live.Target()), spec))
	case ownsCount(spec) && inherits:
		return changes, new(max(StartCount(native), live.Target()))
	// An interrupted change of zones has yet to restore the count. If its write
	// is still marked as accepted, this is the same operation planning again.
	case owes && (owed > sub.Current().Target() || request.GetTidy() || native.GetCountWrite().GetAccepted()):
		return changes, new(WithinLimits(owed, spec))
	case limited != live.Target() && (repair || newLimits):
		request.CountFromLimits = true
		return changes, &limited
	}
	return changes, nil
}

func (b *builder) inPlace(res *state.Resolution, changes []*pb.Change, count *int32) (*Plan, error) {
	native, tidy := b.pool.GetCurrent(), b.contract.GetApply().GetTidy()
	b.setResolution(res)
	b.pool.Pending, native.SuccessorCount = nil, nil
	b.warnOfDowngrade(changes)
	// The spec no longer calls for a successor.
	replaces, err := b.dropOthers(func(other *state.Native) bool {
		return b.live(other) == nil || (b.pool.Role(other) != pb.NativePool_PREDECESSOR && (tidy || !other.GetFound()))
	})
	if err != nil {
		return nil, err
	}
	predecessors := keep(b.pool.InRole(pb.NativePool_PREDECESSOR), func(n *state.Native) bool { return b.live(n) != nil })
	b.setCount(count)
	live, changes, err := b.converge(changes, count, tidy)
	if err != nil {
		return nil, err
	}
	if tidy && len(predecessors) > 0 {
		before := b.Removed
		if live, err = b.retire(predecessors, native, live); err != nil {
			return nil, err
		}
		replaces = replaces || b.Removed > before
	}
	b.warnOfOthers()
	p := b.plan(pb.OperationMetadata_UPDATE, res, live.Target())
	if p.Changes, p.Disruption = changes, worst(changes); replaces {
		p.Disruption = pb.Change_REPLACES_POOL
	}
	return p, nil
}

// setResolution sets the current native's resolution. If the machine type gets
// smaller, the running nodes keep their size, so they are recorded for the
// guardrails.
func (b *builder) setResolution(res *state.Resolution) {
	native := b.pool.GetCurrent()
	if was := vcpusEach(native.GetResolution(), b.Catalog); was > vcpusEach(res, b.Catalog) {
		native.LargerNodes = &state.LargerNodes{Count: max(b.live(native).Existing, b.live(native).Target()), Vcpus: max(was, native.GetLargerNodes().GetVcpus())}
	}
	native.Resolution = res
}

func (b *builder) notePending(changes []*pb.Change) {
	b.pool.Pending = append(keep(b.pool.GetPending(), func(c *pb.Change) bool { return !among(changes, c) }), changes...)
}

func (b *builder) warnOfDowngrade(changes []*pb.Change) {
	for _, c := range changes {
		if c.GetField() == "kubernetesVersion" && c.GetNewValue() != "" && versions.Compare(c.GetNewValue(), c.GetOldValue()) < 0 {
			b.warn("this is a downgrade of Kubernetes, from %s to %s", c.GetOldValue(), c.GetNewValue())
		}
	}
}

func worst(changes []*pb.Change) pb.Change_Disruption {
	most := pb.Change_NONE
	for _, c := range changes {
		most = max(most, c.GetDisruption())
	}
	return most
}
