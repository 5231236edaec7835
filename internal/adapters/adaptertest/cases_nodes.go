package adaptertest

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// needsNewPool is, for each cloud that has one, a change from Small that it
// cannot make in place.
var needsNewPool = map[string]string{
	"tke": `{"shape":{"vcpus":8,"memoryGib":32}}`,
	"oke": `{"shape":{"vcpus":4,"memoryGib":16,"cpuBaseline":"BASELINE_1_2"}}`,
	"gke": `{"allocation":{"capacityType":"SPOT"}}`,
}

// cloudDrains says whose own service drains the nodes of Small, by the vendors' docs.
var cloudDrains = map[string]bool{"oke": true, "gke": true}

var nodeCases = []testCase{
	{name: "a node is deleted with or without a replacement", run: func(h *Harness) {
		h.Create("a", Small)
		h.Create("b", Small)
		h.Refused(&pb.DeleteNodeRequest{Name: h.Name("a"), Node: h.Nodes("b")[0].GetNativeId()}, problem.NotFound)
		h.Refused(&pb.DeleteNodeRequest{Name: h.Name("a"), Node: ".."}, problem.InvalidSpec, "node")
		for _, replace := range []bool{true, false} {
			victim, ended := h.Nodes("a")[0], len(h.Emulator.VMs.Ends())
			h.Fault(sim.Fault{Kind: sim.LoseReply, Count: 1})
			op := h.Begin(&pb.DeleteNodeRequest{Name: h.Name("a"), Node: victim.GetName(), Replace: replace, AllowDisruption: true})
			h.Restart()
			must(h.T, h.Finish(op))
			want := map[bool]int{true: 3, false: 2}[replace]
			equal(h, "desired and VMs", []int{int(h.Settled("a").GetSize().GetDesired()), len(h.VMs("a"))}, []int{want, want})
			// GKE gives a replacement its predecessor's name, so only the cloud's record can tell.
			ends := h.Emulator.VMs.Ends()[ended:]
			if len(ends) != 1 || (ends[0].ID != victim.GetNativeId() && ends[0].ID != path.Base(victim.GetName())) {
				h.T.Errorf("want just %s to have ended: %+v", victim.GetName(), ends)
			}
		}
	}},
	{name: "a roll stays within the upgrade settings", run: func(h *Harness) {
		for id, c := range map[string]struct {
			upgrade      string
			fewest, most int
		}{
			"surge":       {`{"upgrade":{"maxSurge":1},"size":{"desired":3,"max":3}}`, 3, 4},
			"unavailable": {`{"upgrade":{"maxSurge":0,"maxUnavailable":1}}`, 2, 3},
		} {
			h.Create(id, Small, c.upgrade)
			op := h.beginRoll(id)
			h.Restart()
			h.AsPolled("the roll", Delay/stepsPerDelay, func() bool {
				if n := len(h.VMs(id)); n < c.fewest || n > c.most {
					h.T.Fatalf("%s has %d VMs, want %d to %d", id, n, c.fewest, c.most)
				}
				return h.Latest(op).GetDone()
			})
			must(h.T, h.Finish(op))
			equal(h, "progress", []int32{h.Metadata(op).GetNodesDone(), h.Metadata(op).GetNodesTotal()}, []int32{3, 3})
			equal(h, "outdated nodes", h.Settled(id).GetStatus().GetOutdatedNodes(), 0)
			h.wantUbuntu(id, 3)
		}
		h.Apply("surge", &pb.RollNodePoolRequest{Name: h.Name("surge"), LatestImage: true, AllowDisruption: true})
		equal(h, "writes with nothing outdated", h.WriteActions(), nil)
	}},
	{name: "a roll stops when new nodes fail", run: func(h *Harness) {
		h.Create("a", Small)
		before := h.VMs("a")
		h.Fault(sim.Fault{Kind: sim.StockOut})
		h.WantError(h.Finish(h.beginRoll("a")), problem.StockOut)
		equal(h, "VMs", h.VMs("a"), before)
	}},
	{name: "a roll can be cancelled, and finished later", run: func(h *Harness) {
		h.Create("a", Small, `{"size":{"desired":6}}`)
		op := h.beginRoll("a")
		h.AsPolled("the first node", Delay/8, func() bool { return h.Metadata(op).GetNodesDone() > 0 })
		_, err := h.Operations.CancelOperation(h.T.Context(), &longrunningpb.CancelOperationRequest{Name: op.GetName()})
		must(h.T, err)
		h.Soon("the cancel", func() bool { return h.Latest(op).GetDone() })
		h.WantError(h.Finish(op), problem.Cancelled)
		h.Emulator.Advance(20 * Delay)
		if vms := h.VMs("a"); !slices.ContainsFunc(vms, func(vm sim.Node) bool { return !isUbuntu(vm) }) {
			h.T.Errorf("the roll went on after the cancel: %+v", vms)
		}
		h.Do(&pb.RollNodePoolRequest{Name: h.Name("a"), AllowDisruption: true})
		h.Settled("a")
		h.wantUbuntu("a", 6)
	}},
	{name: "a roll that nobody can drain needs allowDisruption", run: func(h *Harness) {
		h.Create("a", Small)
		h.outdate("a")
		req := &pb.RollNodePoolRequest{Name: h.Name("a")}
		if !cloudDrains[h.Provider] {
			h.Refused(req, problem.DisruptionNotAllowed, "kubeconfig")
			return
		}
		h.addPods()
		h.Do(req)
		h.wantNoPodKilled()
	}},
	{name: "a roll upgrades Kubernetes where pools have a version", run: func(h *Harness) {
		catalog := h.Configured().CachedCatalog()
		if _, own := h.Configured().Adapter.Traits().Field("kubernetesVersion"); !own {
			h.Create("a", Small)
			h.Refused(&pb.RollNodePoolRequest{Name: h.Name("a"), KubernetesVersion: "1.34", AllowDisruption: true}, problem.Unsupported, "kubernetesVersion")
			return
		}
		var minor int
		_, err := fmt.Sscanf(strings.TrimPrefix(catalog.KubernetesVersion, "v"), "1.%d", &minor)
		must(h.T, err)
		h.Create("a", Small, fmt.Sprintf(`{"kubernetesVersion":"1.%d"}`, minor-1))
		h.Do(&pb.RollNodePoolRequest{Name: h.Name("a"), KubernetesVersion: catalog.KubernetesVersion})
		equal(h, "version", h.Settled("a").GetStatus().GetKubernetesVersion(), catalog.KubernetesVersion)
		for _, node := range h.Nodes("a") {
			equal(h, "a node's version", node.GetKubernetesVersion(), catalog.KubernetesVersion)
		}
	}},
	{name: "a change that needs a new pool keeps the name and the capacity", run: func(h *Harness) {
		old := h.Create("a", Small)
		change, needed := needsNewPool[h.Provider]
		if !needed {
			for _, change := range needsNewPool {
				if p, err := h.API.PlanNodePool(h.T.Context(), &pb.PlanNodePoolRequest{NodePool: h.UpdateRequest("a", "", Small, change).GetNodePool()}); err == nil {
					equal(h, "disruption of "+change, p.GetDisruption(), pb.Change_NEW_NODES_ONLY)
				}
			}
			return
		}
		vms, req := h.VMs("a"), h.UpdateRequest("a", "*", Small, change)
		h.Refused(req, problem.ReplaceNotAllowed, "allowReplace")
		req.AllowReplace, req.AllowDisruption = true, true

		h.Fault(sim.Fault{Kind: sim.Quota})
		h.WantError(h.Try(req), problem.QuotaExceeded)
		equal(h, "the old pool's VMs after the successor failed", h.VMs("a"), vms)
		h.Emulator.ClearFaults()
		h.Emulator.Advance(3 * Delay)

		op := h.Begin(req)
		h.Restart()
		h.Eventually("the replacement", func() bool {
			running := 0
			for _, pool := range h.CloudPools() {
				running += len(pool.Nodes)
			}
			if running < 3 {
				h.T.Fatalf("only %d VMs run during the replacement", running)
			}
			return h.Latest(op).GetDone()
		})
		must(h.T, h.Finish(op))
		must(h.T, h.Sync())
		if now := h.Settled("a"); now.GetUid() != old.GetUid() || now.GetStatus().GetNativeId() == old.GetStatus().GetNativeId() {
			h.T.Errorf("want the same uid on a new pool: %v", now)
		}
		equal(h, "pools in the cloud and in the API", []int{len(h.CloudPools()), len(h.List())}, []int{1, 1})
	}},
	{name: "a failed successor goes when the change is taken back", run: func(h *Harness) {
		h.Create("a", Small)
		h.Fault(sim.Fault{Kind: sim.Quota})
		req := h.UpdateRequest("a", "*", Small, cmp.Or(needsNewPool[h.Provider], `{"size":{"desired":6}}`))
		req.AllowReplace, req.AllowDisruption = true, true
		h.WantError(h.Try(req), problem.QuotaExceeded)
		// Until its failed launches have ended, OCI refuses the delete, which is then sent twice.
		h.Emulator.Advance(Delay)
		h.Update("a", "*", Small)
		equal(h, "pools in the cloud", len(h.CloudPools()), 1)
	}},
}

// beginRoll starts moving a pool's nodes to Ubuntu: by a roll, or where the
// cloud replaces nodes as soon as the image changes, by that update.
func (h *Harness) beginRoll(id string) *longrunningpb.Operation {
	h.T.Helper()
	update := h.UpdateRequest(id, "image", ubuntu)
	if row, _ := h.Configured().Adapter.Traits().Field("image"); row.Disruption == pb.Change_RECREATES_NODES {
		update.AllowDisruption = true
		return h.Begin(update)
	}
	h.Do(update)
	return h.Begin(&pb.RollNodePoolRequest{Name: h.Name(id), AllowDisruption: true})
}
