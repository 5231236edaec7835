package bench

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/adapters/providers"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/store/pgtest"
)

// BenchmarkCreates makes 500 pools at once in five clusters of each cloud, with
// every rate limit and interval at its default.
func BenchmarkCreates(b *testing.B) {
	b.Run("SQLite", func(b *testing.B) { createAll(b, sqlite(b)) })
	b.Run("PostgreSQL", func(b *testing.B) { createAll(b, "--database-url="+pgtest.Start(b).Durable().Database()) })
}

func createAll(b *testing.B, database string) {
	const pools, delay = 500, 2 * time.Second
	c := emulate(b, fmt.Sprint("--clusters 5 --latency 50ms --delay ", delay))
	c.defaultLimits()
	s, clusters, spec := c.serve(database), c.config.GetClusters(), readmePool(b)
	time.Sleep(10 * time.Second) // the catalogs load
	c.takeCalls()

	began, cpu := time.Now(), s.cpu()
	each(b, pools, pools, func(i int) error {
		return s.finish(s.CreateNodePool(b.Context(), &pb.CreateNodePoolRequest{
			Parent: "clusters/" + clusters[i%len(clusters)].GetName(), NodePoolId: fmt.Sprint("pool-", i), NodePool: spec,
		}))
	})
	took, calls, made := time.Since(began), c.takeCalls(), c.pools()
	want(b, "pools in the clouds", len(made), pools)
	for _, pool := range made {
		want(b, "nodes of "+pool.Name, len(pool.Nodes), 3)
	}

	limits := map[string]adapters.Account{}
	for _, cluster := range clusters {
		provider, err := providers.Descriptors.Of(cluster)
		if err != nil {
			b.Fatal(err)
		}
		limits[provider.Name] = provider.Account(cluster)
	}
	var floor time.Duration
	for _, cloud := range slices.Sorted(maps.Keys(limits)) {
		limit, its := limits[cloud], slices.DeleteFunc(slices.Clone(calls), func(call sim.Call) bool { return call.Cloud != cloud })
		writes := slices.DeleteFunc(slices.Clone(its), func(call sim.Call) bool { return !call.Write })
		// No client could do with less than the writes alone, and then the last node's boot.
		floor = max(floor, time.Duration(float64(len(writes)-limit.Burst)/limit.RequestsPerSecond*float64(time.Second))+delay)
		figure("%s: %d writes and %d reads, the last write after %.0f s", cloud, len(writes), len(its)-len(writes), writes[len(writes)-1].Time.Sub(began).Seconds())
		atMost(b, cloud+", calls in the busiest second", busiest(its, time.Second), limit.RequestsPerSecond+float64(limit.Burst))
		atMost(b, cloud+", calls in the busiest ten", busiest(its, 10*time.Second), 10*limit.RequestsPerSecond+float64(limit.Burst))
	}
	figure("all succeeded in %.1f s, against a floor of %.1f s; %.0f s of CPU, peak %.0f MB", took.Seconds(), floor.Seconds(), (s.cpu() - cpu).Seconds(), s.memory.sample())
	atMost(b, "times the floor", float64(took)/float64(floor), 1.25)
}

// busiest returns the most calls that reached a cloud in any window of that length.
func busiest(calls []sim.Call, window time.Duration) (most float64) {
	slices.SortFunc(calls, func(a, b sim.Call) int { return a.Time.Compare(b.Time) })
	first := 0
	for last, call := range calls {
		for call.Time.Sub(calls[first].Time) >= window {
			first++
		}
		most = max(most, float64(last-first+1))
	}
	return most
}
