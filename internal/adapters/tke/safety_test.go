package tke_test

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/emulator/tkeemu"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const (
	three  = `{"shape":{"machineTypes":["S5.LARGE16"]},"size":{"desired":3}}`
	larger = `{"shape":{"machineTypes":["S5.2XLARGE32"]}}`
	named  = `{"tke":{"scalingGroupName":"workers"}}`
)

// scene is the service and the cloud's own records, by which these tests judge.
type scene struct {
	*adaptertest.Harness
	cloud *tkeemu.Cloud
}

func stage(t *testing.T, kubernetes bool) scene {
	h := adaptertest.Start(t, "tke", adaptertest.Options{Kubernetes: kubernetes})
	return scene{h, h.Emulator.Clouds["tke"].(*tkeemu.Cloud)}
}

// bothWays runs a test with and without a kubeconfig.
func bothWays(t *testing.T, test func(scene)) {
	t.Run("drained", func(t *testing.T) {
		adaptertest.Simulate(t, func(t *testing.T) { test(stage(t, true)) })
	})
	t.Run("undrained", func(t *testing.T) {
		adaptertest.Simulate(t, func(t *testing.T) { test(stage(t, false)) })
	})
}

func (s scene) ok(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// adopt makes a pool with every setting, and returns its IDs in the API and the cloud.
func (s scene) adopt(nodes int) (id, native string) {
	s.T.Helper()
	native, err := s.cloud.MakeForeign(sim.Foreign{Name: "theirs", Nodes: nodes})
	s.ok(err)
	s.ok(s.Sync())
	name := s.List()[0].GetName()
	s.Do(&pb.AdoptNodePoolRequest{Name: name})
	return path.Base(name), native
}

func (s scene) replacement(id string, spec ...string) *pb.UpdateNodePoolRequest {
	req := s.UpdateRequest(id, "", append([]string{larger}, spec...)...)
	req.AllowReplace, req.AllowDisruption = true, true
	return req
}

// settings returns those of the cloud's only pool.
func (s scene) settings() map[string]string {
	s.T.Helper()
	pools := s.CloudPools()
	if len(pools) != 1 {
		s.T.Fatalf("the cloud has %d pools", len(pools))
	}
	settings, err := s.cloud.Settings(pools[0].ID)
	s.ok(err)
	return settings
}

func withLargerType(settings map[string]string) map[string]string {
	settings = maps.Clone(settings)
	settings["LaunchConfiguration.InstanceType"], settings["LaunchConfiguration.InstanceTypes[0]"] = "S5.2XLARGE32", "S5.2XLARGE32"
	return settings
}

// ended returns the sorted IDs of the VMs that have ended, once all is at rest.
func (s scene) ended() (ids []string) {
	s.Emulator.Advance(3 * adaptertest.Delay)
	for _, end := range s.Emulator.Ends() {
		ids = append(ids, end.ID)
	}
	slices.Sort(ids)
	return ids
}

func (s scene) addNode(native string) string {
	node, err := s.cloud.AddNode(native)
	s.ok(err)
	return node
}

func idsOf(nodes ...sim.Node) (ids []string) {
	for _, n := range nodes {
		ids = append(ids, n.ID)
	}
	slices.Sort(ids)
	return ids
}

func TestReplacingAnAdoptedPoolKeepsEverySetting(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, true)
		id, native := s.adopt(3)
		s.ok(s.cloud.Tag(native, "added", "since-adoption"))
		before, old := s.settings(), s.VMs(id)
		equal(s.Harness, "the disk's encryption", before["LaunchConfiguration.DataDisks[0].Encrypt"], "true")
		s.Do(s.replacement(id))
		equal(s.Harness, "the settings", s.settings(), withLargerType(before))
		equal(s.Harness, "the VMs that ended", s.ended(), idsOf(old...))
		equal(s.Harness, "the new VMs", len(s.VMs(id)), 3)
	})
}

func TestReplacementCanDropTheBootScript(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		s.Create("p", plain, `{"tke":{"nodeConfig":{"bootScript":"date"}}}`)
		req := s.UpdateRequest("p", "*", plain, larger)
		req.AllowReplace, req.AllowDisruption = true, true
		s.Apply("p", req)
		equal(s.Harness, "the script", s.settings()["NodePool.UserScript"], "")
	})
}

func TestRemakingAnAdoptedPoolNamesItsScript(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		id, native := s.adopt(2)
		before := s.settings()
		s.ok(s.cloud.Remove(native))
		s.ok(s.Sync())
		s.ok(s.Sync())
		repair := &pb.UpdateNodePoolRequest{NodePool: s.Get(id), RepairDrift: true}
		s.Refused(repair, problem.SettingsWouldBeLost, "PreStartUserScript")
		repair.AllowSettingsLoss = true
		for _, lost := range s.Do(repair).GetLostSettings() {
			delete(before, lost)
		}
		equal(s.Harness, "the settings", s.settings(), before)
	})
}

