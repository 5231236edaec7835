package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

var binary = flag.String("nodepoold", "", "the binary to measure; make bench builds it")

// process is a running program, whose output goes to a file as a service's would.
type process struct {
	b       *testing.B
	cmd     *exec.Cmd
	log     string
	started time.Time
	memory  *meter
}

// start returns once the program's output matches ready, with the submatches.
func start(b *testing.B, ready string, env []string, program string, args ...string) (*process, []string) {
	b.Helper()
	if program == "" {
		b.Skip("run this with make bench")
	}
	log, err := os.Create(filepath.Join(b.TempDir(), "log"))
	must(b, err)
	p := &process{b: b, cmd: exec.CommandContext(context.Background(), program, args...), log: log.Name(), started: time.Now()}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append([]string{"HOME=" + b.TempDir()}, env...), log, log
	must(b, p.cmd.Start())
	p.memory = startMeter(func() []int { return []int{p.cmd.Process.Pid} })
	must(b, log.Close())
	b.Cleanup(p.stop)
	pattern := regexp.MustCompile(ready)
	for {
		text, err := os.ReadFile(p.log)
		must(b, err)
		if found := pattern.FindStringSubmatch(string(text)); found != nil {
			return p, found[1:]
		}
		if ended := anonymous(p.cmd.Process.Pid) == 0 && len(text) > 0; ended || time.Since(p.started) > patience {
			b.Fatalf("%s did not start:\n%s", program, text)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (p *process) stop() {
	p.memory.stop()
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has already gone
		_ = p.cmd.Wait()
	}
}

// cpu returns the user and system time so far.
func (p *process) cpu() (total time.Duration) {
	for _, field := range strings.Fields(p.proc("stat"))[13:15] {
		ticks, err := strconv.Atoi(field)
		must(p.b, err)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}

func (p *process) proc(file string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))
	must(p.b, err)
	return string(text)
}

// server is a process that serves the API, and a connection to it.
type server struct {
	*process
	pb.NodePoolServiceClient
	operations         longrunningpb.OperationsClient
	grpcAddr, httpAddr string
}

func startServer(b *testing.B, env []string, program string, args ...string) *server {
	b.Helper()
	p, addrs := start(b, `"grpc":"(.*?)","http":"(.*?)"`, env, program, args...)
	s := &server{process: p, grpcAddr: addrs[0], httpAddr: addrs[1]}
	conn := s.dial()
	s.NodePoolServiceClient, s.operations = pb.NewNodePoolServiceClient(conn), longrunningpb.NewOperationsClient(conn)
	return s
}

func (s *server) dial() *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+s.grpcAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(s.b, err)
	s.b.Cleanup(func() { must(s.b, conn.Close()) })
	return conn
}

const everywhere = "clusters/-"

// list returns every pool, and how many clusters are unreachable.
func (s *server) list(refresh bool) (pools []*pb.NodePool, unreachable int) {
	for req := (&pb.ListNodePoolsRequest{Parent: everywhere, PageSize: 1000, Refresh: refresh}); ; {
		reply, err := s.ListNodePools(s.b.Context(), req)
		must(s.b, err)
		pools, unreachable = append(pools, reply.GetNodePools()...), max(unreachable, len(reply.GetUnreachable()))
		if req.PageToken = reply.GetNextPageToken(); req.GetPageToken() == "" {
			return pools, unreachable
		}
	}
}

// awaitSync returns once every cluster has been synced.
func (s *server) awaitSync(ctx context.Context) {
	for {
		reply, err := s.ListNodePools(ctx, &pb.ListNodePoolsRequest{Parent: everywhere, PageSize: 1})
		must(s.b, err)
		if len(reply.GetUnreachable()) == 0 {
			return
		}
		if time.Since(s.started) > patience {
			s.b.Fatalf("never synced: %v", reply.GetUnreachable())
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// finish waits for an operation, and returns why it failed if it did.
func (s *server) finish(op *longrunningpb.Operation, err error) error {
	for err == nil && !op.GetDone() {
		op, err = s.operations.WaitOperation(s.b.Context(), &longrunningpb.WaitOperationRequest{Name: op.GetName()})
	}
	if op.GetError() != nil {
		return fmt.Errorf("%s: %s", op.GetName(), op.GetError().GetMessage())
	}
	return err
}
