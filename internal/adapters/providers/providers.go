// Package providers is the one place that knows which clouds there are.
package providers

import (
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/adapters/ess"
	"github.com/nodepoold/nodepoold/internal/adapters/gke"
	"github.com/nodepoold/nodepoold/internal/adapters/oke"
	"github.com/nodepoold/nodepoold/internal/adapters/tke"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/clusters/kube"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// All returns the real adapters.
func All() clusters.Providers {
	return clusters.Providers{Account: account, Adapter: open, Kube: openKube}
}

func openKube(kubeconfig *configpb.Secret) (clusters.Kube, error) { return kube.Open(kubeconfig) }

func account(c *configpb.Cluster) adapters.Account {
	switch c.GetProvider().(type) {
	case *configpb.Cluster_Tke:
		return tke.Account(c.GetTke())
	case *configpb.Cluster_Ess:
		return ess.Account(c.GetEss())
	case *configpb.Cluster_Oke:
		return oke.Account(c.GetOke())
	default:
		return gke.Account(c.GetGke())
	}
}

func open(c *configpb.Cluster, env adapters.Env) (adapters.Adapter, error) {
	switch c.GetProvider().(type) {
	case *configpb.Cluster_Tke:
		return tke.New(c.GetTke(), env)
	case *configpb.Cluster_Ess:
		return ess.New(c.GetEss(), env)
	case *configpb.Cluster_Oke:
		return oke.New(c.GetOke(), env)
	default:
		return gke.New(c.GetGke(), env)
	}
}
