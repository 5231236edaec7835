package gke_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// These tests go through the service, and are judged by the emulator's records.

const (
	twoZones   = `{"allocation": {"zones": ["us-central1-a", "us-central1-b"]}}`
	threeZones = `{"allocation": {"zones": ["us-central1-a", "us-central1-b", "us-central1-c"]}}`
)

var (
	withKubernetes = adaptertest.Options{Kubernetes: true}
	demo           = sim.ClusterRef{Cloud: "gke"}
)

func cloud(h *adaptertest.Harness) emulator.Cloud { return h.Emulator.Clouds["gke"] }

// scale resizes the pool "a" as an autoscaler would, and lets it settle.
func scale(h *adaptertest.Harness, size int) {
	h.T.Helper()
	check(h, cloud(h).Resize(h.CloudPool("a").ID, size))
	h.Emulator.Advance(2 * adaptertest.Delay)
}

// adoptForeign adopts the pool "theirs", which has every setting.
func adoptForeign(h *adaptertest.Harness, nodes int) {
	h.T.Helper()
	_, err := cloud(h).MakeForeign(sim.Foreign{Name: "theirs", Nodes: nodes})
	check(h, err)
	check(h, h.Sync())
	h.Do(&pb.AdoptNodePoolRequest{Name: h.Name("theirs")})
}

func theirSettings(h *adaptertest.Harness) map[string]string {
	h.T.Helper()
	all, err := cloud(h).Settings(h.CloudPool("theirs").ID)
	check(h, err)
	return all
}

func toSpot(h *adaptertest.Harness, id string) *pb.UpdateNodePoolRequest {
	req := h.UpdateRequest(id, "allocation.capacityType", `{"allocation": {"capacityType": "SPOT"}}`)
	req.AllowReplace = true
	return req
}

func disruptive(req *pb.UpdateNodePoolRequest) *pb.UpdateNodePoolRequest {
	req.AllowDisruption = true
	return req
}

// populate puts a pod on each of a pool's VMs.
func populate(h *adaptertest.Harness, id string) {
	h.T.Helper()
	for i, vm := range h.VMs(id) {
		check(h, h.Emulator.VMs.AddPod(sim.Pod{Cloud: "gke", VM: vm.ID, Name: fmt.Sprint("web-", i)}))
	}
}

// doCounted makes a change, and checks that it ended that many VMs, no more than
// its plan said, and none with a pod on it.
func doCounted(h *adaptertest.Harness, req proto.Message, want int) {
	h.T.Helper()
	before := len(h.Emulator.Ends())
	op := h.Begin(req)
	planned := int(h.Metadata(op).GetNodesRemoved())
	check(h, h.Finish(op))
	h.Emulator.Advance(2 * adaptertest.Delay)
	ends := h.Emulator.Ends()[before:]
	equal(h, "VMs that ended", len(ends), want)
	if len(ends) > planned {
		h.T.Errorf("%d VMs ended, and the plan said %d", len(ends), planned)
	}
	for _, end := range ends {
		if len(end.Pods) > 0 {
			h.T.Errorf("%s ended %s with the pods %v", end.Action, end.ID, end.Pods)
		}
	}
}

func TestReplacementKeepsAnAutoscaledCount(t *testing.T) {
	const perZone = `{"size": {"mode": "AUTOSCALED"}, "gke": {"perZoneLimits": {"min": 0, "max": 2}}}`
	for _, running := range []int{2, 5, 8} {
		t.Run(fmt.Sprint(running), func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t)
				h.Create("a", small, perZone)
				scale(h, running)
				doCounted(h, toSpot(h, "a"), running)
				h.Settled("a")
				equal(h, "pools, VMs", []int{len(h.CloudPools()), len(h.VMs("a"))}, []int{1, running})
			})
		})
	}
}

func TestPoolOutsideItsLimitsIsAdoptedAndReplaced(t *testing.T) {
	for _, running := range []int{1, 7} {
		t.Run(fmt.Sprint(running), func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t)
				h.Create("a", small, `{"size": {"desired": 3, "min": 3, "max": 4, "mode": "AUTOSCALED"}}`)
				scale(h, running)
				h.Do(&pb.ReleaseNodePoolRequest{Name: h.Name("a")})
				h.Do(&pb.AdoptNodePoolRequest{Name: h.Name("a")})
				doCounted(h, h.UpdateRequest("a", "labels", `{"labels": {"a": "b"}}`), 0)
				doCounted(h, toSpot(h, "a"), running)
				equal(h, "VMs", len(h.VMs("a")), running)
			})
		})
	}
}

