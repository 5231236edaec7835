package cli

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

// Choosing a transport opens no connection.
func TestATokenIsNeverPlaintextOffLoopback(t *testing.T) {
	for line, want := range map[string]string{
		"--token t":                                      "local",
		"--token t -s localhost:1":                       "local",
		"--token t -s [::1]:1 --plaintext":               "local",
		"--token t --tls":                                "tls",
		"--token t -s nodepoold.invalid:1":               "tls",
		"--token t -s localhost.invalid:1":               "tls",
		"-s nodepoold.invalid:1 --plaintext":             "insecure",
		"--token t -s nodepoold.invalid:1 --plaintext":   "a token is never sent",
		"--token t -s 127.0.0.1.invalid:1 --plaintext":   "a token is never sent",
		"--token t -s http://localhost:8080 --plaintext": "--server: give the gRPC address",
	} {
		var c connection
		if err := c.register().Parse(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		var got string
		if transport, err := c.transport(); err != nil {
			got = err.Error()
		} else {
			got = transport.Info().SecurityProtocol
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

// mirror names each caller after the credentials that it sent.
type mirror struct {
	pb.UnimplementedNodePoolServiceServer
}

func (mirror) GetCaller(ctx context.Context, _ *pb.GetCallerRequest) (*pb.Caller, error) {
	return &pb.Caller{Name: join(metadata.ValueFromIncomingContext(ctx, "authorization"))}, nil
}

func TestTokenOverTLS(t *testing.T) {
	// This server is only the source of a certificate for 127.0.0.1.
	source := httptest.NewTLSServer(nil)
	source.Close()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: source.TLS.Certificates})))
	pb.RegisterNodePoolServiceServer(server, mirror{})
	go func() { _ = server.Serve(listener) }() // ends with Stop
	defer server.Stop()

	files := rig{Harness: &adaptertest.Harness{T: t}}
	ca := files.file(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})))
	environ := map[string]string{"NODEPOOLCTL_SERVER": listener.Addr().String(), "NODEPOOLCTL_TOKEN": "from-env"}
	for line, want := range map[string]string{
		"whoami --ca-file " + ca: "Bearer from-env",
		"whoami --ca-file " + ca + " --token-file " + files.file("from-file\r\n"): "Bearer from-file ",
		"whoami --tls": "certificate",
	} {
		var out buffer
		Run(t.Context(), Env{Out: Stream{Writer: &out}, Err: Stream{Writer: &out}, Getenv: func(name string) string { return environ[name] }}, strings.Fields(line))
		if !strings.Contains(out.String(), want) {
			t.Errorf("%s: got %s, want %s", line, out.String(), want)
		}
	}
}

func TestLinksNeitherTheServerNorACloud(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/nodepoolctl").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, banned := range []string{"internal/adapters", "nodepoold/internal/serv", "internal/store", "internal/config", "tencentcloud", "alibabacloud", "oci-go-sdk", "go/container"} {
		if strings.Contains(string(deps), banned) {
			t.Errorf("nodepoolctl links %s", banned)
		}
	}
}
