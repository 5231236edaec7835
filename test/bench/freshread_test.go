package bench

import (
	"strings"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// BenchmarkFreshRead has OpenTofu and the service, both managing the same 1,000
// GKE pools, find the ones that were resized behind their backs.
func BenchmarkFreshRead(b *testing.B) {
	const pools, perRound, rounds = 1000, 10, 5
	c := emulate(b, "--clouds gke --clusters 100 --foreign-pools 10 --latency 50ms --delay 0s")
	database, inCloud := sqlite(b), c.pools()
	adoptAll(c.serve(database))
	peer := newTofu(c, 10)
	c.defaultLimits()

	drifted := 0
	drift := func() {
		for _, pool := range inCloud[drifted : drifted+perRound] {
			c.resize(pool, 6)
		}
		drifted += perRound
		c.takeCalls()
	}
	read := func(s *server) {
		all, unreachable := s.list(true)
		found := 0
		for _, pool := range all {
			found += min(len(pool.GetStatus().GetDrift()), 1)
		}
		want(b, "pools, unreachable clusters and pools with drift", [3]int{len(all), unreachable, found}, [3]int{pools, 0, drifted})
	}

	drift()
	var out string
	var peerMemory float64
	peerTime := timed(func() { out, peerMemory = peer.run("plan", "-refresh-only") })
	peerCalls := len(c.takeCalls())
	want(b, "pools whose count OpenTofu saw change", strings.Count(out, "= 1 -> 2"), drifted)
	figure("OpenTofu: %.1f s, %d calls, %.0f MB", peerTime.Seconds(), peerCalls, peerMemory)

	var cold, running []time.Duration
	var memory float64
	calls, coldCalls := 0, 0
	for range rounds {
		drift()
		s := c.serve(database)
		read(s)
		cold = append(cold, time.Since(s.started))
		time.Sleep(2 * time.Second) // the catalogs load, and the rate limit's burst refills
		coldCalls = max(coldCalls, len(c.takeCalls()))
		for range 2 {
			drift()
			running = append(running, timed(func() { read(s) }))
			calls = max(calls, len(c.takeCalls()))
			time.Sleep(2 * time.Second)
		}
		memory = max(memory, s.memory.sample())
		s.stop()
	}
	figure("nodepoold: %.2f s, %d calls, %.0f MB", median(running).Seconds(), calls, memory)
	figure("nodepoold from a cold start, with its own first sync and catalogs: %.2f s, %d calls", median(cold).Seconds(), coldCalls)
	atLeast(b, "times faster", float64(peerTime)/float64(median(running)), 30)
	atLeast(b, "times faster from a cold start", float64(peerTime)/float64(median(cold)), 20)
	atMost(b, "share of its memory", memory/peerMemory, 1.0/3)
	atMost(b, "share of its calls", float64(calls)/float64(peerCalls), 1.0/5)
}

// adoptAll has a service adopt every pool, and stops it.
func adoptAll(s *server) {
	pools, _ := s.list(true)
	each(s.b, len(pools), 64, func(i int) error {
		return s.finish(s.AdoptNodePool(s.b.Context(), &pb.AdoptNodePoolRequest{Name: pools[i].GetName()}))
	})
	s.stop()
}
