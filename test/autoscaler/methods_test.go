package autoscaler

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func (r *rig) call(method string, request Message) Message {
	r.t.Helper()
	reply, err := r.ca().Call(r.t.Context(), method, request)
	r.must(err)
	return reply
}

func seconds(n int) Message { return Message{}.WithInt(1, n) }

func TestTemplateDescribesTheNodesThatCome(t *testing.T) {
	onEachCloud(t, withKubernetes, func(r *rig) {
		a := r.group("a", 0, 9, `{"labels":{"team":"ml"},"taints":[{"key":"team","value":"ml","effect":"NO_SCHEDULE"}]}`)
		node, err := r.ca().Template(r.t.Context(), a)
		r.must(err)
		reply := r.call("NodeGroupTemplateNodeInfo", About(a))
		r.equal("the template for older clients", reply.Get(1), reply.Get(2))
		r.increase("a", 1)
		r.settle("a", 1)
		vm, has, free := r.VMs("a")[0], node.Status.Capacity, node.Status.Allocatable
		r.equal("capacity", []float64{float64(has.Cpu().Value()), float64(has.Memory().Value() >> 30)}, []float64{float64(vm.VCPUs), vm.MemoryGiB})
		for name, amount := range free {
			if all := has[name]; amount.Sign() <= 0 || amount.Cmp(all) > 0 || (name != corev1.ResourcePods && amount.Cmp(all) == 0) {
				r.t.Errorf("%s of %s %s is allocatable", &amount, &all, name)
			}
		}
		r.equal("labels", []string{node.Labels["team"], node.Labels[corev1.LabelOSStable], node.Labels[corev1.LabelArchStable], node.Labels[corev1.LabelInstanceTypeStable]},
			[]string{"ml", "linux", "amd64", vm.MachineType})
		if zone := node.Labels[corev1.LabelTopologyZone]; zone == "" || !strings.HasSuffix(r.Get("a").GetStatus().GetZones()[0], zone) {
			r.t.Errorf("the zone is %q", zone)
		}
		r.equal("taints", node.Spec.Taints, []corev1.Taint{{Key: "team", Value: "ml", Effect: corev1.TaintEffectNoSchedule}})
		r.equal("ready", node.Status.Conditions[0].Type == corev1.NodeReady && node.Status.Conditions[0].Status == corev1.ConditionTrue, true)
	})
}

// The client would otherwise buy nodes that repel the pods, or none for pods that select them.
func TestTemplateHasWhatTheCloudAdds(t *testing.T) {
	const google, preemptible = "cloud.google.com/", "oci.oraclecloud.com/oke-is-preemptible"
	const spot = `{"allocation":{"capacityType":"SPOT"}}`
	type marks struct{ spec, labels, taints string }
	for provider, cases := range map[string][]marks{
		"gke": {
			{spot, google + "gke-spot=true," + google + "gke-provisioning=spot,!" + google + "gke-accelerator", ""},
			{`{"shape":{"machineTypes":["n1-standard-4"],"gpu":{"model":"nvidia-t4"}}}`, google + "gke-accelerator=nvidia-tesla-t4,!" + google + "gke-spot", "nvidia.com/gpu=present:NoSchedule"},
			{`{"shape":{"machineTypes":["t2a-standard-4"]}}`, google + "machine-family=t2a", "kubernetes.io/arch=arm64:NoSchedule"},
			{`{"shape":{"machineTypes":["t2a-standard-4"]},"gke":{"native":{"config":{"taintConfig":{"architectureTaintBehavior":"NONE"}}}}}`, "kubernetes.io/arch=arm64", ""},
			{`{"gke":{"sandbox":"GVISOR"}}`, "sandbox.gke.io/runtime=gvisor", "sandbox.gke.io/runtime=gvisor:NoSchedule"},
			{`{"image":{"os":{"family":"windows"}}}`, "kubernetes.io/os=windows", "node.kubernetes.io/os=windows:NoSchedule"},
		},
		"oke": {
			{`{}`, "!" + preemptible, ""},
			{spot, preemptible + "=true", preemptible + ":NoSchedule"},
			{`{"shape":{"gpu":{"count":1}}}`, "!" + preemptible, "nvidia.com/gpu:NoSchedule"},
			{`{"shape":{"gpu":{"count":1}},"taints":[{"key":"nvidia.com/gpu","value":"ours","effect":"NO_SCHEDULE"}]}`, "!" + preemptible, "nvidia.com/gpu=ours:NoSchedule"},
		},
	} {
		t.Run(provider, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				r := start(t, provider, withKubernetes)
				for i, c := range cases {
					id := fmt.Sprint("pool-", i)
					node, err := r.ca().Template(t.Context(), r.group(id, 0, 9, c.spec))
					r.must(err)
					if provider == "gke" {
						c.labels += "," + google + "gke-nodepool=" + r.Get(id).GetStatus().GetNativeName()
					}
					selector, err := labels.Parse(c.labels)
					r.must(err)
					var taints []string
					for _, taint := range node.Spec.Taints {
						taints = append(taints, taint.ToString())
					}
					if !selector.Matches(labels.Set(node.Labels)) || strings.Join(taints, ",") != c.taints {
						t.Errorf("%s has %v and %q, want %s and %q", c.spec, node.Labels, taints, c.labels, c.taints)
					}
				}
			})
		})
	}
}

