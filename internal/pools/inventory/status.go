package inventory

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Observe folds a snapshot of a pool's current native into its record, in
// place. A snapshot older than the one that the record holds is dropped.
func Observe(cluster *clusters.Cluster, pool *state.Pool, seen clusters.Snapshot) {
	old, live := pool.GetObservation(), seen.Pool
	if seen.At.Before(old.GetTime().AsTime()) {
		return
	}
	pool.Provider, pool.Observation = cluster.Adapter.Traits().Provider, &state.Observation{Time: timestamppb.New(seen.At)}
	if live == nil {
		return
	}
	sameNodes := pool.GetCurrent().GetNodes() == max(live.Existing, live.Ready)
	pool.Current.Nodes = max(live.Existing, live.Ready)
	if live.Phase != adapters.Deleting && !live.TargetEstimated {
		pool.Current.LastCount = pool.GetCurrent().OwnCount(live.Target())
	}
	status := &pb.NodePoolStatus{
		NativeId: live.NativeID, NativeName: live.NativeName, Backing: live.Backing,
		MachineTypes: live.Spec.GetShape().GetMachineTypes(), ImageId: plan.ImageID(live.Spec.GetImage()),
		Zones: live.Spec.GetAllocation().GetZones(), CapacityType: live.Spec.GetAllocation().GetCapacityType(),
		KubernetesVersion: live.Spec.GetKubernetesVersion(),
		TargetNodes:       new(live.Target()), ReadyNodes: new(live.Ready), ReadinessSource: live.Readiness, OutdatedNodes: live.Outdated,
	}
	if fault := cmp.Or(live.Failure, live.Stuck); fault != nil {
		status.Conditions = []*pb.Condition{condition(pb.Condition_CLOUD_FAULT, fault.Problem())}
	}
	allReady := live.Ready == live.Target() && live.Existing <= live.Target()
	moved := old.GetStatus().GetTargetNodes() != live.Target() && (old.GetStatus() != nil || pool.Managed())
	pool.Observation.Status, pool.Observation.Deleting = status, live.Phase == adapters.Deleting
	pool.Observation.Settling = !allReady && (moved || old.GetSettling() || live.Existing > live.Target() || live.Phase != adapters.Settled)
	// These stand until appraise knows better.
	if pool.Managed() {
		status.NewerImage = old.GetStatus().GetNewerImage()
	}
	if pool.Observation.ConfigChanged = old.GetConfigChanged(); sameNodes {
		status.HourlyCost = old.GetStatus().GetHourlyCost()
	}
	appraise(cluster, pool, live)

	switch {
	case !pool.Managed():
		pool.Spec = plan.Found(pool.GetSpec().GetName(), live)
	case pool.GetOperation() == "":
		// While an operation runs, the record is its worker's to change, and a
		// pool half way through a change has not drifted.
		plan.Note(pool.GetCurrent(), live)
		plan.SettleSurge(pool.GetCurrent(), live)
		plan.SettleLargerNodes(pool, live)
		plan.SettleOwedCount(pool, live)
		if pool.GetCurrent().GetCreated() && live.Phase != adapters.Deleting {
			pool.Pending, status.Drift = plan.Differences(cluster.Adapter.Traits(), pool, live)
		}
		if allReady && !pool.Unfinished() && live.Phase != adapters.Deleting {
			pool.Failure = nil
		}
	}
}

// EqualIgnoringTime reports whether two records differ only in when they were observed.
func EqualIgnoringTime(a, b *state.Pool) bool {
	if a.GetObservation() == nil || b.GetObservation() == nil {
		return proto.Equal(a, b)
	}
	b = shallow(b)
	b.Observation = shallow(b.GetObservation())
	b.Observation.Time = a.GetObservation().GetTime()
	// As an optimization, skip the specs when the two records share them, as a
	// sync's shallow copy does. They are most of the record, and proto.Equal
	// would walk them.
	if a.GetSpec() == b.GetSpec() && a.GetCurrent().GetResolution() != nil && a.GetCurrent().GetResolution() == b.GetCurrent().GetResolution() {
		a = shallow(a)
		a.Current, b.Current = shallow(a.GetCurrent()), shallow(b.GetCurrent())
		a.Spec, b.Spec, a.Current.Resolution, b.Current.Resolution = nil, nil, nil, nil
	}
	return proto.Equal(a, b)
}

