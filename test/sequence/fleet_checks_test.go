package sequence

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// A fleet's invariants, beside those that it shares with pools.
const (
	keepsTarget    = "a fleet does not take itself below its target"
	keepsCostLimit = "a fleet does not buy past its cost limit"
	reachesSpec    = "a fleet reaches its spec"
	noOvershoot    = "a fleet overshoots by less than a node"
	comesToRest    = "a fleet comes to rest"
	leavesNothing  = "a deleted fleet leaves no member"
)

const (
	// quiet is longer than any pause after which a fleet tries something again.
	quiet = 45 * time.Minute
	// longestUnrest is how long after the last fault a fleet may still write.
	longestUnrest = 3 * time.Hour
	// rounding is far below the price of any node.
	rounding = 1e-6
)

func amountIn(spec *pb.Fleet, vms ...fleetVM) (amount float64) {
	for _, vm := range vms {
		switch spec.GetTarget().GetUnit() {
		case pb.Fleet_Target_VCPUS:
			amount += float64(vm.VCPUs)
		case pb.Fleet_Target_MEMORY_GIB:
			amount += vm.MemoryGiB
		default:
			amount++
		}
	}
	return amount
}

func targetOf(spec *pb.Fleet) float64 { return float64(spec.GetTarget().GetAmount()) }

func costLimitOf(spec *pb.Fleet) float64 {
	if spec.GetMaxHourlyCost() == nil {
		return math.Inf(1)
	}
	return get(strconv.ParseFloat(spec.GetMaxHourlyCost().GetAmount(), 64))
}

// checkTargetKept judges the end of a VM, one of those that the fleet has just ended.
// What others have taken since it decided on that still counts for it.
func (m *fleetMachine) checkTargetKept(vm fleetVM, ended []fleetVM) {
	since, left, running := m.decidedAt(vm.pool), m.vms(), slices.Concat(m.vms(), ended)
	if up, seen := vm.pool.upAt[vm.ID]; !seen || up.After(since.Add(time.Second)) {
		m.reached["VMs that came up after they were given up"]++
		return
	}
	for _, lost := range m.losses {
		if !lost.at.Before(since) {
			left = append(left, lost.fleetVM)
		}
	}
	committed := slices.Concat(left, ended)
	for _, p := range m.members {
		for range p.target - len(p.nodes) {
			committed = append(committed, fleetVM{p.kind, p})
		}
	}
	for _, w := range m.wishesSince(since) {
		if amountIn(w.spec, left...) >= targetOf(w.spec) {
			return
		}
		// The cost limit wins, and a fleet that it keeps short may trade a node for better value.
		if _, most := m.costsSince(since, committed); most > costLimitOf(w.spec) || (w.spec.GetMaxHourlyCost() != nil && amountIn(w.spec, running...) < targetOf(w.spec)) {
			m.reached["VMs ended for the cost limit"]++
			return
		}
	}
	spec := m.wish().spec
	m.breaks(keepsTarget, "it ended %s of %s, which leaves %v of %v", vm.ID, vm.pool.name, amountIn(spec, left...), targetOf(spec))
}

// checkCostLimit judges the fleet's cost when a node that it bought for a pool has begun to run.
func (m *fleetMachine) checkCostLimit(bought *memberPool) {
	var limit float64
	for _, w := range m.wishesSince(bought.boughtAt) {
		if w.spec != nil {
			limit = max(limit, costLimitOf(w.spec))
		}
	}
	if math.IsInf(limit, 1) {
		return
	}
	var vms []fleetVM
	for _, p := range m.members {
		known := max(len(p.nodes)-p.extra, 0)
		if at := m.rereadAt[p.cloud]; m.rereadAt != nil && (at.IsZero() || at.After(bought.boughtAt.Add(time.Second))) {
			known = min(known, m.restoredTargets[p])
		}
		for _, node := range p.nodes[:known] {
			vms = append(vms, fleetVM{node, p})
		}
	}
	m.reached["purchases under a cost limit"]++
	if least, _ := m.costsSince(bought.boughtAt, vms); least > limit+rounding {
		m.breaks(keepsCostLimit, "with the new nodes of %s it costs at least %.4f, and its limit is %.4f", bought.name, least, limit)
	}
}