func TestGPUsPricesAndOptions(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		r := start(t, "gke", withKubernetes)
		a, gpu := r.group("a", 1, 9), r.group("gpu", 0, 2, `{"shape":{"gpu":{"model":"nvidia-t4","count":2},"vcpus":4,"memoryGib":15}}`)
		r.Create("fixed", `{"shape":{"vcpus":4,"memoryGib":16},"size":{"desired":1,"max":3}}`)
		r.Create("unbounded", `{"shape":{"vcpus":4,"memoryGib":16},"size":{"mode":"EXTERNAL"}}`)
		view := r.look()
		r.equal("groups", view.Groups, []Group{{a, 0, 9}, {gpu, 0, 2}})
		r.equal("the group of another pool's node", view.GroupOf[r.kubeNodes("fixed")[0].ProviderID], "")
		r.call("Cleanup", nil)

		template, err := r.ca().Template(t.Context(), gpu)
		r.must(err)
		r.equal("GPUs", template.Status.Allocatable.Name("nvidia.com/gpu", "").Value(), int64(2))
		r.equal("the label", string(r.call("GPULabel", nil).Get(1)), "nodepoold.io/gpu")
		r.equal("the model", string(r.call("GetAvailableGPUTypes", nil).Get(1).Get(1)), "nvidia-t4")

		hourly, err := strconv.ParseFloat(r.Refresh("a").GetStatus().GetHourlyCost().GetAmount(), 64)
		r.must(err)
		near := func(what string, got, want float64) {
			if want <= 0 || math.Abs(got-want) > 1e-5 {
				t.Errorf("%s costs %v, want %v", what, got, want)
			}
		}
		template, err = r.ca().Template(t.Context(), a)
		r.must(err)
		for _, node := range []Node{sent(r.kubeNodes("a")[0]), {Name: template.Name, Labels: template.Labels, Annotations: template.Annotations}} {
			near(node.Name, r.call("PricingNodePrice", Message{}.With(1, node.Encode()).With(4, seconds(3600)).With(5, seconds(3*3600))).Double(1), 2*hourly)
		}
		asks := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("8Gi")}
		pod, err := (&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: asks}}}}}).Marshal()
		r.must(err)
		near("half a node", r.call("PricingPodPrice", Message{}.With(4, pod).With(5, seconds(3600)).With(6, seconds(4*3600))).Double(1), 1.5*hourly)
		gpuPod := func(name corev1.ResourceName) (Message, error) {
			asks := corev1.ResourceList{name: resource.MustParse("1")}
			pod, err := (&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: asks}}}}}).Marshal()
			r.must(err)
			return r.ca().Call(t.Context(), "PricingPodPrice", Message{}.With(4, pod))
		}
		price, err := gpuPod("nvidia.com/gpu")
		r.must(err)
		near("one of two GPUs", price.Double(1), r.call("PricingNodePrice", Message{}.With(1, Node{Annotations: map[string]string{"nodepoold.io/node-group": gpu}}.Encode())).Double(1)/2)
		_, err = gpuPod("amd.com/gpu")
		r.refused(err, problem.NotFound, "what the pod asks for")
		// Releases up to 1.34 use other numbers.
		near("an early client's pod", r.call("PricingPodPrice", Message{}.With(1, pod).With(2, seconds(3600)).With(3, seconds(4*3600))).Double(1), 1.5*hourly)
		near("its node", r.call("PricingNodePrice", Message{}.With(1, sent(r.kubeNodes("a")[0]).Encode()).With(2, seconds(3600)).With(3, seconds(3*3600))).Double(1), 2*hourly)
		earlyUnneeded := func() time.Duration {
			got := r.call("NodeGroupGetOptions", About(a).With(2, Message{}.With(3, Message{}.WithInt(1, int(10*time.Minute))))).Get(1)
			return time.Duration(got.Get(3).Int64(1))
		}
		r.equal("its unneeded time", earlyUnneeded(), 10*time.Minute)

		defaults := Message{}.WithDouble(1, 0.5).WithInt(7, 1).With(8, seconds(600)).With(10, seconds(900))
		options := func() []float64 {
			got := r.call("NodeGroupGetOptions", About(a).With(2, defaults)).Get(1)
			return []float64{got.Double(1), float64(got.Int(7)), float64(got.Get(8).Int(1)), float64(got.Get(10).Int(1))}
		}
		r.equal("options", options(), []float64{0.5, 1, 600, 900})
		r.stuckRoll("ubuntu")
		r.equal("options during a roll", options(), []float64{0.5, 1, 48 * 3600, 900})
		r.equal("an early client's unneeded time during a roll", earlyUnneeded(), 48*time.Hour)
	})
}

