package sequence

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/controllers/schedules"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const (
	followsWindows = "a pool gets the size that is due"
	staysAsWritten = "a window leaves the spec as written"
)

// TestScheduledSequences is TestSequences with schedules on the pool. Their edges come
// among all else, and are held to the same invariants as a caller's requests.
func TestScheduledSequences(t *testing.T) {
	shared := newFixtures(t)
	learnExamples(t, shared)
	runSequences(t, 30, func(m *machine) {
		m.setUp(shared)
		m.editSchedules()
		m.t.Repeat(map[string]func(*rapid.T){"step": func(*rapid.T) {
			if m.below(1); m.broken != nil {
				return
			}
			scheduled := len(m.pool().GetSchedules()) > 0
			m.choose(
				choice{12, m.step},
				choice{1 + when(!scheduled, 5), m.editSchedules},
				choice{when(scheduled, 4), func() { m.awaitEdge(); m.reconcileSchedules() }},
				choice{when(scheduled, 2), func() { m.reconcileSchedules() }},
			)
		}})
		if m.broken == nil {
			m.checkWayOut()
		}
		if m.broken == nil && len(m.pool().GetSchedules()) > 0 {
			m.awaitEdge()
			m.settleSchedules()
		}
	})
}

// periods has the minutes between two windows of each schedule. A window lasts for half of that.
var periods = map[string]int{"short": 6, "long": 20}

func (m *machine) editSchedules() {
	spec := plan.SpecOf(m.pool())
	if !m.pool().GetStatus().GetManaged() {
		return
	}
	spec.Schedules = nil
	for _, name := range oneOf(m, []string{"long"}, []string{"short"}, []string{"short", "long"}, []string{"long", "short"}, nil) {
		n, size := int32(m.below(mostNodes+1)), &pb.Schedule_Size{}
		if fixed := spec.GetSize().GetMode() <= pb.Size_FIXED; fixed && m.chance(60) {
			size.Desired = new(m.countWithin(spec.GetSize()))
		} else if size.Min, size.Max = &n, new(max(n, 1)+oneOf[int32](m, 0, 2)); fixed && m.chance(50) {
			size.Desired = &n
		}
		spec.Schedules = append(spec.Schedules, &pb.Schedule{
			Name: name, Cron: fmt.Sprintf("*/%d * * * *", periods[name]), Duration: durationpb.New(time.Duration(periods[name]) * time.Minute / 2), Size: size,
		})
	}
	m.reached["edits of schedules"]++
	_, _ = m.apply(spec, "schedules", m.drawFlags())
}

// dueAt is the test's own reading of the schedules.
func dueAt(pool *pb.NodePool, t time.Time) string {
	for _, s := range pool.GetSchedules() {
		if period := periods[s.GetName()]; t.UTC().Minute()%period < period/2 {
			return s.GetName()
		}
	}
	return ""
}

// inForce returns a pool's spec with the values of the window that its status names.
func inForce(pool *pb.NodePool) *pb.NodePool {
	spec := plan.SpecOf(pool)
	for _, s := range spec.GetSchedules() {
		if size, window := spec.GetSize(), s.GetSize(); s.GetName() == pool.GetStatus().GetActiveSchedule() {
			size.Min, size.Max = cmp.Or(window.Min, size.Min), cmp.Or(window.Max, size.Max)
			size.Desired = cmp.Or(window.Desired, new(min(max(size.GetDesired(), size.GetMin()), *cmp.Or(size.Max, new(int32(100))))))
		}
	}
	return spec
}

// edge stands for the request behind an operation of the schedules' controller.
type edge struct {
	*pb.Schedule
	consented bool
}

func (e *edge) GetAllowDisruption() bool { return e.consented }

// scheduleConsent says whether a caller has allowed disruption since the schedules were
// last changed, and whether one ever has, which is what a restore may bring back.
type scheduleConsent struct{ standing, ever bool }

// noteSchedules makes an accepted operation one about the size that is in force.
func (m *machine) noteSchedules(op *operation, before, pool *pb.NodePool) {
	if len(before.GetSchedules())+len(pool.GetSchedules()) == 0 || before.GetUid() != op.uid || op.verb == pb.OperationMetadata_RELEASE {
		return
	}
	rewritten := len(op.asked) > 0
	if op.asked["schedules"] {
		m.scheduleConsent.standing = false
	}
	if request, ok := op.request.(interface{ GetAllowDisruption() bool }); ok && request.GetAllowDisruption() {
		m.scheduleConsent = scheduleConsent{true, true}
	}
	if op.spec, op.asked = inForce(pool), changed(inForce(before), inForce(pool)); rewritten {
		op.asked.add("schedules")
	}
	switch request := op.request.(type) {
	case *pb.ResizeNodePoolRequest:
		op.spec.Size.Desired = request.Desired
	case *edge:
		// With an autoscaler it asks for limits and not for a count, as an update does.
		if op.spec.GetSize().GetMode() > pb.Size_FIXED {
			op.verb = pb.OperationMetadata_UPDATE
		}
	}
}

