package plan

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/fields"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Resize plans a new node count, and nothing else.
func (s *Planner) Resize(sub Subject, desired int32) (*Plan, error) {
	if err := checkCountIsFree(sub.Pool); err != nil {
		return nil, err
	}
	p, err := s.resize(sub, desired)
	if err != nil {
		return nil, err
	}
	return p, s.checkWindows(p, p.Pool.Written())
}

func (s *Planner) resize(sub Subject, desired int32) (*Plan, error) {
	sub = sub.regrouped()
	spec := proto.CloneOf(sub.Pool.GetSpec())
	spec.Size.Desired = &desired
	if err := checkSize(spec, s.Traits()); err != nil {
		return nil, err
	}
	b := s.begin(sub, &state.Contract{Request: &state.Contract_Resize_{Resize: &state.Contract_Resize{}}})
	setSpec(b.pool, spec)
	b.setCount(&desired)
	native := b.pool.GetCurrent()
	res := native.GetResolution()
	if res.Spec.Size.Desired = &desired; native.GetOrigin() != nil {
		native.Origin.Count = nil
	}
	// The cloud's own limits on a size are among what Complete checks.
	if _, err := s.Resolve(spec, res); err != nil && slices.ContainsFunc(problem.From(err).Violations, problem.About(desiredPath)) {
		return nil, err
	}
	if sub.Current() == nil {
		p, err := b.remake(res, false)
		if err == nil {
			p.Verb = pb.OperationMetadata_RESIZE
		}
		return p, err
	}
	_, changes, err := b.converge(nil, &desired, true)
	if err != nil {
		return nil, err
	}
	p := b.plan(pb.OperationMetadata_RESIZE, res, desired)
	p.Changes = changes
	return p, nil
}

// setCount records the count that the request sets, or nil if it sets none.
// That count also replaces what any predecessor requires of its successor.
func (b *builder) setCount(count *int32) {
	if b.contract.Count = count; count == nil {
		return
	}
	for _, native := range b.pool.InRole(pb.NativePool_PREDECESSOR) {
		native.SuccessorCount = count
	}
	b.pool.Current.SuccessorCount = nil
	if *count != b.pool.GetCurrent().GetOwedCount() {
		b.pool.Current.ForgetOwedCount()
	}
	// A requested count is the pool's own, even if it equals a count that a
	// roll's surge left.
	if surge := b.pool.GetCurrent().GetSurge(); surge != nil {
		surge.Targets = nil
	}
}

// WithinLimits returns the count nearest to n that a spec's size allows.
func WithinLimits(n int32, spec *pb.NodePool) int32 {
	if size := spec.GetSize(); size.Max != nil {
		n = min(n, size.GetMax())
	}
	return max(n, spec.GetSize().GetMin())
}

func countChange(from, to int32) *pb.Change {
	return &pb.Change{Field: desiredPath, OldValue: fmt.Sprint(from), NewValue: fmt.Sprint(to), Disruption: pb.Change_NONE}
}

// stalled reports whether a pool is short of nodes that the cloud failed to launch.
// Sending the count again makes it try.
func stalled(live *adapters.Pool) bool {
	return live.GaveUp || (live.Failure != nil && live.Existing < live.Target())
}

