package tkeemu

import (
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
	// pool takes one.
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
	pools    []*pool
	// strays are the VMs that have left their pool and still run.
	strays    []*vm
	poolQuota int
	launched  int
}

var _ sim.Cloud = (*Cloud)(nil)

type cluster struct {
	id, name string
	// nativeNodes belong to native node pools, and are neither AS's nor CVM's.
	nativeNodes []string
}

// New returns an account with two clusters and the world's foreign pools.
func New(w *sim.World) *Cloud {
	c := &Cloud{
		world: w,
		clusters: map[string]*cluster{
			ClusterID:       {id: ClusterID, name: "demo", nativeNodes: []string{"np-1ade4uid-0a2dc"}},
			SecondClusterID: {id: SecondClusterID, name: "second"},
		},
		poolQuota: defaultPoolQuota + w.ForeignPools,
	}
	c.services = c.routes()
	c.now = w.Now().Add(-w.Delay - time.Hour)
	for i := range w.ForeignPools {
		c.seedPool(fmt.Sprintf("foreign-%d", i+1))
	}
	return c
}

func (c *Cloud) seedPool(name string) {
	machine, _ := findType("S5.LARGE8")
	os, _ := findImage(ClusterOS, general)
	p := c.newPool(ClusterID, name)
	p.setOS(os, false)
	p.size = size{desired: foreignPoolSize, max: 10}
	p.group = groupSettings{VPCID: VPCID, SubnetIDs: SubnetIDs(), MultiZoneSubnetPolicy: "EQUALITY"}.withDefaults()
	p.config = launchSettings{
		InstanceTypes:    []string{machine.name},
		SecurityGroupIDs: []string{SecurityGroupID},
		LoginSettings:    &loginSettings{KeyIDs: []string{LoginKeyID}},
	}.withDefaults()
	for _, s := range subnets[:foreignPoolSize] {
		c.addVM(p, placement{machine: machine, subnet: s}, c.now)
	}
	c.pools = append(c.pools, p)
}

// SetPoolQuota sets how many pools the account may have. It starts with room
// for 50 besides the foreign ones.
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
	p, ok := find(c.groups(), func(p *pool) bool { return p.id == id })
	if !ok {
		return sim.ErrNoPool
	}
	if r := c.setSize(p, size{min: min(p.size.min, n), desired: n, max: max(p.size.max, n)}); r != nil {
		return errors.New(r.Message)
	}
	c.runGroups()
	return nil
}

// Remove makes a pool and its VMs vanish at once.
func (c *Cloud) Remove(id string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUp()
	i := slices.IndexFunc(c.pools, func(p *pool) bool { return p.id == id })
	if i < 0 {
		return sim.ErrNoPool
	}
	c.pools = slices.Delete(c.pools, i, i+1)
	return nil
}

// catchUp does the work that has fallen due since the last call.
func (c *Cloud) catchUp() {
	c.now = c.world.Now()
	c.runGroups()
	c.pools = slices.DeleteFunc(c.pools, func(p *pool) bool { return p.deleting() && c.reached(p.goneAt) })
	gone := func(v *vm) bool { return v.terminating() && c.reached(v.goneAt) }
	for _, p := range c.pools {
		p.vms = slices.DeleteFunc(p.vms, gone)
	}
	c.strays = slices.DeleteFunc(c.strays, gone)
}

func (c *Cloud) reached(t time.Time) bool { return !c.now.Before(t) }

// groups returns the pools that AS still knows.
func (c *Cloud) groups() []*pool {
	return where(c.pools, func(p *pool) bool { return !p.deleting() })
}

func (c *Cloud) allVMs() []*vm {
	return append(vmsOf(c.pools), c.strays...)
}

func vmsOf(pools []*pool) []*vm {
	return slices.Concat(each(pools, func(p *pool) []*vm { return p.vms })...)
}