func TestRemakingOurOwnPoolLosesOnlyWhatWasAttached(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		s.Create("p", plain, `{"tke":{"scalingGroupName":"workers","nodeConfig":{"bootScript":"date"}}}`)
		before := s.settings()
		// No sync comes between the two, so no stored list could name the hook.
		attach(s.Harness, "p", tkeemu.LifecycleHook)
		s.ok(s.cloud.Remove(s.CloudPool("p").ID))
		s.ok(s.Sync())
		s.ok(s.Sync())
		repair := &pb.UpdateNodePoolRequest{NodePool: s.Get("p"), RepairDrift: true}
		s.Refused(repair, problem.SettingsWouldBeLost, "LifecycleHook")
		repair.AllowSettingsLoss = true
		equal(s.Harness, "what is lost", s.Do(repair).GetLostSettings(), []string{"AutoScalingNotification", "LifecycleHook", "ScalingPolicy", "ScheduledAction"})
		s.Settled("p")
		equal(s.Harness, "the settings", s.settings(), before)
	})
}

func TestSuccessorGetsTheGroupName(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		s.Create("p", plain, named)
		before := s.settings()
		s.Apply("p", s.replacement("p"))
		equal(s.Harness, "the settings", s.settings(), withLargerType(before))

		s.WantError(s.Try(s.CreateRequest("other", plain, named)), problem.InvalidSpec, "tke.scalingGroupName")
		equal(s.Harness, "the pools after a create with a name that is taken", len(s.CloudPools()), 1)
	})
}

func TestEveryWayOutOfAFailedReplacementWorks(t *testing.T) {
	const protected = `{"deletionProtection":true}`
	for name, leave := range map[string]func(s scene, before map[string]string){
		"apply again at once": func(s scene, before map[string]string) {
			s.Do(s.replacement("p", protected))
			equal(s.Harness, "the first write", s.WriteActions()[0], "ModifyNodePoolDesiredCapacityAboutAsg")
			before["NodePool.DeletionProtection"] = "true"
			equal(s.Harness, "the settings", s.settings(), withLargerType(before))
			equal(s.Harness, "the ready nodes", s.Settled("p").GetStatus().GetReadyNodes(), 3)
		},
		"revert": func(s scene, before map[string]string) {
			s.Do(s.UpdateRequest("p", "*", three, named))
			s.Settled("p")
			equal(s.Harness, "the settings", s.settings(), before)
			equal(s.Harness, "the VMs that ended", s.ended(), nil)
		},
		"unprotect and delete": func(s scene, _ map[string]string) {
			unprotect := s.UpdateRequest("p", "deletionProtection", `{}`)
			unprotect.AllowReplace, unprotect.AllowDisruption = true, true
			s.Do(unprotect)
			s.Delete("p")
			equal(s.Harness, "the pools", len(s.CloudPools()), 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				s := stage(t, false)
				s.Create("p", three, named)
				before := s.settings()
				s.Fault(sim.Fault{Kind: sim.Quota})
				s.WantError(s.Try(s.replacement("p", protected)), problem.QuotaExceeded)
				s.Emulator.Advance(10 * adaptertest.Delay) // the group gives up
				s.CloudPools()
				s.Emulator.ClearFaults()
				s.Emulator.ClearCalls()
				leave(s, before)
			})
		})
	}
}

func TestRetryThatBeganBeforeTheRequestDoesNotFailIt(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		s.Create("p", plain, `{"tke":{"retryPolicy":"INCREMENTAL_INTERVALS"}}`)
		s.Fault(sim.Fault{Kind: sim.StockOut})
		grow := &pb.ResizeNodePoolRequest{Name: s.Name("p"), Desired: new(int32(4))}
		s.WantError(s.Try(grow), problem.StockOut)
		for slices.ContainsFunc(s.Refresh("p").GetStatus().GetConditions(), func(c *pb.Condition) bool { return c.GetType() == pb.Condition_CLOUD_FAULT }) {
			s.Emulator.Advance(adaptertest.Delay / 10) // until AS tries again, in vain
		}
		s.Emulator.ClearFaults()
		op := s.Begin(grow)
		s.Soon("the wait to begin", func() bool { return strings.Contains(s.Metadata(op).GetDetail(), "waiting for nodes") })
		s.ok(s.Finish(op))
		equal(s.Harness, "the VMs", len(s.VMs("p")), 4)
	})
}

