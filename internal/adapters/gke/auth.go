package gke

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"sync"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const keyPath = "credentials.serviceAccountKey"

// tokenSource gives out access tokens, which Google's library caches.
type tokenSource struct {
	options *credentials.DetectOptions

	// key is made again when its file changes. It is nil with an ambient identity.
	key *adapters.Parsed[*auth.Credentials]

	mu sync.Mutex
	// ambient is nil until one has been found.
	ambient *auth.Credentials
}

func newTokenSource(cfg *configpb.Gke, client *http.Client) (*tokenSource, error) {
	s := &tokenSource{options: &credentials.DetectOptions{
		// With the second, Kubernetes knows the account by its email, as role bindings do.
		Scopes: []string{scopePrefix + "cloud-platform", scopePrefix + "userinfo.email"},
		Client: client,
		// The library's debug level prints tokens.
		Logger:              slog.New(slog.DiscardHandler),
		DisableAsyncRefresh: true,
	}}
	if cfg.GetAmbientIdentity() {
		return s, nil
	}
	key, err := adapters.NewSecret(cfg.GetCredentials().GetServiceAccountKey())
	if err == nil {
		s.key, err = adapters.NewParsed(func(values ...string) (*auth.Credentials, error) {
			if err := checkKey(values[0]); err != nil {
				return nil, err
			}
			return credentials.NewCredentialsFromJSON(credentials.ServiceAccount, []byte(values[0]), s.options)
		}, key)
	}
	if err != nil {
		return nil, problem.Field(problem.InvalidSpec, keyPath, "%v", err)
	}
	return s, nil
}

// checkKey reports a malformed key at start-up instead of at the first call. Its errors
// quote nothing from the key.
func checkKey(text string) error {
	var key struct {
		Type       string `json:"type"`
		Email      string `json:"client_email"`
		PrivateKey string `json:"private_key"`
	}
	if json.Unmarshal([]byte(text), &key) != nil || key.Type != "service_account" || key.Email == "" {
		return errors.New(`must be a service account's JSON key, with "type": "service_account" and a client_email`)
	}
	if block, _ := pem.Decode([]byte(key.PrivateKey)); block != nil {
		_, notPKCS8 := x509.ParsePKCS8PrivateKey(block.Bytes)
		_, notPKCS1 := x509.ParsePKCS1PrivateKey(block.Bytes)
		if notPKCS8 == nil || notPKCS1 == nil {
			return nil
		}
	}
	return errors.New("its private_key is not a private key in PEM form")
}

// token returns an access token, or an *adapters.Error.
func (s *tokenSource) token(ctx context.Context) (string, error) {
	token, err := s.current(ctx)
	if err != nil {
		return "", err
	}
	return token.Value, nil
}

// current is token with its expiry.
func (s *tokenSource) current(ctx context.Context) (*auth.Token, error) {
	provider, err := s.find()
	if err != nil {
		return nil, adapters.Errorf(adapters.Auth, "no ambient identity: %v", err)
	}
	token, err := provider.Token(ctx)
	if err != nil {
		return nil, scrub(tokenError(err))
	}
	return token, nil
}

func (s *tokenSource) find() (_ *auth.Credentials, err error) {
	if s.key != nil {
		return s.key.Value(), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ambient == nil {
		s.ambient, err = credentials.DetectDefault(s.options)
	}
	return s.ambient, err
}

func tokenError(err error) *adapters.Error {
	if refusal, ok := errors.AsType[*auth.Error](err); ok && refusal.Response != nil {
		var body struct {
			Code        string `json:"error"`
			Description string `json:"error_description"`
		}
		if json.Unmarshal(refusal.Body, &body) != nil || body.Description == "" {
			body.Description = refusal.Response.Status
		}
		e := &adapters.Error{Class: adapters.Auth, Code: body.Code, Message: "Google gave no access token: " + body.Description}
		if refusal.Temporary() || refusal.Response.StatusCode >= http.StatusInternalServerError {
			e.Class = adapters.Unavailable
		}
		return e
	}
	if _, ok := errors.AsType[*url.Error](err); ok || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return adapters.Unreachable(err)
	}
	return adapters.Errorf(adapters.Auth, "cannot get an access token: %v", err)
}
