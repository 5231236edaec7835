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

// Each of these is refused before any connection is opened.
func TestConnectionMistakesNameTheirFlag(t *testing.T) {
	for line, want := range map[string]string{
		"--token t -s nodepoold.invalid:1 --plaintext": "--plaintext: a token is never sent",
		"-s http://nodepoold.invalid:1":                "--server: give the gRPC address",
		"--server=":                                    "--server: give the gRPC address",
		"--request-timeout 0":                          "--request-timeout must be above zero",
	} {
		a := &app{env: Env{Getenv: func(string) string { return "" }}}
		if err := a.connection.register().Parse(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		if err := a.connect(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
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
