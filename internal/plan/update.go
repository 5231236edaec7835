package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/state"
)

// Update plans the move of a pool to a new spec. It writes what the caller
// changed and what an earlier operation left undone; other differences are
// drift, and stay unless repair is set.
func (s *Site) Update(sub Subject, spec *pb.NodePool, repair bool) (*Plan, error) {
	if err := Validate(spec, s.Traits()); err != nil {
		return nil, err
	}
	res, err := s.Resolve(spec, sub.Pool.GetCurrent().GetResolution())
	if err != nil {
		return nil, err
	}
	b := s.begin(sub.Pool)
	b.setSpec(spec)
	live := sub.Current()
	if live == nil {
		return b.remake(res, repair)
	}
	changes := s.wanted(sub, spec, res, repair)
	p, err := b.inPlace(sub, res, changes)
	if problem.Is(err, problem.ReplaceNotAllowed) {
		for _, c := range changes {
			if slices.ContainsFunc(problem.From(err).Violations, problem.About(c.GetField())) {
				c.Disruption = pb.Change_REPLACES_POOL
			}
		}
		b = s.begin(sub.Pool)
		b.setSpec(spec)
		p, err = b.replace(sub, res, changes)
	}
	if err != nil {
		return nil, err
	}
	p.Warnings = append(p.Warnings, unusedTypes(spec, s.Catalog)...)
	if !ownsCount(spec) && spec.GetSize().GetDesired() != sub.Pool.GetSpec().GetSize().GetDesired() {
		p.Warnings = append(p.Warnings, fmt.Sprintf("size.desired is only the starting count in %s mode; resize the pool to move it", spec.GetSize().GetMode()))
	}
	return p, nil
}

// wanted picks, from all that differs in the cloud, what this update writes.
func (s *Site) wanted(sub Subject, spec *pb.NodePool, res *state.Resolution, repair bool) []*pb.Change {
	live := sub.Current()
	asked := Diff(s.Traits(), sub.Pool.GetCurrent().GetResolution().GetSpec(), res.GetSpec())
	changes := keep(Diff(s.Traits(), live.Spec, res.GetSpec()), func(c *pb.Change) bool {
		if c.GetField() == desiredPath {
			takesOver := !ownsCount(sub.Pool.GetSpec())
			return ownsCount(spec) && (takesOver || repair || among(asked, c) || among(sub.Pool.GetPending(), c))
		}
		return among(asked, c) || among(sub.Pool.GetPending(), c) || (repair && isDrift(spec, c))
	})
	// Applying the same spec again restarts a cloud that has stopped trying.
	retry := len(changes) == 0 && live.GaveUp && live.Target() == res.GetSpec().GetSize().GetDesired()
	if ownsCount(spec) && !touches(changes, desiredPath) && (retry || (s.Traits().CountsPerZone && touches(changes, zonesPath))) {
		changes = append(changes, countChange(live, res))
	}
	return changes
}

func countChange(live *adapters.Pool, res *state.Resolution) *pb.Change {
	return &pb.Change{Field: desiredPath, OldValue: fmt.Sprint(live.Target()), NewValue: fmt.Sprint(res.GetSpec().GetSize().GetDesired()), Disruption: pb.Change_NONE}
}

// Resize plans a new node count, and nothing else.
func (s *Site) Resize(sub Subject, desired int32) (*Plan, error) {
	spec := proto.CloneOf(sub.Pool.GetSpec())
	spec.Size.Desired = &desired
	if err := checkSize(spec, s.Traits()); err != nil {
		return nil, err
	}
	b := s.begin(sub.Pool)
	b.setSpec(spec)
	res, live := b.pool.GetCurrent().GetResolution(), sub.Current()
	res.Spec.Size.Desired = &desired
	// The cloud's own limits on a size are among what Complete checks.
	if err := s.checkResized(spec, res); err != nil {
		return nil, err
	}
	var p *Plan
	var err error
	switch {
	case live == nil:
		p, err = b.remake(res, false)
	case live.Target() == desired && !live.GaveUp:
		p, err = b.converge(sub, nil)
	default:
		p, err = b.converge(sub, []*pb.Change{countChange(live, res)})
	}
	if err != nil {
		return nil, err
	}
	p.Verb = pb.OperationMetadata_RESIZE
	return p, nil
}

