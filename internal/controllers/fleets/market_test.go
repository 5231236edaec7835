package fleets_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestReclaimedNodesAreLeftToTheCloudUnlessItHasNoStock(t *testing.T) {
	onEachCloud(t, func(r *rig, cloud, other string) {
		reclaim := func() {
			ended, err := r.Emulator.Reclaim(sim.Reclaim{Count: 1})
			r.must(err)
			want(r, "VMs reclaimed", len(ended), 1)
			r.pass(12 * poll)
			r.until("the target", time.Minute, func() bool { return r.vcpus("") >= 16 && r.status().GetState() == pb.FleetStatus_READY })
		}
		r.do(r.create(inOrder(cloud, other)))
		left := r.vcpus(cloud) - r.vms(cloud)[0].VCPUs
		r.Emulator.ClearCalls()
		reclaim()
		want(r, "it wrote while the cloud had stock", slices.ContainsFunc(r.Emulator.Calls(), func(c sim.Call) bool { return c.Write }), false)

		r.fault(sim.Fault{Cloud: cloud, Kind: sim.Quota})
		reclaim()
		r.Emulator.ClearFaults()
		r.pass(8 * poll)
		want(r, "vCPUs in the first cloud and in all", [2]int{r.vcpus(cloud), r.vcpus("")}, [2]int{left, 16})
	})
}

func TestItFollowsACloudsChangeOfPrice(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(`{"clusters":["tke-demo","ess-demo"],"minSavingPercent":20}`))
		r.must(r.Emulator.ChangePrice(sim.PriceChange{Cloud: r.Emulator.Pools()[0].Cloud, Factor: 3}))
		dear := r.Emulator.Pools()[0].Cloud
		r.watch()
		r.until("the move", 2*time.Minute, func() bool { return r.vcpus(dear) == 0 })
		want(r, "the fewest vCPUs", r.least, 16)
	}, func(c *configpb.Config) { c.CatalogTtl = durationpb.New(20 * poll) })
}

func TestTheCostLimitHoldsInAZoneWhereSpotIsDearer(t *testing.T) {
	for cloud, machine := range map[string]string{"tke": "S5.LARGE16", "ess": "ecs.g6.xlarge"} {
		t.Run(cloud, func(t *testing.T) {
			simulate(t, func(r *rig) {
				spec := func(limit float64) *pb.CreateFleetRequest {
					return r.create(inOrder(cloud), target(4), fmt.Sprintf(`{"maxHourlyCost":{"amount":"%v","currency":"USD"},
						"template":{"shape":{"machineTypes":[%q]},"allocation":{"capacityType":"SPOT"}}}`, limit, machine))
				}
				planned, err := r.api().PlanFleet(r.t.Context(), &pb.PlanFleetRequest{Fleet: spec(1).GetFleet()})
				r.must(err)
				cheap := planned.GetMembers()[0].GetZone()
				r.must(r.Emulator.ChangePrice(sim.PriceChange{Cloud: cloud, Spot: new(true), Factor: 3}))
				r.must(r.Emulator.ChangePrice(sim.PriceChange{Cloud: cloud, Zone: cheap, Factor: 1}))
				r.fault(sim.Fault{Cloud: cloud, Kind: sim.StockOut, Zone: cheap, Spot: new(true)})
				r.Restart()
				r.watch()
				r.Begin(spec(0.06))
				r.pass(20 * poll)
				want(r, "the most vCPUs", r.most, 0)
				want(r, "why it is short", r.condition(pb.Condition_SHORT, "").GetReason(), "COST_LIMIT")
			})
		})
	}
}
