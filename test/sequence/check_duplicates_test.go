package sequence

import (
	"slices"
	"time"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// strayCreate is a create that takes so long to arrive that the service gives up on
// it and sends it again. A cloud that cannot tell then makes the pool twice.
type strayCreate struct {
	// arrive is nil until a create has been sent.
	arrive func()
	resent bool
	// calls is how many follow the second create before the first arrives.
	calls int
}

func (m *machine) delayCreate(calls int) {
	if m.stray == nil {
		m.logf("fault: the next create goes astray")
		m.stray = &strayCreate{calls: calls}
	}
}

func (m *machine) drawDelayedCreate() { m.delayCreate(oneOf(m, 0, 3, 10, 1000)) }

// holdsBack moves a stray create on by one call, and reports whether this is it.
func (m *machine) holdsBack(call sim.Call, apply func()) bool {
	switch s, creates := m.stray, slices.Contains(createActions, call.Action); {
	case s == nil:
	case s.arrive == nil && creates:
		s.arrive = apply
		return true
	case !s.resent:
		s.resent = creates
	case s.calls > 0:
		s.calls--
	default:
		m.deliverStray()
	}
	return false
}

func (m *machine) deliverStray() {
	if s := m.stray; s != nil && s.arrive != nil {
		m.logf("  the stray create arrives")
		m.reached["stray creates"]++
		m.stray, m.restlessAt = nil, time.Now()
		s.arrive()
		m.review()
	}
}

// twin returns another pool that the same create made, or nil.
func (m *machine) twin(p *cloudPool) *cloudPool {
	for _, other := range m.serving(p.marker) {
		if other != p && other.Name == p.Name {
			return other
		}
	}
	return nil
}

// checkNoDuplicate follows a sync that nothing disturbed and that started no
// operation. The service must have removed a duplicate of its own making by then,
// if it knows it for one, needs no consent, and has not been stopped in trying.
func (m *machine) checkNoDuplicate() {
	uid := m.pool().GetUid()
	stopped := slices.ContainsFunc(m.operations, func(op *operation) bool { return op.uid == uid && op.failure != nil })
	// A duplicate has nothing to drain unless someone else has given it nodes.
	empty := m.reached["outside: resize"]+m.reached["outside: autoscaler"]+m.reached["outside: add a node"] == 0
	mayEnd := (empty || m.clouds.Kubernetes || m.config.GetClusters()[0].GetAllowUndrained()) && m.reached["outside: protect"] == 0
	for _, p := range m.serving(uid) {
		twin := m.twin(p)
		if twin != nil && mayEnd && !stopped && !m.unfinished.restored && len(p.owners)+len(twin.owners) == 0 && min(time.Since(p.born), time.Since(twin.born)) > bootTime {
			m.breaks(allVisible, "%s and %s come from one create, and a sync leaves both", p, twin)
		}
	}
}
