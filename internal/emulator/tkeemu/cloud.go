package tkeemu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

const (
	cloudName = "tke"
	// defaultPoolQuota is AS's default quota of launch configurations. Each
	// pool takes one. The account has it once for each demo cluster.
	defaultPoolQuota = 50
	foreignPoolSize  = 2
)

// Cloud is one Tencent Cloud account in one region.
type Cloud struct {
	world    *sim.World
	services map[string]service

	mu sync.Mutex
	// now is the time of the call being served.
	now      time.Time
	clusters map[string]*cluster
	// pools are oldest first, and groups are those of them that AS still knows.
	pools, groups         []*pool
	byGroupID, byConfigID map[string]*pool
	// changing holds the pools that are off their size, losing a VM or being deleted.
	changing sim.Watchlist[*pool]
	vms      map[string]*vm
	// strays are the VMs that have left their pool and still run.
	strays            []*vm
	poolQuota         int
	created, launched int
}

var _ sim.Cloud = (*Cloud)(nil)

type cluster struct {
	id, name string
	pools    []*pool
	// nativeNodes belong to native node pools, and are neither AS's nor CVM's.
	nativeNodes []string
}

// New returns an account with the world's demo clusters and foreign pools.
func New(w *sim.World) *Cloud {
	c := &Cloud{
		world: w,
		clusters: map[string]*cluster{
			ClusterID:       {id: ClusterID, name: "demo", nativeNodes: []string{"np-1ade4uid-0a2dc"}},
			SecondClusterID: {id: SecondClusterID, name: "second"},
		},
		byGroupID: map[string]*pool{}, byConfigID: map[string]*pool{}, vms: map[string]*vm{},
		poolQuota: w.Clusters * (defaultPoolQuota + w.ForeignPools),
	}
	c.services = c.routes()
	c.now = w.Now().Add(-w.Delay - time.Hour)
	for demo := range w.Clusters {
		id := demoClusterID(demo)
		if id != ClusterID {
			c.clusters[id] = &cluster{id: id, name: sim.DemoName(demo)}
		}
		for i := range w.ForeignPools {
			c.seedPool(id, fmt.Sprintf("foreign-%d", i+1))
		}
	}
	return c
}

func (c *Cloud) seedPool(clusterID, name string) {
	machine, _ := findType("S5.LARGE8")
	os, _ := findImage(ClusterOS, general)
	p := c.newPool(clusterID, name)
	p.setOS(os, false)
	nodes := cmp.Or(c.world.ForeignNodes, foreignPoolSize)
	p.size = size{desired: nodes, max: max(nodes, 10)}
	p.group = groupSettings{VPCID: VPCID, SubnetIDs: SubnetIDs(), MultiZoneSubnetPolicy: "EQUALITY"}.withDefaults()
	p.config = launchSettings{
		InstanceTypes:    []string{machine.name},
		SecurityGroupIDs: []string{SecurityGroupID},
		LoginSettings:    &loginSettings{KeyIDs: []string{LoginKeyID}},
	}.withDefaults()
	places := p.subnets()
	for i := range nodes {
		c.addVM(p, placement{machine: machine, subnet: places[i%len(places)]}, c.now)
	}
	c.addPool(p)
}

// SetPoolQuota sets how many pools the account may have. It starts with room
// for 50 per demo cluster besides the foreign ones.
func (c *Cloud) SetPoolQuota(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.poolQuota = n
}

// Pools returns every pool, oldest first, with the VMs that have come up.
func (c *Cloud) Pools() []sim.Pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUp()
	return each(c.pools, func(p *pool) sim.Pool {
		up := where(p.vms, func(v *vm) bool { return c.reached(v.readyAt) })
		return sim.Pool{Cloud: cloudName, ID: p.id, Name: p.name, Nodes: each(up, func(v *vm) sim.Node {
			return sim.Node{
				ID: v.id, MachineType: v.machine.name, VCPUs: v.machine.cpus, MemoryGiB: float64(v.machine.memory),
				Image: v.image.name(), Zone: v.subnet.zone, Spot: v.spot, Baseline: "BASELINE_1_1",
			}
		})}
	})
}

// Resize sets a pool's desired count, and widens its bounds if it has to.
func (c *Cloud) Resize(id string, n int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUp()
	p, ok := find(c.groups, func(p *pool) bool { return p.id == id })
	if !ok {
		return sim.ErrNoPool
	}
	if r := c.setSize(p, size{min: min(p.size.min, n), desired: n, max: max(p.size.max, n)}); r != nil {
		return errors.New(r.Message)
	}
	c.runGroup(p)
	return nil
}

// Remove makes a pool and its VMs vanish at once.
func (c *Cloud) Remove(id string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUp()
	p, ok := find(c.pools, func(p *pool) bool { return p.id == id })
	if !ok {
		return sim.ErrNoPool
	}
	p.goneAt = c.now
	c.dropGroup(p)
	c.dropPool(p)
	return nil
}

// catchUp does the work that has fallen due since the last call.
func (c *Cloud) catchUp() {
	c.now = c.world.Now()
	c.changing.Sweep(func(p *pool) bool {
		if p.deleting() && c.reached(p.goneAt) {
			c.dropPool(p)
			return true
		}
		c.runGroup(p)
		p.vms = c.withoutGone(p.vms)
		return !p.deleting() && len(p.vms) == p.size.desired && !slices.ContainsFunc(p.vms, (*vm).terminating)
	})
	c.strays = c.withoutGone(c.strays)
}

func (c *Cloud) reached(t time.Time) bool { return !c.now.Before(t) }
