package gke

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/api/googleapi"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/gkeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func errorJSON(status, reason, message string) string {
	return fmt.Sprintf(`{"error": {"status": %q, "message": %q, "errors": [{"reason": %q}]}}`, status, message, reason)
}

func TestErrorClasses(t *testing.T) {
	for _, c := range []struct {
		code int
		body string
		want adapters.Class
	}{
		{400, errorJSON("FAILED_PRECONDITION", "failedPrecondition", "Cluster is running incompatible operation operation-1."), adapters.Busy},
		{400, errorJSON("FAILED_PRECONDITION", "failedPrecondition", "Operation operation-1 is upgrading. Please wait and try again once it is done."), adapters.Busy},
		{400, `{"error": {"message": "No.", "details": [{"reason": "CLUSTER_ALREADY_HAS_OPERATION"}]}}`, adapters.Busy},
		{400, errorJSON("", "resourceNotReady", "The resource is not ready"), adapters.Busy},
		{400, errorJSON("FAILED_PRECONDITION", "failedPrecondition", "The cluster is degraded."), adapters.Refused},
		{400, errorJSON("INVALID_ARGUMENT", "badRequest", "Bad disk."), adapters.Invalid},
		{401, errorJSON("UNAUTHENTICATED", "authError", "Bad token."), adapters.Auth},
		{403, errorJSON("PERMISSION_DENIED", "forbidden", "Required container.clusters.update."), adapters.Auth},
		{403, errorJSON("PERMISSION_DENIED", "forbidden", "Insufficient regional quota to satisfy request."), adapters.Quota},
		{403, errorJSON("", "rateLimitExceeded", "Quota exceeded for quota metric 'Queries'."), adapters.Throttled},
		{404, errorJSON("NOT_FOUND", "notFound", `Not found: node pool "web" not found.`), adapters.NotFound},
		{404, errorJSON("NOT_FOUND", "notFound", "Not found: projects/p/locations/l/clusters/c."), adapters.Refused},
		{404, "<html>no node pool here</html>", adapters.Refused},
		{409, errorJSON("ALREADY_EXISTS", "alreadyExists", "Already exists."), adapters.Refused},
		{409, errorJSON("ABORTED", "aborted", "Stale etag."), adapters.Busy},
		{429, errorJSON("RESOURCE_EXHAUSTED", "", "Too many operations."), adapters.Throttled},
		{500, errorJSON("INTERNAL", "backendError", "Internal error."), adapters.Unavailable},
		{502, "<html>Bad gateway</html>", adapters.Unavailable},
	} {
		a := connect(t, withTokens(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.code)
			_, _ = fmt.Fprint(w, c.body)
		}))
		_, err := a.getCluster(t.Context())
		equal(t, "GKE: "+c.body, adapters.ClassOf(err), c.want)
		_, err = a.offer(t.Context(), "zone")
		equal(t, "Compute: "+c.body, adapters.ClassOf(err), c.want)
	}
}

func TestOperationFailureClasses(t *testing.T) {
	for members, want := range map[string]adapters.Class{
		`"error": {"code": 14, "message": "x"}, "nodepoolConditions": [{"code": "GCE_STOCKOUT"}]`:     adapters.StockOut,
		`"error": {"code": 8, "message": "x"}, "clusterConditions": [{"code": "GCE_QUOTA_EXCEEDED"}]`: adapters.Quota,
		`"statusMessage": "Current errors: [GCE_STOCKOUT]: no room"`:                                  adapters.StockOut,
		`"error": {"code": 14, "message": "nodes did not register"}`:                                  adapters.LaunchFailed,
		`"error": {"code": 10, "message": "Operation was aborted"}`:                                   adapters.Refused,
		`"error": {"code": 7, "message": "not allowed to use the service account"}`:                   adapters.Auth,
	} {
		op := parse(t, &containerpb.Operation{}, `{"status": "DONE", "operationType": "CREATE_NODE_POOL", `+members+`}`)
		equal(t, members, operationFailure(op, actionCreate).Class, want)
	}
}

