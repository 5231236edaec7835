package access

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/flight"
)

const (
	issuerTimeout = 5 * time.Second
	// Any token with a bad signature makes the library fetch the keys again, so
	// calls to the issuer are limited to one a second after a first few.
	issuerBurst = 5
	// A verified token is remembered briefly, since a signature check costs
	// more than the rest of a read.
	rememberFor = time.Minute
	maxKnown    = 10000
	// keysTTL is how long a key that the issuer has withdrawn goes on working.
	keysTTL = 15 * time.Minute
)

// issuer verifies the JWTs of one OpenID Connect issuer. It first calls the
// issuer when the first token comes.
type issuer struct {
	config      *configpb.Oidc
	client      *http.Client
	discoveries flight.Group[*oidc.IDTokenVerifier]
	current     atomic.Pointer[dated[*oidc.IDTokenVerifier]]

	mu    sync.Mutex
	known map[digest]dated[Caller]
}

type dated[T any] struct {
	value T
	until time.Time
}

func newIssuer(config *configpb.Oidc) (*issuer, error) {
	u, err := url.Parse(config.GetIssuer())
	if err != nil || !isSecureURL(u) {
		return nil, errors.New("access.oidc.issuer: it must be an https URL, unless it is on loopback")
	}
	transport := &issuerTransport{rate.NewLimiter(1, issuerBurst), &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}
	return &issuer{config: config, client: &http.Client{Transport: transport, Timeout: issuerTimeout}, known: map[digest]dated[Caller]{}}, nil
}

// isSecureURL reports whether a URL is https, or http on loopback, so that
// nobody on the network can change its answer.
func isSecureURL(u *url.URL) bool {
	return u.Scheme == "https" || (u.Scheme == "http" && IsLoopback(u.Hostname()))
}

// IsLoopback reports whether a host's name or address can only mean this machine.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

type issuerTransport struct {
	limit *rate.Limiter
	next  http.RoundTripper
}

func (t *issuerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	switch {
	case !isSecureURL(r.URL):
		return nil, errors.New("the URL is not https")
	case !t.limit.Allow():
		return nil, errors.New("the issuer was asked a moment ago")
	}
	return t.next.RoundTrip(r)
}

// verifier returns the issuer's verifier. It repeats discovery every keysTTL,
// so that withdrawn keys stop working. While the issuer is down, the cached
// keys stay in use.
func (i *issuer) verifier(ctx context.Context) (*oidc.IDTokenVerifier, error) {
	if v := i.current.Load(); v != nil && time.Now().Before(v.until) {
		return v.value, nil
	}
	return i.discoveries.Do(ctx, "", func(ctx context.Context) (*oidc.IDTokenVerifier, error) {
		old := i.current.Load()
		if old != nil && time.Now().Before(old.until) {
			return old.value, nil
		}
		next := &dated[*oidc.IDTokenVerifier]{until: time.Now().Add(keysTTL)}
		switch provider, err := oidc.NewProvider(oidc.ClientContext(ctx, i.client), i.config.GetIssuer()); {
		case err == nil:
			next.value = provider.Verifier(&oidc.Config{ClientID: i.config.GetAudience()})
		case old != nil:
			next.value, next.until = old.value, time.Now().Add(rememberFor)
		default:
			return nil, err
		}
		i.current.Store(next)
		return next.value, nil
	})
}

// verify checks a JWT and returns its caller, without roles. On failure, the
// caller sees only our message; the library's error is joined to it for the
// log.
func (i *issuer) verify(ctx context.Context, raw string, hash digest) (Caller, error) {
	i.mu.Lock()
	known := i.known[hash]
	i.mu.Unlock()
	if time.Now().Before(known.until) {
		return known.value, nil
	}
	verifier, err := i.verifier(ctx)
	if err != nil {
		return Caller{}, fmt.Errorf("%w: %w", unauthenticated("the token cannot be checked, since its issuer does not answer; try again"), err)
	}
	token, err := verifier.Verify(ctx, raw)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return Caller{}, ErrExpired
	}
	if err != nil {
		return Caller{}, fmt.Errorf("%w: %w", unauthenticated("the token is not a valid one of the configured issuer and audience"), err)
	}
	c, err := i.callerOf(token)
	if err != nil {
		return Caller{}, err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.known) >= maxKnown {
		clear(i.known)
	}
	i.known[hash] = dated[Caller]{c, time.Now().Add(rememberFor)}
	return c, nil
}

func (i *issuer) callerOf(token *oidc.IDToken) (Caller, error) {
	var claims map[string]json.RawMessage
	var name string
	claim := cmp.Or(i.config.GetUsernameClaim(), "sub")
	if token.Claims(&claims) != nil || json.Unmarshal(claims[claim], &name) != nil || name == "" {
		return Caller{}, unauthenticated("the token has no %s claim to name the caller by", claim)
	}
	if claim == "email" && strings.Trim(string(claims["email_verified"]), `"`) == "false" {
		return Caller{}, unauthenticated("the token's email address is not verified")
	}
	// Some issuers write a list of one as plain text.
	groups, one := []string(nil), ""
	if raw := claims[cmp.Or(i.config.GetGroupsClaim(), "groups")]; json.Unmarshal(raw, &groups) != nil && json.Unmarshal(raw, &one) == nil {
		groups = []string{one}
	}
	c := Caller{Name: "user:" + name, Expires: token.Expiry, proof: proof{issuer: i}}
	for _, group := range slices.DeleteFunc(groups, func(g string) bool { return g == "" }) {
		c.groups = append(c.groups, "group:"+group)
	}
	return c, nil
}
