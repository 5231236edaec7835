package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/adapters/providers"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/clusters/kube"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

func wantError(t *testing.T, err error, class adapters.Class, mention string) {
	t.Helper()
	if adapters.ClassOf(err) != class || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v (%s), want a %s error that mentions %q and holds no secret", err, adapters.ClassOf(err), class, mention)
	}
}

func openKube(kubeconfig *configpb.Secret) (*kube.Cluster, error) {
	return kube.Open(kubeconfig, providers.Descriptors)
}

func TestOpenRefusesBadKubeconfigs(t *testing.T) {
	const local = `server: "https://127.0.0.1:1"`
	t.Setenv("KUBECONFIG", file(t, kubeconfigText(local, "")).GetFile())
	for text, mention := range map[string]string{
		"":                                   "empty",
		"hunter2":                            "does not parse",
		"kind: hunter2\napiVersion: v1":      "does not parse",
		"{}":                                 "current-context",
		kubeconfigText("", "token: hunter2"): "no cluster with a server",
		kubeconfigText(local+", certificate-authority: gone.crt", ""):           "gone.crt",
		kubeconfigText(local+`, proxy-url: "ftp://me:hunter2@127.0.0.1:1"`, ""): "proxy-url",
	} {
		_, err := openKube(file(t, text))
		wantError(t, err, adapters.Invalid, mention)
	}
}

func TestErrorsAreClassified(t *testing.T) {
	s := server(t)
	_, err := sure(openKube(s.kubeconfig(t, "nobody"))).Nodes(t.Context())
	wantError(t, err, adapters.Auth, `cannot list resource "nodes"`)
	_, err = sure(openKube(s.kubeconfig(t, "hunter2"))).Nodes(t.Context())
	wantError(t, err, adapters.Auth, "Unauthorized")
	_, err = sure(openKube(file(t, kubeconfigText(fmt.Sprintf("server: %q", s.url), "token: hunter2")))).Nodes(t.Context())
	wantError(t, err, adapters.Auth, "certificate")
}

func TestEachCallAsksOnce(t *testing.T) {
	var calls atomic.Int32
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	address := strings.Replace(busy.URL, "//", "//me:hunter2@", 1)
	c := sure(openKube(file(t, kubeconfigText(fmt.Sprintf("server: %q", address), ""))))
	_, err := c.Nodes(t.Context())
	wantError(t, err, adapters.Throttled, "list nodes")
	if calls.Load() != 1 {
		t.Errorf("Open and Nodes made %d requests, want 1", calls.Load())
	}
	busy.Close()
	_, err = c.Drain(t.Context(), []*pb.Node{{NativeId: "ins-1"}}, "uid")
	wantError(t, err, adapters.Unavailable, "no answer")
}

func TestADroppedConnectionIsNotTriedAgain(t *testing.T) {
	var calls atomic.Int32
	dropping := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		panic(http.ErrAbortHandler)
	}))
	defer dropping.Close()
	_, err := sure(openKube(file(t, kubeconfigText(fmt.Sprintf("server: %q", dropping.URL), "")))).Nodes(t.Context())
	wantError(t, err, adapters.Unavailable, "no answer")
	if calls.Load() != 1 {
		t.Errorf("Nodes made %d requests, want 1", calls.Load())
	}
}

func TestListFollowsPages(t *testing.T) {
	pages := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); query.Get("resourceVersion") + "," + query.Get("continue") {
		case "0,":
			_, _ = fmt.Fprint(w, `{"metadata":{"continue":"next"}}`)
		case ",next":
			_, _ = fmt.Fprint(w, `{"items":[{"metadata":{"name":"a"},"status":{"conditions":[{"type":"Ready","status":"True"}]}}]}`)
		default:
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer pages.Close()
	nodes, err := sure(openKube(file(t, kubeconfigText(fmt.Sprintf("server: %q", pages.URL), "")))).Nodes(t.Context())
	must(t, err)
	if !nodes.Ready(&pb.Node{NativeId: "1", Name: "a"}) {
		t.Error("the Node on the second page was missed")
	}
}

