package interop_test

// The module in alibabasdk links to this file, so it imports only the standard library.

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
	// patience only ends a test that would otherwise hang.
	patience = 4 * time.Minute
)

// isolated reports whether this process is the one that rerunIsolated started.
// If it is, any interface but loopback fails the test.
func isolated(t *testing.T) bool {
	t.Helper()
	if os.Getenv(insideVariable) == "" {
		return false
	}
	interfaces, err := net.Interfaces()
	must(t, err)
	for _, i := range interfaces {
		// Some kernels give every namespace tunnel devices, which are down.
		if i.Flags&net.FlagLoopback == 0 && i.Flags&net.FlagUp != 0 {
			t.Fatalf("%s is set, but this process has the network interface %s", insideVariable, i.Name)
		}
	}
	return true
}

// rerunIsolated runs a top-level test again with only loopback, and takes its
// result. The new process gets env and nothing else, so it sees no credentials.
func rerunIsolated(t *testing.T, env ...string) {
	t.Helper()
	if out, err := unshare(t.Context(), "true").CombinedOutput(); err != nil {
		t.Skipf("cannot make a network namespace with unshare and ip: %v: %s", err, out)
	}
	self, err := os.Executable()
	must(t, err)
	cmd := unshare(t.Context(), self, "-test.v", "-test.run=^"+t.Name()+"$", "-test.timeout="+patience.String())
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
