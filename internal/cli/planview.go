package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/fields"
)

// effects say what a change does to running nodes.
var effects = map[pb.Change_Disruption]span{
	pb.Change_NONE:            {text: "replaces no node"},
	pb.Change_NEW_NODES_ONLY:  yellow.of("affects new nodes only"),
	pb.Change_RECREATES_NODES: red.of("recreates nodes"),
	pb.Change_REPLACES_POOL:   red.of("replaces the pool"),
}

func (s *screen) plans(plans []*planned) {
	tally := map[string]int{}
	for _, p := range plans {
		tally[s.plan(p)]++
	}
	if tally["unchanged"] == len(plans) {
		switch {
		case slices.ContainsFunc(plans, func(p *planned) bool { return p.shortfall != "" }):
			s.printf("\n%s\n", yellow.of("Nothing to apply, but some nodes are still on their way."))
		case slices.ContainsFunc(plans, (*planned).drifted):
			s.printf("\n%s\n", yellow.of("No changes to apply, but there is drift."))
		case len(plans) > 0:
			s.printf("\n%s\n", green.of("No changes."))
		}
		return
	}
	s.printf("%s %s\n", bold.of("Plan:"), summary(tally))
	if cost := costChange(changing(plans)); cost != "" {
		s.printf("%s %s\n", bold.of("Cost:"), cost)
	}
}

func summary(tally map[string]int) string {
	return fmt.Sprintf("%d to create, %d to update, %d to replace, %s%d unchanged.",
		tally["create"], tally["update"], tally["replace"], when(tally["delete"] > 0, fmt.Sprint(tally["delete"], " to delete, ")), tally["unchanged"])
}

func (p *planned) kind() string {
	switch {
	case !p.changes():
		return "unchanged"
	case p.deletes():
		return "delete"
	case p.outline().GetVerb() == pb.OperationMetadata_CREATE:
		return "create"
	case p.plan.GetDisruption() == pb.Change_REPLACES_POOL:
		return "replace"
	}
	return "update"
}

var marks = map[string]span{"create": green.of("+"), "update": yellow.of("~"), "replace": red.of("!"), "delete": red.of("-")}

// plan prints one pool's plan, and returns its kind.
func (s *screen) plan(p *planned) string {
	if p.fleet != nil {
		return s.fleetPlan(p.fleet)
	}
	plan, name, kind, mark := p.plan, bold.of(short(p.document.Name())), p.kind(), marks[p.kind()]
	if !p.changes() {
		s.printf("  %s: unchanged\n", name)
		s.fact("short", yellow.of(p.shortfall))
		s.forecast(plan.GetForecast(), zonesOf(p.want.GetSchedules()), nodesText)
		s.leftAlone(p)
		s.warnings(plan.GetWarnings())
		return kind
	}
	if s.printf("%s %s: %s\n", mark, name, mark.color.of(kind)); p.deletes() {
		s.fact("why", "it is in the set, and no manifest describes it")
		s.impact(plan)
		s.printf("\n")
		return kind
	}
	s.changes(plan.GetChanges())
	s.owners(p.current.GetOwner(), p.want.GetOwner(), kind == "create")
	if kind == "update" && len(plan.GetChanges()) == 0 && plan.GetSpecChanged() {
		s.fact("spec", join(differingFields(p.current, p.want))+when(len(plan.GetSteps()) == 0, " (the cloud stays as it is)"))
	}
	s.fact("short", yellow.of(p.shortfall))
	if kind == "create" {
		s.fact("nodes", describeSize(p.want.GetSize(), plan.GetNodesAfter()))
		s.lost(plan)
	} else {
		s.impact(plan)
	}
	if kind != "update" {
		s.fact("capacity", cmp.Or(enum(p.want.GetAllocation().GetCapacityType()), "ON_DEMAND"))
		s.fact("machines", cmp.Or(plan.GetMachineTypesReason(), join(plan.GetMachineTypes())))
		s.fact("image", cmp.Or(plan.GetImageName(), plan.GetImageId()))
		s.fact("zones", join(plan.GetZones()))
	}
	s.fact("cost/hour", describeCost(plan.GetHourlyCost()))
	s.forecast(plan.GetForecast(), zonesOf(p.want.GetSchedules()), nodesText)
	if kind != "create" {
		s.fact("disruption", effects[plan.GetDisruption()])
		s.leftAlone(p)
	}
	s.steps(plan.GetSteps())
	for _, out := range plan.GetSoldOut() {
		s.fact("sold out", yellow.of(out.GetMachineType()+" in "+join(out.GetZones())))
	}
	s.warnings(plan.GetWarnings())
	s.printf("\n")
	return kind
}

// owners prints the owner of what is new, and a change of owner, which no cloud sees.
func (s *screen) owners(before, after string, isNew bool) {
	if isNew {
		s.fact("owner", after)
	} else if before != after {
		s.fact("owner", yellow.of(value(before)+" -> "+value(after)))
	}
}

// leftAlone prints the problems that applying the plan would not fix, such as
// drift.
func (s *screen) leftAlone(p *planned) {
	status := p.current.GetStatus()
	if !p.changes() && status.GetState() != pb.NodePoolStatus_READY {
		s.fact("state", state(enum(status.GetState())))
	}
	for _, c := range status.GetConditions() {
		if c.GetType() == pb.Condition_FELL_BACK && len(p.plan.GetSteps()) == 0 {
			s.fact("fell back", yellow.of("the pool runs on demand; --repair-drift returns it to spot"))
		}
	}
	for _, c := range status.GetConditions() {
		s.fact("schedule", yellow.of(when(c.GetType() == pb.Condition_SCHEDULE_BLOCKED, c.GetMessage())))
	}
	for _, d := range status.GetDrift() {
		if !slices.ContainsFunc(p.plan.GetChanges(), func(c *pb.Change) bool { return changedField(c) == d.GetField() }) {
			s.fact("drift", yellow.of(fmt.Sprintf("%s is %s in the cloud; --repair-drift makes it %s", d.GetField(), value(d.GetFound()), value(d.GetWanted()))))
		}
	}
}