func TestVMsAreMatchedExactly(t *testing.T) {
	w := newWorld(t)
	for i, id := range []string{
		"qcloud:///900001/ins-one", "tencentcloud://ins-two", "ap-southeast-1.i-one", "alicloud://cn-hangzhou.i-two",
		"ocid1.instance.oc1.iad.one", "oci://ocid1.instance.oc1.iad.two", "gce://project/zone-a/gke-one",
	} {
		w.addNode(fmt.Sprint("known-", i), id, fmt.Sprint("192.0.2.", i), corev1.ConditionTrue)
	}
	w.addNode("unready", "qcloud:///900001/ins-unready", "", corev1.ConditionUnknown)
	w.addNode("by-ip", "k3s://by-ip", "192.0.2.100", corev1.ConditionTrue)
	w.addNode("by-name", "", "", corev1.ConditionTrue)
	c := sure(openKube(w.kubeconfig(t, "nodepoold")))
	var nodes clusters.KubeNodes
	must(t, wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (_ bool, err error) {
		nodes, err = c.Nodes(ctx)
		return err == nil && nodes.Ready(&pb.Node{NativeId: "1", Name: "By-Name"}), err
	}))
	for vm, want := range map[*pb.Node]bool{
		{NativeId: "ins-one"}: true, {NativeId: "ins-two"}: true, {NativeId: "i-one"}: true, {NativeId: "i-two"}: true,
		{NativeId: "ocid1.instance.oc1.iad.one"}: true, {NativeId: "ocid1.instance.oc1.iad.two"}: true,
		{NativeId: "1", Name: "gke-one", Zone: "zone-a"}: true, {NativeId: "1", PrivateIp: "192.0.2.100"}: true,

		{NativeId: "ins-on"}: false, {NativeId: "one"}: false, {NativeId: "1", Name: "gke-one", Zone: "zone-b"}: false,
		{NativeId: "ins-other", Name: "known-0", PrivateIp: "192.0.2.0"}: false,
		{NativeId: "ins-unready", PrivateIp: "192.0.2.100"}:              false,
		{NativeId: "1", PrivateIp: "192.0.2.10"}:                         false,
		{Name: "by-name"}:                                                false,
	} {
		if nodes.Ready(vm) != want {
			t.Errorf("{%v} is ready: %t, want %t", vm, !want, want)
		}
	}
}

func TestDrain(t *testing.T) {
	w := newWorld(t)
	w.addNode("going", "qcloud:///1/ins-going", "", corev1.ConditionTrue)
	w.addNode("staying", "qcloud:///1/ins-staying", "", corev1.ConditionTrue)
	w.addDaemonSet("agent")
	w.addPod("agent", "going", ownedBy("apps/v1", "DaemonSet", "agent", true))
	w.addPod("mirror", "going", func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} })
	w.addPod("cache", "going", func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})
	w.addPod("bare", "going")
	w.addPod("db", "going")
	w.addPod("elsewhere", "staying")
	w.addBudget("db")

	c := sure(openKube(w.kubeconfig(t, "nodepoold")))
	vms := []*pb.Node{{NativeId: "ins-going"}, {NativeId: "ins-never-joined"}}
	if sure(c.Drained(t.Context(), vms)) || w.cordoned("going") || len(w.evicted()) > 0 {
		t.Fatal("want Drained to say no, and to change nothing")
	}
	drain := func(want string, evicted ...string) {
		t.Helper()
		blocker, err := c.Drain(t.Context(), vms, "uid")
		must(t, err)
		if drained := sure(c.Drained(t.Context(), vms)); drained != (want == "") {
			t.Fatalf("Drained is %t with %q in the way", drained, blocker)
		}
		if !strings.HasPrefix(blocker, want) || (want == "") != (blocker == "") || !slices.Equal(w.evicted(), evicted) {
			t.Fatalf("got %q with %v evicted, want %q with %v", blocker, w.evicted(), want, evicted)
		}
	}
	db := "pod " + w.ns + "/db on going "
	drain(db+"cannot be evicted: The disruption budget quorum is still being processed", "bare", "cache")
	if !w.cordoned("going") || w.cordoned("staying") {
		t.Error("want only the Node that is going cordoned")
	}
	w.stopPod("bare")
	w.stopPod("cache")
	w.allowDisruptions(0)
	drain(db + "cannot be evicted: The disruption budget quorum needs 1 healthy pods")
	w.allowDisruptions(1)
	drain(db+"is still shutting down", "db")
	drain(db+"is still shutting down", "db")
	w.stopPod("db")
	drain("")

	w.addPod("tolerant", "going")
	if sure(c.Drained(t.Context(), vms)) {
		t.Error("a Node with a pod that came after the drain passed for drained")
	}
	w.stopPod("tolerant")
	w.setCordon("going", false)
	if sure(c.Drained(t.Context(), vms)) {
		t.Error("an empty Node that takes pods passed for drained")
	}
}

