package api_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func TestCheckSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	wrongKey := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(wrongKey, []byte("wrong"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		provider, subject string
		spoil             func(*configpb.Cluster)
	}{
		{"tke", "credentials", func(c *configpb.Cluster) {
			c.GetTke().GetCredentials().SecretKey.Source = &configpb.Secret_File{File: wrongKey}
		}},
		{"tke", "subnets", func(c *configpb.Cluster) { c.GetTke().Subnets[0] = "subnet-00000000" }},
		{"ess", "images", func(c *configpb.Cluster) { c.Images = []*configpb.GoldenImage{{Id: "m-none", Family: "ubuntu"}} }},
		{"oke", "subnets", func(c *configpb.Cluster) {
			for zone := range c.GetOke().GetSubnets() {
				c.GetOke().Subnets[zone] = "ocid1.subnet.oc1.phx.none"
			}
		}},
		{"gke", "", func(*configpb.Cluster) {}},
	} {
		h := adaptertest.Start(t, c.provider, adaptertest.Options{ForeignPools: 1, Config: func(cfg *configpb.Config) { c.spoil(cfg.GetClusters()[0]) }})
		var failed []string
		for _, finding := range h.Configured().Check(t.Context(), plan.DefaultImage) {
			if finding.Err != nil {
				failed = append(failed, finding.Subject)
			}
		}
		if strings.Join(failed, ",") != c.subject || len(h.Writes()) > 0 {
			t.Errorf("%s failed on %v, want %q; it wrote %v", c.provider, failed, c.subject, h.WriteActions())
		}
	}
}

func TestHealthyWhileTheCloudsHang(t *testing.T) {
	t.Parallel()
	h := adaptertest.Start(t, "gke")
	h.Fault(sim.Fault{Kind: sim.Hang})
	h.Start.DataDir = t.TempDir()
	h.Restart()
	for _, path := range []string{"/healthz", "/readyz", "/v1/clusters", "/v1/clusters/-/nodePools"} {
		if status, body := fetch(h, "GET", "http://"+h.Daemon.HTTPAddr+path, ""); status != http.StatusOK {
			t.Errorf("%s gave %d: %s", path, status, body)
		}
	}
	health, err := grpc_health_v1.NewHealthClient(h.Conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "nodepool.v1.NodePoolService"})
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("gRPC health is %v, %v", health, err)
	}
}

func TestControlRoutes(t *testing.T) {
	t.Parallel()
	h := adaptertest.Start(t, "")
	control := func(want int, method, path, body string) string {
		t.Helper()
		status, reply := fetch(h, method, h.Emulator.URL+path, body)
		if status != want {
			t.Fatalf("%s %s gave %d: %s", method, path, status, reply)
		}
		return string(reply)
	}
	for _, provider := range configpb.ProviderNames() {
		h := h.On(t, provider)
		h.Create("a", adaptertest.Small)
		pool := "/pools/" + provider + "/" + h.CloudPool("a").ID
		control(http.StatusOK, "PATCH", pool, `{"size":6}`)
		if target := h.Refresh("a").GetStatus().GetTargetNodes(); target != 6 {
			t.Errorf("%s: the target is %d after a resize to 6", provider, target)
		}
		control(http.StatusOK, "DELETE", pool, "")
		control(http.StatusNotFound, "DELETE", pool, "")
		control(http.StatusOK, "POST", "/faults", `{"cloud":"`+provider+`","kind":"down"}`)
		h.WantError(h.Sync(), problem.CloudUnavailable)
		control(http.StatusOK, "DELETE", "/faults", "")
		if !strings.Contains(control(http.StatusOK, "GET", "/calls", ""), `"cloud":"`+provider+`"`) || h.Sync() != nil {
			t.Errorf("%s: no calls were logged, or the fault stayed", provider)
		}
	}
	control(http.StatusOK, "DELETE", "/calls", "")
	if got := control(http.StatusOK, "GET", "/calls", "") + control(http.StatusOK, "GET", "/pools", ""); got != "[]\n[]\n" {
		t.Errorf("want no calls and no pools: %s", got)
	}
	for _, bad := range []string{`{"kind":"flood"}`, `{"kind":"down","cloud":"aws"}`, `{"kind":"down","times":1}`} {
		control(http.StatusBadRequest, "POST", "/faults", bad)
	}
}

// The run against a real account sees only a config file, so emulators can stand in.
func TestTheRunForRealAccountsCleansUp(t *testing.T) {
	t.Parallel()
	clouds, err := emulator.Start(t.Context(), "127.0.0.1:0", sim.Options{Delay: time.Millisecond, ForeignPools: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = clouds.Close() }()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := clouds.WriteConfig(path); err != nil {
		t.Fatal(err)
	}
	adaptertest.RunReal(t, "gke", path)
	wrote := slices.ContainsFunc(clouds.Calls(), func(c sim.Call) bool { return c.Write })
	if left := clouds.Clouds["gke"].Pools(); len(left) != 1 || !wrote {
		t.Errorf("want writes, and only the foreign pool left: %+v", left)
	}
}