func TestCreateThatShowsLateLeavesOnePool(t *testing.T) {
	for name, lag := range map[string]int32{"after 8 polls": 8, "after it was sent again": 40} {
		t.Run(name, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				s := stage(t, true)
				var first atomic.Pointer[func()]
				var lists, creates atomic.Int32
				s.Emulator.Intercept(func(call sim.Call, apply func()) (drop bool) {
					switch {
					case call.Action == "CreateClusterNodePool" && creates.Add(1) == 1:
						first.Store(&apply)
						return true
					case creates.Load() > 1, call.Action == "DescribeClusterNodePools" && creates.Load() == 1 && lists.Add(1) == lag:
						if late := first.Swap(nil); late != nil {
							(*late)()
						}
					}
					return false
				})
				s.Do(s.CreateRequest("p", plain))
				equal(s.Harness, "whether the create was sent again", creates.Load() > 1, lag > 8)
				equal(s.Harness, "the pools", len(s.CloudPools()), 1)
				s.Delete("p")
				equal(s.Harness, "the pools after the delete", len(s.CloudPools()), 0)
			})
		})
	}
}

// createTwice makes the pool "p". The first create gets no answer, and reaches the
// cloud only after the operation has ended. It returns the duplicate's ID.
func (s scene) createTwice() string {
	s.T.Helper()
	var late atomic.Pointer[func()]
	s.Emulator.Intercept(func(call sim.Call, apply func()) (drop bool) {
		return call.Action == "CreateClusterNodePool" && late.CompareAndSwap(nil, &apply)
	})
	s.Do(s.CreateRequest("p", plain))
	(*late.Load())()
	s.Emulator.Advance(3 * adaptertest.Delay)
	pools := s.CloudPools()
	return pools[len(pools)-1].ID
}

func TestDuplicateLaunchesNothingAndGoesWithNoConsent(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		duplicate := s.createTwice()
		nodes, err := s.cloud.Target(duplicate)
		if s.ok(err); nodes != 0 {
			t.Fatalf("the duplicate has %d nodes", nodes)
		}
		s.Eventually("the duplicate to go", func() bool {
			s.ok(s.Sync())
			return len(s.CloudPools()) == 1 && s.Get("p").GetStatus().GetState() == pb.NodePoolStatus_READY
		})
		equal(s.Harness, "the VMs that ended", s.ended(), nil)
		equal(s.Harness, "the VMs", len(s.VMs("p")), 2)
	})
}

func TestDuplicateThatSomeoneScaledSaysWhatRemovesIt(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		duplicate := s.createTwice()
		s.ok(s.cloud.Resize(duplicate, 2))
		s.Emulator.Advance(3 * adaptertest.Delay)
		s.ok(s.Sync())
		s.ok(s.Sync())
		equal(s.Harness, "the VMs that ended unasked", s.ended(), nil)
		conditions := s.Get("p").GetStatus().GetConditions()
		if len(conditions) != 1 || conditions[0].GetType() != pb.Condition_DUPLICATE ||
			!strings.Contains(conditions[0].GetMessage(), duplicate) || !strings.Contains(conditions[0].GetMessage(), "allowDisruption") {
			t.Fatalf("the conditions are %v", conditions)
		}

		s.Do(&pb.UpdateNodePoolRequest{NodePool: s.Get("p"), AllowDisruption: true})
		equal(s.Harness, "the VMs that ended", len(s.ended()), 2)
		equal(s.Harness, "the conditions afterwards", s.Settled("p").GetStatus().GetConditions(), nil)
	})
}

func TestRemovedZoneKeepsItsNodesUntilARollDrainsThem(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, true)
		s.Create("p", three)
		vms := s.VMs("p")
		s.Update("p", "", `{"allocation":{"zones":["`+vms[0].Zone+`"]}}`)
		equal(s.Harness, "the VMs that ended with their zone", s.ended(), nil)
		for _, vm := range vms {
			s.ok(s.Emulator.VMs.AddPod(sim.Pod{Cloud: "tke", VM: vm.ID, Name: "on-" + vm.ID}))
		}
		s.Do(&pb.RollNodePoolRequest{Name: s.Name("p")})
		equal(s.Harness, "the VMs that the roll ended", s.ended(), idsOf(vms[1:]...))
		for _, end := range s.Emulator.Ends() {
			equal(s.Harness, "the pods killed on "+end.ID, len(end.Pods), 0)
		}
	})
}

