package gkeemu

import (
	"cmp"
	"encoding/json"
	"iter"
	"net/http"
	"slices"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
)

const maxNodesPerZone = 1000

// pool is a node pool.
type pool struct {
	cluster *cluster
	// spec holds all but the fields that render works out.
	spec     *pb.NodePool
	template *template
	groups   []*group
	op       *operation
	// condition is the launch failure that the pool has not yet recovered from.
	condition *pb.StatusCondition
	// unfinished is set from the start of a roll until one succeeds.
	unfinished *upgrade
}

func (p *pool) id() string {
	if p.cluster.spec.Name == Cluster {
		return p.spec.Name
	}
	return p.cluster.spec.Name + "." + p.spec.Name
}

// allGroups includes the blue groups of a blue-green upgrade.
func (p *pool) allGroups() []*group {
	if p.unfinished == nil {
		return p.groups
	}
	return slices.Concat(p.unfinished.blue, p.groups)
}

func (p *pool) instances() iter.Seq2[*group, *instance] {
	return func(yield func(*group, *instance) bool) {
		for _, g := range p.allGroups() {
			for _, vm := range g.instances {
				if !yield(g, vm) {
					return
				}
			}
		}
	}
}

// atRest reports that nothing about the pool changes as time passes.
func (p *pool) atRest() bool {
	for _, vm := range p.instances() {
		if !vm.booted || vm.leaving {
			return false
		}
	}
	return p.op == nil
}

// target is how many nodes the pool aims for, without an upgrade's extra ones.
func (p *pool) target() int {
	total := 0
	for _, g := range p.groups {
		total += len(g.lasting())
	}
	return total
}

func members(groups []*group) []*instance {
	var vms []*instance
	for _, g := range groups {
		vms = append(vms, g.members()...)
	}
	return vms
}

func groupURLs(groups []*group) []string {
	var urls []string
	for _, g := range groups {
		urls = append(urls, g.url())
	}
	return urls
}

func (p *pool) status() pb.NodePool_Status {
	switch {
	case p.op != nil && p.op.wire.OperationType == pb.Operation_CREATE_NODE_POOL:
		return pb.NodePool_PROVISIONING
	case p.op != nil && p.op.wire.OperationType == pb.Operation_DELETE_NODE_POOL:
		return pb.NodePool_STOPPING
	case p.op != nil:
		return pb.NodePool_RECONCILING
	case p.condition == nil:
		return pb.NodePool_RUNNING
	case slices.ContainsFunc(members(p.allGroups()), func(vm *instance) bool { return vm.booted }):
		return pb.NodePool_RUNNING_WITH_ERROR
	default:
		return pb.NodePool_ERROR
	}
}

func (p *pool) render() *pb.NodePool {
	out := proto.CloneOf(p.spec)
	out.SelfLink = p.cluster.link(ProjectID) + "/nodePools/" + out.Name
	out.InstanceGroupUrls = groupURLs(p.allGroups())
	out.Status = p.status()
	out.Etag = etag(p.spec)
	out.UpdateInfo = p.updateInfo()
	// A /14 has room for 1,024 nodes.
	out.NetworkConfig.PodIpv4RangeUtilization = min(float64(len(members(p.allGroups())))/1024, 1)
	if p.condition != nil {
		out.Conditions = []*pb.StatusCondition{p.condition}
		out.StatusMessage = p.condition.Message //nolint:staticcheck // GKE still fills it.
	}
	return out
}

// addPool adds a pool with an empty group in each of its zones.
func (c *Cloud) addPool(cl *cluster, spec *pb.NodePool) *pool {
	p := &pool{cluster: cl, spec: spec, template: c.newTemplate(spec)}
	for _, zone := range spec.Locations {
		p.groups = append(p.groups, c.newGroup(p, zone))
	}
	cl.pools = append(cl.pools, p)
	return p
}

func (c *Cloud) dropPool(p *pool) {
	c.dropGroups(p.allGroups())
	p.cluster.changed()
	p.cluster.pools = slices.DeleteFunc(p.cluster.pools, func(other *pool) bool { return other == p })
}

func (c *Cloud) findStandardCluster(r *request) (*cluster, error) {
	cl, err := c.findCluster(r)
	if err == nil && cl.spec.Autopilot.GetEnabled() {
		return nil, errAutopilot()
	}
	return cl, err
}

