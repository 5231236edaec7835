package fleets

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// BenchmarkPlaceFleet places 10,000 vCPUs over 100 clusters, each with 1,000 types that
// all suit and have prices of their own, and room for a tenth of the fleet. It times what
// a controller does once it has the clusters' catalogs.
func BenchmarkPlaceFleet(b *testing.B) {
	const clusters, types, limit = 100, 1000, 100 * time.Millisecond
	for _, strategy := range []pb.Fleet_Strategy{pb.Fleet_LOWEST_PRICE, pb.Fleet_PRIORITY, pb.Fleet_SPREAD} {
		b.Run(strategy.String(), func(b *testing.B) {
			spec := &pb.Fleet{
				Template: &pb.NodePool{Shape: &pb.Shape{Vcpus: 2}, Allocation: &pb.Allocation{CapacityType: pb.Allocation_SPOT}},
				Target:   &pb.Fleet_Target{Unit: pb.Fleet_Target_VCPUS}, Strategy: strategy, MaxHourlyCost: &pb.Money{Amount: "1000", Currency: "USD"},
			}
			s := &scene{record: &state.Fleet{Currency: "USD"}, spec: spec, target: 10_001}
			r, zones := rand.New(rand.NewPCG(1, 1)), []string{"a", "b", "c"}
			for i := range clusters {
				k := &market{spot: true, tried: map[kind]error{}, planner: &plan.Planner{Catalog: &adapters.Catalog{}}}
				for j := range types {
					vcpus := int32(2 * (1 + r.IntN(96)))
					k.listings = append(k.listings, listing{machine: &pb.MachineType{Name: fmt.Sprint("t", j), Vcpus: vcpus}, zones: zones, price: price{float64(vcpus) * (0.01 + 0.02*r.Float64()), "USD"}})
					k.tried[kind{k.listings[j].machine, zones[0], true}] = nil
				}
				s.sites = append(s.sites, &site{index: i, nodes: 50, vcpus: 1000, markets: []*market{k}})
			}
			for b.Loop() {
				if l := s.placeNow(); l.short() {
					b.Fatalf("it placed only %d vCPUs", l.amount())
				}
			}
			if each := b.Elapsed() / time.Duration(b.N); each > limit {
				b.Errorf("MISSED: %s, and the target is %s", each, limit)
			}
		})
	}
}
