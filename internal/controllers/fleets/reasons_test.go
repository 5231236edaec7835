package fleets_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func (r *rig) plan(texts ...string) *pb.FleetPlan {
	r.t.Helper()
	p, err := r.api().PlanFleet(r.t.Context(), &pb.PlanFleetRequest{Fleet: r.create(texts...).GetFleet()})
	r.must(err)
	return p
}

func TestItSaysWhyItIsShortWhileTypesAreLeftToTry(t *testing.T) {
	simulate(t, func(r *rig) {
		r.fault(sim.Fault{Cloud: "gke", Kind: sim.StockOut})
		r.Begin(r.create(`{"clusters":["gke-demo"]}`))
		r.until("the condition", time.Minute, func() bool { return r.condition(pb.Condition_SHORT, "") != nil })
		want(r, "how short", r.condition(pb.Condition_SHORT, "").GetMessage(), "16 vCPUs of 16 vCPUs are missing, and launches keep failing")
		want(r, "the reasons", [2]string{r.condition(pb.Condition_SHORT, "").GetReason(), r.condition(pb.Condition_SHORT, "gke").GetReason()}, [2]string{"STOCK_OUT", "STOCK_OUT"})
		r.Emulator.ClearFaults()
		r.rests(16)
		want(r, "conditions at the target", len(r.status().GetConditions()), 0)
	})
}

func TestAClusterThatIsPassedOverIsNotShownAsCheaper(t *testing.T) {
	simulate(t, func(r *rig) {
		r.pass(2 * poll)
		quoted := regexp.MustCompile(`([\d.]+) USD an hour`)
		for _, allocation := range []string{`{}`, `{"capacityType":"MIXED","onDemandPercent":50}`} {
			// No type's memory divides these, so rounding up to whole nodes matters.
			for _, gib := range []int{20, 50, 100} {
				p := r.plan(fmt.Sprintf(`{"template":{"shape":{"vcpus":4},"allocation":%s},"target":{"unit":"MEMORY_GIB","amount":%d}}`, allocation, gib))
				want(r, "clusters are passed over", len(p.GetElsewhere()) > 0, true)
				for _, other := range p.GetElsewhere() {
					if found := quoted.FindStringSubmatch(other.GetMessage()); found == nil || amount(&pb.Money{Amount: found[1]}) < amount(p.GetHourlyCost().GetAfter()) {
						r.t.Errorf("%d GiB as %s cost %v, and of %s the plan says: %s", gib, allocation, p.GetHourlyCost().GetAfter(), other.GetCluster(), other.GetMessage())
					}
				}
			}
		}
		want(r, "reasons with a target of 0", len(r.plan(target(0)).GetElsewhere()), 0)
		spread := r.plan(target(4), `{"strategy":"SPREAD"}`).GetElsewhere()[0].GetMessage()
		want(r, "the reason with SPREAD is the order", strings.Contains(spread, "the clusters before it"), true)
	})
}

func TestAPlanShowsEachMemberOfALargeFleet(t *testing.T) {
	simulate(t, func(r *rig) {
		sizes := func() (nodes []int32) {
			for _, m := range r.plan(inOrder("gke"), `{"target":{"unit":"NODES","amount":2300}}`).GetMembers() {
				nodes = append(nodes, m.GetNodesAfter())
			}
			return nodes
		}
		want(r, "a new fleet's", fmt.Sprint(sizes()), "[1000 1000 300]")
		r.do(r.create(inOrder("gke"), `{"target":{"unit":"NODES","amount":2}}`))
		want(r, "a growing fleet's", fmt.Sprint(sizes()), "[1000 1000 300]")
	})
}
