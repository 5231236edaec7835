package server

import (
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

func TestAChangeIsEncodedOnceAndNeverSentForAnother(t *testing.T) {
	codec := newFanoutCodec()
	encode := func(change *pb.WatchNodePoolsResponse) *byte {
		wire, err := codec.Marshal(change)
		got := &pb.WatchNodePoolsResponse{}
		if err != nil || codec.Unmarshal(wire, got) != nil || !proto.Equal(got, change) {
			t.Fatalf("%v arrives as %v, with %v", change, got, err)
		}
		return &wire[0].ReadOnlyData()[0]
	}
	first := &pb.WatchNodePoolsResponse{Type: pb.WatchNodePoolsResponse_CHANGED, ResumeToken: "1"}
	if once, again := encode(first), encode(first); once != again {
		t.Error("the second watcher had the change encoded again")
	}
	encode(&pb.WatchNodePoolsResponse{Type: pb.WatchNodePoolsResponse_CHANGED, ResumeToken: "2"})
	encode(first)
}
