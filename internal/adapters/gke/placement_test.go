package gke_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/gkeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// wantEven checks that the pool "a" has that many VMs, and that no zone has two more than another.
func wantEven(h *adaptertest.Harness, what string, total int) {
	h.T.Helper()
	h.Emulator.Advance(2 * adaptertest.Delay)
	counts := make([]int, 3)
	for _, vm := range h.VMs("a") {
		counts[slices.Index(gkeemu.Zones(), vm.Zone)]++
	}
	slices.Sort(counts)
	equal(h, fmt.Sprint(what, " ", total), counts, []int{total / 3, (total + 1) / 3, (total + 2) / 3})
}

func TestAnyTotalIsMetAndSpread(t *testing.T) {
	totals := []int{1, 2, 4, 5}
	for _, total := range totals {
		t.Run(fmt.Sprint(total), func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t, withKubernetes)
				h.Create("a", small, fmt.Sprintf(`{"size": {"desired": %d}}`, total))
				wantEven(h, "created with", total)
				for _, moved := range []int{0, 7} {
					scale(h, moved)
					repair := h.UpdateRequest("a", "*")
					repair.NodePool, repair.RepairDrift = h.Get("a"), true
					h.Apply("a", repair)
					wantEven(h, "repaired to", total)
				}
				next := totals[(slices.Index(totals, total)+2)%len(totals)]
				h.Resize("a", int32(next))
				wantEven(h, "resized to", next)
			})
		})
	}
}

func TestUnusualTypesInAnotherZoneAreAdoptedAndReplaced(t *testing.T) {
	for _, name := range []string{"n2-custom-4-65536-ext", "e2-custom-medium-6144", "n4d-custom-4-8192", "ct6e-standard-1t"} {
		t.Run(name, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t)
				h.Create("a", `{"shape": {"machineTypes": ["`+name+`"]}, "size": {"desired": 1}, "allocation": {"zones": ["us-central1-f"]}}`)
				h.Do(&pb.ReleaseNodePoolRequest{Name: h.Name("a")})
				h.Do(&pb.AdoptNodePoolRequest{Name: h.Name("a")})
				warnings := h.Do(toSpot(h, "a")).GetWarnings()
				equal(h, "warns of the name", strings.Contains(strings.Join(warnings, " "), "cloud.google.com/gke-nodepool"), true)
				vm := h.VMs("a")[0]
				equal(h, "the VM", []any{vm.MachineType, vm.Zone, vm.Spot}, []any{name, gkeemu.ZoneF, true})
			})
		})
	}
}

func TestZonalClusterInAReleaseChannel(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t, adaptertest.Options{Config: func(cfg *configpb.Config) {
			gke := cfg.GetClusters()[0].GetGke()
			gke.ClusterId, gke.Location = gkeemu.OldCluster, gkeemu.ZoneA
		}})
		cluster, err := h.API.GetCluster(t.Context(), &pb.GetClusterRequest{Name: h.Cluster})
		check(h, err)
		equal(h, "the zones that pools can use", cluster.GetZones(), gkeemu.Zones())
		equal(h, "warnings with auto-repair", len(h.Plan("a", small).GetWarnings()), 0)
		equal(h, "warnings without", len(h.Plan("a", small, `{"gke": {"autoRepair": false}}`).GetWarnings()), 1)
	})
}

func TestUpdateThatRecreatesNodesHasARollsTime(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Create("a", small)
		for mask, want := range map[string]time.Duration{"labels": 2 * time.Hour, "tags": 24 * time.Hour} {
			op := h.Begin(disruptive(h.UpdateRequest("a", mask, `{"labels": {"a": "b"}, "tags": {"a": "b"}}`)))
			stored, err := h.Daemon.Service.Store.Operation(t.Context(), path.Base(op.GetName()))
			check(h, err)
			check(h, h.Finish(op))
			equal(h, "time for "+mask, stored.GetDeadline().AsTime().Sub(h.Metadata(op).GetCreateTime().AsTime()).Round(time.Minute), want)
		}
	})
}

// fallBackHalfWay replaces the pool "a" with a spot one while there is no spot, and returns
// once its successor has been made on demand.
func fallBackHalfWay(h *adaptertest.Harness, repair bool) (*pb.UpdateNodePoolRequest, *longrunningpb.Operation) {
	h.Create("a", small)
	h.Fault(sim.Fault{Kind: sim.StockOut, Spot: new(true)})
	req := h.UpdateRequest("a", "*", small, `{"shape":{"machineTypes":["e2-standard-4"]},"allocation":{"capacityType":"SPOT","fallBackToOnDemand":true}}`)
	req.AllowReplace, req.AllowDisruption, req.RepairDrift = true, true, repair
	op := h.Begin(req)
	h.AsPolled("a successor on demand", adaptertest.Delay/10, func() bool {
		pools := h.CloudPools()
		return len(pools) == 2 && !slices.ContainsFunc(pools, func(p sim.Pool) bool {
			settings, _ := h.Outside().Settings(p.ID)
			return settings["config.spot"] == "true"
		})
	})
	return req, op
}

func TestARepairThatPlansAgainKeepsItsOwnFallback(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		_, op := fallBackHalfWay(h, true)
		h.Emulator.ClearCalls()
		equal(h, "an autoscaler's resize", h.Outside().Resize(h.CloudPool("a").ID, 6), nil)
		check(h, h.Finish(op))
		equal(h, "writes", h.WriteActions(), []string{"DeleteNodePool"})
	})
}

func TestARepairTriesSpotThoughAStoppedReplacementFellBack(t *testing.T) {
	for _, repair := range []bool{false, true} {
		t.Run(fmt.Sprint("repair ", repair), func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t)
				req, op := fallBackHalfWay(h, false)
				h.Cancel(op)
				h.Emulator.ClearFaults()
				h.Emulator.Advance(3 * adaptertest.Delay)
				req.RepairDrift = repair
				h.Apply("a", req)
				equal(h, "spot", h.VMs("a")[0].Spot, repair)
				h.Emulator.ClearCalls()
				h.Apply("a", req)
				equal(h, "writes of a second apply", h.WriteActions(), nil)
			})
		})
	}
}

func TestAVanishedQueuedPoolIsMadeAgainEmpty(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		const queued = `{"shape":{"vcpus":4},"size":{"max":9,"mode":"AUTOSCALED"},"gke":{"queuedProvisioning":true}}`
		h := start(t)
		h.Create("a", queued)
		id := h.CloudPool("a").ID
		equal(h, "the queue's resize", h.Outside().Resize(id, 3), nil)
		h.Eventually("its nodes to show", func() bool { return h.Refresh("a").GetStatus().GetReadyNodes() == 3 })
		equal(h, "the delete", h.Outside().Remove(id), nil)
		h.Eventually("the pool to be missed", func() bool { return h.Refresh("a").GetStatus().GetState() == pb.NodePoolStatus_MISSING })
		req := h.UpdateRequest("a", "*", queued)
		req.RepairDrift = true
		h.Apply("a", req)
		equal(h, "VMs", len(h.VMs("a")), 0)
	})
}
