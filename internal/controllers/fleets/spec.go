package fleets

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/calendar"
	"github.com/nodepoold/nodepoold/internal/fields"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const defaultFailover = 10 * time.Minute

// specOf returns a copy of a fleet with only its spec.
func specOf(fleet *pb.Fleet) *pb.Fleet {
	spec := &pb.Fleet{}
	proto.Merge(spec, fleet)
	spec.Name, spec.Uid, spec.Etag, spec.CreateTime, spec.UpdateTime, spec.Reconciling, spec.Status = "", "", "", nil, nil, false, nil
	if spec.GetTemplate() != nil {
		spec.Template = plan.SpecOf(spec.GetTemplate())
	}
	return spec
}

// validate refuses a spec that no cluster could make right.
func validate(spec *pb.Fleet) error {
	if err := plan.CheckRules(spec); err != nil {
		return err
	}
	if _, err := calendar.Parse(spec.GetSchedules()); err != nil {
		return err
	}
	if spec.GetTemplate() == nil {
		return problem.Field(problem.InvalidSpec, "template", "give a pool's spec with no size")
	}
	if err := validateTemplate(spec.GetTemplate()); err != nil {
		return inTemplate(err)
	}
	shape, unit := spec.GetTemplate().GetShape(), spec.GetTarget().GetUnit()
	switch {
	case len(spec.GetClusters()) > 0 && len(spec.GetClusterSelector()) > 0:
		return problem.Clash(problem.InvalidSpec, "clusterSelector", "clusters", "give one of them")
	case spec.GetStrategy() == pb.Fleet_PRIORITY && len(spec.GetClusters()) == 0:
		return problem.Field(problem.InvalidSpec, "clusters", "PRIORITY needs the clusters in order")
	case spec.MinSavingPercent != nil && spec.GetStrategy() > pb.Fleet_LOWEST_PRICE:
		return problem.Clash(problem.InvalidSpec, "minSavingPercent", "strategy", "only LOWEST_PRICE moves capacity to save money")
	case unit == pb.Fleet_Target_GPUS && shape.GetGpu() == nil && len(shape.GetMachineTypes()) == 0:
		return problem.Clash(problem.InvalidSpec, "target.unit", "template.shape", "a target in GPUS needs shape.gpu")
	case spec.GetTemplate().GetAllocation().GetOnDemandBase() > 0 && leastNode(spec) == 0:
		return problem.Clash(problem.InvalidSpec, "template.allocation.onDemandBase", "template.shape", "it counts nodes of the shape's size, so the shape must give its %s", fields.UnitName(unit))
	}
	return nil
}

func validateTemplate(template *pb.NodePool) error {
	a, gpu := template.GetAllocation(), template.GetShape().GetGpu()
	for _, own := range []struct {
		path, why string
		set       bool
	}{
		{"size", "the fleet's target decides the size", template.GetSize() != nil},
		{"schedules", "give the fleet itself schedules, each with an amount", len(template.GetSchedules()) > 0},
		{"owner", "the members have the fleet's own", template.GetOwner() != ""},
		{"annotations", "give them to the fleet itself", len(template.GetAnnotations()) > 0},
		{"deletionProtection", "a fleet must be able to delete its members", template.GetDeletionProtection()},
		{"allocation.order", "the fleet's strategy picks the type", a.GetOrder() != 0},
		{"allocation.spotOrder", "the fleet's strategy picks the type", a.GetSpotOrder() != 0},
		{"allocation.zonePolicy", "each member is in one zone", a.GetZonePolicy() != 0},
	} {
		if own.set {
			return problem.Field(problem.InvalidSpec, own.path, "leave it out: %s", own.why)
		}
	}
	if gpu != nil && gpu.GetCount() == 0 && gpu.GetModel() == "" {
		return problem.Field(problem.InvalidSpec, "shape.gpu.count", "%v", fields.ErrNoGPUs)
	}
	sized := proto.CloneOf(template)
	sized.Size = &pb.Size{}
	return plan.ValidateAnywhere(sized)
}

// inTemplate makes an error about a pool's fields one about the template's.
func inTemplate(err error) error {
	cause := problem.From(err)
	if len(cause.Violations) == 0 {
		return err
	}
	e := &problem.Error{Reason: cause.Reason, Metadata: cause.Metadata}
	for _, v := range cause.Violations {
		e = e.And("template."+v.GetField(), "%s", v.GetDescription())
	}
	return e
}

func failoverAfter(spec *pb.Fleet) time.Duration {
	if spec.GetFailoverAfter() == nil {
		return defaultFailover
	}
	return spec.GetFailoverAfter().AsDuration()
}

// Amounts are whole numbers inside the package, so memory is counted in MiB.
const mibPerGiB = 1024

// scaleOf returns how many of the package's units are one of the target's.
func scaleOf(spec *pb.Fleet) int64 {
	if spec.GetTarget().GetUnit() == pb.Fleet_Target_MEMORY_GIB {
		return mibPerGiB
	}
	return 1
}

