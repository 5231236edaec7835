package sequence

import (
	"context"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/controllers/autoscaler"
	"github.com/nodepoold/nodepoold/internal/controllers/autoscaler/externalgrpc"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// The autoscaler's own invariants.
const (
	endsOnlyNamed = "a scale call ends only the nodes that it names"
	scalesAsAsked = "a scale call changes the count as asked, and nothing else"
	showsTheNodes = "at rest a node group is what the cloud has"
)

// TestAutoscalerSequences mixes cluster-autoscaler's calls into all that the other sequences do.
func TestAutoscalerSequences(t *testing.T) {
	shared := newFixtures(t)
	learnExamples(t, shared)
	runSequences(t, 25, func(m *machine) {
		(&scaler{machine: m, named: map[string]bool{}, steps: map[*operation][]int{}}).run(shared)
	})
}

// scaler is a sequence with an autoscaler.
type scaler struct {
	*machine
	// named are the VMs that it has asked to delete, and cordoned those that it has cordoned.
	named    map[string]bool
	cordoned []string
	// asked is how many nodes it has asked for in all, and added how many its steps have added.
	asked, added int
	// steps are the operations that carry out its calls. One that is yet to be judged has
	// the counts that stopped operations will have left once it is done.
	steps map[*operation][]int
	// endsSeen is how many of the emulator's ends it has looked at.
	endsSeen int
}

func (s *scaler) run(shared *fixtures) {
	s.begin(shared, oneOf(s.machine, backings...), s.chance(75), false)
	s.config.Clusters[0].AutoscalerSubject = "cert:test"
	spec := s.newSpec()
	spec.Size = &pb.Size{Mode: pb.Size_EXTERNAL, Desired: new(int32(s.below(4))), Max: new(oneOf[int32](s.machine, mostNodes+1, 4))}
	_, _ = send(s.machine, s.CreateNodePool, &pb.CreateNodePoolRequest{Parent: s.cluster.Name, NodePoolId: poolID, NodePool: spec}, flags{})
	s.finish()
	s.reconcile()
	s.backUp()
	s.t.Repeat(map[string]func(*rapid.T){"step": func(*rapid.T) {
		if s.below(1); s.broken == nil {
			s.step()
		}
	}})
	if s.broken == nil {
		s.comeToRest()
	}
	if s.clouds.VMs.Uncordon(s.provider, s.cordoned...); s.broken == nil {
		s.checkWayOut()
	}
}

func (s *scaler) step() {
	busy := len(s.runningOperations()) > 0
	s.choose(
		choice{8, s.machine.step},
		choice{6, func() { s.call(); s.loop(s.below(3)) }},
		choice{when(busy || s.group().Open(), 5), func() { s.loop(1 + s.below(4)) }},
		choice{when(!busy && s.pool().GetStatus().GetManaged(), 4), s.startRoll},
		choice{1, func() {
			must(s.clouds.AddFault(sim.Fault{Cloud: s.provider, Kind: sim.StockOut}))
			s.logf("a stock-out")
		}},
		choice{when(!busy && s.pool().GetStatus().GetManaged(), 1), s.raiseMinimumInAStockOut},
	)
	s.judge()
}

func (s *scaler) raiseMinimumInAStockOut() {
	spec := plan.SpecOf(s.pool())
	if spec.GetSize().GetMode() != pb.Size_EXTERNAL {
		return
	}
	must(s.clouds.AddFault(sim.Fault{Cloud: s.provider, Kind: sim.StockOut}))
	s.logf("a stock-out")
	spec.Size.Desired, spec.Size.Min = nil, new(min(s.group().GetCount()+2, spec.GetSize().GetMax()))
	_, _ = s.apply(spec, "size", consenting())
	s.loop(3)
}

// startRoll outdates the nodes, and leaves their roll under way.
func (s *scaler) startRoll() {
	spec := plan.SpecOf(s.pool())
	spec.BootDisk = &pb.BootDisk{SizeGib: max(spec.GetBootDisk().GetSizeGib(), 100) + 10}
	if _, _ = s.apply(spec, "bootDisk.sizeGib", consenting()); s.provider != "gke" {
		s.finish()
		s.judge()
		_, _ = send(s.machine, s.RollNodePool, &pb.RollNodePoolRequest{Name: s.name}, consenting())
	}
	s.loop(1 + s.below(3))
}

// loop lets the controller and the operations take turns.
func (s *scaler) loop(turns int) {
	for s.reconcile(); turns > 0 && s.broken == nil; turns-- {
		s.turn(oneOf(s.machine, bootTime+poll, poll, bootTime/2))
		s.reconcile()
	}
}

func (s *scaler) group() *state.NodeGroup { return get(s.Store.NodeGroup(s.ctx, s.pool().GetUid())) }

// view returns the group as the client sees it.
func (s *scaler) view() (target int32, vms []string, placeholders []*externalgrpc.Node, err error) {
	g, err := s.Autoscaler.Group(s.ctx, s.cluster.Name, s.name)
	if err != nil {
		return 0, nil, nil, err
	}
	for _, instance := range g.Instances() {
		if instance.GetStatus().GetError() != nil {
			placeholders = append(placeholders, &externalgrpc.Node{ProviderId: instance.GetProviderId()})
		} else {
			vms = append(vms, instance.GetProviderId())
		}
	}
	return g.Target(), vms, placeholders, nil
}

func (s *scaler) kubeNodes() []sim.KubeNode {
	s.review()
	return s.clouds.VMs.Nodes(sim.ClusterRef{Cloud: s.provider})
}

func (s *scaler) who() autoscaler.Call {
	return autoscaler.Call{Caller: "cert:test", Cluster: s.cluster.Name, Group: s.name}
}

// call makes one scale call. Its result must show at once.
func (s *scaler) call() {
	before, _, placeholders, err := s.view()
	if err != nil {
		return
	}
	var what string
	var by int32
	nodes := slices.DeleteFunc(s.kubeNodes(), func(n sim.KubeNode) bool { return s.named[n.ID] })
	s.choose(
		choice{5, func() {
			what, by = "increase", oneOf[int32](s.machine, 1, 2, 1, 3)
			err = s.Autoscaler.Increase(s.ctx, s.who(), by)
			s.asked += when(err == nil, int(by))
		}},
		choice{1, func() { what, by, err = "decrease", -1, s.Autoscaler.Decrease(s.ctx, s.who(), -1) }},
		choice{when(len(placeholders) > 0, 15), func() {
			what, by, err = "delete placeholders", -int32(len(placeholders)), s.Autoscaler.Delete(s.ctx, s.who(), placeholders)
		}},
		choice{when(len(nodes) > 0, 4), func() { what, by, err = "delete a node", -1, s.deleteNamed(oneOf(s.machine, nodes...)) }},
	)
	s.logf("the autoscaler: %s, %+d from %d: %v", what, by, before, err)
	if err != nil {
		by = 0
	}
	s.reached["autoscaler: "+what] += when(err == nil, 1)
	s.reached["autoscaler: calls with the minimum unmet"] += when(s.group().GetUnmet() > 0, 1)
	// A node that the cloud is removing already lowers nothing.
	if after, _, _, _ := s.view(); after != max(before+by, 0) && (what != "delete a node" || after != before) {
		s.breaks(scalesAsAsked, "the target is %d after %s, not %d", after, what, before+by)
	}
}

// deleteNamed drains a node, and deletes it if that worked or the service can tell that it did not.
func (s *scaler) deleteNamed(node sim.KubeNode) error {
	if !node.Cordoned {
		s.cordoned = append(s.cordoned, node.ID)
	}
	if !s.clouds.VMs.Drain(s.provider, node.ID) && !s.clouds.Kubernetes {
		return problem.New(problem.DrainTimeout, "a budget is in the way")
	}
	err := s.Autoscaler.Delete(s.ctx, s.who(), []*externalgrpc.Node{{ProviderId: node.ProviderID}})
	s.named[node.ID] = err == nil
	return err
}

// reconcile gives the controller a pass, and enters the step that it begins in the ledger.
func (s *scaler) reconcile() {
	s.judge()
	// A write may be overtaken by the calls of the operation that sent it, not by the next one's.
	if s.writeOnItsWay() && s.group().Open() && !slices.ContainsFunc(s.runningOperations(), s.isStep) {
		s.calm()
	}
	s.wait(time.Second)
	op, before := s.expect(nil), s.pool()
	s.act(func(ctx context.Context) {
		if err := s.Autoscaler.Reconcile(ctx, s.cluster); err != nil {
			s.logf("  the controller: %v", err)
		}
	})
	s.review()
	if id := s.group().GetStep().GetOperation(); id != "" && !slices.ContainsFunc(s.operations, func(known *operation) bool { return known.id == id }) {
		s.logf("the controller begins a step")
		s.enter(op, id, before)
	}
	s.expected = nil
}

func (s *scaler) isStep(op *operation) bool { _, is := s.steps[op]; return is }

// enter tells the ledger that a step moves the pool's own count, beneath any surge.
func (s *scaler) enter(step *operation, id string, before *pb.NodePool) {
	meta := get(s.Store.Operation(s.ctx, id)).GetMetadata()
	by := int(meta.GetNodesAfter() - meta.GetNodesBefore())
	step.scales = &scaling{int(meta.GetNodesBefore()), int(meta.GetNodesAfter())}
	// It may stop half way.
	moved := func(counts []int) []int {
		for _, n := range counts {
			for part := min(by, 0); part <= max(by, 0); part++ {
				if !slices.Contains(counts, n+part) {
					counts = append(counts, n+part)
				}
			}
		}
		return counts
	}
	for _, op := range s.watching() {
		for p, found := range op.found {
			op.found[p] = moved(found)
			op.grown[p] += max(by, 0)
		}
		s.reached["autoscaler: steps during a roll"] += when(op.running && op.verb == pb.OperationMetadata_ROLL, 1)
	}
	s.unfinished.counts = moved(s.unfinished.counts)
	s.steps[step] = append([]int{}, s.unfinished.counts...)
	s.accept(step, id, before)
	s.reached["autoscaler: steps"]++
	switch {
	case len(step.asked) > 0 || s.pool().GetEtag() != before.GetEtag():
		s.breaks(scalesAsAsked, "%s changed the spec", step)
	case by > 0 && meta.GetNodesAfter() > step.spec.GetSize().GetMax(), by < 0 && meta.GetNodesAfter() < step.spec.GetSize().GetMin():
		s.breaks(scalesAsAsked, "%s goes to %d nodes, beyond the pool's limits", step, meta.GetNodesAfter())
	case step.promised > when(step.verb == pb.OperationMetadata_DELETE_NODE, 1):
		s.breaks(endsOnlyNamed, "%s plans to end %d nodes", step, step.promised)
	}
}

// judge looks at the steps and the VMs that have ended.
func (s *scaler) judge() {
	s.review()
	ends := s.clouds.VMs.Ends()
	for _, end := range ends[s.endsSeen:] {
		senders := slices.DeleteFunc(slices.Clone(s.operations), func(op *operation) bool { return !op.sent[end.Action] })
		others := slices.ContainsFunc(senders, func(op *operation) bool { return !s.isStep(op) || op.raced })
		if end.By == sim.Caller && len(senders) > 0 && !others && !s.named[end.ID] {
			s.breaks(endsOnlyNamed, "%s ended %s by %s", senders[0], tail(end.ID), end.Action)
		}
	}
	s.endsSeen = len(ends)
	for _, op := range s.operations {
		if counts := s.steps[op]; counts != nil && !op.running {
			// Unlike a resize, a step leaves a stopped roll's surge.
			s.unfinished.counts, s.steps[op] = append(s.unfinished.counts, counts...), nil
			if stored := get(s.Store.Operation(s.ctx, op.id)); stored != nil && op.failure == nil {
				s.added += max(int(stored.GetMetadata().GetNodesAfter()-stored.GetMetadata().GetNodesBefore()), 0)
			}
		}
	}
	// A restored database may carry out a call again.
	if s.added > s.asked && !s.unfinished.restored {
		s.breaks(scalesAsAsked, "%d nodes were asked for, and %d added", s.asked, s.added)
	}
}

// comeToRest stops the faults, and deletes placeholders as the client does, until nothing is open.
func (s *scaler) comeToRest() {
	s.calm()
	s.finish()
	s.judge()
	s.deliverStray()
	s.sync()
	for turns := 0; s.broken == nil; turns++ {
		s.reconcile()
		_, _, placeholders, err := s.view()
		if len(placeholders) > 0 && err == nil {
			s.logf("the autoscaler deletes %d placeholders: %v", len(placeholders), s.Autoscaler.Delete(s.ctx, s.who(), placeholders))
		}
		if len(s.runningOperations()) == 0 && (err != nil || !s.group().Open()) {
			break
		}
		if turns == mostTurns {
			s.breaks(wayOut, "the node group does not come to rest: %v", s.group())
		}
		s.turn(bootTime + poll)
		s.sync()
	}
	s.wait(longestWork)
	s.sync()
	s.finish()
	s.reconcile()
	target, vms, _, err := s.view()
	family := s.family(s.pool().GetUid())
	if err != nil || len(family) != 1 || s.broken != nil {
		return
	}
	s.reached["autoscaler: groups compared at rest"]++
	for _, n := range s.kubeNodes() {
		if counted := slices.ContainsFunc(family[0].Nodes, func(vm sim.Node) bool { return vm.ID == n.ID }); counted && !slices.Contains(vms, n.ProviderID) {
			s.breaks(showsTheNodes, "the group lacks %s", n.ProviderID)
		}
	}
	if surge := s.group().GetSurge(); int(target+surge+s.group().GetUnmet()) != family[0].target || (surge != 0 && s.Inventory.Record(s.name).GetCurrent().GetSurge() == nil) {
		s.breaks(showsTheNodes, "the target is %d with a surge of %d, and the cloud's %d", target, surge, family[0].target)
	}
}
