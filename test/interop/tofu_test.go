package interop_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

// prefixVariable names a conda environment with OpenTofu and its providers.
const prefixVariable = "NODEPOOLD_TOFU_PREFIX"

// tofuPrefix returns that environment, or skips the test if it lacks something.
func tofuPrefix(t *testing.T, provider string) string {
	t.Helper()
	prefix := os.Getenv(prefixVariable)
	if prefix == "" {
		t.Skipf("OpenTofu is needed and %s is not set; source .ci/tofu", prefixVariable)
	}
	prefix, err := filepath.Abs(prefix)
	must(t, err)
	for _, need := range []string{"bin/tofu", "plugins/registry.terraform.io/hashicorp/" + provider} {
		if _, err := os.Stat(filepath.Join(prefix, need)); err != nil {
			t.Skipf("OpenTofu and its %s provider are needed: %v; source .ci/tofu", provider, err)
		}
	}
	return prefix
}

// tofu is OpenTofu in a copy of the configuration in testdata for one cloud.
type tofu struct {
	t   *testing.T
	dir string
	// endpoint is where its providers find the emulators.
	endpoint string
	env      []string
}

func newTofu(t *testing.T, h *adaptertest.Harness) *tofu {
	t.Helper()
	// The clock moves on before each request, so a provider's first poll finds
	// its work done. Google's would otherwise sleep for ten seconds.
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			http.Error(w, "only the emulators are here", http.StatusForbidden)
			return
		}
		h.Emulator.Advance(adaptertest.Delay)
		h.Emulator.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)

	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", h.Provider))))
	mirror := fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", filepath.Join(os.Getenv(prefixVariable), "plugins"))
	must(t, os.WriteFile(filepath.Join(dir, ".tofurc"), []byte(mirror), 0o600))
	// Google's provider asks who it is at a fixed address. It retries a network
	// error for minutes, but takes a proxy's refusal at once.
	return &tofu{t: t, dir: dir, endpoint: front.URL, env: []string{"HOME=" + dir, "HTTPS_PROXY=" + front.URL}}
}

// set gives a value to an input variable.
func (f *tofu) set(name, value string) { f.env = append(f.env, "TF_VAR_"+name+"="+value) }

// run runs a command that must exit with 0.
func (f *tofu) run(command string, args ...string) {
	f.t.Helper()
	program := filepath.Join(os.Getenv(prefixVariable), "bin", "tofu")
	cmd := exec.CommandContext(f.t.Context(), program, append([]string{command, "-no-color"}, args...)...)
	cmd.Dir, cmd.Env = f.dir, f.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("tofu %s: %v\n%s", command, err, out)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