// awaitQuiet lets time pass until the service has long made no write.
func (m *fleetMachine) awaitQuiet() {
	for start := time.Now(); time.Since(m.wroteAt) < quiet && m.broken == nil; m.tick() {
		if m.wroteAt.Sub(start) > longestUnrest {
			m.breaks(comesToRest, "it still writes %s after the last fault", longestUnrest)
		}
	}
}

// checkRest ends the faults, and wants the fleet to reach its spec with no further request.
// It makes one only to consent where nobody can drain, or to lift limits that are in the way.
func (m *fleetMachine) checkRest() {
	m.calm()
	w := m.wish()
	if !m.clouds.Kubernetes && !w.consent {
		if w.consent = true; !m.apply(w) {
			w.spec = unlimited(w.spec)
			m.apply(w)
		}
	}
	m.awaitQuiet()
	if cost := m.cost(m.vms()); cost > costLimitOf(w.spec)+rounding {
		m.breaks(keepsCostLimit, "at rest it costs %.4f, and its limit is %.4f", cost, costLimitOf(w.spec))
	}
	if m.checkNoSurplus(w.spec); m.unmet(w.spec) != "" && !proto.Equal(w.spec, unlimited(w.spec)) && !m.couldAffordTarget(w.spec) && m.broken == nil {
		m.reached["rests short of the spec for a limit"]++
		m.logf("%s", m.unmet(w.spec))
		w.spec = unlimited(w.spec)
		m.apply(w)
		m.awaitQuiet()
		m.checkNoSurplus(w.spec)
	}
	if unmet := m.unmet(w.spec); unmet != "" {
		fleet, _ := m.fleets().GetFleet(m.ctx, &pb.GetFleetRequest{Name: fleetName}) // only for the message
		m.breaks(reachesSpec, "%s; it says %v", unmet, fleet.GetStatus().GetConditions())
	}
	m.reached["rests"]++
}

func unlimited(spec *pb.Fleet) *pb.Fleet {
	spec = proto.CloneOf(spec)
	spec.MaxHourlyCost, spec.MaxPercentPerCluster = nil, nil
	return spec
}

// couldAffordTarget reports whether a fleet is short although one of its own members
// could hold the whole target within the limits.
func (m *fleetMachine) couldAffordTarget(spec *pb.Fleet) bool {
	return spec.MaxPercentPerCluster == nil && spec.GetTemplate().GetAllocation().GetCapacityType() != pb.Allocation_MIXED &&
		amountIn(spec, m.vms()...) < targetOf(spec) && slices.ContainsFunc(m.vms(), func(vm fleetVM) bool {
		return m.suits(spec, vm) && math.Ceil(targetOf(spec)/amountIn(spec, vm))*m.cost([]fleetVM{vm}) < costLimitOf(spec)
	})
}

// suits reports whether a spec allows a VM, when spot is to be had.
func (m *fleetMachine) suits(spec *pb.Fleet, vm fleetVM) bool {
	template, settings := spec.GetTemplate(), get(m.clouds.Clouds[vm.pool.cloud].Settings(vm.pool.id))
	kind, team := template.GetAllocation().GetCapacityType(), template.GetLabels()["team"]
	// ESS's labels are inside its encoded user data.
	labelled := team == "" || vm.pool.cloud == "ess" || slices.ContainsFunc(slices.Collect(maps.Values(settings)), func(v string) bool { return strings.Contains(v, team) })
	return labelled && vm.VCPUs >= int(template.GetShape().GetVcpus()) && vm.MemoryGiB >= template.GetShape().GetMemoryGib() &&
		(kind == pb.Allocation_MIXED || vm.Spot == (kind == pb.Allocation_SPOT)) &&
		(len(spec.GetClusters()) == 0 || slices.Contains(spec.GetClusters(), vm.pool.cloud+"-demo"))
}

