package tke

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// write is one call that sets absolute values.
type write struct {
	// shown says that the pool already has them.
	shown bool
	send  func(context.Context) error
}

// modify advances a step that changes a settled pool toward goal.
func (a *Adapter) modify(ctx context.Context, run *adapters.Run, goal *pb.NodePool) (adapters.Progress, error) {
	w, err := a.writeOf(ctx, run, goal)
	switch {
	case err != nil:
		return working, err
	case w.shown:
		return done, nil
	case wasSent(run):
		err := lookAgain(run, "the new "+strings.Join(run.Step.GetFields(), ", "))
		if err != nil && run.Step.GetAction() == modifyCount {
			// An autoscaler has moved the count since.
			return done, nil
		}
		return working, err
	}
	if err := w.send(ctx); err != nil {
		return working, err
	}
	markSent(run)
	return working, nil
}

func (a *Adapter) writeOf(ctx context.Context, run *adapters.Run, goal *pb.NodePool) (write, error) {
	switch action := run.Step.GetAction(); {
	case run.Step.GetPurpose() == toNoteCap:
		return a.capWrite(ctx, run, goal)
	case action == modifyPool:
		return a.poolWrite(run, goal), nil
	case action == modifyTypes:
		return a.typesWrite(run, goal), nil
	case action == modifyCount:
		return a.countWrite(run, goal), nil
	case action == modifyGroup:
		return a.groupWrite(run, goal), nil
	case action == modifyLaunch:
		return a.launchWrite(run, goal), nil
	}
	return write{}, fmt.Errorf("the TKE adapter has no step %q", run.Step.GetAction())
}

func (a *Adapter) poolWrite(run *adapters.Run, goal *pb.NodePool) write {
	live, carried := run.Live.Spec, run.Step.GetFields()
	switch now, size := live.GetSize(), goal.GetSize(); run.Step.GetPurpose() {
	case toWiden:
		goal = &pb.NodePool{Size: &pb.Size{Min: new(min(now.GetMin(), size.GetMin())), Max: new(max(now.GetMax(), size.GetMax()))}}
	case toLowerMin:
		goal = proto.CloneOf(goal)
		goal.Size.Min = new(max(size.GetMin()-1, 0))
	}
	return write{
		shown: len(differing(live, goal, carried)) == 0,
		send: func(ctx context.Context) error {
			request := poolChanges(goal, carried)
			request.poolRef = a.poolRef(run.Live.NativeID)
			return a.client.call(ctx, tkeAPI, modifyPool, request, nil)
		},
	}
}

// capWrite adds or removes capAnnotation, and keeps the other annotations.
func (a *Adapter) capWrite(ctx context.Context, run *adapters.Run, goal *pb.NodePool) (write, error) {
	pool, err := a.findPool(ctx, run.Live.Ref)
	if err != nil {
		return write{}, err
	}
	wanted := hasDefaultCap(goal.GetAllocation())
	return write{
		shown: wanted == (valueOf(pool.Annotations, capAnnotation) != ""),
		send: func(ctx context.Context) error {
			request := modifyPoolRequest{poolRef: a.poolRef(pool.NodePoolID)}
			request.Annotations = slices.DeleteFunc(pool.Annotations, func(n nameValue) bool { return n.Name == capAnnotation })
			if wanted {
				price, err := defaultCap(run.Want, run.Catalog)
				if err != nil {
					return err
				}
				request.Annotations = append(request.Annotations, nameValue{capAnnotation, price})
			}
			return a.client.call(ctx, tkeAPI, modifyPool, request, nil)
		},
	}, nil
}

func (a *Adapter) typesWrite(run *adapters.Run, goal *pb.NodePool) write {
	types := goal.GetShape().GetMachineTypes()
	return write{
		shown: slices.Equal(run.Live.Spec.GetShape().GetMachineTypes(), types),
		send: func(ctx context.Context) error {
			in := params{"ClusterId": a.cfg.GetClusterId(), "NodePoolId": run.Live.NativeID, "InstanceTypes": types}
			return a.client.call(ctx, tkeAPI, modifyTypes, in, nil)
		},
	}
}

// countWrite also sends an unchanged count, to a group that had given up on it.
// If that call goes unanswered, a group that is trying again shows that it arrived.
func (a *Adapter) countWrite(run *adapters.Run, goal *pb.NodePool) write {
	count, tried := goal.GetSize().GetDesired(), run.Key+"/tried"
	again := run.Step.GetPurpose() == toRetry && !wasSent(run) && (run.Live.GaveUp || run.Memo[tried] == "")
	return write{
		shown: run.Live.Target() == count && !again,
		send: func(ctx context.Context) error {
			run.Memo[tried] = "true"
			in := params{"ClusterId": a.cfg.GetClusterId(), "NodePoolId": run.Live.NativeID, "DesiredCapacity": count}
			return a.client.call(ctx, tkeAPI, modifyCount, in, nil)
		},
	}
}

// groupWrite and launchWrite each carry a part of the allocation, which reads
// back whole only after both. So they compare requests, not fields.

func (a *Adapter) groupWrite(run *adapters.Run, goal *pb.NodePool) write {
	live, carried := run.Live.Spec, run.Step.GetFields()
	request := groupChanges(goal, carried)
	return write{
		shown: reflect.DeepEqual(request, groupChanges(live, carried)) && len(differing(live, goal, among(carried, "allocation.zones"))) == 0,
		send: func(ctx context.Context) error {
			v, err := a.wholeView(ctx, run.Live.Ref)
			if err != nil {
				return err
			}
			request.ID = v.group.ID
			if slices.Contains(carried, "tke.scalingGroupName") && request.Name == "" {
				request.Name = "tke-" + v.pool.NodePoolID
			}
			if len(among(carried, "allocation.zones", "allocation.zonePolicy")) > 0 {
				subnets, err := a.subnetsFor(goal.GetAllocation(), run.Catalog, v.group.SubnetIDs)
				if err != nil {
					return err
				}
				if !slices.Equal(subnets, v.group.SubnetIDs) {
					request.SubnetIDs = subnets
				}
			}
			return a.client.call(ctx, asAPI, modifyGroup, request, nil)
		},
	}
}

func (a *Adapter) launchWrite(run *adapters.Run, goal *pb.NodePool) write {
	request := launchChanges(goal, run.Step.GetFields())
	return write{
		shown: reflect.DeepEqual(request, launchChanges(run.Live.Spec, run.Step.GetFields())),
		send: func(ctx context.Context) error {
			v, err := a.wholeView(ctx, run.Live.Ref)
			if err != nil {
				return err
			}
			request.ID = v.launch.ID
			keepDisks(request.DataDisks, v.launch.DataDisks)
			if market := request.InstanceMarketOptions; market != nil && market.SpotOptions.MaxPrice == "" {
				market.SpotOptions.MaxPrice = valueOf(v.pool.Annotations, capAnnotation)
			}
			return a.client.call(ctx, asAPI, modifyLaunch, request, nil)
		},
	}
}

func (a *Adapter) wholeView(ctx context.Context, ref adapters.Ref) (*view, error) {
	v, err := a.view(ctx, ref)
	if err == nil && !v.whole() {
		return nil, v.lostPart()
	}
	return v, err
}
