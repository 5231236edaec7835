package operations

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/fields"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Schema 1 queued operations by provider, as jobs of another kind. Each such job
// converts its operation, and hands it to today's queue in the same transaction,
// so a replica of that release which still runs never sees the new format.

var schema1Queues = configpb.ProviderNames()

const (
	schema1Workers       = 16
	schema1FetchInterval = 2 * time.Second
)

type schema1Job job

func (schema1Job) Kind() string { return "operation" }

func (e *Engine) upgrade(ctx context.Context, j *river.Job[schema1Job]) error {
	return e.store.Update(ctx, func(tx *store.Tx) error {
		op, err := tx.Operation(ctx, j.Args.Operation)
		if err != nil || op == nil || op.Done() || op.GetFormat() != 0 {
			return err
		}
		pool, err := tx.Pool(ctx, op.GetMetadata().GetTarget())
		if err != nil {
			return err
		}
		if err := convert(op, pool); err != nil {
			return err
		}
		if pool.GetOperation() == op.GetId() {
			if err := tx.PutPool(ctx, pool); err != nil {
				return err
			}
		}
		op.Saves++
		return errors.Join(tx.PutOperation(ctx, op), tx.Enqueue(ctx, job(j.Args), queueName), store.Complete(ctx, tx, j))
	})
}

// convert rewrites a running operation of schema 1, and its record, in place. Its
// tasks were planned without today's rules, so the rest of it is planned again.
func convert(op *state.Operation, pool *state.Pool) error {
	old := &state.Schema1Operation{}
	if err := proto.Unmarshal(op.ProtoReflect().GetUnknown(), old); err != nil {
		return fmt.Errorf("read the tasks of operations/%s: %w", op.GetId(), err)
	}
	op.ProtoReflect().SetUnknown(nil)
	// It was accepted with every consent that its plan then needed.
	op.Format, op.Contract = format, &state.Contract{Unread: true, Consent: &state.Consent{Disruption: true, Replace: true}}
	meta := op.GetMetadata()
	for _, task := range old.GetTasks() {
		step := &state.Task_Step{Index: task.GetStep(), Last: task.GetLast()}
		switch task.GetKind() {
		case state.Schema1Task_SETTINGS:
			op.Tasks = append(op.Tasks, &state.Task{Step: step, Kind: &state.Task_Settings_{Settings: &state.Task_Settings{}}})
		case state.Schema1Task_ROLL:
			convertSurge(pool, task)
		case state.Schema1Task_REMOVE_NODE:
			if meta.GetVerb() == pb.OperationMetadata_DELETE_NODE {
				op.Contract.Request = &state.Contract_DeleteNode_{DeleteNode: &state.Contract_DeleteNode{Node: task.GetNodes()[0].GetNativeId(), Replace: task.GetReplace()}}
			}
		default:
		}
	}
	if pool == nil || len(old.GetTasks()) == 0 {
		if meta.GetVerb() == pb.OperationMetadata_DELETE {
			op.Contract.Request = &state.Contract_Delete_{Delete: &state.Contract_Delete{}}
		}
		return nil
	}
	switch meta.GetVerb() {
	case pb.OperationMetadata_RESIZE:
		op.Contract.Request, op.Contract.Count = &state.Contract_Resize_{Resize: &state.Contract_Resize{}}, pool.GetSpec().GetSize().Desired
	case pb.OperationMetadata_DELETE:
		op.Contract.Request = &state.Contract_Delete_{Delete: &state.Contract_Delete{}}
	case pb.OperationMetadata_ROLL:
		op.Contract.Request = &state.Contract_Roll_{Roll: &state.Contract_Roll{}}
	case pb.OperationMetadata_DELETE_NODE:
		if op.GetContract().GetDeleteNode() == nil {
			// The node is gone, and only the wait for its replacement is left.
			op.Contract.Request = &state.Contract_DeleteNode_{DeleteNode: &state.Contract_DeleteNode{Replace: true}}
		}
	default:
		op.Contract.Request = &state.Contract_Apply_{Apply: &state.Contract_Apply{Tidy: true}}
		convertCount(pool, meta)
	}
	keepRemoval(op, old.GetTasks())
	op.Tasks, op.OnlyWaiting = append(op.Tasks, &state.Task{Kind: &state.Task_Replan_{Replan: &state.Task_Replan{}}}), false
	return nil
}

// convertSurge records the counts that a roll had raised. Schema 1 kept the counts
// to end with in the task, and marked the spec's as pending.
func convertSurge(pool *state.Pool, roll *state.Schema1Task) {
	own, most := roll.GetSize(), max(pool.GetSpec().GetUpgrade().GetMaxSurge(), 1)
	surge := &state.Surge{Own: own.GetDesired()}
	if seen := pool.GetObservation().GetStatus().GetTargetNodes(); seen > own.GetDesired() && seen <= own.GetDesired()+most {
		most = seen - own.GetDesired()
	}
	for n := range most + 1 {
		surge.Targets = append(surge.Targets, own.GetDesired()+n)
	}
	if own.Max != nil && own.GetDesired()+most > own.GetMax() {
		surge.OwnMax, surge.RaisedMax = own.Max, own.GetDesired()+most
	}
	pool.Current.Surge = surge
	pool.Pending = slices.DeleteFunc(pool.GetPending(), func(c *pb.Change) bool { return fields.Within(c.GetField(), "size") })
}

// convertCount notes, on the pool that was replaced, a count that came with the change.
func convertCount(pool *state.Pool, meta *pb.OperationMetadata) {
	if slices.ContainsFunc(meta.GetChanges(), func(c *pb.Change) bool { return c.GetField() == "size.desired" }) {
		for _, native := range pool.InRole(pb.NativePool_PREDECESSOR) {
			native.SuccessorCount = pool.GetSpec().GetSize().Desired
		}
	}
}

// keepRemoval keeps the rest of a node's removal that has begun, since a new plan
// could not tell it from the pool's own counts. It drops all other steps that are left.
func keepRemoval(op *state.Operation, tasks []*state.Schema1Task) {
	meta, first := op.GetMetadata(), tasks[0]
	if first.GetKind() == state.Schema1Task_REMOVE_NODE && (len(op.GetMemo()) > 0 || meta.GetSteps()[first.GetStep()].GetState() == pb.Step_RUNNING) {
		for _, task := range tasks[:slices.IndexFunc(tasks, (*state.Schema1Task).GetLast)+1] {
			op.Tasks = append(op.Tasks, &state.Task{
				Generation: task.GetGeneration(), Step: &state.Task_Step{Index: task.GetStep(), Last: task.GetLast(), Sent: task == first},
				Kind: &state.Task_RemoveNode_{RemoveNode: &state.Task_RemoveNode{Node: task.GetNodes()[0], Replace: task.GetReplace()}},
			})
		}
		op.Contract.Ended = map[string]bool{first.GetNodes()[0].GetNativeId(): true}
		meta.Steps = meta.GetSteps()[:op.GetTasks()[len(op.GetTasks())-1].GetStep().GetIndex()+1]
		return
	}
	op.Memo = nil
	for i := len(meta.GetSteps()) - 1; i >= 0 && meta.GetSteps()[i].GetState() != pb.Step_DONE; i-- {
		// A step that was begun keeps its place, so that no other gets its idempotency key.
		if meta.GetSteps()[i].GetState() != pb.Step_PENDING {
			meta.Steps[i].State = pb.Step_DONE
			break
		}
		meta.Steps = meta.GetSteps()[:i]
	}
}