// converge plans an in-place update of the current native: the remaining steps
// of its create, then the changes, then a wait if nodes come or go. If count is
// nil the live count is kept, minus a stopped roll's surge if tidy is set. It
// returns the pool as it will be, and the changes including that of the count.
func (b *builder) converge(changes []*pb.Change, count *int32, tidy bool) (*adapters.Pool, []*pb.Change, error) {
	native, found := b.pool.GetCurrent(), b.sub.Current()
	if _, owes := native.Owed(found.Target()); !owes || (count == nil && touches(changes, zonesPath)) {
		native.ForgetOwedCount()
	}
	found, lowered, err := b.lowerBeforeLaunch(native, found, count)
	if err != nil {
		return nil, nil, err
	}
	unfinished, earlier := !native.GetCreated(), len(b.Steps)
	live, err := b.finishCreate(native, found)
	if err != nil {
		return nil, nil, err
	}
	if !native.GetCreated() {
		// The create's last steps may set the count; all else is still to be written.
		own := *found
		if b.Traits().CountsPerZone || slices.ContainsFunc(b.Steps[earlier:], func(s *pb.Step) bool { return slices.Contains(s.GetFields(), desiredPath) }) {
			own.Spec = overlay(found.Spec, live.Spec, []*pb.Change{{Field: desiredPath}})
		}
		live = &own
	}
	update := &state.Task_Update{Changes: slices.Clone(changes), Size: &pb.Size{Desired: new(live.Target())}}
	if tidy || count != nil || touches(changes, maxPath) {
		update.Size.Desired = cmp.Or(count, new(native.OwnCount(live.Target())))
		raised := live.Spec.GetSize().GetMax()
		if own := ownMax(native, raised, update.GetSize().GetDesired()); own != raised && !touches(changes, maxPath) {
			update.Size.Max = &own
			update.Changes = append(update.Changes, &pb.Change{Field: maxPath, OldValue: fmt.Sprint(raised), NewValue: fmt.Sprint(own), Disruption: pb.Change_NONE})
		}
	}
	target := update.GetSize().GetDesired()
	// If the pool is short of nodes, then applying the same spec again, or
	// changing how nodes are launched, is a retry and waits for them.
	again := tidy || len(changes) == 0
	retries := live.Ready < live.Target() && (again || slices.ContainsFunc(changes, affectsLaunch))
	// While the cloud's count is only an estimate, or will not last, send the
	// requested count even if the two are equal.
	unsure := count != nil && (live.TargetEstimated || live.TargetFalls)
	if target != live.Target() || unsure || (again && stalled(live) && native.GetCreated()) || (b.Traits().CountsPerZone && touches(changes, zonesPath)) {
		update.Changes = append([]*pb.Change{countChange(live.Target(), target)}, update.GetChanges()...)
	}
	if count != nil && *count == native.GetResolution().GetSpec().GetSize().GetDesired() {
		update.Size.Desired = nil // it is the spec's own
	}
	all := slices.Concat(lowered, update.GetChanges())
	after, err := b.resizeWith(live, update, target)
	if err != nil {
		return nil, nil, err
	}
	if unfinished || retries || touches(all, desiredPath) || worst(all) == pb.Change_RECREATES_NODES {
		b.wait(native, &state.Task_Wait{})
	}
	if retries && len(all) == 0 {
		// There is nothing to write, but the plan of a pool that is short of nodes
		// must not be empty.
		b.warn("the pool has %d of its %d nodes ready; applying this waits for the rest", live.Ready, live.Target())
		all = []*pb.Change{{Field: "status.readyNodes", OldValue: fmt.Sprint(live.Ready), NewValue: fmt.Sprint(live.Target()), Disruption: pb.Change_NONE}}
	}
	// Mark the count as pending only if it was requested. A later apply would
	// otherwise enforce a count that this one only kept.
	b.notePending(keep(all, func(c *pb.Change) bool {
		return among(changes, c) || (c.GetField() == desiredPath && count != nil && native.OwedCount == nil)
	}))
	return after, all, nil
}

// lowerBeforeLaunch gives a half-made pool a lower count before the rest of its create, which
// would otherwise launch all that the earlier try asked for.
func (b *builder) lowerBeforeLaunch(native *state.Native, live *adapters.Pool, count *int32) (*adapters.Pool, []*pb.Change, error) {
	if count == nil || !live.HalfMade || live.Existing > 0 || *count >= live.Target() || *count < live.Spec.GetSize().GetMin() {
		return live, nil, nil
	}
	after, err := b.setSize(native, live, &state.Task_Update{Size: &pb.Size{Desired: count}})
	return after, []*pb.Change{countChange(live.Target(), *count)}, err
}

func affectsLaunch(c *pb.Change) bool {
	return fields.Within(c.GetField(), "allocation") || fields.Within(c.GetField(), "shape")
}

