package adaptertest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// The ways to end a pool's VMs.
const (
	byReplacement = "replacement"
	byDelete      = "delete"
	byShrink      = "shrink"
	byNodeDelete  = "node delete"
	byNodeReplace = "node replacement"
	byRoll        = "roll"
)

// drainedPool is a kind of pool, and what its cloud does about pods.
type drainedPool struct {
	spec string
	// replacement is a change that needs a new pool, if there is any.
	replacement string
	// cloudDrains lists the ways in which the cloud honours disruption budgets.
	cloudDrains []string
}

// drainedPools has each backing of each cloud. The last is the one whose cloud drains least.
var drainedPools = map[string][]drainedPool{
	"tke": {{spec: `{}`, replacement: needsNewPool["tke"]}},
	"ess": {{spec: `{}`}},
	"oke": {
		{spec: `{}`, replacement: needsNewPool["oke"], cloudDrains: []string{byReplacement, byDelete, byShrink, byNodeDelete, byNodeReplace, byRoll}},
		{spec: needsNewPool["oke"], replacement: `{"shape":{"vcpus":4,"memoryGib":16,"cpuBaseline":"BASELINE_1_8"}}`},
	},
	"gke": {{spec: `{}`, replacement: needsNewPool["gke"], cloudDrains: []string{byReplacement, byDelete, byShrink, byRoll}}},
}

var withKubernetes = Options{Kubernetes: true}

