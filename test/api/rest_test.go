// Package api_test calls the service as its users do.
package api_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const pools = "/v1/clusters/ess-demo/nodePools"

func open(h *adaptertest.Harness, method, url, body string, header ...string) *http.Response {
	h.T.Helper()
	req, err := http.NewRequestWithContext(h.T.Context(), method, url, strings.NewReader(body))
	if err != nil {
		h.T.Fatal(err)
	}
	// What curl -d sends.
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	reply, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		h.T.Fatal(err)
	}
	return reply
}

func fetch(h *adaptertest.Harness, method, url, body string) (int, []byte) {
	h.T.Helper()
	reply := open(h, method, url, body)
	defer func() { _ = reply.Body.Close() }()
	data, err := io.ReadAll(reply.Body)
	if err != nil {
		h.T.Fatal(err)
	}
	return reply.StatusCode, data
}

// rest makes a call that must give the status, and decodes its reply.
func rest[M proto.Message](h *adaptertest.Harness, into M, status int, method, path, body string) M {
	h.T.Helper()
	got, data := fetch(h, method, "http://"+h.Daemon.HTTPAddr+path, body)
	if err := protojson.Unmarshal(data, into); got != status || err != nil {
		h.T.Fatalf("%s %s gave %d, want %d: %s (%v)", method, path, got, status, data, err)
	}
	return into
}

func change(h *adaptertest.Harness, method, path, body string) {
	h.T.Helper()
	if err := h.Finish(rest(h, &longrunningpb.Operation{}, http.StatusOK, method, path, body)); err != nil {
		h.T.Fatal(err)
	}
}

func TestBadInputNamesTheFieldAndWritesNothing(t *testing.T) {
	t.Parallel()
	h := adaptertest.Start(t, "ess")
	h.Create("a", adaptertest.Small)
	h.Emulator.ClearCalls()
	const create, small = pools + "?nodePoolId=b", adaptertest.Small
	for _, c := range []struct{ method, path, body, field, mention string }{
		{"POST", create + "&validateonly=true", small, "validateonly", "validateOnly"},
		{"POST", create + "&validateOnly=yes", small, "validateOnly", "yes"},
		{"POST", create + "&validateOnly=true&validate_only=false", small, "validate", "both spellings"},
		{"POST", create + "&nodePool.size.desired=9", small, "nodePool.size.desired", "no such"},
		{"POST", create + "&waitForNodes=false&minReadyPercent=50", small, "minReadyPercent", "waitForNodes"},
		{"POST", pools + "/a:resize?validateOnly=true", `{"desired":0}`, "validateOnly", "body"},
		{"POST", pools + "/a:resize?x=1;validateOnly=true", `{"desired":0}`, "query", "semicolon"},
		{"POST", create + "&requestId=a%00b", small, "requestId", "control"},
		{"POST", pools + "/a:resize", `{}`, "desired", "required"},
		{"DELETE", pools + "/a", `{"validateOnly":true}`, "body", "query"},
		{"DELETE", pools + "/a?name=clusters/ess-demo/nodePools/b", ``, "name", "no such"},
		{"DELETE", pools + "/..", ``, "name", "clusters/{cluster}"},
		{"POST", pools + "?nodePoolId=B_1", small, "nodePoolId", "lower-case"},
		{"POST", pools + "?nodePoolId=" + strings.Repeat("a", 26), small, "nodePoolId", "25"},
		{"POST", create, `{"shape":{"cpus":4}}`, "shape.cpus", "vcpus"},
		{"POST", create, `{"allocation":{"capacityType":"spot"}}`, "allocation.capacityType", "SPOT"},
		{"POST", create, `{"taints":[{"key":"a","effect":"NoSchedule"}]}`, "taints[0].effect", "NO_SCHEDULE"},
		{"POST", create, `{"image":{"os":{"family":"ubuntu","version":22.04}}}`, "image.os.version", "quotes"},
		{"POST", create, `{"image":{"name":"a","id":"b"}}`, "image", "at most one"},
		{"POST", create, small + small, "body", "NodePool"},
		{"POST", create, ``, "shape", "required"},
		{"PATCH", pools + "/a", `{"lables":{"a":"b"}}`, "lables", "labels"},
		{"PATCH", pools + "/a?updateMask=size.wanted", `{}`, "updateMask", "desired"},
		{"PATCH", pools + "/a", `{"size":{"min":5,"max":4}}`, "size.min", "size.max"},
		{"GET", pools + "?filter=colour%3Dred", ``, "filter", "labels"},
		{"GET", pools + "?pageToken=junk", ``, "pageToken", "nextPageToken"},
		{"GET", pools + "?pageSize=-1", ``, "pageSize", "0"},
		{"GET", "/v1/clusters/ess-demo?refresh=true", ``, "refresh", "none"},
		{"GET", pools + ":watch?resume=1", ``, "resume", "resumeToken"},
	} {
		e := problem.FromProto(rest(h, &statuspb.Status{}, http.StatusBadRequest, c.method, c.path, c.body))
		if e.Reason != problem.InvalidSpec || len(e.Violations) == 0 || !strings.HasPrefix(e.Violations[0].GetField(), c.field) || !strings.Contains(e.Message, c.mention) {
			t.Errorf("%s %s %s gave %s %v: %s", c.method, c.path, c.body, e.Reason, e.Violations, e.Message)
		}
	}
	if ops := rest(h, &longrunningpb.ListOperationsResponse{}, http.StatusOK, "GET", "/v1/operations", ""); len(ops.GetOperations()) != 1 || len(h.Writes()) > 0 {
		t.Errorf("bad input led to operations or writes: %v, %v", ops, h.WriteActions())
	}
}

