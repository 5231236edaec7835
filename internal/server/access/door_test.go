package access_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// send makes a REST call as root, and returns the status and the body.
func (r *rig) send(method, path, body string) (int, string) {
	r.t.Helper()
	req, err := http.NewRequestWithContext(r.t.Context(), method, "http://"+r.Daemon.HTTPAddr+path, strings.NewReader(body))
	must(r.t, err)
	req.Close = true
	req.Header.Set("Authorization", "Bearer root")
	reply, err := http.DefaultClient.Do(req)
	must(r.t, err)
	defer func() { _ = reply.Body.Close() }()
	data, err := io.ReadAll(reply.Body)
	must(r.t, err)
	return reply.StatusCode, string(data)
}

func (r *rig) counter(name string) (n int) {
	r.t.Helper()
	_, metrics := r.send(http.MethodGet, "/metrics", "")
	_, value, _ := strings.Cut(metrics, "\n"+name+" ")
	must(r.t, errOf(fmt.Sscan(value, &n)))
	return n
}

func TestTokensBeyondLoopbackNeedTLS(t *testing.T) {
	t.Parallel()
	opts := start(t, staff).Start
	// This address is for documentation, so not even a server without the guard could listen on it.
	opts.DataDir, opts.GRPCAddr = filepath.Join(t.TempDir(), "data"), "192.0.2.1:0"
	_, err := daemon.Start(t.Context(), opts)
	for _, want := range []string{"--grpc-addr", "tls.certFile", "access.behindTlsProxy"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want it to name %s", err, want)
		}
	}
	if _, err := os.Stat(opts.DataDir); err == nil {
		t.Error("the database was opened before the refusal")
	}
}

func TestFailedSignInsAreLimitedAndLockNobodyOut(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		issuer := newIssuer(t)
		core, logs := observer.New(zap.InfoLevel)
		r := &rig{adaptertest.Start(t, "gke", adaptertest.Options{
			Config: func(c *configpb.Config) {
				staff(c)
				c.Access.Oidc = &configpb.Oidc{Issuer: issuer.URL, Audience: "nodepoold"}
				c.Limits = &configpb.Limits{FailedSignInsPerMinute: new(int32(1))}
			},
			Daemon: func(o *daemon.Options) { o.Log = zap.New(core) },
		}), t}
		refused(t, errOf(r.as(protocol, "wrong").whoami(t)), problem.Unauthenticated)
		for i := range 5 {
			refused(t, errOf(r.as(protocol, fmt.Sprint("guess", i)).whoami(t)), problem.RateLimited)
		}
		code, _ := r.fetch(http.MethodGet, "/metrics", "", headers{"Authorization": "Bearer wrong"})
		equal(t, "/metrics", code, http.StatusTooManyRequests)
		// These two must still be told to get a token.
		refused(t, errOf(r.as(protocol, "").whoami(t)), problem.Unauthenticated)
		refused(t, errOf(r.as(protocol, issuer.sign(t, claims{"exp": 1})).whoami(t)), problem.Unauthenticated)
		equal(t, "lines of log", logs.FilterMessage("call").Len(), 1)

		must(t, errOf(r.as(protocol, "viewer").whoami(t)))
		must(t, errOf(r.as(protocol, issuer.sign(t, nil)).whoami(t)))
	})
}

// connect returns a connection that the server has taken, or nil if it closed it.
func (r *rig) connect(address string) net.Conn {
	r.t.Helper()
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", address)
	must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	must(r.t, conn.SetDeadline(time.Now().Add(patience)))
	if address == r.Daemon.HTTPAddr {
		_, _ = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n") // the read tells
	}
	// A gRPC server speaks first.
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return nil
	}
	return conn
}

func TestConnectionLimits(t *testing.T) {
	t.Parallel()
	for name, l := range map[string]*configpb.Limits{"in all": {MaxConnections: 2}, "per address": {MaxConnectionsPerAddress: 2}} {
		t.Run(name, func(t *testing.T) {
			r := start(t, staff, limits(l))
			addresses := []string{r.Daemon.GRPCAddr, r.Daemon.HTTPAddr}
			open := each(addresses, r.connect)
			for i, address := range addresses {
				if open[i] == nil || r.connect(address) != nil {
					t.Fatalf("%s does not take just the connections within the limit", address)
				}
			}
			for i, address := range addresses {
				must(t, open[i].Close())
				r.Soon("a free place", func() bool { return r.connect(address) != nil })
			}
			must(t, r.reload(limits(nil)))
			if n := r.counter("nodepoold_connections_refused_total"); n < 2 {
				t.Errorf("counted %d refusals", n)
			}
		})
	}
}

func TestErrorsDoNotEchoLargeInput(t *testing.T) {
	t.Parallel()
	r := start(t)
	huge, long, pools := strings.Repeat("x", 1000000), strings.Repeat("x", 30000), "/v1/"+gke+"/nodePools"
	var labels []string
	for i := range 64 {
		labels = append(labels, fmt.Sprintf(`"%d %s":"!"`, i, long[:4000]))
	}
	for name, c := range map[string]struct{ method, path, body string }{
		"an unknown field": {"POST", pools + "/a:plan", `{"` + huge + `":1}`},
		"an unknown value": {"POST", pools + "/a:plan", `{"allocation":{"order":"` + huge + `"}}`},
		"not an object":    {"POST", pools + "/a:plan", `"` + huge + `"`},
		"a patch":          {"PATCH", pools + "/a", `{"` + huge + `":1}`},
		"bad labels":       {"POST", pools + "/a:plan", `{"labels":{` + strings.Join(labels, ",") + `}}`},
		"empty taints":     {"POST", pools + "/a:plan", `{"taints":[` + strings.Repeat("{},", 31) + `{}]}`},
		"a route":          {"GET", "/" + long, ""},
		"a parameter":      {"GET", pools + "?" + long + "=1", ""},
		"a number":         {"GET", pools + "?pageSize=" + long, ""},
	} {
		code, body := r.send(c.method, c.path, c.body)
		if e := problem.From(errorOf([]byte(body))); code/100 != 4 || len(body) > 12<<10 || len(e.Violations) > 20 || e.Reason == problem.Internal {
			t.Errorf("%s: got %d with %d bytes and %d violations: %.200s", name, code, len(body), len(e.Violations), body)
		}
	}
}