func value(text string) string { return cmp.Or(text, "(none)") }

func changedField(c *pb.Change) string {
	return c.GetField() + when(c.GetKey() != "", fmt.Sprintf("[%q]", c.GetKey()))
}

func (s *screen) changes(changes []*pb.Change) {
	for _, c := range changes {
		s.printf("    %s %s: %s -> %s", yellow.of("~"), changedField(c), red.of(value(c.GetOldValue())), green.of(value(c.GetNewValue())))
		if c.GetDisruption() > pb.Change_NONE {
			s.printf("  (%s)", effects[c.GetDisruption()])
		}
		s.printf("\n")
	}
}

// impact is what a Plan and an OperationMetadata both say of a change's cost.
type impact interface {
	GetNodesBefore() int32
	GetNodesAfter() int32
	GetNodesRemoved() int32
	GetLostSettings() []string
}

func (s *screen) impact(t impact) {
	before, after, removed := t.GetNodesBefore(), t.GetNodesAfter(), t.GetNodesRemoved()
	switch {
	case removed > 0:
		s.fact("nodes", red.of(fmt.Sprintf("%d before, %d after, %d removed", before, after, removed)))
	case before+after > 0:
		s.fact("nodes", fmt.Sprintf("%d before, %d after, none removed", before, after))
	}
	s.lost(t)
}

func (s *screen) lost(t impact) { s.fact("loses", red.of(join(t.GetLostSettings()))) }

func (s *screen) steps(steps []*pb.Step) {
	actions := make([]string, len(steps))
	for i, step := range steps {
		actions[i] = step.GetAction()
	}
	s.fact("cloud calls", join(slices.Compact(actions)))
}

func (s *screen) warnings(warnings []string) {
	for _, warning := range warnings {
		s.fact("warning", yellow.of(warning))
	}
}

// describeSize takes the count from the plan, since an open window may set it.
func describeSize(size *pb.Size, nodes int32) string {
	text := fmt.Sprint(nodes)
	if autoscaled(size) {
		text += " at first, then " + size.GetMode().String() + when(size.GetMax() > 0, fmt.Sprintf(" from %d to %d", size.GetMin(), size.GetMax()))
	}
	return text
}

func describeCost(cost *pb.Plan_HourlyCost) string {
	before, after := money(cost.GetBefore()), cmp.Or(money(cost.GetAfter()), "unknown")
	return when(before != "" && before != after, before+" -> ") + after
}

// costChange adds up, in each currency, what the plans do to the hourly cost.
func costChange(plans []*planned) string {
	sums, unknown := map[string]*big.Rat{}, 0
	for _, p := range plans {
		cost := p.outline().GetHourlyCost()
		before, beforeOK := new(big.Rat).SetString(cmp.Or(cost.GetBefore().GetAmount(), when(p.outline().GetVerb() == pb.OperationMetadata_CREATE, "0")))
		after, afterOK := new(big.Rat).SetString(cost.GetAfter().GetAmount())
		if !beforeOK || !afterOK {
			unknown++
			continue
		}
		currency := cost.GetAfter().GetCurrency()
		sums[currency] = after.Add(after.Sub(after, before), cmp.Or(sums[currency], new(big.Rat)))
	}
	var parts []string
	for _, currency := range slices.Sorted(maps.Keys(sums)) {
		if sum := sums[currency]; sum.Sign() != 0 {
			digits, _ := sum.FloatPrec() // sums of decimals are exact
			parts = append(parts, when(sum.Sign() > 0, "+")+sum.FloatString(max(2, digits))+" "+currency)
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return strings.Join(parts, " and ") + " an hour" + when(unknown > 0, ", and "+count(unknown, "pool")+" with no known price")
}

// differingFields returns the paths at which two pools' specs differ.
func differingFields(a, b *pb.NodePool) []string {
	return differingPaths(manifestOf(cmp.Or(a, &pb.NodePool{Name: b.GetName()})), manifestOf(b))
}

func differingPaths(a, b proto.Message) []string {
	var paths []string
	for _, path := range fields.Leaves(a.ProtoReflect().Descriptor(), func(protoreflect.MessageDescriptor) bool { return false }) {
		if !path.Equal(a, b) {
			paths = append(paths, path.String())
		}
	}
	return paths
}

var comparisonHeader = []string{"RANK", "CLUSTER", "COST/HOUR", "MACHINE TYPE", "IMAGE", "ZONES", "NOTES"}

func comparisonRow(c *pb.Comparison) row {
	plan := c.GetPlan()
	if plan == nil {
		return cells("", short(c.GetCluster()), "", "", "", "", red.of(c.GetError().GetMessage()))
	}
	notes := slices.Clone(plan.GetWarnings())
	for _, out := range plan.GetSoldOut() {
		notes = append(notes, out.GetMachineType()+" is sold out in "+join(out.GetZones()))
	}
	return cells(number(float64(c.GetCostRank())), short(c.GetCluster()), describeCost(plan.GetHourlyCost()), first(plan.GetMachineTypes()),
		cmp.Or(plan.GetImageName(), plan.GetImageId()), len(plan.GetZones()), strings.Join(notes, "; "))
}
