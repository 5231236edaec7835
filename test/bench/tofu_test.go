package bench

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodepoold/nodepoold/internal/emulator/gkeemu"
)

// tofu is OpenTofu with every GKE pool of the emulator in its state.
type tofu struct {
	b            *testing.B
	program, dir string
	env          []string
}

func newTofu(c *clouds, poolsPerCluster int) *tofu {
	b, prefix := c.b, os.Getenv("NODEPOOLD_TOFU_PREFIX")
	interfaces, err := net.Interfaces()
	must(b, err)
	for _, i := range interfaces {
		if i.Flags&net.FlagLoopback == 0 && i.Flags&net.FlagUp != 0 {
			b.Fatalf("OpenTofu must have only loopback, and %s is up; use make bench", i.Name)
		}
	}
	// Google's provider asks who it is at a fixed address. It retries a network
	// error for minutes, but takes a proxy's refusal at once.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	b.Cleanup(proxy.Close)
	f := &tofu{b: b, program: filepath.Join(prefix, "bin", "tofu"), dir: b.TempDir()}
	f.env = []string{"HOME=" + f.dir, "HTTPS_PROXY=" + proxy.URL}

	var main strings.Builder
	fmt.Fprintf(&main, providerBlock, gkeemu.ProjectID, gkeemu.AccessToken, c.url)
	for i, cluster := range c.config.GetClusters() {
		for n := 1; n <= poolsPerCluster; n++ {
			fmt.Fprintf(&main, poolBlock, fmt.Sprintf("p%d_%d", i, n), gkeemu.ProjectID, gkeemu.Region, cluster.GetGke().GetClusterId(), fmt.Sprint("foreign-", n))
		}
	}
	must(b, os.WriteFile(filepath.Join(f.dir, "main.tf"), []byte(main.String()), 0o600))
	mirror := fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", filepath.Join(prefix, "plugins"))
	must(b, os.WriteFile(filepath.Join(f.dir, ".tofurc"), []byte(mirror), 0o600))
	f.run("init")
	out, _ := f.run("apply", "-auto-approve")
	if imported := fmt.Sprintf("%d imported, 0 added, 0 changed", poolsPerCluster*len(c.config.GetClusters())); !strings.Contains(out, imported) {
		b.Fatalf("OpenTofu did not say %q:\n%s", imported, out[max(0, len(out)-3000):])
	}
	return f
}

// run returns a command's output, and the peak MB of its largest process.
func (f *tofu) run(command string, args ...string) (string, float64) {
	cmd := exec.CommandContext(f.b.Context(), f.program, append([]string{command, "-no-color"}, args...)...)
	cmd.Dir, cmd.Env = f.dir, f.env
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	must(f.b, cmd.Start())
	memory := startMeter(func() []int { return family(cmd.Process.Pid) })
	defer memory.stop()
	if err := cmd.Wait(); err != nil {
		f.b.Fatalf("tofu %s: %v\n%s", command, err, out.Bytes()[max(0, out.Len()-3000):])
	}
	return out.String(), memory.sample()
}

const providerBlock = `
terraform {
  required_providers {
    google = { source = "registry.terraform.io/hashicorp/google" }
  }
}
provider "google" {
  project                   = %q
  access_token              = %q
  container_custom_endpoint = "%[3]s/"
  compute_custom_endpoint   = "%[3]s/compute/v1/"
}
`

const poolBlock = `
import {
  to = google_container_node_pool.%[1]s
  id = "%[2]s/%[3]s/%[4]s/%[5]s"
}
resource "google_container_node_pool" %[1]q {
  location   = %[3]q
  cluster    = %[4]q
  name       = %[5]q
  node_count = 1
}
`
