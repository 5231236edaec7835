// Package kube asks a cluster's Kubernetes API server which Nodes are Ready, and
// drains them. It keeps no state and never waits: its callers poll.
package kube

import (
	"errors"
	"net/http"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/flight"
)

// requestTimeout keeps a silent API server from using up a sync or an operation's turn.
const requestTimeout = 10 * time.Second

// Cluster is one Kubernetes API server. Its errors are *adapters.Error.
type Cluster struct {
	core  rest.Interface
	lists flight.Group[*index]
	// providers say how Nodes name their VMs. With all of them, a Node of another
	// cloud is never taken for ours by its address.
	providers adapters.Descriptors
}

// Open reads a kubeconfig and takes its current context. It calls no server, and
// looks at no other kubeconfig or in-cluster identity.
func Open(secret *configpb.Secret, providers adapters.Descriptors) (*Cluster, error) {
	return OpenThrough(nil, secret, providers)
}

// OpenThrough is Open with a transport in place of client-go's own, unless it is
// nil. The kubeconfig may then have no TLS settings.
func OpenThrough(transport http.RoundTripper, secret *configpb.Secret, providers adapters.Descriptors) (*Cluster, error) {
	text, err := secret.Read()
	if err != nil {
		return nil, adapters.Errorf(adapters.Invalid, "%v", err)
	}
	kubeconfig, err := clientcmd.Load([]byte(text))
	if err != nil {
		// The parser's error may quote the text.
		return nil, adapters.Errorf(adapters.Invalid, "it does not parse as a kubeconfig; kubectl config view says why")
	}
	cluster, err := clusterFor(kubeconfig, secret.GetFile(), transport)
	if err != nil {
		return nil, adapters.Errorf(adapters.Invalid, "%s", withoutURLs(err.Error(), kubeconfig))
	}
	cluster.providers = providers
	return cluster, nil
}

// clusterFor resolves relative paths against file, if the kubeconfig came from one.
func clusterFor(kubeconfig *api.Config, file string, transport http.RoundTripper) (*Cluster, error) {
	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	if current == nil {
		return nil, errors.New("current-context is unset, or names no context")
	}
	if cluster := kubeconfig.Clusters[current.Cluster]; cluster == nil || cluster.Server == "" {
		return nil, errors.New("the current context has no cluster with a server")
	}
	for _, cluster := range kubeconfig.Clusters {
		cluster.LocationOfOrigin = file
	}
	for _, user := range kubeconfig.AuthInfos {
		user.LocationOfOrigin = file
	}
	if err := clientcmd.ResolveLocalPaths(kubeconfig); err != nil {
		return nil, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.UserAgent, config.Timeout, config.WarningHandler = "nodepoold", requestTimeout, rest.NoWarnings{}
	// The client's rate limiter sleeps. The server has its own, which answers 429.
	config.QPS = -1
	config.Transport = transport
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return noRetryTransport{next} })
	if config.ExecProvider != nil {
		config.ExecProvider.StdinUnavailable = true
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	core, err := coreClient(config, client)
	if err != nil {
		return nil, err
	}
	return &Cluster{core: core}, nil
}

// withoutURLs drops a kubeconfig's URLs from a text, as they may hold passwords.
func withoutURLs(text string, kubeconfig *api.Config) string {
	for _, cluster := range kubeconfig.Clusters {
		for _, url := range []string{cluster.ProxyURL, cluster.Server} {
			if strings.Contains(url, "@") {
				text = strings.ReplaceAll(text, url, "...")
			}
		}
	}
	return text
}

// noRetryTransport disables client-go's own retries, which sleep and try up to
// ten times after a dropped connection or a Retry-After. An eviction gets a
// Retry-After while its disruption budget is being computed. Our callers poll
// instead.
type noRetryTransport struct{ next http.RoundTripper }

func (t noRetryTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	switch {
	case err == nil:
		resp.Header.Del("Retry-After")
	case utilnet.IsProbableEOF(err), utilnet.IsConnectionReset(err), utilnet.IsHTTP2ConnectionLost(err):
		err = errors.New("the connection dropped")
	}
	return resp, err
}
