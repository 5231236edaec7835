package proof

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

var (
	long = flag.Bool("long", false, "run the whole crash matrix and the long chaos run")
	seed = flag.Uint64("seed", 1, "chooses the sample of the crash matrix, and the changes and faults of the chaos run")
)

const (
	// patience only ends a test that would otherwise hang. It outlasts the rescue
	// of a dead replica's jobs several times over.
	patience     = 6 * time.Minute
	pollInterval = 200 * time.Millisecond
	small        = adaptertest.Small
)

var providers = configpb.ProviderNames()

// scratch holds the binary, which all tests share.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "proof"); err != nil {
		panic(err)
	}
	adaptertest.Main(m)
	if err := os.RemoveAll(scratch); err != nil {
		panic(err)
	}
}

// random returns one of the seed's streams.
func random(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

func oneOf[T any](r *rand.Rand, all ...T) T { return all[r.IntN(len(all))] }

// unhurried keeps an in-process service from spending a core on polling.
func unhurried(c *configpb.Config) { c.PollInterval = durationpb.New(pollInterval) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform(), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(min(time.Since(start)/20+5*time.Millisecond, pollInterval)) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// spread sums up measured times, for the log.
func spread(times []time.Duration) string {
	if len(times) == 0 {
		return "none"
	}
	slices.Sort(times)
	at := func(percent int) time.Duration { return times[(len(times)-1)*percent/100].Round(time.Millisecond) }
	return fmt.Sprintf("median %v, p99 %v, most %v, of %d", at(50), at(99), at(100), len(times))
}
