package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// maxFoundIDLength leaves room for a suffix within the 63 characters of an ID.
const maxFoundIDLength = 54

var notInID = regexp.MustCompile(`[^a-z0-9]+`)

// FoundIDs returns the IDs that a pool found in the cloud may go by, the better
// first. The last is unique, however odd or common the pool's name.
func FoundIDs(ref adapters.Ref) []string {
	name := cmp.Or(ref.ID, ref.NativeName)
	plain := strings.TrimLeft(notInID.ReplaceAllString(strings.ToLower(name), "-"), "-0123456789")
	plain = cmp.Or(strings.TrimRight(plain[:min(len(plain), maxFoundIDLength)], "-"), "pool")
	unique := plain + "-" + shortHash([]byte(ref.NativeID), 8)
	if plain == name {
		return []string{plain, unique}
	}
	return []string{unique}
}

// Found returns the spec that describes a live pool, as a caller would write it.
func Found(name string, live *adapters.Pool) *pb.NodePool {
	spec := SpecOf(live.Spec)
	if a := spec.GetAllocation(); a != nil && capacityOf(spec) == pb.Allocation_ON_DEMAND {
		a.SpotOrder, a.FallBackToOnDemand = pb.Allocation_ORDER_UNSPECIFIED, false
	}
	// GKE lets a pool's count be outside its autoscaler's limits, which a valid
	// spec may not be. Clamping is harmless, since size.desired is only the
	// starting count here.
	if spec.GetSize().GetMode() == pb.Size_AUTOSCALED {
		spec.Size.Desired = new(WithinLimits(live.Target(), spec))
	}
	spec.Etag, spec.Name = Fingerprint(live.NativeID, spec), name
	return spec
}

// Adopt plans to manage a pool as it is. The plan has no steps.
func (s *Planner) Adopt(sub Subject, uid string, externalSize bool) (*Plan, error) {
	live, name := sub.Current(), sub.Pool.GetSpec().GetName()
	switch {
	case live == nil || live.Phase == adapters.Deleting:
		return nil, problem.New(problem.NotFound, "%s is gone from the cloud, or going", name)
	case live.Owner != "":
		return nil, problem.New(problem.NotManaged, "%s belongs to %s; changing it from here would take nodes from a live cluster", name, live.Owner)
	}
	spec := Found(name, live)
	// If the cloud upgrades the version by itself, leave it out so that the spec
	// does not pin it.
	if row, _ := s.Traits().Field("kubernetesVersion"); row.CloudDefault {
		spec.KubernetesVersion = ""
	}
	if externalSize && spec.GetSize().GetMode() != pb.Size_AUTOSCALED {
		spec.Size.Mode = pb.Size_EXTERNAL
	}
	res, err := s.resolveFound(spec, live)
	if err != nil {
		return nil, unadoptable(name, err)
	}
	b := s.begin(sub, &state.Contract{})
	b.pool.Spec.Uid = cmp.Or(live.UID, uid)
	setSpec(b.pool, spec)
	b.pool.Current.Resolution, b.pool.Current.Created, b.pool.ImageFound = res, !live.HalfMade, true
	Note(b.pool.GetCurrent(), live)
	if live.HalfMade {
		b.warn("the create of %s stopped half way; apply a spec with a shape to finish it, or delete the pool", live.NativeName)
	}
	if live.Outdated == nil || *live.Outdated > 0 {
		if b.pool.Current.LargerNodes, err = b.largerNodes(live, res); err != nil {
			return nil, err
		}
	}
	// If we made this pool, recover its generation from its name. Its next
	// successor then gets a different name, and other pools from a replacement
	// that a restored database forgot can be recognized as successors or
	// predecessors.
	for g := range int32(maxGenerationsTried) {
		if nativeName(live.ID, live.UID, g, s.Traits().MaxNameLength) == live.NativeName {
			b.pool.Current.Generation, b.pool.Generation = g, max(b.pool.GetGeneration(), g)
		}
	}
	return b.plan(pb.OperationMetadata_ADOPT, res, live.Target()), nil
}

// resolveFound resolves the spec of a live pool. If its create stopped before
// the cloud was told what to launch, it has no shape, and the next applied spec
// chooses one.
func (s *Planner) resolveFound(spec *pb.NodePool, live *adapters.Pool) (*state.Resolution, error) {
	if live.HalfMade && len(spec.GetShape().GetMachineTypes()) == 0 {
		return &state.Resolution{Spec: proto.CloneOf(live.Spec), Zones: spec.GetAllocation().GetZones(), CapacityType: capacityOf(spec), Version: resolutionVersion}, nil
	}
	if err := Validate(spec, s.Traits()); err != nil {
		return nil, err
	}
	return s.Resolve(spec, s.standing(spec, live))
}

