package tke_test

import (
	"sync/atomic"
	"testing"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// The first create of a protected pool gets no answer, and reaches TKE long after its retry.
func TestDuplicateThatWeProtectedGoesWithoutAPerson(t *testing.T) {
	for name, meanwhile := range map[string]func(scene){
		"while the pool is protected":     func(scene) {},
		"after the protection was lifted": func(s scene) { s.Do(s.UpdateRequest("p", "deletionProtection", `{}`)) },
	} {
		t.Run(name, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				s := stage(t, false)
				var late atomic.Pointer[func()]
				s.Emulator.Intercept(func(call sim.Call, apply func()) (drop bool) {
					return call.Action == "CreateClusterNodePool" && late.CompareAndSwap(nil, &apply)
				})
				s.Do(s.CreateRequest("p", plain, `{"deletionProtection":true}`))
				meanwhile(s)
				(*late.Load())()
				s.Emulator.Advance(3 * adaptertest.Delay)
				equal(s.Harness, "the pools before a sync", len(s.CloudPools()), 2)

				protected := s.Live("p").GetDeletionProtection()
				s.ok(s.Sync())
				s.Eventually("the sync's operation to end", func() bool { return !s.Get("p").GetReconciling() })
				equal(s.Harness, "the pools", len(s.CloudPools()), 1)
				equal(s.Harness, "the VMs that ended", s.ended(), nil)
				equal(s.Harness, "the protection of the pool that serves", s.Live("p").GetDeletionProtection(), protected)
			})
		})
	}
}

func TestDuplicateThatAPersonProtectedStays(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		s.ok(s.cloud.Protect(s.createTwice(), true))
		s.ok(s.Sync())
		s.Eventually("any operation to end", func() bool { return !s.Get("p").GetReconciling() })
		equal(s.Harness, "the pools", len(s.CloudPools()), 2)
	})
}
