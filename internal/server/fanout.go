package server

import (
	"sync/atomic"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// fanoutCodec is gRPC's protobuf codec, except that it encodes a change only
// once for all the watchers that get it. That is safe because they are all sent
// the same message, which is never modified.
//
// gRPC has no stable API for that. Its PreparedMsg is experimental, and is encoded
// for one stream, whose client may have asked for a compressor that others lack.
type fanoutCodec struct {
	encoding.CodecV2
	latest atomic.Pointer[encodedChange]
}

type encodedChange struct {
	change *pb.WatchNodePoolsResponse
	wire   mem.SliceBuffer
}

func newFanoutCodec() *fanoutCodec {
	return &fanoutCodec{CodecV2: encoding.GetCodecV2(grpcproto.Name)}
}

func (c *fanoutCodec) Marshal(v any) (mem.BufferSlice, error) {
	change, _ := v.(*pb.WatchNodePoolsResponse)
	if change.GetType() != pb.WatchNodePoolsResponse_CHANGED {
		return c.CodecV2.Marshal(v)
	}
	latest := c.latest.Load()
	if latest == nil || latest.change != change {
		wire, err := proto.Marshal(change)
		if err != nil {
			return nil, err
		}
		latest = &encodedChange{change, wire}
		c.latest.Store(latest)
	}
	return mem.BufferSlice{latest.wire}, nil
}
