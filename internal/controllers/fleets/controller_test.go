package fleets_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func target(vcpus int) string { return fmt.Sprintf(`{"target":{"unit":"VCPUS","amount":%d}}`, vcpus) }

func TestAFleetGrowsShrinksAndGoes(t *testing.T) {
	onEachCloud(t, func(r *rig, cloud, _ string) {
		bystander := r.On(r.t, cloud)
		r.do(r.create(inOrder(cloud)))
		r.rests(16)
		want(r, "VMs on demand", slices.ContainsFunc(r.vms(""), func(n sim.Node) bool { return !n.Spot }), false)
		r.do(r.update("target", target(32)))
		r.rests(32)
		r.watch()
		r.do(r.update("target", target(8)))
		r.rests(8)
		want(r, "it fell below the new target", r.least < 8, false)

		bystander.Create("other", `{"shape":{"vcpus":2,"memoryGib":4},"size":{"desired":1}}`)
		r.do(&pb.DeleteFleetRequest{Name: name})
		_, err := r.api().GetFleet(r.t.Context(), &pb.GetFleetRequest{Name: name})
		r.WantError(err, problem.NotFound)
		want(r, "pools and VMs left", [2]int{len(r.Emulator.Pools()), len(bystander.VMs("other"))}, [2]int{1, 1})
	})
}

func TestItGoesWhereThePlanSaysAndThatIsCheapest(t *testing.T) {
	simulate(t, func(r *rig) {
		r.pass(2 * poll)
		anywhere := r.plan(target(200))
		for _, cloud := range clouds {
			// A limit fixes the currency.
			if one := r.plan(target(200), inOrder(cloud), `{"maxHourlyCost":{"amount":"1000","currency":"USD"}}`); amount(one.GetHourlyCost().GetAfter()) < amount(anywhere.GetHourlyCost().GetAfter())*0.99 {
				r.t.Errorf("%s alone costs %v, and the cheapest %v", cloud, one.GetHourlyCost(), anywhere.GetHourlyCost())
			}
		}
		want(r, "reasons for the other clusters", len(anywhere.GetElsewhere()) >= 2, true)
		want(r, "pools that planning made", len(r.Emulator.Pools()), 0)

		r.do(r.create(target(200)))
		r.rests(200)
		status := r.status()
		want(r, "members", len(status.GetMembers()), len(anywhere.GetMembers()))
		if got, planned := amount(status.GetHourlyCost()), amount(anywhere.GetHourlyCost().GetAfter()); got < planned*0.999 || got > planned*1.001 {
			r.t.Errorf("it costs %v, and the plan said %v", got, planned)
		}
	})
}

func TestAfterAFailedLaunchNothingIsBoughtTwice(t *testing.T) {
	for _, kind := range []sim.Kind{sim.StockOut, sim.Quota} {
		t.Run(string(kind), func(t *testing.T) {
			onEachCloud(t, func(r *rig, cloud, other string) {
				r.do(r.create(inOrder(cloud, other), target(8)))
				r.fault(sim.Fault{Cloud: cloud, Kind: kind})
				r.watch()
				r.do(r.update("target", target(24)))
				r.Emulator.ClearFaults()
				// What was asked of the first cloud would arrive now, had it not been given up.
				r.pass(30 * poll)
				r.rests(24)
				want(r, "vCPUs in the first cloud, and the most ever", [2]int{r.vcpus(cloud), r.most}, [2]int{8, 24})
				r.gaveCause("the fleet was 16 vCPUs short of its target, and ")
			})
		})
	}
}

func TestAShortFleetSaysWhyAndKeepsTrying(t *testing.T) {
	simulate(t, func(r *rig) {
		r.fault(sim.Fault{Cloud: "gke", Kind: sim.Quota})
		req := r.create(inOrder("oke", "gke"), `{"template":{"shape":{"vcpus":4,"memoryGib":16,"machineTypes":["VM.Standard.E4.Flex","n2-standard-4"]}}}`)
		req.Timeout = durationpb.New(time.Minute)
		r.WantError(r.finish(r.Begin(req)), problem.Timeout, "8 vCPUs of 16 vCPUs cannot be placed", "keeps working")
		want(r, "the state", r.status().GetState(), pb.FleetStatus_DEGRADED)
		want(r, "the reasons", [2]string{r.condition(pb.Condition_SHORT, "oke").GetReason(), r.condition(pb.Condition_SHORT, "gke").GetReason()}, [2]string{"GUARDRAIL", "QUOTA_EXCEEDED"})
		r.Emulator.ClearFaults()
		r.pass(2 * time.Minute)
		r.rests(16)
	}, func(c *configpb.Config) { cluster(c, "oke").Guardrails = &configpb.Guardrails{MaxNodes: new(int32(2))} })
}