func (s *Site) checkResized(spec *pb.NodePool, res *state.Resolution) error {
	_, err := s.Resolve(spec, res)
	if err != nil && slices.ContainsFunc(problem.From(err).Violations, problem.About(desiredPath)) {
		return err
	}
	return nil
}

// remake plans a pool that the cloud does not have: one whose create failed, or,
// only if the caller asks, one that vanished.
func (b *builder) remake(res *state.Resolution, repair bool) (*Plan, error) {
	if b.pool.GetCurrent().GetCreated() {
		if !repair {
			return nil, missing(b.pool)
		}
		b.pool.Current = b.newNative(nil)
	}
	b.pool.Current.Resolution, b.pool.Pending = res, nil
	if err := b.create(b.pool.GetCurrent(), nil); err != nil {
		return nil, err
	}
	return b.plan(pb.OperationMetadata_CREATE, res, res.GetSpec().GetSize().GetDesired()), nil
}

func missing(pool *state.Pool) error {
	return problem.New(problem.PoolMissing, "%s is not in the cloud; update it with repairDrift to make it again, or delete it", pool.GetSpec().GetName())
}

func (b *builder) inPlace(sub Subject, res *state.Resolution, changes []*pb.Change) (*Plan, error) {
	if worst(changes) == pb.Change_REPLACES_POOL {
		return nil, problem.New(problem.ReplaceNotAllowed, "the change needs a new pool")
	}
	b.pool.Current.Resolution, b.pool.Pending = res, nil
	if err := b.dropOthers(sub, nil); err != nil {
		return nil, err
	}
	return b.converge(sub, changes)
}

// dropOthers deletes what an earlier replacement or fallback left, but for spare.
func (b *builder) dropOthers(sub Subject, spare *state.Native) error {
	for _, other := range without(b.pool.GetOthers(), []*state.Native{spare}) {
		if err := b.destroy(other, sub.Live[other.GetGeneration()]); err != nil {
			return err
		}
	}
	return nil
}

// converge writes the changes to the current native, after any steps that its
// create has left, and waits if nodes come or go.
func (b *builder) converge(sub Subject, changes []*pb.Change) (_ *Plan, err error) {
	native, live := b.pool.GetCurrent(), sub.Current()
	nodes := live.Target()
	if touches(changes, desiredPath) {
		nodes = native.GetResolution().GetSpec().GetSize().GetDesired()
	}
	unfinished := !native.GetCreated()
	if unfinished {
		before := len(b.Tasks)
		if _, err = b.write(native, live, &state.Task{Kind: state.Task_CREATE}); err != nil {
			return nil, err
		}
		native.Created = len(b.Tasks) == before
	}
	if nodes < live.Target() && b.drainsItself(live) {
		err = b.shrink(live, sub.Nodes, changes, nodes)
	} else {
		_, err = b.write(native, live, &state.Task{Kind: state.Task_UPDATE, Changes: changes})
	}
	if err != nil {
		return nil, err
	}
	movesNodes := touches(changes, desiredPath) || worst(changes) == pb.Change_RECREATES_NODES
	// For a pool short of nodes, the same spec or another way to launch them is a new try.
	retries := live.Ready < live.Target() && (len(changes) == 0 || slices.ContainsFunc(changes, affectsLaunch))
	if unfinished || movesNodes || retries {
		b.add(state.Task_WAIT, native)
	}
	b.pool.Pending = append(keep(b.pool.GetPending(), func(c *pb.Change) bool { return !among(changes, c) }), changes...)
	p := b.plan(pb.OperationMetadata_UPDATE, native.GetResolution(), nodes)
	p.Changes, p.Disruption = changes, worst(changes)
	if nodes < live.Target() && b.nobodyDrains(live) {
		p.Warnings = []string{undrainedWarning}
	}
	return p, nil
}

func affectsLaunch(c *pb.Change) bool {
	return strings.HasPrefix(c.GetField(), "allocation.") || strings.HasPrefix(c.GetField(), "shape.")
}

