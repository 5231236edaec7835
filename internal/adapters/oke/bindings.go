package oke

import (
	"cmp"
	"context"
	"slices"

	ce "github.com/oracle/oci-go-sdk/v65/containerengine"
	"github.com/oracle/oci-go-sdk/v65/core"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// part is the part of a pool that holds a field. It decides which step writes the field.
type part int

const (
	// inLaunch is the launch settings. A node pool has them itself. An instance pool has
	// them in its instance configuration, which is made anew in a step of its own.
	inLaunch part = iota + 1
	// inPlacements is each of the pool's placements, one per availability domain.
	inPlacements
	// inPool is the pool itself.
	inPool
)

// table binds fields to both kinds of pool. A field with no Step is not sent to OCI.
type table = adapters.Bindings[*poolRequest, *poolReply, part]

var bindings = slices.Concat(launchBindings, placementBindings, poolBindings)

const (
	none      = pb.Change_NONE
	newNodes  = pb.Change_NEW_NODES_ONLY
	recreates = pb.Change_RECREATES_NODES
)

// The paths that are also used outside their bindings.
const (
	pathShape        = "shape"
	pathBaseline     = "shape.cpuBaseline"
	pathImage        = "image"
	pathCapacityType = "allocation.capacityType"
	pathZones        = "allocation.zones"
	pathReservation  = "allocation.reservation"
	pathDesired      = "size.desired"
	pathVersion      = "kubernetesVersion"
	pathLabels       = "labels"
	pathTaints       = "taints"
	pathTags         = "tags"
	pathProtection   = "deletionProtection"
	pathBootSize     = "bootDisk.sizeGib"
	pathFaultDomains = "oke.faultDomains"
	pathPodNetwork   = "oke.podNetwork"
	pathEviction     = "oke.eviction"
	pathPreserveBoot = "oke.preserveBootVolume"
)

// carries reports whether a list of fields has one within any of the paths.
func carries(fields []string, paths ...string) bool {
	return len((&adapters.Change{Fields: fields}).Changed(paths...)) > 0
}

// everyField returns the paths of all the fields that OCI holds.
func everyField() []string {
	return slices.Concat(bindings.Paths(inLaunch), bindings.Paths(inPlacements), bindings.Paths(inPool))
}

// poolReply is what the bindings read: a node pool, or an instance pool and its configuration.
type poolReply struct {
	// nodePool is nil for an instance pool, which has launch in its place.
	nodePool *ce.NodePoolSummary
	launch   core.InstanceConfigurationLaunchInstanceDetails

	// Both kinds of pool have the rest. The list of node pools has no metadata.
	size           int
	metadata, tags map[string]string
	placements     []ce.NodePoolPlacementConfigDetails
}

// emptySpec returns a spec for the bindings to read into.
func emptySpec() *pb.NodePool {
	return &pb.NodePool{Shape: &pb.Shape{}, Allocation: &pb.Allocation{}, BootDisk: &pb.BootDisk{}, Oke: &pb.OkeOptions{}}
}

// poolRequest is the settings of a pool of either kind, which the bindings write to.
type poolRequest struct {
	settings object
	// managed says that the pool is a node pool. Otherwise it is an instance pool.
	managed bool
	image   *pb.Image
	// metadata is the nodes' metadata. It goes back into the settings at the end.
	metadata map[string]string
	// placement is the one that is being written.
	placement object
	// edited holds the paths that were written. OCI replaces each whole in an update.
	edited []string
	err    error
}

// set replaces the value at a path.
func (r *poolRequest) set(path string, value any) {
	r.edited = append(r.edited, path)
	r.settings.set(path, value)
}

// edit returns the object at a path, to be changed in place.
func (r *poolRequest) edit(path string) object {
	r.edited = append(r.edited, path)
	return r.settings.child(path)
}

// launch returns an instance pool's launch details.
func (r *poolRequest) launch() object { return r.settings.child(atLaunch) }

// update returns the body of an update, which has only what was written.
func (r *poolRequest) update() object {
	update := object{}
	for _, path := range r.edited {
		r.settings.move(path, update, path)
	}
	return update
}

// overlay writes some fields of a spec into a pool's settings, and leaves the rest as it is.
func (a *Adapter) overlay(ctx context.Context, settings object, want *state.Resolution, fields []string) (*poolRequest, error) {
	r := &poolRequest{settings: settings, managed: !isInstancePool(settings), image: want.GetImage(), metadata: settings.textMap(metadataPath(settings))}
	change := &adapters.Change{Want: want, Fields: fields}
	bindings.Of(inLaunch, inPool).Overlay(change, r)
	if carries(fields, launchHashPaths...) {
		r.metadata[metaLaunchHash] = launchHashOf(want.GetSpec())
	}
	settings.set(metadataPath(settings), r.metadata)
	return r, cmp.Or(a.overlayPlacements(ctx, r, change), r.err)
}
