package ess_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/essemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const (
	userData = "ScalingConfiguration.UserData"
	pinned   = `{"size":{"desired":3,"min":3,"max":3},"upgrade":{"maxSurge":0,"maxUnavailable":1}}`
)

// group is a pool as the emulator knows it.
type group struct {
	*adaptertest.Harness
	cloud emulator.Cloud
	id    string
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ours makes the pool "a".
func ours(h *adaptertest.Harness, spec ...string) *group {
	h.T.Helper()
	return &group{h, h.Emulator.Clouds["ess"], h.Create("a", append([]string{g7}, spec...)...).GetStatus().GetNativeId()}
}

// adopted has another tool make the pool "a1", and adopts it.
func adopted(h *adaptertest.Harness) *group {
	h.T.Helper()
	g := &group{Harness: h, cloud: h.Emulator.Clouds["ess"]}
	var err error
	g.id, err = g.cloud.MakeForeign(sim.Foreign{Name: "a1", Nodes: 3})
	ok(h.T, err)
	ok(h.T, h.Sync())
	h.Do(&pb.AdoptNodePoolRequest{Name: h.Name("a1")})
	return g
}

func withKubernetes(t *testing.T) *adaptertest.Harness {
	t.Helper()
	return start(t, adaptertest.Options{Kubernetes: true})
}

func (g *group) settings() map[string]string {
	g.T.Helper()
	settings, err := g.cloud.Settings(g.id)
	ok(g.T, err)
	return settings
}

// wantSettings checks that the settings are as before, but for those with one of the prefixes.
func (g *group) wantSettings(before map[string]string, changed ...string) {
	g.T.Helper()
	want, got := maps.Clone(before), g.settings()
	for _, settings := range []map[string]string{want, got} {
		maps.DeleteFunc(settings, func(key, _ string) bool {
			return slices.ContainsFunc(changed, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		})
	}
	if diff := cmp.Diff(want, got); diff != "" {
		g.T.Errorf("settings (-before +after):\n%s", diff)
	}
}

func (g *group) vms() []string {
	var ids []string
	for _, pool := range g.cloud.Pools() {
		for _, node := range pool.Nodes {
			if pool.ID == g.id {
				ids = append(ids, node.ID)
			}
		}
	}
	return ids
}

// addPods puts a pod on each VM.
func (g *group) addPods() {
	g.T.Helper()
	for _, id := range g.vms() {
		ok(g.T, g.Emulator.VMs.AddPod(sim.Pod{Cloud: "ess", VM: id, Name: "on-" + id}))
	}
}

// want checks the count, and that just these VMs have ended, none with a pod on it.
func (g *group) want(count int, ended ...string) {
	g.T.Helper()
	g.Emulator.Advance(3 * adaptertest.Delay)
	var got []string
	for _, end := range g.Emulator.Ends() {
		if got = append(got, end.ID); len(end.Pods) > 0 {
			g.T.Errorf("%s ended with %v", end.ID, end.Pods)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, ended) || len(g.vms()) != count {
		g.T.Errorf("%v ended and %v run; want %v to end and %d to run", got, g.vms(), ended, count)
	}
}

func TestLabelDoesNotReplaceAForeignScriptUnasked(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := adopted(start(t))
		before := g.settings()
		req := g.UpdateRequest("a1", "labels", `{"labels":{"team":"ml"}}`)
		g.Refused(req, problem.SettingsWouldBeLost, userData)
		g.wantSettings(before)

		req.AllowSettingsLoss = true
		if lost := g.Do(req).GetLostSettings(); !slices.Equal(lost, []string{userData}) || g.Live("a1").GetLabels()["team"] != "ml" {
			t.Errorf("lost %v, and left %v", lost, g.Live("a1"))
		}
		g.wantSettings(before, userData)
		g.want(3)
	})
}

func TestAdoptedGroupRollsToTheLatestImage(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := adopted(withKubernetes(t))
		before, old := g.settings(), g.vms()
		g.addPods()
		g.Do(&pb.RollNodePoolRequest{Name: g.Name("a1"), LatestImage: true, AllowDisruption: true})
		g.want(3, old...)
		g.wantSettings(before, "ScalingConfiguration.ImageId")
		for _, vm := range g.VMs("a1") {
			if vm.Image != "aliyun_3_x64_20G_alibase_20250117.vhd" {
				t.Errorf("%s runs %s", vm.ID, vm.Image)
			}
		}
	})
}

