package gke

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// The keys of a resize's memo, after the step's own.
const (
	// memoZoneOperation holds the Compute operation in flight, and memoLastWrite
	// the last one that ended.
	memoZoneOperation = "/zoneOperation"
	memoLastWrite     = "/lastWrite"
)

// memoRetried starts the key of a zone whose failed launches have been tried again.
const memoRetried = "retried/"

// resize advances a step towards the count. It goes by the pool as it is now, not
// as it was when the steps were planned. A step with no fields resizes one zone at
// most. The last has size.desired, and goes on until the total is met.
func (a *Adapter) resize(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	if run.Live == nil {
		_, err := a.Get(ctx, run.Ref)
		return working, err
	}
	if op := run.Memo[run.Key+memoZoneOperation]; op != "" {
		if ended, err := a.zoneOperationDone(ctx, op, run.Step.GetAction()); err != nil || !ended {
			return working, err
		}
		run.Memo[run.Key+memoZoneOperation], run.Memo[run.Key+memoLastWrite] = "", op
		// The next call has a pool that was read after the operation's end.
		return working, nil
	}
	s := sizingOf(&run.Change)
	moves := s.moves()
	switch wrote := run.Memo[run.Key+memoLastWrite] != ""; {
	case wrote && (len(moves) == 0 || len(run.Step.GetFields()) == 0):
		return done, nil
	case run.Memo[run.Key] != "" || s.byGKE:
		return a.resizeByGKE(ctx, run, s)
	case run.Live.Phase != adapters.Settled:
		return working, nil
	case len(moves) > 0:
		return working, a.resizeGroup(ctx, run, moves[0])
	}
	// A group retries its failed launches by itself. Sending its size again asks it
	// to, and unlike recreating them cannot end a VM that has just come up.
	for _, z := range s.stuck(&run.Change) {
		if run.Memo[memoRetried+z.Zone] == "" {
			err := a.resizeGroup(ctx, run, z)
			run.Memo[memoRetried+z.Zone] = run.Memo[run.Key+memoZoneOperation]
			return working, err
		}
	}
	return done, nil
}

func (a *Adapter) resizeByGKE(ctx context.Context, run *adapters.Run, s sizing) (adapters.Progress, error) {
	// A lower maximum makes the total differ from the count that Want has.
	sized := *run
	sized.Want, sized.Step = proto.CloneOf(run.Want), &pb.Step{Action: actionSetSize, Fields: editSize.paths}
	sized.Want.Spec.Size.Desired = &s.total

	op, err := a.operation(ctx, run.Memo[run.Key])
	if err != nil {
		return working, err
	}
	if op != nil {
		return a.follow(ctx, &sized, editSize, op)
	}
	if op, err = a.latestOperation(ctx, run.Live.NativeID); err != nil {
		return working, err
	}
	made := len(s.moves()) == 0
	switch {
	case made && running(op) && op.GetOperationType() == containerpb.Operation_SET_NODE_POOL_SIZE:
		// The reply was lost.
		run.Memo[run.Key] = op.GetName()
		return a.follow(ctx, &sized, editSize, op)
	case running(op), run.Live.Phase != adapters.Settled:
		return working, nil
	case made && len(s.stuck(&run.Change)) == 0:
		return done, nil
	}
	if raw, err := a.unchanged(ctx, run.Live); raw == nil {
		return working, err
	}
	run.Memo[run.Key], err = a.setSize(ctx, run.Live, s.to[0].Target)
	return working, err
}

func (a *Adapter) setSize(ctx context.Context, pool *adapters.Pool, perZone int32) (string, error) {
	req := post(actionSetSize, a.poolName(pool.NativeID)+":setSize", object{"nodeCount": perZone})
	req.Count = new(perZone * zoneCount(pool.Spec))
	return a.begin(ctx, req)
}

func (a *Adapter) resizeGroup(ctx context.Context, run *adapters.Run, z zoneSize) (err error) {
	if z.Group == "" {
		return adapters.Errorf(adapters.Refused, "the node pool has no single instance group in %s to resize; if a blue-green upgrade has stopped, roll the pool to finish it", z.Zone)
	}
	req := post(actionResizeGroup, z.Group+"/resize", nil)
	req.query = url.Values{"size": {strconv.Itoa(int(z.Target))}}
	req.Count = new(run.Live.Target() + z.Target - sum(inZones(notesOf(run.Live).Zones, []string{z.Zone}, 0)))
	// The same write has the same token, until one has been seen to end.
	token := fmt.Sprint(run.Key, " ", z.Group, " ", z.Target, " ", run.Memo[run.Key+memoLastWrite])
	run.Memo[run.Key+memoZoneOperation], err = a.beginInZone(ctx, req, token)
	return err
}
