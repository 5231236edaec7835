package sequence

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
)

type keptSequence struct {
	name  string
	on    string
	steps func(*machine)
}

// kept are the faults that random sequences have found, each written out as its
// shortest sequence. A seed would stop meaning it at the next change to the steps.
var kept = []keptSequence{
	{"a shrink that the pool has outgrown is no success", "tke ess gke", func(m *machine) {
		m.given(3)
		m.resizeTo(1)
		m.theyResize(0, 5)
		m.finish()
	}},
	{"a node delete does not take a stopped shrink further", "oke-burstable", func(m *machine) {
		m.given(4)
		m.resizeTo(2)
		m.cancelAll()
		node := get(m.ListNodes(m.ctx, &pb.ListNodesRequest{Parent: m.name})).GetNodes()[0].GetName()
		must(m.carryOut(send(m, m.DeleteNode, &pb.DeleteNodeRequest{Name: m.name, Node: node}, consenting())))
		m.checkApplied(plan.SpecOf(m.pool()), consenting())
		m.wantCount(2)
	}},
	{"a maximum is lowered after the node that we pick, beside one added by hand", "ess", func(m *machine) {
		spec := sized(1)
		spec.Size.Max = new(int32(1))
		must(m.carryOut(m.apply(spec, "*", consenting())))
		m.outside("add a node", m.livePools()[0], func(p *cloudPool) error { return m.addNode(p, false) })
		m.wait(longestWork)
		repair := consenting()
		repair["repair_drift"] = yes
		m.checkApplied(spec, repair)
		m.wantCount(1)
	}},
	{"a create that is taken up again sets the count", "ess", func(m *machine) {
		_, _ = m.apply(sized(4), "*", consenting())
		m.turn(poll)
		m.theyResize(0, 2)
		m.cancelAll()
		_, _ = m.apply(sized(4), "*", consenting())
		m.finish()
		m.wantCount(4)
	}},
	{"a create that is taken up again launches no more than is then asked", "tke ess", func(m *machine) {
		_, _ = m.apply(sized(4), "*", consenting())
		m.turn(poll)
		m.cancelAll()
		m.resizeTo(1)
		m.finish()
		if m.wantCount(1); len(m.clouds.VMs.Ends()) > 0 {
			m.breaks(keepsCount, "%d VMs were launched only to be ended", len(m.clouds.VMs.Ends()))
		}
	}},
	{"a count that a stopped roll reached can be asked for", "tke ess", func(m *machine) {
		m.given(3)
		m.change(func(spec *pb.NodePool) { spec.BootDisk = &pb.BootDisk{SizeGib: 120} })
		m.finish()
		_, _ = send(m, m.RollNodePool, &pb.RollNodePoolRequest{Name: m.name}, consenting())
		m.turn(poll)
		m.cancelAll()
		m.wantCount(4)
		m.resizeTo(4)
		m.finish()
		m.wait(longestWork)
		m.sync()
		m.checkApplied(plan.SpecOf(m.pool()), consenting())
		m.wantCount(4)
	}},
	{"a successor starts with the count of a pool that has shrunk", "tke", func(m *machine) {
		m.given(3)
		m.change(editShape)
		m.theyResize(0, 2)
		m.finish()
		m.wantCount(2)
	}},
	{"nodes that a create's last step launches count as recreated", "gke", func(m *machine) {
		_, _ = m.apply(sized(1), "*", consenting())
		m.turn(poll)
		m.wait(bootTime)
		m.cancelAll()
		m.change(func(spec *pb.NodePool) { spec.Tags = toggled(nil) })
		m.finish()
	}},
	{"a half-made pool whose name was taken gets another", "gke", func(m *machine) {
		_, _ = m.apply(sized(3), "*", consenting())
		m.turn(poll)
		m.outside("namesake", m.livePools()[0], m.makeNamesake)
		m.cancelAll()
		m.checkApplied(sized(3), consenting())
	}},
	{"a create ends when another pool has taken its name", "gke", func(m *machine) {
		_, _ = m.apply(sized(1), "*", consenting())
		m.turn(poll)
		m.turn(bootTime + poll)
		m.outside("namesake", m.livePools()[0], m.makeNamesake)
		m.finish()
	}},
	{"a shrink goes on when someone else removes its node first", "ess", func(m *machine) {
		m.given(4)
		m.theyResize(0, 3)
		m.resizeTo(2)
		m.finish()
		m.wantCount(2)
	}},
	{"a plan for a pool that vanishes does not pass to its successor", "oke", func(m *machine) {
		m.given(3)
		m.backUp()
		m.change(editBaseline)
		for m.livePools()[0].deletedAt.IsZero() {
			m.turn(poll)
		}
		m.restoreTo(1)
		m.sync()
		m.change(func(spec *pb.NodePool) { spec.Allocation = &pb.Allocation{Zones: m.zones[:1]} })
		m.finish()
	}},
	{"a successor that has grown past the asked count is made anew", "tke", func(m *machine) {
		m.given(3)
		m.change(editShape)
		m.turn(poll)
		m.cancelAll()
		m.theyResize(1, 6)
		repairing := consenting()
		repairing["repair_drift"] = yes
		m.checkApplied(plan.SpecOf(m.pool()), repairing)
		m.wantCount(3)
	}},
	{"a re-made pool that falls back is still a copy", "oke", func(m *machine) {
		m.makeForeign(2)
		m.sync()
		m.adopt(flags{})
		m.outside("delete", m.livePools()[0], m.remove)
		must(m.clouds.AddFault(sim.Fault{Cloud: m.provider, Kind: sim.StockOut, Zone: m.zones[0]}))
		repairing := consenting()
		repairing["repair_drift"] = yes
		get(m.apply(plan.SpecOf(m.pool()), "*", repairing))
		for len(m.runningOperations()) > 0 {
			m.turn(bootTime + poll)
		}
		if m.reached["fallbacks"] == 0 || m.reached["copies compared with their origin"] == 0 {
			m.breaks(keepsSettings, "no pool that fell back was compared")
		}
	}},
	{"a half-made successor that takes over keeps the old pool's count", "tke gke", func(m *machine) {
		m.given(1)
		m.theyResize(0, 2)
		m.wait(bootTime)
		m.change(func(spec *pb.NodePool) {
			if editShape(spec); m.provider == "gke" {
				spec.Allocation = &pb.Allocation{CapacityType: pb.Allocation_SPOT}
			}
		})
		m.turn(poll)
		m.cancelAll()
		m.outside("delete", m.livePools()[0], m.remove)
		m.checkApplied(plan.SpecOf(m.pool()), consenting())
		m.wantCount(2)
	}},
	{"protection can be changed while a shrink is pending", "tke ess", func(m *machine) {
		m.given(2)
		m.resizeTo(0)
		m.cancelAll()
		m.outside("protect a node", m.livePools()[0], func(p *cloudPool) error { return m.protectNode(p, 0) })
		m.change(func(spec *pb.NodePool) { spec.DeletionProtection = true })
		m.finish()
		m.wantCount(2)
	}},
	{"a sync removes a duplicate that arrives after its create has ended", "tke", func(m *machine) {
		m.delayCreate(1000)
		m.given(2)
		m.deliverStray()
		m.wait(2 * bootTime)
		m.sync()
		m.finish()
		m.wantCount(2)
	}},
	{"a count that someone sets after a replaced node has gone stands", "tke ess", func(m *machine) {
		m.given(3)
		node := m.livePools()[0].Nodes[2].ID
		op := get(send(m, m.DeleteNode, &pb.DeleteNodeRequest{Name: m.name, Node: node, Replace: true}, consenting()))
		for op.running && !op.sent["DeleteClusterInstances"] && !op.sent["RemoveInstances"] {
			m.turn(poll)
		}
		m.theyResize(0, 5)
		m.finish()
		m.wantCount(5)
	}},
	{"a half-made group that a restore forgot can be finished", "ess", func(m *machine) {
		_, _ = m.apply(sized(3), "*", consenting())
		m.turn(poll)
		m.restoreTo(0)
		m.wait(bootTime)
		m.sync()
		m.adopt(flags{})
		m.checkApplied(sized(2), consenting())
		m.wantCount(2)
	}},
	{"a create removes its own duplicate", "tke", func(m *machine) {
		m.delayCreate(0)
		m.given(2)
		m.wantCount(2)
	}},
	{"a surge that takes a write for each zone is taken back", "gke", func(m *machine) {
		m.makeForeign(3) // its maxSurge is 2
		m.sync()
		m.adopt(flags{})
		m.backUp()
		m.resizeTo(4)
		m.turn(poll)
		m.outside("tag", m.livePools()[0], func(p *cloudPool) error { return m.recreating(p, m.cloud.Tag(p.ID, theirKey, "a")) })
		m.restoreTo(1)
		get(send(m, m.RollNodePool, &pb.RollNodePoolRequest{Name: m.name}, consenting()))
		m.finish()
		m.wantCount(4)
	}},
	{"a re-made pool that vanishes unread is made again as a copy", "oke-burstable", func(m *machine) {
		m.makeForeign(1)
		m.sync()
		m.adopt(flags{})
		m.outside("delete", m.livePools()[0], m.remove)
		repairing := consenting()
		repairing["repair_drift"] = yes
		get(m.apply(plan.SpecOf(m.pool()), "*", repairing))
		m.traps = []*trap{{writes: 2, spring: func(func()) bool {
			m.review()
			m.outside("delete", m.livePools()[0], m.remove)
			return false
		}}}
		m.finish()
		m.checkApplied(plan.SpecOf(m.pool()), repairing)
	}},
	{"a hand-added node's leaving does not make a surge the pool's own", "oke-burstable", func(m *machine) {
		m.given(2)
		m.outside("add a node", m.livePools()[0], func(p *cloudPool) error { return m.addNode(p, true) })
		m.change(func(spec *pb.NodePool) {
			spec.Labels, spec.Upgrade = toggled(nil), &pb.Upgrade{MaxSurge: new(int32(2))}
		})
		m.finish()
		get(send(m, m.RollNodePool, &pb.RollNodePoolRequest{Name: m.name}, consenting()))
		m.turn(poll)
		m.cancelAll()
		m.wantCount(5)
		m.change(editBaseline)
		m.finish()
		m.wantCount(3)
	}},
	{"a shrink goes on when the same update has recreated its nodes", "gke", func(m *machine) {
		m.given(3)
		m.change(func(spec *pb.NodePool) { spec.BootDisk, spec.Size.Desired = &pb.BootDisk{SizeGib: 120}, new(int32(1)) })
		m.finish()
		m.wantCount(1)
	}},
	{"the successor of a half-made pool gets what that had yet to be given", "tke", func(m *machine) {
		spec := sized(1)
		spec.Allocation = &pb.Allocation{CapacityType: pb.Allocation_SPOT, FallBackToOnDemand: true}
		get(m.apply(spec, "*", consenting()))
		m.turn(poll)
		m.cancelAll()
		m.change(editShape)
		m.finish()
		if pool := m.livePools()[0]; !pool.Nodes[0].Spot {
			m.breaks(keepsSettings, "%s runs on demand", pool)
		}
	}},
	{"a repair does not take over a successor that has outgrown the limits", "oke", func(m *machine) {
		m.given(1)
		m.change(func(spec *pb.NodePool) {
			editBaseline(spec)
			spec.Size.Min, spec.Size.Max, spec.Size.Mode = new(int32(0)), new(int32(2)), pb.Size_EXTERNAL
		})
		m.turn(poll)
		m.cancelAll()
		m.theyResize(1, 3)
		repairing := consenting()
		repairing["repair_drift"] = yes
		m.checkApplied(plan.SpecOf(m.pool()), repairing)
	}},
	{"a shrink gives up a member that has no VM yet in its own zone", "gke", func(m *machine) {
		m.given(4)
		m.wait(2 * longestWork) // or the create's consent would cover the same call
		m.review()
		m.theyResize(0, 5)
		m.resizeTo(2)
		m.turn(poll)
		m.finish()
		m.wantCount(2)
	}},
	{"a half-made copy of a mixed group can be given a spot spec", "ess", func(m *machine) {
		m.makeForeign(1)
		m.sync()
		m.adopt(flags{})
		m.outside("delete", m.livePools()[0], m.remove)
		repairing := consenting()
		repairing["repair_drift"] = yes
		get(m.apply(plan.SpecOf(m.pool()), "*", repairing))
		m.traps = []*trap{{onWrite: true, spring: func(apply func()) bool { apply(); m.kill(); return true }}}
		for len(m.livePools()) == 0 {
			m.turn(poll)
		}
		m.restoreTo(0)
		m.wait(bootTime)
		m.sync()
		m.adopt(flags{})
		spec := sized(1)
		spec.Allocation, spec.Tags = &pb.Allocation{CapacityType: pb.Allocation_SPOT}, m.pool().GetTags()
		m.checkApplied(spec, consenting())
	}},
	{"a half-made spot group does not keep a fallback that the spec lacks", "ess", func(m *machine) {
		spec := sized(1)
		spec.Allocation = &pb.Allocation{CapacityType: pb.Allocation_SPOT, FallBackToOnDemand: true}
		get(m.apply(spec, "*", consenting()))
		m.turn(poll)
		m.restoreTo(0)
		m.wait(bootTime)
		m.sync()
		m.adopt(flags{})
		spec.Allocation.FallBackToOnDemand = false
		repairing := consenting()
		repairing["repair_drift"] = yes
		m.checkApplied(spec, repairing)
	}},
	{"a repair of something else also tries a failed launch again", "tke", func(m *machine) {
		m.makeForeign(1) // its group gives up
		m.sync()
		m.adopt(flags{})
		must(m.clouds.AddFault(sim.Fault{Cloud: m.provider, Kind: sim.Quota}))
		m.resizeTo(2)
		m.finish()
		m.pause()
		m.outside("protect", m.livePools()[0], func(p *cloudPool) error { return m.cloud.Protect(p.ID, true) })
		m.calm()
		repairing := consenting()
		repairing["repair_drift"] = yes
		m.checkApplied(plan.SpecOf(m.pool()), repairing)
	}},
	{"a minimum that is lowered late is put back after a cancel", "tke ess", func(m *machine) {
		spec := sized(2)
		spec.Size.Min = new(int32(2))
		must(m.carryOut(m.apply(spec, "*", consenting())))
		must(m.clouds.AddFault(sim.Fault{Cloud: m.provider, Kind: sim.Late, Count: 1}))
		node := get(m.ListNodes(m.ctx, &pb.ListNodesRequest{Parent: m.name})).GetNodes()[0].GetName()
		op := get(send(m, m.DeleteNode, &pb.DeleteNodeRequest{Name: m.name, Node: node, Replace: true}, consenting()))
		for m.clouds.Struck(sim.Late) == 0 {
			m.turn(poll)
		}
		must(m.Engine.Cancel(m.ctx, op.id, "test"))
		m.turn(poll)
		m.calm()
		m.finish()
		if m.sync(); len(m.pool().GetStatus().GetDrift()) > 0 {
			m.breaks(keepsSettings, "the pool is left with %v", m.pool().GetStatus().GetDrift())
		}
	}},
	{"a delete waits for a VM that replaces a reclaimed one", "ess", func(m *machine) {
		spec := sized(1)
		toSpot(spec)
		get(m.apply(spec, "*", consenting()))
		for range 3 {
			m.turn(poll)
		}
		get(m.delete(flags{}))
		for reclaimed := 0; len(m.runningOperations()) > 0 && m.broken == nil; m.turn(0) {
			if m.wait(poll); reclaimed == 0 {
				reclaimed = len(get(m.clouds.Reclaim(sim.Reclaim{Cloud: m.provider})))
			}
		}
	}},
	{"a new count is set on a successor that has taken over", "oke", func(m *machine) {
		m.given(1)
		m.change(editBaseline)
		m.turn(poll)
		m.turn(poll)
		m.cancelAll()
		m.resizeTo(2)
		m.cancelAll()
		m.outside("delete", m.livePools()[0], m.remove)
		m.theyResize(0, 3)
		m.change(func(spec *pb.NodePool) { spec.Size.Desired = new(int32(1)) })
		m.finish()
		m.wantCount(1)
	}},
	{"a delete counts the nodes of a pool that its reads miss", "ess", func(m *machine) {
		m.given(3)
		must(m.clouds.AddFault(sim.Fault{Cloud: m.provider, Kind: sim.Empty, Count: 2}))
		must(m.carryOut(m.delete(consenting())))
	}},
	{"a half-made pool that was grown past its maximum can be finished", "tke", func(m *machine) {
		spec := sized(1)
		spec.Size.Min, spec.Size.Max, spec.Size.Mode = new(int32(1)), new(int32(2)), pb.Size_EXTERNAL
		_, _ = m.apply(spec, "*", consenting())
		m.turn(poll)
		m.cancelAll()
		m.theyResize(0, 6)
		m.checkApplied(spec, consenting())
	}},
}