func TestAdoptedGroupIsMadeAgainWithItsSettings(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := adopted(start(t))
		before := g.settings()
		ok(t, g.cloud.Remove(g.id))
		g.Eventually("the pool to be missed", func() bool { return g.Refresh("a1").GetStatus().GetState() == pb.NodePoolStatus_MISSING })
		req := g.UpdateRequest("a1", "deletionProtection", `{}`)
		req.RepairDrift = true
		g.Refused(req, problem.SettingsWouldBeLost, userData, "LifecycleHook")

		req.AllowSettingsLoss = true
		g.Do(req)
		g.id = g.Settled("a1").GetStatus().GetNativeId()
		g.wantSettings(before, userData, "LifecycleHook")
	})
}

func TestOurGroupIsMadeAgainOnlyWithConsentToLoseWhatWasAttached(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(start(t))
		before := g.settings()
		ok(t, g.cloud.Remove(g.id))
		g.Eventually("the pool to be missed", func() bool { return g.Refresh("a").GetStatus().GetState() == pb.NodePoolStatus_MISSING })
		req := &pb.UpdateNodePoolRequest{NodePool: g.Get("a"), RepairDrift: true}
		g.Refused(req, problem.SettingsWouldBeLost, "Alarm", "LifecycleHook", "NotificationConfiguration", "ScalingRule", "ScheduledTask")

		req.AllowSettingsLoss = true
		g.Do(req)
		g.id = g.Settled("a").GetStatus().GetNativeId()
		g.wantSettings(before)
	})
}

// stopAt has a create fail at one call, and leave its group behind.
func stopAt(h *adaptertest.Harness, action string, req proto.Message) {
	h.T.Helper()
	h.Fault(sim.Fault{Kind: sim.Denied, Action: action})
	h.Fault(sim.Fault{Kind: sim.Denied, Action: "DeleteScalingGroup"})
	h.WantError(h.Try(req), problem.CloudAuth, "is left")
	h.Emulator.ClearFaults()
}

func TestHalfMadeGroupThatARestoreForgotHasEveryWayOut(t *testing.T) {
	for _, action := range []string{"CreateScalingConfiguration", "EnableScalingGroup"} {
		for name, leave := range map[string]func(*adaptertest.Harness) (pools int){
			"delete": func(h *adaptertest.Harness) int {
				h.Do(&pb.DeleteNodePoolRequest{Name: h.Name("a")})
				return 0
			},
			"apply": func(h *adaptertest.Harness) int {
				if action == "CreateScalingConfiguration" {
					h.Refused(&pb.ResizeNodePoolRequest{Name: h.Name("a"), Desired: new(int32(1))}, problem.InvalidSpec, "shape")
				}
				h.Do(h.UpdateRequest("a", "*", g7))
				if ready := h.Settled("a").GetStatus().GetReadyNodes(); ready != 3 {
					h.T.Errorf("%d nodes are ready", ready)
				}
				return 1
			},
		} {
			t.Run(name+" before "+action, func(t *testing.T) {
				adaptertest.Simulate(t, func(t *testing.T) {
					h := start(t)
					stopAt(h, action, h.CreateRequest("a", g7))
					h.Start.DataDir = t.TempDir()
					h.Restart()
					ok(t, h.Sync())
					h.Do(&pb.AdoptNodePoolRequest{Name: h.Name("a")})
					if want := leave(h); len(h.CloudPools()) != want {
						t.Errorf("the cloud has %v, want %d groups", h.CloudPools(), want)
					}
				})
			})
		}
	}
}

func TestHalfMadeCopyThatARestoreForgotDoesNotServe(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := adopted(start(t))
		before, backup := g.settings(), t.TempDir()
		g.Stop()
		ok(t, os.CopyFS(backup, os.DirFS(g.Start.DataDir)))
		g.Restart()
		ok(t, g.cloud.Remove(g.id))
		repair := g.UpdateRequest("a1", "deletionProtection", `{}`)
		repair.RepairDrift, repair.AllowSettingsLoss = true, true
		stopAt(g.Harness, "CreateScalingConfiguration", repair)
		g.Start.DataDir = backup
		g.Restart()
		ok(t, g.Sync())
		if status := g.Get("a1").GetStatus(); status.GetState() != pb.NodePoolStatus_MISSING || len(status.GetNatives()) != 1 {
			t.Fatalf("the status is %v", status)
		}

		g.Do(repair)
		g.id = g.Settled("a1").GetStatus().GetNativeId()
		g.wantSettings(before, userData, "LifecycleHook")
		if pools := g.CloudPools(); len(pools) != 1 {
			t.Errorf("the cloud has %v", pools)
		}
	})
}

func TestRemovedZoneKeepsItsNodesUntilARollDrainsThem(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(withKubernetes(t))
		old := g.vms()
		g.addPods()
		g.Update("a", "allocation.zones", `{"allocation":{"zones":["`+g.VMs("a")[0].Zone+`"]}}`)
		g.want(3)
		g.Do(&pb.RollNodePoolRequest{Name: g.Name("a")})
		g.want(3, old[1:]...)
	})
}

