package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Identities says which cloud cluster each clusters/{cluster} means. No two names
// have the same identity.
type Identities map[string]string

// nameOf returns the name that has an identity, or "".
func (ids Identities) nameOf(identity string) string {
	for name, id := range ids {
		if id == identity {
			return name
		}
	}
	return ""
}

// Rename is a cluster whose name the config has changed.
type Rename struct {
	// From is the name that the store has. To is the config's, or "" if the cluster
	// has left the config and another has taken its name.
	From, To string
}

func (r Reader) identities(ctx context.Context) (Identities, error) {
	ids := Identities{}
	_, err := query(ctx, r, func(rows *sql.Rows) (_ struct{}, err error) {
		var name, identity string
		err = rows.Scan(&name, &identity)
		ids[name] = identity
		return struct{}{}, err
	}, `SELECT name, identity FROM cluster_identities`)
	return ids, err
}

// Renames returns what Bind would move, or why it would refuse.
func (r Reader) Renames(ctx context.Context, config Identities) ([]Rename, error) {
	stored, err := r.identities(ctx)
	if err != nil {
		return nil, err
	}
	var renames []Rename
	var refusals []error
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		rename := Rename{From: name, To: config.nameOf(stored[name])}
		reused := config[name] != "" && rename.To != name
		if reused {
			refusals = append(refusals, r.checkReusable(ctx, rename, stored[name], config[name]))
		}
		if rename.To != "" && stored[rename.To] == "" {
			refusals = append(refusals, r.checkMergeable(ctx, rename))
		}
		if reused || (rename.To != "" && rename.To != name) {
			renames = append(renames, rename)
		}
	}
	return renames, errors.Join(refusals...)
}

// checkReusable refuses to give a name to another cluster while anything is managed
// under it. That holds even if its pools could move to a new name at the same time:
// manifests and roles still say the old one, and would then act on the other cluster.
func (r Reader) checkReusable(ctx context.Context, rename Rename, was, now string) error {
	held, err := r.describeManaged(ctx, rename.From)
	if err != nil || held == "" {
		return err
	}
	name := path.Base(rename.From)
	if rename.To != "" {
		return fmt.Errorf("cluster %s cannot be renamed to %s and give its name to %s in one step, since it has %s; first rename it to a name that is not in use, and reuse %[1]s in a later start or reload",
			name, path.Base(rename.To), now, held)
	}
	return fmt.Errorf("cluster %s is %s, where it has %s, but the config now points it at %s; put it back, and give the other cluster a name of its own. To free the name, first rename the cluster, or delete or release its pools",
		name, was, held, now)
}

// checkMergeable refuses a rename when both names have managed pools or a
// running operation. The new name can have some if it was last in the config
// before the store kept identities, and it is then unknown which cluster they
// are in.
func (r Reader) checkMergeable(ctx context.Context, rename Rename) error {
	there, err := r.describeManaged(ctx, rename.To)
	if err != nil || there == "" {
		return err
	}
	moving, err := r.describeManaged(ctx, rename.From)
	if err != nil || moving == "" {
		return err
	}
	return fmt.Errorf("cluster %s cannot be renamed to %s, which still has %s of its own; choose another name, or first release the pools of %[1]s",
		path.Base(rename.From), path.Base(rename.To), there)
}

// describeManaged describes, for an error message, the managed pools or the
// running operation under a cluster name. It returns "" if there are none.
func (r Reader) describeManaged(ctx context.Context, cluster string) (string, error) {
	pools, err := r.PoolsOf(ctx, cluster)
	if err != nil {
		return "", err
	}
	switch pools = slices.DeleteFunc(pools, func(p *state.Pool) bool { return !p.Managed() }); {
	case len(pools) == 1:
		return "the managed pool " + path.Base(pools[0].GetSpec().GetName()), nil
	case len(pools) > 1:
		return fmt.Sprintf("%d managed pools", len(pools)), nil
	}
	running, err := r.RunningOperation(ctx, cluster)
	if running == nil {
		return "", err
	}
	return "the running operations/" + running.GetId(), nil
}

