package adaptertest

import (
	"fmt"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const external = `{"size":{"desired":3,"mode":"EXTERNAL"}}`

// countCases hold the rule that only a request about the count changes it.
var countCases = []testCase{
	{name: "a roll with nothing outdated leaves a drifted count alone", run: func(h *Harness) {
		h.Create("a", Small)
		h.resizeOutside("a", 12)
		h.Emulator.ClearCalls()
		h.wantCounts(h.Do(&pb.RollNodePoolRequest{Name: h.Name("a"), ValidateOnly: true}), 12, 12, 0)
		h.Do(&pb.RollNodePoolRequest{Name: h.Name("a")})
		equal(h, "writes", h.WriteActions(), nil)
		h.wantCloud(12)
	}},
	{name: "a roll keeps a drifted count", run: func(h *Harness) {
		h.Create("a", Small)
		h.resizeOutside("a", 6)
		op := h.beginRoll("a")
		h.wantCounts(h.Metadata(op), 6, 6, 6)
		must(h.T, h.Finish(op))
		h.wantUbuntu("a", 6)
	}},
	{name: "nodes that an autoscaler adds during a roll stay", opts: Options{Kubernetes: true}, run: func(h *Harness) {
		if cloudDrains[h.Provider] {
			return // the cloud rolls, and lets nobody resize meanwhile
		}
		h.Create("a", Small, external)
		h.addPods()
		release := h.holdDrains()
		op := h.beginRoll("a")
		h.awaitDrain()
		must(h.T, h.Outside().Resize(h.CloudPool("a").ID, 8))
		release()
		must(h.T, h.Finish(op))
		h.Settled("a")
		h.wantUbuntu("a", 8)
		h.wantNoPodKilled()
		equal(h, "VMs ended", len(h.Emulator.VMs.Ends()), 3)
	}},
	{name: "a stopped roll's surge is neither kept nor built on", opts: Options{Config: func(c *configpb.Config) {
		c.Clusters[0].Guardrails = &configpb.Guardrails{MaxNodes: new(int32(4))}
	}}, run: func(h *Harness) {
		if cloudDrains[h.Provider] {
			return // the surge is the cloud's own
		}
		h.Create("a", Small, `{"size":{"desired":4,"max":4,"mode":"EXTERNAL"},"upgrade":{"maxSurge":4}}`)
		h.outdate("a")
		roll, id := &pb.RollNodePoolRequest{Name: h.Name("a"), AllowDisruption: true}, h.CloudPool("a").ID
		target := func() int {
			n, err := h.Outside().Target(id)
			must(h.T, err)
			return n
		}
		for range 2 {
			op := h.Begin(roll)
			h.AsPolled("the surge", Delay/200, func() bool { return target() > 4 && strings.Contains(h.Metadata(op).GetDetail(), "waiting for nodes") })
			h.Cancel(op)
			equal(h, "the count with the surge", target(), 8)
			equal(h, "drift", h.Refresh("a").GetStatus().GetDrift(), nil)
		}
		h.Do(roll)
		h.Settled("a")
		h.wantUbuntu("a", 4)
	}},
	{name: "applying the spec takes back a stopped roll's surge", run: func(h *Harness) {
		if cloudDrains[h.Provider] {
			return
		}
		h.Create("a", Small, external)
		op := h.beginRoll("a")
		h.AsPolled("the surge", Delay/200, func() bool { return strings.Contains(h.Metadata(op).GetDetail(), "3 of 4") })
		h.Cancel(op)
		h.Eventually("the surge node", func() bool { return len(h.VMs("a")) == 4 })
		h.wantCounts(h.Do(h.UpdateRequest("a", "labels", `{"labels":{"x":"y"}}`)), 4, 4, 0)
		again := h.UpdateRequest("a", "labels", `{"labels":{"x":"y"}}`)
		h.Refused(again, problem.DisruptionNotAllowed)
		again.AllowDisruption = true
		h.wantCounts(h.Do(again), 4, 3, 1)
		h.Settled("a")
		h.wantCloud(3)
	}},
	{name: "a resize to the count of a stopped roll's surge makes that the pool's own", run: func(h *Harness) {
		if cloudDrains[h.Provider] {
			return
		}
		h.Create("a", Small)
		op := h.beginRoll("a")
		h.AsPolled("the surge", Delay/200, func() bool { return strings.Contains(h.Metadata(op).GetDetail(), "3 of 4") })
		h.Cancel(op)
		h.Resize("a", 4)
		h.wantCloud(4)
	}},
	{name: "a shrink does not end more nodes than its plan said", run: func(h *Harness) {
		h.Create("a", Small, `{"size":{"desired":6}}`)
		id := h.CloudPool("a").ID
		h.Fault(sim.Fault{Kind: sim.Busy})
		op := h.Begin(&pb.ResizeNodePoolRequest{Name: h.Name("a"), Desired: new(int32(3)), AllowDisruption: true})
		h.wantCounts(h.Metadata(op), 6, 3, 3)
		h.Stop()
		h.Emulator.ClearFaults()
		must(h.T, h.Outside().Resize(id, 12))
		h.Eventually("the autoscaler's nodes", func() bool { return len(h.CloudPools()[0].Nodes) == 12 })
		h.Restart()
		h.WantError(h.Finish(op), problem.PlanOutdated)
		h.wantCloud(12)
	}},
	{name: "a lower maximum is met", run: func(h *Harness) {
		h.Create("a", Small, `{"size":{"desired":3,"max":9,"mode":"EXTERNAL"}}`)
		h.resizeOutside("a", 6)
		h.Update("a", "size", `{"size":{"desired":3,"max":3,"mode":"EXTERNAL"}}`)
		h.wantCloud(3)
	}},
	{name: "applying again to a pool that is short of nodes is a real try", run: func(h *Harness) {
		h.Create("a", Small)
		h.Fault(sim.Fault{Kind: sim.StockOut})
		nine := h.UpdateRequest("a", "*", Small, `{"size":{"desired":9}}`)
		h.WantError(h.Try(nine), problem.StockOut)
		if p := h.Plan("a", Small, `{"size":{"desired":9}}`); len(p.GetChanges()) == 0 {
			h.T.Errorf("the plan shows no change: %v", p)
		}
		h.WantError(h.Try(nine), problem.StockOut)
		h.Emulator.ClearFaults()
		h.Do(nine)
		h.wantCloud(9)
	}},
	{name: "a roll counts nodes, with no surge too", run: func(h *Harness) {
		h.Create("a", Small, `{"size":{"desired":3,"min":3,"max":3},"upgrade":{"maxSurge":0,"maxUnavailable":1}}`)
		op := h.beginRoll("a")
		h.AsPolled("the roll", Delay/stepsPerDelay, func() bool {
			done := h.Metadata(op).GetNodesDone()
			if ended := len(h.Emulator.VMs.Ends()); int(done) > ended {
				h.T.Fatalf("%d nodes are said to be replaced, and %d have ended", done, ended)
			}
			return h.Latest(op).GetDone()
		})
		must(h.T, h.Finish(op))
		h.wantUbuntu("a", 3)
	}},
	{name: "a roll to the latest image refuses a caller's pin", run: func(h *Harness) {
		if h.Configured().Adapter.Traits().ImagesByName {
			return // a name there stands for the newest build
		}
		h.Create("a", Small, `{"image":{"id":"`+h.Plan("a", Small).GetImageId()+`"}}`)
		h.Refused(&pb.RollNodePoolRequest{Name: h.Name("a"), LatestImage: true}, problem.InvalidSpec, "pins")
	}},
	{name: "a plan names a downgrade", run: func(h *Harness) {
		if _, own := h.Configured().Adapter.Traits().Field("kubernetesVersion"); !own {
			return
		}
		newest := h.Configured().CachedCatalog().KubernetesVersion
		var minor int
		_, err := fmt.Sscanf(strings.TrimPrefix(newest, "v"), "1.%d", &minor)
		must(h.T, err)
		old := fmt.Sprintf(`{"kubernetesVersion":"1.%d"}`, minor-1)
		h.Create("a", Small, old)
		h.Do(&pb.RollNodePoolRequest{Name: h.Name("a"), KubernetesVersion: newest})
		if warnings := h.Plan("a", Small, old).GetWarnings(); !strings.Contains(strings.Join(warnings, " "), "downgrade") {
			h.T.Errorf("the plan does not say so: %v", warnings)
		}
	}},
}
