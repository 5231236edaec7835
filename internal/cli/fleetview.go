package cli

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/fields"
)

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func amountOf(fleet *pb.Fleet, amount float64) string {
	return fields.Amount(fleet.GetTarget().GetUnit(), amount)
}

func readyOf(fleet *pb.Fleet) string {
	amount := fleet.GetTarget().GetAmount()
	for _, schedule := range fleet.GetSchedules() {
		if schedule.GetName() == fleet.GetStatus().GetActiveSchedule() {
			amount = schedule.GetAmount()
		}
	}
	return decimal(fleet.GetStatus().GetReadyAmount()) + "/" + amountOf(fleet, float64(amount))
}

var fleetHeader = []string{"FLEET", "OWNER", "STATE", "READY", "CLUSTERS", "COST/HOUR", "AGE", "NOTES"}

func fleetRow(fleet *pb.Fleet) row {
	s := fleet.GetStatus()
	var used, notes []string
	for _, m := range s.GetMembers() {
		used = append(used, path.Dir(short(m.GetPool())))
	}
	for _, c := range s.GetConditions() {
		notes = append(notes, strings.ToLower(strings.ReplaceAll(c.GetType().String(), "_", " ")))
	}
	return cells(path.Base(fleet.GetName()), fleet.GetOwner(), state(enum(s.GetState())), readyOf(fleet), first(slices.Compact(used)), money(s.GetHourlyCost()), age(fleet.GetCreateTime()), join(slices.Compact(notes)))
}

// fleet prints a fleet's status. forecast prints what its schedules will do.
func (s *screen) fleet(fleet *pb.Fleet, forecast func()) {
	status := fleet.GetStatus()
	s.printf("%s\n", bold.of(fleet.GetName()))
	s.fact("state", state(enum(status.GetState())))
	s.fact("owner", fleet.GetOwner())
	s.fact("ready", readyOf(fleet))
	s.fact("cost/hour", money(status.GetHourlyCost()))
	s.fact("schedule", status.GetActiveSchedule())
	forecast()
	var names []string
	for _, name := range status.GetClusters() {
		names = append(names, short(name))
	}
	s.fact("may use", join(names))
	s.fact("created", moment(fleet.GetCreateTime()))
	s.fact("updated", moment(fleet.GetUpdateTime()))
	var conditions, members []row
	for _, c := range status.GetConditions() {
		conditions = append(conditions, cells(red.of(enum(c.GetType())), short(c.GetCluster()), c.GetReason(), c.GetMessage()))
	}
	s.section("Conditions", []string{"TYPE", "CLUSTER", "REASON", "MESSAGE"}, conditions)
	for _, m := range status.GetMembers() {
		members = append(members, cells(short(m.GetPool()), fmt.Sprintf("%d/%d", m.GetReadyNodes(), m.GetNodes()), amountOf(fleet, m.GetAmount()),
			m.GetMachineType(), enum(m.GetCapacityType()), m.GetZone(), money(m.GetHourlyCost())))
	}
	s.section("Members", []string{"POOL", "READY", "GIVES", "MACHINE TYPE", "CAPACITY", "ZONE", "COST/HOUR"}, members)
}

// fleetPlan prints one fleet's plan, and returns its kind.
func (s *screen) fleetPlan(p *plannedFleet) string {
	plan, name := p.plan, bold.of(p.want.GetName())
	kind, mark := "update", yellow.of("~")
	switch {
	case !p.changes():
		s.printf("  %s: unchanged\n", name)
		s.fleetForecast(p.want, plan)
		return "unchanged"
	case plan.GetVerb() == pb.OperationMetadata_CREATE:
		kind, mark = "create", green.of("+")
	}
	s.printf("%s %s: %s\n", mark, name, mark.color.of(kind))
	s.owners(p.current.GetOwner(), p.want.GetOwner(), p.current == nil)
	if p.current != nil {
		s.fact("spec", cmp.Or(join(differingPaths(fleetManifestOf(p.current), p.want)), when(plan.GetSpecChanged(), "the same, for other clusters"), "the same; what has failed is tried again"))
	}
	s.fact("places", amountOf(p.want, plan.GetAmount())+", for a target of "+fmt.Sprint(p.want.GetTarget().GetAmount()))
	for _, m := range plan.GetMembers() {
		nodes := when(m.GetPool() != "" && m.GetNodesBefore() != m.GetNodesAfter(), fmt.Sprintf("%d -> ", m.GetNodesBefore())) + fmt.Sprint(m.GetNodesAfter())
		gives := when(m.GetNodesAfter() > 0 && p.want.GetTarget().GetUnit() != pb.Fleet_Target_NODES, " ("+amountOf(p.want, m.GetAmount())+")")
		s.fact(cmp.Or(when(m.GetPool() == "", "new pool"), "pool"), fmt.Sprintf("%s: %s x %s%s, %s in %s%s", short(cmp.Or(m.GetPool(), m.GetCluster())),
			nodes, m.GetMachineType(), gives, m.GetCapacityType(), m.GetZone(), when(m.GetHourlyCost() != nil && m.GetNodesAfter() > 0, ", "+money(m.GetHourlyCost()))))
	}
	s.fact("removes", red.of(when(plan.GetNodesRemoved() > 0, count(plan.GetNodesRemoved(), "running node"))))
	s.fact("cost/hour", describeCost(plan.GetHourlyCost()))
	s.fleetForecast(p.want, plan)
	for _, why := range plan.GetElsewhere() {
		s.fact("why not", short(why.GetCluster())+": "+why.GetMessage())
	}
	s.warnings(plan.GetWarnings())
	s.printf("\n")
	return kind
}
