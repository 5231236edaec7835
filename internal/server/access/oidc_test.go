package access_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/problem"
)

var b64 = base64.RawURLEncoding.EncodeToString

type issuer struct {
	*httptest.Server
	key   atomic.Pointer[ed25519.PrivateKey]
	down  atomic.Bool
	calls atomic.Int32
}

func newIssuer(t testing.TB) *issuer {
	i := &issuer{}
	i.rotate(t)
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.calls.Add(1)
		switch {
		case i.down.Load():
			http.Error(w, "down", http.StatusServiceUnavailable)
		case r.URL.Path == "/keys":
			_, _ = fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","x":%q}]}`, b64(i.key.Load().Public().(ed25519.PublicKey)))
		default:
			_, _ = fmt.Fprintf(w, `{"issuer":"http://%[1]s","jwks_uri":"http://%[1]s/keys","id_token_signing_alg_values_supported":["EdDSA"]}`, r.Host)
		}
	}))
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) rotate(t testing.TB) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	i.key.Store(&key)
}

type claims map[string]any

// sign returns a good token for ana, but for the claims given.
func (i *issuer) sign(t testing.TB, changed claims) string {
	all := claims{"iss": i.URL, "aud": "nodepoold", "sub": "ana", "groups": []string{"ml"}, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, changed)
	payload, err := json.Marshal(all)
	must(t, err)
	text := b64([]byte(`{"alg":"EdDSA"}`)) + "." + b64(payload)
	return text + "." + b64(ed25519.Sign(*i.key.Load(), []byte(text)))
}

func (i *issuer) config(c *configpb.Config) {
	c.Access = &configpb.Access{
		Oidc:     &configpb.Oidc{Issuer: i.URL, Audience: "nodepoold"},
		Bindings: []*configpb.Binding{bind("viewer", "user:ana", "tke-demo", "gke-demo"), bind("operator", "group:ml", "gke-demo")},
	}
}

func TestOIDC(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		i := newIssuer(t)
		r := start(t, i.config)
		for _, groups := range []any{[]string{"other", "ml"}, "ml"} {
			caller, err := r.as(protocol, i.sign(t, claims{"groups": groups})).whoami(t)
			must(t, err)
			equal(t, "caller", caller, &pb.Caller{Name: "user:ana", AuthenticationEnabled: true, Roles: map[string]pb.Caller_Role{gke: pb.Caller_OPERATOR, tke: pb.Caller_VIEWER}})
		}
		i.rotate(t)
		must(t, errOf(r.as(protocol, i.sign(t, nil)).whoami(t)))
		for what, token := range map[string]string{
			"another audience": i.sign(t, claims{"aud": "other"}),
			"another issuer":   i.sign(t, claims{"iss": i.URL + "/other"}),
			"expired":          i.sign(t, claims{"exp": time.Now().Add(-time.Minute).Unix()}),
			"no expiry":        i.sign(t, claims{"exp": nil}),
			"not yet valid":    i.sign(t, claims{"nbf": time.Now().Add(30 * time.Minute).Unix()}),
			"no subject":       i.sign(t, claims{"sub": ""}),
			"another key":      newIssuer(t).sign(t, claims{"iss": i.URL}),
			"unsigned":         b64([]byte(`{"alg":"none"}`)) + "." + strings.Split(i.sign(t, nil), ".")[1] + ".",
		} {
			t.Run(what, func(t *testing.T) { refused(t, errOf(r.as(protocol, token).whoami(t)), problem.Unauthenticated) })
		}

		old := r.as(protocol, i.sign(t, nil))
		must(t, r.reload(func(c *configpb.Config) { c.Access.Oidc.UsernameClaim = "email" }))
		refused(t, errOf(old.whoami(t)), problem.Unauthenticated)
		refused(t, errOf(r.as(protocol, i.sign(t, claims{"email": "a@example.com", "email_verified": false})).whoami(t)), problem.Unauthenticated)
		caller, err := r.as(protocol, i.sign(t, claims{"email": "a@example.com"})).whoami(t)
		must(t, err)
		equal(t, "name", caller.GetName(), "user:a@example.com")
	})
}

func TestIssuerIsAskedLateAndLittle(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	i.down.Store(true)
	r := start(t, i.config, limits(&configpb.Limits{FailedSignInsPerMinute: new(int32(0))}))
	equal(t, "calls at start-up", i.calls.Load(), 0)
	ana := r.as("grpc", i.sign(t, nil))
	refused(t, errOf(ana.whoami(t)), problem.Unauthenticated)
	i.down.Store(false)
	must(t, errOf(ana.whoami(t)))

	i.down.Store(true)
	must(t, r.reload(func(*configpb.Config) {}))
	must(t, errOf(r.as("grpc", i.sign(t, claims{"sub": "bo"})).whoami(t)))

	i.down.Store(false)
	bad := r.as("grpc", newIssuer(t).sign(t, claims{"iss": i.URL}))
	for range 200 {
		refused(t, errOf(bad.whoami(t)), problem.Unauthenticated)
	}
	if calls := i.calls.Load(); calls > 100 {
		t.Errorf("200 bad tokens made %d calls to the issuer", calls)
	}
}

// It runs alone, since the watches must open before the token expires.
func TestWatchEndsWithItsJWT(t *testing.T) {
	i := newIssuer(t)
	r := start(t, i.config)
	token := i.sign(t, claims{"exp": time.Now().Add(3 * time.Second).Unix()})
	watches := map[string]watch{}
	for _, protocol := range []string{"grpc", "rest"} {
		w, _, err := r.as(protocol, token).watch(t, gke)
		must(t, err)
		watches[protocol] = w
	}
	for protocol, w := range watches {
		refused(t, errOf(next(w)), problem.Unauthenticated)
		refused(t, errOf(r.as(protocol, token).whoami(t)), problem.Unauthenticated)
	}
}
