package fleets_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestMain(m *testing.M) { adaptertest.Main(m) }

const (
	name = "fleets/batch"
	poll = time.Second
	// spotVCPUs is the usual fleet, but for its target.
	spotVCPUs = `{"template":{"shape":{"vcpus":4,"memoryGib":16},"allocation":{"capacityType":"SPOT"},"labels":{"team":"ml"}},"target":{"unit":"VCPUS","amount":16}}`
)

var clouds = []string{"tke", "ess", "oke", "gke"}

// rig is the service over all four clouds, with Kubernetes, on a fake clock.
type rig struct {
	*adaptertest.Harness
	t *testing.T
	// least and most are the fewest and the most vCPUs that have run since watch was called.
	least, most int
}

func simulate(t *testing.T, test func(*rig), edits ...func(*configpb.Config)) {
	t.Helper()
	adaptertest.Simulate(t, func(t *testing.T) {
		test(&rig{t: t, Harness: adaptertest.Start(t, "", adaptertest.Options{Kubernetes: true, Config: func(c *configpb.Config) {
			c.PollInterval, c.SyncInterval, c.ExchangeRates = durationpb.New(poll), durationpb.New(10*poll), map[string]float64{"USD": 1, "CNY": 0.14}
			for _, edit := range edits {
				edit(c)
			}
		}})})
	})
}

func onEachCloud(t *testing.T, test func(r *rig, cloud, other string)) {
	t.Helper()
	t.Parallel()
	for i, cloud := range clouds {
		t.Run(cloud, func(t *testing.T) { simulate(t, func(r *rig) { test(r, cloud, clouds[(i+1)%len(clouds)]) }) })
	}
}

// inOrder is the part of a spec that prefers the clouds in this order.
func inOrder(clouds ...string) string {
	return `{"strategy":"PRIORITY","clusters":["` + strings.Join(clouds, `-demo","`) + `-demo"]}`
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// spec parses a fleet. Later texts replace the top-level fields of earlier ones.
func (r *rig) spec(texts ...string) *pb.Fleet {
	r.t.Helper()
	fleet := &pb.Fleet{Name: name}
	for _, text := range texts {
		part := &pb.Fleet{}
		r.must(protojson.Unmarshal([]byte(text), part))
		for field, value := range part.ProtoReflect().Range {
			fleet.ProtoReflect().Set(field, value)
		}
	}
	return fleet
}

func (r *rig) create(texts ...string) *pb.CreateFleetRequest {
	return &pb.CreateFleetRequest{FleetId: "batch", Fleet: r.spec(slices.Insert(texts, 0, spotVCPUs)...)}
}

func (r *rig) update(mask, text string) *pb.UpdateFleetRequest {
	return &pb.UpdateFleetRequest{Fleet: r.spec(text), UpdateMask: &fieldmaskpb.FieldMask{Paths: strings.Split(mask, ",")}}
}

func (r *rig) api() pb.FleetServiceClient { return pb.NewFleetServiceClient(r.Conn) }

func (r *rig) status() *pb.FleetStatus {
	r.t.Helper()
	fleet, err := r.api().GetFleet(r.t.Context(), &pb.GetFleetRequest{Name: name})
	r.must(err)
	return fleet.GetStatus()
}

// tick lets a poll pass. A node takes three to boot.
func (r *rig) tick() {
	time.Sleep(poll)
	r.Emulator.Advance(adaptertest.Delay / 3)
	now := r.vcpus("")
	r.least, r.most = min(r.least, now), max(r.most, now)
}

func (r *rig) pass(d time.Duration) {
	for range d / poll {
		r.tick()
	}
}

func (r *rig) until(what string, limit time.Duration, holds func() bool) {
	r.t.Helper()
	for start := time.Now(); !holds(); r.tick() {
		if time.Since(start) > limit {
			r.t.Fatalf("gave up waiting for %s; the fleet has %v", what, r.status())
		}
	}
}

func (r *rig) finish(op *longrunningpb.Operation) error {
	r.t.Helper()
	r.until(op.GetName(), 3*time.Minute, func() bool { op = r.Latest(op); return op.GetDone() })
	return status.ErrorProto(op.GetError())
}

func (r *rig) do(req proto.Message) {
	r.t.Helper()
	r.must(r.finish(r.Begin(req)))
}

func (r *rig) watch() { r.least, r.most = math.MaxInt, 0 }

// vms returns the running VMs of a cloud, or of all, by the emulators' own records.
func (r *rig) vms(cloud string) (nodes []sim.Node) {
	for _, pool := range r.Emulator.Pools() {
		if cloud == "" || pool.Cloud == cloud {
			nodes = append(nodes, pool.Nodes...)
		}
	}
	return nodes
}

func (r *rig) vcpus(cloud string) (total int) {
	for _, node := range r.vms(cloud) {
		total += node.VCPUs
	}
	return total
}

// rests waits until the fleet is ready with at least a target, and wants it to have no
// node to spare, no empty pool, and nothing more to write.
func (r *rig) rests(target int) {
	r.t.Helper()
	r.until("the fleet to rest", 3*time.Minute, func() bool { return r.status().GetState() == pb.FleetStatus_READY && r.vcpus("") >= target })
	r.pass(15 * poll)
	total := r.vcpus("")
	for _, pool := range r.Emulator.Pools() {
		if len(pool.Nodes) == 0 || total-pool.Nodes[0].VCPUs >= target {
			r.t.Errorf("with %d vCPUs for a target of %d, there is the pool %+v", total, target, pool)
		}
	}
	if got := r.status().GetReadyAmount(); got != float64(total) {
		r.t.Errorf("the status says %v vCPUs, and %d run", got, total)
	}
	r.Emulator.ClearCalls()
	r.pass(15 * poll)
	if i := slices.IndexFunc(r.Emulator.Calls(), func(c sim.Call) bool { return c.Write }); i >= 0 {
		r.t.Errorf("at rest it wrote %+v", r.Emulator.Calls()[i])
	}
}

func (r *rig) fault(f sim.Fault) {
	r.t.Helper()
	r.must(r.Emulator.AddFault(f))
}

// condition returns the fleet's first condition of a kind about a cloud, or about none.
func (r *rig) condition(kind pb.Condition_Type, cloud string) *pb.Condition {
	for _, c := range r.status().GetConditions() {
		if c.GetType() == kind && strings.TrimSuffix(strings.TrimPrefix(c.GetCluster(), "clusters/"), "-demo") == cloud {
			return c
		}
	}
	return nil
}

// gaveCause wants every operation of the fleet on a member to say why, and each text in one.
func (r *rig) gaveCause(texts ...string) {
	r.t.Helper()
	list, err := longrunningpb.NewOperationsClient(r.Conn).ListOperations(r.t.Context(), &longrunningpb.ListOperationsRequest{Name: "operations", Filter: `caller = "` + name + `"`})
	r.must(err)
	var causes []string
	for _, op := range list.GetOperations() {
		var meta pb.OperationMetadata
		r.must(op.GetMetadata().UnmarshalTo(&meta))
		causes = append(causes, meta.GetCause())
	}
	for _, text := range texts {
		if slices.Contains(causes, "") || !strings.Contains(strings.Join(causes, "\n"), text) {
			r.t.Errorf("the causes are %q; want none empty, and one with %q", causes, text)
		}
	}
}

func want[T comparable](r *rig, what string, got, want T) {
	r.t.Helper()
	if got != want {
		r.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