func TestChangeOfZonesKeepsTheCountAndThePods(t *testing.T) {
	const autoscaled = `{"size": {"desired": %d, "max": 20, "mode": "AUTOSCALED"}}`
	for name, c := range map[string]struct {
		created, running int
		to               string
		ended            int
	}{
		"drop one of two":       {2, 8, `{"allocation": {"zones": ["us-central1-a"]}}`, 4},
		"swap one":              {2, 7, `{"allocation": {"zones": ["us-central1-a", "us-central1-c"]}}`, 3},
		"add one":               {6, 6, threeZones, 3},
		"add one, uneven":       {8, 8, threeZones, 4},
		"add one that is large": {8, 1, threeZones, 4},
		"add one that is empty": {0, 8, threeZones, 0},
	} {
		t.Run(name, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t, withKubernetes)
				h.Create("a", small, twoZones, fmt.Sprintf(autoscaled, c.created))
				scale(h, c.running)
				populate(h, "a")
				doCounted(h, disruptive(h.UpdateRequest("a", "allocation.zones", c.to)), c.ended)
				h.Settled("a")
				equal(h, "VMs", len(h.VMs("a")), c.running)
			})
		})
	}
}

func TestCountComesBackAfterAChangeOfZonesStopsHalfWay(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t, withKubernetes)
		h.Create("a", small, twoZones, `{"size": {"desired": 8, "max": 20, "mode": "AUTOSCALED"}}`)
		req := disruptive(h.UpdateRequest("a", "allocation.zones", `{"allocation": {"zones": ["us-central1-a"]}}`))
		req.ValidateOnly = true
		steps := h.Do(req).GetSteps()
		h.Fault(sim.Fault{Kind: sim.Denied, Action: steps[len(steps)-1].GetAction()})
		req.ValidateOnly = false
		h.WantError(h.Try(req), problem.CloudAuth)
		equal(h, "VMs half way", len(h.VMs("a")), 4)
		h.Emulator.ClearFaults()
		h.Do(req)
		h.Settled("a")
		equal(h, "VMs", len(h.VMs("a")), 8)
	})
}

func TestChangeOfZonesAndSizeAtOnceKillsNoPod(t *testing.T) {
	const scaled = `{"size": {"desired": 4, "max": 9, "mode": "AUTOSCALED"}}`
	for _, c := range []struct {
		from, size, to, newSize string
		ended, left             int
	}{
		{twoZones, `{"size": {"desired": 4}}`, threeZones, `{"size": {"desired": 5}}`, 1, 5},
		{threeZones, `{"size": {"desired": 6}}`, twoZones, `{"size": {"desired": 3}}`, 3, 3},
		{twoZones, scaled, threeZones, `{"size": {"desired": 4, "max": 5, "mode": "AUTOSCALED"}}`, 2, 4},
		{twoZones, `{"size": {"desired": 4}}`, threeZones, scaled, 2, 4},
		{twoZones, scaled, threeZones, `{"size": {"desired": 2, "max": 2, "mode": "AUTOSCALED"}}`, 4, 2},
	} {
		t.Run(c.newSize, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t, withKubernetes)
				h.Create("a", small, c.from, c.size)
				populate(h, "a")
				doCounted(h, disruptive(h.UpdateRequest("a", "*", small, c.to, c.newSize)), c.ended)
				h.Settled("a")
				equal(h, "VMs", len(h.VMs("a")), c.left)
			})
		})
	}
}

func TestRemovedZoneIsDrainedThoughTheRestIsRolled(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t, withKubernetes)
		h.Create("a", small)
		populate(h, "a")
		req := disruptive(h.UpdateRequest("a", "allocation.zones,bootDisk", twoZones, `{"bootDisk": {"sizeGib": 50}}`))
		req.ValidateOnly = true
		equal(h, "warnings", h.Do(req).GetWarnings(), nil)
		req.ValidateOnly = false
		doCounted(h, req, 4)
		equal(h, "VMs", len(h.VMs("a")), 3)
	})
}

func TestRemovedZoneWithARollIsSaidToBeUndrainedWithNoKubeconfig(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Create("a", small)
		h.Refused(h.UpdateRequest("a", "allocation.zones,bootDisk", twoZones, `{"bootDisk": {"sizeGib": 50}}`), problem.DisruptionNotAllowed, "kubeconfig")
	})
}

