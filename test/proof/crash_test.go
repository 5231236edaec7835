package proof

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/store"
)

// mishap is what befalls one cloud write.
type mishap struct {
	name          string
	applied, dies bool
}

var mishaps = []mishap{{"die before", false, true}, {"die after", true, true}, {"lose the reply to", true, false}}

// sampledChanges is how many rows of the matrix a short run takes from each cloud.
const sampledChanges = 2

// TestCrashMatrix makes each change once undisturbed, and then once for each
// mishap at each of its writes. The cloud must end up the same every time.
func TestCrashMatrix(t *testing.T) {
	t.Parallel()
	r := random(0)
	var cells atomic.Int32
	t.Cleanup(func() { t.Logf("FIGURE crash matrix: %d cases", cells.Load()) })
	for _, provider := range providers {
		rows := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return c.only != nil && !slices.Contains(c.only, provider) })
		if !*long {
			r.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
			rows = rows[:sampledChanges]
		}
		for _, c := range rows {
			pick := r.IntN(1 << 20)
			t.Run(provider+"/"+c.name, func(t *testing.T) {
				t.Parallel()
				var writes []string
				var want outcome
				adaptertest.SimulateNow(t, func(t *testing.T) { writes, want = runTrial(t, provider, c, -1, mishap{}) })
				if len(writes) == 0 {
					t.Fatal("the change wrote nothing")
				}
				for cell := range len(writes) * len(mishaps) {
					if at, m := cell/len(mishaps), mishaps[cell%len(mishaps)]; *long || cell == pick%(len(writes)*len(mishaps)) {
						t.Run(fmt.Sprintf("%s %d %s", m.name, at+1, writes[at]), func(t *testing.T) {
							adaptertest.Simulate(t, func(t *testing.T) {
								cells.Add(1)
								wrote, got := runTrial(t, provider, c, at, m)
								equal(t, fmt.Sprintf("the cloud after %v, against the undisturbed %v", wrote, writes), got, want)
							})
						})
					}
				}
			})
		}
	}
}

// trial is one change, with a mishap at one of its writes.
type trial struct {
	*adaptertest.Harness
	at     int
	mishap mishap
	// copyDir gets the data folder as it is at the moment of death.
	copyDir string

	mu     sync.Mutex
	writes []string
	calls  int
	// dead cuts the service off from the cloud, until it has been started again.
	dead bool
}

func runTrial(t *testing.T, provider string, c change, at int, m mishap) (writes []string, _ outcome) {
	tr := &trial{Harness: adaptertest.Start(t, provider, adaptertest.Options{Config: unhurried}), at: -1, mishap: m, copyDir: t.TempDir()}
	tr.Emulator.Intercept(tr.intercept)
	req := c.prepare(tr)
	before := vmIDs(tr.CloudPools())
	tr.locked(func() { tr.at, tr.writes = at, nil })
	tr.do(req)
	tr.locked(func() { writes = tr.writes })
	if len(writes) <= at {
		t.Fatalf("the mishap never struck: the writes were %v", writes)
	}
	// Whatever a repeated write set going gets time to show.
	tr.Emulator.Advance(5 * adaptertest.Delay)
	must(t, tr.Sync())
	return writes, tr.outcome(before)
}

func (tr *trial) locked(fn func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	fn()
}

func (tr *trial) intercept(call sim.Call, apply func()) (drop bool) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.calls++; tr.dead || !call.Write {
		return tr.dead
	}
	if tr.writes = append(tr.writes, call.Action); len(tr.writes)-1 != tr.at {
		return false
	}
	if tr.dead = tr.mishap.dies; tr.dead {
		if err := copyData(tr.Harness, tr.copyDir); err != nil {
			tr.T.Error(err)
		}
	}
	if tr.mishap.applied {
		apply()
	}
	return true
}

// copyData copies what a killed process would leave on disk. A service that is
// stopped instead would first save what it knows.
func copyData(h *adaptertest.Harness, to string) error {
	return h.Daemon.Service.Store.Update(h.T.Context(), func(*store.Tx) error {
		var errs []error
		for _, name := range []string{"nodepoold.db", "nodepoold.db-wal"} {
			data, err := os.ReadFile(filepath.Join(h.Start.DataDir, name))
			errs = append(errs, err, os.WriteFile(filepath.Join(to, name), data, 0o600))
		}
		return errors.Join(errs...)
	})
}

// do makes a change that must succeed, and starts the service from the copy if
// it dies. The clouds' clock moves only as they are asked, so that a slow machine
// does not outlast their idempotency tokens.
func (tr *trial) do(req proto.Message) {
	tr.T.Helper()
	op, asked := tr.Begin(req), 0
	defer func() {
		if !op.GetDone() {
			tr.T.Logf("the operation stands at %v", op)
		}
	}()
	await(tr.T, op.GetName(), func() bool {
		// Read first: what a dead service says of the operation does not count.
		latest := tr.Latest(&longrunningpb.Operation{Name: op.GetName()})
		var dead bool
		var calls int
		tr.locked(func() { dead, calls = tr.dead, tr.calls })
		if dead {
			tr.Stop()
			tr.locked(func() { tr.dead, tr.Start.DataDir = false, tr.copyDir })
			tr.Restart()
			return false
		}
		if op = latest; calls > asked {
			asked = calls
			tr.Emulator.Advance(adaptertest.Delay / 3)
		}
		return op.GetDone()
	})
	must(tr.T, status.ErrorProto(op.GetError()))
}

// outcome is what a change leaves behind, without the IDs that differ by run.
type outcome struct {
	// Pools holds each native pool's VMs.
	Pools [][]string
	// Survivors is how many VMs are from before the change.
	Survivors, Configurations int
	Specs                     []*pb.NodePool
	Addons                    *pb.GkeAddons
}

func (tr *trial) outcome(before []string) outcome {
	var o outcome
	for _, pool := range tr.CloudPools() {
		var vms []string
		for _, vm := range pool.Nodes {
			vms = append(vms, fmt.Sprint(vm.MachineType, " ", vm.Image, " ", vm.Baseline, " spot:", vm.Spot))
			if slices.Contains(before, vm.ID) {
				o.Survivors++
			}
		}
		slices.Sort(vms)
		o.Pools = append(o.Pools, vms)
	}
	if cloud, ok := tr.Emulator.Clouds[tr.Provider].(interface{ Configurations() int }); ok {
		o.Configurations = cloud.Configurations()
	}
	equal(tr.T, "pools in the API, against the cloud's", len(tr.List()), len(o.Pools))
	if len(o.Pools) > 0 {
		spec := tr.Settled(poolID)
		spec.Uid, spec.Etag, spec.CreateTime, spec.UpdateTime, spec.Status = "", "", nil, nil, nil
		o.Specs = append(o.Specs, spec)
	}
	cluster, err := tr.API.GetCluster(tr.T.Context(), &pb.GetClusterRequest{Name: tr.Cluster})
	must(tr.T, err)
	o.Addons = cluster.GetGke()
	return o
}

func vmIDs(pools []sim.Pool) []string {
	var ids []string
	for _, pool := range pools {
		for _, vm := range pool.Nodes {
			ids = append(ids, vm.ID)
		}
	}
	return ids
}
