package plan

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const protectionPath = "deletionProtection"

func deleting() *state.Contract {
	return &state.Contract{Request: &state.Contract_Delete_{Delete: &state.Contract_Delete{}}}
}

// Delete plans the end of a pool, and of all else in the cloud that has its marker.
func (s *Planner) Delete(sub Subject) (*Plan, error) {
	if err := checkSpecUnprotected(sub.Pool); err != nil {
		return nil, err
	}
	b := s.begin(sub, deleting())
	for _, native := range append(slices.Clone(b.pool.GetOthers()), b.pool.GetCurrent()) {
		if err := b.destroy(native); err != nil {
			return nil, err
		}
	}
	b.add(b.pool.GetCurrent(), &state.Task{Kind: &state.Task_Search_{Search: &state.Task_Search{}}})
	b.Sweeps = true
	return b.plan(pb.OperationMetadata_DELETE, b.pool.GetCurrent().GetResolution(), 0), nil
}

// CountUnseen adds to a delete's first plan the last known nodes of natives
// that have only just gone missing. The reads that missed them may be wrong,
// and the delete is sent in any case, so it could still terminate those nodes.
func (p *Plan) CountUnseen(sub Subject) {
	last := sub.Pool.GetObservation()
	for _, native := range sub.Pool.Natives() {
		current, generation := native == sub.Pool.GetCurrent(), native.GetGeneration()
		knownGone := sub.Taken[generation] || (current && last != nil && last.GetStatus() == nil)
		if sub.Live[generation] != nil || knownGone || native.GetNodes() == 0 {
			continue
		}
		if p.Removed += native.GetNodes(); current {
			p.Before = last.GetStatus().GetTargetNodes()
		}
		p.Warnings = append(p.Warnings, "the cloud did not show "+native.GetName()+", so its node count is the last that was seen")
	}
}

// DeleteUnread plans a delete while the cloud cannot be read. The numbers are the
// last that were seen, and the steps are planned once the cloud answers.
func DeleteUnread(pool *state.Pool) (*Plan, error) {
	if err := checkSpecUnprotected(pool); err != nil {
		return nil, err
	}
	b := new(Planner).begin(Subject{Pool: pool}, deleting())
	b.add(b.pool.GetCurrent(), &state.Task{Kind: &state.Task_Replan_{Replan: &state.Task_Replan{}}})
	b.contract.Unread, b.Sweeps = true, true
	for _, native := range pool.Natives() {
		b.Removed += native.GetNodes()
	}
	b.warn("the cloud did not answer, so the node counts are the last that were seen")
	p := b.plan(pb.OperationMetadata_DELETE, b.pool.GetCurrent().GetResolution(), 0)
	p.Before = pool.GetObservation().GetStatus().GetTargetNodes()
	return p, nil
}

func checkSpecUnprotected(pool *state.Pool) error {
	if pool.GetSpec().GetDeletionProtection() {
		return problem.Field(problem.DeletionProtected, protectionPath, "the pool is protected; set this to false first")
	}
	return nil
}

// ProtectedInCloud is the refusal to delete a pool that the cloud shows as protected.
func ProtectedInCloud(traits *adapters.Traits, pool *state.Pool, native *state.Native) error {
	if native == pool.GetCurrent() {
		return problem.Field(problem.DeletionProtected, protectionPath, "the pool is protected in the cloud; an update with repairDrift lifts that")
	}
	if traits.MarksProtection {
		how := "set this to true and then to false"
		if pool.GetSpec().GetDeletionProtection() {
			how = "set this to false"
		}
		return problem.Field(problem.DeletionProtected, protectionPath, "%s, which belongs to this pool, is protected; to lift that, %s, changing nothing else", native.GetName(), how)
	}
	return problem.Field(problem.DeletionProtected, protectionPath, "%s, which belongs to this pool, was protected in the cloud; lift that there", native.GetName())
}

// destroy drains and deletes a native, and drops it from the record.
func (b *builder) destroy(native *state.Native) (err error) {
	live := b.live(native)
	if live != nil && live.Spec.GetDeletionProtection() {
		// We may lift the protection of a native that never took over, if it got
		// that only from the spec. A native that was found after a restore is
		// different: it may have served, and someone may have protected it since.
		fromSpec := native.GetResolution().GetSpec().GetDeletionProtection() && (!native.GetFound() || b.pool.OwnDuplicate(native))
		// Our own duplicate has the protection that its create asked for, whatever the spec says now.
		fromSpec = fromSpec || (b.pool.OwnDuplicate(native) && slices.Contains(b.pool.GetProtectedCreates(), native.GetName()))
		if role := b.pool.Role(native); role == pb.NativePool_CURRENT || role == pb.NativePool_PREDECESSOR || !fromSpec {
			return ProtectedInCloud(b.Traits(), b.pool, native)
		}
		if live, err = b.setProtection(native, live, false); err != nil {
			return err
		}
	}
	// A read may wrongly miss the pool, so a caller's delete is sent to the cloud
	// even then.
	if live != nil || b.contract.GetDelete() != nil {
		if _, err := b.write(native, live, &state.Task{Kind: &state.Task_Delete_{Delete: &state.Task_Delete{}}}); err != nil {
			return err
		}
	}
	b.forget(native)
	return nil
}

func (b *builder) forget(native *state.Native) {
	b.add(native, &state.Task{Kind: &state.Task_Forget_{Forget: &state.Task_Forget{}}})
}

func (b *builder) setProtection(native *state.Native, live *adapters.Pool, on bool) (*adapters.Pool, error) {
	want := proto.CloneOf(live.Spec)
	want.DeletionProtection = on
	return b.update(native, live, &state.Task_Update{Changes: Diff(b.Traits(), live.Spec, want), DeletionProtection: &on})
}

// RemoveDuplicates plans the end of the pools that exist because we sent a create twice.
func (s *Planner) RemoveDuplicates(sub Subject) (*Plan, error) {
	b := s.begin(sub, &state.Contract{Request: &state.Contract_RemoveDuplicates_{RemoveDuplicates: &state.Contract_RemoveDuplicates{}}})
	if sub.Current() == nil {
		return nil, missing(sub.Pool)
	}
	for _, native := range keep(b.pool.GetOthers(), b.pool.OwnDuplicate) {
		if err := b.destroy(native); err != nil {
			return nil, err
		}
		native.RemovalTried = true
	}
	return b.plan(pb.OperationMetadata_UPDATE, b.pool.GetCurrent().GetResolution(), sub.Current().Target()), nil
}
