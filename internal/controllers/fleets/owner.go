package fleets

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/controllers/fleets/placer"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// handOver gives the fleet's members, and what runs on them, to its new owner.
func (c *change) handOver(ctx context.Context, tx *store.Tx, op *state.Operation) error {
	name, owner := c.after.GetSpec().GetName(), c.after.GetSpec().GetOwner()
	members, err := tx.PoolsOwnedBy(ctx, c.before.GetSpec().GetOwner())
	if err != nil {
		return err
	}
	members = slices.DeleteFunc(members, func(pool *state.Pool) bool { return pool.GetFleet() != name })
	if quota := operations.QuotaOf(c.clusters, owner); quota != nil {
		err := quota.Check(plan.Usage{}, quota.Of(members), func() (plan.Usage, error) {
			owned, err := tx.PoolsOwnedBy(ctx, owner)
			return quota.Of(owned), err
		})
		if err != nil {
			return err
		}
	}
	for _, before := range members {
		pool := proto.CloneOf(before)
		plan.SetOwner(pool, owner)
		pool.Spec.UpdateTime = op.GetMetadata().GetCreateTime()
		if err := tx.PutPool(ctx, pool); err != nil {
			return err
		}
		if err := operations.AddRevision(ctx, tx, before, pool, op); err != nil {
			return err
		}
		running, err := tx.Operation(ctx, pool.GetOperation())
		if running != nil {
			running.Metadata.Owner = owner
			err = tx.PutOperation(ctx, running)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// allowance is what is left of an owner's quota, going by memory. The store has the last
// word on each command. This lets a fleet buy the part that fits, and say why it is short.
type allowance struct {
	*plan.Quota
	owned func() []*state.Pool
	// taken is what the purchases planned so far add.
	taken plan.Usage
}

func (m *Manager) allowanceOf(set *clusters.Set, owner string) *allowance {
	quota := operations.QuotaOf(set, owner)
	if quota == nil {
		return nil
	}
	return &allowance{Quota: quota, owned: sync.OnceValue(func() (owned []*state.Pool) {
		m.inventory.Each("", func(record *state.Pool, _ *pb.NodePool) {
			if record.GetSpec().GetOwner() == owner {
				owned = append(owned, record)
			}
		})
		return owned
	})}
}

// take returns how many of the wanted nodes fit, and if that is not all of them, why.
func (a *allowance) take(each plan.Usage, wanted int64) (n int64, refusal error) {
	if a == nil || wanted == 0 {
		return wanted, nil
	}
	used := a.Of(a.owned()).Plus(a.taken)
	room := a.Room(used.Plus(plan.Usage{Unpriced: each.Unpriced}))
	n = min(wanted, room.Nodes, room.VCPUs/max(each.VCPUs, 1))
	if room.Cost < float64(n)*each.Cost || room.Cost == 0 {
		n = int64(room.Cost / max(each.Cost, placer.Rounding))
	}
	if a.taken = a.taken.Plus(each.Times(n)); n == wanted {
		return n, nil
	}
	return n, a.Check(plan.Usage{}, each.Times(wanted), func() (plan.Usage, error) { return used, nil })
}

// usageOf returns what one node of an offer counts for against the quota.
func (s *scene) usageOf(offer placer.Offer) plan.Usage {
	each, priced := plan.Usage{Nodes: 1, VCPUs: offer.VCPUs}, true
	if s.allowance != nil && s.allowance.GetMaxHourlyCost() != nil {
		each.Cost, priced = plan.Convert(s.money(offer.Price, offer.Priced), s.allowance.GetMaxHourlyCost().GetCurrency(), s.rates)
	}
	if !priced {
		each.Unpriced = "a type of " + s.spec.GetName()
	}
	return each
}

// checkQuota refuses a change whose layout would take the owner past their quota.
func (s *scene) checkQuota(l *layout, before *state.Fleet) error {
	if s.allowance == nil || deleting(s.record) {
		return nil
	}
	var was, will plan.Usage
	for _, m := range s.members {
		if each, priced := s.convert(m.price); before.GetSpec().GetOwner() == s.spec.GetOwner() {
			was = was.Plus(s.usageOf(placer.Offer{VCPUs: int64(m.machine.GetVcpus()), Price: each, Priced: priced}).Times(m.asked()))
		}
	}
	for i, n := range l.nodes {
		if n > 0 {
			will = will.Plus(s.usageOf(l.Offers[i]).Times(n))
		}
	}
	return s.allowance.Check(was, will, func() (plan.Usage, error) {
		return s.allowance.Of(slices.DeleteFunc(slices.Clone(s.allowance.owned()), func(pool *state.Pool) bool { return pool.GetFleet() == s.spec.GetName() })), nil
	})
}
