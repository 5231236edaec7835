package fleets

import (
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// readyNodes returns a member's ready nodes, unless it is lost.
func readyNodes(m *member) int64 {
	if m.site.reach == lost {
		return 0
	}
	return m.ready
}

// status describes the members, and what keeps them from the layout. held is from steps,
// and pending says that a step waits to be taken.
func (s *scene) status(l *layout, held error, pending bool) *pb.FleetStatus {
	ready := s.tally(readyNodes).amount
	status := &pb.FleetStatus{ReadyAmount: shown(s.spec, ready), Conditions: s.silences()}
	total, allKnown, moving := 0.0, true, pending || s.busy()
	for _, m := range s.members {
		view := inventory.View(m.Pool).GetStatus()
		cost, known := s.convert(priceOf(view.GetHourlyCost()))
		total, allKnown = total+cost, allKnown && (known || m.billed() == 0)
		moving = moving || (m.site.reach == reachable && m.GetObservation().GetSettling() && !s.stuck(m))
		status.Members = append(status.Members, &pb.FleetStatus_Member{
			Pool: m.name(), Nodes: new(int32(m.asked())), ReadyNodes: new(int32(m.ready)), Amount: shown(s.spec, m.asked()*m.amount), HourlyCost: s.money(cost, known),
			MachineType: m.machine.GetName(), Zone: m.zone, CapacityType: capacityType(m.spot),
		})
	}
	status.HourlyCost = s.money(total, allKnown)
	trouble := s.blockers()
	switch {
	case l.short():
		trouble = append(s.shortfall(l, ready), trouble...)
	case moving && ready < s.target && s.launchesKeepFailing():
		trouble = append(s.failingLaunches(l, ready), trouble...)
	case moving:
	case held != nil && ready < s.target:
		trouble = append(trouble, condition(pb.Condition_SHORT, "", held))
	case held != nil:
		trouble = append(trouble, condition(pb.Condition_BLOCKED, "", held))
	case ready < s.target:
		trouble = append(trouble, condition(pb.Condition_SHORT, "", problem.New(problem.LaunchFailed, "%s are not ready", describe(s.spec, s.target-ready))))
	}
	if amount := l.fellBack(); amount > 0 {
		status.Conditions = append(status.Conditions, condition(pb.Condition_FELL_BACK, "", problem.New(problem.StockOut, "%s are on demand until there is spot", describe(s.spec, amount))))
	}
	switch status.Conditions = slices.Concat(trouble, status.GetConditions()); {
	case len(trouble) > 0:
		status.State = pb.FleetStatus_DEGRADED
	case moving:
		status.State = pb.FleetStatus_UPDATING
	default:
		status.State = pb.FleetStatus_READY
	}
	return status
}

func condition(kind pb.Condition_Type, cluster string, err error) *pb.Condition {
	cause := problem.From(err)
	return &pb.Condition{Type: kind, Cluster: cluster, Reason: string(cause.Reason), Message: cause.Message}
}

// silences reports the clusters that hold members and do not answer.
func (s *scene) silences() (conditions []*pb.Condition) {
	for _, at := range s.sites {
		if at.reach == reachable || !slices.ContainsFunc(s.members, func(m *member) bool { return m.site == at }) {
			continue
		}
		c := condition(pb.Condition_STALE, at.name, at.silence)
		if c.Message += "; its members still count"; at.reach == lost {
			c.Message = problem.From(at.silence).Message + "; its members no longer count, and may still be billed"
		}
		conditions = append(conditions, c)
	}
	return conditions
}

// blockers reports the members that cannot be changed.
func (s *scene) blockers() (conditions []*pb.Condition) {
	for _, m := range s.members {
		cause := s.blocker(m.name())
		if m.site.cluster == nil && deleting(s.record) {
			cause = m.site.silence
		}
		if cause != nil {
			c := condition(pb.Condition_BLOCKED, m.site.name, cause)
			c.Message = m.id() + ": " + c.GetMessage()
			conditions = append(conditions, c)
		}
	}
	for _, at := range s.sites {
		if at.unread && deleting(s.record) {
			c := condition(pb.Condition_BLOCKED, at.name, at.silence)
			c.Message += "; the cluster must be read once before the fleet can go"
			conditions = append(conditions, c)
		}
	}
	return conditions
}