var drainCases = []testCase{
	{name: "a budget keeps a VM running until it is lifted", run: func(h *Harness) {
		h.eachRemoval(func(h *Harness, _ drainedPool, _ string, req proto.Message) {
			h.forbidEvictions()
			op := h.beginBlocked(req)
			// A removal that the cloud had been asked for would be over by now.
			h.Emulator.Advance(2 * Delay)
			equal(h, "VMs that ended under the budget", h.Emulator.Ends(), nil)
			h.allowEvictions()
			must(h.T, h.Finish(op))
			equal(h, "VMs that ended", int32(len(h.Emulator.Ends())), h.Metadata(op).GetNodesRemoved())
			h.wantDrained()
			h.Soon("no Node to be cordoned", func() bool { return len(h.cordoned()) == 0 })
		}, withKubernetes)
	}},
	{name: "with no kubeconfig, what the cloud does not drain needs consent", run: func(h *Harness) {
		h.eachRemoval(func(h *Harness, pool drainedPool, way string, req proto.Message) {
			if slices.Contains(pool.cloudDrains, way) {
				h.Do(req)
				h.wantDrained()
				return
			}
			h.Refused(req, problem.DisruptionNotAllowed, "allowDisruption", "kubeconfig")
			h.Do(consenting(req))
			equal(h, "pods were killed", len(h.killedPods()) > 0, true)
		}, Options{})
	}},
	{name: "allowUndrained stands for consent to every removal", run: func(h *Harness) {
		h.eachRemoval(func(h *Harness, _ drainedPool, _ string, req proto.Message) {
			h.Do(req)
			equal(h, "VMs ended", len(h.Emulator.Ends()) > 0, true)
		}, Options{Config: func(c *configpb.Config) { c.Clusters[0].AllowUndrained = true }})
	}},
	{name: "consent does not skip a drain that can be made", opts: withKubernetes, run: func(h *Harness) {
		h.createWithPods(h.leastDrained().spec)
		h.Do(consenting(&pb.DeleteNodePoolRequest{Name: h.Name("a")}))
		h.wantDrained()
	}},
	{name: "a taint that evicts running pods needs consent", opts: withKubernetes, run: func(h *Harness) {
		const mild, harsh = `{"key":"a","effect":"NO_SCHEDULE"}`, `{"key":"b","effect":"NO_EXECUTE"}`
		h.createWithPods(`{}`)
		h.Do(h.UpdateRequest("a", "taints", `{"taints":[`+mild+`]}`))
		req := h.UpdateRequest("a", "taints", `{"taints":[`+mild+`,`+harsh+`]}`)
		// ESS and OKE give a taint to new nodes only.
		if h.Provider == "tke" || h.Provider == "gke" {
			h.Refused(req, problem.DisruptionNotAllowed, "allowDisruption")
			req.AllowDisruption = true
		}
		h.Do(req)
		// The taint is no longer new.
		h.Do(h.UpdateRequest("a", "taints", `{"taints":[`+harsh+`]}`))
		equal(h, "VMs that ended", h.Emulator.Ends(), nil)
	}},
	{name: "a roll evicts each pod once", run: func(h *Harness) {
		for i, pool := range drainedPools[h.Provider] {
			h.apart(fmt.Sprint("pool ", i), withKubernetes, func(h *Harness) {
				h.createWithPods(pool.spec)
				op := h.Begin(h.removal(pool, byRoll))
				// A node takes minutes to boot, and no poll is that late.
				if slices.Contains(pool.cloudDrains, byRoll) {
					h.Soon("the cordons", func() bool { return len(h.cordoned()) == 3 })
				}
				must(h.T, h.Finish(op))
				equal(h, "VMs that ended", len(h.Emulator.Ends()), 3)
				h.wantDrained()
				equal(h, "evictions and cordons", []int{h.Emulator.VMs.Evictions(), len(h.cordoned())}, []int{3, 0})
			})
		}
	}},
	{name: "protection that was turned on outside is refused before the drain", opts: withKubernetes, run: func(h *Harness) {
		h.createWithPods(`{}`)
		err := h.Emulator.Clouds[h.Provider].Protect(h.CloudPool("a").ID, true)
		if errors.Is(err, sim.ErrUnsupported) {
			return
		}
		must(h.T, err)
		// The call itself cannot read the pool, and knows it only as unprotected.
		h.Fault(sim.Fault{Kind: sim.Error})
		op, err := h.Send(&pb.DeleteNodePoolRequest{Name: h.Name("a")})
		h.Emulator.ClearFaults()
		if err == nil {
			h.WantError(h.Finish(op), problem.DeletionProtected)
		}
		h.WantError(h.Try(&pb.DeleteNodePoolRequest{Name: h.Name("a")}), problem.DeletionProtected)
		equal(h, "VMs, cordons and evictions", []int{len(h.VMs("a")), len(h.cordoned()), h.Emulator.VMs.Evictions()}, []int{3, 0, 0})
	}},
	{
		name: "another cluster's kubeconfig counts as none",
		opts: Options{Kubernetes: true, Clusters: 2, ForeignPools: 1, Config: func(c *configpb.Config) {
			c.Clusters[0].Kubeconfig = c.GetClusters()[1].GetKubeconfig()
		}},
		run: func(h *Harness) {
			pool := h.leastDrained()
			h.createWithPods(pool.spec)
			equal(h, "Kubernetes counts the nodes", h.Settled("a").GetStatus().GetReadinessSource() == pb.NodePoolStatus_KUBERNETES, false)
			req := h.removal(pool, byNodeDelete)
			h.Refused(req, problem.DisruptionNotAllowed, "kubeconfig")
			h.Do(consenting(req))
			equal(h, "VMs, cordons and evictions", []int{len(h.VMs("a")), len(h.cordoned()), h.Emulator.VMs.Evictions()}, []int{2, 0, 0})
		},
	},
	{name: "a kubeconfig that turns wrong ends no VM undrained", opts: Options{Kubernetes: true, Clusters: 2, ForeignPools: 1}, run: func(h *Harness) {
		pool := h.leastDrained()
		h.createWithPods(pool.spec)
		h.forbidEvictions()
		op := h.beginBlocked(h.removal(pool, byNodeDelete))
		h.Stop()
		clusters := h.Start.Config.GetClusters()
		clusters[0].Kubeconfig = clusters[1].GetKubeconfig()
		h.Restart()
		if h.Finish(op) == nil {
			h.T.Error("the node delete succeeded")
		}
		h.Emulator.Advance(2 * Delay)
		equal(h, "VMs that ended", h.Emulator.Ends(), nil)
	}},
	{name: "a silent API server ends no VM undrained", opts: withKubernetes, run: func(h *Harness) {
		pool := h.leastDrained()
		h.createWithPods(pool.spec)
		h.forbidEvictions()
		op := h.beginBlocked(h.removal(pool, byNodeDelete))
		must(h.T, h.Emulator.AddFault(sim.Fault{Cloud: sim.KubernetesAPI, Kind: sim.Down}))
		h.Eventually("the operation to say so", func() bool {
			return h.Latest(op).GetDone() || strings.Contains(h.Metadata(op).GetDetail(), "API server")
		})
		h.Emulator.Advance(2 * Delay)
		equal(h, "VMs that ended", h.Emulator.Ends(), nil)
		h.allowEvictions()
		h.Emulator.ClearFaults()
		must(h.T, h.Finish(op))
		h.wantDrained()
	}},
	{name: "our cordons are undone when the operation stops", run: func(h *Harness) {
		for name, stop := range map[string]func(*Harness, *longrunningpb.Operation) problem.Reason{
			"cancel": func(h *Harness, op *longrunningpb.Operation) problem.Reason {
				_, err := h.Operations.CancelOperation(h.T.Context(), &longrunningpb.CancelOperationRequest{Name: op.GetName()})
				must(h.T, err)
				return problem.Cancelled
			},
			"timeout": func(h *Harness, _ *longrunningpb.Operation) problem.Reason {
				h.Stop()
				h.Start.Config.DrainTimeout = durationpb.New(time.Nanosecond)
				h.Restart()
				return problem.DrainTimeout
			},
			"failure": func(h *Harness, _ *longrunningpb.Operation) problem.Reason {
				must(h.T, h.Emulator.AddFault(sim.Fault{Cloud: sim.KubernetesAPI, Kind: sim.Denied, Action: "EvictPod"}))
				return problem.CloudAuth
			},
		} {
			for _, restart := range []bool{false, true} {
				h.apart(fmt.Sprintf("%s, restart %t", name, restart), withKubernetes, func(h *Harness) { h.stopDrain(stop, restart) })
			}
		}
	}},
}

