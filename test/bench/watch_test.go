package bench

import (
	"runtime"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// BenchmarkWatch times changes to 1,000 watchers, each on its own connection. The
// clock starts just before the inventory learns of a change: when its last call
// reaches the cloud.
func BenchmarkWatch(b *testing.B) {
	const watchers, changes = 1000, 50
	c := emulate(b, "--clouds gke --foreign-pools 10 --delay 0s")
	c.config.SyncInterval = durationpb.New(time.Hour) // each change is learnt when it is timed
	s, pool := c.serve(sqlite(b)), c.pools()[0]
	s.awaitSync(b.Context())

	streams := make([]grpc.ServerStreamingClient[pb.WatchNodePoolsResponse], watchers)
	for i := range streams {
		var err error
		streams[i], err = pb.NewNodePoolServiceClient(s.dial()).WatchNodePools(b.Context(), &pb.WatchNodePoolsRequest{Parent: everywhere})
		must(b, err)
		must(b, until(streams[i], func(e *pb.WatchNodePoolsResponse) bool { return e.GetType() == pb.WatchNodePoolsResponse_CURRENT }))
	}
	var delays []time.Duration
	for change := range changes {
		size := 4 + change
		c.resize(pool, size)
		seen := make(chan time.Time, watchers)
		for _, stream := range streams {
			go func() {
				if err := until(stream, func(e *pb.WatchNodePoolsResponse) bool {
					return int(e.GetNodePool().GetStatus().GetTargetNodes()) == size
				}); err != nil {
					b.Error(err)
				}
				seen <- time.Now()
			}()
		}
		// The watchers stand for other machines, so their garbage is collected off the clock.
		runtime.GC()
		time.Sleep(200 * time.Millisecond)
		_, err := s.GetNodePool(b.Context(), &pb.GetNodePoolRequest{Name: "clusters/gke-demo/nodePools/" + pool.Name, Refresh: true})
		must(b, err)
		var arrivals [watchers]time.Time
		for i := range arrivals {
			arrivals[i] = <-seen
		}
		calls := c.takeCalls()
		for _, at := range arrivals {
			delays = append(delays, at.Sub(calls[len(calls)-1].Time))
		}
	}
	figure("%d deliveries: median %.0f ms, most %.0f ms; peak %.0f MB", len(delays), ms(median(delays)), ms(percentile(delays, 100)), s.memory.sample())
	atMost(b, "p99 in ms", ms(percentile(delays, 99)), 100)
}

func until(stream grpc.ServerStreamingClient[pb.WatchNodePoolsResponse], wanted func(*pb.WatchNodePoolsResponse) bool) error {
	for {
		if event, err := stream.Recv(); err != nil || wanted(event) {
			return err
		}
	}
}
