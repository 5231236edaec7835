package bench

import (
	"net/http"
	"testing"
	"time"
)

// BenchmarkIdle starts the service on four clusters of ten pools, one cloud down
// at first, and leaves it alone.
func BenchmarkIdle(b *testing.B) {
	c := emulate(b, "--foreign-pools 10")
	c.defaultLimits()
	c.control(http.MethodPost, "/faults", `{"cloud":"tke","kind":"hang"}`)
	var starts []time.Duration
	for range 5 {
		s := c.serve(sqlite(b))
		s.list(false)
		starts = append(starts, time.Since(s.started))
		s.stop()
	}
	atMost(b, "ms to the first answer, with a cloud hanging", ms(median(starts)), 1000)

	c.control(http.MethodDelete, "/faults", "")
	s := c.serve(sqlite(b))
	s.awaitSync(b.Context())
	var resident []float64
	cpu := s.cpu()
	const seconds = 90
	for range seconds {
		time.Sleep(time.Second)
		resident = append(resident, anonymous(s.cmd.Process.Pid))
	}
	figure("peak %.0f MB, and %.1f%% of a core", s.memory.sample(), 100*(s.cpu()-cpu).Seconds()/seconds)
	atMost(b, "most MB while idle", percentile(resident[seconds/9:], 100), 60)
}