// stopDrain stops a pool's delete in its drain. The cordons that it made must go,
// and one that a person made before must stay. With restart, the service stops
// before it has managed to uncordon.
func (h *Harness) stopDrain(stop func(*Harness, *longrunningpb.Operation) problem.Reason, restart bool) {
	h.createWithPods(h.leastDrained().spec)
	theirs := h.VMs("a")[0].ID
	h.Emulator.VMs.Cordon(h.Provider, theirs)
	h.forbidEvictions()
	op := h.Begin(&pb.DeleteNodePoolRequest{Name: h.Name("a")})
	h.Soon("the cordons", func() bool { return len(h.cordoned()) == 3 })
	if restart {
		must(h.T, h.Emulator.AddFault(sim.Fault{Cloud: sim.KubernetesAPI, Kind: sim.Hang, Action: "PatchNode", Count: 2}))
	}
	reason := stop(h, op)
	if restart {
		h.Soon("a try at uncordoning", func() bool { return h.Emulator.Struck(sim.Hang) == 2 })
		h.Restart()
	}
	h.WantError(h.Finish(op), reason)
	equal(h, "cordons", h.cordoned(), []string{theirs})
	equal(h, "VMs and evictions", []int{len(h.VMs("a")), h.Emulator.VMs.Evictions()}, []int{3, 0})
}

// eachRemoval runs a subtest for each way to end the VMs of each kind of pool. The
// pool is "a", and has a pod on every VM.
func (h *Harness) eachRemoval(test func(h *Harness, pool drainedPool, way string, req proto.Message), opts Options) {
	for i, pool := range drainedPools[h.Provider] {
		for _, way := range []string{byReplacement, byDelete, byShrink, byNodeDelete, byNodeReplace, byRoll} {
			if way == byReplacement && pool.replacement == "" {
				continue
			}
			h.apart(fmt.Sprintf("%s of pool %d", way, i), opts, func(h *Harness) {
				h.createWithPods(pool.spec)
				test(h, pool, way, h.removal(pool, way))
			})
		}
	}
}

