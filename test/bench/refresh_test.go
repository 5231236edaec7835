package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// BenchmarkRefresh makes 1,000 fresh reads of one pool at once, on each cloud. The
// cloud's own log must show a whole read of the pool within each caller's call.
func BenchmarkRefresh(b *testing.B) {
	const readers = 1000
	c := emulate(b, "--foreign-pools 1 --latency 50ms")
	c.defaultLimits()
	c.config.SyncInterval = durationpb.New(time.Hour)
	s := c.serve(sqlite(b))
	pools, _ := s.list(true)
	time.Sleep(5 * time.Second) // the catalogs load
	for _, pool := range pools {
		refresh := func() error {
			_, err := s.GetNodePool(b.Context(), &pb.GetNodePoolRequest{Name: pool.GetName(), Refresh: true})
			return err
		}
		c.takeCalls()
		must(b, refresh())
		oneRead := c.takeCalls()

		var asked, answered [readers]time.Time
		took := timed(func() {
			each(b, readers, readers, func(i int) error {
				asked[i] = time.Now()
				defer func() { answered[i] = time.Now() }()
				return refresh()
			})
		})
		calls := c.takeCalls()
		for i := range readers {
			if !slices.ContainsFunc(calls, func(call sim.Call) bool {
				return call.Action == oneRead[0].Action && call.Time.After(asked[i]) && call.Time.Before(answered[i])
			}) {
				must(b, fmt.Errorf("%s: reader %d got an answer that was fetched before it asked", pool.GetName(), i))
			}
		}
		figure("%s: %d cloud calls in %.2f s, where one read takes %d; no answer was older than its call", calls[0].Cloud, len(calls), took.Seconds(), len(oneRead))
	}
}
