package kube_test

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
)

// world is one test's namespace and Nodes, in which it plays the kubelets and
// the controllers.
type world struct {
	*apiServer
	t  *testing.T
	ns string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{server(t), t, "test-" + rand.String(6)}
	_, err := w.admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}, metav1.CreateOptions{})
	must(t, err)
	t.Cleanup(func() {
		ctx, now := context.Background(), *metav1.NewDeleteOptions(0)
		must(t, w.admin.CoreV1().Pods(w.ns).DeleteCollection(ctx, now, metav1.ListOptions{}))
		must(t, w.admin.CoreV1().Nodes().DeleteCollection(ctx, now, metav1.ListOptions{LabelSelector: "test=" + w.ns}))
	})
	return w
}

func (w *world) addNode(name, providerID, ip string, ready corev1.ConditionStatus) {
	w.t.Helper()
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"test": w.ns}},
		Spec:       corev1.NodeSpec{ProviderID: providerID},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
	if ip != "" {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}}
	}
	_, err := w.admin.CoreV1().Nodes().Create(w.t.Context(), node, metav1.CreateOptions{})
	must(w.t, err)
}

func (w *world) setReady(name string, ready corev1.ConditionStatus) {
	w.t.Helper()
	_, err := w.admin.CoreV1().Nodes().PatchStatus(w.t.Context(), name, []byte(`{"status":{"conditions":[{"type":"Ready","status":"`+ready+`"}]}}`))
	must(w.t, err)
}

func (w *world) cordoned(name string) bool {
	w.t.Helper()
	node, err := w.admin.CoreV1().Nodes().Get(w.t.Context(), name, metav1.GetOptions{})
	must(w.t, err)
	return node.Spec.Unschedulable
}

// setCordon does what kubectl cordon and uncordon do.
func (w *world) setCordon(name string, cordoned bool) {
	w.t.Helper()
	_, err := w.admin.CoreV1().Nodes().Patch(w.t.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, cordoned), metav1.PatchOptions{})
	must(w.t, err)
}

// addPod adds a running pod with no controller.
func (w *world) addPod(name, node string, edits ...func(*corev1.Pod)) {
	w.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod": name}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "c", Image: "none"}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	pod, err := w.admin.CoreV1().Pods(w.ns).Create(w.t.Context(), pod, metav1.CreateOptions{})
	must(w.t, err)
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	_, err = w.admin.CoreV1().Pods(w.ns).UpdateStatus(w.t.Context(), pod, metav1.UpdateOptions{})
	must(w.t, err)
}

// evicted returns the names of the pods that are shutting down, in order.
func (w *world) evicted() []string {
	w.t.Helper()
	pods, err := w.admin.CoreV1().Pods(w.ns).List(w.t.Context(), metav1.ListOptions{})
	must(w.t, err)
	var names []string
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

// stopPod confirms that a pod has stopped.
func (w *world) stopPod(name string) {
	w.t.Helper()
	must(w.t, w.admin.CoreV1().Pods(w.ns).Delete(w.t.Context(), name, *metav1.NewDeleteOptions(0)))
}

// addBudget gives a pod a disruption budget whose status is yet to be computed.
func (w *world) addBudget(pod string) {
	w.t.Helper()
	_, err := w.admin.PolicyV1().PodDisruptionBudgets(w.ns).Create(w.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "quorum"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"pod": pod}}},
	}, metav1.CreateOptions{})
	must(w.t, err)
}

func (w *world) allowDisruptions(n int32) {
	w.t.Helper()
	budgets := w.admin.PolicyV1().PodDisruptionBudgets(w.ns)
	budget, err := budgets.Get(w.t.Context(), "quorum", metav1.GetOptions{})
	must(w.t, err)
	budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation, DisruptionsAllowed: n, DesiredHealthy: 1, CurrentHealthy: 1 + n}
	_, err = budgets.UpdateStatus(w.t.Context(), budget, metav1.UpdateOptions{})
	must(w.t, err)
}
