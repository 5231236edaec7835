package ess_test

import (
	"slices"
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/essemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func calls(h *adaptertest.Harness, action string) int {
	return len(slices.DeleteFunc(h.Emulator.Calls(), func(c sim.Call) bool { return c.Action != action }))
}

func TestResizeShowsBeforeAnyActivity(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Create("a", g7, `{"size":{"desired":0}}`)
		op := h.Begin(&pb.ResizeNodePoolRequest{Name: h.Name("a"), Desired: new(int32(5))})
		h.Soon("the new target", func() bool { return h.Live("a").GetSize().GetDesired() == 5 })
		if pool := h.Refresh("a"); pool.GetStatus().GetTargetNodes() != 5 || pool.GetStatus().GetReadyNodes() != 0 || !pool.GetReconciling() {
			t.Errorf("got %v", pool)
		}
		if err := h.Finish(op); err != nil {
			t.Fatal(err)
		}
	})
}

func TestUpdateWhileTheGroupIsEnabling(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		create := h.CreateRequest("a", g7)
		create.WaitForNodes = new(false)
		op := h.Begin(create)
		h.Soon("the group", func() bool { return len(h.CloudPools()) == 1 })
		h.Emulator.Advance(adaptertest.Delay / 5) // it is listed; from here the clock stands still
		h.Soon("the create", func() bool { return h.Latest(op).GetDone() })

		update := h.Begin(h.UpdateRequest("a", "", `{"labels":{"team":"ml"}}`))
		h.Soon("a write that ESS turns away", func() bool { return calls(h, "CreateScalingConfiguration") > 2 })
		if err := h.Finish(update); err != nil {
			t.Fatal(err)
		}
		if labels := h.Live("a").GetLabels(); labels["team"] != "ml" {
			t.Errorf("the labels are %v", labels)
		}
	})
}

func TestImageChangeKeepsTheNodes(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Create("a", g7, `{"size":{"desired":2}}`)
		before := h.CloudPool("a")
		pool := h.Update("a", "image", `{"image":{"os":{"family":"ubuntu"}}}`)
		if after := h.CloudPool("a"); after.ID != before.ID || !slices.Equal(after.Nodes, before.Nodes) || pool.GetStatus().GetOutdatedNodes() != 2 {
			t.Errorf("%v became %v, with the status %v", before, after, pool.GetStatus())
		}
	})
}

func TestGroupRemovedAroundOurDelete(t *testing.T) {
	for _, during := range []bool{false, true} {
		t.Run(map[bool]string{false: "before", true: "during"}[during], func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t)
				id := h.Create("a", g7).GetStatus().GetNativeId()
				remove := func() {
					if err := h.Emulator.Clouds["ess"].Remove(id); err != nil {
						t.Fatal(err)
					}
				}
				if !during {
					remove()
				}
				op := h.Begin(&pb.DeleteNodePoolRequest{Name: h.Name("a"), AllowDisruption: true})
				if during {
					h.Soon("the delete call", func() bool { return calls(h, "DeleteScalingGroup") > 0 })
					remove()
				}
				if err := h.Finish(op); err != nil {
					t.Fatal(err)
				}
				_, err := h.API.GetNodePool(t.Context(), &pb.GetNodePoolRequest{Name: h.Name("a"), Refresh: true})
				h.WantError(err, problem.NotFound)
			})
		})
	}
}

func TestMissingServiceRole(t *testing.T) {
	for _, action := range []string{"CreateScalingGroup", "CreateScalingConfiguration", "EnableScalingGroup"} {
		t.Run(action, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t)
				h.Fault(sim.Fault{Kind: sim.Denied, Action: action})
				h.WantError(h.Try(h.CreateRequest("a", g7)), problem.CloudAuth, action, "UserNotAuthorizeEss", "AliyunServiceRoleForAutoScaling")
				if n, pools := calls(h, action), h.CloudPools(); n != 1 || len(pools) != 0 {
					t.Errorf("%d tries left %v", n, pools)
				}
				h.Emulator.ClearFaults()
				h.Update("a", "*", g7)
			})
		})
	}
}

func TestHalfMadeGroupTakesANewSpec(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Fault(sim.Fault{Kind: sim.Denied, Action: "CreateScalingConfiguration"})
		h.Fault(sim.Fault{Kind: sim.Denied, Action: "DeleteScalingGroup"})
		h.WantError(h.Try(h.CreateRequest("a", g7)), problem.CloudAuth, "is left")
		h.Emulator.ClearFaults()
		h.Do(h.UpdateRequest("a", "*", g7, `{"labels":{"team":"ml"},"allocation":{"capacityType":"SPOT","order":"LOWEST_PRICE"}}`))
		h.Settled("a")
		if pools := h.CloudPools(); len(pools) != 1 || count(pools[0].Nodes, spot) != 3 {
			t.Errorf("got %v, want one group of three spot nodes", pools)
		}
	})
}

func TestACKGroupIsNotAdopted(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		cloud, ok := h.Emulator.Clouds["ess"].(*essemu.Cloud)
		if !ok {
			t.Fatal("not the ESS emulator")
		}
		cloud.AddACKGroup("workers", 1, false)
		if err := h.Sync(); err != nil {
			t.Fatal(err)
		}
		h.Refused(&pb.AdoptNodePoolRequest{Name: h.Name("workers")}, problem.NotManaged, "ACK")
	})
}
