package alibabasdk_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nodepoold/nodepoold/test/netns"
)

const (
	binaryVariable = "NODEPOOLD_BINARY"

	// The ports are free, since the namespace is the test's own.
	emulatorAddr = "127.0.0.1:7070"
	restAddr     = "127.0.0.1:8080"
)

// binary returns the path of nodepoold, which it builds if none was given.
func binary(t *testing.T) string {
	t.Helper()
	given := os.Getenv(binaryVariable)
	path, err := filepath.Abs(cmp.Or(given, filepath.Join(t.TempDir(), "nodepoold")))
	must(t, err)
	if given == "" {
		if out, err := exec.CommandContext(t.Context(), "go", "-C", "../../..", "build", "-o", path, "./cmd/nodepoold").CombinedOutput(); err != nil {
			t.Fatalf("build nodepoold: %v\n%s", err, out)
		}
	}
	return path
}

// startDemo runs the service and the emulators until the test ends.
func startDemo(t *testing.T) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Getenv(binaryVariable), "demo", "--addr", emulatorAddr, "--http-addr", restAddr, "--delay", "100ms")
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
	eventually(t, "the service's first answer", nil, func() error { return rest(t, http.MethodGet, "", "", new(any)) })
}

// rest calls the service on the pools of its ESS cluster.
func rest(t *testing.T, method, query, body string, reply any) error {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+restAddr+"/v1/clusters/ess-demo/nodePools"+query, strings.NewReader(body))
	must(t, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	must(t, err)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", resp.Status, data)
	}
	return json.Unmarshal(data, reply)
}

// pool is what the service says about the settings that the SDK wrote.
type pool struct {
	Name     string
	Size     struct{ Desired, Min, Max int }
	BootDisk struct{ SizeGib int }
	Tags     map[string]string
	Status   status
}

type status struct {
	Managed                                bool
	State, NativeID, ImageID, CapacityType string
	MachineTypes, Zones                    []string
	ReadyNodes                             int
}

// wantListed waits until the service lists just these pools.
func wantListed(t *testing.T, want ...pool) {
	t.Helper()
	eventually(t, "the service's list", want, func() []pool {
		var reply struct{ NodePools []pool }
		must(t, rest(t, http.MethodGet, "", "", &reply))
		return append([]pool(nil), reply.NodePools...) // nil if there are none
	})
}

// eventually polls, since another process's clock cannot be moved.
func eventually[T any](t *testing.T, what string, want T, get func() T) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		got := get()
		if reflect.DeepEqual(got, want) {
			return
		}
		if time.Since(start) > netns.Patience/4 {
			t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
