package plan

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// moneyDigits is as fine as any cloud quotes an hourly price.
const moneyDigits = 6

// HourlyCost returns what that many nodes of the pool's first type cost, or nil
// if a price that it needs is unknown.
func HourlyCost(res *state.Resolution, nodes int32) *pb.Money {
	if len(res.GetMachines()) == 0 {
		return nil
	}
	t := res.GetMachines()[0]
	switch res.GetCapacityType() {
	case pb.Allocation_SPOT:
		return sum(term{t.GetHourlySpotPrice(), float64(nodes)})
	case pb.Allocation_MIXED:
		a := res.GetSelectors().GetAllocation()
		base := min(a.GetOnDemandBase(), nodes)
		onDemand := base + PercentOf(nodes-base, a.GetOnDemandPercent())
		return sum(term{t.GetHourlyPrice(), float64(onDemand)}, term{t.GetHourlySpotPrice(), float64(nodes - onDemand)})
	default:
		return sum(term{t.GetHourlyPrice(), float64(nodes)})
	}
}

// PoolCost returns what a pool costs with that many nodes, and with those of its
// other natives, or nil if a price is unknown.
func PoolCost(pool *state.Pool, nodes int32) *pb.Money {
	own := HourlyCost(pool.GetCurrent().GetResolution(), nodes)
	terms := []term{{own, 1}}
	for _, other := range pool.GetOthers() {
		if other.GetNodes() > 0 {
			terms = append(terms, term{HourlyCost(other.GetResolution(), other.GetNodes()), 1})
		}
	}
	if len(terms) == 1 {
		return own
	}
	return sum(terms...)
}

// PercentOf returns a percentage of n, rounded up.
func PercentOf(n, percent int32) int32 { return (n*percent + 99) / 100 }

// Approximate returns an amount for sorting by; an unknown one sorts last.
func Approximate(m *pb.Money) float64 {
	value, err := strconv.ParseFloat(m.GetAmount(), 64)
	if err != nil {
		return math.Inf(1)
	}
	return value
}

func priceOf(t *pb.MachineType, spot bool) *pb.Money {
	if spot {
		return t.GetHourlySpotPrice()
	}
	return t.GetHourlyPrice()
}

func unitCost(prices *pb.MachineType_UnitPrices, vcpus, gib float64) *pb.Money {
	return sum(term{prices.GetVcpu(), vcpus}, term{prices.GetMemoryGib(), gib})
}

type term struct {
	price    *pb.Money
	quantity float64
}

// sum adds up exactly. It is nil if a price is unknown or the currencies differ.
func sum(terms ...term) *pb.Money {
	total, currency := new(big.Rat), terms[0].price.GetCurrency()
	for _, t := range terms {
		if t.price == nil || t.price.GetCurrency() != currency {
			return nil
		}
		part := new(big.Rat).SetFloat64(t.quantity)
		total.Add(total, part.Mul(part, amount(t.price)))
	}
	return &pb.Money{Amount: strings.TrimSuffix(strings.TrimRight(total.FloatString(moneyDigits), "0"), "."), Currency: currency}
}

func amount(m *pb.Money) *big.Rat {
	if value, ok := new(big.Rat).SetString(m.GetAmount()); ok {
		return value
	}
	return new(big.Rat)
}

// ListPrices returns what the catalog now asks for a resolution's first type.
func ListPrices(res *state.Resolution, catalog *adapters.Catalog) (onDemand, spot *pb.Money) {
	chosen := res.GetMachines()[0]
	shape := &pb.Shape{
		MachineTypes: []string{chosen.GetName()}, Vcpus: chosen.GetVcpus(), MemoryGib: chosen.GetMemoryGib(),
		Gpu: chosen.GetGpu(), CpuBaseline: res.GetSelectors().GetShape().GetCpuBaseline(),
	}
	fits, err := fitting(shape, catalog.MachineTypes)
	if err != nil {
		return nil, nil
	}
	return fits[0].GetHourlyPrice(), fits[0].GetHourlySpotPrice()
}

// SizeOf returns the vCPUs and memory that a machine type's name implies, or zeros.
func SizeOf(machineType string, catalog *adapters.Catalog) (vcpus int32, memoryGiB float64) {
	if variants := named(machineType, catalog.MachineTypes); len(variants) > 0 {
		return variants[0].GetVcpus(), variants[0].GetMemoryGib()
	}
	return 0, 0
}