func TestUnevenShrinkIsDrainedOrNeedsConsent(t *testing.T) {
	const six = `{"size": {"desired": 6}}`
	t.Run("with a kubeconfig", func(t *testing.T) {
		adaptertest.Simulate(t, func(t *testing.T) {
			h := start(t, withKubernetes)
			h.Create("a", small, six)
			populate(h, "a")
			doCounted(h, &pb.ResizeNodePoolRequest{Name: h.Name("a"), Desired: new(int32(4))}, 2)
		})
	})
	t.Run("without", func(t *testing.T) {
		adaptertest.Simulate(t, func(t *testing.T) {
			h := start(t)
			h.Create("a", small, six)
			shrink := &pb.ResizeNodePoolRequest{Name: h.Name("a"), Desired: new(int32(4))}
			h.Refused(shrink, problem.DisruptionNotAllowed)
			shrink.AllowDisruption = true
			doCounted(h, shrink, 2)
		})
	})
}

func TestBudgetHoldsAReplacementAndADelete(t *testing.T) {
	for name, request := range map[string]func(*adaptertest.Harness) proto.Message{
		"replace": func(h *adaptertest.Harness) proto.Message { return toSpot(h, "foreign-1") },
		"delete": func(h *adaptertest.Harness) proto.Message {
			return &pb.DeleteNodePoolRequest{Name: h.Name("foreign-1")}
		},
	} {
		for _, kubeconfig := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " with kubeconfig ", kubeconfig), func(t *testing.T) {
				adaptertest.Simulate(t, func(t *testing.T) {
					h := start(t, adaptertest.Options{ForeignPools: 1, Kubernetes: kubeconfig})
					h.Do(&pb.AdoptNodePoolRequest{Name: h.Name("foreign-1")})
					populate(h, "foreign-1")
					check(h, h.Emulator.VMs.AddBudget(sim.Budget{Cloud: "gke", Name: "web-0"}))
					op := h.Begin(request(h))
					h.AsPolled("the budget to refuse an eviction", adaptertest.Delay/3, func() bool { return h.Emulator.VMs.Refusals() > 0 })
					h.Emulator.Advance(30 * time.Minute)
					equal(h, "VMs that ended while the budget held", len(h.Emulator.Ends()), 0)
					equal(h, "left to GKE", slices.Contains(h.WriteActions(), "DeleteNodePool"), !kubeconfig)

					check(h, h.Emulator.VMs.LiftBudget(demo, "default", "web-0"))
					check(h, h.Finish(op))
					equal(h, "VMs that ended", len(h.Emulator.Ends()), 3)
					for _, end := range h.Emulator.Ends() {
						equal(h, "pods killed on "+end.ID, len(end.Pods), 0)
					}
				})
			})
		}
	}
}

func TestAdoptedPoolKeepsEverySettingThroughEachChange(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t, withKubernetes)
		adoptForeign(h, 4)
		populate(h, "theirs")
		want := theirSettings(h)
		for _, c := range []struct {
			req         *pb.UpdateNodePoolRequest
			path, value string
			ended       int
		}{
			{h.UpdateRequest("theirs", "labels", `{"labels": {"team": "ml"}}`), "config.labels.team", "ml", 0},
			{disruptive(h.UpdateRequest("theirs", "bootDisk.sizeGib", `{"bootDisk": {"sizeGib": 60}}`)), "config.diskSizeGb", "60", 4},
			{toSpot(h, "theirs"), "config.spot", "true", 4},
		} {
			doCounted(h, c.req, c.ended)
			want[c.path] = c.value
			equal(h, "settings after "+c.path, theirSettings(h), want)
			equal(h, "ready", h.Settled("theirs").GetStatus().GetReadyNodes(), 4)
		}
	})
}

func TestRemakeNamesWhatItWouldLose(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		adoptForeign(h, 4)
		before := theirSettings(h)
		check(h, cloud(h).Remove("theirs"))
		req := h.UpdateRequest("theirs", "*")
		req.NodePool, req.RepairDrift = h.Get("theirs"), true
		h.Refused(req, problem.SettingsWouldBeLost, "config.metadata.shutdown-script", "customNodeInit", ".header")
		req.AllowSettingsLoss = true
		lost, after := h.Do(req).GetLostSettings(), theirSettings(h)
		for path, value := range before {
			named := slices.ContainsFunc(lost, func(name string) bool { return strings.HasPrefix(path, name) })
			equal(h, path+" is kept", after[path] == value, !named)
		}
		equal(h, "VMs", len(h.VMs("theirs")), 4)
	})
}

