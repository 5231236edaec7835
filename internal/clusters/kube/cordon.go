package kube

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

const (
	// ownerAnnotation is on each Node that we cordoned, and holds the pool's uid.
	ownerAnnotation = "nodepoold.io/cordoned-for"
	// patchTries is how often a Node may change between our read and our patch,
	// as it does whenever its kubelet reports, before the caller hears of it.
	patchTries = 3
)

// Cordon implements clusters.Kube.
func (c *Cluster) Cordon(ctx context.Context, vms []*pb.Node, owner string) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	_, err := c.cordon(ctx, vms, owner)
	return err
}

// cordon returns the VMs' Nodes. It leaves alone one that is cordoned already, so
// a cordon of someone else's does not become ours.
func (c *Cluster) cordon(ctx context.Context, vms []*pb.Node, owner string) (nodes []*node, err error) {
	if len(vms) == 0 {
		return nil, nil
	}
	err = c.setOwner(ctx, "cordon", &owner, func(all *index) []*node {
		nodes = all.findAll(vms)
		return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.cordoned })
	})
	return nodes, err
}

// Uncordon implements clusters.Kube.
func (c *Cluster) Uncordon(ctx context.Context, owner string, except ...*pb.Node) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	return c.setOwner(ctx, "uncordon", nil, func(all *index) []*node {
		staying := map[*node]bool{}
		for _, vm := range except {
			staying[all.find(vm)] = true
		}
		return slices.DeleteFunc(slices.Clone(all.byOwner[owner]), func(n *node) bool { return staying[n] })
	})
}

// setOwner cordons the Nodes that pick returns for an owner, or uncordons them if
// that is nil. Each patch holds only if the Node is still as pick saw it.
func (c *Cluster) setOwner(ctx context.Context, action string, owner *string, pick func(*index) []*node) error {
	for try := 1; ; try++ {
		// A Node that a stale cache lacks would be passed over.
		all, err := c.list(ctx, latest)
		if err != nil {
			return err
		}
		nodes := pick(all)
		err = each(ctx, len(nodes), func(ctx context.Context, i int) error { return c.patch(ctx, action, nodes[i], owner) })
		if adapters.ClassOf(err) != adapters.Busy || try == patchTries {
			return err
		}
	}
}

// cordonPatch is a JSON merge patch, in which null removes a field.
type cordonPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable bool `json:"unschedulable"`
	} `json:"spec"`
}

func (c *Cluster) patch(ctx context.Context, action string, n *node, owner *string) error {
	var patch cordonPatch
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = n.version, map[string]*string{ownerAnnotation: owner}
	patch.Spec.Unschedulable = owner != nil
	data, err := json.Marshal(patch)
	if err == nil {
		err = c.core.Patch(types.MergePatchType).Resource("nodes").Name(n.name).Body(data).Do(ctx).Error()
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return classify(action+" "+n.name, err)
	}
	return nil
}