// View returns a record as callers see it. The two share their parts.
func View(pool *state.Pool) *pb.NodePool {
	res, seen := pool.GetCurrent().GetResolution(), pool.GetObservation().GetStatus()
	status := &pb.NodePoolStatus{
		NativeId: pool.GetCurrent().GetId(), NativeName: pool.GetCurrent().GetName(),
		MachineTypes: res.GetSpec().GetShape().GetMachineTypes(), ImageId: plan.ImageID(res.GetSpec().GetImage()),
		Zones: res.GetZones(), CapacityType: res.GetCapacityType(),
		TargetNodes: new(res.GetSpec().GetSize().GetDesired()), ReadyNodes: new(int32(0)),
	}
	if seen != nil {
		status = shallow(seen)
	}
	if pool.Managed() && !pool.GetCurrent().GetCreated() {
		// Some clouds get the count only in a create's last step, so show the
		// intended count until then.
		status.TargetNodes = new(max(status.GetTargetNodes(), plan.StartCount(pool.GetCurrent())))
	}
	if status.GetImageId() == plan.ImageID(res.GetSpec().GetImage()) {
		status.ImageName = res.GetImage().GetName()
	}
	status.Managed, status.State, status.HourlyCost = new(pool.Managed()), stateOf(pool), costOf(pool, status)
	status.Fleet, status.Provider = pool.GetFleet(), pool.GetProvider()
	for _, native := range pool.Natives() {
		if native.GetId() != "" && (native != pool.GetCurrent() || seen != nil) {
			status.Natives = append(status.Natives, &pb.NativePool{NativeId: native.GetId(), Role: pool.Role(native), Nodes: new(native.GetNodes())})
		}
	}
	if plan.FellBack(res) {
		fellBack := problem.New(problem.StockOut, "there was no spot capacity, so the pool runs on demand; an update with repairDrift returns it to spot")
		status.Conditions = append(slices.Clip(status.GetConditions()), condition(pb.Condition_FELL_BACK, fellBack))
	}
	if keys := pool.GetObservation().GetConfigChanged(); len(keys) > 0 {
		status.Conditions = append(slices.Clip(status.GetConditions()), &pb.Condition{
			Type: pb.Condition_CONFIG_CHANGED, Reason: pb.Condition_CONFIG_CHANGED.String(),
			Message: "the cluster's config has changed " + strings.Join(keys, ", ") + "; apply the pool's spec again, or roll the pool, to carry that out",
		})
	}
	if pool.GetOperation() == "" && len(pool.GetOthers()) > 0 {
		for _, native := range pool.InRole(pb.NativePool_DUPLICATE) {
			status.Conditions = append(slices.Clip(status.GetConditions()), duplicateCondition(pool, native))
		}
	}
	if pool.GetOperation() != "" {
		status.Operation, status.Drift = "operations/"+pool.GetOperation(), nil
	} else if pool.GetFailure() != nil {
		status.Conditions = append([]*pb.Condition{condition(pb.Condition_OPERATION_FAILED, problem.FromProto(pool.GetFailure()))}, status.GetConditions()...)
	}
	if blocked := scheduleCondition(pool); blocked != nil {
		status.Conditions = append(slices.Clip(status.GetConditions()), blocked)
	}
	status.ActiveSchedule = pool.GetScheduling().GetActive()
	view := shallow(pool.Written())
	view.Status = status
	view.Reconciling = status.GetState() == pb.NodePoolStatus_CREATING || status.GetState() == pb.NodePoolStatus_UPDATING || status.GetState() == pb.NodePoolStatus_DELETING
	return view
}

