package oke

import (
	"regexp"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// Descriptor describes OKE to the rest of nodepoold.
var Descriptor = &adapters.Descriptor{
	Name: "oke", DisplayName: "OCI OKE", Color: "#a672dd",
	Account: func(c *configpb.Cluster) adapters.Account { return Account(c.GetOke()) },
	Open:    func(c *configpb.Cluster, env adapters.Env) (adapters.Adapter, error) { return New(c.GetOke(), env) },
	// OKE lists pools by compartment, so one cluster's pools in two compartments are
	// two sets with nothing in common.
	Identity: func(c *configpb.Cluster) []string {
		return []string{c.GetOke().GetRegion(), c.GetOke().GetCompartmentId(), c.GetOke().GetClusterId()}
	},
	ProviderID: regexp.MustCompile(`^(?:oci://)?(ocid1\.instance\.[^/]+)$`), // OCID
}
