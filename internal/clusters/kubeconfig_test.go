package clusters_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/adapters/providers"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/config"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
)

// Poll intervals at which no wait ever ends, and at which each has ended at once.
const (
	forever = time.Hour
	atOnce  = time.Nanosecond
)

// twoClusters is a cloud with two clusters. The tests are about the first.
type twoClusters struct {
	*emulator.Emulator
	t        *testing.T
	provider string
}

func onEachCloud(t *testing.T, test func(*testing.T, twoClusters)) {
	for _, provider := range configpb.ProviderNames() {
		t.Run(provider, func(t *testing.T) {
			e := sure(emulator.Start(t.Context(), "127.0.0.1:0", sim.Options{Kubernetes: true, Clusters: 2, Clouds: []string{provider}}))
			t.Cleanup(func() { expect(t, "closing", e.Close(), nil) })
			test(t, twoClusters{e, t, provider})
		})
	}
}

// open returns the first cluster, with the kubeconfig of either.
func (w twoClusters) open(kubeconfigOf int, poll time.Duration) *clusters.Cluster {
	cfg := sure(w.Config(w.t.TempDir(), w.provider))
	cfg.Clusters[0].Kubeconfig = cfg.GetClusters()[kubeconfigOf].GetKubeconfig()
	expect(w.t, "the config", config.Complete(cfg, ""), nil)
	cfg.PollInterval = durationpb.New(poll)
	f := sure(clusters.New(cfg, providers.All()))
	w.t.Cleanup(f.Close)
	return f.All()[0]
}

func (w twoClusters) addPool(cluster int, name string) {
	sure(w.Clouds[w.provider].MakeForeign(sim.Foreign{Cluster: cluster, Name: name, Nodes: 3}))
	w.CatchUp()
}

// unjoin takes away the first cluster's Nodes, and returns their VMs.
func (w twoClusters) unjoin() (vms []sim.VM) {
	for _, n := range w.VMs.Nodes(sim.ClusterRef{Cloud: w.provider}) {
		w.VMs.Leave(n.Cloud, n.ID)
		vms = append(vms, n.VM)
	}
	return vms
}

// readiness is what a listing says of a cluster's pools together.
type readiness struct {
	ready                          int32
	byKubernetes, readinessUnknown bool
}

