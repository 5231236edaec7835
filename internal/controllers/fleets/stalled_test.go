package fleets_test

import (
	"slices"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

const (
	largeNodes = `{"template":{"shape":{"machineTypes":["n2-standard-8"]},"allocation":{"capacityType":"SPOT"}}}`
	smallNodes = `{"template":{"shape":{"machineTypes":["n2-standard-4","VM.Standard.E4.Flex"]},"allocation":{"capacityType":"SPOT"}}}`
)

// bothAtOne makes a large node cost as much as a small one.
func bothAtOne(c *configpb.Config) {
	priced("1")(c)
	cluster(c, "gke").Prices.Spot["n2-standard-8"] = &configpb.PriceTable_Price{Machine: "1"}
}

// stall moves 16 vCPUs from large nodes to small ones, until a large one and two small
// ones are left. Then someone adds a third, which is still too few to replace the large.
// The other cluster is down, so it takes no share.
func (r *rig) stall(mask, limit string) {
	r.t.Helper()
	r.do(r.create(inOrder("gke", "oke"), largeNodes))
	r.fault(sim.Fault{Cloud: "oke", Kind: sim.Down})
	r.Restart()
	update := r.update("template,"+mask, smallNodes)
	update.Fleet = r.spec(smallNodes, limit)
	r.Begin(update)
	r.until("the move to stall", 3*time.Minute, func() bool { return len(r.vms("")) == 3 && r.condition(pb.Condition_BLOCKED, "") != nil })
	pools := r.Emulator.Pools()
	small := pools[slices.IndexFunc(pools, func(p sim.Pool) bool { return len(p.Nodes) == 2 })]
	r.must(r.Emulator.Clouds["gke"].Resize(small.ID, 3))
	r.until("the third node", time.Minute, func() bool { return r.vcpus("") == 20 })
}

func TestAStalledMoveKeepsNoSpareNodeAndDoesNotBuyItBack(t *testing.T) {
	t.Parallel()
	for field, limit := range map[string]string{
		"maxHourlyCost":        `{"maxHourlyCost":{"amount":"4.5","currency":"USD"}}`,
		"maxPercentPerCluster": `{"maxPercentPerCluster":75}`,
	} {
		t.Run(field, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.stall(field, limit)
				r.watch()
				r.until("the spare node to go", time.Minute, func() bool { return r.vcpus("") == 16 })
				want(r, "the fewest vCPUs", r.least, 16)
				r.watch()
				r.pass(30 * poll)
				want(r, "the fewest and the most vCPUs afterwards", [2]int{r.least, r.most}, [2]int{16, 16})
				r.gaveCause("a move cannot go on")
			}, bothAtOne)
		})
	}
}

func TestAMoveThatWaitsForStockKeepsWhatItHasGot(t *testing.T) {
	simulate(t, func(r *rig) {
		r.stall("maxHourlyCost", `{"maxHourlyCost":{"amount":"4.5","currency":"USD"}}`)
		r.fault(sim.Fault{Cloud: "gke", Kind: sim.StockOut})
		r.Begin(r.update("maxHourlyCost", `{}`))
		r.pass(time.Minute)
		want(r, "vCPUs while it waits", r.vcpus(""), 20)
	}, bothAtOne)
}
