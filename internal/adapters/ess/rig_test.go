package ess

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/essemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// bootTime passes only when a test moves the clock.
const bootTime = time.Hour

// rig drives the adapter directly, against the emulator.
type rig struct {
	*Adapter
	t     *testing.T
	world *sim.World
	cloud *essemu.Cloud
	// handler stands between the two; a test may wrap or replace it.
	handler http.Handler
	serial  int
}

func secretFile(t testing.TB, value string) *configpb.Secret {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(value), 0o600); err != nil {
		t.Fatal(err)
	}
	return &configpb.Secret{Source: &configpb.Secret_File{File: path}}
}

func newRig(t *testing.T, foreignPools int) *rig {
	t.Helper()
	r := &rig{t: t, world: sim.NewWorld(sim.Options{Delay: bootTime, ForeignPools: foreignPools})}
	r.cloud = essemu.New(r.world)
	r.handler = r.cloud
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { r.handler.ServeHTTP(w, req) }))
	t.Cleanup(server.Close)
	cfg := r.cloud.Config(sim.Endpoint{URL: server.URL, Secret: func(_, value string) *configpb.Secret { return secretFile(t, value) }})
	var err error
	r.Adapter, err = New(cfg.GetEss(), adapters.Env{Gate: adapters.NewGate(1e6, 1e6, time.Microsecond), HTTP: server.Client()})
	r.ok(err)
	return r
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// answer has one action answered with a fixed reply.
func (r *rig) answer(action string, status int, body string) {
	next := r.handler
	r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("X-Acs-Action") != action {
			next.ServeHTTP(w, req)
			return
		}
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	})
}

// rewrite replaces text in the replies to one action.
func (r *rig) rewrite(action, old, with string) {
	next := r.handler
	r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("X-Acs-Action") != action {
			next.ServeHTTP(w, req)
			return
		}
		reply := httptest.NewRecorder()
		next.ServeHTTP(reply, req)
		w.WriteHeader(reply.Code)
		_, _ = w.Write([]byte(strings.ReplaceAll(reply.Body.String(), old, with)))
	})
}

func (r *rig) fault(f sim.Fault) { r.ok(r.world.AddFault(f)) }

func parseSpec(t testing.TB, fields string) *pb.NodePool {
	t.Helper()
	spec := &pb.NodePool{}
	if err := protojson.Unmarshal([]byte("{"+fields+"}"), spec); err != nil {
		t.Fatal(err)
	}
	spec.Shape = cmp.Or(spec.GetShape(), &pb.Shape{Vcpus: 4, MemoryGib: 16})
	spec.Size = cmp.Or(spec.GetSize(), &pb.Size{Desired: new(int32(2))})
	return spec
}

// resolve takes the fields of a spec in JSON; shape and size have defaults.
func (r *rig) resolve(fields string) (*state.Resolution, error) {
	r.t.Helper()
	catalog, err := r.Catalog(r.t.Context())
	r.ok(err)
	return (&plan.Planner{Planner: r.Adapter, Catalog: catalog}).Resolve(parseSpec(r.t, fields), nil)
}

func (r *rig) get(ref adapters.Ref) *adapters.Pool {
	r.t.Helper()
	pool, err := r.Get(r.t.Context(), ref)
	if adapters.ClassOf(err) != adapters.NotFound {
		r.ok(err)
	}
	return pool
}

// run carries out a change as the core does, and checks that the writes are the
// planned ones unless it fails.
func (r *rig) run(change *adapters.Change) error {
	r.t.Helper()
	change.Live = r.get(change.Ref)
	steps, err := r.Steps(change)
	if err != nil {
		return err
	}
	r.world.ClearCalls()
	var planned []string
	memo := map[string]string{}
	for i, step := range steps {
		planned = append(planned, step.GetAction())
		if err := r.step(change, step, memo, steps[i+1:]...); err != nil {
			return err
		}
	}
	if made := r.writes(); !slices.Equal(made, planned) {
		r.t.Errorf("planned %v, but wrote %v", planned, made)
	}
	r.world.Advance(3 * bootTime)
	return nil
}

