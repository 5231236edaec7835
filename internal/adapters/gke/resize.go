package gke

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// The memos of a resize's step.
const (
	// memoZoneOperation holds the Compute operation in flight, and memoLastWrite
	// the last one that ended.
	memoZoneOperation adapters.Memo[string] = "zoneOperation"
	memoLastWrite     adapters.Memo[string] = "lastWrite"
)

// memoRetried holds the operation that tried a zone's failed launches again.
func memoRetried(zone string) adapters.Memo[string] { return adapters.Memo[string]("retried/" + zone) }

// resize advances a step towards the count. It goes by the pool as it is now, not
// as it was when the steps were planned. A step with no fields resizes one zone at
// most. The last has size.desired, and goes on until the total is met.
func (a *Adapter) resize(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	if run.Live == nil {
		_, err := a.Get(ctx, run.Ref)
		return working, err
	}
	inZone, lastWrite := a.trackInZone(run, memoZoneOperation.ForStep(run)), memoLastWrite.ForStep(run)
	sent, err := inZone.Follow(ctx)
	if err = cmp.Or(err, sent.Err()); err != nil || sent.Running {
		return working, err
	}
	if sent.Ended {
		inZone.ID.Clear(run)
		lastWrite.Set(run, sent.Record)
		// The next call has a pool that was read after the operation's end.
		return working, nil
	}
	s := sizingOf(&run.Change)
	moves := s.moves()
	switch {
	case lastWrite.Has(run) && (len(moves) == 0 || len(run.Step.GetFields()) == 0):
		return done, nil
	case adapters.OwnID(run).Has(run) || s.byGKE:
		return a.resizeByGKE(ctx, run, s)
	case run.Live.Phase != adapters.Settled:
		return working, nil
	case len(moves) > 0:
		return working, inZone.Begin(a.resizeGroup(ctx, run, moves[0]))
	}
	// A group retries its failed launches by itself. Sending its size again asks it
	// to, and unlike recreating them cannot end a VM that has just come up.
	for _, z := range s.stuck(&run.Change) {
		if !memoRetried(z.Zone).Has(run) {
			op, err := a.resizeGroup(ctx, run, z)
			memoRetried(z.Zone).Set(run, op)
			return working, inZone.Begin(op, err)
		}
	}
	return done, nil
}

func (a *Adapter) resizeByGKE(ctx context.Context, run *adapters.Run, s sizing) (adapters.Progress, error) {
	// A lower maximum makes the total differ from the count that Want has.
	sized := *run
	sized.Want, sized.Step = proto.CloneOf(run.Want), &pb.Step{Action: actionSetSize, Fields: editSize.paths()}
	sized.Want.Spec.Size.Desired = &s.total

	resize := a.track(run, actionSetSize)
	if sent, err := resize.Follow(ctx); err != nil {
		return working, err
	} else if sent.Begun() {
		return a.progressOf(ctx, &sized, editSize, sent)
	}
	op, err := a.latestOperation(ctx, run.Live.NativeID)
	if err != nil {
		return working, err
	}
	made := len(s.moves()) == 0
	switch {
	case made && running(op) && op.GetOperationType() == containerpb.Operation_SET_NODE_POOL_SIZE:
		// The reply was lost.
		resize.Adopt(op.GetName())
		return a.progressOf(ctx, &sized, editSize, statusOf(op, actionSetSize))
	case running(op), run.Live.Phase != adapters.Settled:
		return working, nil
	case made && len(s.stuck(&run.Change)) == 0:
		return done, nil
	}
	if raw, err := a.unchanged(ctx, run.Live); raw == nil {
		return working, err
	}
	return working, resize.Begin(a.setSize(ctx, run.Live, s.to[0].Target))
}

func (a *Adapter) setSize(ctx context.Context, pool *adapters.Pool, perZone int32) (string, error) {
	req := post(actionSetSize, a.poolName(pool.NativeID)+":setSize", object{"nodeCount": perZone})
	req.Count = new(perZone * zoneCount(pool.Spec))
	return a.begin(ctx, req)
}

func (a *Adapter) resizeGroup(ctx context.Context, run *adapters.Run, z zoneSize) (operation string, err error) {
	if z.Group == "" {
		return "", adapters.Errorf(adapters.Refused, "the node pool has no single instance group in %s to resize; if a blue-green upgrade has stopped, roll the pool to finish it", z.Zone)
	}
	req := post(actionResizeGroup, z.Group+"/resize", nil)
	req.query = url.Values{"size": {strconv.Itoa(int(z.Target))}}
	req.Count = new(run.Live.Target() + z.Target - sum(inZones(notesOf(run.Live).Zones, []string{z.Zone}, 0)))
	// The same write has the same token, until one has been seen to end.
	token := fmt.Sprint(run.Key, " ", z.Group, " ", z.Target, " ", memoLastWrite.ForStep(run).Get(run))
	return a.beginInZone(ctx, req, token)
}