func (w twoClusters) readiness(c *clusters.Cluster) (r readiness) {
	for _, pool := range sure(c.List(w.t.Context(), time.Now())).Pools {
		r = readiness{r.ready + pool.Ready, pool.Readiness == pb.NodePoolStatus_KUBERNETES, pool.ReadinessUnknown}
	}
	return r
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func checked(t *testing.T, c *clusters.Cluster) error {
	findings := c.Check(t.Context(), plan.DefaultImage)
	last := findings[len(findings)-1]
	expect(t, "the last check", last.Subject, "kubeconfig")
	return last.Err
}

func TestAWrongKubeconfigCountsAsNone(t *testing.T) {
	onEachCloud(t, func(t *testing.T, w twoClusters) {
		w.addPool(0, "ours")
		w.addPool(1, "theirs")
		// Another cloud's machine has the name and address of one of ours.
		twin := w.VMs.Nodes(sim.ClusterRef{Cloud: w.provider})[0].VM
		twin.Cluster, twin.ID, twin.ProviderID = 1, "twin", "aws:///us-east-1a/i-0123"
		w.VMs.Join(twin)

		right, wrong := w.open(0, forever), w.open(1, forever)
		expect(t, "the right one drains", sure(right.CanDrain(t.Context())), true)
		expect(t, "the right one's count", w.readiness(right), readiness{ready: 3, byKubernetes: true})
		expect(t, "the right one's check", checked(t, right), nil)
		expect(t, "the wrong one drains", sure(wrong.CanDrain(t.Context())), false)
		expect(t, "the wrong one's count", w.readiness(wrong), readiness{ready: 3})
		if err := checked(t, wrong); err == nil || !strings.Contains(err.Error(), "another cluster's") {
			t.Errorf("the wrong one's check: %v", err)
		}
	})
}

func TestAnIdleClusterDoesNotClearAKubeconfigForLaterVMs(t *testing.T) {
	onEachCloud(t, func(t *testing.T, w twoClusters) {
		w.addPool(1, "theirs")
		wrong := w.open(1, forever)
		expect(t, "it drains with no VM", sure(wrong.CanDrain(t.Context())), true)
		w.addPool(0, "ours")
		for _, pool := range sure(wrong.Adapter.List(t.Context())) {
			sure(wrong.Look(t.Context(), pool.Ref))
		}
		expect(t, "it drains once a read has seen a VM", sure(wrong.CanDrain(t.Context())), false)
	})
}

func TestTheFirstVMsGetTimeToJoin(t *testing.T) {
	onEachCloud(t, func(t *testing.T, w twoClusters) {
		patient, impatient := w.open(0, forever), w.open(0, atOnce)
		w.readiness(patient)
		w.readiness(impatient)
		w.addPool(0, "first")
		vms := w.unjoin()
		expect(t, "after a restart", w.readiness(w.open(0, forever)), readiness{byKubernetes: true})

		w.VMs.Join(sim.VM{Cloud: w.provider, ID: "in-no-pool", NodeName: "control-plane"})
		expect(t, "while they have time", w.readiness(patient), readiness{byKubernetes: true})
		w.readiness(impatient)
		expect(t, "once it is up", w.readiness(impatient), readiness{ready: 3})

		w.VMs.Join(vms[0])
		expect(t, "with one joined", w.readiness(impatient), readiness{ready: 1, byKubernetes: true})
		w.unjoin()
		expect(t, "with that one gone again", w.readiness(impatient), readiness{byKubernetes: true})
	})
}

func TestAPoolThatHasNotJoinedIsJudgedWithTheOthers(t *testing.T) {
	onEachCloud(t, func(t *testing.T, w twoClusters) {
		w.addPool(0, "joining")
		w.unjoin()
		w.addPool(0, "serving")
		for _, pool := range sure(w.open(0, forever).Adapter.List(t.Context())) {
			// It is the first read after a start.
			seen := sure(w.open(0, forever).Look(t.Context(), pool.Ref)).Pool
			expect(t, pool.NativeName, seen.Ready, map[string]int32{"serving": 3}[pool.NativeName])
		}
	})
}

func TestASilentAPIServerIsNeitherRightNorWrong(t *testing.T) {
	onEachCloud(t, func(t *testing.T, w twoClusters) {
		w.addPool(0, "ours")
		c := w.open(0, forever)
		expect(t, "arming", w.AddFault(sim.Fault{Cloud: sim.KubernetesAPI, Kind: sim.Error}), nil)
		_, err := c.CanDrain(t.Context())
		expect(t, "CanDrain's error", adapters.ClassOf(err), adapters.Unavailable)
		expect(t, "the count", w.readiness(c), readiness{ready: 3, readinessUnknown: true})
		w.ClearFaults()
		expect(t, "it drains once it answers", sure(c.CanDrain(t.Context())), true)
	})
}

func TestKubernetesCostsNoCloudCall(t *testing.T) {
	onEachCloud(t, func(t *testing.T, w twoClusters) {
		w.addPool(0, "one")
		w.addPool(0, "two")
		with, without := w.open(0, forever), w.open(0, forever)
		without.Kube = nil
		calls := func(c *clusters.Cluster, drains bool) int {
			before := w.Served()
			expect(t, "the count", w.readiness(c), readiness{ready: 6, byKubernetes: drains})
			expect(t, "it drains", sure(c.CanDrain(t.Context())), drains)
			return w.Served() - before
		}
		expect(t, "cloud calls", calls(with, true), calls(without, false))
	})
}
