package adaptertest

import (
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// Headline is the README's request.
const Headline = `{"shape":{"vcpus":4,"memoryGib":16},"image":{"os":{"family":"ubuntu"}},"allocation":{"capacityType":"SPOT"},"size":{"desired":3},"labels":{"team":"ml"}}`

// portableCases use only the API, so they can run against a real account too.
var portableCases = []testCase{
	{name: "one spec gives three ready spot nodes", run: func(h *Harness) {
		pool := h.Create("ml", Headline)
		equal(h, "the spec read back", plan.SpecOf(pool), h.Spec(Headline))
		nodes := h.Nodes("ml")
		equal(h, "nodes", len(nodes), 3)
		for _, n := range nodes {
			if n.GetState() != pb.Node_READY || !n.GetSpot() || n.GetVcpus() < 4 || n.GetMemoryGib() < 16 || n.GetZone() == "" {
				h.T.Errorf("not a ready spot node of the size: %v", n)
			}
		}
		if h.Emulator != nil {
			equal(h, "VMs", len(h.VMs("ml")), 3)
			for _, vm := range h.VMs("ml") {
				if !vm.Spot || vm.VCPUs < 4 || vm.MemoryGiB < 16 || vm.Baseline != "BASELINE_1_1" || !isUbuntu(vm) {
					h.T.Errorf("not an Ubuntu spot VM of the size: %+v", vm)
				}
			}
		}
		h.Delete("ml")
		must(h.T, h.Sync())
		for _, left := range h.List() {
			if left.GetStatus().GetNativeId() == pool.GetStatus().GetNativeId() {
				h.T.Errorf("the cloud still has %v", left)
			}
		}
	}},
	{name: "resize up and to zero", run: func(h *Harness) {
		h.Create("a", Small, `{"size":{"desired":0}}`)
		for _, n := range []int32{6, 3, 0} {
			pool := h.Resize("a", n)
			equal(h, "desired and ready", []int32{pool.GetSize().GetDesired(), pool.GetStatus().GetReadyNodes(), int32(len(h.Nodes("a")))}, []int32{n, n, n})
		}
	}},
	{name: "labels, taints and tags change and clear", run: func(h *Harness) {
		h.Create("a", Small, `{"labels":{"a":"1","example.com/b":"2"},"taints":[{"key":"gpu","value":"yes","effect":"NO_SCHEDULE"}],"tags":{"owner":"ml","cost":"x1"}}`)
		for _, spec := range []string{
			`{"labels":{"a":"3","c":""},"taints":[{"key":"batch","effect":"NO_EXECUTE"},{"key":"gpu","value":"no","effect":"NO_SCHEDULE"}],"tags":{"owner":"web"}}`,
			`{}`,
		} {
			h.Update("a", "labels,taints,tags", spec)
			live := h.Live("a")
			equal(h, "in the cloud", &pb.NodePool{Labels: live.GetLabels(), Taints: live.GetTaints(), Tags: live.GetTags()}, h.Spec(spec))
		}
	}},
	{name: "bounds move with the count", run: func(h *Harness) {
		h.Create("a", Small, `{"size":{"desired":3,"min":3,"max":3}}`)
		h.Refused(&pb.ResizeNodePoolRequest{Name: h.Name("a"), Desired: new(int32(6))}, problem.InvalidSpec, "size.desired", "size.max")
		equal(h, "ready", h.Update("a", "size", `{"size":{"desired":6,"min":6,"max":9}}`).GetStatus().GetReadyNodes(), 6)
		equal(h, "ready", h.Update("a", "size", `{"size":{"desired":0,"max":0}}`).GetStatus().GetReadyNodes(), 0)
		equal(h, "ready", h.Update("a", "size", `{"size":{"desired":3}}`).GetStatus().GetReadyNodes(), 3)
	}},
	{name: "deletion protection", run: func(h *Harness) {
		h.Create("a", Small, `{"size":{"desired":0},"deletionProtection":true}`)
		h.Refused(&pb.DeleteNodePoolRequest{Name: h.Name("a")}, problem.DeletionProtected)
		h.Update("a", "deletion_protection", `{}`)
		h.Delete("a")
	}},
	{name: "what cannot work is refused first", run: func(h *Harness) {
		for _, c := range []struct {
			spec     string
			reason   problem.Reason
			mentions []string
		}{
			{`{"shape":{"vcpus":4000}}`, problem.NoMatchingShape, []string{"shape.vcpus", "the largest is"}},
			{`{"shape":{"machineTypes":["nope"]}}`, problem.NoMatchingShape, []string{"shape.machineTypes", "nearest"}},
			{`{"shape":{"gpu":{"model":"voodoo"}}}`, problem.NoMatchingShape, []string{"shape.gpu", "nvidia-"}},
			{`{"image":{"os":{"family":"plan9"}}}`, problem.NoMatchingImage, []string{"image.os", "there is"}},
			{`{"image":{"name":"nope"}}`, problem.NoMatchingImage, []string{"image.name"}},
			{`{"image":{"id":"img-00000000"}}`, problem.NoMatchingImage, []string{"image.id"}},
			{`{"size":{"desired":3,"min":4,"max":2}}`, problem.InvalidSpec, []string{"size.min", "size.max"}},
			{`{"allocation":{"zones":["mars-1"]}}`, problem.InvalidSpec, []string{"allocation.zones", "it has"}},
			{`{"labels":{"a":"$(reboot)"}}`, problem.InvalidSpec, []string{"labels"}},
			{`{"taints":[{"key":"a';b","effect":"NO_SCHEDULE"}]}`, problem.InvalidSpec, []string{"taints[0].key"}},
		} {
			h.Refused(h.CreateRequest("a", Small, c.spec), c.reason, c.mentions...)
		}
	}},
}
