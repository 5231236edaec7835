package access_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

type authority struct{ tls.Certificate }

func newAuthority(t *testing.T) authority {
	return authority{authority{}.issue(t, &x509.Certificate{Subject: pkix.Name{CommonName: "CA"}, IsCA: true, BasicConstraintsValid: true})}
}

// issue signs a certificate. The zero authority makes it self-signed.
func (a authority) issue(t *testing.T, template *x509.Certificate) tls.Certificate {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	if a.Leaf == nil {
		a.Leaf, a.PrivateKey = template, private
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.Leaf, public, a.PrivateKey)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

func writePEM(t *testing.T, path, kind string, der []byte) string {
	must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	// The file system's own clock may be too coarse to tell two writes apart.
	must(t, os.Chtimes(path, time.Now(), time.Now()))
	return path
}

// serve writes a server's files, with this authority as the one for clients too.
func (a authority) serve(t *testing.T, dir, name string) *configpb.Tls {
	pair := a.issue(t, &x509.Certificate{Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	return &configpb.Tls{
		CertFile:     writePEM(t, filepath.Join(dir, "cert.pem"), "CERTIFICATE", pair.Leaf.Raw),
		KeyFile:      writePEM(t, filepath.Join(dir, "key.pem"), "PRIVATE KEY", key),
		ClientCaFile: writePEM(t, filepath.Join(dir, "ca.pem"), "CERTIFICATE", a.Leaf.Raw),
	}
}

// trust is a client's config.
func (a authority) trust(own ...tls.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: own}
}

func named(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}}
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		ca, stranger := newAuthority(t), newAuthority(t)
		r := start(t, staff, func(c *configpb.Config) {
			c.Tls = ca.serve(t, t.TempDir(), "server")
			c.Access.Bindings = append(c.Access.Bindings, bind("operator", "cert:portal", "tke-demo"))
		})
		own := ca.trust(ca.issue(t, named("portal")))
		portal := r.dial(protocol, nil, own)
		caller, err := portal.whoami(t)
		must(t, err)
		equal(t, "caller", caller, &pb.Caller{Name: "cert:portal", AuthenticationEnabled: true, Roles: map[string]pb.Caller_Role{tke: pb.Caller_OPERATOR}})
		caller, err = r.dial(protocol, nil, ca.trust(ca.issue(t, &x509.Certificate{URIs: []*url.URL{{Scheme: "spiffe", Host: "test", Path: "/ci"}}}))).whoami(t)
		must(t, err)
		equal(t, "name", caller.GetName(), "cert:spiffe://test/ci")

		token := headers{"authorization": "Bearer root"}
		must(t, errOf(r.dial(protocol, token, ca.trust()).whoami(t)))
		refused(t, errOf(r.dial(protocol, nil, ca.trust()).whoami(t)), problem.Unauthenticated)
		if errOf(r.dial(protocol, nil, ca.trust(stranger.issue(t, named("portal")))).whoami(t)) == nil {
			t.Error("a stranger's certificate was taken")
		}
		if errOf(r.dial(protocol, token, nil).whoami(t)) == nil {
			t.Error("a call without TLS was served")
		}

		must(t, r.reload(func(c *configpb.Config) { c.Tls.RequireClientCert = true }))
		must(t, errOf(r.dial(protocol, token, own).whoami(t)))
		if errOf(r.dial(protocol, token, ca.trust()).whoami(t)) == nil {
			t.Error("a call without a certificate was served")
		}

		// A connection that is already open loses its access with its authority.
		w, _, err := portal.watch(t, tke)
		must(t, err)
		must(t, r.reload(func(c *configpb.Config) {
			c.Tls.RequireClientCert = false
			writePEM(t, c.GetTls().GetClientCaFile(), "CERTIFICATE", stranger.Leaf.Raw)
		}))
		refused(t, errOf(next(w)), problem.Unauthenticated)
		refused(t, errOf(portal.whoami(t)), problem.Unauthenticated)
	})
}

func TestTheGatewaysHeaderIsIgnoredFromOutside(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	r := start(t, func(c *configpb.Config) { c.Tls = ca.serve(t, t.TempDir(), "server") })
	hash := sha256.Sum256(ca.Leaf.Raw)
	claim, err := json.Marshal(access.Credentials{Certificate: &access.Certificate{Name: "portal", Expires: ca.Leaf.NotAfter, Authority: hash[:]}})
	must(t, err)
	const key = "nodepoold-credentials-bin"
	encoded := base64.StdEncoding.EncodeToString(claim)
	for protocol, sent := range map[string]headers{"grpc": {key: string(claim)}, "rest": {key: encoded, "Grpc-Metadata-" + key: encoded}} {
		refused(t, errOf(r.dial(protocol, sent, ca.trust()).whoami(t)), problem.Unauthenticated)
	}
}

func TestRenewedCertificateIsServed(t *testing.T) {
	t.Parallel()
	ca, dir := newAuthority(t), t.TempDir()
	r := start(t, func(c *configpb.Config) { c.Tls = ca.serve(t, dir, "first") })
	serves := func(want string) {
		t.Helper()
		for _, addr := range []string{r.Daemon.GRPCAddr, r.Daemon.HTTPAddr} {
			conn, err := (&tls.Dialer{Config: ca.trust()}).DialContext(t.Context(), "tcp", addr)
			must(t, err)
			equal(t, "certificate", conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName, want)
			_ = conn.Close()
		}
	}
	serves("first")
	writePEM(t, filepath.Join(dir, "cert.pem"), "CERTIFICATE", ca.issue(t, named("has no key yet")).Leaf.Raw)
	serves("first")
	ca.serve(t, dir, "second")
	serves("second")
}
