package gke

import (
	"regexp"
	"strings"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// Descriptor describes GKE to the rest of nodepoold.
var Descriptor = &adapters.Descriptor{
	Name: "gke", DisplayName: "Google GKE", Color: "#4f7df3",
	Account: func(c *configpb.Cluster) adapters.Account { return Account(c.GetGke()) },
	Open:    func(c *configpb.Cluster, env adapters.Env) (adapters.Adapter, error) { return New(c.GetGke(), env) },
	Identity: func(c *configpb.Cluster) []string {
		return []string{c.GetGke().GetProject(), c.GetGke().GetLocation(), c.GetGke().GetClusterId()}
	},
	MayBeSame:  func(a, b *configpb.Cluster) string { return mayBeOneProject(a.GetGke(), b.GetGke()) },
	ProviderID: regexp.MustCompile(`^gce://[^/]+/([^/]+/[^/]+)$`), // gce://PROJECT/ZONE/NAME
}

// mayBeOneProject is needed because GKE takes a project's number in place of its ID.
func mayBeOneProject(a, b *configpb.Gke) string {
	numbered := func(c *configpb.Gke) bool { return strings.Trim(c.GetProject(), "0123456789") == "" }
	if a.GetLocation() == b.GetLocation() && a.GetClusterId() == b.GetClusterId() && numbered(a) != numbered(b) {
		return "one gives its project by number; write the project's ID in both"
	}
	return ""
}
