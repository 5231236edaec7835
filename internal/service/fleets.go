package service

import (
	"context"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/controllers/fleets"
	"github.com/nodepoold/nodepoold/internal/filter"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

// Fleets implements nodepool.v1.FleetService.
type Fleets struct {
	pb.UnimplementedFleetServiceServer
	Service *Service
}

func checkFleetName(name string) error {
	if !isName(name, fleetPattern) {
		return problem.Field(problem.InvalidSpec, "name", "write it as fleets/{fleet}, with lower-case letters, digits and hyphens in the ID")
	}
	return nil
}

// CreateFleet implements the RPC.
func (f *Fleets) CreateFleet(ctx context.Context, req *pb.CreateFleetRequest) (*longrunningpb.Operation, error) {
	return f.do(ctx, req, fleets.Create{ID: req.GetFleetId(), Spec: req.GetFleet()})
}

// UpdateFleet implements the RPC.
func (f *Fleets) UpdateFleet(ctx context.Context, req *pb.UpdateFleetRequest) (*longrunningpb.Operation, error) {
	if err := checkFleetName(req.GetFleet().GetName()); err != nil {
		return nil, err
	}
	return f.do(ctx, req, fleets.Update{Spec: req.GetFleet(), Mask: req.GetUpdateMask(), Etag: req.GetEtag(), AllowMissing: req.GetAllowMissing()})
}

// DeleteFleet implements the RPC.
func (f *Fleets) DeleteFleet(ctx context.Context, req *pb.DeleteFleetRequest) (*longrunningpb.Operation, error) {
	if err := checkFleetName(req.GetName()); err != nil {
		return nil, err
	}
	return f.do(ctx, req, fleets.Delete{Name: req.GetName(), Etag: req.GetEtag()})
}

// fleetRequest is a change to a fleet.
type fleetRequest interface {
	changeRequest
	GetTimeout() *durationpb.Duration
	GetAllowDisruption() bool
}

func (f *Fleets) do(ctx context.Context, req fleetRequest, command fleets.Command) (*longrunningpb.Operation, error) {
	opts := pools.Options{Timeout: req.GetTimeout().AsDuration(), Consent: pools.Consent{Disruption: req.GetAllowDisruption()}}
	if err := identify(&opts, req); err != nil {
		return nil, err
	}
	op, err := f.Service.Fleets.Do(ctx, access.From(ctx), command, opts)
	if err != nil {
		return nil, err
	}
	return toOperation(op)
}

// PlanFleet implements the RPC.
func (f *Fleets) PlanFleet(ctx context.Context, req *pb.PlanFleetRequest) (*pb.FleetPlan, error) {
	if err := checkFleetName(req.GetFleet().GetName()); err != nil {
		return nil, err
	}
	return f.Service.Fleets.Explain(ctx, access.From(ctx), fleets.Update{Spec: req.GetFleet(), Mask: orWholeSpec(req.GetUpdateMask()), AllowMissing: true})
}

// GetFleet implements the RPC.
func (f *Fleets) GetFleet(ctx context.Context, req *pb.GetFleetRequest) (*pb.Fleet, error) {
	if err := checkFleetName(req.GetName()); err != nil {
		return nil, err
	}
	record, _ := f.Service.Inventory.Fleet(req.GetName())
	if record == nil || !fleets.Visible(access.From(ctx), record) {
		return nil, notFound(req.GetName())
	}
	return fleets.View(record), nil
}

// matching returns the fleets that the caller may see and that match, and a channel that
// is closed once they may have changed.
func (f *Fleets) matching(ctx context.Context, match func(*pb.Fleet) bool) (found []*pb.Fleet, changed <-chan struct{}) {
	all, changed := f.Service.Inventory.Fleets()
	for _, fleet := range all {
		if view := fleets.View(fleet.Record); fleets.Visible(access.From(ctx), fleet.Record) && match(view) {
			found = append(found, view)
		}
	}
	return found, changed
}

// ListFleets implements the RPC.
func (f *Fleets) ListFleets(ctx context.Context, req *pb.ListFleetsRequest) (*pb.ListFleetsResponse, error) {
	match, err := filter.Compile[*pb.Fleet](req.GetFilter())
	if err != nil {
		return nil, err
	}
	key, err := filter.Order[*pb.Fleet](req.GetOrderBy(), f.Service.Clusters().Config.GetExchangeRates())
	if err != nil {
		return nil, err
	}
	p, err := parsePage(req, "fleets", req.GetFilter(), req.GetOrderBy())
	if err != nil {
		return nil, err
	}
	found, _ := f.matching(ctx, match)
	all := make([]keyed[*pb.Fleet], len(found))
	for i, fleet := range found {
		all[i] = keyed[*pb.Fleet]{key(fleet), fleet}
	}
	reply := &pb.ListFleetsResponse{TotalSize: new(int32(len(found)))}
	reply.Fleets, reply.NextPageToken = inOrder(p, all)
	return reply, nil
}

// WatchFleets implements the RPC.
func (f *Fleets) WatchFleets(req *pb.WatchFleetsRequest, stream grpc.ServerStreamingServer[pb.WatchFleetsResponse]) error {
	if req.GetName() != "" {
		if err := checkFleetName(req.GetName()); err != nil {
			return err
		}
	}
	match, err := filter.Compile[*pb.Fleet](req.GetFilter())
	if err != nil {
		return err
	}
	heartbeat := time.NewTicker(inventory.Heartbeat)
	defer heartbeat.Stop()
	ctx, sent, beats := stream.Context(), map[string]*pb.Fleet{}, true
	for kind := pb.WatchFleetsResponse_SNAPSHOT; ; kind = pb.WatchFleetsResponse_CHANGED {
		found, changed := f.matching(ctx, func(fleet *pb.Fleet) bool {
			return (req.GetName() == "" || fleet.GetName() == req.GetName()) && match(fleet)
		})
		events := fleetEvents(sent, found, kind)
		if beats {
			events = append(events, &pb.WatchFleetsResponse{Type: pb.WatchFleetsResponse_CURRENT})
		}
		for _, event := range events {
			if err := stream.Send(event); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
			beats = false
		case <-heartbeat.C:
			beats = true
		}
	}
}

// fleetEvents returns what brings a watcher from the fleets that it was sent to those
// found, and notes them as sent.
func fleetEvents(sent map[string]*pb.Fleet, found []*pb.Fleet, kind pb.WatchFleetsResponse_Type) (events []*pb.WatchFleetsResponse) {
	gone := maps.Clone(sent)
	for _, fleet := range found {
		if delete(gone, fleet.GetName()); !proto.Equal(sent[fleet.GetName()], fleet) {
			sent[fleet.GetName()], events = fleet, append(events, &pb.WatchFleetsResponse{Type: kind, Fleet: fleet})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(gone)) {
		delete(sent, name)
		events = append(events, &pb.WatchFleetsResponse{Type: pb.WatchFleetsResponse_REMOVED, Fleet: gone[name]})
	}
	return events
}
