package service

import (
	"cmp"
	"context"
	"strings"

	"github.com/google/uuid"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/controllers/rollouts"
	"github.com/nodepoold/nodepoold/internal/filter"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
	"github.com/nodepoold/nodepoold/internal/store"
)

// rolloutBatch is how many rollouts a list reads at a time.
const rolloutBatch = 32

// Rollouts implements nodepool.v1.RolloutService.
type Rollouts struct {
	pb.UnimplementedRolloutServiceServer
	Service *Service
}

func checkRolloutName(name string) error {
	id, ok := strings.CutPrefix(name, store.RolloutPrefix)
	if !ok {
		return problem.Field(problem.InvalidSpec, "name", "write it as rollouts/{id}")
	}
	if uuid.Validate(id) != nil {
		return notFound(name)
	}
	return nil
}

// CreateRollout implements the RPC.
func (r *Rollouts) CreateRollout(ctx context.Context, req *pb.CreateRolloutRequest) (*pb.Rollout, error) {
	opts := pools.Options{Consent: pools.Consent{Disruption: req.GetAllowDisruption(), SettingsLoss: req.GetAllowSettingsLoss()}}
	if err := identify(&opts, req); err != nil {
		return nil, err
	}
	return r.Service.Rollouts.Create(ctx, access.From(ctx), req.GetRollout(), opts)
}

// PauseRollout implements the RPC.
func (r *Rollouts) PauseRollout(ctx context.Context, req *pb.PauseRolloutRequest) (*pb.Rollout, error) {
	return r.steer(ctx, req, pb.OperationMetadata_PAUSE)
}

// ResumeRollout implements the RPC.
func (r *Rollouts) ResumeRollout(ctx context.Context, req *pb.ResumeRolloutRequest) (*pb.Rollout, error) {
	return r.steer(ctx, req, pb.OperationMetadata_RESUME)
}

// CancelRollout implements the RPC.
func (r *Rollouts) CancelRollout(ctx context.Context, req *pb.CancelRolloutRequest) (*pb.Rollout, error) {
	return r.steer(ctx, req, pb.OperationMetadata_CANCEL)
}

func (r *Rollouts) steer(ctx context.Context, req namedRequest, verb pb.OperationMetadata_Verb) (*pb.Rollout, error) {
	var opts pools.Options
	if err := cmp.Or(checkRolloutName(req.GetName()), identify(&opts, req)); err != nil {
		return nil, err
	}
	return r.Service.Rollouts.Steer(ctx, access.From(ctx), rollouts.Steering{Name: req.GetName(), Etag: req.GetEtag(), Verb: verb}, opts)
}

// GetRollout implements the RPC.
func (r *Rollouts) GetRollout(ctx context.Context, req *pb.GetRolloutRequest) (*pb.Rollout, error) {
	if err := checkRolloutName(req.GetName()); err != nil {
		return nil, err
	}
	return r.Service.Rollouts.Get(ctx, access.From(ctx), req.GetName())
}

// ListRollouts implements the RPC.
func (r *Rollouts) ListRollouts(ctx context.Context, req *pb.ListRolloutsRequest) (*pb.ListRolloutsResponse, error) {
	match, err := filter.Compile[*pb.Rollout](req.GetFilter())
	if err != nil {
		return nil, err
	}
	p, err := parsePage(req, "rollouts", req.GetFilter())
	if err != nil {
		return nil, err
	}
	if p.after != "" && checkRolloutName(p.after) != nil {
		return nil, errPageToken
	}
	var found []*pb.Rollout
	for below := p.after; len(found) <= p.size; {
		batch, err := r.Service.Store.Rollouts(ctx, below, rolloutBatch)
		if err != nil {
			return nil, err
		}
		for _, record := range batch {
			view := rollouts.Summary(record)
			if below = view.GetName(); rollouts.Visible(access.From(ctx), record) && match(view) {
				view.Status.Pools, view.Status.Waves, found = nil, nil, append(found, view)
			}
		}
		if len(batch) < rolloutBatch {
			break
		}
	}
	reply := &pb.ListRolloutsResponse{}
	reply.Rollouts, reply.NextPageToken = trim(p, found, (*pb.Rollout).GetName)
	return reply, nil
}
