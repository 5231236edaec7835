package access_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/server"
)

const childVariable = "NODEPOOLD_TEST_CHILD"

// child is the service in a process of its own, whose resources a test can cap.
// Of its rig, only the clients work.
type child struct {
	*rig
	pid int
}

// startChild runs the calling test again, in a process where this call serves
// until the parent's test ends.
func startChild(t *testing.T) *child {
	t.Helper()
	if os.Getenv(childVariable) != "" {
		r := start(t, staff)
		fmt.Println("serving", r.Daemon.GRPCAddr, r.Daemon.HTTPAddr)
		must(t, errOf(io.Copy(io.Discard, os.Stdin)))
		t.SkipNow()
	}
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self, "-test.run=^"+t.Name()+"$") //nolint:noctx // closing its input ends it
	// The collector runs as in production, not as adaptertest.Main would set it.
	cmd.Env = append(os.Environ(), childVariable+"=1", "GOGC=100")
	input, err := cmd.StdinPipe()
	must(t, err)
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	output, rest := bufio.NewReader(pipe), make(chan []byte, 1)
	line, _ := output.ReadString('\n')
	go func() { data, _ := io.ReadAll(output); rest <- data }()
	t.Cleanup(func() {
		_ = input.Close() // fails only if it has died
		if said, err := <-rest, cmd.Wait(); err != nil {
			t.Errorf("the server ended with %v: %s%.1000s", err, line, said)
		}
	})
	s := &server.Server{}
	must(t, errOf(fmt.Sscanf(line, "serving %s %s", &s.GRPCAddr, &s.HTTPAddr)))
	return &child{&rig{&adaptertest.Harness{T: t, Daemon: &daemon.Daemon{Server: s}}, t}, cmd.Process.Pid}
}

// limit sets a soft limit, so that it can be raised again.
func (c *child) limit(resource int, value uint64) {
	var now unix.Rlimit
	must(c.t, unix.Prlimit(c.pid, resource, nil, &now))
	must(c.t, unix.Prlimit(c.pid, resource, &unix.Rlimit{Cur: min(value, now.Max), Max: now.Max}, nil))
}

// memory returns one of the figures of /proc/PID/status, in MiB.
func (c *child) memory(name string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.pid))
	must(c.t, err)
	found := regexp.MustCompile(name + `:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		c.t.Fatal("the server has died")
	}
	kib, err := strconv.Atoi(strings.TrimSpace(string(found[1])))
	must(c.t, err)
	return kib >> 10
}
