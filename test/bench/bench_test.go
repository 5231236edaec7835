package bench

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience only ends a benchmark that would otherwise hang.
const patience = 15 * time.Minute

func TestMain(m *testing.M) {
	if pool := os.Getenv(bareVariable); pool != "" {
		panic(serveBare(pool))
	}
	m.Run()
}

func must(b testing.TB, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func want[T comparable](b testing.TB, what string, got, want T) {
	b.Helper()
	if got != want {
		b.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// each calls fn for 0 to n-1, with that many at once.
func each(b *testing.B, n, atOnce int, fn func(i int) error) {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range n {
		group.Go(func() error { return fn(i) })
	}
	must(b, group.Wait())
}

func timed(fn func()) time.Duration {
	began := time.Now()
	fn()
	return time.Since(began)
}

func percentile[T cmp.Ordered](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*percent/100]
}

func median[T cmp.Ordered](values []T) T { return percentile(values, 50) }

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// figure prints a measurement.
func figure(format string, args ...any) { fmt.Printf("    "+format+"\n", args...) }

// atMost and atLeast print a measurement beside its target. A miss fails the
// benchmark, which goes on to its other figures.
func atMost(b testing.TB, what string, got, target float64) {
	b.Helper()
	verdict(b, what, got, "at most", target, got <= target)
}

func atLeast(b testing.TB, what string, got, target float64) {
	b.Helper()
	verdict(b, what, got, "at least", target, got >= target)
}

func verdict(b testing.TB, what string, got float64, bound string, target float64, met bool) {
	b.Helper()
	line := fmt.Sprintf("%s: %.4g (target %s %.4g)", what, got, bound, target)
	// Zero and infinity come only from a measurement that found nothing.
	if !met || got == 0 || math.IsInf(got, 0) {
		b.Errorf("MISSED %s", line)
		return
	}
	fmt.Println("  met    " + line)
}