func TestLabelsThatAKubeletRefuses(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		const role = `{"labels":{"node-role.kubernetes.io/worker":"true"}}`
		s.Refused(s.CreateRequest("p", plain, role), problem.InvalidSpec, "node-role.kubernetes.io/worker")
		s.Create("p", plain, `{"labels":{"node.kubernetes.io/role":"worker"}}`)
		s.Refused(s.UpdateRequest("p", "", role), problem.InvalidSpec, "node-role.kubernetes.io/worker")
	})
}

func TestMaximumUnderTheLiveCountIsMetOrRefused(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		s.Create("p", plain, `{"size":{"mode":"AUTOSCALED","min":1,"max":9}}`)
		s.ok(s.cloud.Resize(s.CloudPool("p").ID, 6))
		s.Emulator.Advance(2 * adaptertest.Delay)
		s.ok(s.Sync())
		s.Refused(s.UpdateRequest("p", "size.max", `{"size":{"max":3}}`), problem.DisruptionNotAllowed)
		equal(s.Harness, "the VMs that ended unasked", s.ended(), nil)
		s.Update("p", "size.max", `{"size":{"max":3}}`)
		equal(s.Harness, "the VMs that ended", len(s.ended()), 3)
		equal(s.Harness, "the VMs", len(s.VMs("p")), 3)
	})
}

func TestShrinkAndRollSpareProtectedAndHandAddedNodes(t *testing.T) {
	bothWays(t, func(s scene) {
		s.Create("p", three)
		native, vms := s.CloudPool("p").ID, s.VMs("p")
		protected, added := vms[0].ID, s.addNode(native)
		s.ok(s.cloud.ProtectNode(native, protected))
		for _, node := range s.Nodes("p") {
			equal(s.Harness, "the flags of "+node.GetName(), []bool{node.GetScaleInProtected(), node.GetHandAdded()}, []bool{node.GetNativeId() == protected, node.GetNativeId() == added})
		}
		s.Resize("p", 2)
		s.Update("p", "", `{"image":{"name":"ubuntu22.04x86_64"}}`)
		s.Do(&pb.RollNodePoolRequest{Name: s.Name("p"), AllowDisruption: true})
		equal(s.Harness, "the VMs that ended", s.ended(), idsOf(vms[1:]...))
		equal(s.Harness, "the VMs, with the hand-added one", len(s.VMs("p")), 3)
		s.Emulator.ClearCalls()
		err := s.Try(&pb.ResizeNodePoolRequest{Name: s.Name("p"), Desired: new(int32(0)), AllowDisruption: true})
		if err == nil || !strings.Contains(err.Error(), "protected") || len(s.Writes()) > 0 {
			s.T.Errorf("a shrink that needs the protected node gave %v after %v", err, s.WriteActions())
		}
	})
}

func TestNamedHandAddedNodeIsRetained(t *testing.T) {
	bothWays(t, func(s scene) {
		s.Create("p", plain, `{"size":{"min":2,"desired":2}}`)
		for _, replace := range []bool{false, true} {
			s.Apply("p", &pb.DeleteNodeRequest{Name: s.Name("p"), Node: s.addNode(s.CloudPool("p").ID), Replace: replace, AllowDisruption: true})
			wantSent(s.Harness, `"InstanceDeleteMode":"retain"`)
			equal(s.Harness, "the VMs that ended", s.ended(), nil)
			equal(s.Harness, "the VMs", len(s.VMs("p")), 2)
		}
	})
}

// A hand-added node is outside the group, so it stands in for none of the group's VMs.
func TestHandAddedNodeIsNoPartOfAShortPoolsCount(t *testing.T) {
	for name, request := range map[string]func(s scene, added string) proto.Message{
		"shrink": func(s scene, _ string) proto.Message {
			return &pb.ResizeNodePoolRequest{Name: s.Name("p"), Desired: new(int32(2))}
		},
		"remove it": func(s scene, added string) proto.Message {
			return &pb.DeleteNodeRequest{Name: s.Name("p"), Node: added, Replace: true}
		},
	} {
		t.Run(name, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				s := stage(t, true)
				s.Create("p", plain)
				s.Fault(sim.Fault{Kind: sim.StockOut})
				s.WantError(s.Try(&pb.ResizeNodePoolRequest{Name: s.Name("p"), Desired: new(int32(4))}), problem.StockOut)
				s.ok(s.Try(request(s, s.addNode(s.CloudPool("p").ID))))
				equal(s.Harness, "the VMs that ended", s.ended(), nil)
			})
		})
	}
}