// amountOf returns what one node gives toward a fleet's target.
func amountOf(spec *pb.Fleet, t *pb.MachineType) int64 {
	switch spec.GetTarget().GetUnit() {
	case pb.Fleet_Target_VCPUS:
		return int64(t.GetVcpus())
	case pb.Fleet_Target_MEMORY_GIB:
		return int64(t.GetMemoryGib() * mibPerGiB)
	case pb.Fleet_Target_GPUS:
		return int64(t.GetGpu().GetCount())
	default:
		return 1
	}
}

// leastNode returns what a node of just the template's shape gives, or 0 if that does not say.
func leastNode(spec *pb.Fleet) int64 {
	shape := spec.GetTemplate().GetShape()
	least := &pb.MachineType{Vcpus: shape.GetVcpus(), MemoryGib: shape.GetMemoryGib()}
	if shape.GetGpu() != nil {
		least.Gpu = &pb.Gpu{Count: max(shape.GetGpu().GetCount(), 1)}
	}
	return amountOf(spec, least)
}

// onDemandPart returns how much of a target must be on demand.
func onDemandPart(spec *pb.Fleet, target int64) int64 {
	switch a := spec.GetTemplate().GetAllocation(); a.GetCapacityType() {
	case pb.Allocation_SPOT:
		return 0
	case pb.Allocation_MIXED:
		base := min(int64(a.GetOnDemandBase())*leastNode(spec), target)
		return base + ((target-base)*int64(a.GetOnDemandPercent())+99)/100
	default:
		return target
	}
}

// kindsOf returns, for each way in which a template's nodes may be bought, whether it is spot.
func kindsOf(template *pb.NodePool) []bool {
	switch a := template.GetAllocation(); {
	case a.GetCapacityType() == pb.Allocation_MIXED, a.GetFallBackToOnDemand():
		return []bool{true, false}
	default:
		return []bool{a.GetCapacityType() == pb.Allocation_SPOT}
	}
}

func capacityType(spot bool) pb.Allocation_CapacityType {
	if spot {
		return pb.Allocation_SPOT
	}
	return pb.Allocation_ON_DEMAND
}

// kind is what all nodes of one member have in common.
type kind struct {
	machine *pb.MachineType
	zone    string
	spot    bool
}

// memberSpec returns the spec of a member. It holds only what bears on that member, so
// a change to the rest of the template does not replace it.
func memberSpec(template *pb.NodePool, traits *adapters.Traits, k kind, nodes int32) *pb.NodePool {
	spec := plan.OwnSpec(template, traits)
	spec.Size = &pb.Size{Desired: &nodes}
	spec.Shape = &pb.Shape{
		MachineTypes: []string{k.machine.GetName()}, Vcpus: k.machine.GetVcpus(), MemoryGib: k.machine.GetMemoryGib(),
		Gpu: proto.CloneOf(k.machine.GetGpu()), CpuBaseline: template.GetShape().GetCpuBaseline(),
	}
	asked := spec.GetAllocation()
	if spec.Allocation = (&pb.Allocation{CapacityType: capacityType(k.spot), Zones: []string{k.zone}}); k.spot {
		spec.Allocation.MaxSpotPrice = asked.GetMaxSpotPrice()
	}
	// Only nodes on demand can draw on a reservation. With spot alone, the cloud refuses it.
	if !k.spot || len(kindsOf(template)) == 1 {
		spec.Allocation.Reservation = asked.GetReservation()
	}
	return spec
}

// matches reports whether a template would make a pool with this spec.
func matches(template, spec *pb.NodePool, traits *adapters.Traits, k kind) bool {
	zones := template.GetAllocation().GetZones()
	return k.machine != nil && plan.Satisfies(k.machine, template.GetShape()) && slices.Contains(kindsOf(template), k.spot) &&
		(len(zones) == 0 || slices.Contains(zones, k.zone)) && proto.Equal(plan.OwnSpec(spec, traits), memberSpec(template, traits, k, spec.GetSize().GetDesired()))
}

// memberPrefix starts the ID of each of a fleet's members, which ends in a number. The
// ID is in the pool's marker, so the fleet knows a member that a restored database lacks.
func memberPrefix(spec *pb.Fleet) string {
	const idLength, uidLength = 12, 5
	id := path.Base(spec.GetName())
	return fmt.Sprintf("%s-%s-", strings.TrimRight(id[:min(len(id), idLength)], "-"), spec.GetUid()[:uidLength])
}

// memberNumber returns the number in a member's name, or 0 if it is not a member's.
func memberNumber(spec *pb.Fleet, pool string) int32 {
	text, prefixed := strings.CutPrefix(path.Base(pool), memberPrefix(spec))
	if n, err := strconv.ParseUint(text, 10, 31); prefixed && err == nil {
		return int32(n)
	}
	return 0
}

// describe returns an amount for people.
func describe(spec *pb.Fleet, amount int64) string {
	return fields.Amount(spec.GetTarget().GetUnit(), *shown(spec, amount))
}

// shown returns an amount in the target's unit.
func shown(spec *pb.Fleet, amount int64) *float64 {
	return new(float64(amount*100/scaleOf(spec)) / 100)
}
