package gkeemu

import (
	"fmt"
	"time"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// budgetWait is how long GKE waits for a disruption budget before it ends the VM
// anyway. It does not shrink with the world's delay.
const budgetWait = time.Hour

// join brings a VM up, as a Node of its cluster.
func (c *Cloud) join(g *group, vm *instance) {
	vm.booted = true
	c.w.VMs.Join(sim.VM{
		Cloud: cloudName, Cluster: g.pool.cluster.demo, Pool: g.pool.id(), ID: vm.name, NodeName: vm.name,
		ProviderID: "gce://" + ProjectID + "/" + g.zone + "/" + vm.name,
		IP:         fmt.Sprintf("10.%d.%d.%d", 128+vm.id>>16&127, vm.id>>8&255, vm.id&255),
	})
}

// end records that a VM is gone.
func (c *Cloud) end(vm *instance) {
	if !vm.leaving {
		vm.leaving, vm.cause = true, c.cause
	}
	c.w.VMs.End(cloudName, vm.name, vm.cause)
}

// evict evicts the pods that their budgets let go, and reports whether none is left.
func (c *Cloud) evict(vms []*instance) bool {
	var ids []string
	for _, vm := range vms {
		if vm.booted {
			ids = append(ids, vm.name)
		}
	}
	return len(ids) == 0 || c.w.VMs.Drain(cloudName, ids...)
}

// drain holds an operation up until the VMs are empty, or GKE has waited enough.
func (c *Cloud) drain(op *operation, vms []*instance, then func()) {
	c.drainEach(op, func() []*instance { return vms }, then)
}

// drainEach is drain for VMs that others may join meanwhile.
func (c *Cloud) drainEach(op *operation, vms func() []*instance, then func()) {
	patience := budgetWait
	if timeout := op.pool.spec.NodeDrainConfig.GetPdbTimeoutDuration(); timeout != nil {
		patience = timeout.AsDuration()
	}
	deadline := c.now.Add(patience)
	var try func()
	try = func() {
		if c.evict(vms()) || !c.now.Before(deadline) {
			then()
			return
		}
		// The pods cannot change while the cloud catches up with the clock, so the
		// next try comes after that.
		next := c.w.Now().Add(max(c.brief()/4, time.Millisecond))
		op.after(min(next.Sub(op.due), deadline.Sub(op.due)), try)
	}
	try()
}
