package sequence

import (
	"maps"
	"slices"
	"time"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

var (
	callFaults   = []sim.Kind{sim.Error, sim.Throttle, sim.Busy, sim.Denied, sim.Down, sim.Hang, sim.LoseReply, sim.Late, sim.Empty}
	launchFaults = []sim.Kind{sim.StockOut, sim.Quota}
)

const (
	// longestHold is how long a disruption budget refuses. The clouds that honour
	// one give up after an hour.
	longestHold = 10 * time.Minute
	// lateBy is how many calls overtake a late write.
	lateBy = 12
)

// hazards is what is set to go wrong.
type hazards struct {
	traps []*trap
	stray *strayCreate
	// heldSince is when a budget began to refuse every eviction, or zero.
	heldSince, liftedAt time.Time
	// lateUntil is the number of the call at which the last late write arrives.
	lateUntil, lateStruck int
	// afterRead says that the service's last call was a read. It has then begun to
	// look at the pool, and cannot know of a change until it looks again.
	afterRead bool
	// unseen says that someone moved a pool between that look and now.
	unseen bool
}

// trap does something in the middle of the service's work.
type trap struct {
	// writes and then calls are how many of each pass first.
	writes, calls int
	// onWrite has it wait for a write.
	onWrite bool
	spring  func(apply func()) (drop bool)
}

func (m *machine) beginAction() { m.afterRead, m.unseen = false, false }

// intercept sees each cloud call just before the cloud does.
func (m *machine) intercept(call sim.Call, apply func()) (drop bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noteLateWrites(m.clouds.Served() - 1)
	m.afterRead = m.afterRead || call.Write
	noted := false
	note := func() {
		if !noted && call.Write {
			m.noteWrite(call)
		} else if !noted && *showCalls {
			m.logf("    %s", call.Action)
		}
		noted = true
	}
	for _, t := range slices.Clone(m.traps) {
		switch {
		case t.writes > 0:
			t.writes -= when(call.Write, 1)
		case t.calls > 0:
			t.calls--
		case !drop && (call.Write || !t.onWrite):
			m.traps = slices.DeleteFunc(m.traps, func(other *trap) bool { return other == t })
			drop = t.spring(func() { note(); apply() })
		}
	}
	if !drop {
		drop = m.holdsBack(call, apply)
		note()
	}
	m.afterRead, m.unseen = !call.Write, m.unseen && !call.Write
	return drop
}

// noteLateWrites finds out whether the call of that number was held back.
func (m *machine) noteLateWrites(call int) {
	if struck := m.clouds.Struck(sim.Late); struck > m.lateStruck {
		m.lateStruck, m.lateUntil = struck, call+lateBy
		m.logf("  that write is late")
	}
}

func (m *machine) writeOnItsWay() bool { return m.clouds.Served() < m.lateUntil }

// setTrap draws when a trap springs: at once after a write, at a write, or some calls on.
func (m *machine) setTrap(spring func(apply func()) (drop bool)) {
	t := &trap{spring: spring}
	m.choose(
		choice{3, func() { t.writes = 1 + m.below(3) }},
		choice{2, func() { t.writes, t.onWrite = m.below(2), true }},
		choice{2, func() { t.calls = m.below(25) }},
	)
	m.traps = append(m.traps, t)
}

// ambush has someone else act between two of the service's calls.
func (m *machine) ambush() {
	move := m.drawMove()
	m.setTrap(func(func()) bool {
		m.reached["moves between two calls"]++
		move()
		return false
	})
}

// crash kills the service at a cloud call, which may or may not reach the cloud.
func (m *machine) crash() {
	arrives := m.chance(60)
	m.setTrap(func(apply func()) bool {
		if arrives {
			apply()
		}
		m.logf("  crash")
		m.reached["crashes"]++
		m.kill()
		return true
	})
}

func (m *machine) fault() {
	arm := func(f sim.Fault) {
		m.logf("fault: %s on %s, %d times", f.Kind, f.Cloud, f.Count)
		must(m.clouds.AddFault(f))
	}
	// A fault that is armed at once only ever meets the first reads of a turn.
	armLater := func(f sim.Fault) { m.setTrap(func(func()) bool { arm(f); return false }) }
	m.choose(
		choice{4, func() {
			kind := oneOf(m, sim.Error, sim.Throttle, sim.Down, sim.Denied, sim.Hang)
			oneOf(m, arm, armLater)(sim.Fault{Cloud: m.provider, Kind: kind, Count: oneOf(m, 1, 4, 9)})
		}},
		choice{5, func() {
			oneOf(m, arm, armLater)(sim.Fault{Cloud: m.provider, Kind: oneOf(m, sim.LoseReply, sim.Late, sim.Busy), Count: 1})
		}},
		// One read is wrong, and the next is right. What separate reads agree on is taken as true.
		choice{4, func() { oneOf(m, arm, armLater)(sim.Fault{Cloud: m.provider, Kind: sim.Empty, Count: 1}) }},
		choice{3, func() {
			f := sim.Fault{Cloud: m.provider, Kind: oneOf(m, launchFaults...), Count: oneOf(m, 0, 1, 3)}
			m.choose(choice{2, func() {}}, choice{1, func() { f.Spot = new(true) }}, choice{1, func() { f.Zone = m.zones[0] }})
			arm(f)
		}},
		choice{when(m.clouds.Kubernetes, 1), func() {
			arm(sim.Fault{Cloud: sim.KubernetesAPI, Kind: oneOf(m, sim.Error, sim.Down, sim.LoseReply), Count: oneOf(m, 1, 6)})
		}},
		choice{2, m.drawDelayedCreate},
		choice{2, m.holdPods},
		choice{1, m.calm},
	)
}

func (m *machine) holdPods() {
	m.logf("a budget refuses every eviction")
	must(m.clouds.VMs.AddBudget(sim.Budget{Cloud: m.provider, Name: "sample"}))
	if m.heldSince.IsZero() {
		m.heldSince = time.Now()
	}
}

func (m *machine) liftBudget() {
	if !m.heldSince.IsZero() {
		m.review()
		m.logf("the budget is lifted")
		must(m.clouds.VMs.LiftBudget(sim.ClusterRef{Cloud: m.provider}, "", "sample"))
		m.heldSince, m.liftedAt, m.restlessAt = time.Time{}, time.Now(), time.Now()
	}
}

func (m *machine) expireHazards() {
	if time.Since(m.heldSince) > longestHold {
		m.liftBudget()
	}
}

// calm ends every fault, and lets late writes arrive, bar a stray create.
func (m *machine) calm() {
	m.logf("the faults stop")
	m.clouds.ClearFaults()
	m.traps, m.lateUntil, m.restlessAt = nil, 0, time.Now()
	if m.stray != nil && m.stray.arrive == nil {
		m.stray = nil
	}
	m.liftBudget()
	m.review()
	m.liftSurplusProtection()
}

// disturbances counts what may have made a read differ from the cloud as it is now.
func (m *machine) disturbances() int {
	n := m.reached["moves between two calls"] + m.reached["stray creates"] + when(m.writeOnItsWay(), m.clouds.Served())
	for _, kind := range callFaults {
		n += m.clouds.Struck(kind)
	}
	return n
}

// backup is the database at one moment, with what its operations had then spent.
type backup struct {
	files   database
	running map[*operation]int
	// forgotten are the pools that it no longer knew for ours.
	forgotten []*cloudPool
	// counts are those that it had been asked for and had yet to set.
	counts []int
}

func (m *machine) backUp() {
	m.review()
	m.logf("backup %d", len(m.backups))
	b := backup{copyDatabase(m.shared.dir), map[*operation]int{}, slices.DeleteFunc(m.livePools(), func(p *cloudPool) bool { return !p.forgotten }), slices.Clone(m.unfinished.counts)}
	for _, op := range m.runningOperations() {
		b.running[op] = op.spent
	}
	m.backups = append(m.backups, b)
}

// restore goes back to the latest backup, or now and then to an empty database.
func (m *machine) restore() {
	if m.restoreTo(when(!m.chance(15), len(m.backups)-1)); m.chance(70) {
		m.sync()
	}
}

func (m *machine) restoreTo(n int) {
	m.logf("restore backup %d", n)
	m.reached["restores"]++
	m.kill()
	m.backups[n].files.restore(m.shared.dir)
	m.start()
	for _, p := range m.pools {
		p.forgotten = slices.Contains(m.backups[n].forgotten, p)
	}
	m.noteRestore(maps.Clone(m.backups[n].running))
	// The restored database cannot know that a later operation has set them.
	m.unfinished.counts = append(m.unfinished.counts, m.backups[n].counts...)
}