func TestErrorsAreTheSameOverBothProtocols(t *testing.T) {
	t.Parallel()
	h := adaptertest.Start(t, "ess")
	const huge = `{"shape":{"vcpus":4000},"size":{"desired":1}}`
	_, err := h.Send(h.CreateRequest("a", huge))
	overGRPC := problem.From(err)
	overREST := problem.FromProto(rest(h, &statuspb.Status{}, http.StatusBadRequest, "POST", pools+"?nodePoolId=a", huge))
	if overGRPC.Metadata["requestId"] == "" || overREST.Metadata["requestId"] == "" {
		t.Errorf("want request IDs in %v and %v", overGRPC.Metadata, overREST.Metadata)
	}
	overGRPC.Metadata, overREST.Metadata = nil, nil
	if !proto.Equal(problem.Proto(overGRPC), problem.Proto(overREST)) || overREST.Reason != problem.NoMatchingShape {
		t.Errorf("gRPC gave %+v, REST %+v", overGRPC, overREST)
	}
	for _, path := range []string{pools + "/none", "/v1/clusters/none", "/v1/operations/none", "/v1/none", pools + "/a/nodes/../.."} {
		if e := problem.FromProto(rest(h, &statuspb.Status{}, http.StatusNotFound, "GET", path, "")); e.Reason != problem.NotFound {
			t.Errorf("%s gave %+v", path, e)
		}
	}
}

func TestAFieldFromANewerClientIsRefused(t *testing.T) {
	t.Parallel()
	h := adaptertest.Start(t, "ess")
	req := h.CreateRequest("a", adaptertest.Small)
	req.GetNodePool().GetShape().ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	h.Refused(req, problem.InvalidSpec, "shape.99")
}

