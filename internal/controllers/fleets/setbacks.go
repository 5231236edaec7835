package fleets

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// A failed launch is tried again after launchPause, and another change to a member
	// after changePause. Each pause doubles with each failure, up to maxPause.
	launchPause = 3 * time.Minute
	changePause = 30 * time.Second
	maxPause    = 30 * time.Minute
	// setbackMemory is how long after its pause a failure still lengthens the next.
	setbackMemory = time.Hour
	// doubtfulTypes is how many types must have failed for a whole cluster to rank last.
	doubtfulTypes = 3
	// failuresToReport is how many launches must have failed for a fleet that is still
	// trying to call itself short.
	failuresToReport = 3
	// maxRemnants is how many failed creates may await their deletion in a cluster before it
	// gets no new member. Credentials that cannot write would otherwise leave one for each type.
	maxRemnants = 3
	// readyTimeout is how long a member may lack ready nodes with no progress.
	readyTimeout = 15 * time.Minute
)

type setback = state.Fleet_Setback

func (s *scene) active(b *setback) bool { return s.now.Before(b.GetRetryTime().AsTime()) }

// setBack notes a failure of what key names, unless that is paused already.
func (s *scene) setBack(key *setback, pause time.Duration, cause error) {
	var failures int32
	for _, b := range s.record.GetSetbacks() {
		if sameThing(b, key) {
			if failures = b.GetFailures(); s.active(b) {
				return
			}
		}
	}
	key.Error, key.Failures, key.RetryTime = problem.Proto(cause), failures+1, timestamppb.New(s.now.Add(min(pause<<min(failures, 10), maxPause)))
	s.record.Setbacks = append(slices.DeleteFunc(s.record.GetSetbacks(), func(b *setback) bool {
		return sameThing(b, key) || s.now.Sub(b.GetRetryTime().AsTime()) > setbackMemory
	}), key)
}

func sameThing(a, b *setback) bool {
	return a.GetMember() == b.GetMember() && a.GetCluster() == b.GetCluster() && a.GetMachineType() == b.GetMachineType() && a.GetZone() == b.GetZone() && a.GetSpot() == b.GetSpot()
}

// launchFailed pauses buying a kind of node. A refusal or a quota holds for all zones.
func (s *scene) launchFailed(at *site, k kind, cause error) {
	key := &setback{Cluster: at.name, MachineType: k.machine.GetName(), Spot: k.spot}
	if problem.Is(cause, problem.StockOut) || problem.Is(cause, problem.LaunchFailed) {
		key.Zone = k.zone
	}
	s.setBack(key, launchPause, cause)
}

// changeFailed pauses changing a member.
func (s *scene) changeFailed(name string, cause error) {
	s.setBack(&setback{Member: name}, changePause, cause)
}

// launchSetbacks returns the launches in a cluster that are paused, the latest last.
func (s *scene) launchSetbacks(at *site) []*setback {
	return slices.DeleteFunc(slices.Clone(s.record.GetSetbacks()), func(b *setback) bool { return b.GetCluster() != at.name || !s.active(b) })
}

func (s *scene) launchesKeepFailing() bool {
	var failures int32
	for _, at := range s.sites {
		for _, b := range s.launchSetbacks(at) {
			failures += b.GetFailures()
		}
	}
	return failures >= failuresToReport
}

func stops(setbacks []*setback, k kind) bool {
	return slices.ContainsFunc(setbacks, func(b *setback) bool {
		return b.GetMachineType() == k.machine.GetName() && b.GetSpot() == k.spot && (b.GetZone() == "" || b.GetZone() == k.zone)
	})
}

// doubtful reports whether a cluster's other types are likely to fail too.
func doubtful(setbacks []*setback, spot bool) bool {
	types := map[string]bool{}
	for _, b := range setbacks {
		if b.GetSpot() != spot {
			continue
		}
		types[b.GetMachineType()] = true
		if reason := problem.FromProto(b.GetError()).Reason; reason == problem.QuotaExceeded || reason == problem.CloudAuth {
			return true
		}
	}
	return len(types) >= doubtfulTypes
}

// blocker returns why changes to a member are paused, or nil.
func (s *scene) blocker(name string) error {
	for _, b := range s.record.GetSetbacks() {
		if b.GetMember() == name && s.active(b) {
			return problem.FromProto(b.GetError())
		}
	}
	return nil
}

// clogged reports whether a cluster has too many members that the cloud refused to make, and
// that have yet to be deleted.
func (s *scene) clogged(at *site) bool {
	remnants := 0
	for _, m := range s.members {
		if m.site == at && m.GetObservation().GetStatus() == nil && !m.GetCurrent().GetCreated() && (m.idle() || m.leaving()) {
			remnants++
		}
	}
	return remnants >= maxRemnants
}

// learn notes what has happened to the members. ended returns how an operation ended.
func (s *scene) learn(ended func(id string) (*state.Operation, error)) error {
	memos := map[string]*state.Fleet_Member{}
	for _, m := range s.members {
		memo := &state.Fleet_Member{}
		proto.Merge(memo, s.record.GetMembers()[m.name()])
		if id := memo.GetOperation(); id != "" && id != m.GetOperation() {
			op, err := ended(id)
			if err != nil {
				return err
			}
			s.learnFrom(m, op, memo.GetGrows())
			memo.Operation, memo.Grows = "", false
		}
		switch {
		case m.site.reach != reachable || m.ready >= m.asked():
			memo.ShortTime, memo.ShortReady = nil, 0
		case memo.GetShortTime() == nil || int64(memo.GetShortReady()) < m.ready:
			memo.ShortTime, memo.ShortReady = timestamppb.New(s.now), int32(m.ready)
		}
		memos[m.name()] = memo
	}
	maps.DeleteFunc(memos, func(_ string, memo *state.Fleet_Member) bool { return proto.Size(memo) == 0 })
	s.record.Members = memos
	for _, m := range s.members {
		if cause := s.launchTrouble(m); cause != nil {
			s.launchFailed(m.site, m.kind, cause)
		}
	}
	return nil
}

func (s *scene) learnFrom(m *member, op *state.Operation, grew bool) {
	if op.GetError() == nil {
		return
	}
	switch cause := problem.FromProto(op.GetError()); {
	case !grew || cause.Reason == problem.Cancelled:
		s.changeFailed(m.name(), cause)
	// Nodes that are only slow are left to readyTimeout.
	case cause.Reason != problem.Timeout && cause.Reason != problem.Superseded:
		s.launchFailed(m.site, m.kind, cause)
	}
}

// launchTrouble returns why an idle member does not get its nodes, as after a spot
// reclaim with no stock to replace it, or nil.
func (s *scene) launchTrouble(m *member) error {
	if !m.idle() || m.leaving() || m.site.reach != reachable {
		return nil
	}
	for _, c := range m.GetObservation().GetStatus().GetConditions() {
		if c.GetType() == pb.Condition_CLOUD_FAULT && m.launched < m.aims {
			return problem.New(problem.Reason(c.GetReason()), "%s", c.GetMessage())
		}
	}
	if s.stuck(m) {
		return problem.New(problem.LaunchFailed, "nodes of %s have not become ready in %s", m.id(), readyTimeout)
	}
	return nil
}