func TestADeleteIsNotSentAgain(t *testing.T) {
	var calls atomic.Int32
	a := connect(t, withTokens(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = fmt.Fprint(w, "{}")
	}))
	_, err := a.begin(t.Context(), write(http.MethodDelete, actionDelete, a.poolName("web"), nil))
	equal(t, "class", adapters.ClassOf(err), adapters.Unavailable)
	equal(t, "requests", calls.Load(), 1)
}

func TestErrorsHoldNoToken(t *testing.T) {
	a := connect(t, withTokens(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprint(w, errorJSON("UNAUTHENTICATED", "", "Bad header: "+r.Header.Get("Authorization")))
	}))
	_, err := a.List(t.Context())
	mentions(t, err, "Bad header: Bearer [redacted]")
}

func TestTokenEndpointFailures(t *testing.T) {
	for status, want := range map[int]adapters.Class{http.StatusBadRequest: adapters.Auth, http.StatusBadGateway: adapters.Unavailable} {
		a := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assertion := r.FormValue("assertion")
			w.WriteHeader(status)
			_, _ = fmt.Fprintf(w, `{"error": "invalid_grant", "error_description": "Bad JWT %s here"}`, assertion)
		}))
		_, err := a.List(t.Context())
		equal(t, "class", adapters.ClassOf(err), want)
		mentions(t, err, "invalid_grant", "Bad JWT [redacted] here")
	}
}

func TestNoAnswerIsUnavailable(t *testing.T) {
	f := start(t)
	f.fault(sim.Fault{Kind: sim.Down})
	_, err := f.Get(t.Context(), ours)
	equal(t, "class", adapters.ClassOf(err), adapters.Unavailable)
}

func TestMissingClusterIsNotAMissingPool(t *testing.T) {
	f := start(t, func(cfg *configpb.Gke) { cfg.ClusterId = "typo" })
	_, err := f.Get(t.Context(), ours)
	equal(t, "class", adapters.ClassOf(err), adapters.Refused)
	mentions(t, err, "clusters/typo")
}

func TestBadKeyStopsStartUp(t *testing.T) {
	good := string(must(gkeemu.ServiceAccountKey("http://127.0.0.1:1"))(t))
	for name, key := range map[string]string{
		"empty":        " ",
		"not JSON":     "hunter2",
		"another type": strings.Replace(good, "service_account", "hunter2", 1),
		"broken key":   `{"type": "service_account", "client_email": "a@b", "private_key": "hunter2"}`,
	} {
		cfg := &configpb.Gke{Identity: &configpb.Gke_Credentials_{Credentials: &configpb.Gke_Credentials{ServiceAccountKey: secret(t, key)}}}
		_, err := New(cfg, adapters.Env{Gate: adapters.NewGate(1, 1, 0), HTTP: http.DefaultClient})
		mentions(t, err, keyPath+": ")
		if !problem.Is(err, problem.InvalidSpec) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzClassify(f *testing.F) {
	f.Add(404, errorJSON("NOT_FOUND", "notFound", "node pool"))
	f.Add(400, `{"error": {"details": [1]}}`)
	f.Add(503, "<html>")
	f.Fuzz(func(t *testing.T, status int, body string) {
		e := classify(&googleapi.Error{Code: status, Body: body})
		if e.Problem().Reason == "" || (e.Class == adapters.NotFound && status != http.StatusNotFound) {
			t.Errorf("HTTP %d became %+v", status, e)
		}
	})
}

func FuzzParseGroupURL(f *testing.F) {
	const zone = "https://www.googleapis.com/compute/v1/projects/example.com:p/zones/us-east1-b"
	for _, rest := range []string{"/instanceGroupManagers/gke-a-grp", "/instanceGroups/g", "/instanceGroupManagers/..", "/instanceGroupManagers/a?b", ""} {
		f.Add(zone + rest)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := parseGroupURL(text)
		if err != nil {
			return
		}
		if p := ref.path(); strings.Count(p, "/") != 5 || strings.ContainsAny(p, "?#% \n") || strings.Contains(p, "/.") || !strings.HasSuffix(text, "/"+ref.name) {
			t.Errorf("%q became the path %q", text, p)
		}
	})
}