func TestAPoolsLifeOverREST(t *testing.T) {
	t.Parallel()
	h := adaptertest.Start(t, "ess")
	get := func() *pb.NodePool { return rest(h, &pb.NodePool{}, http.StatusOK, "GET", pools+"/a", "") }
	change(h, "POST", pools+"?node_pool_id=a", "\ufeff{\r\n\"shape\":{\"vcpus\":4,\"memory_gib\":16},\"size\":{\"desired\":3},\"labels\":{\"a\":\"1\"},\"deletionProtection\":true}\r\n")

	// With no mask, a false that was sent counts, and what was not sent stays.
	change(h, "PATCH", pools+"/a", `{"deletionProtection":false,"size":{"max":9}}`)
	if pool := get(); pool.GetDeletionProtection() || pool.GetSize().GetDesired() != 3 || pool.GetSize().GetMax() != 9 || pool.GetLabels()["a"] != "1" {
		t.Errorf("after a patch: %v", pool)
	}
	change(h, "PATCH", pools+"/a?update_mask=labels,boot_disk.sizeGib", `{"labels":{"b":"2"},"size":{"desired":9}}`)
	if pool := get(); len(pool.GetLabels()) != 1 || pool.GetLabels()["b"] != "2" || pool.GetSize().GetDesired() != 3 {
		t.Errorf("after a masked patch: %v", pool)
	}

	h.Emulator.ClearCalls()
	_, asRead := fetch(h, "GET", "http://"+h.Daemon.HTTPAddr+pools+"/a", "")
	before := get()
	for _, query := range []string{"", "?updateMask=*"} {
		change(h, "PATCH", pools+"/a"+query, string(asRead))
	}
	if after := get(); after.GetEtag() != before.GetEtag() || !proto.Equal(after.GetUpdateTime(), before.GetUpdateTime()) || len(h.Writes()) > 0 {
		t.Errorf("sending back a Get changed %v into %v, with the writes %v", before, after, h.WriteActions())
	}

	op := rest(h, &longrunningpb.Operation{}, http.StatusOK, "POST", pools+"/a:resize", `{"desired":6}`)
	if rest(h, &longrunningpb.Operation{}, http.StatusOK, "POST", "/v1/"+op.GetName()+":wait", `{"timeout":"0.01s"}`).GetDone() {
		t.Error("the resize ended before its nodes came")
	}
	running := rest(h, &longrunningpb.ListOperationsResponse{}, http.StatusOK, "GET", "/v1/operations?filter=NOT+done", "").GetOperations()
	if len(running) != 1 || running[0].GetName() != op.GetName() {
		t.Errorf("the running operations are %v", running)
	}
	rest(h, &statuspb.Status{}, http.StatusOK, "POST", "/v1/"+op.GetName()+":cancel", "")
	if done := rest(h, &longrunningpb.Operation{}, http.StatusOK, "POST", "/v1/"+op.GetName()+":wait", ""); problem.FromProto(done.GetError()).Reason != problem.Cancelled {
		t.Errorf("after a cancel: %v", done)
	}
	change(h, "DELETE", pools+"/a?allowDisruption=true", "")
	rest(h, &statuspb.Status{}, http.StatusNotFound, "GET", pools+"/a", "")
}

func TestPagingOverAllClusters(t *testing.T) {
	t.Parallel()
	h := adaptertest.Start(t, "", adaptertest.Options{ForeignPools: 5})
	for path, want := range map[string]int{"/v1/clusters/-/nodePools?": 20, "/v1/clusters/-/nodePools?filter=name%3D%22clusters/oke*%22&": 5, "/v1/clusters?": 4} {
		var names []string
		for token, more := "", true; more; more = token != "" {
			var page struct {
				NodePools, Clusters []struct{ Name string }
				NextPageToken       string
			}
			_, data := fetch(h, "GET", "http://"+h.Daemon.HTTPAddr+path+"pageSize=3&pageToken="+token, "")
			if err := json.Unmarshal(data, &page); err != nil || len(page.NodePools)+len(page.Clusters) > 3 {
				t.Fatalf("%s: %s", path, data)
			}
			for _, item := range slices.Concat(page.NodePools, page.Clusters) {
				names = append(names, item.Name)
			}
			token = page.NextPageToken
		}
		if !slices.IsSorted(names) || len(slices.Compact(names)) != want {
			t.Errorf("%s gave %v, want %d in order", path, names, want)
		}
	}
	const types = "/v1/clusters/tke-demo/machineTypes"
	all := rest(h, &pb.ListMachineTypesResponse{}, http.StatusOK, "GET", types, "").GetMachineTypes()
	token := rest(h, &pb.ListMachineTypesResponse{}, http.StatusOK, "GET", types+"?pageSize=10", "").GetNextPageToken()
	if second := rest(h, &pb.ListMachineTypesResponse{}, http.StatusOK, "GET", types+"?pageToken="+token, ""); !proto.Equal(second, &pb.ListMachineTypesResponse{MachineTypes: all[10:]}) {
		t.Errorf("the second page is %v", second)
	}
	rest(h, &statuspb.Status{}, http.StatusBadRequest, "GET", "/v1/clusters/tke-demo/images?pageToken="+token, "")
}