func TestRefusalsChangeNothing(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		r, ctx := start(t, "ess", adaptertest.Options{}), t.Context()
		a := r.group("a", 3, 4, `{"size":{"mode":"EXTERNAL","desired":3,"min":2,"max":4}}`)
		r.group("b", 1, 4)
		nodes := r.kubeNodes("a")
		r.must(r.Outside().ProtectNode(r.CloudPool("a").ID, nodes[2].ID))
		r.Restart()
		time.Sleep(time.Second)
		writes, ca := len(r.Writes()), r.ca()
		r.refused(ca.Increase(ctx, a, 2), problem.InvalidSpec, "size.max")
		r.refused(ca.Increase(ctx, a, math.MaxInt32), problem.InvalidSpec, "size.max")
		r.refused(ca.Increase(ctx, a, -1), problem.InvalidSpec, "delta")
		r.refused(ca.Decrease(ctx, a, 1), problem.InvalidSpec, "delta")
		r.refused(ca.Decrease(ctx, a, math.MinInt32), problem.InvalidSpec, "delta")
		r.refused(ca.Increase(ctx, r.Name("c"), 1), problem.NotFound, "EXTERNAL")
		r.refused(ca.Delete(ctx, a, sent(nodes[0]), sent(r.kubeNodes("b")[0])), problem.NotFound, "provider ID")
		r.refused(ca.Delete(ctx, a, sent(nodes[0]), sent(nodes[1])), problem.InvalidSpec, "size.min")
		r.refused(ca.Delete(ctx, a, sent(nodes[2])), problem.CloudRefused, "protected")
		r.refused(ca.Delete(ctx, a, standIn(nodes[0].ProviderID, "unregistered")), problem.DisruptionNotAllowed, "not been drained")
		time.Sleep(5 * time.Second)
		r.equal("the target and the writes", []int{r.target("a"), len(r.Writes())}, []int{3, writes})

		// Some controller managers put a scheme in front.
		spelled := Node{ProviderID: "alicloud://" + nodes[0].ProviderID, Name: nodes[0].NodeName}
		owner, err := ca.GroupOf(ctx, spelled)
		r.must(err)
		instances, err := ca.Instances(ctx, a)
		r.must(err)
		r.equal("the spelling is taken up", owner == a && slices.Contains(instances, Instance{ID: spelled.ProviderID, State: Running}), true)
	})
}