func TestPinnedGroupReplacesItsNodes(t *testing.T) {
	t.Run("roll", func(t *testing.T) {
		adaptertest.Simulate(t, func(t *testing.T) {
			g := ours(withKubernetes(t), pinned)
			g.Update("a", "labels", `{"labels":{"team":"ml"}}`)
			before, old := g.settings(), g.vms()
			g.addPods()
			g.Do(&pb.RollNodePoolRequest{Name: g.Name("a"), AllowDisruption: true})
			g.Settled("a")
			g.want(3, old...)
			g.wantSettings(before)
		})
	})
	t.Run("one node", func(t *testing.T) {
		adaptertest.Simulate(t, func(t *testing.T) {
			g := ours(withKubernetes(t), pinned)
			before, victim := g.settings(), g.vms()[1]
			g.addPods()
			g.Apply("a", &pb.DeleteNodeRequest{Name: g.Name("a"), Node: victim, Replace: true})
			g.want(3, victim)
			g.wantSettings(before)
		})
	})
	t.Run("failed half way", func(t *testing.T) {
		adaptertest.Simulate(t, func(t *testing.T) {
			g := ours(withKubernetes(t), pinned)
			before := g.settings()
			g.Fault(sim.Fault{Kind: sim.Busy, Action: "RemoveInstances"})
			op := g.Begin(&pb.DeleteNodeRequest{Name: g.Name("a"), Node: g.vms()[1], Replace: true})
			g.Soon("the removal", func() bool { return calls(g.Harness, "RemoveInstances") > 0 })
			g.Fault(sim.Fault{Kind: sim.Denied, Action: "DescribeScalingGroups", Count: 1})
			g.WantError(g.Finish(op), problem.CloudAuth)
			g.want(3)
			g.wantSettings(before)
		})
	})
	t.Run("cancelled half way", func(t *testing.T) {
		adaptertest.Simulate(t, func(t *testing.T) {
			g := ours(withKubernetes(t), pinned)
			before, victim := g.settings(), g.vms()[1]
			op := g.Begin(&pb.DeleteNodeRequest{Name: g.Name("a"), Node: victim, Replace: true})
			g.Soon("the removal", func() bool { return calls(g.Harness, "RemoveInstances") > 0 })
			_, _ = g.Operations.CancelOperation(t.Context(), &longrunningpb.CancelOperationRequest{Name: op.GetName()}) // it may be refused
			_ = g.Finish(op)
			g.want(3, victim)
			g.wantSettings(before)
		})
	})
}

func TestReplacementLeavesTheCountToAnAutoscaler(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(withKubernetes(t), `{"size":{"desired":3,"min":3,"max":9,"mode":"EXTERNAL"}}`)
		before, victim := g.settings(), g.vms()[1]
		grow := sync.OnceValue(func() error { return g.cloud.Resize(g.id, 7) })
		g.Emulator.Intercept(func(call sim.Call, _ func()) bool {
			if call.Action == "RemoveInstances" {
				_ = grow() // checked below
			}
			return false
		})
		g.Do(&pb.DeleteNodeRequest{Name: g.Name("a"), Node: victim, Replace: true})
		g.want(7, victim)
		g.wantSettings(before)
		ok(t, grow())
	})
}

func TestShrinkSparesProtectedAndHandAddedNodes(t *testing.T) {
	for name, kubernetes := range map[string]bool{"drained": true, "with consent": false} {
		t.Run(name, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				// Left to itself, this group removes its newest instance first.
				g := adopted(start(t, adaptertest.Options{Kubernetes: kubernetes}))
				old := g.vms()
				ok(t, g.cloud.ProtectNode(g.id, old[0]))
				added, err := g.cloud.(*essemu.Cloud).AddEntrustedNode(g.id)
				ok(t, err)
				g.Refresh("a1")
				g.Do(&pb.ResizeNodePoolRequest{Name: g.Name("a1"), Desired: new(int32(2)), AllowDisruption: !kubernetes})
				g.want(2, old[1:]...)
				if nodes := g.Nodes("a1"); !nodes[0].GetScaleInProtected() || !nodes[1].GetHandAdded() {
					t.Errorf("got %v", nodes)
				}

				g.Refused(&pb.DeleteNodeRequest{Name: g.Name("a1"), Node: old[0], AllowDisruption: true}, problem.CloudRefused, "protected")
				g.Do(&pb.DeleteNodeRequest{Name: g.Name("a1"), Node: added, AllowDisruption: !kubernetes})
				g.want(1, old[1:]...)
			})
		})
	}
}

