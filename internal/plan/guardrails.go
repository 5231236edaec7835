package plan

import (
	"path"
	"regexp"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/state"
)

// AllowedTypes returns the machine types that the cluster's guardrails let a pool
// use. The catalog keeps the rest, which pools that exist may have.
func AllowedTypes(catalog *adapters.Catalog) []*pb.MachineType {
	if len(catalog.Guardrails.GetAllowedMachineTypes()) == 0 {
		return catalog.MachineTypes
	}
	return keep(catalog.MachineTypes, func(t *pb.MachineType) bool { return allowed(t, catalog) })
}

var sizeSuffix = regexp.MustCompile(`-\d+-\d+$`)

// allowed judges a type whose name holds its size, such as n2-custom-6-20480, by
// its family: n2-custom or n2-custom-* allows every size.
func allowed(t *pb.MachineType, catalog *adapters.Catalog) bool {
	names := []string{t.GetName()}
	if t.GetFlex().GetSizeInName() {
		family := sizeSuffix.ReplaceAllString(t.GetName(), "")
		names = []string{family, family + "-"}
	}
	for _, pattern := range catalog.Guardrails.GetAllowedMachineTypes() {
		for _, name := range names {
			if match, _ := path.Match(pattern, name); match { // the config admits only valid patterns
				return true
			}
		}
	}
	return len(catalog.Guardrails.GetAllowedMachineTypes()) == 0
}

func notAllowed(field, name string, catalog *adapters.Catalog) error {
	return problem.Field(problem.Guardrail, field, "the cluster's guardrails do not allow %s; they allow %s", name, some(catalog.Guardrails.GetAllowedMachineTypes()))
}

// fittingAllowed is fitting, among the allowed types.
func fittingAllowed(shape *pb.Shape, catalog *adapters.Catalog) ([]*pb.MachineType, error) {
	for _, name := range shape.GetMachineTypes() {
		if variants := named(name, catalog.MachineTypes); len(variants) > 0 && !allowed(variants[0], catalog) {
			return nil, notAllowed("shape.machineTypes", name, catalog)
		}
	}
	fits, err := fitting(shape, AllowedTypes(catalog))
	if err != nil {
		if others, _ := fitting(shape, catalog.MachineTypes); len(others) > 0 {
			return nil, notAllowed("shape", "any type that fits, such as "+others[0].GetName(), catalog)
		}
	}
	return fits, err
}

// usage is what a pool counts for.
type usage struct{ nodes, vcpus int64 }

// usageOf counts a stored pool at the larger of what was asked and what the cloud
// aims for (as last observed, or live), and one that is being replaced at the
// larger of its two selves.
func usageOf(pool *state.Pool, live int32, catalog *adapters.Catalog) (most usage) {
	for i, native := range pool.Natives() {
		res, target := native.GetResolution(), int32(0)
		if i == 0 {
			target = max(live, pool.GetObservation().GetStatus().GetTargetNodes())
		}
		if res == nil {
			res = asFound(pool.GetSpec())
		}
		u := usageAt(pool.GetSpec(), res, max(target, res.GetSpec().GetSize().GetDesired()), catalog)
		most = usage{max(most.nodes, u.nodes), max(most.vcpus, u.vcpus)}
	}
	return most
}

// asFound stands in for the resolution of a pool that is not managed.
func asFound(spec *pb.NodePool) *state.Resolution {
	return &state.Resolution{Spec: spec, Zones: spec.GetAllocation().GetZones()}
}

// usageAt counts a pool that an autoscaler may grow at its maximum, and each node
// as the largest of its types.
func usageAt(spec *pb.NodePool, res *state.Resolution, count int32, catalog *adapters.Catalog) usage {
	nodes := int64(count)
	if !ownsCount(spec) {
		perZone := int64(res.GetSpec().GetGke().GetPerZoneLimits().GetMax())
		nodes = max(nodes, int64(spec.GetSize().GetMax()), perZone*int64(len(res.GetZones())))
	}
	each := res.GetSpec().GetShape().GetVcpus()
	for _, name := range res.GetSpec().GetShape().GetMachineTypes() {
		vcpus, _ := SizeOf(name, catalog)
		each = max(each, vcpus)
	}
	for _, t := range res.GetMachines() {
		each = max(each, t.GetVcpus())
	}
	return usage{nodes, nodes * int64(each)}
}

// CheckGuardrails refuses a plan that grows a pool past the cluster's bounds, or
// on a type that is no longer allowed. What does not grow always passes. It calls
// pools, for all of the cluster's, only if it must add them up.
func (p *Plan) CheckGuardrails(before *state.Pool, live *adapters.Pool, catalog *adapters.Catalog, pools func() ([]*state.Pool, error)) error {
	if !slices.Contains([]pb.OperationMetadata_Verb{pb.OperationMetadata_CREATE, pb.OperationMetadata_UPDATE, pb.OperationMetadata_RESIZE}, p.Verb) || catalog.Guardrails == nil {
		return nil
	}
	var target int32
	if live != nil {
		target = live.Target()
	}
	was := usageOf(before, target, catalog)
	will := usageAt(p.Pool.GetSpec(), p.Resolution, max(p.Nodes, p.Resolution.GetSpec().GetSize().GetDesired()), catalog)
	for _, t := range p.Resolution.GetMachines() {
		if will.nodes > was.nodes && !allowed(t, catalog) {
			return notAllowed("size", "more nodes of "+t.GetName(), catalog)
		}
	}
	bounds := catalog.Guardrails
	checkNodes, checkVCPUs := bounds.MaxNodes != nil && will.nodes > was.nodes, bounds.MaxVcpus != nil && will.vcpus > was.vcpus
	if !checkNodes && !checkVCPUs {
		return nil
	}
	all, err := pools()
	if err != nil {
		return err
	}
	var rest usage
	for _, pool := range all {
		if pool.GetSpec().GetName() != p.Pool.GetSpec().GetName() {
			u := usageOf(pool, 0, catalog)
			rest = usage{rest.nodes + u.nodes, rest.vcpus + u.vcpus}
		}
	}
	switch {
	case checkNodes && rest.nodes+will.nodes > int64(bounds.GetMaxNodes()):
		return overBound("maxNodes", "nodes", bounds.GetMaxNodes(), rest.nodes, will.nodes)
	case checkVCPUs && rest.vcpus+will.vcpus > int64(bounds.GetMaxVcpus()):
		return overBound("maxVcpus", "vCPUs", bounds.GetMaxVcpus(), rest.vcpus, will.vcpus)
	}
	return nil
}

func overBound(guardrail, unit string, bound int32, rest, wanted int64) error {
	return problem.Field(problem.Guardrail, "size", "the pool would count for %d %s, but the cluster may have %d and its other pools count for %d; an autoscaled pool counts at its maximum",
		wanted, unit, bound, rest).With("guardrail", guardrail)
}

// outgrows reports whether a fallback would take more vCPUs than the guardrails
// counted when the change was accepted.
func (s *Site) outgrows(p placement, accepted *state.Resolution) bool {
	bounds := s.Catalog.Guardrails
	return bounds != nil && bounds.MaxVcpus != nil && p.machines[0].GetVcpus() > accepted.GetMachines()[0].GetVcpus()
}
