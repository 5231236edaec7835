package proof

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/store/pgtest"
)

var oddTexts = []string{
	"$(echo x)", "`echo x`", "a;b", "a'b", `a"b`, "a b", "a\nb", "a\x00b", "a,b=c", "../b", "a/../b", "a%2Fb", "a?b#c", "a&b=c", "{{.JoinToken}}", "-a", "\u202eb",
}

// TestOddTextStaysText sends shell, path and query syntax in each free field.
func TestOddTextStaysText(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).Database()
	all := adaptertest.Start(t, "", adaptertest.Options{Config: unhurried, Daemon: func(o *daemon.Options) { o.DatabaseURL = url }})
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) {
			h := all.On(t, provider)
			h.Create(poolID, small)
			h.Emulator.ClearCalls()
			for _, text := range oddTexts {
				for _, req := range namesWith(h, text) {
					if _, err := h.Send(req); status.Code(err) != codes.InvalidArgument && status.Code(err) != codes.NotFound {
						t.Errorf("%v: got %v, want a refusal", req, err)
					}
				}
			}
			equal(t, "writes", h.WriteActions(), nil)
			oddTagsAndRequestIDs(h)
		})
	}
}

// namesWith returns requests with a text where only a plain name may be.
func namesWith(h *adaptertest.Harness, text string) []proto.Message {
	creating := func(edit func(*pb.CreateNodePoolRequest, *pb.NodePool)) proto.Message {
		req := h.CreateRequest("b", small)
		edit(req, req.GetNodePool())
		return req
	}
	with := func(part *pb.NodePool) proto.Message {
		return creating(func(_ *pb.CreateNodePoolRequest, spec *pb.NodePool) { proto.Merge(spec, part) })
	}
	return []proto.Message{
		creating(func(req *pb.CreateNodePoolRequest, _ *pb.NodePool) { req.NodePoolId = text }),
		creating(func(req *pb.CreateNodePoolRequest, _ *pb.NodePool) { req.Parent += text }),
		with(&pb.NodePool{Labels: map[string]string{text: "v"}}),
		with(&pb.NodePool{Labels: map[string]string{"k": text}}),
		with(&pb.NodePool{Taints: []*pb.Taint{{Key: text, Effect: pb.Taint_NO_SCHEDULE}}}),
		with(&pb.NodePool{Taints: []*pb.Taint{{Key: "k", Value: text, Effect: pb.Taint_NO_SCHEDULE}}}),
		with(&pb.NodePool{Image: &pb.ImageSelector{Selector: &pb.ImageSelector_Id{Id: text}}}),
		with(&pb.NodePool{Shape: &pb.Shape{MachineTypes: []string{text}}}),
		with(&pb.NodePool{Allocation: &pb.Allocation{Zones: []string{text}}}),
		&pb.DeleteNodePoolRequest{Name: h.Name(text)},
		&pb.DeleteNodePoolRequest{Name: h.Name(poolID) + "/" + text},
		&pb.DeleteNodeRequest{Name: h.Name(poolID), Node: text},
	}
}

// oddTagsAndRequestIDs wants any printable request ID to work, and each tag to be
// refused up front or to come back from the cloud as it was sent.
func oddTagsAndRequestIDs(h *adaptertest.Harness) {
	var taken []string
	for _, text := range oddTexts {
		same := &pb.ResizeNodePoolRequest{Name: h.Name(poolID), Desired: new(int32(3)), RequestId: h.Provider + text}
		if strings.ContainsFunc(text, unicode.IsControl) {
			_, err := h.Send(same)
			equal(h.T, "the answer to a request ID with a control character", status.Code(err), codes.InvalidArgument)
		} else {
			h.Do(same)
			equal(h.T, "retries of "+text, h.Begin(same).GetName(), h.Begin(same).GetName())
		}

		req := h.UpdateRequest(poolID, "tags")
		req.NodePool.Tags, req.AllowDisruption, req.ValidateOnly = map[string]string{"k": text}, true, true
		if _, err := h.Send(req); err == nil {
			taken = append(taken, text)
		} else if status.Code(err) != codes.InvalidArgument {
			h.T.Errorf("the tag %q: %v", text, err)
		}
	}
	// OCI has room for only nine.
	for texts := range slices.Chunk(taken, 9) {
		req := h.UpdateRequest(poolID, "tags")
		req.NodePool.Tags, req.AllowDisruption = map[string]string{}, true
		for i, text := range texts {
			req.NodePool.Tags[fmt.Sprint("k", i)] = text
		}
		h.Do(req)
		equal(h.T, "tags in the cloud", h.Live(poolID).GetTags(), req.GetNodePool().GetTags())
	}
}
