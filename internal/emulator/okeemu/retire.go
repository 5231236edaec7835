package okeemu

import (
	"net/http"
	"slices"
	"time"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// drainPolicy is a node pool's eviction settings. With no grace period, as in
// every instance pool, nothing is drained.
type drainPolicy struct {
	grace time.Duration
	force bool
}

// drain is OKE's wait for one node's pods.
type drain struct {
	work     *work
	deadline time.Time
}

// report tells the world that a VM has booted or ended, once it has.
func (c *Cloud) report(v *vm) {
	switch {
	case c.reached(v.goneAt):
		c.end(v)
	case c.reached(v.readyAt) && !v.joined:
		v.joined = true
		// OKE names a Node after its private address.
		c.world.VMs.Join(sim.VM{Cloud: cloudName, Cluster: v.joins.demo, Pool: v.group.id, ID: v.id, NodeName: v.ip, ProviderID: v.id, IP: v.ip})
	}
}

func (c *Cloud) end(v *vm) {
	if v.joined {
		v.joined = false
		c.world.VMs.End(cloudName, v.id, v.cause)
	}
}

// retire drains and terminates a VM under the policy of w, or else the group's.
func (c *Cloud) retire(g *group, v *vm, w *work) {
	v.leaving = true
	if v.id == "" {
		g.vms = slices.DeleteFunc(g.vms, func(other *vm) bool { return other == v })
		return
	}
	if w == nil {
		w = &work{drain: g.drain, cause: g.cause}
	}
	// A VM that was already draining ends for the earlier request, unless w cuts its drain short.
	if v.draining == nil || w.drain.grace == 0 || w.drain.force {
		v.cause = w.cause
	}
	if v.draining != nil {
		v.draining.work.draining--
	}
	if !v.joined { // A VM that is told to go while it boots never gets pods.
		v.readyAt = time.Time{}
	}
	w.draining++
	v.problem, v.problemAt = nil, time.Time{}
	v.draining = &drain{work: w, deadline: c.now.Add(w.drain.grace)}
	c.evict(v)
}

// evict tries to empty a node. One that is empty is terminated. One that is not
// is tried again until the grace period ends, and then goes only by force.
func (c *Cloud) evict(v *vm) {
	w, deadline := v.draining.work, v.draining.deadline
	free := w.drain.grace == 0 || ((!v.joined || c.world.VMs.Drain(cloudName, v.id)) && !v.undrainable)
	if !free && !c.reached(deadline) {
		// From the world's time, so that a jump of the clock costs one attempt.
		if v.retryAt = c.world.Now().Add(max(c.world.Delay/2, minRetryInterval)); v.retryAt.After(deadline) {
			v.retryAt = deadline
		}
		return
	}
	w.draining--
	v.draining, v.retryAt = nil, time.Time{}
	if free || w.drain.force {
		v.goneAt = c.after(toTerminate)
		w.await(v.goneAt)
		return
	}
	v.problem = fail(http.StatusConflict, "PodEvictionFailureError", "Pods on node %s could not be evicted within the eviction grace period.", v.name)
	v.problemAt = c.now
	w.fail(v.problemAt, v.problem)
}

// dissolve retires every VM, as part of w.
func (c *Cloud) dissolve(g *group, w *work) {
	g.size = 0
	for _, v := range where(g.vms, func(v *vm) bool { return v.draining != nil || v.staying() }) {
		c.retire(g, v, w)
	}
	g.deletion = w
	c.reconcile(g, w)
}

// finishDeletion has the group go with its last VM, unless a drain has failed.
func (c *Cloud) finishDeletion(g *group) {
	w := g.deletion
	if w == nil || w.draining > 0 {
		return
	}
	g.deletion = nil
	for _, v := range g.vms {
		w.await(v.goneAt)
	}
	if !slices.ContainsFunc(g.vms, (*vm).stuck) {
		g.deletedAt, c.dissolved = w.finished, append(c.dissolved, g)
	}
}
