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

// holdout is a pod that is still on its Node.
type holdout struct {
	// refusal is why it cannot be evicted; it is empty for one that is shutting down.
	pod, node, refusal string
}

// Drain cordons the VMs' Nodes and asks once to evict each of their pods. It
// returns the pod most in the way and why, or "" once none is left.
func (c *Cluster) Drain(ctx context.Context, vms []*pb.Node, owner string) (blocker string, err error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	// All are cordoned first, so that no pod moves to a Node that is also going.
	nodes, err := c.cordon(ctx, vms, owner)
	if err != nil {
		return "", err
	}
	left := make([][]holdout, len(nodes))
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
	// A Node that a stale cache lacks would pass for drained.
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

// evict returns the pods that a Node had, unless they turn out to be gone.
func (c *Cluster) evict(ctx context.Context, n *node) ([]holdout, error) {
	pods, err := c.evictable(ctx, n)
	if err != nil {
		return nil, err
	}
	var left []holdout
	for _, pod := range pods {
		h := holdout{pod: pod.Namespace + "/" + pod.Name, node: n.name}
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

// refusal returns the API server's reason to keep a pod, such as a disruption
// budget or a webhook. It returns "" if the fault is in our access instead.
func refusal(err error) string {
	e, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || apierrors.IsUnauthorized(err) {
		return ""
	}
	// Admission answers 403 as RBAC does, and only its words tell them apart.
	if apierrors.IsForbidden(err) && !strings.Contains(e.Error(), " denied ") && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return ""
	}
	reason := e.Error()
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		reason = cause.Message
	}
	return strings.TrimSuffix(reason, ".")
}

// describe names a refused pod if there is one, as the others leave by themselves.
func describe(left []holdout) string {
	if len(left) == 0 {
		return ""
	}
	h, why := left[0], "is still shutting down"
	if i := slices.IndexFunc(left, func(h holdout) bool { return h.refusal != "" }); i >= 0 {
		h, why = left[i], "cannot be evicted: "+left[i].refusal
	}
	text := fmt.Sprintf("pod %s on %s %s", h.pod, h.node, why)
	if len(left) > 1 {
		text += fmt.Sprintf(" (%d pods are left)", len(left))
	}
	return text
}