func TestKeptSequences(t *testing.T) {
	shared := newFixtures(t)
	for _, c := range slices.Concat(kept, keptOnGKEAndOKE) {
		for provider := range strings.FieldsSeq(c.on) {
			t.Run(c.name+"/"+provider, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					m := &machine{reached: tally{}}
					defer m.close()
					m.begin(shared, backing{provider: strings.TrimSuffix(provider, "-burstable"), burstable: strings.HasSuffix(provider, "-burstable")}, true, false)
					if c.steps(m); m.broken != nil {
						t.Errorf("%s: %s\n%s", m.broken.invariant, m.broken.text, strings.Join(m.trace, "\n"))
					}
				})
			})
		}
	}
}

func sized(nodes int32) *pb.NodePool {
	return &pb.NodePool{Shape: &pb.Shape{Vcpus: 4, MemoryGib: 16}, Size: &pb.Size{Desired: &nodes}}
}

// given makes a pool that runs.
func (m *machine) given(nodes int32) {
	spec := sized(nodes)
	if m.burstable {
		editBaseline(spec)
	}
	must(m.carryOut(m.apply(spec, "*", consenting())))
}

func (m *machine) change(edit func(*pb.NodePool)) {
	spec := plan.SpecOf(m.pool())
	edit(spec)
	get(m.apply(spec, "*", consenting()))
}

func (m *machine) resizeTo(nodes int32) {
	get(send(m, m.ResizeNodePool, &pb.ResizeNodePoolRequest{Name: m.name, Desired: &nodes}, flags{}))
}

func (m *machine) theyResize(pool, nodes int) {
	m.outside("resize", m.livePools()[pool], func(p *cloudPool) error { return m.resize(p, nodes) })
}

func (m *machine) cancelAll() {
	for _, op := range m.runningOperations() {
		must(m.Engine.Cancel(m.ctx, op.id, "test"))
	}
	m.finish()
}

func (m *machine) wantCount(nodes int) {
	if pools := m.livePools(); len(pools) != 1 || pools[0].target != nodes {
		m.breaks(keepsCount, "the cloud has %v, and not one pool of %d nodes", pools, nodes)
	}
}
