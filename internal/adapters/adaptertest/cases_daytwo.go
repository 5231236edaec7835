package adaptertest

import (
	"fmt"
	"path"
	"slices"

	"pgregory.net/rapid"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

var dayTwoCases = []testCase{
	{name: "the writes made are the writes planned", run: func(h *Harness) {
		// One pool takes a seeded walk through specs; each is a change from the last.
		for seed := range 12 {
			spec := specs.Example(seed)
			p := h.Plan("a", spec...)
			req := h.UpdateRequest("a", "*", spec...)
			req.AllowMissing, req.AllowDisruption, req.AllowReplace, req.Etag = true, true, true, p.GetEtag()
			h.Apply("a", req)
			equal(h, fmt.Sprint("the writes for ", spec), h.WriteActions(), Actions(p.GetSteps()))
			status := h.Get("a").GetStatus()
			equal(h, "machine types", status.GetMachineTypes(), p.GetMachineTypes())
			equal(h, "image", status.GetImageId(), p.GetImageId())
			if again := h.Plan("a", spec...); len(again.GetSteps()) > 0 || again.GetSpecChanged() {
				h.T.Fatalf("planning %v again gives %v", spec, again)
			}
		}
	}},
	{name: "a plan says what changes and why", run: func(h *Harness) {
		if p := h.Plan("a", Small); p.GetVerb() != pb.OperationMetadata_CREATE || p.GetMachineTypesReason() == "" || p.GetImageReason() == "" {
			h.T.Errorf("not an explained create: %v", p)
		}
		h.Create("a", Small)
		equal(h, "changes", h.Plan("a", Small, `{"size":{"desired":6}}`).GetChanges(),
			[]*pb.Change{{Field: "size.desired", OldValue: "3", NewValue: "6", Disruption: pb.Change_NONE}})
	}},
	{name: "a create falls back to the next type", run: func(h *Harness) {
		first := h.Plan("a", Small).GetMachineTypes()[0]
		h.Fault(sim.Fault{Kind: sim.StockOut, MachineType: first})
		op := h.Begin(h.CreateRequest("a", Small, `{"tags":{"owner":"ml"}}`))
		if h.fallsBack() {
			h.AsPolled("a second attempt", Delay/stepsPerDelay, func() bool { return len(h.Metadata(op).GetAttempts()) > 1 })
			h.Restart()
		}
		must(h.T, h.Finish(op))
		h.Settled("a")
		equal(h, "pools in the cloud", len(h.CloudPools()), 1)
		if vms := h.VMs("a"); len(vms) != 3 || slices.ContainsFunc(vms, func(vm sim.Node) bool { return vm.MachineType == first || vm.VCPUs < 4 }) {
			h.T.Errorf("want three VMs of another type than %s: %+v", first, vms)
		}
		if h.fallsBack() {
			attempts := h.Metadata(op).GetAttempts()
			if len(attempts) != 2 || attempts[0].GetMachineType() != first || attempts[0].GetError() == "" {
				h.T.Errorf("want a failed attempt at %s, then one more: %v", first, attempts)
			}
			equal(h, "attempts once the stock-out is remembered", len(h.Do(h.CreateRequest("b", Small)).GetAttempts()), 1)
		}
	}},
	{name: "a create falls back to other zones", run: func(h *Harness) {
		p := h.Plan("a", Small)
		h.Fault(sim.Fault{Kind: sim.StockOut, Zone: p.GetZones()[0]})
		h.Do(h.CreateRequest("a", Small, named(p.GetMachineTypes()[0])))
		h.Settled("a")
		equal(h, "pools and VMs", []int{len(h.CloudPools()), len(h.VMs("a"))}, []int{1, 3})
	}},
	{name: "a create falls back to on-demand only if allowed", run: func(h *Harness) {
		shape := named(h.Plan("a", Headline).GetMachineTypes()[0])
		h.Fault(sim.Fault{Kind: sim.StockOut, Spot: new(true)})
		h.WantError(h.Try(h.CreateRequest("strict", Headline, shape)), problem.StockOut)
		h.Do(h.CreateRequest("a", Headline, shape, `{"allocation":{"capacityType":"SPOT","fallBackToOnDemand":true}}`))
		equal(h, "the spec", h.Settled("a").GetAllocation().GetCapacityType(), pb.Allocation_SPOT)
		if vms := h.VMs("a"); len(vms) != 3 || vms[0].Spot {
			h.T.Errorf("want three on-demand VMs: %+v", vms)
		}
		equal(h, "pools in the cloud", len(h.CloudPools()), 2)
	}},
	{name: "foreign pools are read-only until adopted, and survive release", opts: Options{ForeignPools: 4}, run: func(h *Harness) {
		before := h.CloudPools()
		for _, found := range h.List() {
			id, name := path.Base(found.GetName()), found.GetName()
			equal(h, "managed", found.GetStatus().Managed, new(false))
			h.Refused(&pb.DeleteNodePoolRequest{Name: name}, problem.NotManaged)
			h.Refused(&pb.ResizeNodePoolRequest{Name: name, Desired: new(int32(0))}, problem.NotManaged)
			h.Refused(h.UpdateRequest(id, "", `{"labels":{"x":"y"}}`), problem.NotManaged)
			equal(h, "managed", h.Apply(id, &pb.AdoptNodePoolRequest{Name: name}).GetStatus().GetManaged(), true)
			h.Do(&pb.ReleaseNodePoolRequest{Name: name})
			must(h.T, h.Sync())
			equal(h, "managed", h.Get(id).GetStatus().GetManaged(), false)
			equal(h, "writes", h.WriteActions(), nil)
		}
		equal(h, "the cloud", h.CloudPools(), before)
		equal(h, "pools", len(h.List()), 4)

		id := path.Base(h.List()[0].GetName())
		h.Do(&pb.AdoptNodePoolRequest{Name: h.Name(id)})
		h.Resize(id, 6)
		h.Delete(id)
		equal(h, "pools in the cloud", len(h.CloudPools()), 3)
	}},
	{name: "with the database lost, our pools can be adopted again", run: func(h *Harness) {
		const id = "a-name-of-the-full-length"
		was := h.Create(id, Headline, `{"taints":[{"key":"k","effect":"NO_SCHEDULE"}]}`)
		h.Start.DataDir = h.T.TempDir()
		h.Restart()
		must(h.T, h.Sync())
		now := h.Apply(id, &pb.AdoptNodePoolRequest{Name: h.Name(id)})
		equal(h, "what it keeps", &pb.NodePool{Uid: now.GetUid(), Labels: now.GetLabels(), Taints: now.GetTaints()}, &pb.NodePool{Uid: was.GetUid(), Labels: was.GetLabels(), Taints: was.GetTaints()})
	}},
	{name: "drift shows, and is repaired only when asked", run: func(h *Harness) {
		h.Create("a", Small)
		h.resizeOutside("a", 6)
		must(h.T, h.Sync())
		equal(h, "drift", h.Get("a").GetStatus().GetDrift(), []*pb.Drift{{Field: "size.desired", Wanted: "3", Found: "6"}})
		req := h.UpdateRequest("a", "*", Small)
		equal(h, "steps unasked", h.Do(req).GetSteps(), nil)
		req.RepairDrift, req.AllowDisruption = true, true
		h.Apply("a", req)
		equal(h, "VMs", len(h.VMs("a")), 3)
	}},
	{name: "a vanished pool is MISSING until repaired", run: func(h *Harness) {
		h.Create("a", Small)
		must(h.T, h.Emulator.Clouds[h.Provider].Remove(h.CloudPool("a").ID))
		must(h.T, h.Sync())
		equal(h, "state", h.Get("a").GetStatus().GetState(), pb.NodePoolStatus_MISSING)
		req := h.UpdateRequest("a", "*", Small)
		h.Refused(req, problem.PoolMissing, "repairDrift")
		// What was attached to a TKE or ESS group went with it, and cannot be read any more.
		req.RepairDrift, req.AllowSettingsLoss = true, h.Provider == "tke" || h.Provider == "ess"
		h.Apply("a", req)
		equal(h, "VMs", len(h.VMs("a")), 3)
	}},
	{name: "a watch follows a pool's life across a restart", run: func(h *Harness) {
		token, states := "", []string{}
		watch := func(until string) {
			stream, err := h.API.WatchNodePools(h.T.Context(), &pb.WatchNodePoolsRequest{Parent: h.Cluster, ResumeToken: token})
			must(h.T, err)
			for seen := ""; seen != until; {
				event, err := stream.Recv()
				must(h.T, err)
				if token, seen = event.GetResumeToken(), event.GetType().String(); event.GetType() == pb.WatchNodePoolsResponse_CHANGED {
					seen = event.GetNodePool().GetStatus().GetState().String()
				}
				states = append(states, seen)
			}
		}
		watch("CURRENT")
		h.Create("a", Small)
		watch("READY")
		h.Delete("a")
		h.Restart()
		watch("REMOVED")
		equal(h, "events", slices.Compact(states), []string{"CURRENT", "CREATING", "READY", "DELETING", "REMOVED"})
	}},
}

// specs generates specs that every cloud takes, as parts for Harness.Spec.
var specs = rapid.Custom(func(t *rapid.T) []string {
	oneOf := func(parts ...string) string { return rapid.SampledFrom(parts).Draw(t, "part") }
	return []string{
		oneOf(`{"shape":{"vcpus":4,"memoryGib":16}}`, `{"shape":{"vcpus":8,"memoryGib":32}}`),
		oneOf(`{"size":{"desired":3}}`, `{"size":{"desired":0}}`, `{"size":{"desired":6,"min":3,"max":6}}`, `{"size":{"desired":3,"max":3}}`),
		oneOf(`{}`, ubuntu),
		oneOf(`{}`, `{"allocation":{"capacityType":"SPOT"}}`),
		oneOf(`{}`, `{"labels":{"a":"1"}}`, `{"labels":{"a":"2","b":""}}`),
		oneOf(`{}`, `{"taints":[{"key":"k","effect":"NO_SCHEDULE"}]}`),
		oneOf(`{}`, `{"tags":{"owner":"ml"}}`),
		oneOf(`{}`, `{"bootDisk":{"sizeGib":120}}`),
		oneOf(`{}`, `{"upgrade":{"maxSurge":2,"maxUnavailable":1}}`),
	}
})

func named(machineType string) string {
	return `{"shape":{"vcpus":4,"memoryGib":16,"machineTypes":["` + machineType + `"]}}`
}

// fallsBack reports whether a fallback is nodepoold's work, not the cloud's.
func (h *Harness) fallsBack() bool { return h.Configured().Adapter.Traits().MaxMachineTypes == 1 }
