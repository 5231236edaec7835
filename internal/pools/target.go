package pools

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools/inventory"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// maxNewID fits the strictest cloud. Pools that we only found may have longer IDs.
const maxNewID = 25

var idPattern = regexp.MustCompile(`^[a-z]([a-z0-9-]*[a-z0-9])?$`)

// IsID reports whether text has the form of a cluster's or a pool's ID.
func IsID(text string) bool { return idPattern.MatchString(text) }

func checkNewID(field, id string) error {
	if len(id) > maxNewID || !IsID(id) {
		return problem.Field(problem.InvalidSpec, field, "a pool's ID has 1 to %d lower-case letters, digits and hyphens, starts with a letter and does not end with a hyphen", maxNewID)
	}
	return nil
}

// Target names a pool that exists.
type Target struct {
	// Name is clusters/{cluster}/nodePools/{pool}.
	Name string
	// Etag, if set, must be the spec's.
	Etag string
}

// load puts the target's cluster and record into an order.
func (t Target) load(ctx context.Context, m *Manager, order *operations.Order, verb pb.OperationMetadata_Verb) (err error) {
	order.Target = t.Name
	if order.Cluster, err = m.clusterSet().Of(t.Name); err != nil {
		return err
	}
	if order.Before, err = m.store.Pool(ctx, t.Name); err != nil {
		return err
	}
	if order.Before == nil {
		return notFound(t.Name)
	}
	return m.mayChange(ctx, order.Before, verb, t.Etag)
}

// mayChange refuses a pool that the verb may not touch now.
func (m *Manager) mayChange(ctx context.Context, pool *state.Pool, verb pb.OperationMetadata_Verb, etags ...string) error {
	for _, etag := range etags {
		if etag != "" && etag != pool.GetSpec().GetEtag() {
			return problem.Field(problem.EtagMismatch, "etag", "the spec has changed since it was read; get the pool again")
		}
	}
	if !pool.Managed() && verb != pb.OperationMetadata_ADOPT {
		return notManaged(pool.GetSpec().GetName())
	}
	if pool.GetOperation() == "" {
		return nil
	}
	running, err := m.store.Operation(ctx, pool.GetOperation())
	return cmp.Or(err, operations.MayTakeOver(verb, running))
}

// loadOrMiss puts the order's record into it, or nil. Before it says that there is
// none, it makes sure that the cloud has lately been heard on the cluster: a database
// that is new or restored may lack a pool that we made.
func (m *Manager) loadOrMiss(ctx context.Context, order *operations.Order, spec *pb.NodePool) (err error) {
	cluster := order.Cluster
	if order.Before, err = m.store.Pool(ctx, order.Target); order.Before != nil || err != nil || m.inventory.Current(cluster.Name) {
		return err
	}
	// A mistake in the spec is reported even when the cloud is down.
	if err := plan.Validate(plan.SpecOf(spec), cluster.Adapter.Traits()); err != nil {
		return err
	}
	if err := m.sync(ctx, cluster); err != nil {
		return err
	}
	order.Before, err = m.store.Pool(ctx, order.Target)
	return err
}

// needsSync reports whether an order would make another native for its pool in a
// cluster with no recent sync. A restored database may have forgotten a successor,
// which the new native would double or be mistaken for.
func (m *Manager) needsSync(order *operations.Order) bool {
	makes := slices.ContainsFunc(order.Plan.Tasks, func(t *state.Task) bool { return t.GetCreate() != nil })
	return makes && order.Before != nil && !m.inventory.Current(order.Cluster.Name)
}

func (m *Manager) sync(ctx context.Context, cluster *clusters.Cluster) error {
	return cmp.Or(m.inventory.Sync(ctx, cluster)[cluster.Name], ctx.Err())
}

// survey gathers all that planning a change to the order's pool takes.
func (m *Manager) survey(ctx context.Context, order *operations.Order, imageID string) (planner *plan.Planner, sub plan.Subject, err error) {
	if sub, order.Seen, err = inventory.Survey(ctx, order.Cluster, order.Before); err != nil {
		return nil, sub, err
	}
	planner, err = m.planner(ctx, order.Cluster, imageID)
	return planner, sub, err
}

func (m *Manager) planner(ctx context.Context, cluster *clusters.Cluster, imageID string) (*plan.Planner, error) {
	planner, err := m.inventory.Planner(ctx, cluster, imageID)
	if err != nil {
		return nil, err
	}
	// A Kubernetes API server that does not answer is waited for, when the time to
	// drain comes. The guard then finds out whether it is the right one.
	canDrain := planner.CanDrain
	planner.CanDrain = func() (bool, error) {
		can, err := canDrain()
		return can || err != nil, nil
	}
	return planner, nil
}

func notFound(name string) error { return problem.New(problem.NotFound, "there is no %s", name) }

func notManaged(name string) error {
	return problem.New(problem.NotManaged, "nodepoold did not make %s, so it is read-only; adopt it first", name)
}
