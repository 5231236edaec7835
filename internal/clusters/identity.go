package clusters

import (
	"fmt"
	"path"
	"strings"
)

// Identity says which cloud cluster this is, whatever the config calls it. The
// store keeps it, so its form must not change.
func (c *Cluster) Identity() string {
	return c.Provider.Name + "/" + strings.Join(c.Provider.Identity(c.Config), "/")
}

// Identities returns each cluster's identity, by its name.
func (s *Set) Identities() map[string]string {
	identities := make(map[string]string, len(s.clusters))
	for name, c := range s.clusters {
		identities[name] = c.Identity()
	}
	return identities
}

// checkDistinct refuses two names for one cluster. Otherwise a pool that is
// protected under one name could be adopted and deleted under the other.
func (s *Set) checkDistinct() error {
	seen := map[string]*Cluster{}
	for _, c := range s.sorted {
		if twin := seen[c.Identity()]; twin != nil {
			return fmt.Errorf("clusters: %s and %s are both %s; remove one of them, and keep the one that has managed pools",
				path.Base(twin.Name), path.Base(c.Name), c.Identity())
		}
		for _, other := range seen {
			if other.Provider != c.Provider || c.Provider.MayBeSame == nil {
				continue
			}
			if why := c.Provider.MayBeSame(other.Config, c.Config); why != "" {
				return fmt.Errorf("clusters: %s and %s may be one cluster, since %s", path.Base(other.Name), path.Base(c.Name), why)
			}
		}
		seen[c.Identity()] = c
	}
	return nil
}
