package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience only ends a benchmark that would otherwise hang.
const patience = 5 * time.Minute

func TestMain(m *testing.M) {
	if pool := os.Getenv(bareVariable); pool != "" {
		panic(serveBare(pool))
	}
	m.Run()
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func want[T comparable](b *testing.B, what string, got, want T) {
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

// atMost and atLeast print a measurement beside its target.
func atMost(what string, got, target float64) { verdict(what, got, "at most", target, got <= target) }

func atLeast(what string, got, target float64) { verdict(what, got, "at least", target, got >= target) }

func verdict(what string, got float64, bound string, target float64, met bool) {
	fmt.Printf("  %-6s %s: %.3g (target %s %.3g)\n", map[bool]string{true: "met", false: "MISSED"}[met], what, got, bound, target)
}