func TestTheSamePodsLeaveAsWithKubectl(t *testing.T) {
	ours := func(w *world) {
		// kubectl 1.37 evicts this too, but older ones look only at the owner's kind.
		w.addPod("other-group", "mixed", ownedBy("example.com/v1", "DaemonSet", "agent", true))
		_, err := sure(openKube(w.kubeconfig(w.t, "nodepoold"))).Drain(w.t.Context(), []*pb.Node{{NativeId: "ins-mixed"}}, "uid")
		must(w.t, err)
	}
	kubectl := func(w *world) {
		if _, err := exec.LookPath("kubectl"); err != nil {
			w.t.Skip("needs kubectl on PATH; source .ci/kube")
		}
		// With no kubelet to wait for, a pod that is given no grace period goes at once.
		cmd := exec.CommandContext(w.t.Context(), "kubectl", "drain", "mixed", "--force", "--ignore-daemonsets", "--delete-emptydir-data", "--grace-period=0")
		cmd.Env = []string{"HOME=" + w.t.TempDir(), "KUBECONFIG=" + w.kubeconfig(w.t, "admin").GetFile()}
		if out, err := cmd.CombinedOutput(); err != nil {
			w.t.Fatalf("%v\n%s", err, out)
		}
	}
	for name, drain := range map[string]func(*world){"nodepoold": ours, "kubectl": kubectl} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.addNode("mixed", "qcloud:///1/ins-mixed", "", corev1.ConditionTrue)
			w.addDaemonSet("agent")
			agent := ownedBy("apps/v1", "DaemonSet", "agent", true)
			static := func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""} }
			in := func(phase corev1.PodPhase) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Status.Phase = phase } }
			w.addPod("agent", "mixed", agent)
			w.addPod("agent-pending", "mixed", agent, in(corev1.PodPending))
			w.addPod("agent-succeeded", "mixed", agent, in(corev1.PodSucceeded))
			w.addPod("agent-failed", "mixed", agent, in(corev1.PodFailed))
			w.addPod("orphan", "mixed", ownedBy("apps/v1", "DaemonSet", "deleted", true))
			w.addPod("not-controlled", "mixed", ownedBy("apps/v1", "DaemonSet", "agent", false))
			w.addPod("replica", "mixed", ownedBy("apps/v1", "ReplicaSet", "agent", true))
			w.addPod("bare", "mixed")
			w.addPod("static", "mixed", static)
			w.addPod("static-failed", "mixed", static, in(corev1.PodFailed))
			drain(w)
			if got, want := w.pods(), []string{"agent", "agent-pending", "static", "static-failed"}; !slices.Equal(got, want) {
				t.Errorf("%v stayed, want %v", got, want)
			}
		})
	}
}

