package kube_test

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const burstable = `{"shape":{"vcpus":4,"memoryGib":16,"cpuBaseline":"BASELINE_1_2"}}`

// undrained holds, for each cloud, a pool that it does not drain, and a change
// that replaces that pool. ESS makes every change in place.
var undrained = map[string]struct{ spec, replacement string }{
	"tke": {`{}`, `{"shape":{"vcpus":8,"memoryGib":32}}`},
	"ess": {`{}`, ""},
	"oke": {burstable, `{"shape":{"vcpus":4,"memoryGib":16,"cpuBaseline":"BASELINE_1_8"}}`},
}

// rig is the service with a kubeconfig. Each VM that joins gets a Node, and a pod
// of the same name. A Node stays Ready after its VM goes, as a real one does for
// most of a minute.
type rig struct {
	*adaptertest.Harness
	*world
	// joined holds the Nodes' names by VM.
	joined map[string]string
}

func newRig(t *testing.T, provider string, drainTimeout time.Duration) *rig {
	t.Helper()
	w := newWorld(t)
	h := adaptertest.Start(t, provider, adaptertest.Options{Config: func(c *configpb.Config) {
		c.Clusters[0].Kubeconfig, c.DrainTimeout = w.kubeconfig(t, "nodepoold"), durationpb.New(drainTimeout)
	}})
	return &rig{h, w, map[string]string{}}
}

func (r *rig) vms() map[string]sim.Node {
	all := map[string]sim.Node{}
	for _, pool := range r.CloudPools() {
		for _, vm := range pool.Nodes {
			all[vm.ID] = vm
		}
	}
	return all
}

func (r *rig) join() {
	for id, vm := range r.vms() {
		if r.joined[id] != "" {
			continue
		}
		name := fmt.Sprint(r.ns, "-", len(r.joined))
		prefix := map[string]string{"tke": "qcloud:///900001/", "ess": "ap-southeast-1.", "gke": "gce://demo/" + vm.Zone + "/"}[r.Provider]
		// The pod comes first, so that no drain finds the Node empty.
		r.addPod(name, name)
		r.addNode(name, prefix+id, "", corev1.ConditionTrue)
		r.joined[id] = name
	}
}

// finish plays the kubelets until an operation succeeds. It returns the Nodes
// whose VMs went, and those that were drained while their VMs ran.
func (r *rig) finish(op *longrunningpb.Operation) (gone, drained []string) {
	r.t.Helper()
	before := r.vms()
	r.Eventually(op.GetName(), func() bool {
		r.join()
		if evicted := r.evicted(); len(evicted) > 0 {
			r.Soon("the drain to hold the operation", func() bool {
				return r.Latest(op).GetDone() || strings.HasPrefix(r.Metadata(op).GetDetail(), "draining: ")
			})
			// A removal that the cloud had been asked for would now be over.
			r.Emulator.Advance(2 * adaptertest.Delay)
			for id := range r.vms() {
				if name := r.joined[id]; slices.Contains(evicted, name) && r.cordoned(name) {
					drained = append(drained, name)
				}
			}
			for _, name := range evicted {
				r.stopPod(name)
			}
		}
		return r.Latest(op).GetDone()
	})
	must(r.t, r.Finish(op))
	// The API server's cache may lag, and the time that first VMs get to join is short here.
	r.join()
	r.Soon("the kubeconfig to prove right", func() bool { return sure(r.Configured().CanDrain(r.t.Context())) })
	after := r.vms()
	for id := range before {
		if _, alive := after[id]; !alive {
			gone = append(gone, r.joined[id])
		}
	}
	return slices.Sorted(slices.Values(gone)), slices.Sorted(slices.Values(drained))
}

// drains makes a change that must remove n VMs, and drain just those first.
func (r *rig) drains(n int, req proto.Message) {
	r.t.Helper()
	op := r.Begin(req)
	if gone, drained := r.finish(op); len(gone) != n || !slices.Equal(gone, drained) {
		r.t.Fatalf("%T removed %v and drained %v, want the same %d", req, gone, drained, n)
	}
	if warnings := r.Metadata(op).GetWarnings(); strings.Contains(fmt.Sprint(warnings), "drained") {
		r.t.Errorf("%T warned: %v", req, warnings)
	}
}

func (r *rig) waitsFor(op *longrunningpb.Operation, detail string) {
	r.t.Helper()
	r.Eventually(detail, func() bool { return r.Latest(op).GetDone() || r.Metadata(op).GetDetail() == detail })
	if r.Latest(op).GetDone() {
		r.t.Fatalf("the operation ended, with the error %v, before %q", r.Latest(op).GetError(), detail)
	}
}

func (r *rig) firstNode() *pb.Node { return r.Nodes("a")[0] }

// onClouds runs one test per cloud at a time, as its emulators repeat their VM IDs.
func onClouds(t *testing.T, providers []string, test func(t *testing.T, provider string)) {
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			test(t, provider)
		})
	}
}