// resizeWith writes an update that takes the current native to a count. If the
// cloud would pick nodes to end without draining them, or might pick one that
// must stay, we pick and remove them ourselves.
func (b *builder) resizeWith(live *adapters.Pool, update *state.Task_Update, target int32) (*adapters.Pool, error) {
	native := b.pool.GetCurrent()
	if surplus, err := b.zoneSurplus(live, update); err != nil {
		return nil, err
	} else if surplus > 0 {
		return b.moveZonesThenShrink(live, update, target, surplus)
	}
	if target >= live.Target() {
		return b.update(native, live, update)
	}
	nodes, err := b.sub.Nodes(live)
	if err != nil {
		return nil, err
	}
	canDrain, err := b.CanDrain()
	if err != nil {
		return nil, err
	}
	nodes = keep(nodes, removable)
	whole := &state.Task{Generation: native.GetGeneration(), Kind: &state.Task_Update_{Update: update}}
	effect, allPickable := b.Effect(ChangeFor(b.pool, whole, live, nil, b.Catalog)), len(keep(nodes, Pickable)) == len(nodes)
	if len(effect.Zones) > 0 && slices.ContainsFunc(nodes, (*pb.Node).GetHandAdded) {
		return nil, problem.Field(problem.CloudRefused, desiredPath, "the cloud could end a node that was added by hand; change the zones and the count one after the other")
	}
	// First lower the count to drop the nodes that were never launched, which
	// needs no drain.
	running := int32(len(b.counted(live, nodes)))
	launched := min(max(target, running), live.Target())
	// Any other write can make the cloud retry a failed launch, so lower the
	// count before it. That does not apply if some of the missing nodes are still
	// wanted: they must launch with the new settings.
	others := keep(update.GetChanges(), func(c *pb.Change) bool { return c.GetField() != desiredPath })
	givesUp := live.Failure != nil && target <= running && running < live.Target()
	fits := launched >= max(live.Spec.GetSize().GetMin(), live.Spec.GetAllocation().GetOnDemandBase())
	if givesUp && fits && len(others) > 0 && native.GetCreated() && len(effect.Zones) == 0 && !b.Traits().CountsPerZone {
		if live, err = b.setSize(native, live, &state.Task_Update{Size: &pb.Size{Desired: &launched}}); err != nil {
			return nil, err
		}
		if launched == target {
			return b.update(native, live, &state.Task_Update{Changes: others, Size: &pb.Size{Max: update.GetSize().Max}})
		}
	}
	if len(effect.Zones) > 0 || (allPickable && (effect.Drained || !canDrain)) {
		return b.update(native, live, update)
	}
	// Check that the cloud would accept the change as a whole, although we split
	// it up.
	if _, err := b.Planner.Steps(ChangeFor(b.pool, whole, live, nil, b.Catalog)); err != nil {
		return nil, err
	}
	// A lower maximum is written after the nodes are gone, or the cloud would
	// pick them itself. If the pool had no maximum, the other changes wait too,
	// since some, such as the mode, need one.
	firstMax := live.Spec.GetSize().Max == nil && touches(update.GetChanges(), maxPath)
	counts := keep(update.GetChanges(), func(c *pb.Change) bool { return c.GetField() == desiredPath || c.GetField() == maxPath || firstMax })
	if live, err = b.update(native, live, &state.Task_Update{Changes: without(update.GetChanges(), counts)}); err != nil {
		return nil, err
	}
	if live, err = b.setSize(native, live, &state.Task_Update{Size: &pb.Size{Desired: &launched}}); err != nil {
		return nil, err
	}
	picked := victims(nodes, int(launched-target))
	if len(picked) < int(launched-target) {
		return nil, problem.Field(problem.CloudRefused, desiredPath, "%d nodes would have to go, and only %d are neither protected from scale-in nor added by hand", launched-target, len(picked))
	}
	if live, err = b.removeNodes(live, picked, 0); err != nil {
		return nil, err
	}
	return b.update(native, live, &state.Task_Update{Changes: keep(counts, func(c *pb.Change) bool { return c.GetField() != desiredPath }), Size: &pb.Size{Max: update.GetSize().Max}})
}

// victims picks up to n nodes to remove: unready ones, then outdated ones, and
// each from the zone that has the most.
func victims(nodes []*pb.Node, n int) []*pb.Node {
	inZone := map[string]int{}
	for _, node := range nodes {
		inZone[node.GetZone()]++
	}
	var picked []*pb.Node
	for left := keep(nodes, Pickable); len(picked) < n && len(left) > 0; {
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