func onDemand(vms []fleetVM) []fleetVM {
	return slices.DeleteFunc(slices.Clone(vms), func(vm fleetVM) bool { return vm.Spot })
}

func onDemandTarget(spec *pb.Fleet) float64 {
	return targetOf(spec) * float64(spec.GetTemplate().GetAllocation().GetOnDemandPercent()) / 100
}

// unmet says how the running VMs fall short of a spec, or returns "".
func (m *fleetMachine) unmet(spec *pb.Fleet) string {
	vms, inCloud := m.vms(), map[string]float64{}
	if amountIn(spec, vms...) < targetOf(spec) || amountIn(spec, onDemand(vms)...) < onDemandTarget(spec) {
		return "it is short"
	}
	for _, vm := range vms {
		inCloud[vm.pool.cloud] += amountIn(spec, vm)
		switch {
		case !m.suits(spec, vm):
			return vm.pool.name + " does not suit the spec"
		case spec.MaxPercentPerCluster != nil && inCloud[vm.pool.cloud]*100 > targetOf(spec)*float64(spec.GetMaxPercentPerCluster()):
			return vm.pool.cloud + " has more than its share"
		}
	}
	return ""
}

func (m *fleetMachine) checkNoSurplus(spec *pb.Fleet) {
	vms := m.vms()
	for _, vm := range vms {
		one := amountIn(spec, vm)
		if amountIn(spec, vms...)-one >= targetOf(spec) && (vm.Spot || amountIn(spec, onDemand(vms)...)-one >= onDemandTarget(spec)) {
			m.breaks(noOvershoot, "it has %v for a target of %v, and could spare a node of %s", amountIn(spec, vms...), targetOf(spec), vm.pool.name)
		}
	}
	for _, p := range m.livePools() {
		if len(p.nodes) == 0 || len(p.nodes) != p.target {
			m.breaks(comesToRest, "%s is left with %d of %d nodes", p.name, len(p.nodes), p.target)
		}
	}
	for _, cloud := range m.providers {
		if cordoned := m.clouds.VMs.Cordoned(cloud); len(cordoned) > 0 {
			m.breaks(comesToRest, "%v are left cordoned", cordoned)
		}
	}
}

// checkDelete deletes the fleet, whatever it is doing and whichever faults still last.
func (m *fleetMachine) checkDelete() {
	w, listed := wish{consent: !m.clouds.Kubernetes}, m.wish().spec.GetClusters()
	if m.chance(25) {
		m.crash()
	}
	for !m.send("delete", w, func() error {
		_, err := m.fleets().DeleteFleet(m.ctx, &pb.DeleteFleetRequest{Name: fleetName, AllowDisruption: w.consent})
		return err
	}) {
		if !m.dead() {
			m.breaks(leavesNothing, "the delete is refused")
			return
		}
	}
	for ticks := 0; m.broken == nil; ticks++ {
		m.tick()
		if _, err := m.fleets().GetFleet(m.ctx, &pb.GetFleetRequest{Name: fleetName}); problem.Is(err, problem.NotFound) {
			break
		}
		if passed := time.Duration(ticks) * fleetPoll; passed == 3*time.Minute {
			m.calm()
		} else if passed == longestUnrest {
			m.breaks(leavesNothing, "the delete does not end")
		}
	}
	for _, p := range m.livePools() {
		// A restored fleet cannot know of a cluster that it does not list and has yet to read,
		// nor of a pool that is too new to be in its cloud's list.
		unread := m.rereadAt[p.cloud].IsZero() && len(listed) > 0 && !slices.Contains(listed, p.cloud+"-demo")
		if m.rereadAt == nil || (!unread && time.Since(p.born) > bootTime) {
			m.breaks(leavesNothing, "%s is left on %s", p.name, p.cloud)
		}
	}
	m.checkBystanders()
}
