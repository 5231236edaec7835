package sequence

import (
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// keptOnGKEAndOKE are kept sequences about what only these clouds do: they roll
// nodes themselves and have no deletion protection, and GKE counts per zone.
var keptOnGKEAndOKE = []keptSequence{
	{"a successor gets the count of a pool that shrank during an auto-upgrade", "gke", func(m *machine) {
		m.given(4)
		m.shrinkDuringUpgrade(3)
		m.change(toSpot)
		m.succeed()
		m.wantCount(3)
	}},
	{"a successor gets that count if the auto-upgrade began after the plan", "gke", func(m *machine) {
		m.given(4)
		m.change(toSpot)
		m.shrinkDuringUpgrade(3)
		m.succeed()
		m.wantCount(3)
	}},
	{"a resize is no success while an upgrade hides another count", "gke", func(m *machine) {
		m.given(4)
		m.outside("auto-upgrade", m.livePools()[0], func(p *cloudPool) error { return m.recreating(p, m.cloud.AutoUpgrade(p.ID)) })
		m.theyResize(0, 5)
		m.resizeTo(4)
		m.finish()
		m.checkApplied(plan.SpecOf(m.pool()), consenting())
		m.wantCount(4)
	}},
	{"the nodes that added zones bring count in a plan that also rolls", "gke", func(m *machine) {
		m.givenSixIn(m.zones[:1])
		m.change(func(spec *pb.NodePool) { spec.Allocation.Zones, spec.BootDisk = m.zones, &pb.BootDisk{SizeGib: 120} })
		m.succeed()
		m.wantCount(6)
	}},
	{"an unanswered shrink ends no second node if the count is put back", "gke oke", func(m *machine) {
		m.given(6)
		m.resizeTo(3)
		m.traps = append(m.traps, &trap{onWrite: true, spring: func(apply func()) bool { apply(); m.kill(); return true }})
		m.turn(poll)
		m.wait(longestWork)
		m.review()
		m.theyResize(0, 6)
		m.wait(longestWork)
		m.finish()
		m.wantCount(6)
	}},
	{"a count that is set after a zone has gone stays", "gke", func(m *machine) {
		m.givenSixIn(m.zones)
		m.changeZones(m.zones[:2], "UpdateNodePool")
		m.theyResize(0, 5)
		m.succeed()
		m.wantCount(5)
	}},
	{"a count that is set between the resizes of two zones stays", "gke", func(m *machine) {
		m.givenSixIn(m.zones)
		m.changeZones(m.zones[:2], "instanceGroupManagers.resize")
		m.theyResize(0, 4)
		m.succeed()
		m.wantCount(4)
	}},
	{"a count that is set after a zone was added stays", "gke", func(m *machine) {
		m.givenSixIn(m.zones[:2])
		m.changeZones(m.zones, "UpdateNodePool")
		m.theyResize(0, 8)
		m.succeed()
		m.wantCount(8)
	}},
	{"a count that is set after a change of zones stopped stays", "gke", func(m *machine) {
		m.givenSixIn(m.zones)
		m.changeZones(m.zones[:2], "UpdateNodePool")
		m.cancelAll()
		m.theyResize(0, 5)
		m.wait(longestWork)
		m.checkApplied(plan.SpecOf(m.pool()), consenting())
		m.wantCount(5)
	}},
	{"the nodes that an added zone brings go though its reply is lost", "gke", func(m *machine) {
		m.givenSixIn(m.zones[:2])
		must(m.clouds.AddFault(sim.Fault{Cloud: m.provider, Kind: sim.LoseReply, Count: 1}))
		m.changeZones(m.zones, "UpdateNodePool")
		m.succeed()
		m.wantCount(6)
	}},
	{"a create takes another name if another tool's pool has its own", "gke", func(m *machine) {
		get(m.apply(sized(3), "*", consenting()))
		m.takeName(m.Inventory.Record(m.name).GetCurrent().GetName())
	}},
	{"a successor takes another name if another tool's pool has its own", "gke", func(m *machine) {
		m.given(3)
		m.change(toSpot)
		m.takeName(m.Inventory.Record(m.name).GetOthers()[0].GetName())
	}},
	{"protection that a restore left on a successor is lifted only when that is asked", "gke oke oke-burstable", func(m *machine) {
		m.restoreBeforeProtectedSuccessor()
		repairing := consenting()
		repairing["repair_drift"] = yes
		m.wantProtected(m.carryOut(m.apply(plan.SpecOf(m.pool()), "*", repairing)))
		m.wantProtected(m.carryOut(m.delete(consenting())))
		m.protect(true)
		m.wantProtected(m.carryOut(m.apply(plan.SpecOf(m.pool()), "*", repairing)))
		m.protect(false)
		if err := m.carryOut(m.delete(consenting())); err != nil {
			m.breaks(wayOut, "the delete fails: %v", err)
		}
	}},
	{"a protected spec is no licence to end a protected pool that a restore forgot", "gke oke", func(m *machine) {
		m.given(3)
		m.protect(true)
		m.backUp()
		m.protect(false)
		m.leaveProtectedSuccessor()
		m.wantProtected(m.carryOut(m.apply(plan.SpecOf(m.pool()), "*", consenting())))
	}},
	{"the cloud's roll with no surge leaves pods a node to go to", "gke oke", func(m *machine) {
		m.given(3)
		m.change(func(spec *pb.NodePool) {
			spec.Upgrade = &pb.Upgrade{MaxSurge: new(int32(0)), MaxUnavailable: new(int32(1))}
		})
		m.succeed()
		for m.beginRoll(); len(m.runningOperations()) > 0; m.turn(poll) {
			if !slices.ContainsFunc(m.clouds.VMs.Nodes(sim.ClusterRef{Cloud: m.provider}), func(n sim.KubeNode) bool { return !n.Cordoned }) {
				m.breaks(endsDrained, "every node is cordoned")
			}
		}
		m.wantCordons(0)
	}},
	{"the cloud's roll leaves no cordon if its new node fails", "gke oke", func(m *machine) {
		m.given(3)
		must(m.clouds.AddFault(sim.Fault{Cloud: m.provider, Kind: sim.StockOut}))
		m.beginRoll()
		m.wantCordons(3)
		for len(m.runningOperations()) > 0 {
			m.turn(poll)
		}
		m.wantCordons(0)
	}},
	{"a cancel opens no node that the cloud's roll is still draining", "gke oke", func(m *machine) {
		m.given(3)
		m.holdPods()
		for m.beginRoll(); m.clouds.VMs.Refusals() == 0; {
			m.turn(poll)
		}
		must(m.Engine.Cancel(m.ctx, m.runningOperations()[0].id, "test"))
		for len(m.runningOperations()) > 0 {
			m.turn(poll)
		}
		// Time stands still meanwhile, so the cloud has not cordoned the node anew.
		if m.sync(); len(m.clouds.VMs.Cordoned(m.provider)) == 0 {
			m.breaks(endsDrained, "the node that is being drained takes pods again")
		}
		m.calm()
		m.wait(longestWork)
		m.sync()
		m.wantCordons(0)
	}},
	{"nodes that an autoscaler adds during the first drain of a roll stay", "gke oke oke-burstable", func(m *machine) {
		m.given(3)
		m.holdPods()
		for m.beginRoll(); m.clouds.VMs.Refusals() == 0; {
			m.turn(poll)
		}
		m.theyResize(0, 8)
		m.calm()
		m.succeed()
		m.wantCount(8)
		m.want("VMs that ended", len(m.clouds.VMs.Ends()), 3)
	}},
	{"two cancelled rolls add one surge, which the third takes back", "gke oke oke-burstable", func(m *machine) {
		m.given(4)
		m.change(func(spec *pb.NodePool) {
			spec.Size.Mode, spec.Size.Max, spec.Upgrade = pb.Size_EXTERNAL, new(int32(4)), &pb.Upgrade{MaxSurge: new(int32(4))}
		})
		m.succeed()
		m.beginRoll()
		for range 2 {
			m.turn(poll)
			m.cancelAll()
			if nodes := m.livePools()[0].target; nodes > 8 {
				m.breaks(keepsCount, "the pool aims for %d nodes", nodes)
			}
			get(send(m, m.RollNodePool, &pb.RollNodePoolRequest{Name: m.name}, consenting()))
		}
		m.succeed()
		m.wantCount(4)
	}},
	{"a stopped change reaches the second successor if the first vanishes after taking over", "oke", func(m *machine) {
		m.given(3)
		m.change(func(spec *pb.NodePool) { spec.Allocation = &pb.Allocation{Zones: m.zones[:1]} })
		m.cancelAll()
		m.holdPods()
		for m.change(editBaseline); m.clouds.VMs.Refusals() == 0; {
			m.turn(poll)
		}
		m.outside("delete", m.livePools()[1], m.remove)
		m.calm()
		m.succeed()
		m.sync()
		m.want("drifted fields", len(m.pool().GetStatus().GetDrift()), 0)
	}},
	{"one empty list of shapes costs a pool no zone", "oke oke-burstable", func(m *machine) {
		m.given(3)
		m.kill()
		must(m.clouds.AddFault(sim.Fault{Cloud: m.provider, Kind: sim.Empty, Action: "ListShapes", Count: 1}))
		m.start()
		m.change(editShape)
		m.succeed()
		m.want("empty answers", m.clouds.Struck(sim.Empty), 1)
	}},
	{"a write that another's resize overtakes is planned again", "oke oke-burstable", func(m *machine) {
		spec := sized(3)
		if m.burstable {
			editBaseline(spec)
		} else { // OKE would force its drains, so the roll is ours
			spec.Oke = &pb.OkeOptions{Eviction: &pb.OkeOptions_Eviction{ForceDelete: true}}
		}
		must(m.carryOut(m.apply(spec, "*", consenting())))
		m.change(func(spec *pb.NodePool) { spec.BootDisk = &pb.BootDisk{SizeGib: 120} })
		m.succeed()
		get(send(m, m.RollNodePool, &pb.RollNodePoolRequest{Name: m.name}, consenting()))
		// Theirs is the very count that the surge was to give the pool.
		m.traps = append(m.traps, &trap{onWrite: true, spring: func(func()) bool { m.theyResize(0, 4); return false }})
		m.succeed()
		m.wantCount(4)
	}},
}

func toSpot(spec *pb.NodePool) { spec.Allocation = &pb.Allocation{CapacityType: pb.Allocation_SPOT} }

// succeed runs the latest operation to its end, which must be a good one.
func (m *machine) succeed() {
	op := m.operations[len(m.operations)-1]
	if m.finish(); op.failure != nil {
		m.breaks(wayOut, "%s failed: %v", op, op.failure)
	}
}

func (m *machine) want(what string, got, want int) {
	if got != want {
		m.breaks(wayOut, "%s: %d, and not %d", what, got, want)
	}
}

func (m *machine) wantCordons(n int) {
	m.review()
	m.want("cordoned nodes", len(m.clouds.VMs.Cordoned(m.provider)), n)
}

func (m *machine) wantProtected(err error) {
	if !problem.Is(err, problem.DeletionProtected) {
		m.breaks(wayOut, "a request that would end a protected pool got %v", err)
	}
}

// shrinkDuringUpgrade shrinks the pool while GKE has an extra node in it.
func (m *machine) shrinkDuringUpgrade(nodes int) {
	m.outside("auto-upgrade", m.livePools()[0], func(p *cloudPool) error { return m.recreating(p, m.cloud.AutoUpgrade(p.ID)) })
	m.wait(bootTime * 5 / 2)
	m.review()
	m.theyResize(0, nodes)
}

func (m *machine) givenSixIn(zones []string) {
	spec := sized(6)
	spec.Size.Mode, spec.Allocation = pb.Size_EXTERNAL, &pb.Allocation{Zones: zones}
	must(m.carryOut(m.apply(spec, "*", consenting())))
}

// changeZones begins a change of zones, and runs it until it has sent an action.
func (m *machine) changeZones(zones []string, until string) {
	m.change(func(spec *pb.NodePool) { spec.Allocation.Zones = zones })
	for op := m.runningOperations()[0]; op.running && !op.sent[until]; {
		m.turn(poll)
	}
}

// takeName has another tool make a pool under the name that a create is about to send.
func (m *machine) takeName(name string) {
	get(m.cloud.MakeForeign(sim.Foreign{Name: name, Nodes: 2}))
	m.review()
	m.succeed()
	m.sync()
	m.checkReady(plan.SpecOf(m.pool()))
	m.want("pools", len(m.livePools()), 2)
}

func (m *machine) protect(on bool) {
	m.change(func(spec *pb.NodePool) { spec.DeletionProtection = on })
	m.succeed()
}

func (m *machine) restoreBeforeProtectedSuccessor() {
	m.given(3)
	m.backUp()
	m.leaveProtectedSuccessor()
}

// leaveProtectedSuccessor stops a replacement before the old pool goes, protects the
// new one, and goes back to the latest backup.
func (m *machine) leaveProtectedSuccessor() {
	m.holdPods()
	m.change(map[string]func(*pb.NodePool){"gke": toSpot, "oke": editBaseline}[m.provider])
	for m.clouds.VMs.Refusals() == 0 {
		m.turn(poll)
	}
	m.cancelAll()
	m.calm()
	m.protect(true)
	m.restoreTo(len(m.backups) - 1)
	m.sync()
}

// beginRoll returns once a roll has made its first write.
func (m *machine) beginRoll() {
	m.change(func(spec *pb.NodePool) { spec.BootDisk = &pb.BootDisk{SizeGib: 120} })
	if m.provider == "oke" {
		for len(m.runningOperations()) > 0 {
			m.turn(poll)
		}
		get(send(m, m.RollNodePool, &pb.RollNodePoolRequest{Name: m.name}, consenting()))
	}
	for op := m.runningOperations()[0]; op.running && len(op.sent) == 0; {
		m.turn(poll)
	}
}
