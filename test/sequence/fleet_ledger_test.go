package sequence

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/essemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// lag is how long after an operation's last turn a cloud may still be doing what it was told.
const lag = 2 * bootTime

// fleetLedger is what was asked of a fleet, and what the emulators have recorded. From the
// service it takes only when each operation was accepted.
type fleetLedger struct {
	// wishes are oldest first.
	wishes     []wish
	members    []*memberPool
	bystanders map[poolKey]bystander
	commands   map[string]*command
	// losses are the fleet's VMs that others ended.
	losses []loss
	prices []priceMove
	// restoredTargets are the counts in the last database to be restored, and rereadAt is
	// when each cloud was first read after that. Until then the service knows no others.
	restoredTargets map[*memberPool]int
	rereadAt        map[string]time.Time
	// judged counts the ends that have been looked at.
	judged int
}

// wish is an accepted request, or one that a restore brought back. A delete has no spec.
type wish struct {
	spec    *pb.Fleet
	consent bool
	at      time.Time
}

type poolKey struct{ cloud, id string }

type bystander struct {
	target   int
	settings map[string]string
}

// memberPool is a cloud's pool that was not there at the start.
type memberPool struct {
	cloud, id, name string
	born            time.Time
	gone            bool
	target          int
	nodes           []sim.Node
	// kind is any one of its VMs, which are all alike.
	kind sim.Node
	// upAt is when each VM was first seen to run.
	upAt map[string]time.Time
	// extra is how many nodes someone else has added.
	extra int
	// bought is how many nodes the fleet has asked for that have yet to run, and
	// boughtAt when it decided on the first of them.
	bought   int
	boughtAt time.Time
}

type fleetVM struct {
	sim.Node
	pool *memberPool
}

type loss struct {
	fleetVM
	at time.Time
}

// command is an operation on a member, from when it was accepted to its last turn.
type command struct {
	member      string
	from, until time.Time
}

type priceMove struct {
	sim.PriceChange
	// undisturbed is when the service could first read it, and has been able to since.
	undisturbed time.Time
	// knownAt is when it must have read it, or zero.
	knownAt time.Time
}

func (m *fleetMachine) wish() wish { return m.wishes[len(m.wishes)-1] }

func (m *fleetMachine) noteWish(w wish) {
	w.at = time.Now()
	m.wishes, m.wroteAt = append(m.wishes, w), w.at
}

// wishesSince returns those that have stood at any moment since a time.
func (m *fleetMachine) wishesSince(since time.Time) []wish {
	first := len(m.wishes) - 1
	for first > 0 && !m.wishes[first].at.Before(since) {
		first--
	}
	return m.wishes[first:]
}

func (m *fleetMachine) noteOperation(op *state.Operation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	meta := op.GetMetadata()
	if m.commands[op.GetId()] == nil {
		m.logf("  %s of %s from %d to %d nodes, at %.0fs: %s", meta.GetVerb(), meta.GetTarget(), meta.GetNodesBefore(), meta.GetNodesAfter(), meta.GetCreateTime().AsTime().Sub(m.began).Seconds(), meta.GetCause())
		m.reached["commands: "+meta.GetVerb().String()]++
	}
	m.commands[op.GetId()] = &command{path.Base(meta.GetTarget()), meta.GetCreateTime().AsTime(), time.Now()}
}

// decidedAt returns when the fleet decided on what is now happening to a pool. It cannot
// answer for what has changed since.
func (m *fleetMachine) decidedAt(p *memberPool) time.Time {
	at := time.Now()
	for _, c := range m.commands {
		if strings.Contains(p.name, c.member+"-") && m.reviewedAt.Sub(c.until) < lag+turnTimeout && c.from.Before(at) {
			at = c.from
		}
	}
	// A command is accepted some calls after the reads that it rests on.
	return at.Add(-time.Second)
}

func (m *fleetMachine) noteBystanders() {
	m.bystanders, m.commands = map[poolKey]bystander{}, map[string]*command{}
	for _, p := range m.clouds.Pools() {
		cloud := m.clouds.Clouds[p.Cloud]
		m.bystanders[poolKey{p.Cloud, p.ID}] = bystander{get(cloud.Target(p.ID)), get(cloud.Settings(p.ID))}
	}
}

func (m *fleetMachine) livePools() []*memberPool {
	return slices.DeleteFunc(slices.Clone(m.members), func(p *memberPool) bool { return p.gone })
}

func (m *fleetMachine) member(cloud, id string) *memberPool {
	for _, p := range slices.Backward(m.members) {
		if p.cloud == cloud && p.id == id {
			return p
		}
	}
	return nil
}

// vms returns the fleet's running VMs, as of the last review.
func (m *fleetMachine) vms() (vms []fleetVM) {
	for _, p := range m.members {
		for _, node := range p.nodes {
			vms = append(vms, fleetVM{node, p})
		}
	}
	return vms
}

func (m *fleetMachine) cost(vms []fleetVM) (dollars float64) {
	for _, vm := range vms {
		dollars += hourlyDollars(m.clouds, vm.pool.cloud, vm.Node)
	}
	return dollars
}

