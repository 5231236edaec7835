package fleets

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/calendar"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// due returns the index of a fleet's schedule that is in force, and a time before which
// that does not change.
func due(record *state.Fleet, now time.Time) (index int, until time.Time) {
	schedules := record.GetSpec().GetSchedules()
	windows, err := calendar.Parse(schedules)
	index, until = windows.At(calendar.NotBefore(now, record.GetScheduleTime().AsTime()))
	// They were valid when stored, so this host lacks a time zone. It leaves the edges to others.
	if err != nil {
		index = slices.IndexFunc(schedules, func(s *pb.Fleet_Schedule) bool { return s.GetName() == record.GetActiveSchedule() })
	}
	return index, until
}

// amountAt returns the target's amount while the schedule at an index is in force.
func amountAt(spec *pb.Fleet, index int) int32 {
	if index == calendar.None {
		return spec.GetTarget().GetAmount()
	}
	return spec.GetSchedules()[index].GetAmount()
}

func scheduleName(spec *pb.Fleet, index int) string {
	if index == calendar.None {
		return ""
	}
	return spec.GetSchedules()[index].GetName()
}

// followSchedules aims the scene at the amount that is due, and notes an edge in its record.
func (s *scene) followSchedules() {
	s.schedule, _ = due(s.record, s.now)
	if name := scheduleName(s.spec, s.schedule); name != s.record.GetActiveSchedule() {
		s.record.ActiveSchedule = name
		s.record.ScheduleTime = timestamppb.New(calendar.NotBefore(s.now, s.record.GetScheduleTime().AsTime()))
	}
	s.aim(s.schedule)
}

func (s *scene) aim(index int) {
	s.target = int64(amountAt(s.spec, index)) * scaleOf(s.spec)
	s.onDemand = onDemandPart(s.spec, s.target)
}

// withEachAmount calls do with the scene aimed at the spec's own amount and then at each
// schedule's, until it fails.
func (s *scene) withEachAmount(do func(index int) error) error {
	defer s.aim(s.schedule)
	for index := calendar.None; index < len(s.spec.GetSchedules()); index++ {
		s.aim(index)
		if err := do(index); err != nil {
			return err
		}
	}
	return nil
}

// checkEachLimit refuses a limit that one of the fleet's amounts cannot meet.
func (s *scene) checkEachLimit() error {
	return s.withEachAmount(func(index int) error {
		err := s.checkLimits()
		if err == nil || index == calendar.None {
			return err
		}
		cause := problem.From(err)
		return problem.Field(cause.Reason, calendar.Path(index, "amount"), "in the window %s, %s", scheduleName(s.spec, index), cause.Message)
	})
}

// forecast returns what the schedules will do, or nil if there are none. It leaves the
// members' wants as those of some other amount.
func (s *scene) forecast() (_ *pb.Forecast, warnings []string) {
	windows, err := calendar.Parse(s.spec.GetSchedules())
	if err != nil || len(s.spec.GetSchedules()) == 0 || deleting(s.record) {
		return nil, nil
	}
	if s.schedule != calendar.None {
		warnings = append(warnings, fmt.Sprintf("the window %s is open, and its %s stand in for the target until it closes", s.record.GetActiveSchedule(), describe(s.spec, s.target)))
	}
	costs := map[int]*pb.Money{}
	_ = s.withEachAmount(func(index int) error { // It fails only if this does.
		l := s.placeNow()
		if costs[index] = s.money(l.cost()); l.short() && index != s.schedule {
			warnings = append(warnings, fmt.Sprintf("of the %s that the fleet is to have later, %s could not be placed now", describe(s.spec, s.target), describe(s.spec, s.target-l.amount())))
		}
		return nil
	})
	return plan.Forecast(windows, timestamppb.New(s.now), func(index int) int32 { return amountAt(s.spec, index) }, func(index int) *pb.Money { return costs[index] }), warnings
}

// scheduledRemovals returns the refusal for a caller who has not allowed disruption, if an
// edge may remove nodes that nobody can drain. Nobody is there to ask when it comes.
func (s *scene) scheduledRemovals(ctx context.Context) error {
	differs := func(schedule *pb.Fleet_Schedule) bool { return schedule.GetAmount() != s.spec.GetTarget().GetAmount() }
	if deleting(s.record) || !slices.ContainsFunc(s.spec.GetSchedules(), differs) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var undrained []string
	for _, at := range s.sites {
		if err := at.unusable(); !at.allowed || at.cluster.Config.GetAllowUndrained() || (err != nil && at.reach == reachable && !transient(err)) {
			continue
		}
		traits := at.cluster.Adapter.Traits()
		if traits.DrainsShrink != nil && traits.DrainsShrink(memberSpec(s.spec.GetTemplate(), traits, kind{}, 1), true) {
			continue
		}
		// As in a pool's plan, an API server that does not answer now is taken to be the right one.
		if can, err := at.cluster.CanDrain(ctx); !can && err == nil {
			undrained = append(undrained, at.name)
		}
	}
	if len(undrained) == 0 {
		return nil
	}
	return problem.Field(problem.DisruptionNotAllowed, "allowDisruption", "the schedules will remove nodes, and nobody can drain those in %s; set this to consent, or leave out such clusters", strings.Join(undrained, ", "))
}