func errAutopilot() error { return badRequest("Autopilot node pools cannot be accessed or modified.") }

func (cl *cluster) findPool(name string) (*pool, error) {
	for _, p := range cl.pools {
		if p.spec.Name == name {
			return p, nil
		}
	}
	return nil, poolNotFound(name)
}

func (c *Cloud) findPool(r *request) (*pool, error) {
	cl, err := c.findStandardCluster(r)
	if err != nil {
		return nil, err
	}
	return cl.findPool(r.path["pool"])
}

// findIdlePool finds a pool that can take a write.
func (c *Cloud) findIdlePool(r *request) (*pool, error) {
	p, err := c.findPool(r)
	if err != nil {
		return nil, err
	}
	return p, checkIdle(p.cluster.op, p.op)
}

func (c *Cloud) getNodePool(r *request, _ *pb.GetNodePoolRequest) (*pb.NodePool, error) {
	p, err := c.findPool(r)
	if err != nil {
		return nil, err
	}
	return p.render(), nil
}

func (c *Cloud) listNodePools(r *request, _ *pb.ListNodePoolsRequest) (json.RawMessage, error) {
	cl, err := c.findStandardCluster(r)
	if err != nil {
		return nil, err
	}
	return cl.reply(r, true)
}

func (c *Cloud) createNodePool(r *request, in *pb.CreateNodePoolRequest) (*pb.Operation, error) {
	cl, err := c.findStandardCluster(r)
	if err != nil {
		return nil, err
	}
	spec := in.NodePool
	if spec == nil {
		return nil, badRequest("Node_pool is required.")
	}
	if network := spec.NetworkConfig; network.GetPodIpv4CidrBlock() != "" && !network.GetCreatePodRange() {
		return nil, badRequest("Pod_ipv4_cidr_block can only be set with create_pod_range.")
	}
	cl.fillDefaults(spec)
	if err := cmp.Or(cl.validate(spec), checkIdle(cl.op)); err != nil {
		return nil, err
	}
	if a, count := spec.Autoscaling, spec.InitialNodeCount; a.GetEnabled() && count > a.MaxNodeCount && count*int32(len(spec.Locations)) > a.TotalMaxNodeCount {
		return nil, badRequest("Node_pool.initial_node_count must not be above the autoscaling maximum.")
	}
	if twin, _ := cl.findPool(spec.Name); twin != nil {
		return nil, cmp.Or[error](checkIdle(twin.op), refusal(http.StatusConflict, "ALREADY_EXISTS", "alreadyExists",
			"Already exists: projects/%s/locations/%s/clusters/%s/nodePools/%s.", ProjectID, cl.spec.Location, cl.spec.Name, spec.Name))
	}
	if err := c.checkQuota(spec, int(spec.InitialNodeCount)*len(spec.Locations)); err != nil {
		return nil, err
	}
	addServerValues(spec)
	p := c.addPool(cl, spec)
	return c.scale(c.begin(pb.Operation_CREATE_NODE_POOL, cl, p), p.groups), nil
}

func (c *Cloud) checkQuota(spec *pb.NodePool, newNodes int) error {
	available := c.cpuQuota - c.cpusUsed
	m, _ := findMachine(spec.Config.MachineType)
	if need := newNodes * m.vcpus; need > max(available, 0) {
		return forbidden("Insufficient regional quota to satisfy request: resource \"CPUS\": request requires '%d.0' and is short '%d.0'. project has a quota of '%d.0' with '%d.0' available.",
			need, need-available, c.cpuQuota, available)
	}
	return nil
}

// scale brings the groups to the pool's per-zone count, and ends the operation
// when their VMs are up or have failed. It drains the nodes that it removes.
func (c *Cloud) scale(op *operation, groups []*group) *pb.Operation {
	size := int(op.pool.spec.InitialNodeCount)
	var excess []*instance
	for _, g := range groups {
		c.resizeGroup(g, max(size, len(g.lasting())))
		excess = append(excess, g.excess(size)...)
	}
	c.drain(op, excess, func() {
		for g, vm := range op.pool.instances() {
			if slices.Contains(excess, vm) {
				c.terminate(g, vm)
			}
		}
		c.awaitLaunches(op, groups)
	})
	return op.wire
}