func hourlyDollars(clouds *emulator.Emulator, cloud string, node sim.Node) float64 {
	if cloud == "ess" {
		return clouds.Clouds[cloud].HourlyPrice(node) * exchangeRates[essemu.Currency]
	}
	return clouds.Clouds[cloud].HourlyPrice(node)
}

// costsSince returns the least and the most that the service can have taken VMs to cost
// since a time, given how late it may read a change of price.
func (m *fleetMachine) costsSince(since time.Time, vms []fleetVM) (least, most float64) {
	each := make([][]float64, len(vms))
	m.clouds.ResetPrices()
	for n := 0; n <= len(m.prices); n++ {
		if n > 0 {
			m.clouds.SetPrice(m.prices[n-1].PriceChange)
		}
		if n == len(m.prices) || m.prices[n].knownAt.IsZero() || m.prices[n].knownAt.After(since) {
			for i := range vms {
				each[i] = append(each[i], m.cost(vms[i:i+1]))
			}
		}
	}
	for _, prices := range each {
		least, most = least+slices.Min(prices), most+slices.Max(prices)
	}
	return least, most
}

// review reads the emulators' records, and judges what is new in them.
func (m *fleetMachine) review() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range m.prices {
		switch move := &m.prices[i]; {
		case !move.knownAt.IsZero():
		case m.faulty || move.undisturbed.IsZero():
			move.undisturbed = time.Now()
		case time.Since(move.undisturbed) > catalogTTL+2*idleSync:
			move.knownAt = time.Now()
		}
	}
	arrivals := m.readPools()
	ends := m.clouds.VMs.Ends()
	ends, m.judged = ends[m.judged:], len(ends)
	m.judgeEnds(ends)
	for _, p := range arrivals {
		m.checkCostLimit(p)
	}
	m.reviewedAt = time.Now()
}

// readPools brings the members up to date, and returns those in which a node that the
// fleet bought has begun to run.
func (m *fleetMachine) readPools() (arrivals []*memberPool) {
	found := map[*memberPool]bool{}
	for _, pool := range m.clouds.Pools() {
		if _, theirs := m.bystanders[poolKey{pool.Cloud, pool.ID}]; theirs {
			continue
		}
		p := m.member(pool.Cloud, pool.ID)
		if p == nil {
			p = &memberPool{cloud: pool.Cloud, id: pool.ID, name: pool.Name, born: time.Now(), upAt: map[string]time.Time{}}
			m.members = append(m.members, p)
		}
		found[p], p.gone = true, false
		target := get(m.clouds.Clouds[p.cloud].Target(p.id))
		if target > p.target && p.bought == 0 {
			p.boughtAt = m.decidedAt(p)
		}
		p.bought += max(target-p.target, 0)
		if len(pool.Nodes) > len(p.nodes) && p.bought > 0 {
			arrivals = append(arrivals, p)
		}
		for _, node := range pool.Nodes {
			if p.kind = node; !slices.Contains(p.nodes, node) {
				p.upAt[node.ID] = time.Now()
			}
		}
		if len(pool.Nodes) != len(p.nodes) || target != p.target {
			m.logf("    %s %s runs %d of %d: %s, %d vCPUs, %s, spot %t, $%.4f", p.cloud, p.name, len(pool.Nodes), target, p.kind.MachineType, p.kind.VCPUs, p.kind.Zone, p.kind.Spot, hourlyDollars(m.clouds, p.cloud, p.kind))
		}
		p.target, p.nodes, p.bought = target, pool.Nodes, min(p.bought, max(target-len(pool.Nodes), 0))
	}
	for _, p := range m.members {
		if !found[p] && !p.gone {
			m.logf("    %s %s is gone", p.cloud, p.name)
			p.gone, p.nodes, p.target, p.bought, p.extra = true, nil, 0, 0, 0
		}
	}
	return arrivals
}

func (m *fleetMachine) judgeEnds(ends []sim.End) {
	var ours []fleetVM
	for _, end := range ends {
		p := m.member(end.Cloud, end.Pool)
		if p == nil {
			m.breaks(ownPoolsOnly, "%s of %s has ended", end.ID, end.Pool)
			continue
		}
		vm := fleetVM{p.kind, p}
		if vm.ID = end.ID; end.By != sim.Caller {
			m.losses = append(m.losses, loss{vm, time.Now()})
			continue
		}
		ours, p.extra = append(ours, vm), max(p.extra-1, 0)
		m.reached["VMs ended by the fleet"]++
		if len(end.Pods) > 0 && !slices.ContainsFunc(m.wishesSince(m.decidedAt(p)), func(w wish) bool { return w.consent }) {
			m.breaks(endsDrained, "%s ended %s of %s with %v on it", end.Action, end.ID, p.name, end.Pods)
		}
	}
	for _, vm := range ours {
		m.checkTargetKept(vm, ours)
	}
}

func (m *fleetMachine) checkBystanders() {
	for key, was := range m.bystanders {
		cloud := m.clouds.Clouds[key.cloud]
		target, _ := cloud.Target(key.id) // 0 if it is gone
		settings, _ := cloud.Settings(key.id)
		if marker, _ := cloud.Marker(key.id); target != was.target || !maps.Equal(settings, was.settings) || marker != "" {
			m.breaks(ownPoolsOnly, "%s on %s has changed", key.id, key.cloud)
		}
	}
}
