package clusters

import (
	"context"
	"slices"
	"sync"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

const (
	// trustPolls is for how many poll intervals, a minute by default, CanDrain
	// trusts the kubeconfig after Kubernetes had a Node for one of the cluster's
	// VMs. Every read that finds such a Node restarts the period.
	trustPolls = 15
	// joinPolls is how many poll intervals, ten minutes by default, a cluster's
	// first VMs have to join. Until then a right kubeconfig looks like a wrong one.
	joinPolls = 150
)

// CanDrain reports whether the cluster has a kubeconfig that points at the
// right Kubernetes cluster. It is the wrong one if it has a Node for none of
// our running VMs. That matters because a VM with no Node counts as drained.
// While no VM runs there is nothing to compare, and the kubeconfig is assumed
// to be right.
func (c *Cluster) CanDrain(ctx context.Context) (bool, error) {
	if c.Kube == nil {
		return false, nil
	}
	poll := c.Account.pollInterval
	if c.evidence.knownWithin(trustPolls * poll) {
		return true, nil
	}
	listing, err := c.List(ctx, time.Now().Add(-poll))
	if err == nil && !listing.running && c.evidence.ranSince(listing.At) {
		listing, err = c.List(ctx, time.Now())
	}
	if err != nil {
		return false, err
	}
	if !listing.running {
		return true, nil
	}
	nodes, err := c.Kube.Nodes(ctx)
	if err != nil {
		return false, err
	}
	return c.hasKnownVM(ctx, nodes, listing.all())
}

// hasKnownVM reports whether Kubernetes has a Node for any of the pools' VMs,
// and if so records that in c.evidence.
func (c *Cluster) hasKnownVM(ctx context.Context, nodes KubeNodes, pools []*adapters.Pool) (bool, error) {
	for _, pool := range pools {
		known := false
		if len(pool.Groups) > 0 {
			total, _ := nodes.InGroups(pool.Groups)
			known = total > 0
		} else if pool.Existing > 0 {
			vms, err := c.vmsOf(ctx, pool)
			if err != nil {
				return false, err
			}
			known = slices.ContainsFunc(vms, nodes.Knows)
		}
		if known {
			c.evidence.noteKnown()
			return true, nil
		}
	}
	return false, nil
}

// anyRunning reports whether any of the pools has a running VM. The pools must
// be as the adapter returned them, before withReadiness. A VM that the cloud
// finds unhealthy counts too, as it may still have pods.
func anyRunning(pools []*adapters.Pool) bool {
	return slices.ContainsFunc(pools, func(pool *adapters.Pool) bool {
		return pool.Ready > 0 || slices.ContainsFunc(pool.Members, func(m adapters.Member) bool { return m.State == pb.Node_NOT_READY })
	})
}

// evidence is what reads have shown of whether a kubeconfig is the right one.
type evidence struct {
	mu sync.Mutex
	// known is when Kubernetes last had a Node for one of the VMs, and ran is when
	// a VM was last seen running.
	known, ran time.Time
	// surveyed says that all the cluster's pools have been looked at once.
	surveyed bool
	// idle says that no VM was running at the last such look.
	idle bool
	// wrongFrom is the time from which the kubeconfig counts as wrong, because
	// VMs run and Kubernetes knows none of them. It is zero if that has not been
	// seen since the cluster was last idle.
	wrongFrom time.Time
}

func (e *evidence) noteKnown() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.known = time.Now()
}

func (e *evidence) noteRunning() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ran = time.Now()
}

// noteIdle records that no VM runs in the whole cluster.
func (e *evidence) noteIdle() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.surveyed, e.idle, e.wrongFrom = true, true, time.Time{}
}

// noteUnknown records that VMs run, and Kubernetes knows none of them. They get
// time to join if they may be the cluster's first: we saw it idle before, or
// Kubernetes has no Node at all.
func (e *evidence) noteUnknown(noNodes bool, timeToJoin time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.wrongFrom.IsZero() {
		if e.wrongFrom = time.Now(); e.idle || noNodes {
			e.wrongFrom = e.wrongFrom.Add(timeToJoin)
		}
	}
	e.surveyed, e.idle = true, false
}

func (e *evidence) knownWithin(d time.Duration) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.known.IsZero() && time.Since(e.known) < d
}

func (e *evidence) ranSince(t time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.ran.Before(t)
}

// lacking reports whether nothing is known yet of the cluster as a whole.
func (e *evidence) lacking() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.surveyed && e.known.IsZero()
}

// wrong reports whether readiness should ignore Kubernetes and use the cloud's
// count. That never happens once Kubernetes has known one of the VMs: VMs that
// fail to join later, as with a broken image, must not be counted as ready.
func (e *evidence) wrong() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.known.IsZero() && !e.wrongFrom.IsZero() && !time.Now().Before(e.wrongFrom)
}
