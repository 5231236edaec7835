// Package netns runs a test in a network namespace that has only loopback, so
// that a client which we did not write cannot reach a real cloud.
package netns

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"
)

const (
	insideVariable = "NODEPOOLD_INTEROP_INSIDE"
	// Patience only ends a test that would otherwise hang.
	Patience = 4 * time.Minute
)

// Inside reports whether this process is the one that Rerun started.
// If it is, any interface but loopback fails the test.
func Inside(t *testing.T) bool {
	t.Helper()
	if os.Getenv(insideVariable) == "" {
		return false
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		// Some kernels give every namespace tunnel devices, which are down.
		if i.Flags&net.FlagLoopback == 0 && i.Flags&net.FlagUp != 0 {
			t.Fatalf("%s is set, but this process has the network interface %s", insideVariable, i.Name)
		}
	}
	return true
}

// Rerun runs a top-level test again with only loopback, and takes its
// result. The new process gets env and nothing else, so it sees no credentials.
func Rerun(t *testing.T, env ...string) {
	t.Helper()
	if out, err := unshare(t.Context(), "true").CombinedOutput(); err != nil {
		t.Skipf("cannot make a network namespace with unshare and ip: %v: %s", err, out)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := unshare(t.Context(), self, "-test.v", "-test.run=^"+t.Name()+"$", "-test.timeout="+Patience.String())
	cmd.Env = append([]string{insideVariable + "=1", "PATH=" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir()}, env...)
	out, err := cmd.CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("the test did not pass in its namespace (%v):\n%s", err, out)
	}
}

// unshare also makes a PID namespace, so that no child outlives the command.
func unshare(ctx context.Context, command ...string) *exec.Cmd {
	args := []string{"--map-root-user", "--net", "--pid", "--kill-child", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}
	return exec.CommandContext(ctx, "unshare", append(args, command...)...)
}
