package plan

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/state"
)

const undrainedWarning = "nodes will not be drained before they are removed: the cloud does not do it, and the cluster has no kubeconfig"

// Plan is a change, decided but not made.
type Plan struct {
	Work
	Verb pb.OperationMetadata_Verb
	// Pool is the record to store when the change is accepted.
	Pool *state.Pool
	// Resolution is what the pool will be; it is one of Pool's.
	Resolution *state.Resolution
	Changes    []*pb.Change
	Disruption pb.Change_Disruption
	Warnings   []string
	// Nodes is how many nodes the pool will have.
	Nodes int32
	// Undrained says that it replaces nodes that nobody can drain.
	Undrained bool
}

// Subject is a stored pool and what the cloud says of it now.
type Subject struct {
	Pool *state.Pool
	// Live holds those of the pool's natives that exist, by generation.
	Live map[int32]*adapters.Pool
	// Nodes are the current native's, if the change may have to choose among them.
	Nodes []*pb.Node
}

// Current returns the live pool behind the name, or nil.
func (s Subject) Current() *adapters.Pool { return s.Live[s.Pool.GetCurrent().GetGeneration()] }

func (s *Site) begin(pool *state.Pool) *builder { return &builder{Site: s, pool: proto.CloneOf(pool)} }

func (b *builder) plan(verb pb.OperationMetadata_Verb, res *state.Resolution, nodes int32) *Plan {
	return &Plan{Work: b.Work, Verb: verb, Pool: b.pool, Resolution: res, Nodes: nodes, Disruption: pb.Change_NONE}
}

// setSpec stores a spec under the record's identity.
func (b *builder) setSpec(spec *pb.NodePool) {
	old, spec := b.pool.GetSpec(), SpecOf(spec)
	spec.Etag = Fingerprint(old.GetUid(), spec)
	spec.Name, spec.Uid, spec.CreateTime, spec.UpdateTime = old.GetName(), old.GetUid(), old.GetCreateTime(), old.GetUpdateTime()
	b.pool.Spec = spec
}

// Create plans a new pool.
func (s *Site) Create(name, uid string, spec *pb.NodePool) (*Plan, error) {
	if err := Validate(spec, s.Traits()); err != nil {
		return nil, err
	}
	res, err := s.Resolve(spec, nil)
	if err != nil {
		return nil, err
	}
	b := s.begin(&state.Pool{Spec: &pb.NodePool{Name: name, Uid: uid}})
	b.setSpec(spec)
	b.pool.Current = b.newNative(res)
	warnings := unusedTypes(spec, s.Catalog)
	if first := res.GetMachines()[0]; len(without(res.GetZones(), s.soldOutIn(first, res.GetCapacityType()))) < len(res.GetZones()) && b.moveToStock(b.pool.GetCurrent()) {
		warnings = append(warnings, fmt.Sprintf("%s ran out of stock a moment ago, so the next choice is used", first.GetName()))
	}
	if err := b.create(b.pool.GetCurrent(), nil); err != nil {
		return nil, err
	}
	res = b.pool.GetCurrent().GetResolution()
	p := b.plan(pb.OperationMetadata_CREATE, res, res.GetSpec().GetSize().GetDesired())
	p.Warnings = warnings
	return p, nil
}

// unusedTypes warns of listed types that do not satisfy the rest of the shape.
func unusedTypes(spec *pb.NodePool, catalog *adapters.Catalog) []string {
	listed := spec.GetShape().GetMachineTypes()
	if len(listed) == 0 {
		return nil
	}
	if fits, err := fitting(spec.GetShape(), catalog.MachineTypes); err == nil && len(fits) < len(listed) {
		return []string{"of shape.machineTypes, only " + some(machineNames(fits)) + " satisfies the rest of the shape"}
	}
	return nil
}

