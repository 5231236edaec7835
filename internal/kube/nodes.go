package kube

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// The resource versions to list at.
const (
	cached = "0" // whatever the API server has in memory
	latest = ""
)

// Ready returns a test of whether a VM's Node is Ready now.
func (c *Cluster) Ready(ctx context.Context) (func(*pb.Node) bool, error) {
	nodes, err := c.list(ctx, cached)
	if err != nil {
		return nil, err
	}
	return func(vm *pb.Node) bool {
		n := nodes.find(vm)
		return n != nil && n.ready
	}, nil
}

// list reads all Nodes. Concurrent callers share the requests.
func (c *Cluster) list(ctx context.Context, version string) (index, error) {
	// A request's own timeout does not interrupt a credential plugin that hangs.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	nodes, err := c.lists.Do(ctx, version, func(ctx context.Context) (index, error) {
		nodes := index{}
		for options := (metav1.ListOptions{ResourceVersion: version, Limit: pageSize}); ; {
			page, err := c.client.CoreV1().Nodes().List(ctx, options)
			if err != nil {
				return nil, err
			}
			for i := range page.Items {
				nodes.add(&page.Items[i])
			}
			if page.Continue == "" {
				return nodes, nil
			}
			options = metav1.ListOptions{Continue: page.Continue, Limit: pageSize}
		}
	})
	if err != nil {
		return nil, classify("list nodes", err)
	}
	return nodes, nil
}

// node is the little that is kept of a Node.
type node struct {
	name            string
	created         time.Time
	ready, cordoned bool
}

// key is one way to know a Node. One of its fields is set.
type key struct{ vm, ip, name string }

// index finds the Nodes of VMs.
type index map[key]*node

// providerID has one group for each way that a cloud names a VM.
var providerID = regexp.MustCompile(`^(?:` + strings.Join([]string{
	`(?:qcloud|tencentcloud)://(?:[^/]*/)*(ins-[^/]+)`, // qcloud:///ZONE/ID
	`(?:alicloud://)?[a-z0-9-]+\.(i-[^./]+)`,           // REGION.ID
	`(?:oci://)?(ocid1\.instance\.[^/]+)`,              // OCID
	`gce://[^/]+/([^/]+/[^/]+)`,                        // gce://PROJECT/ZONE/NAME
}, "|") + `)$`)

// keysOf returns only the VM where a Node names one: addresses and names are
// reused, and a Node may outlive its VM.
func keysOf(n *corev1.Node) []key {
	if groups := providerID.FindStringSubmatch(n.Spec.ProviderID); groups != nil {
		return []key{{vm: cmp.Or(groups[1:]...)}}
	}
	keys := []key{{name: n.Name}}
	for _, address := range n.Status.Addresses {
		if address.Type == corev1.NodeInternalIP && address.Address != "" {
			keys = append(keys, key{ip: address.Address})
		}
	}
	return keys
}

// add lets the newer of two Nodes have a key that both claim.
func (x index) add(n *corev1.Node) {
	kept := &node{
		name: n.Name, created: n.CreationTimestamp.Time, cordoned: n.Spec.Unschedulable,
		ready: slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}),
	}
	for _, k := range keysOf(n) {
		if other := x[k]; other == nil || kept.created.After(other.created) {
			x[k] = kept
		}
	}
}

// find returns a VM's Node, or nil.
func (x index) find(vm *pb.Node) *node {
	if vm.GetNativeId() == "" {
		return nil
	}
	return cmp.Or(
		x[key{vm: vm.GetNativeId()}],
		x[key{vm: vm.GetZone() + "/" + vm.GetName()}],
		x[key{ip: vm.GetPrivateIp()}],
		x[key{name: strings.ToLower(vm.GetName())}],
	)
}
