package client

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func file(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// Choosing a transport opens no connection.
func TestTheTransportIsTLSOffLoopback(t *testing.T) {
	for config, want := range map[Config]string{
		{}:                                   "local",
		{Server: "localhost:1"}:              "local",
		{Server: "[::1]:1", Plaintext: true}: "local",
		{TLS: true}:                          "tls",
		{TLSServerName: "nodepoold.invalid"}: "tls",
		{Server: "nodepoold.invalid:1"}:      "tls",
		{Server: "localhost.invalid:1"}:      "tls",
		{Server: "nodepoold.invalid:1", Plaintext: true}: "insecure",
	} {
		transport, err := config.transport(want != "insecure")
		must(t, err)
		equal(t, config.Server, transport.Info().SecurityProtocol, want)
	}
}

// Nor does New.
func TestMistakesNameTheirSetting(t *testing.T) {
	const secret, inClear = "s3cret", "plaintext: a token is never sent"
	for config, want := range map[Config]string{
		{Server: "nodepoold.invalid:1", Plaintext: true, Token: secret}:              inClear,
		{Server: "127.0.0.1.invalid:1", Plaintext: true, Token: secret}:              inClear,
		{Server: "nodepoold.invalid:1", Plaintext: true, TokenFile: file(t, secret)}: inClear,

		{Server: "http://localhost:8080"}:           "server: give the gRPC address",
		{TLS: true, Plaintext: true}:                "plaintext: it does not go with",
		{Token: "Bearer " + secret}:                 "token: the token has a space",
		{Token: secret, TokenFile: file(t, secret)}: "token-file: give a token or",
		{TokenFile: t.TempDir()}:                    "token-file: ",
		{CAFile: file(t, secret)}:                   "ca-file: ",
		{KeyFile: file(t, secret)}:                  "cert-file: ",
		{RequestTimeout: -1}:                        "request-timeout: ",
	} {
		_, err := New(config)
		if !errors.As(err, new(*ConfigError)) || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTokenOverTLS(t *testing.T) {
	// This server is only the source of a certificate for 127.0.0.1.
	source := httptest.NewTLSServer(nil)
	source.Close()
	server := new(fake).serve(t, grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: source.TLS.Certificates})))
	ca := file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})))

	caller, err := connect(t, Config{Server: server, CAFile: ca, TokenFile: file(t, "\ufeffabc\r\n")}).GetCaller(t.Context(), &pb.GetCallerRequest{})
	must(t, err)
	equal(t, "what the server got", caller.GetName(), "[Bearer abc]")
	_, err = connect(t, Config{Server: server, TLS: true, Token: "abc"}).GetCaller(t.Context(), &pb.GetCallerRequest{})
	if err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority gave %v", err)
	}
}

func TestARetriedChangeKeepsItsRequestID(t *testing.T) {
	accepted := reply{op: &Operation{}}
	server, c := scripted(t, reply{err: status.Error(codes.Unavailable, "the reply was lost")}, accepted, accepted, accepted)
	req := &pb.ResizeNodePoolRequest{}
	for _, req := range []*pb.ResizeNodePoolRequest{req, req, {RequestId: "mine"}} {
		_, err := c.ResizeNodePool(t.Context(), req)
		must(t, err)
	}
	if ids := server.calls(); ids[0] == "" || ids[1] != ids[0] || ids[2] == ids[0] || ids[3] != "mine" {
		t.Errorf("a try, its retry, the same message again, and one with an ID had %q", ids)
	}
}

func TestARefusalIsAnError(t *testing.T) {
	_, c := scripted(t, reply{err: problem.Field(problem.InvalidSpec, "desired", "too many")})
	_, err := c.ResizeNodePool(t.Context(), &pb.ResizeNodePoolRequest{})
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Reason != "INVALID_SPEC" || e.Violations[0].GetField() != "desired" || status.Code(err) != codes.InvalidArgument || Transient(err) {
		t.Errorf("got %#v", err)
	}
}

func TestLinksNothingInternal(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	must(t, err)
	for dep := range strings.FieldsSeq(string(deps)) {
		if strings.Contains(dep, "nodepoold/internal/") {
			t.Errorf("the package links %s", dep)
		}
	}
}
