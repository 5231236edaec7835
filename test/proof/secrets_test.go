package proof

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/store/pgtest"
)

// witness keeps all that a process has said, by where it said it.
type witness struct {
	mu   sync.Mutex
	said map[string][]byte
}

func (w *witness) hear(where string, text []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.said[where] = append(w.said[where], text...)
}

// TestSecretsStayIn runs the real binary at debug level through every kind of
// fault, and searches all that it gave out for its secrets.
func TestSecretsStayIn(t *testing.T) {
	t.Parallel()
	s, postgres, w := newSite(t), pgtest.Start(t), &witness{said: map[string][]byte{}}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part is searched as well as the whole
		w.hear("traces", body)
	}))
	defer collector.Close()
	database := "NODEPOOLD_DATABASE_URL=" + postgres.Database()
	p := s.serve(database, "NODEPOOLD_LOG_LEVEL=debug", "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf")
	everywhere := func(request func(provider string) proto.Message) (ops []*longrunningpb.Operation) {
		for _, provider := range providers {
			op, err := p.Send(request(provider))
			w.hear("replies", fmt.Appendf(nil, "%v %v", protojson.Format(op), err))
			if err == nil {
				ops = append(ops, op)
			}
		}
		return ops
	}
	creating := func(id string) func(string) proto.Message {
		return func(provider string) proto.Message { return p.On(t, provider).CreateRequest(id, small) }
	}
	for _, op := range everywhere(creating(poolID)) {
		p.finish(op)
	}
	for _, kind := range []sim.Kind{sim.Throttle, sim.Error, sim.Busy, sim.Denied, sim.Down, sim.LoseReply, sim.Quota, sim.StockOut} {
		// The fault meets the call that carries the join token, and then any call.
		must(t, s.AddFault(sim.Fault{Kind: kind, Action: "CreateScalingConfiguration", Count: 1}))
		ops := everywhere(creating(string(kind)))
		await(t, "the creates to end", func() bool {
			w.browse(p, "/v1/operations")
			return allDone(p, ops)
		})
		must(t, s.AddFault(sim.Fault{Kind: kind}))
		everywhere(func(provider string) proto.Message {
			return p.On(t, provider).UpdateRequest(poolID, "", `{"labels":{"x":"`+string(kind)+`"}}`)
		})
		w.browseAll(p)
		s.ClearFaults()
	}
	postgres.Crash()
	everywhere(creating("away"))
	w.browseAll(p)
	out, _ := s.command(database).CombinedOutput() // it fails, and may say why
	w.hear("errors at start", out)
	postgres.Recover()
	must(t, p.cmd.Process.Signal(syscall.SIGTERM))
	<-p.exited
	w.hear("the log", p.log.Bytes())

	w.mu.Lock()
	defer w.mu.Unlock()
	for where, proof := range map[string]string{"the log": "operation failed", "replies": "CLOUD_AUTH", "errors at start": "open the database", "traces": "CreateScalingConfiguration"} {
		if !bytes.Contains(w.said[where], []byte(proof)) {
			t.Errorf("%s never held %q, so the search proves little", where, proof)
		}
		for name, secret := range canaries(s) {
			for _, spelling := range spellings(secret) {
				if at := bytes.Index(w.said[where], []byte(spelling)); at >= 0 {
					t.Errorf("%s is in %s, after: %s", name, where, w.said[where][max(0, at-300):at])
				}
			}
		}
	}
}

func allDone(p *process, ops []*longrunningpb.Operation) bool {
	for _, op := range ops {
		if !p.Latest(op).GetDone() {
			return false
		}
	}
	return true
}

func (w *witness) browseAll(p *process) {
	w.browse(p, "/metrics", "/readyz", "/v1/operations", "/v1/clusters", "/v1/clusters/-/nodePools", "/v1/auditEntries")
	for _, provider := range providers {
		h := p.On(p.T, provider)
		w.browse(p, "/v1/"+h.Cluster, "/v1/"+h.Name(poolID)+"?refresh=true", "/v1/"+h.Name(poolID)+"/nodes")
		plan, err := h.API.PlanNodePool(p.T.Context(), &pb.PlanNodePoolRequest{NodePool: h.UpdateRequest(poolID, "", small, edit).GetNodePool()})
		w.hear("replies", fmt.Appendf(nil, "%v %v", plan, err))
	}
}

func (w *witness) browse(p *process, paths ...string) {
	for _, path := range paths {
		req, err := http.NewRequestWithContext(p.T.Context(), http.MethodGet, "http://"+p.httpAddr+path, nil)
		must(p.T, err)
		reply, err := http.DefaultClient.Do(req)
		must(p.T, err)
		body, err := io.ReadAll(reply.Body)
		must(p.T, err)
		must(p.T, reply.Body.Close())
		w.hear("replies", fmt.Appendf(body, "%v", reply.Header))
	}
}

// canaries returns the database's password and every secret of the config. A
// private key is stood for by a line from its middle.
func canaries(s *site) map[string]string {
	secrets := map[string]string{"the database's password": pgtest.Password, "a Google access token": "ya29.fake"}
	files, err := os.ReadDir(s.secrets)
	must(s.t, err)
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(s.secrets, file.Name()))
		must(s.t, err)
		secrets[file.Name()] = string(text)
		if lines := regexp.MustCompile(`[\w+/]{64}`).FindAllString(string(text), -1); strings.Contains(string(text), "PRIVATE KEY") {
			secrets[file.Name()] = lines[len(lines)/2][1:]
		}
	}
	return secrets
}

// spellings returns a secret as it is, and as it would be anywhere in base64 text such as user data.
func spellings(secret string) []string {
	all := []string{secret}
	for skip := range 3 {
		whole := secret[skip:]
		all = append(all, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
	}
	return all
}
