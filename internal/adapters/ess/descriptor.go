package ess

import (
	"regexp"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// Descriptor describes ESS to the rest of nodepoold.
var Descriptor = &adapters.Descriptor{
	Name: "ess", DisplayName: "Alibaba ESS", Color: "#e8953c",
	Account: func(c *configpb.Cluster) adapters.Account { return Account(c.GetEss()) },
	Open:    func(c *configpb.Cluster, env adapters.Env) (adapters.Adapter, error) { return New(c.GetEss(), env) },
	// ESS has no clusters. The ID is the tag that our groups carry.
	Identity: func(c *configpb.Cluster) []string {
		return []string{c.GetEss().GetRegion(), c.GetEss().GetClusterId()}
	},
	// Another tool's group shows in every cluster that has one of its vSwitches.
	SharedPools: true,
	ProviderID:  regexp.MustCompile(`^(?:alicloud://)?[a-z0-9-]+\.(i-[^./]+)$`), // REGION.ID
}