// awaitEdge lets time pass until another size is due.
func (m *machine) awaitEdge() {
	// Half of the edges find the pool idle.
	if m.chance(50) {
		m.finish()
	}
	pool, now := m.pool(), time.Now()
	if len(pool.GetSchedules()) == 0 {
		return
	}
	next := now.Truncate(time.Minute)
	for next.Before(now) || dueAt(pool, next) == dueAt(pool, now) {
		next = next.Add(time.Minute)
	}
	m.logf("the window %q is due", dueAt(pool, next))
	m.wait(next.Sub(now))
}

// reconcileSchedules gives the controller a turn, and returns the operation that it starts, if any.
func (m *machine) reconcileSchedules() (started *operation) {
	if len(m.runningOperations()) == 0 {
		if m.writeOnItsWay() {
			m.calm()
		}
		m.deliverStray()
	}
	before, began := m.pool(), time.Now()
	op := m.expect(&edge{&pb.Schedule{}, m.scheduleConsent.standing || (m.scheduleConsent.ever && m.unfinished.restored)})
	var err error
	survived := m.act(func(ctx context.Context) {
		controller := &schedules.Controller{Store: m.Store, Inventory: m.Inventory, Engine: m.Engine, Pools: m.Pools, Clusters: m.Clusters, Log: zap.NewNop()}
		err = cmp.Or(controller.Reconcile(ctx, m.name), ctx.Err())
	})
	m.review()
	pool := m.pool()
	m.logf("the schedules' controller looks: %q is in force: %v", pool.GetStatus().GetActiveSchedule(), err)
	if id := strings.TrimPrefix(pool.GetStatus().GetOperation(), "operations/"); id != "" && !slices.ContainsFunc(m.operations, func(op *operation) bool { return op.id == id }) {
		m.reached["edges"]++
		m.accept(op, id, before)
		started = op
	}
	m.expected = nil
	if pool.GetEtag() != before.GetEtag() || !proto.Equal(plan.SpecOf(pool), plan.SpecOf(before)) {
		m.breaks(staysAsWritten, "the controller changed %v", changed(before, pool).list())
	}
	due := dueAt(pool, began)
	if held := scheduleBlocked(pool); held != nil {
		m.reached["edges held up: "+held.GetReason()]++
	} else if survived && err == nil && due == dueAt(pool, time.Now()) && due != pool.GetStatus().GetActiveSchedule() {
		m.breaks(followsWindows, "%q is due, %q is in force, and no condition says why", due, pool.GetStatus().GetActiveSchedule())
	}
	return started
}

func scheduleBlocked(pool *pb.NodePool) *pb.Condition {
	for _, c := range pool.GetStatus().GetConditions() {
		if c.GetType() == pb.Condition_SCHEDULE_BLOCKED {
			return c
		}
	}
	return nil
}

// settleSchedules lets the controller catch up once the faults have stopped. Three things may
// hold it up for good, and their conditions say what a person must do.
func (m *machine) settleSchedules() {
	if len(m.pool().GetSchedules()) == 0 {
		return
	}
	for range 5 {
		op := m.reconcileSchedules()
		m.finish()
		switch held := scheduleBlocked(m.pool()); {
		case held == nil:
			m.checkSizeInForce(op)
			return
		case strings.Contains(held.GetMessage(), "by hand"):
			m.giveUpTheirNodes()
			m.wait(16 * time.Minute)
		case strings.Contains(held.GetMessage(), "repairDrift"), held.GetReason() == string(problem.DisruptionNotAllowed):
			f := consenting()
			if strings.Contains(held.GetMessage(), "repairDrift") {
				f["repair_drift"] = yes
			}
			_ = m.insist(func() (*operation, error) { return m.apply(plan.SpecOf(m.pool()), "*", f) }) // The next round shows whether it helped.
		default:
			m.wait(16 * time.Minute)
		}
	}
	m.breaks(followsWindows, "with no fault: %s", scheduleBlocked(m.pool()).GetMessage())
}

// checkSizeInForce holds the cloud to the size that an edge has just set undisturbed.
func (m *machine) checkSizeInForce(op *operation) {
	family := m.family(m.pool().GetUid())
	if op == nil || op.failure != nil || len(family) != 1 {
		return
	}
	size, got := op.spec.GetSize(), int32(family[0].target)
	m.reached["sizes checked after an edge"]++
	if fixed := size.GetMode() <= pb.Size_FIXED; (fixed && got != size.GetDesired()) || (op.asked[ofLimits] && (got < size.GetMin() || got > *cmp.Or(size.Max, &got))) {
		m.breaks(followsWindows, "%s left %s with %d nodes, for the size %v", op, family[0], got, size)
	}
}
