package gke

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// poolID keeps anything but a pool's name out of a request's path.
var poolID = regexp.MustCompile(`^[a-z0-9][-a-z0-9]*$`)

// Get reads one pool. A pool's native ID is its name: GKE gives it no other.
func (a *Adapter) Get(ctx context.Context, ref adapters.Ref) (*adapters.Pool, error) {
	raw, err := a.getPool(ctx, nativeName(ref))
	if err != nil {
		return nil, err
	}
	if ref.NativeID == "" && raw.GetConfig().GetMetadata()[markerUID] != ref.UID {
		return nil, adapters.Errorf(adapters.NotFound, "the node pool %s is someone else's", raw.GetName())
	}
	return a.observe(ctx, raw, a.getGroup)
}

func nativeName(ref adapters.Ref) string { return cmp.Or(ref.NativeID, ref.NativeName) }

// getPool says that a pool is not found only if the list of pools lacks it too.
func (a *Adapter) getPool(ctx context.Context, id string) (*nodePool, error) {
	if !poolID.MatchString(id) {
		return nil, adapters.Errorf(adapters.NotFound, "no GKE node pool can be named %q", id)
	}
	raw, err := call[nodePool](ctx, a, a.containerURL, get("GetNodePool", a.poolName(id)))
	if err == nil {
		return raw, nil
	}
	if adapters.ClassOf(err) != adapters.NotFound {
		return nil, a.explain(ctx, err)
	}
	listed, failed := a.listOwnPools(ctx)
	if i := slices.IndexFunc(listed, func(p *nodePool) bool { return p.GetName() == id }); i >= 0 {
		return listed[i], nil
	}
	return nil, cmp.Or(failed, err)
}

// explain names the cause when GKE rejects a plain read because of Autopilot.
func (a *Adapter) explain(ctx context.Context, err error) error {
	if class := adapters.ClassOf(err); class != adapters.Invalid && class != adapters.Refused {
		return err
	}
	if cluster, failed := a.getCluster(ctx); failed == nil && cluster.GetAutopilot().GetEnabled() {
		return problem.New(problem.Unsupported, autopilotRefusal, a.traits.ClusterID)
	}
	return err
}

// groupFinder returns an instance group, or nil if it is gone.
type groupFinder func(context.Context, groupRef) (*instanceGroup, error)

// getGroup says that a group is gone only if its zone's list lacks it too.
func (a *Adapter) getGroup(ctx context.Context, ref groupRef) (*instanceGroup, error) {
	g, err := compute[instanceGroup](ctx, a, get(actionGetGroup, ref.path()))
	if !hasCode(err, codeNotFound) {
		return g, err
	}
	req := get(actionListGroups, ref.zoneRef.path()+"/instanceGroupManagers")
	req.query = url.Values{"filter": {"name = " + ref.name}}
	listed, err := readPages[*instanceGroup](ctx, a, req)
	if i := slices.IndexFunc(listed, func(g *instanceGroup) bool { return g.Name == ref.name }); i >= 0 {
		return listed[i], nil
	}
	return nil, err
}

// group is one of a pool's instance groups.
type group struct {
	*instanceGroup
	ref groupRef
	// blue marks the old groups during a blue-green upgrade.
	blue bool
}

// stable reports whether the group is at its target size with every VM running from the
// current template, so that its VMs need not be listed.
func (g group) stable() bool {
	return g.Status.IsStable && g.CurrentActions.None == g.TargetSize && !g.upgrading()
}

// upgrading reports whether the group has VMs from an older template.
func (g group) upgrading() bool {
	return g.Status.VersionTarget != nil && !g.Status.VersionTarget.IsReached
}

// groupsOf returns those of a pool's groups that exist.
func groupsOf(ctx context.Context, raw *nodePool, find groupFinder) ([]group, error) {
	blue := raw.GetUpdateInfo().GetBlueGreenInfo().GetBlueInstanceGroupUrls()
	var groups []group
	for _, link := range raw.GetInstanceGroupUrls() {
		ref, err := parseGroupURL(link)
		if err != nil {
			return nil, err
		}
		g, err := find(ctx, ref)
		if err != nil {
			return nil, err
		}
		if g != nil {
			groups = append(groups, group{g, ref, slices.Contains(blue, link)})
		}
	}
	return groups, nil
}

// vmCounts counts the VMs of some groups.
type vmCounts struct {
	target, ready, existing, outdated, failed, unstarted int32
	// failure is that of the first VM that did not launch.
	failure *adapters.Error
}

func (a *Adapter) count(ctx context.Context, g group, t *vmCounts) error {
	t.target += g.TargetSize
	if g.stable() {
		t.ready += g.TargetSize
		t.existing += g.TargetSize
		return nil
	}
	members, err := a.instances(ctx, g.ref)
	for _, m := range members {
		state := m.state()
		if state == pb.Node_FAILED {
			t.failed++
			t.failure = cmp.Or(t.failure, m.failure(g.ref.zone))
			continue
		}
		if t.existing++; m.ID == "" && state == pb.Node_CREATING {
			t.unstarted++
		}
		if state == pb.Node_READY {
			t.ready++
		}
		if m.outdated(g) {
			t.outdated++
		}
	}
	return err
}

