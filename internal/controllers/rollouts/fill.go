package rollouts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/calendar"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// notNow says why no roll may start in a cluster for the time being.
type notNow string

func (n notNow) Error() string { return string(n) }

// errNothingToDo refuses a roll that would change nothing.
var errNothingToDo = errors.New("the pool needs no roll")

// fill starts the rolls of a wave. A pool that cannot start now is passed over for one that
// can, so a cluster whose window is closed holds up no other.
func (p *pass) fill(ctx context.Context) error {
	held, stillBusy := map[string]error{}, map[int]error{}
	var waiting error
	for _, c := range queue(p.spec()) {
		if p.full() || !p.running() {
			break
		}
		if _, asked := held[c.cluster]; !asked {
			held[c.cluster] = p.closed(c.cluster)
		}
		err := held[c.cluster]
		if err == nil {
			err = p.start(ctx, c)
		}
		_, later := errors.AsType[notNow](err)
		switch t := p.status().GetPools()[c.index]; {
		case err == nil:
		case errors.Is(err, errMoved) || ctx.Err() != nil:
			return cmp.Or(ctx.Err(), err)
		case errors.Is(err, errNothingToDo):
			t.State, t.Reason, t.Message, t.NodesTotal = upToDate, "", "", 0
		case later || passing(err):
			held[c.cluster], waiting = err, cmp.Or(waiting, err)
		case busy(err):
			stillBusy[c.index] = err
		case unsuited(err):
			mark(t, skipped, err)
		default:
			p.fail(t, err)
		}
	}
	// The next pass tells whether the wave that was being filled is through.
	if p.record.GetFilling() || !p.running() {
		p.record.Filling = false
		return nil
	}
	for i, err := range stillBusy {
		mark(p.status().GetPools()[i], skipped, err)
	}
	if waiting == nil {
		setState(p.record, pb.RolloutStatus_SUCCEEDED, "")
	} else if reason, ours := errors.AsType[notNow](waiting); ours {
		p.status().Detail = "waiting: " + string(reason)
	} else {
		p.status().Detail = "waiting: " + problem.From(waiting).Message
	}
	return nil
}

// full reports whether the wave that is being filled has room for no more.
func (p *pass) full() bool {
	if !p.record.GetFilling() {
		return false
	}
	waves := p.status().GetWaves()
	wave, proven := waves[len(waves)-1], tried(p.spec(), rolled)
	for _, t := range p.status().GetPools() {
		if t.GetState() == rolled && t.GetNodesTotal() > 0 && slices.Contains(wave.GetPools(), t.GetName()) {
			proven--
		}
	}
	size, _ := waveSize(p.spec(), proven)
	return len(wave.GetPools()) >= size
}

// closed returns why no roll may start in a cluster now, going by its config and its last
// sync, or nil.
func (p *pass) closed(name string) error {
	cluster, err := p.clusterSet().Of(name)
	if err != nil {
		return notNow(name + " is not in the config")
	}
	if window := cluster.Config.GetMaintenanceWindow(); window != nil {
		windows, err := calendar.Single("maintenanceWindow", cluster.Config.GetName(), window)
		if err != nil {
			return notNow(err.Error())
		}
		if index, opens := windows.At(time.Now()); index == calendar.None {
			return notNow(fmt.Sprintf("the maintenance window of %s opens at %s", name, opens.UTC().Format(time.RFC3339)))
		}
	}
	if p.inventory.Stale(name) != nil {
		return notNow("the cloud of " + name + " has not answered")
	}
	return nil
}

// crowded refuses a further roll in a cluster. It counts everyone's.
func (p *pass) crowded(ctx context.Context, r store.Reader, c candidate) error {
	running, err := r.RunningOperations(ctx)
	running = slices.DeleteFunc(running, func(op *state.Operation) bool {
		meta := op.GetMetadata()
		return meta.GetVerb() != pb.OperationMetadata_ROLL || clusters.ClusterName(meta.GetTarget()) != c.cluster || meta.GetTarget() == c.GetName()
	})
	if err == nil && len(running) >= perCluster(p.spec()) {
		return notNow(fmt.Sprintf("%s has as many rolls running as maxPerCluster allows", c.cluster))
	}
	return err
}

// start begins a pool's roll, and stores with it all that the pass has learned.
func (p *pass) start(ctx context.Context, c candidate) error {
	// Planning calls the cloud, so what would refuse the roll afterwards is also checked first.
	if err := p.crowded(ctx, p.store.Reader, c); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	var next *state.Rollout
	_, err := p.roll(ctx, p.record, c.index, pools.Options{Also: func(ctx context.Context, tx *store.Tx, op *state.Operation) error {
		// One that failed before is rolled even so, to be checked again.
		if changesNothing(op) && c.GetOperation() == "" {
			return errNothingToDo
		}
		if err := cmp.Or(p.closed(c.cluster), p.crowded(ctx, tx.Reader, c)); err != nil {
			return err
		}
		next = started(p.record, c.index, op)
		return p.put(ctx, tx, next)
	}})
	if err != nil && ctx.Err() != nil {
		return notNow("the cloud of " + c.cluster + " has not answered")
	}
	if err == nil {
		p.stored, p.record = next, proto.CloneOf(next)
	}
	return err
}

// started returns a copy of a record in which the target at an index has begun a roll.
func started(record *state.Rollout, i int, op *state.Operation) *state.Rollout {
	record = proto.CloneOf(record)
	spec := record.GetRollout()
	status := spec.GetStatus()
	if !record.GetFilling() {
		_, canary := waveSize(spec, tried(spec, rolled))
		record.Filling, status.Waves = true, append(status.Waves, &pb.RolloutStatus_Wave{Canary: canary, StartTime: op.GetMetadata().GetCreateTime()})
	}
	t, wave := status.GetPools()[i], status.GetWaves()[len(status.GetWaves())-1]
	t.State, t.Operation, t.Reason, t.Message = rolling, "operations/"+op.GetId(), "", ""
	t.NodesTotal, wave.Pools = t.GetNodesDone()+op.GetMetadata().GetNodesTotal(), append(wave.Pools, t.GetName())
	status.Detail = fmt.Sprintf("wave %d rolls", len(status.GetWaves()))
	return record
}
