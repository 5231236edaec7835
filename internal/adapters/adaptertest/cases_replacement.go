package adaptertest

import (
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// replacing makes a case that runs on the clouds where some change needs a new
// pool. It is given that change.
func replacing(name string, opts Options, run func(h *Harness, change string)) testCase {
	return testCase{name: name, opts: opts, run: func(h *Harness) {
		if change, needed := needsNewPool[h.Provider]; needed {
			run(h, change)
		}
	}}
}

func (h *Harness) replaceRequest(spec ...string) *pb.UpdateNodePoolRequest {
	req := h.UpdateRequest("a", "*", spec...)
	req.AllowReplace, req.AllowDisruption = true, true
	return req
}

// stopBeforePromotion leaves a replacement with a successor that has all its nodes.
func (h *Harness) stopBeforePromotion(req *pb.UpdateNodePoolRequest) {
	h.T.Helper()
	op := h.Begin(req)
	h.AsPolled("the successor's nodes to be asked for", Delay/100, func() bool {
		id := h.native(pb.NativePool_SUCCESSOR)
		if id == "" {
			return false
		}
		target, _ := h.Outside().Target(h.inCloud(id)) // one that is not there yet aims for none
		return target > 0
	})
	h.Cancel(op)
	h.Emulator.Advance(3 * Delay)
	must(h.T, h.Sync())
}

// stopAfterPromotion leaves a replacement with its predecessor, which has pods.
func (h *Harness) stopAfterPromotion(req *pb.UpdateNodePoolRequest) {
	h.T.Helper()
	h.addPods()
	release := h.holdDrains()
	op := h.Begin(req)
	h.awaitDrain()
	h.Cancel(op)
	release()
}

// failOnQuota has a change fail on quota, and then gives the quota back. The cloud's
// own retries run out first. An operation waits for the next of those for a number of
// polls, and on a slow machine they can pass before the test has moved the clock.
func (h *Harness) failOnQuota(req *pb.UpdateNodePoolRequest) {
	h.T.Helper()
	h.Fault(sim.Fault{Kind: sim.Quota})
	h.WantError(h.Try(req), problem.QuotaExceeded)
	h.Emulator.Advance(20 * Delay)
	h.Emulator.CatchUp()
	h.Emulator.ClearFaults()
}

// replacementCases hold the rules on successors, and on the pools that a stopped
// replacement leaves.
var replacementCases = []testCase{
	replacing("a successor gets the count that the pool drifted to", Options{}, func(h *Harness, change string) {
		h.Create("a", Small)
		h.resizeOutside("a", 12)
		h.wantCounts(h.Plan("a", Small, change), 12, 12, 12)
		h.Do(h.replaceRequest(Small, change))
		h.wantCloud(12)
	}),
	replacing("a successor follows a pool that grows meanwhile", Options{}, func(h *Harness, change string) {
		h.Create("a", Small)
		old := h.CloudPool("a").ID
		h.Meanwhile(anyWrite, func() { must(h.T, h.Outside().Resize(old, 12)) })
		h.wantCounts(h.Do(h.replaceRequest(Small, change)), 3, 12, 12)
		h.wantCloud(12)
	}),
	replacing("a successor gets the count that the change asks for", Options{}, func(h *Harness, change string) {
		h.Create("a", Small, `{"size":{"desired":6}}`)
		h.wantCounts(h.Do(h.replaceRequest(Small, change)), 6, 3, 6)
		h.Settled("a")
		h.wantCloud(3)
	}),
	replacing("a count that was taken back does not bind the next try", Options{}, func(h *Harness, change string) {
		const six = `{"size":{"desired":6}}`
		h.Create("a", Small, six)
		h.stopBeforePromotion(h.replaceRequest(Small, change))
		h.Do(h.replaceRequest(Small, six, change))
		h.wantCloud(6)
	}),
	replacing("no request and no outsider lets the old pool go before its successor is ready", Options{}, func(h *Harness, change string) {
		const six = `{"size":{"desired":6}}`
		h.Create("a", Small, six)
		req := h.replaceRequest(Small, six, change)
		req.MinReadyPercent = new(int32(0))
		h.stopBeforePromotion(req)
		must(h.T, h.Outside().Resize(h.inCloud(h.native(pb.NativePool_SUCCESSOR)), 0))
		h.Emulator.Advance(3 * Delay)
		h.wantCloud(0, 6)
		op := h.Begin(req)
		h.AsPolled("the replacement", Delay/stepsPerDelay, func() bool {
			if !slices.ContainsFunc(h.CloudPools(), func(p sim.Pool) bool { return len(p.Nodes) == 6 }) {
				h.T.Fatalf("no pool has six VMs: %+v", h.CloudPools())
			}
			return h.Latest(op).GetDone()
		})
		must(h.T, h.Finish(op))
		h.wantCloud(6)
	}),
	replacing("a replacement that failed on quota is really tried again at once", Options{}, func(h *Harness, change string) {
		h.Create("a", Small)
		req := h.replaceRequest(Small, change)
		h.failOnQuota(req)
		h.Do(req)
		h.Settled("a")
		h.wantCloud(3)
	}),
	replacing("a successor whose create was cancelled is a whole pool afterwards", Options{}, func(h *Harness, change string) {
		h.Create("a", Small, external)
		req := h.replaceRequest(Small, external, change)
		h.stopBeforePromotion(req)
		h.Apply("a", req)
		h.resizeOutside("a", 12)
		h.Do(&pb.RollNodePoolRequest{Name: h.Name("a")})
		h.Update("a", "labels", `{"labels":{"x":"y"}}`)
		h.wantCloud(12)
	}),
	replacing("a predecessor shows, and goes only when that is asked for", Options{Kubernetes: true}, func(h *Harness, change string) {
		old := h.Create("a", Small).GetStatus()
		req := h.replaceRequest(Small, change)
		h.stopAfterPromotion(req)
		status := h.Refresh("a").GetStatus()
		equal(h, "natives", status.GetNatives(), []*pb.NativePool{
			{NativeId: status.GetNativeId(), Role: pb.NativePool_CURRENT, Nodes: new(int32(3))},
			{NativeId: old.GetNativeId(), Role: pb.NativePool_PREDECESSOR, Nodes: new(int32(3))},
		})
		if old.GetHourlyCost() != nil && plan.Approximate(status.GetHourlyCost()) <= plan.Approximate(old.GetHourlyCost()) {
			h.T.Errorf("the cost %v leaves out the predecessor's %v", status.GetHourlyCost(), old.GetHourlyCost())
		}
		for _, other := range []*pb.UpdateNodePoolRequest{
			h.UpdateRequest("a", "deletionProtection", `{"deletionProtection":true}`), h.UpdateRequest("a", "deletionProtection", `{}`), h.UpdateRequest("a", "labels", `{"labels":{"x":"y"}}`),
		} {
			h.Do(other)
			h.wantCloud(3, 3)
		}
		again := h.UpdateRequest("a", "labels", `{"labels":{"x":"y"}}`)
		h.Refused(again, problem.ReplaceNotAllowed, "allowReplace")
		again.AllowReplace = true
		h.wantCounts(h.Do(again), 3, 3, 3)
		h.Settled("a")
		h.wantCloud(3)
		h.wantNoPodKilled()
	}),
	replacing("the predecessor serves again if its successor vanishes", Options{Kubernetes: true}, func(h *Harness, change string) {
		old := h.Create("a", Small).GetStatus().GetNativeId()
		req := h.replaceRequest(Small, change)
		h.stopAfterPromotion(req)
		must(h.T, h.Outside().Remove(h.CloudPool("a").ID))
		must(h.T, h.Sync())
		equal(h, "the current pool", h.native(pb.NativePool_CURRENT), old)
		h.Apply("a", req)
		h.wantCloud(3)
	}),
	replacing("the successor serves if the old pool vanishes", Options{}, func(h *Harness, change string) {
		h.Create("a", Small)
		req := h.replaceRequest(Small, change)
		h.stopBeforePromotion(req)
		successor := h.native(pb.NativePool_SUCCESSOR)
		must(h.T, h.Outside().Remove(h.CloudPool("a").ID))
		req.RepairDrift = true
		equal(h, "the pool", h.Apply("a", req).GetStatus().GetNativeId(), successor)
		h.wantCloud(3)
	}),
	replacing("after a restore the successor shows and serves", Options{}, func(h *Harness, change string) {
		h.Create("a", Small, external)
		fromBefore := h.backUp()
		req := h.replaceRequest(Small, external, change)
		h.stopBeforePromotion(req)
		fromHalfWay := h.backUp()
		serving := h.Apply("a", req).GetStatus().GetNativeId()
		h.resizeOutside("a", 6)
		must(h.T, h.Outside().Tag(h.CloudPool("a").ID, "theirs", "1"))
		h.Emulator.Advance(10 * Delay) // GKE recreates the nodes for a tag
		for _, restore := range []func(){fromHalfWay, fromBefore} {
			restore()
			must(h.T, h.Sync())
			equal(h, "pools", len(h.List()), 1)
			equal(h, "the current pool", h.native(pb.NativePool_CURRENT), serving)
			equal(h, "the pool after an apply", h.Apply("a", req).GetStatus().GetNativeId(), serving)
			equal(h, "their tag", h.Live("a").GetTags()["theirs"], "1")
			h.wantCloud(6)
		}
	}),
	replacing("a successor that a restore forgot is found before a pool is made again", Options{}, func(h *Harness, change string) {
		h.Create("a", Small)
		restore := h.backUp()
		req := h.replaceRequest(Small, change)
		serving := h.Apply("a", req).GetStatus().GetNativeId()
		h.Fault(sim.Fault{Kind: sim.Down})
		restore()
		h.WantError(h.Sync(), problem.CloudUnavailable)
		h.Emulator.ClearFaults()
		req.RepairDrift, req.AllowSettingsLoss = true, true
		equal(h, "the verb", h.Do(req).GetVerb(), pb.OperationMetadata_UPDATE)
		equal(h, "the current pool", h.native(pb.NativePool_CURRENT), serving)
		h.wantCloud(3)
	}),
	replacing("a setting that someone changes during a replacement is not lost", Options{}, func(h *Harness, change string) {
		h.Create("a", Small)
		old, req := h.CloudPool("a").ID, h.replaceRequest(Small, change)
		h.Meanwhile(func(sim.Call) bool { return len(h.CloudPools()) == 2 }, func() { must(h.T, h.Outside().Tag(old, "theirs", "1")) })
		h.WantError(h.Try(req), problem.PlanOutdated)
		h.Do(req)
		equal(h, "their tag", h.Live("a").GetTags()["theirs"], "1")
		h.wantCloud(3)
	}),
	replacing("a failed replacement that also protects the pool leaves every way out", Options{}, func(h *Harness, change string) {
		req := h.replaceRequest(Small, change, `{"deletionProtection":true}`)
		unprotect := func() { h.Do(h.UpdateRequest("a", "deletionProtection", `{}`)) }
		for _, wayOut := range []func(){
			func() { h.Do(req); h.Settled("a"); unprotect() },
			func() { h.Do(h.replaceRequest(Small)); h.Settled("a") },
			unprotect,
		} {
			h.Create("a", Small)
			h.failOnQuota(req)
			wayOut()
			h.Delete("a")
			h.wantEmptyCloud()
		}
	}),
	{name: "a pool that fell back says so, and repairDrift returns it to spot", run: func(h *Harness) {
		if !h.fallsBack() {
			return // the cloud falls back node by node
		}
		const spot = `{"allocation":{"capacityType":"SPOT","fallBackToOnDemand":true}}`
		shape := named(h.Plan("a", Small, spot).GetMachineTypes()[0])
		h.Fault(sim.Fault{Kind: sim.StockOut, Spot: new(true)})
		h.Do(h.CreateRequest("a", Small, shape, spot))
		equal(h, "the condition", h.Settled("a").GetStatus().GetConditions()[0].GetType(), pb.Condition_FELL_BACK)
		vms, req := h.VMs("a"), h.replaceRequest(Small, shape, spot)
		req.RepairDrift = true
		repair := func() error {
			// Where spot is for new nodes only, it takes a roll too.
			if err := h.Try(req); err != nil {
				return err
			}
			return h.Try(&pb.RollNodePoolRequest{Name: h.Name("a")})
		}
		h.WantError(repair(), problem.StockOut)
		equal(h, "VMs while there is no spot", h.VMs("a"), vms)
		h.Emulator.ClearFaults()
		must(h.T, repair())
		equal(h, "conditions", h.Settled("a").GetStatus().GetConditions(), nil)
		equal(h, "spot", h.VMs("a")[0].Spot, true)
		h.wantCloud(3)
	}},
}
