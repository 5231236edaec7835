// Package gke manages the node pools of a GKE Standard cluster.
//
// GKE describes a pool's nodes but does not count them, so each read joins the
// pool with its Compute instance groups, one per zone. No GKE write takes an
// idempotency token or a field mask: a step sends one kind of change, and looks
// at the pool and its operations before it does. A read that finds nothing is repeated
// before it is trusted.
package gke

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

const (
	containerEndpoint = "https://container.googleapis.com"
	computeEndpoint   = "https://compute.googleapis.com"

	// requestsPerSecond leaves most of a project's 3,000 GKE requests a minute
	// to its other users.
	requestsPerSecond = 20
)

// Adapter manages the pools of one cluster.
type Adapter struct {
	traits *adapters.Traits
	gate   *adapters.Gate
	tokens *tokenSource

	http                     *http.Client
	containerURL, computeURL string
	skusURL                  string

	project string
	// location and cluster are resource names.
	location, cluster string
	// identity tells this cluster's credentials from others' in the project.
	identity string
	siblings bool

	blueprints blueprints
}

var (
	_ adapters.Adapter          = (*Adapter)(nil)
	_ adapters.Canceller        = (*Adapter)(nil)
	_ adapters.ClusterUpdater   = (*Adapter)(nil)
	_ adapters.ReferenceChecker = (*Adapter)(nil)
	_ adapters.KubernetesAccess = (*Adapter)(nil)
)

// New returns the adapter of one cluster. It calls no cloud.
func New(cfg *configpb.Gke, env adapters.Env) (*Adapter, error) {
	identity := cfg.GetCredentials().GetServiceAccountKey().Origin()
	tokens, err := adapters.Common(env.Gate, identity, func() (*tokenSource, error) { return newTokenSource(cfg, env.HTTP) })
	if err != nil {
		return nil, err
	}
	location := "projects/" + cfg.GetProject() + "/locations/" + cfg.GetLocation()
	return &Adapter{
		traits:       newTraits(cfg),
		gate:         env.Gate,
		tokens:       tokens,
		http:         env.HTTP,
		containerURL: cmp.Or(cfg.GetEndpoint(), containerEndpoint) + "/v1/",
		computeURL:   cmp.Or(cfg.GetEndpoint(), computeEndpoint) + "/compute/v1/",
		skusURL:      cmp.Or(cfg.GetEndpoint(), billingEndpoint) + skusPath,
		project:      cfg.GetProject(),
		location:     location,
		cluster:      location + "/clusters/" + cfg.GetClusterId(),
		identity:     identity,
		siblings:     env.Siblings,
	}, nil
}

// Account returns the rate limit that a cluster shares with the rest of its project.
func Account(cfg *configpb.Gke) adapters.Account {
	return adapters.Account{Key: "gke/" + cfg.GetEndpoint() + "/" + cfg.GetProject(), RequestsPerSecond: requestsPerSecond, Burst: requestsPerSecond}
}

func (a *Adapter) poolName(id string) string { return a.cluster + "/nodePools/" + url.PathEscape(id) }

func (a *Adapter) operationName(id string) string {
	return a.location + "/operations/" + url.PathEscape(id)
}

// do takes one request through the gate, with a token, and classifies its error.
func (a *Adapter) do(ctx context.Context, call adapters.Call, send func(ctx context.Context, authorization string) (requestID string, err error), secrets ...string) error {
	return a.gate.Do(ctx, call, func(ctx context.Context) (string, error) {
		token, err := a.tokens.token(ctx)
		if err != nil {
			return "", err
		}
		requestID, err := send(ctx, "Bearer "+token)
		if err != nil {
			return "", scrub(classify(err), append([]string{token}, secrets...)...)
		}
		return requestID, nil
	})
}
