package gke

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/gkeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// bootTime is long, so that the emulator moves only when a test moves its clock.
const bootTime = time.Hour

var ours = adapters.Ref{Marker: adapters.Marker{UID: "uid-1", ID: "web"}, NativeName: "web-abc"}

// fixture drives the adapter directly, against the emulator.
type fixture struct {
	*Adapter
	t     *testing.T
	world *sim.World
	cloud *gkeemu.Cloud
	keys  int
}

func start(t *testing.T, edits ...func(*configpb.Gke)) *fixture {
	return startWith(t, sim.Options{}, edits...)
}

func startWith(t *testing.T, opts sim.Options, edits ...func(*configpb.Gke)) *fixture {
	t.Helper()
	opts.Delay = bootTime
	world := sim.NewWorld(opts)
	cloud := gkeemu.New(world)
	return &fixture{Adapter: connect(t, cloud, edits...), t: t, world: world, cloud: cloud}
}

// connect returns an adapter whose endpoints, that for tokens too, are the handler.
func connect(t *testing.T, handler http.Handler, edits ...func(*configpb.Gke)) *Adapter {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	cfg := new(gkeemu.Cloud).Config(sim.Endpoint{URL: server.URL, Secret: func(_, value string) *configpb.Secret { return secret(t, value) }}).GetGke()
	for _, edit := range edits {
		edit(cfg)
	}
	return must(New(cfg, adapters.Env{Gate: adapters.NewGate(1e6, 1000, time.Microsecond), HTTP: server.Client()}))(t)
}

// withTokens answers token requests, and leaves the rest to the handler.
func withTokens(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/token" {
			handler(w, r)
			return
		}
		_, _ = fmt.Fprint(w, `{"access_token": "ya29.secret", "expires_in": 3600}`)
	}
}

func oldCluster(cfg *configpb.Gke) { cfg.ClusterId, cfg.Location = gkeemu.OldCluster, gkeemu.ZoneA }

func secret(t *testing.T, value string) *configpb.Secret {
	t.Helper()
	file := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(file, []byte(value), 0o600))
	return &configpb.Secret{Source: &configpb.Secret_File{File: file}}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func parse[M proto.Message](t *testing.T, m M, text string) M {
	t.Helper()
	check(t, protojson.Unmarshal([]byte(text), m))
	return m
}

// spec returns a pool of three small nodes, with these top-level members laid over it.
func spec(t *testing.T, members string) *pb.NodePool {
	t.Helper()
	pool := parse(t, &pb.NodePool{}, "{"+members+"}")
	pool.Shape = cmp.Or(pool.GetShape(), &pb.Shape{Vcpus: 4, MemoryGib: 16})
	pool.Size = cmp.Or(pool.GetSize(), &pb.Size{Desired: new(int32(3))})
	return pool
}

func (f *fixture) catalog() *adapters.Catalog { return must(f.Catalog(f.t.Context()))(f.t) }

func (f *fixture) resolve(members string) (*state.Resolution, error) {
	planner := plan.Planner{Planner: f.Adapter, Catalog: f.catalog()}
	return planner.Resolve(spec(f.t, members), nil)
}

// live returns our pool, or nil.
func (f *fixture) live() *adapters.Pool { return f.find(ours) }

func (f *fixture) find(ref adapters.Ref) *adapters.Pool {
	f.t.Helper()
	pool, err := f.Get(f.t.Context(), ref)
	if adapters.ClassOf(err) != adapters.NotFound {
		check(f.t, err)
	}
	return pool
}

// change returns the create or the update that leads to a spec.
func (f *fixture) change(members string) adapters.Change {
	f.t.Helper()
	c := adapters.Change{Kind: adapters.Create, Ref: ours, Want: must(f.resolve(members))(f.t), Live: f.live(), Catalog: f.catalog()}
	if c.Live != nil {
		c.Kind = adapters.Update
		for _, diff := range plan.Diff(f.Traits(), c.Live.Spec, c.Want.GetSpec()) {
			c.Fields = append(c.Fields, diff.GetField())
		}
		c.Fields = slices.Compact(c.Fields)
	}
	return c
}

func (f *fixture) runs(c adapters.Change) []*adapters.Run {
	f.t.Helper()
	var runs []*adapters.Run
	memo := map[string]string{}
	for _, step := range must(f.Steps(&c))(f.t) {
		f.keys++
		runs = append(runs, &adapters.Run{Change: c, Step: step, Key: fmt.Sprint("key-", f.keys), Memo: memo})
	}
	return runs
}

func (f *fixture) poll(run *adapters.Run) (adapters.Progress, error) {
	run.Live = f.find(run.Ref)
	return f.Apply(f.t.Context(), run)
}

// crash polls once and loses the memo.
func (f *fixture) crash(run *adapters.Run) {
	f.t.Helper()
	doomed := *run
	doomed.Memo = maps.Clone(run.Memo)
	must(f.poll(&doomed))(f.t)
}

// finish polls as the core does, until the step is done or fails for good.
func (f *fixture) finish(run *adapters.Run) (adapters.Progress, error) {
	f.t.Helper()
	for range 100 {
		progress, err := f.poll(run)
		if progress.State == adapters.Done || (err != nil && !adapters.ClassOf(err).Passing()) {
			return progress, err
		}
		f.world.Advance(bootTime / 3)
	}
	f.t.Fatalf("%v never ended", run.Step)
	return adapters.Progress{}, nil
}

// carryOut takes all of a change's steps, and checks that they are the writes made.
func (f *fixture) carryOut(c adapters.Change) {
	f.t.Helper()
	f.world.ClearCalls()
	var planned []string
	for _, run := range f.runs(c) {
		planned = append(planned, run.Step.GetAction())
		if progress := must(f.finish(run))(f.t); progress.Failure != nil {
			f.t.Fatal(progress.Failure)
		}
	}
	equal(f.t, "writes", f.writes(), planned)
}

func (f *fixture) apply(members string) { f.t.Helper(); f.carryOut(f.change(members)) }

func (f *fixture) writes() []string {
	var actions []string
	for _, call := range f.world.Calls() {
		if call.Write {
			actions = append(actions, call.Action)
		}
	}
	return actions
}

func (f *fixture) callCounts() map[string]int {
	counts := map[string]int{}
	for _, call := range f.world.Calls() {
		counts[call.Action]++
	}
	return counts
}

func (f *fixture) fault(fault sim.Fault) { check(f.t, f.world.AddFault(fault)) }

func (f *fixture) nodes() []*pb.Node { return must(f.Nodes(f.t.Context(), f.live()))(f.t) }