func TestReadyMeansTheNodeIsReady(t *testing.T) {
	onClouds(t, configpb.ProviderNames(), func(t *testing.T, provider string) {
		r := newRig(t, provider, time.Hour)
		r.finish(r.Begin(r.CreateRequest("a", adaptertest.Small)))
		op := r.Begin(&pb.ResizeNodePoolRequest{Name: r.Name("a"), Desired: new(int32(6))})
		r.Eventually("the VMs", func() bool { return len(r.vms()) == 6 })
		r.Emulator.Advance(adaptertest.Delay)
		r.waitsFor(op, "waiting for nodes: 3 of 6 ready")
		r.finish(op)
		if source := r.Settled("a").GetStatus().GetReadinessSource(); source != pb.NodePoolStatus_KUBERNETES {
			t.Errorf("readinessSource is %s", source)
		}
		r.setReady(r.ns+"-0", corev1.ConditionFalse)
		r.Soon("a sync to notice", func() bool { return r.Sync() == nil && r.Get("a").GetStatus().GetReadyNodes() == 5 })
		if unready := slices.DeleteFunc(r.Nodes("a"), func(n *pb.Node) bool { return n.GetState() != pb.Node_NOT_READY }); len(unready) != 1 {
			t.Errorf("want one unready node: %v", unready)
		}
	})
}

func TestAnOldNodeDoesNotVouchForItsReplacement(t *testing.T) {
	r := newRig(t, "ess", time.Hour)
	r.finish(r.Begin(r.CreateRequest("a", adaptertest.Small, `{"size":{"desired":1}}`)))
	r.stopPod(r.ns + "-0")
	op := r.Begin(&pb.DeleteNodeRequest{Name: r.Name("a"), Node: r.firstNode().GetName(), Replace: true})
	r.Eventually("the new VM", func() bool { vms := r.VMs("a"); return len(vms) == 1 && r.joined[vms[0].ID] == "" })
	r.Emulator.Advance(adaptertest.Delay)
	r.waitsFor(op, "waiting for nodes: 0 of 1 ready")
	if ready := r.Refresh("a").GetStatus().GetReadyNodes(); ready != 0 {
		t.Errorf("%d nodes are ready before the new VM has joined", ready)
	}
	r.finish(op)
}

func TestEveryRemovalDrainsFirst(t *testing.T) {
	onClouds(t, slices.Collect(maps.Keys(undrained)), func(t *testing.T, provider string) {
		r, pool := newRig(t, provider, time.Hour), undrained[provider]
		name := r.Name("a")
		r.drains(0, r.CreateRequest("a", adaptertest.Small, pool.spec, `{"size":{"desired":5}}`))
		r.drains(1, &pb.DeleteNodeRequest{Name: name, Node: r.firstNode().GetName()})
		r.drains(1, &pb.DeleteNodeRequest{Name: name, Node: path.Base(r.firstNode().GetName()), Replace: true})
		r.drains(2, &pb.ResizeNodePoolRequest{Name: name, Desired: new(int32(2))})
		r.Settled("a")

		r.drains(0, r.UpdateRequest("a", "bootDisk.sizeGib", `{"bootDisk":{"sizeGib":200}}`))
		r.drains(2, &pb.RollNodePoolRequest{Name: name})
		r.Settled("a")

		if pool.replacement != "" {
			replace := r.UpdateRequest("a", "", pool.replacement)
			replace.AllowReplace = true
			r.drains(2, replace)
			r.Settled("a")
		}
		r.drains(2, &pb.DeleteNodePoolRequest{Name: name})
	})
}

func TestABudgetKeepsTheVM(t *testing.T) {
	onClouds(t, slices.Collect(maps.Keys(undrained)), func(t *testing.T, provider string) {
		r := newRig(t, provider, 50*time.Millisecond)
		r.drains(0, r.CreateRequest("a", adaptertest.Small, undrained[provider].spec, `{"size":{"desired":1}}`))
		pod := r.ns + "-0"
		r.addBudget(pod)
		r.allowDisruptions(0)
		for _, req := range []proto.Message{
			&pb.DeleteNodeRequest{Name: r.Name("a"), Node: r.firstNode().GetName()},
			&pb.ResizeNodePoolRequest{Name: r.Name("a"), Desired: new(int32(0))},
			&pb.DeleteNodePoolRequest{Name: r.Name("a")},
		} {
			r.Emulator.ClearCalls()
			r.WantError(r.Try(req), problem.DrainTimeout, r.ns+"/"+pod, "disruption budget quorum")
			if len(r.vms()) != 1 || len(r.Writes()) > 0 || r.cordoned(pod) || len(r.evicted()) > 0 {
				t.Fatalf("%T: want the VM uncordoned and untouched; the writes were %v", req, r.WriteActions())
			}
		}
		r.stopPod(pod)
		r.Delete("a")
	})
}

func TestManagedPoolsAreLeftToTheCloudUntilTheyGo(t *testing.T) {
	onClouds(t, []string{"oke", "gke"}, func(t *testing.T, provider string) {
		r := newRig(t, provider, time.Hour)
		name := r.Name("a")
		r.finish(r.Begin(r.CreateRequest("a", adaptertest.Small, `{"size":{"desired":6}}`)))
		// Compute, which removes a named GKE node, does not drain it.
		_, drained := r.finish(r.Begin(&pb.DeleteNodeRequest{Name: name, Node: r.firstNode().GetName()}))
		if want := map[string]int{"gke": 1}[provider]; len(drained) != want {
			t.Errorf("the node delete drained %v, want %d", drained, want)
		}
		if _, drained := r.finish(r.Begin(&pb.ResizeNodePoolRequest{Name: name, Desired: new(int32(3))})); len(drained) > 0 {
			t.Errorf("the shrink drained %v", drained)
		}
		// The clouds give a pool that goes only so long to drain.
		r.drains(3, &pb.DeleteNodePoolRequest{Name: name})
	})
}
