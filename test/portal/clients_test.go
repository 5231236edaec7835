package portal_test

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/server/access"
	"github.com/nodepoold/nodepoold/test/netns"
)

// secured is a service that asks for a token.
type secured struct {
	*adaptertest.Harness
	t     *testing.T
	token string
}

func startSecured(t *testing.T) secured {
	t.Helper()
	token, hash := access.NewToken()
	return secured{t: t, token: token, Harness: adaptertest.Start(t, "gke", adaptertest.Options{Config: func(c *configpb.Config) {
		c.Access = &configpb.Access{
			Tokens:   []*configpb.Token{{Name: "portal", Sha256: hash}},
			Bindings: []*configpb.Binding{{Role: "operator", Subjects: []string{"token:portal"}, Clusters: []string{"*"}}},
		}
	}})}
}

// run runs a client, which must succeed, and moves the emulators' clock meanwhile.
func (s secured) run(dir, program string, args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "NODEPOOL_TOKEN="+s.token)
	var out []byte
	ended := make(chan error, 1)
	go func() {
		var err error
		out, err = cmd.CombinedOutput()
		ended <- err
	}()
	s.Eventually(program, func() bool { return len(ended) > 0 })
	if err := <-ended; err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

// wantPool checks that a client's pool came up, as the service and the cloud see it.
func (s secured) wantPool(id string) {
	s.t.Helper()
	ctx := metadata.AppendToOutgoingContext(s.t.Context(), "authorization", "Bearer "+s.token)
	pool, err := s.API.GetNodePool(ctx, &pb.GetNodePoolRequest{Name: s.Name(id)})
	must(s.t, err)
	if pool.GetStatus().GetState() != pb.NodePoolStatus_READY || pool.GetLabels()["team"] != "ml" {
		s.t.Errorf("the pool is %v", pool)
	}
	if pools := s.CloudPools(); len(pools) != 1 || len(pools[0].Nodes) != 3 {
		s.t.Errorf("the cloud has %v", pools)
	}
}

func wantText(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			t.Errorf("want %q in:\n%s", text, got)
		}
	}
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is needed; source .ci/portal", program)
	}
}

func TestGeneratedTypeScriptClient(t *testing.T) {
	t.Parallel()
	modules, err := filepath.Abs("typescript/node_modules")
	must(t, err)
	if !netns.Inside(t) {
		need(t, "node")
		need(t, filepath.Join(modules, ".bin/swagger-typescript-api"))
		netns.Rerun(t)
		return
	}
	s, dir := startSecured(t), t.TempDir()
	must(t, os.Symlink(modules, filepath.Join(dir, "node_modules")))
	for _, name := range []string{"package.json", "portal.ts"} {
		text, err := os.ReadFile(filepath.Join("typescript", name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	_, served := (&portal{t: t, h: s.Harness}).send(http.MethodGet, "/openapi.json", "")
	must(t, os.WriteFile(filepath.Join(dir, "openapi.json"), served, 0o600))

	s.run(dir, "node", "--input-type=module", "--eval", `import parser from "@apidevtools/swagger-parser"; await parser.validate("openapi.json")`)
	s.run(dir, "node_modules/.bin/swagger-typescript-api", "generate", "--path", "openapi.json", "--output", ".", "--name", "api.ts", "--generate-union-enums")
	s.run(dir, "node_modules/.bin/tsc", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext", "portal.ts")
	wantText(t, s.run(dir, "node", "portal.js", "http://"+s.Daemon.HTTPAddr),
		"CREATE by token:portal", "clusters/gke-demo/nodePools/ml has 3 nodes", "refused: shape.vcpus")
	s.wantPool("ml")
}

func TestGrpcurlByReflection(t *testing.T) {
	t.Parallel()
	if !netns.Inside(t) {
		need(t, "grpcurl")
		netns.Rerun(t)
		return
	}
	s := startSecured(t)
	grpcurl := func(data string, args ...string) string {
		flags := []string{"-plaintext", "-H", "authorization: Bearer " + s.token}
		if data != "" {
			flags = append(flags, "-d", data)
		}
		return s.run("", "grpcurl", slices.Concat(flags, []string{s.Daemon.GRPCAddr}, args)...)
	}
	wantText(t, grpcurl("", "list"), "nodepool.v1.NodePoolService", "google.longrunning.Operations", "grpc.health.v1.Health")
	wantText(t, grpcurl("", "describe", "nodepool.v1.NodePoolService"), "rpc CreateNodePool", "rpc WatchNodePools")
	wantText(t, grpcurl("", "describe", "nodepool.v1.Shape"), "double memory_gib")

	var op struct{ Name string }
	created := grpcurl(`{"parent":"`+s.Cluster+`","nodePoolId":"ml","nodePool":`+spec+`}`, "nodepool.v1.NodePoolService/CreateNodePool")
	must(t, json.Unmarshal([]byte(created), &op))
	// The fields inside an Any show only if reflection has its type.
	wantText(t, grpcurl(`{"name":"`+op.Name+`","timeout":"60s"}`, "google.longrunning.Operations/WaitOperation"), `"verb": "CREATE"`, `"readyNodes": 3`)
	s.wantPool("ml")
}

func TestGoExampleFromAnotherModule(t *testing.T) {
	t.Parallel()
	const programVariable = "NODEPOOLD_GO_EXAMPLE"
	if !netns.Inside(t) {
		program := filepath.Join(t.TempDir(), "example")
		if out, err := exec.CommandContext(t.Context(), "go", "-C", "../../examples/go", "build", "-o", program, ".").CombinedOutput(); err != nil {
			t.Fatalf("build the example: %v\n%s", err, out)
		}
		netns.Rerun(t, programVariable+"="+program)
		return
	}
	s := startSecured(t)
	wantText(t, s.run("", os.Getenv(programVariable), "-server", s.Daemon.GRPCAddr), "0 of 3 nodes ready", "clusters/gke-demo/nodePools/ml is READY, with 3 nodes")
	s.wantPool("ml")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
