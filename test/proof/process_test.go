package proof

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"buf.build/go/protoyaml"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

var prebuilt = flag.String("nodepoold", "", "the binary to test; by default one is built")

var binary = sync.OnceValues(func() (string, error) {
	if *prebuilt != "" {
		return *prebuilt, nil
	}
	path := filepath.Join(scratch, "nodepoold")
	if out, err := exec.CommandContext(context.Background(), "go", "build", "-o", path, "../../cmd/nodepoold").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build nodepoold: %w\n%s", err, out)
	}
	return path, nil
})

// site is the emulators, on the real clock, and a config file for them.
type site struct {
	*emulator.Emulator
	t               *testing.T
	config, secrets string
}

func newSite(t *testing.T) *site {
	t.Helper()
	clouds, err := emulator.Start(t.Context(), "127.0.0.1:0", sim.Options{Delay: pollInterval})
	must(t, err)
	t.Cleanup(func() { must(t, clouds.Close()) })
	s := &site{Emulator: clouds, t: t, config: filepath.Join(t.TempDir(), "config.yaml"), secrets: t.TempDir()}
	config, err := clouds.Config(s.secrets, providers...)
	must(t, err)
	config.PollInterval, config.SyncInterval = durationpb.New(2*pollInterval), durationpb.New(3*time.Second)
	text, err := protoyaml.Marshal(config)
	must(t, err)
	must(t, os.WriteFile(s.config, text, 0o600))
	return s
}

// process is a `nodepoold serve`. Of its harness, only the calls to the API work.
type process struct {
	*adaptertest.Harness
	httpAddr string
	cmd      *exec.Cmd
	// log is complete, and safe to read, once exited is closed.
	log    bytes.Buffer
	exited chan struct{}
}

func (s *site) command(env ...string) *exec.Cmd {
	s.t.Helper()
	path, err := binary()
	must(s.t, err)
	cmd := exec.CommandContext(s.t.Context(), path, "serve", "--config", s.config, "--grpc-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0")
	cmd.Env = env
	return cmd
}

// serve starts a process with just the given environment, and returns once it listens.
func (s *site) serve(env ...string) *process {
	s.t.Helper()
	p := &process{cmd: s.command(env...), exited: make(chan struct{})}
	stderr, err := p.cmd.StderrPipe()
	must(s.t, err)
	p.cmd.Stdout = p.cmd.Stderr
	must(s.t, p.cmd.Start())
	s.t.Cleanup(p.kill)
	type line struct{ Msg, GRPC, HTTP string }
	serving := make(chan line, 1)
	go func() {
		defer close(p.exited)
		lines := bufio.NewReader(stderr)
		for started := false; !started; {
			text, err := lines.ReadBytes('\n')
			p.log.Write(text)
			var l line
			if started = err != nil; json.Unmarshal(text, &l) == nil && l.Msg == "serving" {
				serving <- l
				started = true
			}
		}
		_, _ = p.log.ReadFrom(lines)
		_ = p.cmd.Wait() // it ends by being killed
	}()
	select {
	case <-p.exited:
		s.t.Fatalf("nodepoold did not start:\n%s", &p.log)
	case l := <-serving:
		conn, err := grpc.NewClient("passthrough:///"+l.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(s.t, err)
		p.httpAddr = l.HTTP
		p.Harness = &adaptertest.Harness{T: s.t, Emulator: s.Emulator, Conn: conn, API: pb.NewNodePoolServiceClient(conn), Operations: longrunningpb.NewOperationsClient(conn)}
	}
	return p
}

// kill is kill -9.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has already gone
	<-p.exited
	if p.Harness != nil {
		_ = p.Conn.Close() // fails only the second time
	}
}

// finish waits for an operation, on the real clock, and wants it to succeed.
func (p *process) finish(op *longrunningpb.Operation) {
	p.T.Helper()
	await(p.T, op.GetName(), func() bool { op = p.Latest(op); return op.GetDone() })
	if op.GetError() != nil {
		p.T.Fatalf("%s failed: %v", op.GetName(), op.GetError())
	}
}

// holdFirstWrites lets the next write to each cloud take effect, and keeps its
// reply back until the test ends. The channel gets the clouds' names.
func (s *site) holdFirstWrites() <-chan string {
	held := make(chan string, len(providers))
	var seen sync.Map
	s.Intercept(func(call sim.Call, apply func()) bool {
		if !call.Write {
			return false
		}
		if _, again := seen.LoadOrStore(call.Cloud, true); again {
			return false
		}
		apply()
		held <- call.Cloud
		<-s.t.Context().Done()
		return true
	})
	return held
}
