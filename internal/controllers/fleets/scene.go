package fleets

import (
	"cmp"
	"path"
	"slices"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// scene is what is known of a fleet at one moment. Building it calls no cloud.
type scene struct {
	// record is a copy, which the scene changes as it learns.
	record *state.Fleet
	spec   *pb.Fleet
	now    time.Time
	rates  map[string]float64
	// target is in the units of amountOf, and onDemand is the part of it that may not be spot.
	target, onDemand int64
	// schedule is the index of the one that gives the target, or calendar.None.
	schedule int
	// sites are the fleet's clusters in order, and then others that hold members.
	sites   []*site
	members []*member
	// allowance is nil if the fleet's owner has no quota.
	allowance *allowance
}

// reach says how far a cluster's members can be relied on.
type reach int

const (
	reachable reach = iota
	// silent members count as they were last seen, and are left alone.
	silent
	// lost members no longer count toward the target. They may still be billed.
	lost
)

// site is one cluster, as a fleet sees it.
type site struct {
	name  string
	index int
	// cluster is nil if it has left the config.
	cluster *clusters.Cluster
	// allowed says that the fleet may use it.
	allowed bool
	reach   reach
	// unread says that it has not answered since the start, so it may hold forgotten members.
	unread bool
	// silence says why it is not reachable.
	silence error
	// nodes and vcpus are how much more its guardrails allow.
	nodes, vcpus int64
	soldOut      []*state.Cluster_SoldOut
	// markets are open only while the fleet looks for nodes.
	markets []*market
}

// member is one of a fleet's pools.
type member struct {
	*state.Pool
	kind
	site *site
	// amount is what one node gives.
	amount int64
	price  price
	// matches says that the template and the list of clusters would make it as it is.
	matches bool
	// aims is the cloud's count, launched how many VMs exist, and ready how many serve.
	aims, launched, ready int64
	// want is its count in the placement.
	want int64
}

func (m *Manager) newScene(record *state.Fleet, members []*state.Pool) *scene {
	set, spec := m.clusterSet(), record.GetSpec()
	s := &scene{record: record, spec: spec, now: time.Now(), rates: set.Config.GetExchangeRates(), allowance: m.allowanceOf(set, spec.GetOwner())}
	if !deleting(record) {
		s.followSchedules()
	}
	siteOf := func(name string) *site {
		i := slices.IndexFunc(s.sites, func(at *site) bool { return at.name == name })
		if i < 0 {
			i, s.sites = len(s.sites), append(s.sites, m.newSite(s, set, name))
		}
		return s.sites[i]
	}
	for _, name := range record.GetClusters() {
		at := siteOf(name)
		at.allowed = at.cluster != nil && selects(spec, at.cluster)
	}
	for _, pool := range members {
		s.members = append(s.members, s.newMember(pool, siteOf(clusters.ClusterName(pool.GetSpec().GetName()))))
		record.LastMember = max(record.GetLastMember(), memberNumber(spec, pool.GetSpec().GetName()))
	}
	return s
}

func (m *Manager) newSite(s *scene, set *clusters.Set, name string) *site {
	at := &site{name: name, index: len(s.sites), soldOut: m.inventory.SoldOut(name)}
	if at.cluster, at.silence = set.Of(name); at.silence != nil {
		at.reach = lost
		return at
	}
	if catalog := at.cluster.CachedCatalog(); catalog != nil {
		at.measureRoom(m.inventory, catalog)
	}
	if m.inventory.Current(name) {
		return at
	}
	at.unread = m.inventory.SyncTime(name).Before(m.began)
	at.reach, at.silence = silent, problem.New(problem.CloudUnavailable, "the cloud has not answered yet")
	if stale := m.inventory.Stale(name); stale != nil {
		at.silence = problem.New(problem.Reason(stale.GetReason()), "%s", stale.GetMessage())
		// The time for which nodepoold itself was down is not the cloud's.
		if min(s.now.Sub(m.inventory.SyncTime(name)), s.now.Sub(m.began)) >= failoverAfter(s.spec) {
			at.reach = lost
		}
	}
	return at
}

func (at *site) measureRoom(inv *inventory.Inventory, catalog *adapters.Catalog) {
	at.nodes, at.vcpus = plan.Headroom(at.cluster.Adapter.Traits(), catalog, func() []*state.Pool { return inv.Records(at.name) })
}

func (s *scene) newMember(pool *state.Pool, at *site) *member {
	res, seen := pool.GetCurrent().GetResolution(), pool.GetObservation().GetStatus()
	m := &member{Pool: pool, site: at, kind: kind{spot: res.GetCapacityType() == pb.Allocation_SPOT}}
	if seen != nil {
		m.aims, m.launched, m.ready = int64(seen.GetTargetNodes()), int64(pool.GetCurrent().GetNodes()), int64(seen.GetReadyNodes())
	}
	if len(res.GetMachines()) == 0 || len(res.GetZones()) == 0 {
		return m
	}
	m.machine, m.zone = res.GetMachines()[0], res.GetZones()[0]
	m.amount = amountOf(s.spec, m.machine)
	var listed *pb.Money
	if at.cluster != nil {
		shape := res.GetSpec().GetShape()
		listed, _ = at.cluster.KnownPrice(adapters.Machine{
			Type: m.machine.GetName(), Spot: m.spot, VCPUs: shape.GetVcpus(), MemoryGiB: shape.GetMemoryGib(),
			Baseline: shape.GetCpuBaseline(), GPUModel: shape.GetGpu().GetModel(), GPUs: shape.GetGpu().GetCount(),
		}, m.zone, plan.MachinePrice)
		m.matches = at.allowed && m.amount > 0 && matches(s.spec.GetTemplate(), pool.GetSpec(), at.cluster.Adapter.Traits(), m.kind)
	}
	// A price list that is down must not make running nodes look unpriced.
	m.price = priceOf(cmp.Or(listed, plan.HourlyCost(res, 1)))
	return m
}

func (m *member) name() string { return m.GetSpec().GetName() }

func (m *member) id() string { return path.Base(m.name()) }

func (m *member) idle() bool { return m.GetOperation() == "" }

// absent reports whether the cloud has no such pool, and none is being made.
func (m *member) absent() bool { return m.idle() && m.GetObservation().GetStatus() == nil }

func (m *member) leaving() bool {
	return m.GetVerb() == pb.OperationMetadata_DELETE || m.GetObservation().GetDeleting()
}

// asked returns the count that the member will have if nothing more is done.
func (m *member) asked() int64 {
	switch verb := m.GetVerb(); {
	case m.leaving():
		return 0
	case verb == pb.OperationMetadata_CREATE || verb == pb.OperationMetadata_RESIZE:
		return int64(m.GetSpec().GetSize().GetDesired())
	default:
		return m.aims
	}
}

// billed returns the most nodes that the member may be paying for.
func (m *member) billed() int64 {
	if m.GetObservation().GetDeleting() {
		return m.launched
	}
	return max(m.asked(), m.aims, m.launched)
}

// beingCut reports whether the cloud still tries to launch nodes that we are giving up.
func (m *member) beingCut() bool {
	return !m.idle() && !m.GetObservation().GetDeleting() && m.aims > max(m.launched, m.asked())
}

// stuck reports whether the member has long lacked ready nodes.
func (s *scene) stuck(m *member) bool {
	since := s.record.GetMembers()[m.name()].GetShortTime()
	return since != nil && s.now.Sub(since.AsTime()) >= readyTimeout
}

// counted returns the nodes that count toward the target, ready or on their way. Nodes
// that the cloud has yet to launch count until they are given up, or they could be
// bought twice.
func (s *scene) counted(m *member) int64 {
	switch {
	case m.site.reach == lost:
		return 0
	case s.stuck(m) && m.launched >= m.aims:
		return min(m.asked(), m.ready)
	}
	return m.asked()
}

// serving returns the ready nodes that are sure to stay.
func (s *scene) serving(m *member) int64 {
	// While Kubernetes does not answer, the cloud calls a node ready that may not have joined.
	unconfirmed := s.awaitsNodes(m) && m.site.cluster != nil && m.site.cluster.Kube != nil && m.GetObservation().GetStatus().GetReadinessSource() != pb.NodePoolStatus_KUBERNETES
	if m.site.reach != reachable || unconfirmed {
		return 0
	}
	return max(min(m.asked(), m.ready-max(m.launched-m.asked(), 0)), 0)
}

func (s *scene) growing(m *member) bool { return s.record.GetMembers()[m.name()].GetGrows() }

// awaitsNodes reports whether a member's running operation is a purchase.
func (s *scene) awaitsNodes(m *member) bool { return !m.idle() && s.growing(m) }

// tally is an amount in the target's unit, and the part of it that is not spot.
type tally struct{ amount, onDemand int64 }

func (t *tally) add(amount int64, spot bool) {
	if t.amount += amount; !spot {
		t.onDemand += amount
	}
}

// tally adds up some of each member's nodes.
func (s *scene) tally(nodes func(*member) int64) (total tally) {
	for _, m := range s.members {
		total.add(nodes(m)*m.amount, m.spot)
	}
	return total
}

// cost adds up the price of some of each member's nodes. known is false if one has none.
func (s *scene) cost(nodes func(*member) int64) (total float64, known bool) {
	known = true
	for _, m := range s.members {
		each, priced := s.convert(m.price)
		total, known = total+each*float64(nodes(m)), known && (priced || nodes(m) == 0)
	}
	return total, known
}

// busy reports whether an operation runs on a member that can be reached.
func (s *scene) busy() bool {
	return slices.ContainsFunc(s.members, func(m *member) bool { return m.site.reach == reachable && !m.idle() })
}

// buying reports whether a member that can be reached waits for nodes that it asked for. They
// may outlast the purchase, as when part of it has been given up since.
func (s *scene) buying() bool {
	return slices.ContainsFunc(s.members, func(m *member) bool {
		booting := m.ready < min(m.asked(), m.want) && !s.stuck(m) && !s.failed(m)
		return m.site.reach == reachable && (s.awaitsNodes(m) || booting)
	})
}
