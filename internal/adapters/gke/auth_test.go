package gke

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/gkeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestClustersShareATokenOnlyIfTheyShareAKey(t *testing.T) {
	var issued atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"access_token": "token-%d", "expires_in": 3600}`, issued.Add(1))
	}))
	defer server.Close()
	withOwnKey := func() *configpb.Gke {
		return new(gkeemu.Cloud).Config(sim.Endpoint{URL: server.URL, Secret: func(_, value string) *configpb.Secret { return secret(t, value) }}).GetGke()
	}
	env := adapters.Env{Gate: adapters.NewGate(1e6, 1000, time.Microsecond), HTTP: server.Client()}
	token := func(cfg *configpb.Gke) string { return must(must(New(cfg, env))(t).tokens.token(t.Context()))(t) }

	first := withOwnKey()
	sibling := proto.CloneOf(first)
	sibling.ClusterId = "sibling"
	equal(t, "the first cluster's", token(first), "token-1")
	equal(t, "with the same key", token(sibling), "token-1")
	equal(t, "with another key", token(withOwnKey()), "token-2")
}
