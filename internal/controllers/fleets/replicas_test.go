package fleets_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestTwoControllersBuyOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		ctx, stop := context.WithCancel(r.t.Context())
		var second sync.WaitGroup
		second.Go(func() { r.Daemon.Service.Fleets.Run(ctx) })
		defer second.Wait()
		defer stop()

		r.watch()
		r.do(r.create(`{"strategy":"SPREAD","template":{"shape":{"vcpus":4,"memoryGib":16}},"target":{"unit":"NODES","amount":4}}`))
		r.do(r.update("target.amount", `{"target":{"amount":8}}`))
		r.pass(15 * poll)
		want(r, "pools, VMs, and VMs ended", [3]int{len(r.Emulator.Pools()), len(r.vms("")), len(r.Emulator.Ends())}, [3]int{4, 8, 0})
	})
}

func TestACommandFromAnOldViewOfTheFleetIsNotStored(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(inOrder("gke")))
		// The controller is held while it reads the member that it is about to grow.
		held, release := make(chan struct{}), make(chan struct{})
		var once atomic.Bool
		r.Emulator.Intercept(func(call sim.Call, _ func()) (drop bool) {
			if call.Action == "GetNodePool" && !once.Swap(true) {
				close(held)
				<-release
			}
			return false
		})
		r.watch()
		r.Begin(r.update("target", target(64)))
		<-held
		back := r.Begin(r.update("target", target(16)))
		close(release)
		r.must(r.finish(back))
		r.rests(16)
		want(r, "the most vCPUs", r.most, 16)
	})
}
