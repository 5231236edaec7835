package access_test

import (
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/cli/manifest"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func TestZeroGPUsAreRefused(t *testing.T) {
	t.Parallel()
	r := &rig{adaptertest.Start(t, "tke"), t}
	const advice = "shape.gpu.count: it must be at least 1"
	spec := func(gpu string) string { return `{"shape":{"vcpus":4,"gpu":` + gpu + `},"size":{"desired":0}}` }
	for gpu, zero := range map[string]bool{
		`{"count":0}`: true, `{"count":"0"}`: true, `{"count":0.0}`: true, `{"model":"nvidia-t4","count":0}`: true,
		`{"count":1}`: false, `{"model":"nvidia-t4"}`: false, `{"count":null}`: false, `{}`: false,
	} {
		for _, route := range []string{"?nodePoolId=a&validateOnly=true", "/a:plan", ":compare"} {
			code, body := r.send(http.MethodPost, "/v1/"+tke+"/nodePools"+route, spec(gpu))
			if (code != http.StatusOK) != zero || strings.Contains(body, advice) != zero {
				t.Errorf("%s to %s: got %d %.300s", gpu, route, code, body)
			}
		}
		if _, err := manifest.Read([]string{"-"}, strings.NewReader(spec(gpu))); (err != nil) != zero || (zero && !strings.Contains(err.Error(), advice)) {
			t.Errorf("%s in a manifest: got %v", gpu, err)
		}
	}

	r.Refused(r.CreateRequest("a", spec(`{"count":0}`)), problem.InvalidSpec, advice)
	r.Create("a", spec(`{"model":"nvidia-t4","count":1}`))
	r.Refused(r.UpdateRequest("a", "*", spec(`{"count":0}`)), problem.InvalidSpec, advice)
	r.Refused(r.UpdateRequest("a", "shape.gpu.count", spec(`{"model":"nvidia-t4","count":0}`)), problem.InvalidSpec, advice)
}

func TestAPoolWithAnEmptyGPUCanBeSentBack(t *testing.T) {
	t.Parallel()
	r := &rig{adaptertest.Start(t, "tke"), t}
	code, _ := r.send(http.MethodPost, "/v1/"+tke+"/nodePools?nodePoolId=a", `{"shape":{"vcpus":4,"gpu":{}},"size":{"desired":0}}`)
	equal(t, "create", code, http.StatusOK)
	r.Eventually("the pool", func() bool { return !r.Get("a").GetReconciling() })
	read := r.Get("a")
	equal(t, "gpu", read.GetShape().GetGpu(), &pb.Gpu{})
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := r.as(protocol, "")
		r.finish(c, r.accepted(c.UpdateNodePool(t.Context(), &pb.UpdateNodePoolRequest{NodePool: proto.CloneOf(read)})))
		must(t, errOf(c.CompareNodePool(t.Context(), &pb.CompareNodePoolRequest{Parent: tke, NodePool: read})))
		equal(t, "etag", r.Get("a").GetEtag(), read.GetEtag())
	})
}