func cluster(c *configpb.Config, cloud string) *configpb.Cluster {
	return c.GetClusters()[slices.IndexFunc(c.GetClusters(), func(c *configpb.Cluster) bool { return c.ProviderName() == cloud })]
}

func TestItFallsBackToOnDemandAndReturnsToSpot(t *testing.T) {
	simulate(t, func(r *rig) {
		onDemand := func() (n int) { return len(slices.DeleteFunc(r.vms(""), func(n sim.Node) bool { return n.Spot })) }
		r.fault(sim.Fault{Cloud: "gke", Kind: sim.StockOut, Spot: new(true)})
		r.do(r.create(inOrder("gke"), `{"template":{"shape":{"machineTypes":["n2-standard-4"]},
			"allocation":{"capacityType":"MIXED","onDemandPercent":25,"fallBackToOnDemand":true,"zones":["us-central1-a"]}}}`))
		want(r, "VMs on demand", onDemand(), 4)
		want(r, "the condition", r.condition(pb.Condition_FELL_BACK, "").GetMessage(), "12 vCPUs are on demand until there is spot")
		r.Emulator.ClearFaults()
		r.watch()
		r.until("spot", 5*time.Minute, func() bool { return onDemand() == 1 })
		r.gaveCause("failed with STOCK_OUT", "spot nodes replace")
		r.rests(16)
		want(r, "the fewest vCPUs", r.least, 16)
	})
}

func TestWhatOthersDoToAMemberIsMadeGood(t *testing.T) {
	onEachCloud(t, func(r *rig, cloud, _ string) {
		r.do(r.create(inOrder(cloud)))
		for _, meddle := range []func(id string) error{
			func(id string) error { return r.Emulator.Clouds[cloud].Resize(id, 9) },
			func(id string) error { return r.Emulator.Clouds[cloud].Resize(id, 1) },
			r.Emulator.Clouds[cloud].Remove,
		} {
			r.must(meddle(r.Emulator.Pools()[0].ID))
			r.pass(15 * poll)
			r.rests(16)
		}
	})
}

func TestAClusterThatIsDownCountsForAWhile(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(inOrder("oke", "gke"), `{"failoverAfter":"90s"}`))
		r.fault(sim.Fault{Cloud: "oke", Kind: sim.Down})
		r.watch()
		r.pass(time.Minute)
		want(r, "vCPUs elsewhere, early on", r.vcpus("gke"), 0)
		want(r, "the silence shows", r.condition(pb.Condition_STALE, "oke") != nil, true)
		r.until("the failover", 2*time.Minute, func() bool { return r.vcpus("gke") == 16 })
		r.gaveCause("a cluster with members did not answer")
		r.Emulator.ClearFaults()
		r.until("the surplus to go", 3*time.Minute, func() bool { return r.vcpus("") == 16 })
		r.rests(16)
		want(r, "the fewest vCPUs", r.least, 16)
	})
}

func TestANewTemplateMakesBeforeItBreaks(t *testing.T) {
	onEachCloud(t, func(r *rig, cloud, _ string) {
		r.do(r.create(inOrder(cloud)))
		old := r.Emulator.Pools()[0].ID
		// Neither bears on the members.
		r.do(r.update("template.shape.vcpus,template."+map[bool]string{true: "tke", false: "gke"}[cloud == "gke"], `{"template":{"shape":{"vcpus":2},"gke":{"gvnic":true},"tke":{"role":"x"}}}`))
		want(r, "the pool after a change that it suits", r.Emulator.Pools()[0].ID, old)

		r.watch()
		r.do(r.update("template.labels", `{"template":{"labels":{"team":"web"}}}`))
		r.rests(16)
		r.gaveCause("they replace nodes that no longer match", "its nodes no longer match")
		want(r, "the fewest vCPUs", r.least, 16)
		for _, member := range r.status().GetMembers() {
			pool, err := r.API.GetNodePool(r.t.Context(), &pb.GetNodePoolRequest{Name: member.GetPool()})
			r.must(err)
			want(r, "a member's label and fleet", [2]string{pool.GetLabels()["team"], pool.GetStatus().GetFleet()}, [2]string{"web", name})
		}
	})
}