// The client deletes all of a group's placeholders in one call, and sends each Node with its labels.
func TestOneCallDeletesManyNodes(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		r, ctx := start(t, "ess", adaptertest.Options{}), t.Context()
		a := r.group("a", 60, 2000)
		r.Fault(sim.Fault{Kind: sim.StockOut})
		r.increase("a", 1900)
		r.must(r.ca().Delete(ctx, a, r.placeholders(1900)...))
		r.equal("the target without the placeholders", r.target("a"), 60)

		var nodes []Node
		for _, n := range r.kubeNodes("a") {
			node := sent(n)
			for feature := range 200 {
				node.Labels[fmt.Sprint("feature.node.kubernetes.io/cpu-", feature)] = "true"
			}
			nodes = append(nodes, node)
		}
		r.must(r.ca().Delete(ctx, a, nodes...))
		r.equal("the target without the nodes", r.target("a"), 0)
	})
}

// The guard checks that a node is drained, whatever the client says.
func TestAnUndrainedNodeStays(t *testing.T) {
	onEachCloud(t, withKubernetes, func(r *rig) {
		a := r.group("a", 2, 9)
		node := r.kubeNodes("a")[0]
		r.must(r.Emulator.VMs.AddPod(sim.Pod{Cloud: r.Provider, VM: node.ID, Name: "db"}))
		r.must(r.Emulator.VMs.AddBudget(sim.Budget{Cloud: r.Provider, Name: "db"}))
		r.must(r.ca().Delete(r.t.Context(), a, sent(node)))
		r.await("a", "a drain", func() bool { return r.Emulator.VMs.Refusals() > 2 })
		r.must(r.Daemon.Service.Engine.Cancel(r.t.Context(), strings.TrimPrefix(r.Get("a").GetStatus().GetOperation(), "operations/"), "test"))
		r.settle("a", 2)
		r.equal("VMs that ended, and cordoned Nodes", append(r.ended(), r.Emulator.VMs.Cordoned(r.Provider)...), []string(nil))
	})
}

func TestGuardrailsAndAudit(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		r := start(t, "tke", adaptertest.Options{Config: func(c *configpb.Config) { c.Clusters[0].Guardrails = &configpb.Guardrails{MaxNodes: new(int32(4))} }})
		a := r.group("a", 1, 4)
		r.Refused(r.UpdateRequest("a", "size.max", `{"size":{"max":5}}`), problem.Guardrail)
		r.refused(r.ca().Increase(t.Context(), a, 4), problem.InvalidSpec, "size.max")
		r.increase("a", 3)
		r.settle("a", 4)
		going := r.kubeNodes("a")[:1]
		r.deleteTogether(going)
		r.settle("a", 3)
		reply, err := r.API.ListAuditEntries(t.Context(), &pb.ListAuditEntriesRequest{})
		r.must(err)
		var trail []string
		for _, e := range reply.GetAuditEntries()[:4] {
			trail = append(trail, strings.TrimSpace(e.GetTarget()+" "+e.GetVerb().String()+" "+e.GetOutcome().String()+" "+e.GetNode()))
		}
		r.equal("the trail", trail, []string{a + " DELETE_NODE SUCCEEDED", a + " DELETE_NODE ACCEPTED " + going[0].ID, a + " RESIZE SUCCEEDED", a + " RESIZE ACCEPTED"})
	})
}

func TestANodesGroupFollowsItsPool(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		r := start(t, "gke", adaptertest.Options{})
		a := r.group("a", 1, 4)
		id := r.kubeNodes("a")[0].ProviderID
		r.Update("a", "size", `{"size":{"mode":"FIXED","desired":1}}`)
		r.equal("the group of a fixed pool's node", r.look().GroupOf[id], "")
		time.Sleep(2 * time.Minute) // the group's record is swept
		r.Update("a", "size", `{"size":{"mode":"EXTERNAL","max":4}}`)
		r.settle("a", 1)
		r.equal("the group once it is left to the autoscaler again", r.look().GroupOf[id], a)
	})
}