func (c *Cloud) awaitLaunches(op *operation, groups []*group) {
	p := op.pool
	wait := c.w.Delay
	for _, vm := range members(groups) {
		if vm.failure != nil {
			wait = max(wait, vm.due.Sub(c.now)) // an earlier failure gets its next try
		}
	}
	op.after(wait, func() {
		vms := members(groups)
		condition := shortfall(vms)
		if condition == nil {
			return
		}
		if effort := p.spec.BestEffortProvisioning; effort.GetEnabled() && op.wire.OperationType == pb.Operation_CREATE_NODE_POOL {
			booted := slices.DeleteFunc(vms, func(vm *instance) bool { return !vm.booted })
			if len(booted) >= int(effort.MinProvisionNodes) {
				return
			}
		}
		op.failWith(condition)
	})
}

func (c *Cloud) setSize(r *request, in *pb.SetNodePoolSizeRequest) (*pb.Operation, error) {
	p, err := c.findIdlePool(r)
	if err != nil {
		return nil, err
	}
	if p.spec.QueuedProvisioning.GetEnabled() {
		return nil, badRequest("Node pools with queued provisioning cannot be resized.")
	}
	newNodes := int(in.NodeCount)*len(p.groups) - len(members(p.groups))
	if err := cmp.Or(checkNodeCount("Node_count", in.NodeCount), c.checkQuota(p.spec, newNodes)); err != nil {
		return nil, err
	}
	p.spec.InitialNodeCount = in.NodeCount
	return c.scale(c.begin(pb.Operation_SET_NODE_POOL_SIZE, p.cluster, p), p.groups), nil
}

// deleteNodePool drains the nodes, drops the groups and only then the pool,
// which so lists groups that no longer exist. It waits for a disruption budget
// only if the pool says so.
func (c *Cloud) deleteNodePool(r *request, _ *pb.DeleteNodePoolRequest) (*pb.Operation, error) {
	p, err := c.findIdlePool(r)
	if err != nil {
		return nil, err
	}
	op := c.begin(pb.Operation_DELETE_NODE_POOL, p.cluster, p)
	remove := func() {
		for g, vm := range p.instances() {
			c.terminate(g, vm)
		}
		op.after(c.brief(), func() {
			c.dropGroups(p.allGroups())
			op.after(c.brief(), func() { c.dropPool(p) })
		})
	}
	if p.spec.NodeDrainConfig.GetRespectPdbDuringNodePoolDeletion() {
		c.drainEach(op, func() []*instance { return members(p.allGroups()) }, remove)
	} else {
		c.evict(members(p.allGroups()))
		remove()
	}
	return op.wire, nil
}

func (c *Cloud) setAutoscaling(r *request, in *pb.SetNodePoolAutoscalingRequest) (*pb.Operation, error) {
	p, err := c.findIdlePool(r)
	if err != nil {
		return nil, err
	}
	return c.changeAutoscaling(p, in.Autoscaling)
}

// changeAutoscaling replaces the whole object, so a policy left out is lost.
func (c *Cloud) changeAutoscaling(p *pool, autoscaling *pb.NodePoolAutoscaling) (*pb.Operation, error) {
	if autoscaling == nil {
		return nil, badRequest("Autoscaling is required.")
	}
	next := proto.CloneOf(p.spec)
	next.Autoscaling = autoscaling
	fillAutoscaling(next)
	if err := cmp.Or(checkAutoscaling(autoscaling), checkQueued(next)); err != nil {
		return nil, err
	}
	return c.changeInPlace(pb.Operation_UPDATE_CLUSTER, p, next), nil
}

func (c *Cloud) setManagement(r *request, in *pb.SetNodePoolManagementRequest) (*pb.Operation, error) {
	p, err := c.findIdlePool(r)
	if err != nil {
		return nil, err
	}
	if in.Management == nil {
		return nil, badRequest("Management is required.")
	}
	next := proto.CloneOf(p.spec)
	next.Management = in.Management
	if err := p.cluster.checkVersion(next); err != nil {
		return nil, err
	}
	return c.changeInPlace(pb.Operation_SET_NODE_POOL_MANAGEMENT, p, next), nil
}

// changeInPlace swaps the spec when the operation ends, and touches no VM.
func (c *Cloud) changeInPlace(kind pb.Operation_Type, p *pool, next *pb.NodePool) *pb.Operation {
	op := c.begin(kind, p.cluster, p)
	op.after(c.brief(), func() {
		if !op.cancelled() {
			p.spec = next
			op.reportProgress(0, 0, 0)
		}
	})
	return op.wire
}