func (h *Harness) leastDrained() drainedPool {
	pools := drainedPools[h.Provider]
	return pools[len(pools)-1]
}

// removal returns a request that ends some of a's VMs. It consents to nothing that
// a drain would make needless.
func (h *Harness) removal(pool drainedPool, way string) proto.Message {
	h.T.Helper()
	name := h.Name("a")
	switch way {
	case byReplacement:
		req := h.UpdateRequest("a", "*", Small, pool.spec, pool.replacement)
		req.AllowReplace = true
		return req
	case byDelete:
		return &pb.DeleteNodePoolRequest{Name: name}
	case byShrink:
		return &pb.ResizeNodePoolRequest{Name: name, Desired: new(int32(0))}
	case byNodeDelete, byNodeReplace:
		return &pb.DeleteNodeRequest{Name: name, Node: h.Nodes("a")[0].GetName(), Replace: way == byNodeReplace}
	}
	update := h.UpdateRequest("a", "bootDisk.sizeGib", `{"bootDisk":{"sizeGib":200}}`)
	if row, _ := h.Configured().Adapter.Traits().Field("bootDisk.sizeGib"); row.Disruption == pb.Change_RECREATES_NODES {
		return consenting(update)
	}
	h.Do(update)
	return &pb.RollNodePoolRequest{Name: name}
}

// consenting sets a request's allowDisruption.
func consenting(req proto.Message) proto.Message {
	m := req.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName("allow_disruption"), protoreflect.ValueOfBool(true))
	return req
}

// createWithPods makes the pool "a", with a pod of the app "web" on each of three VMs.
func (h *Harness) createWithPods(spec string) {
	h.T.Helper()
	h.Create("a", Small, spec)
	for i, vm := range h.VMs("a") {
		must(h.T, h.Emulator.VMs.AddPod(sim.Pod{Cloud: h.Provider, VM: vm.ID, Name: fmt.Sprint("web", i), Labels: map[string]string{"app": "web"}}))
	}
}

func (h *Harness) forbidEvictions() {
	h.T.Helper()
	must(h.T, h.Emulator.VMs.AddBudget(sim.Budget{Cloud: h.Provider, Name: "web"}))
}

func (h *Harness) allowEvictions() {
	h.T.Helper()
	must(h.T, h.Emulator.VMs.LiftBudget(sim.ClusterRef{Cloud: h.Provider}, "", "web"))
}

// beginBlocked makes a change, and returns once a budget has refused an eviction
// of ours or of the cloud's.
func (h *Harness) beginBlocked(req proto.Message) *longrunningpb.Operation {
	h.T.Helper()
	op := h.Begin(req)
	h.AsPolled("a refused eviction", Delay/stepsPerDelay, func() bool { return h.Latest(op).GetDone() || h.Emulator.VMs.Refusals() > 0 })
	if op := h.Latest(op); op.GetDone() {
		h.T.Fatalf("the operation ended in spite of the budget, with the error %v and the ends %+v", op.GetError(), h.Emulator.Ends())
	}
	return op
}

func (h *Harness) cordoned() []string {
	h.Emulator.CatchUp()
	return h.Emulator.VMs.Cordoned(h.Provider)
}

// killedPods returns the pods that were on a VM when it ended.
func (h *Harness) killedPods() (pods []string) {
	for _, end := range h.Emulator.Ends() {
		pods = append(pods, end.Pods...)
	}
	return pods
}

// wantDrained checks that VMs have ended, and none with a pod on it.
func (h *Harness) wantDrained() {
	h.T.Helper()
	if len(h.Emulator.Ends()) == 0 || len(h.killedPods()) > 0 {
		h.T.Errorf("want VMs to have ended with no pod on them: %+v", h.Emulator.Ends())
	}
}