// priced gives OKE and GKE one spot type each. A node of 4 vCPUs costs 1 on OKE, and this on GKE.
func priced(gke string) func(*configpb.Config) {
	return func(c *configpb.Config) {
		cluster(c, "gke").Prices = &configpb.PriceTable{Currency: "USD", Spot: map[string]*configpb.PriceTable_Price{"n2-standard-4": {Machine: gke}}}
		cluster(c, "oke").Prices = &configpb.PriceTable{Currency: "USD", Spot: map[string]*configpb.PriceTable_Price{"VM.Standard.E4.Flex": {Vcpu: "0", MemoryGib: okeAtOne}}}
	}
}

const twoTypes = `{"clusters":["oke-demo","gke-demo"],"template":{"shape":{"vcpus":4,"memoryGib":16,"machineTypes":["VM.Standard.E4.Flex","n2-standard-4"]},"allocation":{"capacityType":"SPOT"}}}`

// The price for a GiB on OKE that makes a node cost 1.
const okeAtOne = "0.0625"

func (r *rig) reprice(gke string) {
	priced(gke)(r.Start.Config)
	r.Restart()
}

func TestItMovesOnlyForTheSavingAndWithinTheCostLimit(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(twoTypes, `{"minSavingPercent":20,"maxHourlyCost":{"amount":"4.9","currency":"USD"}}`))
		want(r, "vCPUs on the cheaper cloud", r.vcpus("oke"), 16)
		r.reprice("0.85")
		r.pass(time.Minute)
		want(r, "vCPUs moved for 15%", r.vcpus("gke"), 0)

		r.reprice("0.75")
		r.watch()
		r.until("the move", 5*time.Minute, func() bool {
			if cost := float64(r.vcpus("oke"))/4 + float64(r.vcpus("gke"))/4*0.75; cost > 4.9 {
				r.t.Fatalf("it costs %v during the move", cost)
			}
			return r.vcpus("oke") == 0
		})
		r.rests(16)
		want(r, "the fewest vCPUs", r.least, 16)
		r.gaveCause("they cost 25% less than the VM.Standard", "the fleet meets its target without these nodes")
	}, priced("1.1"))
}

func TestTheCostLimitWinsOverTheTarget(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(twoTypes, `{"clusters":["gke-demo"],"maxHourlyCost":{"amount":"4","currency":"USD"}}`))
		r.reprice("1.9")
		r.until("the cut", time.Minute, func() bool { return r.vcpus("") == 8 && r.condition(pb.Condition_SHORT, "gke") != nil })
		want(r, "the reason", r.condition(pb.Condition_SHORT, "gke").GetReason(), "COST_LIMIT")

		// There is no room to make before it breaks.
		r.reprice("1")
		r.rests(16)
		r.Begin(r.update("template.labels", `{"template":{"labels":{"team":"web"}}}`))
		r.watch()
		r.pass(30 * poll)
		want(r, "the reason", r.condition(pb.Condition_BLOCKED, "").GetReason(), "COST_LIMIT")
		want(r, "the fewest and the most vCPUs", [2]int{r.least, r.most}, [2]int{16, 16})
	}, priced("1"))
}

func TestALimitThatIsSetDuringAMoveLetsItFinish(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(twoTypes, `{"clusters":["gke-demo"]}`))
		r.watch()
		r.Begin(r.update("template.labels", `{"template":{"labels":{"team":"web"}}}`))
		r.Soon("the new member, whose nodes have yet to boot", func() bool { return len(r.Emulator.Pools()) == 2 })
		r.Begin(r.update("maxHourlyCost", `{"maxHourlyCost":{"amount":"4","currency":"USD"}}`))
		time.Sleep(5 * poll)
		r.rests(16)
		want(r, "the fewest vCPUs", r.least, 16)
	}, priced("1"))
}

