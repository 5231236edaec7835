package gke

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// table binds fields to GKE's NodePool. A field with no Step is fixed when the pool is
// created, or is not sent at all.
type table = adapters.Bindings[*poolRequest, *containerpb.NodePool, *edit]

var bindings = slices.Concat(machineBindings, capacityBindings, labelBindings, securityBindings, upgradeBindings)

const (
	inPlace   = pb.Change_NONE
	recreates = pb.Change_RECREATES_NODES
	replaces  = pb.Change_REPLACES_POOL
)

// readSpec returns a pool's resolved spec, given the total size of its instance groups.
func readSpec(pool *containerpb.NodePool, target int32) *pb.NodePool {
	spec := &pb.NodePool{Shape: &pb.Shape{}, Allocation: &pb.Allocation{}, Size: &pb.Size{Desired: &target}, BootDisk: &pb.BootDisk{}, Gke: &pb.GkeOptions{}}
	bindings.Read(pool, spec)
	return spec
}

// poolRequest is a NodePool that the bindings write to. It is JSON, so that a copy of
// a live pool keeps the settings that the SDK does not know.
type poolRequest struct {
	settings object
	change   *adapters.Change
	// hadGPUs says that the pool had accelerators before anything was written.
	hadGPUs bool
	// written holds the paths that were set or removed.
	written []string
	err     error
}

func newPoolRequest(settings object, change *adapters.Change) *poolRequest {
	return &poolRequest{settings: settings, change: change, hadGPUs: valueAt(settings, atAccelerators) != nil}
}

// set writes a plain value or a message at a path. A zero or empty value removes the
// path, as in protobuf's JSON. A binding sets the narrowest paths that it can, so that
// the settings next to them stay as they are.
func (r *poolRequest) set(path string, value any) {
	r.written = append(r.written, path)
	v := reflect.ValueOf(value)
	if !v.IsValid() || v.IsZero() || ((v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0) {
		value = nil
	}
	if message, ok := value.(proto.Message); ok {
		raw, err := protojson.Marshal(message)
		value, r.err = json.RawMessage(raw), cmp.Or(r.err, err)
	}
	setAt(r.settings, path, value)
}

// wrote reports whether a path, or anything inside it, was set or removed.
func (r *poolRequest) wrote(path string) bool {
	return slices.ContainsFunc(r.written, func(written string) bool { return strings.HasPrefix(written+".", path+".") })
}
