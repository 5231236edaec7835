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
	const rounds = 5
	var peaks, memory, first, sync, page []float64
	for range rounds {
		small, large := measureFleet(b, 5), measureFleet(b, 50)
		peaks, memory = append(peaks, large.memory), append(memory, large.memory/small.memory)
		first = append(first, float64(large.first)/float64(small.first))
		sync = append(sync, float64(large.sync)/float64(small.sync))
		page = append(page, float64(large.page)/float64(small.page))
	}
	atMost("peak MB with 10,000 pools", slices.Max(peaks), 300)
	atMost("times the memory", median(memory), 12)
	atMost("times the first sync", median(first), 12)
	atMost("times a later sync", median(sync), 12)
	atMost("times a page", median(page), 2)
}

type fleetFigures struct {
	first, sync, page time.Duration
	memory            float64
}

func measureFleet(b *testing.B, clustersPerCloud int) (f fleetFigures) {
	c := emulate(b, fmt.Sprintf("--clusters %d --foreign-pools 50 --foreign-nodes 10", clustersPerCloud))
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
	for range 5 {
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
	for req := (&pb.ListNodePoolsRequest{Parent: everywhere}); len(pages) < 500; {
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
	want(b, "pools and ready nodes", [2]int{pools, nodes}, [2]int{200 * clustersPerCloud, 2000 * clustersPerCloud})
	f.sync, f.page, f.memory = median(syncs), median(pages), s.memory("VmHWM")
	figure("%d pools, %d nodes: first sync %.1f s, later ones %.2f s and %d calls, a page of 100 %.2f ms, peak %.0f MB",
		pools, nodes, f.first.Seconds(), f.sync.Seconds(), calls, ms(f.page), f.memory)
	return f
}