func TestReservedLabelIsRefusedUpFront(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		const role = `{"labels": {"node.kubernetes.io/role": "web"}}`
		h := start(t)
		h.Refused(h.CreateRequest("a", small, role), problem.InvalidSpec, "node.kubernetes.io/role")
		h.Create("a", small)
		h.Refused(h.UpdateRequest("a", "labels", role), problem.InvalidSpec, "node.kubernetes.io/role")
	})
}

func TestLowerMaximumEndsTheNodesAboveIt(t *testing.T) {
	for _, c := range []struct {
		base, mask, lower string
		left              int
	}{
		{`{"size": {"max": 9, "mode": "AUTOSCALED"}}`, "size.max", `{"size": {"max": 3}}`, 3},
		{`{"size": {"max": 9, "mode": "AUTOSCALED"}}`, "size.max", `{"size": {"max": 4}}`, 4},
		{`{"size": {"desired": 3, "mode": "EXTERNAL"}}`, "size", `{"size": {"max": 4, "mode": "AUTOSCALED"}}`, 4},
		{`{"size": {"mode": "AUTOSCALED"}, "gke": {"perZoneLimits": {"max": 3}}}`, "gke.perZoneLimits.max", `{"gke": {"perZoneLimits": {"max": 1}}}`, 3},
	} {
		t.Run(c.lower, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t, withKubernetes)
				h.Create("a", small, c.base)
				scale(h, 6)
				populate(h, "a")
				doCounted(h, h.UpdateRequest("a", c.mask, c.lower), 6-c.left)
				h.Settled("a")
				equal(h, "VMs", len(h.VMs("a")), c.left)
			})
		})
	}
}

func TestFailedReplacementIsTriedAgainAtOnce(t *testing.T) {
	for _, nodes := range []int{3, 4} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t)
				h.Create("a", small, fmt.Sprintf(`{"size": {"desired": %d}}`, nodes))
				h.Fault(sim.Fault{Kind: sim.Quota})
				h.WantError(h.Try(toSpot(h, "a")), problem.QuotaExceeded)
				equal(h, "VMs that ended", len(h.Emulator.Ends()), 0)
				h.Emulator.ClearFaults()
				doCounted(h, toSpot(h, "a"), nodes)
				equal(h, "pools, VMs", []int{len(h.CloudPools()), len(h.VMs("a"))}, []int{1, nodes})
			})
		})
	}
}

func TestProtectionSurvivesAReleaseAndALostDatabase(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Create("a", small, `{"labels": {"team": "ml"}}`)
		doCounted(h, h.UpdateRequest("a", "deletionProtection", `{"deletionProtection": true}`), 0)
		doCounted(h, h.UpdateRequest("a", "labels", `{}`), 0)
		adoptProtected := func() {
			t.Helper()
			check(h, h.Sync())
			h.Do(&pb.AdoptNodePoolRequest{Name: h.Name("a")})
			equal(h, "labels", len(h.Settled("a").GetLabels()), 0)
			h.Refused(&pb.DeleteNodePoolRequest{Name: h.Name("a")}, problem.DeletionProtected)
		}
		h.Do(&pb.ReleaseNodePoolRequest{Name: h.Name("a")})
		adoptProtected()
		h.Start.DataDir = filepath.Join(t.TempDir(), "empty")
		h.Restart()
		adoptProtected()

		doCounted(h, h.UpdateRequest("a", "deletionProtection", `{}`), 0)
		doCounted(h, &pb.DeleteNodePoolRequest{Name: h.Name("a")}, 3)
	})
}

func TestDeleteSparesALaterPoolOfTheSameName(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		adoptForeign(h, 3)
		check(h, cloud(h).Remove("theirs"))
		_, err := cloud(h).MakeForeign(sim.Foreign{Name: "theirs", Nodes: 2})
		check(h, err)
		h.Emulator.ClearCalls()
		doCounted(h, &pb.DeleteNodePoolRequest{Name: h.Name("theirs")}, 0)
		equal(h, "writes", h.WriteActions(), nil)
	})
}