// largerNodes finds the nodes that are larger than a pool's new ones, or returns nil.
func (b *builder) largerNodes(live *adapters.Pool, res *state.Resolution) (larger *state.LargerNodes, _ error) {
	nodes, err := b.sub.Nodes(live)
	for _, node := range keep(nodes, isRunning) {
		vcpus, _ := SizeOf(node.GetMachineType(), b.Catalog)
		if vcpus = cmp.Or(node.GetVcpus(), vcpus); vcpus > vcpusEach(res, b.Catalog) {
			larger = &state.LargerNodes{Count: larger.GetCount() + 1, Vcpus: max(larger.GetVcpus(), vcpus)}
		}
	}
	return larger, err
}

// maxGenerationsTried is far more replacements than any pool goes through.
const maxGenerationsTried = 1000

func unadoptable(name string, err error) error {
	e := *problem.From(err)
	e.Message = "no spec can describe " + name + " as it is: " + e.Message
	return &e
}

// standing returns a resolution with the machine types, image and zones that a
// live pool already has. They stay valid even if the catalog no longer lists
// them.
func (s *Planner) standing(spec *pb.NodePool, live *adapters.Pool) *state.Resolution {
	res := &state.Resolution{
		Selectors: selectorsOf(spec), Zones: spec.GetAllocation().GetZones(), CapacityType: capacityOf(spec),
		KubernetesVersion: live.Spec.GetKubernetesVersion(),
		Image:             &pb.Image{Id: spec.GetImage().GetId(), Name: spec.GetImage().GetName(), Source: pb.Image_PUBLIC},
	}
	for _, name := range spec.GetShape().GetMachineTypes() {
		shape := proto.CloneOf(spec.GetShape())
		shape.MachineTypes = []string{name}
		fits, err := fitting(shape, s.Catalog.MachineTypes)
		if err != nil {
			fits = []*pb.MachineType{{Name: name, Gpu: shape.GetGpu(), GpuAttached: shape.GetGpu() != nil}}
		}
		res.Machines = append(res.Machines, fits[0])
	}
	if len(res.GetMachines()) == 0 {
		return nil
	}
	needs := imageNeeds{res.GetMachines()[0], res.GetKubernetesVersion()}
	if known := keep(selected(spec.GetImage(), s.Catalog.Images), needs.suits); len(known) > 0 && spec.GetImage() != nil {
		res.Image = slices.MinFunc(known, betterImage)
	}
	return res
}

// Release plans to stop managing a pool. It has steps only if deletion
// protection is set in our record and not yet in the cloud, where it is then
// written so that it is not lost.
func (s *Planner) Release(sub Subject) (*Plan, error) {
	sub = sub.regrouped()
	live := sub.Current()
	if live == nil {
		return nil, problem.New(problem.PoolMissing, "%s is not in the cloud, so there is nothing to leave there; delete it instead", sub.Pool.GetSpec().GetName())
	}
	b := s.begin(sub, &state.Contract{Request: &state.Contract_Release_{Release: &state.Contract_Release{}}})
	if b.pool.GetSpec().GetDeletionProtection() {
		if _, err := b.setProtection(b.pool.GetCurrent(), live, true); err != nil {
			return nil, err
		}
	}
	if len(b.Tasks) > 0 {
		b.add(b.pool.GetCurrent(), &state.Task{Kind: &state.Task_Release_{Release: &state.Task_Release{}}})
	} else {
		b.pool = Released(b.pool, live)
	}
	return b.plan(pb.OperationMetadata_RELEASE, nil, live.Target()), nil
}

// Released returns a pool's record once it is no longer managed.
func Released(managed *state.Pool, live *adapters.Pool) *state.Pool {
	pool := Unmanaged(managed.GetSpec().GetName(), live)
	pool.Generation, pool.Operation, pool.Verb = managed.GetGeneration(), managed.GetOperation(), managed.GetVerb()
	pool.Current.Generation = managed.GetCurrent().GetGeneration()
	return pool
}

// Unmanaged returns the record of a pool that nodepoold lists but does not
// manage.
func Unmanaged(name string, live *adapters.Pool) *state.Pool {
	return &state.Pool{Spec: Found(name, live), Current: &state.Native{Name: live.NativeName, Id: live.NativeID, Created: true}}
}