// costOf returns what a pool's running nodes cost, or for one that is being made and that
// the cloud has yet to show, what its nodes will.
func costOf(pool *state.Pool, status *pb.NodePoolStatus) *pb.Money {
	beingMade := pool.GetOperation() != "" && pool.GetVerb() != pb.OperationMetadata_DELETE && !pool.GetCurrent().GetCreated()
	if beingMade && pool.GetObservation().GetStatus() == nil {
		return plan.PoolCost(pool, plan.HourlyCost(pool.GetCurrent().GetResolution(), status.GetTargetNodes()))
	}
	return plan.PoolCost(pool, status.GetHourlyCost())
}

// duplicateCondition reports a duplicate, and tells the user how to remove it.
// Its nodes may run pods, so that can need consent.
func duplicateCondition(pool *state.Pool, native *state.Native) *pb.Condition {
	consent := ""
	switch {
	case native.GetNodes() == 0:
	case pool.OwnDuplicate(native):
		consent = ", with allowDisruption if nobody can drain its nodes"
	default:
		consent = ", with allowReplace, and allowDisruption if nobody can drain its nodes"
	}
	return condition(pb.Condition_DUPLICATE, problem.New(problem.AlreadyExists,
		"%s is a second pool with this one's marker, and has %d nodes; to remove it, apply the same spec again%s", native.GetId(), native.GetNodes(), consent))
}

var stateDuring = map[pb.OperationMetadata_Verb]pb.NodePoolStatus_State{
	pb.OperationMetadata_CREATE: pb.NodePoolStatus_CREATING,
	pb.OperationMetadata_DELETE: pb.NodePoolStatus_DELETING,
}

func stateOf(pool *state.Pool) pb.NodePoolStatus_State {
	observed := pool.GetObservation()
	seen := observed.GetStatus()
	switch {
	case pool.GetOperation() != "":
		return cmp.Or(stateDuring[pool.GetVerb()], pb.NodePoolStatus_UPDATING)
	case observed.GetDeleting():
		return pb.NodePoolStatus_DELETING
	case observed != nil && seen == nil && pool.GetCurrent().GetCreated() && pool.GetCurrent().GetLooksLeft() == 0:
		return pb.NodePoolStatus_MISSING
	case pool.GetFailure() != nil || pool.GetScheduling().GetSetback() != nil || len(seen.GetConditions()) > 0 || len(pool.GetOthers()) > 0:
		return pb.NodePoolStatus_DEGRADED
	case seen == nil || observed.GetSettling() || pool.Unfinished():
		return pb.NodePoolStatus_UPDATING
	case seen.GetReadyNodes() < seen.GetTargetNodes():
		return pb.NodePoolStatus_DEGRADED
	}
	return pb.NodePoolStatus_READY
}

// withObserveTime returns a copy of a view with its observe time, and the STALE
// condition if there is one.
func withObserveTime(view *pb.NodePool, observed time.Time, stale *pb.Condition) *pb.NodePool {
	view = shallow(view)
	view.Status = shallow(view.GetStatus())
	if !observed.IsZero() {
		view.Status.ObserveTime = timestamppb.New(observed)
	}
	if stale != nil {
		view.Status.Conditions = append([]*pb.Condition{stale}, view.GetStatus().GetConditions()...)
	}
	return view
}

func condition(kind pb.Condition_Type, e *problem.Error) *pb.Condition {
	return &pb.Condition{Type: kind, Reason: string(e.Reason), Message: e.Message}
}

// shallow returns a copy of a message that shares its fields' values. A sync makes several
// for each pool, and through protoreflect they were a third of its work.
func shallow[T any, M interface {
	*T
	proto.Message
}](m M) M {
	out := M(new(T))
	if m == nil {
		return out
	}
	from, to := reflect.ValueOf(m).Elem(), reflect.ValueOf(out).Elem()
	for i := range to.NumField() {
		// The others are the runtime's own.
		if field := to.Field(i); field.CanSet() {
			field.Set(from.Field(i))
		}
	}
	return out
}