func TestHandAddedVMsOutliveTheirPool(t *testing.T) {
	bothWays(t, func(s scene) {
		s.Create("p", plain)
		var launched []sim.Node
		for _, end := range []func(){func() { s.Do(s.replacement("p")) }, func() { s.Delete("p") }} {
			launched = append(launched, s.VMs("p")...)
			s.addNode(s.CloudPool("p").ID)
			end()
			equal(s.Harness, "the VMs that ended", s.ended(), idsOf(launched...))
			equal(s.Harness, "the nodes left cordoned", s.Emulator.VMs.Cordoned("tke"), nil)
		}
	})
}

func TestPrepaidPoolRefusesToBuyItsVMsAgain(t *testing.T) {
	bothWays(t, func(s scene) {
		s.Create("p", three)
		s.ok(s.cloud.Prepay(s.CloudPool("p").ID))
		s.Update("p", "", `{"image":{"name":"ubuntu22.04x86_64"}}`)
		node := s.VMs("p")[0].ID
		s.Refused(&pb.RollNodePoolRequest{Name: s.Name("p"), AllowDisruption: true}, problem.Unsupported, "PREPAID")
		s.Refused(s.replacement("p"), problem.Unsupported, "PREPAID")
		s.Refused(&pb.DeleteNodeRequest{Name: s.Name("p"), Node: node, Replace: true, AllowDisruption: true}, problem.Unsupported, "PREPAID")
		s.Refused(s.UpdateRequest("p", "", `{"allocation":{"capacityType":"SPOT"}}`), problem.Unsupported, "PREPAID", "allocation.")

		s.Apply("p", &pb.DeleteNodeRequest{Name: s.Name("p"), Node: node, AllowDisruption: true})
		s.Resize("p", 1)
		equal(s.Harness, "the billing", s.settings()["LaunchConfiguration.InstanceChargeType"], "PREPAID")
		s.Delete("p")
		equal(s.Harness, "the VMs that ended", s.ended(), nil)
	})
}

func TestOnePrepaidVMIsNotReplaced(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, false)
		s.Create("p", three)
		vms := s.VMs("p")
		s.ok(s.cloud.Prepay(s.CloudPool("p").ID, vms[0].ID))
		s.ok(s.Sync())
		replace := &pb.DeleteNodeRequest{Name: s.Name("p"), Node: vms[0].ID, Replace: true, AllowDisruption: true}
		s.Refused(replace, problem.Unsupported, vms[0].ID)
		s.Refused(s.replacement("p"), problem.Unsupported, vms[0].ID)
		replace.Node = vms[1].ID
		s.Apply("p", replace)
		equal(s.Harness, "the VMs that ended", s.ended(), idsOf(vms[1]))
	})
}

// The service restarts at each write of the replacement, before the reply, and an
// autoscaler sets the count after the node has gone.
func TestNodeReplacementSurvivesCrashesAndAnAutoscaler(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, true)
		s.Create("p", plain, `{"size":{"mode":"EXTERNAL","min":3,"desired":3,"max":20}}`)
		native, before, victim := s.CloudPool("p").ID, s.settings(), s.VMs("p")[0]
		written, resume := make(chan string, 1), make(chan struct{})
		s.Emulator.Intercept(func(call sim.Call, apply func()) (drop bool) {
			if call.Write {
				apply()
				written <- call.Action
				<-resume
			}
			return call.Write
		})
		op := s.Begin(&pb.DeleteNodeRequest{Name: s.Name("p"), Node: victim.ID, Replace: true})
		// Their count stands, so the step that restores ours has nothing to write.
		for range len(s.Metadata(op).GetSteps()) - 1 {
			s.AsPolled("the next write", adaptertest.Delay/3, func() bool { return len(written) > 0 })
			s.Stop()
			if strings.HasPrefix(<-written, "Delete") {
				s.ok(s.cloud.Resize(native, 6))
			}
			resume <- struct{}{}
			s.Restart()
		}
		s.ok(s.Finish(op))
		equal(s.Harness, "the VMs that ended", s.ended(), idsOf(victim))
		equal(s.Harness, "the VMs", len(s.VMs("p")), 6)
		equal(s.Harness, "the settings", s.settings(), before)
	})
}

func TestFailedNodeReplacementRestoresTheMinimum(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		s := stage(t, true)
		s.Create("p", plain, `{"size":{"min":2,"desired":2}}`)
		before := s.settings()
		s.Fault(sim.Fault{Kind: sim.Denied, Action: "DeleteClusterInstances"})
		s.WantError(s.Try(&pb.DeleteNodeRequest{Name: s.Name("p"), Node: s.VMs("p")[0].ID, Replace: true}), problem.CloudAuth)
		equal(s.Harness, "the settings", s.settings(), before)
		equal(s.Harness, "the VMs that ended", s.ended(), nil)
	})
}
