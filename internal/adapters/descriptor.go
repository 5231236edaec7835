package adapters

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// Descriptor is what the rest of nodepoold knows of a provider without an Adapter.
// Each cloud's package has one. Its functions are given only that provider's
// clusters, and call no cloud.
type Descriptor struct {
	// Name is the provider's key in a cluster's config, of its options in a pool, and
	// of its add-ons in a cluster. It is stored, so it must not change.
	Name string
	// DisplayName is for people, and Color, as #rrggbb, marks the provider in charts.
	DisplayName, Color string

	// Account says whose rate limit a cluster's calls count against.
	Account func(*configpb.Cluster) Account
	// Open makes a cluster's adapter. An error starts with the config key at fault.
	Open func(*configpb.Cluster, Env) (Adapter, error)

	// Identity returns the IDs that say which cloud cluster a config means. They are
	// stored, so their order must not change. Endpoints and credentials are not among
	// them: those change while the cluster stays the same.
	Identity func(*configpb.Cluster) []string
	// MayBeSame, if set, says why two clusters may be one though their identities
	// differ, and how to settle it. It returns "" if they are two.
	MayBeSame func(a, b *configpb.Cluster) string
	// SharedPools says that another tool's pool can show in several clusters, under
	// one native ID. Only one of them may adopt it.
	SharedPools bool

	// ProviderID matches the whole spec.providerID of a Kubernetes Node on this cloud.
	// Its one group is the VM's native ID, or else ZONE/NAME.
	ProviderID *regexp.Regexp
}

// Descriptors is the providers that there are.
type Descriptors []*Descriptor

// Of returns the descriptor of a cluster's provider.
func (all Descriptors) Of(cluster *configpb.Cluster) (*Descriptor, error) {
	var names []string
	for _, d := range all {
		if d.Name == cluster.ProviderName() {
			return d, nil
		}
		names = append(names, d.Name)
	}
	return nil, fmt.Errorf("there is no adapter for the provider %q; use one of %s", cluster.ProviderName(), strings.Join(names, ", "))
}

// VM returns the VM that a Node's provider ID names, on any of the clouds, or "".
func (all Descriptors) VM(providerID string) string {
	for _, d := range all {
		if groups := d.ProviderID.FindStringSubmatch(providerID); groups != nil {
			return groups[1]
		}
	}
	return ""
}
