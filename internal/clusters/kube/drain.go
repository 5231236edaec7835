package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

const (
	// passTimeout keeps one Drain within an operation's turn. The next poll goes
	// on from where it stopped.
	passTimeout = 20 * time.Second
	// nodesAtOnce bounds a drain's requests in flight, in place of a rate limit.
	nodesAtOnce = 16
)

// remainingPod is a pod that is still on its Node.
type remainingPod struct {
	// refusal is why it cannot be evicted; it is empty for one that is shutting down.
	pod, node, refusal string
}

// Drain cordons the VMs' Nodes and tries once to evict each of their pods. It
// describes a pod that still blocks the drain, or returns "" once none is left.
func (c *Cluster) Drain(ctx context.Context, vms []*pb.Node, owner string) (blocker string, err error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	// All are cordoned first, so that no pod moves to a Node that is also going.
	nodes, err := c.cordon(ctx, vms, owner)
	if err != nil {
		return "", err
	}
	left := make([][]remainingPod, len(nodes))
	if err := each(ctx, len(nodes), func(ctx context.Context, i int) (err error) {
		left[i], err = c.evict(ctx, nodes[i])
		return err
	}); err != nil {
		return "", err
	}
	return describe(slices.Concat(left...)), nil
}

// Drained implements clusters.Kube.
func (c *Cluster) Drained(ctx context.Context, vms []*pb.Node) (bool, error) {
	if len(vms) == 0 {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	// Bypass the API server's cache: a Node that is missing from it would count
	// as drained.
	all, err := c.list(ctx, latest)
	if err != nil {
		return false, err
	}
	nodes := all.findAll(vms)
	if slices.ContainsFunc(nodes, func(n *node) bool { return !n.cordoned }) {
		return false, nil
	}
	occupied := make([]bool, len(nodes))
	err = each(ctx, len(nodes), func(ctx context.Context, i int) error {
		pods, err := c.evictable(ctx, nodes[i])
		occupied[i] = len(pods) > 0
		return err
	})
	return err == nil && !slices.Contains(occupied, true), err
}

func each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(nodesAtOnce)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// evict tries to evict a Node's pods, and returns those that may still be on
// it.
func (c *Cluster) evict(ctx context.Context, n *node) ([]remainingPod, error) {
	pods, err := c.evictable(ctx, n)
	if err != nil {
		return nil, err
	}
	var left []remainingPod
	for _, pod := range pods {
		h := remainingPod{pod: pod.Namespace + "/" + pod.Name, node: n.name}
		if pod.DeletionTimestamp == nil {
			err := c.evictPod(ctx, &pod)
			if apierrors.IsNotFound(err) {
				continue
			}
			if h.refusal = refusal(err); err != nil && h.refusal == "" {
				return nil, classify("evict "+h.pod, err)
			}
		}
		left = append(left, h)
	}
	return left, nil
}

// refusal returns why the API server refused an eviction, such as a disruption
// budget or a webhook. It returns "" for any other error, such as a lack of
// permission.
func refusal(err error) string {
	e, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || apierrors.IsUnauthorized(err) {
		return ""
	}
	// Admission control and RBAC both answer 403, and only the message tells them
	// apart.
	if apierrors.IsForbidden(err) && !strings.Contains(e.Error(), " denied ") && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return ""
	}
	reason := e.Error()
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		reason = cause.Message
	}
	return strings.TrimSuffix(reason, ".")
}

// describe says which pod blocks a drain. It prefers one whose eviction was
// refused, since the others are shutting down and will go by themselves.
func describe(left []remainingPod) string {
	if len(left) == 0 {
		return ""
	}
	h, why := left[0], "is still shutting down"
	if i := slices.IndexFunc(left, func(h remainingPod) bool { return h.refusal != "" }); i >= 0 {
		h, why = left[i], "cannot be evicted: "+left[i].refusal
	}
	text := fmt.Sprintf("pod %s on %s %s", h.pod, h.node, why)
	if len(left) > 1 {
		text += fmt.Sprintf(" (%d pods are left)", len(left))
	}
	return text
}