func TestNoNodeGoesFirstWhileALostClusterMayMakeUpTheTarget(t *testing.T) {
	e2 := &configpb.PriceTable_Price{Machine: "2"}
	simulate(t, func(r *rig) {
		r.do(r.create(strings.Replace(twoTypes, `"n2-standard-4"`, `"n2-standard-4","e2-standard-4"`, 1),
			`{"strategy":"SPREAD","failoverAfter":"60s","maxHourlyCost":{"amount":"5","currency":"USD"}}`))
		want(r, "vCPUs on GKE", r.vcpus("gke"), 8)
		// Three nodes of this type fit the limit in place of GKE's two, and none beside them.
		e2.Machine = "1"
		r.Restart()
		r.fault(sim.Fault{Cloud: "oke", Kind: sim.Down})
		r.watch()
		r.pass(3 * time.Minute)
		want(r, "the fewest vCPUs", r.least, 16)
	}, priced("1.5"), func(c *configpb.Config) { cluster(c, "gke").Prices.Spot["e2-standard-4"] = e2 })
}

func TestNodesThatAreBootingAreAwaitedAfterSomeAreGivenUp(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(twoTypes, `{"clusters":["oke-demo"]}`))
		r.watch()
		r.Begin(r.update("template.labels", `{"template":{"labels":{"team":"web"}}}`))
		r.Soon("the new member, whose nodes have yet to boot", func() bool { return len(r.Emulator.Pools()) == 2 })
		r.Begin(r.update("target,maxHourlyCost", `{"target":{"unit":"VCPUS","amount":12},"maxHourlyCost":{"amount":"3","currency":"USD"}}`))
		time.Sleep(5 * poll)
		want(r, "the old member's count meanwhile", r.status().GetMembers()[0].GetNodes(), 3)
		r.rests(12)
		want(r, "the fewest vCPUs", r.least, 12)
	}, priced("1"))
}

func TestNoNodeGoesForWhatAClusterThatIsDownMayCost(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(twoTypes, `{"failoverAfter":"60s"}`))
		r.fault(sim.Fault{Cloud: "oke", Kind: sim.Down})
		r.until("the failover", 3*time.Minute, func() bool { return r.status().GetReadyAmount() == 16 && r.vcpus("gke") == 16 })
		r.Begin(r.update("maxHourlyCost", `{"maxHourlyCost":{"amount":"6","currency":"USD"}}`))
		r.pass(time.Minute)
		want(r, "vCPUs on the cloud that answers", r.vcpus("gke"), 16)
		r.Emulator.ClearFaults()
		r.until("the surplus to go", 3*time.Minute, func() bool { return r.vcpus("") == 16 })
	}, priced("1.5"))
}

func TestANodeThatStaysUnreadyIsBoughtElsewhere(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(inOrder("gke"), `{"template":{"shape":{"machineTypes":["n2-standard-4"]},"allocation":{"capacityType":"SPOT"}}}`))
		broken := r.Emulator.VMs.Nodes(sim.ClusterRef{Cloud: "gke"})[0]
		r.must(r.Emulator.VMs.FailNode("gke", broken.ID))
		r.pass(10 * time.Minute)
		want(r, "VMs ended early on", len(r.Emulator.Ends()), 0)
		r.until("the node to go", 8*time.Minute, func() bool { return len(r.Emulator.Ends()) > 0 })
		r.rests(16)
		want(r, "VMs ended, and the first", [2]string{fmt.Sprint(len(r.Emulator.Ends())), r.Emulator.Ends()[0].ID}, [2]string{"1", broken.ID})
	}, func(c *configpb.Config) { c.SyncInterval = durationpb.New(30 * time.Second) })
}

func TestMembersThatARestoreForgotAreTakenBack(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(inOrder("gke"), target(0)))
		r.Stop()
		backup := filepath.Join(r.t.TempDir(), "backup")
		r.must(os.CopyFS(backup, os.DirFS(r.Start.DataDir)))
		r.Restart()
		r.do(r.update("target", target(16)))

		r.Start.DataDir = backup
		r.Restart()
		r.until("the forgotten member to go, as the restored spec says", time.Minute, func() bool { return len(r.Emulator.Pools()) == 0 })
	})
}

func TestACancelEndsOnlyTheWait(t *testing.T) {
	simulate(t, func(r *rig) {
		first := r.Begin(r.create(inOrder("gke")))
		second := r.Begin(r.update("target", target(24)))
		r.WantError(r.finish(first), problem.Superseded, second.GetName())
		_, err := r.Operations.CancelOperation(r.t.Context(), &longrunningpb.CancelOperationRequest{Name: second.GetName()})
		r.must(err)
		r.WantError(r.finish(second), problem.Cancelled, "keeps working")
		r.Restart()
		r.rests(24)
	})
}