// shrink lowers the count by draining and removing nodes of our choosing, since
// the cloud would pick its own and drain none.
func (b *builder) shrink(live *adapters.Pool, nodes []*pb.Node, changes []*pb.Change, target int32) (err error) {
	native := b.pool.GetCurrent()
	// A lower maximum has to wait until the nodes are gone.
	counts := keep(changes, func(c *pb.Change) bool { return c.GetField() == desiredPath || c.GetField() == maxPath })
	if live, err = b.write(native, live, &state.Task{Kind: state.Task_UPDATE, Changes: without(changes, counts)}); err != nil {
		return err
	}
	nodes = keep(nodes, removable)
	// Nodes that were never launched go first, by the count alone.
	if live, err = b.setSize(live, &pb.Size{Desired: new(min(max(target, int32(len(nodes))), live.Target()))}); err != nil {
		return err
	}
	if live, err = b.removeNodes(live, victims(nodes, int(live.Target()-target)), 0); err != nil {
		return err
	}
	_, err = b.write(native, live, &state.Task{Kind: state.Task_UPDATE, Changes: keep(counts, func(c *pb.Change) bool { return c.GetField() == maxPath })})
	return err
}

func removable(n *pb.Node) bool { return n.GetNativeId() != "" && n.GetState() != pb.Node_DELETING }

// victims picks n nodes to remove: unready ones, then outdated ones, and each
// from the zone that has the most.
func victims(nodes []*pb.Node, n int) []*pb.Node {
	inZone := map[string]int{}
	for _, node := range nodes {
		inZone[node.GetZone()]++
	}
	var picked []*pb.Node
	for left := slices.Clone(nodes); len(picked) < n && len(left) > 0; {
		next := slices.MinFunc(left, func(a, b *pb.Node) int {
			return cmp.Or(
				trueFirst(a.GetState() != pb.Node_READY, b.GetState() != pb.Node_READY),
				trueFirst(a.GetOutdated(), b.GetOutdated()),
				cmp.Compare(inZone[b.GetZone()], inZone[a.GetZone()]),
				cmp.Compare(a.GetName(), b.GetName()),
			)
		})
		inZone[next.GetZone()]--
		picked, left = append(picked, next), without(left, []*pb.Node{next})
	}
	return picked
}

// replace makes a successor, and only when that is ready deletes the old pool.
func (b *builder) replace(sub Subject, res *state.Resolution, changes []*pb.Change) (*Plan, error) {
	if err := checkUnprotected(sub); err != nil {
		return nil, err
	}
	old, live := b.pool.GetCurrent(), sub.Current()
	if !ownsCount(b.pool.GetSpec()) {
		// The successor starts with the nodes that the autoscaler found necessary,
		// or the next count above that which the cloud takes.
		zones := int32(1)
		if b.Traits().CountsPerZone {
			zones = int32(len(res.GetZones()))
		}
		count := max(live.Target(), b.pool.GetSpec().GetSize().GetMin())
		if size := b.pool.GetSpec().GetSize(); size.Max != nil {
			count = min(count, size.GetMax()/zones*zones)
		}
		res.Spec.Size.Desired = new((count + zones - 1) / zones * zones)
	}
	var next *state.Native
	for _, other := range b.pool.GetOthers() {
		if other.GetGeneration() > old.GetGeneration() && proto.Equal(other.GetResolution().GetSpec(), res.GetSpec()) {
			next, other.Resolution = other, res
		}
	}
	if err := b.dropOthers(sub, next); err != nil {
		return nil, err
	}
	if next == nil {
		next = b.newNative(res)
		b.pool.Others = append(b.pool.Others, next)
	}
	if err := b.create(next, sub.Live[next.GetGeneration()]); err != nil {
		return nil, err
	}
	b.add(state.Task_PROMOTE, next)
	if err := b.destroy(old, live); err != nil {
		return nil, err
	}
	p := b.plan(pb.OperationMetadata_UPDATE, res, res.GetSpec().GetSize().GetDesired())
	p.Changes, p.Disruption, p.Undrained = changes, pb.Change_REPLACES_POOL, b.nobodyDrains(live)
	if p.Undrained {
		p.Warnings = []string{undrainedWarning}
	}
	return p, nil
}

// Succeeded strikes what an operation wrote from a record's pending changes. An
// earlier failure stands while anything that it left undone does.
func Succeeded(pool *state.Pool, op *pb.OperationMetadata) {
	rolled := op.GetVerb() == pb.OperationMetadata_ROLL
	pool.Pending = keep(pool.GetPending(), func(c *pb.Change) bool { return !rolled && !among(op.GetChanges(), c) })
	if !pool.Unfinished() {
		pool.Failure = nil
	}
}

func worst(changes []*pb.Change) pb.Change_Disruption {
	most := pb.Change_NONE
	for _, c := range changes {
		most = max(most, c.GetDisruption())
	}
	return most
}
