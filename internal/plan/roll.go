package plan

import (
	"cmp"
	"path"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/state"
)

// Roll plans a move to the newest image or to another version, if asked, and
// then the replacement of the outdated nodes. Which those are is only known
// afterwards, so NextRound plans them as the operation goes.
func (s *Site) Roll(sub Subject, latestImage bool, version string) (*Plan, error) {
	live := sub.Current()
	if live == nil || !sub.Pool.GetCurrent().GetCreated() {
		return nil, missing(sub.Pool)
	}
	spec, previous := proto.CloneOf(sub.Pool.GetSpec()), proto.CloneOf(sub.Pool.GetCurrent().GetResolution())
	_, ownVersion := s.Traits().Field("kubernetesVersion")
	if version != "" || (latestImage && !ownVersion) {
		spec.KubernetesVersion, previous.KubernetesVersion = cmp.Or(version, spec.GetKubernetesVersion()), ""
	}
	if latestImage {
		previous.Image = nil
	}
	if err := Validate(spec, s.Traits()); err != nil {
		return nil, err
	}
	res, err := s.Resolve(spec, previous)
	if err != nil {
		return nil, err
	}
	// The rounds set the counts, also those that a stopped roll left raised.
	changes := keep(s.wanted(sub, spec, res, false), func(c *pb.Change) bool { return c.GetField() != desiredPath && c.GetField() != maxPath })
	b := s.begin(sub.Pool)
	b.setSpec(spec)
	p, err := b.inPlace(sub, res, changes)
	if err != nil {
		return nil, err
	}
	size := &pb.Size{Desired: new(live.Target()), Max: res.GetSpec().GetSize().Max}
	b.pool.Pending = append(b.pool.Pending, &pb.Change{Field: maxPath})
	if ownsCount(spec) {
		size.Desired = res.GetSpec().GetSize().Desired
		b.pool.Pending = append(b.pool.Pending, &pb.Change{Field: desiredPath})
	}
	b.add(state.Task_ROLL, b.pool.GetCurrent()).Size = size
	// Unless the cloud replaces every node at once, the first round counts them.
	if p.Disruption != pb.Change_RECREATES_NODES {
		p.Nodes = 0
	}
	p.Work, p.Verb, p.Disruption, p.Undrained = b.Work, pb.OperationMetadata_ROLL, pb.Change_RECREATES_NODES, s.nobodyDrains(live)
	if p.Undrained {
		p.Warnings = []string{undrainedWarning}
	}
	return p, nil
}

// Outdated returns the nodes that a roll has yet to replace.
func Outdated(nodes []*pb.Node) []*pb.Node {
	return keep(nodes, func(n *pb.Node) bool { return n.GetOutdated() && removable(n) })
}

// NextRound plans the replacement of as many outdated nodes as the upgrade
// settings allow at once: add the surge, wait, drain and remove, wait. When none
// is left it puts the counts back to size, and more is false.
func (s *Site) NextRound(sub Subject, size *pb.Size) (_ Work, more bool, err error) {
	b, live := s.begin(sub.Pool), sub.Current()
	native, outdated := b.pool.GetCurrent(), Outdated(sub.Nodes)
	if len(outdated) == 0 {
		_, err = b.setSize(live, size)
		b.add(state.Task_WAIT, native)
		return b.Work, false, err
	}
	if _, err = b.write(native, live, &state.Task{Kind: state.Task_CLOUD_ROLL}); err != nil || len(b.Tasks) > 0 {
		b.add(state.Task_WAIT, native)
		return b.Work, false, err
	}
	upgrade := upgradeOf(b.pool.GetSpec())
	surge := min(upgrade.GetMaxSurge(), int32(len(outdated)))
	raised := &pb.Size{Desired: new(size.GetDesired() + surge)}
	if size.Max != nil {
		raised.Max = new(max(size.GetMax(), raised.GetDesired()))
	}
	if live, err = b.setSize(live, raised); err != nil {
		return Work{}, false, err
	}
	// An outdated node that is not ready must not hold up its own replacement.
	batch := victims(outdated, int(surge+upgrade.GetMaxUnavailable()))
	b.add(state.Task_WAIT, native).Nodes = keep(outdated, func(n *pb.Node) bool { return n.GetState() != pb.Node_READY })
	if _, err = b.removeNodes(live, batch, len(batch)-int(surge)); err != nil {
		return Work{}, false, err
	}
	return b.Work, true, nil
}

// DeleteNode plans the removal of one node, given by its name or the last part of it.
func (s *Site) DeleteNode(sub Subject, name string, replace bool) (*Plan, error) {
	live, poolName := sub.Current(), sub.Pool.GetSpec().GetName()
	if live == nil {
		return nil, missing(sub.Pool)
	}
	i := slices.IndexFunc(sub.Nodes, func(n *pb.Node) bool { return n.GetName() == name || poolName+"/nodes/"+n.GetName() == name })
	switch {
	case i < 0 && path.Clean("/"+name) != "/"+name:
		return nil, problem.Field(problem.InvalidSpec, "node", "%q is not a node's name; ListNodes gives them", name)
	case i < 0:
		return nil, problem.Field(problem.NotFound, "node", "%s has no node %q", poolName, name)
	case sub.Nodes[i].GetNativeId() == "":
		return nil, problem.Field(problem.InvalidSpec, "node", "%s never launched, so there is no VM to delete; resize the pool instead", name)
	}
	nodes, replaced := live.Target()-1, 0
	if replace {
		nodes, replaced = live.Target(), 1
	}
	if least := sub.Pool.GetSpec().GetSize().GetMin(); !replace && nodes < least {
		return nil, problem.Clash(problem.InvalidSpec, "replace", "size.min", "without a replacement the pool would fall below %d nodes", least)
	}
	b := s.begin(sub.Pool)
	if _, err := b.removeNodes(live, sub.Nodes[i:i+1], replaced); err != nil {
		return nil, err
	}
	if replace {
		b.add(state.Task_WAIT, b.pool.GetCurrent())
	}
	p := b.plan(pb.OperationMetadata_DELETE_NODE, b.pool.GetCurrent().GetResolution(), nodes)
	if !s.CanDrain && !live.DrainsNamed {
		p.Warnings = []string{undrainedWarning}
	}
	return p, nil
}

// NodeDeleted lowers a record's count after DeleteNode removed a node for good.
// It waits until then because a failed DeleteNode, unlike a failed resize, must
// not leave a shrink to be finished on some other node.
func NodeDeleted(pool *state.Pool) {
	spec := proto.CloneOf(pool.GetSpec())
	if !ownsCount(spec) || spec.GetSize().GetDesired() <= spec.GetSize().GetMin() {
		return
	}
	spec.Size.Desired = new(spec.GetSize().GetDesired() - 1)
	pool.Current.Resolution.Spec.Size.Desired = new(spec.GetSize().GetDesired())
	(&builder{pool: pool}).setSpec(spec)
}

// NeedsNodes reports whether an update or a resize has to know the pool's nodes.
func (s *Site) NeedsNodes(live *adapters.Pool) bool { return live != nil && s.drainsItself(live) }
