package tke

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// maxLooks is how often a step looks for a write that TKE accepted before it
// concludes that TKE dropped it: two minutes at the default poll interval.
const maxLooks = 30

// goalMemo is the key in Run.Memo of what a change keeps in view; see goalOf.
const goalMemo = "goal"

var (
	working = adapters.Progress{State: adapters.Working}
	done    = adapters.Progress{State: adapters.Done}
)

// Apply implements adapters.Adapter. No TKE call takes an idempotency token, so
// each step first looks whether its write has been made.
func (a *Adapter) Apply(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	switch action := run.Step.GetAction(); {
	case action == createPool:
		return a.create(ctx, run)
	case action == deletePool:
		return a.delete(ctx, run)
	case run.Live == nil && run.Kind == adapters.Create:
		return working, lookAgain(run, "the pool")
	case run.Live == nil || run.Live.Phase == adapters.Deleting:
		return working, adapters.Errorf(adapters.Refused, "the node pool is being deleted")
	case run.Live.Phase != adapters.Settled:
		return working, nil
	}
	goal, err := goalOf(run)
	switch {
	case goal == nil:
		return working, err
	case run.Step.GetAction() == deleteNode:
		return a.removeNode(ctx, run)
	}
	return a.modify(ctx, run, goal)
}

// goalOf returns the spec that a step works toward.
//
// Two changes pass through a state that hides where they lead: a new way to buy
// spot reads as on-demand half way, and a node's replacement lowers the count.
// For these the first call only notes the goal and returns nil, so that the
// note is stored before anything is written.
func goalOf(run *adapters.Run) (*pb.NodePool, error) {
	var goal, note *pb.NodePool
	switch {
	case run.Kind == adapters.RemoveNode && run.Replace:
		goal, note = proto.CloneOf(run.Live.Spec), &pb.NodePool{Size: run.Live.Spec.GetSize()}
	case run.Kind == adapters.RemoveNode:
		return run.Live.Spec, nil
	case run.Kind == adapters.Update && (run.Memo[goalMemo] != "" || len(run.Changed(purchaseFields...)) > 0):
		goal, note = proto.CloneOf(run.Want.GetSpec()), &pb.NodePool{Allocation: run.Want.GetSpec().GetAllocation()}
	default:
		return run.Want.GetSpec(), nil
	}
	if run.Memo[goalMemo] == "" {
		text, err := protojson.Marshal(note)
		run.Memo[goalMemo] = string(text)
		return nil, err
	}
	if err := protojson.Unmarshal([]byte(run.Memo[goalMemo]), note); err != nil {
		return nil, fmt.Errorf("read the change's memo: %w", err)
	}
	if run.Kind == adapters.RemoveNode {
		goal.Size = note.GetSize()
	} else {
		goal.Allocation = note.GetAllocation()
	}
	return goal, nil
}

// The memo holds, under a step's key, how often it has looked since TKE
// accepted its write.

func markSent(run *adapters.Run) { run.Memo[run.Key] = "0" }

func wasSent(run *adapters.Run) bool { return run.Memo[run.Key] != "" }

// lookAgain counts a look that did not find what TKE accepted, and fails after too many.
func lookAgain(run *adapters.Run, what string) error {
	looks, _ := strconv.Atoi(run.Memo[run.Key]) // none yet is 0
	if looks >= maxLooks {
		return &adapters.Error{Class: adapters.Refused, Action: run.Step.GetAction(), Message: "TKE accepted the call, but does not show " + what}
	}
	run.Memo[run.Key] = strconv.Itoa(looks + 1)
	return nil
}

func (a *Adapter) create(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	switch live := run.Live; {
	case live == nil && wasSent(run):
		return working, lookAgain(run, "the pool")
	case live == nil:
	case live.Phase == adapters.Deleting:
		return working, adapters.Errorf(adapters.Refused, "node pool %s was deleted while it was being made", live.NativeID)
	case live.Phase == adapters.Settled:
		return adapters.Progress{State: adapters.Done, NativeID: live.NativeID}, nil
	default:
		return adapters.Progress{NativeID: live.NativeID}, nil
	}
	request, err := a.createRequest(&run.Change)
	if err != nil {
		return working, err
	}
	var out poolRef
	if err := a.client.call(ctx, tkeAPI, createPool, request, &out); err != nil {
		return working, err
	}
	markSent(run)
	return adapters.Progress{NativeID: out.NodePoolID}, nil
}

func (a *Adapter) delete(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	switch live := run.Live; {
	case live == nil:
		return done, nil
	case live.Phase != adapters.Settled || wasSent(run):
		return working, nil
	case live.Spec.GetDeletionProtection():
		return working, protectedError(live)
	}
	in := params{"ClusterId": a.cfg.GetClusterId(), "NodePoolIds": []string{run.Live.NativeID}, "KeepInstance": false}
	err := a.client.call(ctx, tkeAPI, deletePool, in, nil)
	if err == nil {
		markSent(run)
	} else if mayMeanGone(err) {
		if _, lookup := a.findPool(ctx, run.Live.Ref); adapters.ClassOf(lookup) == adapters.NotFound {
			return done, nil
		}
	}
	return working, err
}

func (a *Adapter) removeNode(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	nodes, err := a.Nodes(ctx, run.Live)
	if err != nil {
		return working, err
	}
	// The call takes no pool ID, so only a node that is in this list is named in it.
	id := run.Node.GetNativeId()
	i := slices.IndexFunc(nodes, func(n *pb.Node) bool { return n.GetNativeId() == id })
	switch {
	case i < 0:
		return done, nil
	case wasSent(run) && strings.HasSuffix(nodes[i].GetError(), "TERMINATION_FAILED"):
		return working, adapters.Errorf(adapters.Refused, "node %s could not be terminated: %s", id, nodes[i].GetError())
	case wasSent(run) || nodes[i].GetState() == pb.Node_DELETING:
		return working, nil
	}
	in := params{
		"ClusterId": a.cfg.GetClusterId(), "InstanceIds": []string{id}, "InstanceDeleteMode": "terminate",
		"ForceDelete": nodes[i].GetState() != pb.Node_READY,
	}
	var out struct {
		Failed   []string `json:"FailedInstanceIds"`
		NotFound []string `json:"NotFoundInstanceIds"`
	}
	if err := a.client.call(ctx, tkeAPI, deleteNode, in, &out); err != nil {
		return working, err
	}
	switch {
	case len(out.Failed) > 0:
		return working, &adapters.Error{Class: adapters.Refused, Action: deleteNode, Message: "TKE could not terminate " + id + "; it may be protected, or paid by the month"}
	case len(out.NotFound) > 0:
		return working, &adapters.Error{Class: adapters.Busy, Action: deleteNode, Message: id + " has not joined the cluster yet"}
	}
	markSent(run)
	return working, nil
}
