package rollouts

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/filter"
	"github.com/nodepoold/nodepoold/internal/flight"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// maxPools keeps the record, which is written whole, to a few hundred kilobytes.
	maxPools = 2000
	// A create plans rehearsalsAtOnce rolls at a time, for rehearsalTime in all. The rest are
	// first planned when their turn comes.
	rehearsalsAtOnce = 8
	rehearsalTime    = 20 * time.Second
)

// Create picks a rollout's pools and stores it. Of the options it reads the request ID,
// ValidateOnly and the consent.
func (m *Manager) Create(ctx context.Context, caller access.Caller, sent *pb.Rollout, opts pools.Options) (*pb.Rollout, error) {
	// A retry could be refused by what its first try has begun.
	if record, err := earlier(ctx, m.store.Reader, caller, opts); err != nil {
		return nil, err
	} else if record != nil {
		return view(record), nil
	}
	spec := proto.CloneOf(sent)
	spec.Name, spec.Etag, spec.Caller, spec.CreateTime, spec.Status = "", "", caller.Name, timestamppb.Now(), &pb.RolloutStatus{State: pb.RolloutStatus_RUNNING}
	record := &state.Rollout{Rollout: spec, AllowDisruption: opts.Consent.Disruption, AllowSettingsLoss: opts.Consent.SettingsLoss}
	if err := m.pick(ctx, caller, record); err != nil {
		return nil, err
	}
	if err := m.rehearse(ctx, record); err != nil {
		return nil, err
	}
	if !opts.ValidateOnly {
		id, err := uuid.NewV7()
		if err != nil {
			return nil, err
		}
		spec.Name = store.RolloutPrefix + id.String()
	}
	return m.accept(ctx, caller, pb.OperationMetadata_CREATE, opts, func(store.Reader) (*state.Rollout, error) { return record, nil })
}

// pick gives a rollout the managed pools that match its filter and that its caller may change.
func (m *Manager) pick(ctx context.Context, caller access.Caller, record *state.Rollout) error {
	spec := record.GetRollout()
	match, err := filter.Compile[*pb.NodePool](spec.GetFilter())
	if err != nil {
		return err
	}
	if err := plan.CheckVersion(spec.GetKubernetesVersion()); err != nil {
		return err
	}
	if err := m.inventory.CatchUp(ctx); err != nil {
		return err
	}
	set := m.clusterSet()
	m.inventory.Each("", func(pool *state.Pool, view *pb.NodePool) {
		if !pool.Managed() || caller.Role(view.GetOwner(), clusters.ClusterName(view.GetName())) < access.Operator || !match(view) {
			return
		}
		if _, err := set.Of(view.GetName()); err == nil {
			spec.Status.Pools = append(spec.Status.Pools, &target{Name: view.GetName(), Owner: view.GetOwner(), State: pending, NodesTotal: view.GetStatus().GetTargetNodes()})
			record.Uids = append(record.Uids, view.GetUid())
		}
	})
	switch n := len(record.GetUids()); {
	case n == 0:
		return problem.Field(problem.InvalidSpec, "filter", "it matches no managed pool that you may change")
	case n > maxPools:
		return problem.Field(problem.InvalidSpec, "filter", "it matches %d pools, and a rollout may have at most %d", n, maxPools)
	}
	return nil
}

// rehearse plans each pool's roll. It takes out the pools that need none or cannot have
// one, and refuses a rollout that is sure to fail.
func (m *Manager) rehearse(ctx context.Context, record *state.Rollout) error {
	bounded, cancel := context.WithTimeout(ctx, rehearsalTime)
	defer cancel()
	targets := record.GetRollout().GetStatus().GetPools()
	refusals := make([]error, len(targets))
	var all errgroup.Group
	all.SetLimit(rehearsalsAtOnce)
	for i, t := range targets {
		if m.inventory.Stale(clusters.ClusterName(t.GetName())) != nil {
			continue
		}
		all.Go(func() error {
			op, err := flight.Safely(func() (*state.Operation, error) { return m.roll(bounded, record, i, pools.Options{ValidateOnly: true}) })
			switch {
			case err == nil:
				if t.NodesTotal = op.GetMetadata().GetNodesTotal(); changesNothing(op) {
					t.State = upToDate
				}
			case bounded.Err() != nil || passing(err):
			case busy(err):
				mark(t, pending, problem.New(problem.OperationInProgress, "it is skipped if it is still busy when no other pool can start: %v", err))
			case unsuited(err):
				mark(t, skipped, err)
			default:
				refusal := *problem.From(err)
				refusal.Message = t.GetName() + ": " + refusal.Message
				refusals[i] = refusal.With("pool", t.GetName())
			}
			return nil //nolint:nilerr // refusals has it, so that the first pool's is returned
		})
	}
	return cmp.Or(all.Wait(), ctx.Err(), cmp.Or(refusals...))
}

// roll gives the command for the target at an index. It refuses a pool that is no longer
// the one which the rollout's caller was allowed to change.
func (m *Manager) roll(ctx context.Context, record *state.Rollout, i int, opts pools.Options) (*state.Operation, error) {
	spec := record.GetRollout()
	t := spec.GetStatus().GetPools()[i]
	pool, err := m.store.Pool(ctx, t.GetName())
	switch {
	case err != nil:
		return nil, err
	case pool.GetSpec().GetUid() != record.GetUids()[i]:
		return nil, problem.New(problem.NotFound, "it has been deleted or released")
	case pool.GetSpec().GetOwner() != t.GetOwner():
		return nil, problem.New(problem.NotFound, "it has another owner now")
	}
	opts.Consent = pools.Consent{Disruption: record.GetAllowDisruption(), SettingsLoss: record.GetAllowSettingsLoss()}
	return m.pools.Do(ctx, pools.Controller(spec.GetName()), pools.Roll{
		Target: pools.Target{Name: t.GetName(), Etag: pool.GetSpec().GetEtag()}, LatestImage: spec.GetLatestImage(), KubernetesVersion: spec.GetKubernetesVersion(),
	}, opts)
}

func changesNothing(op *state.Operation) bool {
	meta := op.GetMetadata()
	return meta.GetNodesTotal() == 0 && len(meta.GetSteps())+len(meta.GetChanges()) == 0
}

func mark(t *target, state pb.RolloutStatus_Pool_State, cause error) {
	const maxMessage = 512
	e := problem.From(cause)
	t.State, t.Reason, t.Message = state, string(e.Reason), problem.Clip(e.Message, maxMessage)
}

// passing reports whether a refusal says nothing of the roll itself.
func passing(err error) bool {
	return adapters.ClassOf(err).Passing() || hasReason(err, problem.CloudUnavailable, problem.StoreUnavailable, problem.Timeout, problem.Cancelled, problem.EtagMismatch)
}

func busy(err error) bool { return problem.Is(err, problem.OperationInProgress) }

// unsuited reports whether a refusal means that the pool is not for this rollout, as when
// its image is pinned. Any other means that the rollout is wrong for its pools.
func unsuited(err error) bool {
	return hasReason(err, problem.NotFound, problem.NotManaged, problem.ManagedByFleet, problem.Unsupported, problem.PoolMissing, problem.ReplaceNotAllowed) ||
		slices.ContainsFunc(problem.From(err).Violations, problem.About("latestImage"))
}

func hasReason(err error, reasons ...problem.Reason) bool {
	return slices.Contains(reasons, problem.From(err).Reason)
}
