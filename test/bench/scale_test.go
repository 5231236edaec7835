package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// BenchmarkScale sets 10,000 pools beside 1,000, spread over the four clouds at
// 50 pools a cluster and 10 nodes a pool. The two take turns, since the small
// fleet's sync is too short for one sample to say much.
func BenchmarkScale(b *testing.B) {
	const rounds, syncs = 5, 5
	var peaks, memory, first, sync, page []float64
	for range rounds {
		small, large := measureFleet(b, 5, 50, syncs), measureFleet(b, 50, 50, syncs)
		peaks, memory = append(peaks, large.memory), append(memory, large.memory/small.memory)
		first = append(first, float64(large.first)/float64(small.first))
		sync = append(sync, float64(large.sync)/float64(small.sync))
		page = append(page, float64(large.page)/float64(small.page))
	}
	atMost(b, "peak MB with 10,000 pools", slices.Max(peaks), 300)
	atMost(b, "times the memory", median(memory), 12)
	atMost(b, "times the first sync", median(first), 12)
	atMost(b, "times a later sync", median(sync), 12)
	atMost(b, "times a page", median(page), 2)
}

// BenchmarkLargeScale sets 100,000 pools beside 10,000. They have 100 pools a
// cluster, since an emulator has room for 250 clusters. Later syncs are not timed: a
// list with refresh, which starts them, waits only 30 s.
func BenchmarkLargeScale(b *testing.B) {
	var first, page, memory []float64
	for range 3 {
		small := measureFleet(b, 25, 100, 0)
		first, page, memory = append(first, float64(small.first)), append(page, float64(small.page)), append(memory, small.memory)
	}
	large := measureFleet(b, 250, 100, 0)
	atMost(b, "times the memory", large.memory/median(memory), 12)
	atMost(b, "times the first sync", float64(large.first)/median(first), 12)
	atMost(b, "times a page", float64(large.page)/median(page), 12)
}

type fleetFigures struct {
	first, sync, page time.Duration
	memory            float64
}

func measureFleet(b *testing.B, clustersPerCloud, poolsPerCluster, laterSyncs int) (f fleetFigures) {
	c := emulate(b, fmt.Sprintf("--clusters %d --foreign-pools %d --foreign-nodes 10", clustersPerCloud, poolsPerCluster))
	defer c.stop()
	// Only the syncs that are timed run, and no rate limit hides our own time.
	c.config.SyncInterval = durationpb.New(time.Hour)
	for _, cluster := range c.config.GetClusters() {
		cluster.RateLimit.RequestsPerSecond = 1e6
	}
	s := c.serve(sqlite(b))
	defer s.stop()
	began := time.Now()
	s.awaitSync(b.Context())
	f.first = time.Since(began)

	var syncs []time.Duration
	var calls int
	for range laterSyncs {
		c.takeCalls()
		syncs = append(syncs, timed(func() {
			reply, err := s.ListNodePools(b.Context(), &pb.ListNodePoolsRequest{Parent: everywhere, PageSize: 1, Refresh: true})
			must(b, err)
			want(b, "unreachable clusters", len(reply.GetUnreachable()), 0)
		}))
		calls = len(c.takeCalls())
	}

	var pages []time.Duration
	pools, nodes := 0, 0
	for req := (&pb.ListNodePoolsRequest{Parent: everywhere}); len(pages) < 500 || req.GetPageToken() != ""; {
		var reply *pb.ListNodePoolsResponse
		var err error
		pages = append(pages, timed(func() { reply, err = s.ListNodePools(b.Context(), req) }))
		must(b, err)
		if req.GetPageToken() == "" {
			pools, nodes = 0, 0
		}
		for _, pool := range reply.GetNodePools() {
			pools, nodes = pools+1, nodes+int(pool.GetStatus().GetReadyNodes())
		}
		req.PageToken = reply.GetNextPageToken()
	}
	all := len(c.config.GetClusters()) * poolsPerCluster
	want(b, "pools and ready nodes", [2]int{pools, nodes}, [2]int{all, 10 * all})
	f.page, f.memory = median(pages), s.memory.sample()
	figure("%d pools, %d nodes: first sync %.1f s, a page of 100 %.2f ms, peak %.0f MB", pools, nodes, f.first.Seconds(), ms(f.page), f.memory)
	if laterSyncs > 0 {
		f.sync = median(syncs)
		figure("a later sync: %.2f s and %d calls", f.sync.Seconds(), calls)
	}
	return f
}
