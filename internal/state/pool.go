// Package state is what the store keeps, generated from proto/nodepoold/state.
package state

import (
	"slices"
	"time"
)

// Managed reports whether nodepoold made or adopted the pool.
func (p *Pool) Managed() bool { return p.GetSpec().GetUid() != "" }

// Unfinished reports whether something that was asked has not reached the cloud.
func (p *Pool) Unfinished() bool {
	return !p.GetCurrent().GetCreated() || len(p.GetPending()) > 0 || len(p.GetOthers()) > 0
}

// Natives returns every pool in the cloud that belongs to this one, the current first.
func (p *Pool) Natives() []*Native { return append([]*Native{p.GetCurrent()}, p.GetOthers()...) }

// Native returns the native of a generation, or nil.
func (p *Pool) Native(generation int32) *Native {
	for _, native := range p.Natives() {
		if native.GetGeneration() == generation {
			return native
		}
	}
	return nil
}

// Promote makes another native the current one.
func (p *Pool) Promote(generation int32) {
	next, old := p.Native(generation), p.GetCurrent()
	p.Forget(generation)
	p.Current, p.Others = next, append(p.Others, old)
	p.Pending, p.Observation = nil, nil
}

// Forget drops a native that is not the current one.
func (p *Pool) Forget(generation int32) {
	p.Others = slices.DeleteFunc(p.Others, func(n *Native) bool { return n.GetGeneration() == generation })
}

// Done reports whether the operation has ended.
func (o *Operation) Done() bool { return o.GetMetadata().GetEndTime() != nil }

// Expired reports whether it is time to try the launch again.
func (s *Cluster_SoldOut) Expired() bool { return time.Now().After(s.GetExpireTime().AsTime()) }
