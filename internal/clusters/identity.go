package clusters

import (
	"fmt"
	"path"
	"strings"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// Identity says which cloud cluster this is, whatever the config calls it. The
// store keeps it, so its form must not change.
//
// Endpoints and credentials are left out: they are ways to reach a cluster, and
// change while it stays the same. ESS has no clusters; there it is the tag that
// our groups carry. OKE lists pools by compartment, so one cluster's pools in two
// compartments are two sets with nothing in common.
func (c *Cluster) Identity() string {
	var place []string
	switch p := c.Config.GetProvider().(type) {
	case *configpb.Cluster_Tke:
		place = []string{p.Tke.GetRegion(), p.Tke.GetClusterId()}
	case *configpb.Cluster_Ess:
		place = []string{p.Ess.GetRegion(), p.Ess.GetClusterId()}
	case *configpb.Cluster_Oke:
		place = []string{p.Oke.GetRegion(), p.Oke.GetCompartmentId(), p.Oke.GetClusterId()}
	case *configpb.Cluster_Gke:
		place = []string{p.Gke.GetProject(), p.Gke.GetLocation(), p.Gke.GetClusterId()}
	}
	return c.Config.ProviderName() + "/" + strings.Join(place, "/")
}

// Identities returns each cluster's identity, by its name.
func (s *Set) Identities() map[string]string {
	identities := make(map[string]string, len(s.clusters))
	for name, c := range s.clusters {
		identities[name] = c.Identity()
	}
	return identities
}

// checkDistinct refuses two names for one cluster. A pool that is protected under
// one could be adopted and deleted under the other.
func (s *Set) checkDistinct() error {
	seen := map[string]*Cluster{}
	for _, c := range s.sorted {
		if twin := seen[c.Identity()]; twin != nil {
			return fmt.Errorf("clusters: %s and %s are both %s; remove one of them, and keep the one that has managed pools",
				path.Base(twin.Name), path.Base(c.Name), c.Identity())
		}
		for _, other := range seen {
			if mayBeOneProject(other.Config.GetGke(), c.Config.GetGke()) {
				return fmt.Errorf("clusters: %s and %s may be one cluster, since one gives its project by number; write the project's ID in both",
					path.Base(other.Name), path.Base(c.Name))
			}
		}
		seen[c.Identity()] = c
	}
	return nil
}

// mayBeOneProject is for GKE, which takes a project's number in place of its ID.
func mayBeOneProject(a, b *configpb.Gke) bool {
	numbered := func(c *configpb.Gke) bool { return strings.Trim(c.GetProject(), "0123456789") == "" }
	return a != nil && b != nil && a.GetLocation() == b.GetLocation() && a.GetClusterId() == b.GetClusterId() && numbered(a) != numbered(b)
}
