package rollouts_test

import (
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

func TestMain(m *testing.M) { adaptertest.Main(m) }

const poll = time.Second

// rig is the service over all four clouds, with Kubernetes, on a fake clock. It knows a
// pool as CLOUD/ID.
type rig struct {
	*adaptertest.Harness
	t *testing.T
	// name is that of the rollout under test.
	name string
	// most is the most pools of one cloud that have rolled at once.
	most int
}

func simulate(t *testing.T, test func(*rig), edits ...func(*adaptertest.Options)) {
	t.Helper()
	adaptertest.Simulate(t, func(t *testing.T) {
		opts := adaptertest.Options{Kubernetes: true}
		for _, edit := range edits {
			edit(&opts)
		}
		more := opts.Config
		opts.Config = func(c *configpb.Config) {
			if c.PollInterval, c.SyncInterval = durationpb.New(poll), durationpb.New(30*poll); more != nil {
				more(c)
			}
		}
		test(&rig{t: t, Harness: adaptertest.Start(t, "", opts)})
	})
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func equal[T any](r *rig, what string, got, want T) {
	r.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (r *rig) on(pool string) (*adaptertest.Harness, string) {
	cloud, id, _ := strings.Cut(pool, "/")
	return r.On(r.t, cloud), id
}

func short(name string) string {
	cloud, _, _ := strings.Cut(strings.TrimPrefix(name, "clusters/"), "-")
	return cloud + "/" + path.Base(name)
}

// behind makes pools whose nodes lack their spec's image. Each has one node.
func (r *rig) behind(pools ...string) {
	r.t.Helper()
	for _, pool := range pools {
		h, id := r.on(pool)
		h.Do(h.CreateRequest(id, adaptertest.Small, `{"size":{"desired":1}}`))
		h.Do(h.UpdateRequest(id, "image", `{"image":{"os":{"family":"ubuntu"}}}`))
	}
}

// rolled returns those of some pools whose VMs all have the new image, by the emulators' records.
func (r *rig) rolled(pools ...string) (done []string) {
	for _, pool := range pools {
		h, id := r.on(pool)
		vms := h.VMs(id)
		if len(vms) == 1 && strings.Contains(strings.ToLower(vms[0].Image), "ubuntu") {
			done = append(done, pool)
		}
	}
	return done
}

func (r *rig) api() pb.RolloutServiceClient { return pb.NewRolloutServiceClient(r.Conn) }

func (r *rig) request(spec string) *pb.CreateRolloutRequest {
	req := &pb.CreateRolloutRequest{Rollout: &pb.Rollout{}}
	r.must(protojson.Unmarshal([]byte(spec), req.GetRollout()))
	return req
}

func (r *rig) start(req *pb.CreateRolloutRequest) *pb.RolloutStatus {
	r.t.Helper()
	rollout, err := r.api().CreateRollout(r.t.Context(), req)
	r.must(err)
	r.name = rollout.GetName()
	return rollout.GetStatus()
}

func (r *rig) status() *pb.RolloutStatus {
	r.t.Helper()
	rollout, err := r.api().GetRollout(r.t.Context(), &pb.GetRolloutRequest{Name: r.name})
	r.must(err)
	return rollout.GetStatus()
}

// tick lets a poll pass. A node takes two to boot.
func (r *rig) tick() {
	time.Sleep(poll)
	r.Emulator.Advance(adaptertest.Delay / 2)
	running, err := r.Daemon.Service.Store.RunningOperations(r.t.Context())
	r.must(err)
	rolls := map[string]int{}
	for _, op := range running {
		if cloud := path.Dir(short(op.GetMetadata().GetTarget())); op.GetMetadata().GetVerb() == pb.OperationMetadata_ROLL {
			rolls[cloud]++
			r.most = max(r.most, rolls[cloud])
		}
	}
}

func (r *rig) pass(d time.Duration) {
	for range d / poll {
		r.tick()
	}
}

func (r *rig) until(what string, holds func(*pb.RolloutStatus) bool) *pb.RolloutStatus {
	r.t.Helper()
	for start := time.Now(); ; r.tick() {
		if status := r.status(); holds(status) {
			return status
		} else if time.Since(start) > 10*time.Minute {
			r.t.Fatalf("gave up waiting for %s: %v", what, status)
		}
	}
}

// ends waits until the rollout no longer runs, and wants it in a state.
func (r *rig) ends(want pb.RolloutStatus_State) *pb.RolloutStatus {
	r.t.Helper()
	status := r.until("its end", func(s *pb.RolloutStatus) bool { return s.GetState() != pb.RolloutStatus_RUNNING })
	if status.GetState() != want {
		r.t.Fatalf("want it %s: %v", want, status)
	}
	return status
}

// reaches waits until one of the rollout's pools is in a state.
func (r *rig) reaches(pool string, state pb.RolloutStatus_Pool_State) {
	r.t.Helper()
	r.until(pool+" to be "+state.String(), func(s *pb.RolloutStatus) bool { return strings.HasPrefix(states(s)[pool], state.String()) })
}

// states has each pool's state, and after it any reason.
func states(status *pb.RolloutStatus) map[string]string {
	all := map[string]string{}
	for _, pool := range status.GetPools() {
		all[short(pool.GetName())] = strings.TrimSpace(pool.GetState().String() + " " + pool.GetReason())
	}
	return all
}

func waves(status *pb.RolloutStatus) (all []string) {
	for _, wave := range status.GetWaves() {
		var pools []string
		if wave.GetCanary() {
			pools = []string{"canary"}
		}
		for _, name := range wave.GetPools() {
			pools = append(pools, short(name))
		}
		all = append(all, strings.Join(pools, " "))
	}
	return all
}
