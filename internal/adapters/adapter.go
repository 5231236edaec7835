// Package adapters is the boundary between nodepoold and a cloud. An adapter
// translates; it does not choose, wait or retry.
//
// # The resolved spec
//
// Specs go to the cloud and come back in the same form: a NodePool whose
// selectors are resolved and whose defaults are filled in. Complete produces it
// and Get reads it back. Once a change's steps have run, the two must be equal
// field for field, because diffs, drift detection and "applying twice writes
// nothing" all compare them. So Complete clears what the cloud does not store,
// both sort lists the same way, and Get leaves out our own marker and whatever
// the cloud adds by itself.
package adapters

import (
	"context"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Adapter manages the pools of one cluster. Creating one calls no cloud. It is
// safe for concurrent use. It never modifies a value that it has returned, or
// an argument, except where a method such as Complete says so.
type Adapter interface {
	Planner

	// Catalog returns what the cluster's zones offer. The caller caches it.
	Catalog(ctx context.Context) (*Catalog, error)

	// Image returns a usable image by its ID, or an Error of class NotFound.
	// It is asked only for IDs that the catalog does not hold.
	Image(ctx context.Context, id string) (*pb.Image, error)

	// Get reads one pool afresh: by ref.NativeID, or if that is empty by
	// ref.NativeName and the marker's UID (of several, the oldest). It returns an Error of class
	// NotFound only when the pool is certainly gone, however the cloud words
	// that. A half-made or half-deleted pool is returned with what there is.
	Get(ctx context.Context, ref Ref) (*Pool, error)

	// List reads all the cluster's pools, ours or not. It never returns a
	// partial list, but fails. It must make no call per node, and should make none
	// per pool where the cloud allows that. Use Share for a call that can serve
	// all the account's clusters.
	List(ctx context.Context) ([]*Pool, error)

	// Nodes lists a pool's nodes. A Node's name is just its last part; vCPUs
	// and memory are needed only where the machine type does not imply them.
	Nodes(ctx context.Context, pool *Pool) ([]*pb.Node, error)

	// Apply advances one step and returns without waiting. It is called again
	// every poll interval until the step is Done. Each step has one write, which
	// must be made only once. After a crash or a lost reply, Apply gets the memo
	// as it was before the write, so it must tell from run.Live that the write
	// was made, or rely on an idempotency token.
	Apply(ctx context.Context, run *Run) (Progress, error)
}

// Planner is the part of an adapter that does no I/O.
type Planner interface {
	// Traits returns what is fixed about the cloud and the cluster.
	Traits() *Traits

	// Complete turns res.Spec into the resolved spec, in place, or refuses with
	// a problem.Error what the cloud would refuse or ignore. Each field of
	// asked is already known to be in Traits.Fields.
	//
	// res.Spec arrives as a copy of asked, without other clouds' options and
	// with these settled:
	//   - shape: machineTypes; vcpus and memoryGib only for a flexible type
	//     whose size is not in its name; gpu only if attached; cpuBaseline only
	//     for a flexible type below BASELINE_1_1; no architecture
	//   - image: id, or name if the image is PUBLIC and Traits.ImagesByName
	//   - allocation: capacityType, order, spotOrder, zonePolicy and zones;
	//     onDemandBase if MIXED; no reservation without a type
	//   - size: desired; mode is AUTOSCALED or FIXED
	//   - kubernetesVersion: in full as in Catalog.NodeVersions, if asked for
	//   - taints: sorted by key, then effect
	//   - native: checked, and in the vendor's own spellings and types
	//
	// Completing a spec that Get read back must leave it as it is.
	Complete(res *state.Resolution, asked *pb.NodePool, catalog *Catalog) error

	// Steps returns the cloud writes that carry out a change, one step per
	// write, in order. It refuses with problem.ReplaceNotAllowed a change that
	// needs a new pool for a reason that Traits.Fields cannot express.
	// It also refuses whatever the cloud is known to refuse at a later step.
	// The steps of a Delete never depend on Change.Live, and there is always one.
	Steps(change *Change) ([]*pb.Step, error)

	// Effect says which nodes and settings a change would cost. Plans are made
	// from it, and the engine's guard asks again, with the pool read afresh,
	// before each write. So it must describe what is still to happen to
	// Change.Live, and may overstate but never understate.
	Effect(change *Change) Effect
}

// Canceller is an Adapter whose cloud can stop work that it has begun.
type Canceller interface {
	// Cancel asks the cloud to stop the step's work, if it can. It does not wait.
	Cancel(ctx context.Context, run *Run) error
}

// Unwinder is an Adapter whose RemoveNode changes a setting temporarily, and
// restores it in a later step.
type Unwinder interface {
	// Unwind restores the setting at once, when the removal stops half way. It
	// terminates no node, and does nothing if run.Memo and run.Live show that the
	// setting was not changed.
	Unwind(ctx context.Context, run *Run) error
}

// AttachmentReader is an Adapter whose pools can have resources attached to them
// that Get does not read and a copy would lack.
type AttachmentReader interface {
	// Attachments reads them afresh and names them for a plan's lostSettings, in
	// the same words each time. It names them all or fails.
	Attachments(ctx context.Context, pool *Pool) ([]string, error)
}

// Rememberer is an adapter whose List may give a pool's nodes from an earlier read.
type Rememberer interface {
	// Doubt makes the next List read them again.
	Doubt(nativeID string)
}

// NodeIdentifier is an Adapter that knows how its cloud's controller manager names a VM.
type NodeIdentifier interface {
	// ProviderID returns the spec.providerID that the Node of a VM from Nodes has, or
	// will have once it joins. It makes no call per node.
	ProviderID(ctx context.Context, vm *pb.Node) (string, error)
}

// SubnetChecker is an Adapter whose Catalog does not read the cluster's subnets.
type SubnetChecker interface {
	// CheckSubnets reports those in the config that cannot be read or used.
	CheckSubnets(ctx context.Context) error
}

// JoinRenewer is an Adapter whose pools hold a join token, which expires. It sets
// Pool.JoinOutdated.
type JoinRenewer interface {
	// JoinDigest changes when the cluster's token does. It calls no cloud.
	JoinDigest() string

	// RenewJoin gives a pool's next launches the cluster's token. It reads afresh
	// what it writes, and writes nothing if the pool has that token. It changes no
	// other setting, ends no node and makes none outdated, and may be called
	// while an operation is changing the pool.
	RenewJoin(ctx context.Context, pool *Pool) error
}

// ClusterUpdater is an Adapter whose clusters have settings that the API can change.
type ClusterUpdater interface {
	// Settings reads them afresh, into a Cluster that holds nothing else.
	Settings(ctx context.Context) (*pb.Cluster, error)

	// SettingsBase returns a copy of live for an update to be laid over. It leaves out
	// any field that sent gives under another name, such as a deprecated one.
	SettingsBase(live, sent *pb.Cluster) *pb.Cluster

	// SettingsSteps puts want into the form that Settings reads back, in place,
	// and returns the writes that lead there from live, with any warnings.
	SettingsSteps(live, want *pb.Cluster, catalog *Catalog) (steps []*pb.Step, warnings []string, err error)

	// ApplySettings is Apply for such a step.
	ApplySettings(ctx context.Context, step *pb.Step, want *pb.Cluster, memo map[string]string) (Progress, error)
}

// Traits is what is fixed about a cloud and a cluster.
type Traits struct {
	// Provider is the Name of the cloud's Descriptor.
	Provider string
	// Region and ClusterID are from the config.
	Region, ClusterID string
	// Fields is the capability table. A spec that sets a field outside it, or
	// an enum value that an entry does not list, is refused. The longest
	// matching path counts.
	Fields []Field
	// MaxMachineTypes is how many types one pool can launch from.
	MaxMachineTypes int
	// UniformMachineTypes says that they must all be of one size.
	UniformMachineTypes bool
	// DefaultImages are tried in order when a spec names no image.
	DefaultImages []*pb.ImageSelector
	// ImagesByName says that the cloud takes a public image by name, not ID.
	ImagesByName bool
	// NoImageIDs says that the cloud takes no image by ID at all.
	NoImageIDs bool
	// CountsPerZone says that the cloud holds a count per zone, so a change of
	// zones also sends size.desired.
	CountsPerZone bool
	// MarksProtection says that the cloud has no deletion protection of its own,
	// so nodepoold records it as a mark on the pool, which nobody else sets.
	MarksProtection bool
	// ZoneLimit, if set, returns the autoscaler's maximum for each zone, and whether
	// a spec has such limits in place of size.min and size.max.
	ZoneLimit func(spec *pb.NodePool) (most int32, has bool)
	// BooksCapacity, if set, reports whether a spec's nodes come from capacity that
	// is booked ahead. It may then use a type that is otherwise sold only as spot.
	BooksCapacity func(spec *pb.NodePool) bool
	// StartsEmpty reports whether a pool of this spec cannot be made with nodes. Nil means
	// that any can.
	StartsEmpty func(*pb.NodePool) bool
	// DrainsShrink, if set, reports whether the cloud is sure to drain the nodes that go when
	// a pool shrinks to a resolved spec's size: to its count if fixed is set, and otherwise
	// to its maximum. It answers for a later time, when there is no live pool for Effect.
	DrainsShrink func(resolved *pb.NodePool, fixed bool) bool
	// NodeMarks, if set, returns what the cloud itself puts on a pool's Nodes. That may
	// be unknown until the pool's settings have been read.
	NodeMarks func(*state.Native) (_ NodeMarks, known bool)
	// Warnings, if set, returns what a plan should tell the caller about a change.
	Warnings func(change *Change) []string
	// MaxNameLength bounds a pool's native name.
	MaxNameLength int
	// ClusterSettings are what the cluster's config gives to pools.
	ClusterSettings []ClusterSetting
}

// NodeMarks are labels and taints that decide which pods can run on a Node.
type NodeMarks struct {
	Labels map[string]string
	Taints []*pb.Taint
}

// Field is one row of a capability table.
type Field struct {
	// Path is the field's JSON path in a NodePool. It covers all inside it.
	Path string
	// Values lists the enum values that are honoured; nil means all.
	Values []string
	// Disruption is what a change does to running nodes.
	Disruption pb.Change_Disruption
	// CloudDefault says that when the resolved spec leaves the field unset,
	// whatever the cloud reads back is right.
	CloudDefault bool
	// Reset, if set, gives a CloudDefault field in a resolved spec the value that the
	// cloud would choose. It is called for a pool that had the field and no longer
	// has, which would otherwise keep the old value.
	Reset func(spec *pb.NodePool, catalog *Catalog)
	// Note says what the field becomes in the cloud, and any conditions.
	Note string
	// Example is a spec, as JSON, that gives the field a value other than its default,
	// and sets what that value needs. The conformance suite lays it over a small pool.
	Example string
	// Owns lists the paths in the cloud's create request that the field writes, in the
	// form of Native's tables. The native field may not set them.
	Owns []string
	// Native is set in the row of the cloud's native field, and only there.
	Native *Native
}

// Catalog is what a cluster offers.
type Catalog struct {
	// Zones are the cluster's, in order of preference.
	Zones []string
	// OtherZones are those that a pool uses only if its spec names them.
	OtherZones   []string
	MachineTypes []*pb.MachineType
	Images       []*pb.Image
	// KubernetesVersion is the control plane's, if known.
	KubernetesVersion string
	// NodeVersions are those that a pool may have, in the cloud's spelling.
	NodeVersions []string
	// SubnetZones gives the zone of each subnet that a pool may use, on a cloud where
	// a subnet lies in one zone. A spec that names subnets and no zones gets theirs.
	SubnetZones map[string]string
	// SpotPrices has, by type and then zone, the spot prices of the types whose zones
	// differ. The type itself has the lowest.
	SpotPrices map[string]map[string]*pb.Money
	// Facts are the adapter's own notes for Complete and Apply, such as which
	// zone a subnet is in.
	Facts map[string]string
	// Guardrails come from the config, not from the adapter. They may be nil.
	Guardrails *configpb.Guardrails
	// Currency is that of the config's price table, if there is one.
	Currency string
}