func (r *rig) step(change *adapters.Change, step *pb.Step, memo map[string]string, later ...*pb.Step) error {
	r.t.Helper()
	r.serial++
	for range 100 {
		change.Live = r.get(change.Ref)
		progress, err := r.Apply(r.t.Context(), &adapters.Run{Change: *change, Step: step, Later: later, Key: fmt.Sprint("key-", r.serial), Memo: memo})
		change.Ref.NativeID = cmp.Or(change.Ref.NativeID, progress.NativeID)
		if progress.State == adapters.Done || (err != nil && !adapters.ClassOf(err).Passing()) {
			return err
		}
		r.world.Advance(bootTime / 8)
	}
	r.t.Fatalf("%s never finished", step.GetAction())
	return nil
}

func (r *rig) creation(fields string) *adapters.Change {
	r.t.Helper()
	want, err := r.resolve(fields)
	r.ok(err)
	r.serial++
	n := fmt.Sprint(r.serial)
	return &adapters.Change{Kind: adapters.Create, Want: want, Ref: adapters.Ref{Marker: adapters.Marker{UID: "uid-" + n, ID: "web"}, NativeName: "web-" + n}}
}

func (r *rig) create(fields string) adapters.Ref {
	r.t.Helper()
	change := r.creation(fields)
	r.ok(r.run(change))
	return change.Ref
}

// update moves a pool to a whole new spec.
func (r *rig) update(ref adapters.Ref, fields string) error {
	r.t.Helper()
	want, err := r.resolve(fields)
	r.ok(err)
	return r.updateTo(ref, want.GetSpec())
}

func (r *rig) updateTo(ref adapters.Ref, spec *pb.NodePool) error {
	r.t.Helper()
	return r.run(r.changeTo(ref, spec))
}

func (r *rig) changeTo(ref adapters.Ref, spec *pb.NodePool) *adapters.Change {
	r.t.Helper()
	change := &adapters.Change{Kind: adapters.Update, Ref: ref, Live: r.get(ref), Want: &state.Resolution{Spec: spec}}
	for _, c := range plan.Diff(r.Traits(), change.Live.Spec, spec) {
		change.Fields = append(change.Fields, c.GetField())
	}
	change.Fields = slices.Compact(change.Fields)
	return change
}

func (r *rig) nodes(ref adapters.Ref) []*pb.Node {
	r.t.Helper()
	nodes, err := r.Nodes(r.t.Context(), r.get(ref))
	r.ok(err)
	return nodes
}

func (r *rig) writes() []string {
	var actions []string
	for _, call := range r.world.Calls() {
		if call.Write {
			actions = append(actions, call.Action)
		}
	}
	return actions
}

// sent returns the parameters of the latest call of an action.
func (r *rig) sent(action string) map[string]string {
	r.t.Helper()
	for _, call := range slices.Backward(r.world.Calls()) {
		if call.Action == action {
			var params map[string]string
			r.ok(json.Unmarshal(call.Request, &params))
			return params
		}
	}
	r.t.Fatalf("%s was not called", action)
	return nil
}

// console makes a call as another tool would, from Name=value words, and
// returns the ID of what it made.
func (r *rig) console(action, words string) string {
	r.t.Helper()
	params := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		params[name] = value
	}
	var reply configuration
	r.ok(r.client.call(r.t.Context(), essAPI, action, &reply, params))
	r.world.Advance(3 * bootTime)
	return cmp.Or(reply.ID, reply.GroupID)
}

// foreign makes a running group of two nodes as another tool would.
func (r *rig) foreign(groupWords, configurationWords string) adapters.Ref {
	r.t.Helper()
	id := r.console(createGroup, "MinSize=2 MaxSize=9 VSwitchIds.1="+essemu.VSwitchIDs()[1]+" "+groupWords)
	configuration := r.console(createConfiguration, "ScalingGroupId="+id+" InstanceType=ecs.g6.large ImageId="+essemu.CustomImageID+
		" SecurityGroupId="+essemu.SecurityGroupID+" "+configurationWords)
	r.console(enableGroup, "ScalingGroupId="+id+" ActiveScalingConfigurationId="+configuration)
	return adapters.Ref{Marker: adapters.Marker{UID: "adopted", ID: "theirs"}, NativeID: id}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q lacks %q", err, part)
		}
	}
}
