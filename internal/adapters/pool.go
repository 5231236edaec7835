package adapters

import (
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Marker is stamped on a pool by the call that creates it, in a place that the
// cloud's list returns and that updates keep. An adopted pool has none.
type Marker struct {
	// UID is the pool's uid; ID is the last part of its name.
	UID, ID string
}

// Ref finds a pool in a cloud.
type Ref struct {
	Marker
	// NativeName is lower-case letters, digits and hyphens for a pool of ours.
	NativeName string
	// NativeID is empty until the cloud has told us.
	NativeID string
}

// Pool is a pool as its cloud last described it.
type Pool struct {
	Ref
	// Spec is the resolved spec, read back. Its size.desired is the total that
	// the cloud aims for. Foreign labels, taints and tags are in it.
	Spec    *pb.NodePool
	Phase   Phase
	Backing pb.NodePoolStatus_Backing
	// HalfMade says that our create has not made all its writes yet, and the pool
	// launches no node until it has. Spec may have no shape.
	HalfMade bool
	// Revision is the cloud's etag, if it has one.
	Revision string
	// Notes carry what the adapter read with the pool to Steps, which cannot call
	// the cloud. The functions Notes and NotesOf encode and decode them.
	Notes string
	// Blueprint is all of the pool's settings that may be stored. Get and List
	// return the same bytes for as long as nobody changes a setting.
	Blueprint *state.Blueprint
	// Birthmarks tell this pool from a later one with the same NativeID, on a
	// cloud that reuses IDs. A later pool must have none of these values, and
	// this pool must keep at least one of them from each read to the next.
	Birthmarks []string

	// JoinOutdated says that new nodes would join with a token that is no longer the
	// cluster's, and that JoinRenewer can replace it.
	JoinOutdated bool

	// TargetEstimated says that Target may be off until the cloud's own work ends, as
	// when it upgrades the nodes and counts its extra ones with the pool's own.
	TargetEstimated bool
	// TargetFalls says that Target is that of old nodes which an upgrade has yet to remove,
	// and that the new ones are fewer.
	TargetFalls bool

	// Ready counts the ready nodes, by Readiness.
	Ready     int32
	Readiness pb.NodePoolStatus_ReadinessSource
	// Existing counts the VMs that are booting, ready or being removed, but not
	// launches that failed.
	Existing int32
	// Outdated counts the nodes that differ from what a new one would be; nil
	// if unknown.
	Outdated *int32
	// Members are the pool's VMs, if the read returned them anyway. A cloud can
	// give Groups instead: ZONE/BASE for each instance group whose VMs are named
	// BASE-SUFFIX. With either, ready nodes can be counted in Kubernetes without
	// another call to the cloud.
	Members []Member
	Groups  []string

	// Failure says why the pool is short of nodes or broken, according to the
	// cloud's latest attempt. It is nil once the pool has all its nodes.
	Failure *Error
	// FailureID identifies the failed launch attempt, if the cloud has IDs for
	// them. When Failure is nil it may identify an attempt in progress, so that a
	// request made after that attempt began is not blamed if it fails.
	FailureID string
	// GaveUp says that the cloud has stopped trying, until the count is sent again.
	GaveUp bool
	// Stuck says what work of the cloud's has stopped half way, and how to finish it. Unlike
	// Failure it is only shown, and fails no operation.
	Stuck *Error

	// Drains says that the cloud drains the nodes that it picks, honouring
	// disruption budgets: in a shrink, a roll or a delete. DrainsNamed says the
	// same of RemoveNode. UsualEffect reads them.
	Drains, DrainsNamed bool
	// Owner names another service that runs this pool, such as ACK. Such a pool
	// cannot be adopted.
	Owner string
	// ReadinessUnknown says that Kubernetes should have counted the ready nodes,
	// and did not answer. The clusters package sets it; adapters do not.
	ReadinessUnknown bool
}

// Member is one of a pool's VMs, as Nodes would describe it.
type Member struct {
	// ID is its native ID. IP is its private address, if the cloud says.
	ID, IP string
	State  pb.Node_State
	// MachineType is empty if the read did not say. The VM is then priced as a new
	// one would be, and the fields below are not read.
	MachineType string
	Spot        bool
	// VCPUs, MemoryGiB and Baseline are needed only for a flexible type.
	VCPUs     int32
	MemoryGiB float64
	Baseline  pb.Shape_CpuBaseline
}

// MemberOf returns a node as a Member.
func MemberOf(node *pb.Node) Member {
	return Member{
		ID: node.GetNativeId(), IP: node.GetPrivateIp(), State: node.GetState(), MachineType: node.GetMachineType(), Spot: node.GetSpot(),
		VCPUs: node.GetVcpus(), MemoryGiB: node.GetMemoryGib(), Baseline: node.GetCpuBaseline(),
	}
}

// Target returns how many nodes the cloud aims for.
func (p *Pool) Target() int32 { return p.Spec.GetSize().GetDesired() }

// Phase is what a pool itself is doing, whatever its nodes are.
type Phase int

// The phases.
const (
	Settled Phase = iota
	Creating
	Updating
	Deleting
)

// Kind is a kind of Change.
type Kind int

// The kinds of change.
const (
	// Create makes the pool. If Change.Live is set, an earlier create stopped
	// half way, and only the steps that are left are wanted.
	Create Kind = iota + 1
	// Update writes Change.Fields, and nothing else. A resize is an Update of
	// size.desired; no other Update sends a node count, or leaves another one.
	Update
	// Delete removes the pool, its nodes and all that was made for it. Its
	// last step is Done when they are gone.
	Delete
	// RemoveNode terminates Change.Node; its last step is Done when the node is
	// gone. The target count falls by one unless Change.Replace is set.
	RemoveNode
	// Roll has the cloud drain and replace the outdated nodes, within
	// Change.Upgrade. Steps returns none where the cloud cannot; nodepoold then
	// does it with Update and RemoveNode.
	Roll
)

// Change is something to be done to one pool.
type Change struct {
	Kind Kind
	Ref  Ref
	// Want is the pool to be. In an Update its Spec is Live.Spec with only the
	// changed fields laid over it, so others' changes and tags are still in it,
	// and a call that has to resend a field takes it from here.
	Want *state.Resolution
	// Live is the pool as it is, or nil if the cloud has none.
	Live *Pool
	// Fields are the JSON paths of the leaves that an Update changes, such as
	// "size.min" or "labels". "image" and "allocation.maxSpotPrice" are leaves.
	// In a Create with From they are those in which Want differs from it.
	Fields  []string
	Catalog *Catalog

	// From is set in a Create that replaces a pool or makes a lost one again. The
	// new pool is then a copy of that one, unknown fields included, with only
	// Fields, the count and the identity taken from Want.
	From *Origin
	// KeepsCount says that Want's size.desired was copied from a live pool and
	// not chosen by a caller. The adapter must then reach it exactly, whatever it
	// is.
	KeepsCount bool

	// Node and Replace are for RemoveNode. The node is known to be the pool's.
	Node    *pb.Node
	Replace bool
	// Upgrade is for Roll, with both numbers set.
	Upgrade *pb.Upgrade
}

// Origin is the pool that a new one is a copy of.
type Origin struct {
	// Blueprint is Live's, or the last that was stored.
	Blueprint *state.Blueprint
	// Live is the pool as read just before, or nil if it is gone. While it exists,
	// Apply can read from the cloud what the blueprint withholds.
	Live *Pool
}

// Run is one call of Apply.
type Run struct {
	// Change has Live read just before the call. Live is nil only in a Create
	// or a Delete.
	Change
	// Step is the step to advance, and Later are the change's steps after it.
	// Only their actions and fields are set. The purpose is left out because it
	// is text for people, which no adapter may depend on.
	Step  *pb.Step
	Later []*pb.Step
	// Attempted says that an earlier call for this step may have got a write to the
	// cloud. It is stored before the write, so it outlives a crash that loses the memo.
	Attempted bool
	// Key is the same in every call for this step, and in no other: at most 48
	// letters, digits and hyphens. It suits an idempotency token.
	Key string
	// Memo is the adapter's to write. It is stored after each call, also one
	// that fails, and lasts through all the steps of one Change. The types Memo and
	// Write read and write it.
	Memo map[string]string
}

// Progress is how far a step has come.
type Progress struct {
	State StepState
	// NativeID is the pool's, as soon as a create knows it.
	NativeID string
	// Failure, with Done, says that the write took effect but nodes failed to
	// launch. A write that did not take effect is an error instead.
	Failure *Error
	// NodesDone of NodesTotal have been replaced, where the cloud does that.
	NodesDone, NodesTotal int32
	// Rolling is set while the cloud drains and replaces the outdated nodes for this
	// step, cordoning only those that it is draining. It holds the roll's limits.
	Rolling *pb.Upgrade
}

// StepState says what to do next about a step.
type StepState int

// The step states.
const (
	// Working means call again.
	Working StepState = iota
	// Launching means call again, but the cloud has accepted the write and its
	// work is now only to add or remove nodes. A caller who does not wait for
	// nodes may stop here, if this is the last step.
	Launching
	// Done means that Get shows the write, and the next may be made.
	Done
)