// moveToStock gives a native that does not exist yet the best placement that
// is not known to be sold out, and reports whether there is one. A cloud with
// a list of types falls back by itself.
func (b *builder) moveToStock(native *state.Native) bool {
	if b.Traits().MaxMachineTypes > 1 {
		return false
	}
	old := native.GetResolution()
	for _, p := range b.inStock(b.pool.GetSpec()) {
		res, err := b.resolveAt(b.pool.GetSpec(), p, old)
		if err != nil || b.outgrows(p, old) {
			continue
		}
		res.Spec.Size.Desired = old.GetSpec().GetSize().Desired
		if _, err := b.Site.Steps(&adapters.Change{Kind: adapters.Create, Ref: RefOf(b.pool, native), Want: res, Catalog: b.Catalog}); err == nil {
			native.Resolution = res
			return true
		}
	}
	return false
}

// FallBack plans what to do when a new native ran out of stock: delete it, and
// make the next choice in its place. It returns nil if no choice is left.
func (s *Site) FallBack(pool *state.Pool, generation int32, live *adapters.Pool) (*Plan, error) {
	b := s.begin(pool)
	failed := b.pool.Native(generation)
	next := b.newNative(failed.GetResolution())
	if !b.moveToStock(next) {
		return nil, nil
	}
	b.pool.Others = append(b.pool.Others, next)
	if failed == b.pool.GetCurrent() {
		b.pool.Promote(next.GetGeneration())
	}
	if err := b.destroy(failed, live); err != nil {
		return nil, err
	}
	if err := b.create(next, nil); err != nil {
		return nil, err
	}
	return b.plan(pb.OperationMetadata_CREATE, next.GetResolution(), next.GetResolution().GetSpec().GetSize().GetDesired()), nil
}

// Delete plans the end of a pool, and of any successor or predecessor.
func (s *Site) Delete(sub Subject) (*Plan, error) {
	if err := checkUnprotected(sub); err != nil {
		return nil, err
	}
	b := s.begin(sub.Pool)
	for _, native := range append(slices.Clone(b.pool.GetOthers()), b.pool.GetCurrent()) {
		if err := b.destroy(native, sub.Live[native.GetGeneration()]); err != nil {
			return nil, err
		}
	}
	p := b.plan(pb.OperationMetadata_DELETE, b.pool.GetCurrent().GetResolution(), 0)
	if live := sub.Current(); live != nil && live.Existing > 0 && s.nobodyDrains(live) {
		p.Warnings = []string{undrainedWarning}
	}
	return p, nil
}

func checkUnprotected(sub Subject) error {
	switch live := sub.Current(); {
	case sub.Pool.GetSpec().GetDeletionProtection():
		return problem.Field(problem.DeletionProtected, "deletionProtection", "the pool is protected; set this to false first")
	case live != nil && live.Spec.GetDeletionProtection():
		return problem.Field(problem.DeletionProtected, "deletionProtection", "the pool is protected in the cloud; an update with repairDrift lifts that")
	}
	return nil
}

// Permit refuses a plan that disrupts more than the caller allows.
func (p *Plan) Permit(allowDisruption, allowReplace bool) error {
	blame := func(reason problem.Reason, text string) error {
		e := &problem.Error{Reason: reason}
		for _, c := range p.Changes {
			if c.GetDisruption() == p.Disruption && !slices.ContainsFunc(e.Violations, problem.About(c.GetField())) {
				e = e.And(c.GetField(), "%s", text)
			}
		}
		return e
	}
	switch {
	case p.Disruption == pb.Change_REPLACES_POOL && !allowReplace:
		return blame(problem.ReplaceNotAllowed, "the cloud cannot change this in place; set allowReplace to make a new pool and delete this one")
	case allowDisruption || !p.NeedsAllowDisruption():
		return nil
	case p.Undrained:
		return problem.Field(problem.DisruptionNotAllowed, "allowDisruption", "%s; set this to go ahead", undrainedWarning)
	}
	return blame(problem.DisruptionNotAllowed, "changing this recreates the running nodes; set allowDisruption to go ahead")
}

// NeedsAllowDisruption reports whether the caller must allow disruption. Asking
// for a roll allows nodes to be replaced, so long as they are drained.
func (p *Plan) NeedsAllowDisruption() bool {
	return p.Undrained || (p.Disruption == pb.Change_RECREATES_NODES && p.Verb != pb.OperationMetadata_ROLL)
}