func TestRollSparesProtectedAndHandAddedNodes(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(withKubernetes(t), `{"size":{"desired":3,"mode":"EXTERNAL"}}`)
		g.Update("a", "labels", `{"labels":{"team":"ml"}}`)
		old := g.vms()
		ok(t, g.cloud.ProtectNode(g.id, old[0]))
		_, err := g.cloud.AddNode(g.id)
		ok(t, err)
		g.Do(&pb.RollNodePoolRequest{Name: g.Name("a"), AllowDisruption: true})
		g.want(4, old[1:]...)
	})
}

func TestHandAddedNodesOutliveTheirPool(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(withKubernetes(t), `{"size":{"desired":3,"mode":"EXTERNAL"}}`)
		old := g.vms()
		g.addPods()
		for _, add := range []func(string) (string, error){g.cloud.AddNode, g.cloud.(*essemu.Cloud).AddEntrustedNode} {
			_, err := add(g.id)
			ok(t, err)
		}
		g.Update("a", "size.min,size.desired", `{"size":{"min":5,"desired":5}}`)
		g.Do(&pb.DeleteNodePoolRequest{Name: g.Name("a")})
		g.want(0, old...)
	})
}

func TestDeleteThatCannotSpareAHandAddedNodeIsRefusedBeforeTheDrain(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(withKubernetes(t), `{"size":{"desired":3,"mode":"EXTERNAL"}}`)
		added, err := g.cloud.(*essemu.Cloud).AddEntrustedNode(g.id)
		ok(t, err)
		ok(t, g.cloud.ProtectNode(g.id, added))
		g.Refused(&pb.DeleteNodePoolRequest{Name: g.Name("a")}, problem.CloudRefused, added, "added by hand")
		g.want(4)
	})
}

func TestNodeProtectedHalfWayLeavesTheMinimumAsItWas(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(withKubernetes(t), pinned)
		g.Update("a", "labels", `{"labels":{"team":"ml"}}`)
		before, old := g.settings(), g.vms()
		protect := sync.OnceFunc(func() {
			for _, id := range old {
				if err := g.cloud.ProtectNode(g.id, id); err != nil {
					t.Error(err)
				}
			}
		})
		g.Emulator.Intercept(func(call sim.Call, _ func()) bool {
			if call.Action == "ModifyScalingGroup" {
				protect()
			}
			return false
		})
		g.Do(&pb.RollNodePoolRequest{Name: g.Name("a"), AllowDisruption: true})
		g.want(3)
		g.wantSettings(before)
	})
}

func TestFailedResizeIsReallyTriedAgain(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(start(t))
		g.Fault(sim.Fault{Kind: sim.StockOut})
		apply := g.UpdateRequest("a", "*", g7, `{"size":{"desired":9}}`)
		for _, repeat := range []string{"first", "second"} {
			g.Emulator.ClearCalls()
			g.WantError(g.Try(apply), problem.StockOut)
			if wrote := g.WriteActions(); !slices.Equal(wrote, []string{"ModifyScalingGroup"}) {
				t.Errorf("the %s try wrote %v", repeat, wrote)
			}
		}
		g.Emulator.CatchUp() // or ESS's own retries that are due would already succeed
		g.Emulator.ClearFaults()
		g.Emulator.ClearCalls()
		op := g.Begin(apply)
		g.Soon("a write", func() bool { return len(g.Writes()) > 0 })
		ok(t, g.Finish(op))
		g.want(9)
	})
}

func TestMaximumBelowTheLiveCountIsMet(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(withKubernetes(t), `{"size":{"desired":3,"max":9,"mode":"EXTERNAL"}}`)
		ok(t, g.cloud.Resize(g.id, 6))
		g.Emulator.Advance(3 * adaptertest.Delay)
		old := g.vms()
		g.addPods()
		removed := g.Do(g.UpdateRequest("a", "size.max", `{"size":{"max":3}}`)).GetNodesRemoved()
		left := g.vms()
		g.want(3, slices.DeleteFunc(old, func(id string) bool { return slices.Contains(left, id) })...)
		if most := g.settings()["MaxSize"]; most != "3" || removed != 3 {
			t.Errorf("the maximum is %s, and the plan ended %d nodes", most, removed)
		}
	})
}

func TestLabelThatStopsTheKubeletIsRefused(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Refused(h.CreateRequest("a", g7, `{"labels":{"node-role.kubernetes.io/worker":""}}`), problem.InvalidSpec, "labels", "kubelet")
	})
}

func TestUndrainedShrinkNeedsConsent(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		g := ours(start(t))
		old, req := g.vms(), &pb.ResizeNodePoolRequest{Name: g.Name("a"), Desired: new(int32(0))}
		g.Refused(req, problem.DisruptionNotAllowed)
		req.AllowDisruption = true
		g.Do(req)
		g.want(0, old...)
	})
}