// Bind records a config's identities, and moves what belongs to each renamed cluster,
// all in one transaction. A name that has no identity yet takes the config's.
func (s *Store) Bind(ctx context.Context, config Identities) (renames []Rename, err error) {
	err = s.Update(ctx, func(tx *Tx) error {
		tx.assumed = nil // Bind changes what names mean, so it skips the check
		if renames, err = tx.Renames(ctx, config); err != nil {
			return err
		}
		if err := tx.rename(ctx, renames); err != nil {
			return err
		}
		for _, rename := range renames {
			if config[rename.From] == "" {
				if err := tx.markRenamed(ctx, rename); err != nil {
					return err
				}
			}
		}
		for name, identity := range config {
			if err := tx.recordIdentity(ctx, name, identity); err != nil {
				return err
			}
		}
		return nil
	})
	return renames, err
}

// recordIdentity records the identity of a name that has none.
func (t *Tx) recordIdentity(ctx context.Context, name, identity string) error {
	result, err := t.tx.ExecContext(ctx, `INSERT INTO cluster_identities (name, identity) VALUES ($1, $2) ON CONFLICT (name) DO NOTHING`, name, identity)
	if err != nil {
		return err
	}
	if added, err := result.RowsAffected(); err != nil || added == 0 {
		return err
	}
	// An earlier rename may have left the failure that markRenamed sets. Clear
	// it.
	return t.ChangeCluster(ctx, name, func(c *state.Cluster) {
		if c.GetSyncTime() == nil {
			c.Failure = nil
		}
	})
}

// Assume records which cloud cluster this process means by each name. From then
// on, its writes under a name fail unless the store has the same identity for
// it. That stops a replica that still has the old config after a rename. Names
// from earlier calls stay checked, because requests that began before a reload
// may still use them. Calls to Assume must not overlap.
func (s *Store) Assume(config Identities) {
	assumed := Identities{}
	maps.Copy(assumed, s.assumptions())
	maps.Copy(assumed, config)
	s.assumed.Store(&assumed)
}

func (s *Store) assumptions() Identities {
	if assumed := s.assumed.Load(); assumed != nil {
		return *assumed
	}
	return nil
}

// CheckCluster refuses a resource whose cluster is not what this process assumes.
// Writes of pools and cluster states check that by themselves.
func (s *Store) CheckCluster(ctx context.Context, resource string) error {
	return s.checkAssumed(ctx, s.assumptions(), clusterOf(resource))
}

func (t *Tx) checkCluster(ctx context.Context, resource string) error {
	cluster := clusterOf(resource)
	if cluster == t.checked {
		return nil
	}
	err := t.checkAssumed(ctx, t.assumed, cluster)
	if err == nil {
		t.checked = cluster
	}
	return err
}

func (r Reader) checkAssumed(ctx context.Context, assumed Identities, cluster string) error {
	if assumed[cluster] == "" {
		return nil
	}
	name, err := first(query(ctx, r, func(rows *sql.Rows) (name string, err error) {
		err = rows.Scan(&name)
		return name, err
	}, `SELECT name FROM cluster_identities WHERE identity = $1`, assumed[cluster]))
	if err != nil || name == cluster {
		return err
	}
	return outdatedName(Rename{From: cluster, To: name})
}

// outdatedName is UNAVAILABLE, and not NOT_FOUND, since the pools are not gone.
func outdatedName(rename Rename) error {
	if rename.To == "" {
		return problem.New(problem.CloudUnavailable, "%s now means another cluster; this replica still has the old config", rename.From)
	}
	return problem.New(problem.CloudUnavailable, "%s has been renamed to %s; this replica still has the old config", rename.From, rename.To)
}

// clusterOf returns the clusters/{cluster} that a resource name starts with.
func clusterOf(resource string) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(resource, "clusters/"), "/")
	return "clusters/" + id
}