// observe joins a pool with its groups.
func (a *Adapter) observe(ctx context.Context, raw *nodePool, find groupFinder) (*adapters.Pool, error) {
	groups, err := groupsOf(ctx, raw, find)
	if err != nil {
		return nil, err
	}
	var blue, green vmCounts
	layout := notes{Initial: raw.GetInitialNodeCount()}
	for _, g := range groups {
		t := &green
		if g.blue {
			t = &blue
		}
		before := *t
		if err := a.count(ctx, g, t); err != nil {
			return nil, err
		}
		if !g.blue {
			z := zoneSize{Zone: g.ref.zone, Target: g.TargetSize, Failed: min(t.failed-before.failed, g.TargetSize)}
			z.Unstarted = min(t.unstarted-before.unstarted, z.Target-z.Failed)
			if len(raw.GetUpdateInfo().GetBlueGreenInfo().GetBlueInstanceGroupUrls()) == 0 {
				z.Group = g.ref.path()
			}
			layout.Zones = append(layout.Zones, z)
		}
	}
	// During a blue-green upgrade the pool has two sets of groups. The larger gives its
	// size.
	target := max(blue.target, green.target)
	phase := phaseOf(raw.GetStatus())
	layout.HalfUpgraded = phase != adapters.Updating && blue.target > 0
	if phase == adapters.Updating && green.outdated > 0 && blue.target == 0 {
		surge, err := a.surge(ctx, raw, green)
		if err != nil {
			return nil, err
		}
		target -= surge
		green.ready = min(green.ready, target)
	}
	if phase == adapters.Creating {
		// The groups come one by one. After this, initialNodeCount goes stale.
		target = max(target, raw.GetInitialNodeCount()*int32(len(raw.GetLocations())))
	}
	blueprint, err := a.blueprints.of(raw)
	if err != nil {
		return nil, err
	}
	metadata, spec := raw.GetConfig().GetMetadata(), proto.CloneOf(blueprint.GetSpec())
	spec.Size.Desired = &target
	pool := &adapters.Pool{
		Ref: adapters.Ref{
			Marker:     adapters.Marker{UID: metadata[markerUID], ID: metadata[markerID]},
			NativeName: raw.GetName(), NativeID: raw.GetName(),
		},
		Spec:       spec,
		Blueprint:  blueprint,
		Phase:      phase,
		Backing:    pb.NodePoolStatus_MANAGED_POOL,
		Revision:   raw.GetEtag(),
		Notes:      adapters.Notes(layout),
		Birthmarks: groupNames(raw),
		Ready:      max(blue.ready, green.ready),
		Readiness:  pb.NodePoolStatus_VM,
		Existing:   blue.existing + green.existing,
		Outdated:   new(blue.existing + green.outdated),
		Drains:     true,
	}
	pool.TargetFalls = green.target < blue.target
	if layout.HalfUpgraded {
		pool.Stuck = adapters.Errorf(adapters.Refused, "a blue-green upgrade has stopped half way, and both sets of nodes are kept; roll the pool to finish it")
	}
	// If someone resizes the pool during an upgrade, their nodes cannot be told from surge
	// nodes.
	pool.TargetEstimated = phase == adapters.Updating && (*pool.Outdated > 0 || slices.ContainsFunc(groups, group.upgrading))
	// Nor can a new pool's groups that GKE has yet to size be told from those that someone has shrunk.
	if phase == adapters.Creating && len(groups) == len(raw.GetLocations()) && green.target < target {
		pool.TargetEstimated = true
	}
	for _, g := range groups {
		pool.Groups = append(pool.Groups, g.ref.zone+"/"+g.BaseInstanceName)
	}
	if pool.Failure = poolFailure(raw, pool, cmp.Or(green.failure, blue.failure)); pool.Failure != nil {
		pool.Failure.MachineType = raw.GetConfig().GetMachineType()
	}
	if raw.GetAutoscaling().GetAutoprovisioned() {
		pool.Owner = "GKE node auto-provisioning"
	}
	return pool, nil
}

// surge estimates how many of a pool's VMs a running upgrade has added for a while.
// Compute counts them in its groups' sizes, and a successor must not get them too.
func (a *Adapter) surge(ctx context.Context, raw *nodePool, t vmCounts) (int32, error) {
	op, err := a.latestOperation(ctx, raw.GetName())
	before := withNodeCounts(working, op).NodesTotal
	if err != nil || op.GetOperationType() != containerpb.Operation_UPGRADE_NODES || before == 0 {
		return 0, err
	}
	return max(min(raw.GetUpgradeSettings().GetMaxSurge(), t.target-before, t.outdated, t.target-t.outdated), 0), nil
}

// groupNames are the names of a pool's instance groups, which end in a random hash. They
// tell the pool from a later one of the same name.
func groupNames(raw *nodePool) []string {
	var names []string
	for _, link := range raw.GetInstanceGroupUrls() {
		names = append(names, path.Base(link))
	}
	return sorted(names)
}

func groupNamesText(raw *nodePool) string { return strings.Join(groupNames(raw), " ") }

func phaseOf(status containerpb.NodePool_Status) adapters.Phase {
	switch status {
	case containerpb.NodePool_PROVISIONING:
		return adapters.Creating
	case containerpb.NodePool_RECONCILING:
		return adapters.Updating
	case containerpb.NodePool_STOPPING:
		return adapters.Deleting
	default:
		return adapters.Settled
	}
}

// poolFailure prefers a VM's latest launch error to the pool's conditions, which still
// report a stock-out after the groups have recovered from it.
func poolFailure(raw *nodePool, pool *adapters.Pool, launch *adapters.Error) *adapters.Error {
	if launch != nil && pool.Ready < pool.Target() {
		return launch
	}
	status := raw.GetStatus()
	if status != containerpb.NodePool_ERROR && status != containerpb.NodePool_RUNNING_WITH_ERROR {
		return nil
	}
	e := conditionFailure(raw.GetConditions(), status.String(), raw.GetStatusMessage()) //nolint:staticcheck // some failures set only the deprecated field
	shortage := e.Class == adapters.StockOut || e.Class == adapters.Quota
	if pool.Existing < pool.Target() || (status == containerpb.NodePool_ERROR && !shortage) {
		return e
	}
	return nil
}
