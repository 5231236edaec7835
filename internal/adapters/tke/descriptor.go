package tke

import (
	"regexp"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// Descriptor describes TKE to the rest of nodepoold.
var Descriptor = &adapters.Descriptor{
	Name: "tke", DisplayName: "Tencent TKE", Color: "#2aa8a0",
	Account: func(c *configpb.Cluster) adapters.Account { return Account(c.GetTke()) },
	Open:    func(c *configpb.Cluster, env adapters.Env) (adapters.Adapter, error) { return New(c.GetTke(), env) },
	Identity: func(c *configpb.Cluster) []string {
		return []string{c.GetTke().GetRegion(), c.GetTke().GetClusterId()}
	},
	ProviderID: regexp.MustCompile(`^(?:qcloud|tencentcloud)://(?:[^/]*/)*(ins-[^/]+)$`), // qcloud:///ZONE/ID
}
