package server

import (
	"context"
	"slices"

	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/fields"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

const gpuCountPath = "shape.gpu.count"

// checkGPUCount refuses a count of 0 that came over gRPC, whose clients do not
// encode a zero. It shows only as a gpu with nothing in it, or as a mask that names
// the count. A pool that already has such a gpu may be sent back as it was read.
// JSON keeps its zeros, so REST's decoder has judged them already.
func (s *Server) checkGPUCount(ctx context.Context, req proto.Message) error {
	withPool, ok := req.(interface{ GetNodePool() *pb.NodePool })
	if !ok {
		return nil
	}
	name, gpu := withPool.GetNodePool().GetName(), withPool.GetNodePool().GetShape().GetGpu()
	if gpu == nil || gpu.GetCount() != 0 || (gpu.GetModel() != "" && !masks(req, gpuCountPath)) {
		return nil
	}
	if p, ok := peer.FromContext(ctx); ok && p.Addr.Network() == gatewayNetwork {
		return nil
	}
	if access.From(ctx).Sees(clusters.ClusterName(name)) {
		if stored := s.service.Inventory.Record(name); proto.Equal(stored.GetSpec().GetShape().GetGpu(), gpu) {
			return nil
		}
	}
	return problem.Field(problem.InvalidSpec, gpuCountPath, "%v", fields.ErrNoGPUs)
}

func masks(req proto.Message, path string) bool {
	masked, ok := req.(interface {
		GetUpdateMask() *fieldmaskpb.FieldMask
	})
	return ok && slices.Contains(masked.GetUpdateMask().GetPaths(), path)
}