func TestPodsAreListedInPagesAndAnUnreadableDaemonSetStopsTheDrain(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); r.URL.Path + "?" + query.Get("fieldSelector") + "&" + query.Get("continue") {
		case "/api/v1/nodes?&":
			_, _ = fmt.Fprint(w, `{"items":[{"metadata":{"name":"a"},"spec":{"unschedulable":true}}]}`)
		case "/api/v1/pods?spec.nodeName=a&":
			_, _ = fmt.Fprint(w, `{"metadata":{"continue":"next"}}`)
		case "/api/v1/pods?spec.nodeName=a&next":
			_, _ = fmt.Fprint(w, `{"items":[{"metadata":{"namespace":"ns","name":"p","ownerReferences":[{"apiVersion":"apps/v1","kind":"DaemonSet","name":"agent","controller":true}]}}]}`)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer api.Close()
	_, err := sure(openKube(file(t, kubeconfigText(fmt.Sprintf("server: %q", api.URL), "")))).Drain(t.Context(), []*pb.Node{{NativeId: "1", Name: "a"}}, "uid")
	wantError(t, err, adapters.Auth, "get DaemonSet ns/agent")
}

func TestUncordonUndoesOnlyTheOwnersCordons(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"ours", "theirs", "other-pool"} {
		w.addNode(name, "qcloud:///1/ins-"+name, "", corev1.ConditionTrue)
	}
	w.addPod("web", "ours")
	w.setCordon("theirs", true)
	cordons := func(when string, want ...bool) {
		t.Helper()
		if got := []bool{w.cordoned("ours"), w.cordoned("theirs"), w.cordoned("other-pool")}; !slices.Equal(got, want) || len(w.evicted()) > 0 {
			t.Fatalf("%s: the cordons are %v, want %v, and %v were evicted", when, got, want, w.evicted())
		}
	}
	// Each call has a client of its own, as after a restart.
	open := func() *kube.Cluster { return sure(openKube(w.kubeconfig(t, "nodepoold"))) }
	must(t, open().Cordon(t.Context(), []*pb.Node{{NativeId: "ins-ours"}, {NativeId: "ins-theirs"}}, "uid-1"))
	must(t, open().Cordon(t.Context(), []*pb.Node{{NativeId: "ins-other-pool"}}, "uid-2"))
	cordons("after Cordon", true, true, true)
	must(t, open().Uncordon(t.Context(), "uid-1"))
	cordons("after Uncordon", false, true, true)
	w.setCordon("ours", true)
	must(t, open().Uncordon(t.Context(), "uid-1"))
	cordons("after a person's cordon and another Uncordon", true, true, true)
}

func TestACordonThatComesBetweenOurReadAndOurPatchIsNotOurs(t *testing.T) {
	w := newWorld(t)
	w.addNode("contested", "qcloud:///1/ins-contested", "", corev1.ConditionTrue)
	proxy := httputil.NewSingleHostReverseProxy(sure(url.Parse(w.url)))
	proxy.Transport = w.admin.Transport
	between := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			w.setCordon("contested", true)
		}
		proxy.ServeHTTP(rw, r)
	}))
	defer between.Close()
	c := sure(openKube(file(t, kubeconfigText(fmt.Sprintf("server: %q", between.URL), ""))))
	must(t, c.Cordon(t.Context(), []*pb.Node{{NativeId: "ins-contested"}}, "uid"))
	must(t, sure(openKube(w.kubeconfig(t, "nodepoold"))).Uncordon(t.Context(), "uid"))
	if !w.cordoned("contested") {
		t.Error("someone else's cordon was undone")
	}
}

func TestADeadKubeletDoesNotHoldADrain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addNode("dead", "qcloud:///1/ins-dead", "", corev1.ConditionUnknown)
	w.addPod("stuck", "dead", func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(1)) })
	c := sure(openKube(w.kubeconfig(t, "nodepoold")))
	// The grace period runs on the API server's clock, which a test cannot move.
	must(t, wait.PollUntilContextTimeout(t.Context(), 200*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		blocker, err := c.Drain(ctx, []*pb.Node{{NativeId: "ins-dead"}}, "uid")
		return blocker == "", err
	}))
	if !slices.Equal(w.evicted(), []string{"stuck"}) {
		t.Errorf("evicted %v, want the stuck pod", w.evicted())
	}
}
