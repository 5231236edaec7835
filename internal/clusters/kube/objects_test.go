package kube_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	w.do(http.MethodPost, "/api/v1/namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}, nil)
	t.Cleanup(func() {
		must(t, w.call(context.Background(), http.MethodDelete, w.podsPath()+atOnce, nil, nil))
		must(t, w.call(context.Background(), http.MethodDelete, nodesPath+"?labelSelector=test%3D"+w.ns, nil, nil))
	})
	return w
}

const (
	nodesPath = "/api/v1/nodes"
	atOnce    = "?gracePeriodSeconds=0"
)

func (w *world) podsPath() string { return "/api/v1/namespaces/" + w.ns + "/pods" }

func (w *world) budgetsPath() string {
	return "/apis/policy/v1/namespaces/" + w.ns + "/poddisruptionbudgets"
}

func (w *world) do(method, path string, body, reply any) {
	w.t.Helper()
	must(w.t, w.call(w.t.Context(), method, path, body, reply))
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
	w.do(http.MethodPost, nodesPath, node, nil)
}

func (w *world) setReady(name string, ready corev1.ConditionStatus) {
	w.t.Helper()
	w.do(http.MethodPatch, nodesPath+"/"+name+"/status", json.RawMessage(`{"status":{"conditions":[{"type":"Ready","status":"`+ready+`"}]}}`), nil)
}

func (w *world) cordoned(name string) bool {
	w.t.Helper()
	var node corev1.Node
	w.do(http.MethodGet, nodesPath+"/"+name, nil, &node)
	return node.Spec.Unschedulable
}

// setCordon does what kubectl cordon and uncordon do.
func (w *world) setCordon(name string, cordoned bool) {
	w.t.Helper()
	w.do(http.MethodPatch, nodesPath+"/"+name, json.RawMessage(fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, cordoned)), nil)
}

// addDaemonSet adds one that makes no pods.
func (w *world) addDaemonSet(name string) {
	w.t.Helper()
	labels := map[string]string{"pod": name}
	w.do(http.MethodPost, "/apis/apps/v1/namespaces/"+w.ns+"/daemonsets", &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "none"}}},
		}},
	}, nil)
}

// ownedBy is an edit that gives a pod an owner.
func ownedBy(apiVersion, kind, name string, controller bool) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: "1", Controller: &controller}}
	}
}

// pods returns the names of all pods that are not shutting down, in order.
func (w *world) pods() []string {
	w.t.Helper()
	var pods corev1.PodList
	w.do(http.MethodGet, w.podsPath(), nil, &pods)
	var names []string
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

// addPod adds a pod that is running and has no controller, unless an edit says otherwise.
func (w *world) addPod(name, node string, edits ...func(*corev1.Pod)) {
	w.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod": name}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "c", Image: "none"}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	phase := cmp.Or(pod.Status.Phase, corev1.PodRunning)
	w.do(http.MethodPost, w.podsPath(), pod, pod)
	pod.Status.Phase, pod.Status.Conditions = phase, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	w.do(http.MethodPut, w.podsPath()+"/"+name+"/status", pod, nil)
}

// evicted returns the names of the pods that are shutting down, in order.
func (w *world) evicted() []string {
	w.t.Helper()
	var pods corev1.PodList
	w.do(http.MethodGet, w.podsPath(), nil, &pods)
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
	w.do(http.MethodDelete, w.podsPath()+"/"+name+atOnce, nil, nil)
}

// addBudget gives a pod a disruption budget whose status is yet to be computed.
func (w *world) addBudget(pod string) {
	w.t.Helper()
	w.do(http.MethodPost, w.budgetsPath(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "quorum"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"pod": pod}}},
	}, nil)
}

func (w *world) allowDisruptions(n int32) {
	w.t.Helper()
	var budget policyv1.PodDisruptionBudget
	w.do(http.MethodGet, w.budgetsPath()+"/quorum", nil, &budget)
	budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation, DisruptionsAllowed: n, DesiredHealthy: 1, CurrentHealthy: 1 + n}
	w.do(http.MethodPut, w.budgetsPath()+"/quorum/status", &budget, nil)
}
