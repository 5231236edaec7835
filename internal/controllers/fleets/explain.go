package fleets

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/controllers/fleets/placer"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

// Explain says what an update would do. It ignores etags.
func (m *Manager) Explain(ctx context.Context, caller access.Caller, u Update) (*pb.FleetPlan, error) {
	u.Spec = proto.CloneOf(u.Spec)
	u.Etag, u.Spec.Etag = "", ""
	c, err := m.change(ctx, caller, u, access.Viewer)
	if err != nil {
		return nil, err
	}
	explained, _, err := m.explain(ctx, c)
	return explained, err
}

// explain plans a change, and refuses one that cannot be met. needsConsent is the error
// for a caller who has not allowed disruption, if the change needs that.
func (m *Manager) explain(ctx context.Context, c *change) (_ *pb.FleetPlan, needsConsent, err error) {
	m.syncAwaited(ctx, c)
	s := m.newScene(c.after, c.members)
	if !deleting(c.after) {
		m.openMarkets(ctx, s, marketCache{})
		if err := cmp.Or(ctx.Err(), s.checkTemplate(), s.checkEachLimit()); err != nil {
			return nil, nil, err
		}
	}
	forecast, warnings := s.forecast()
	l := s.placeNow()
	if err := s.checkQuota(l, c.before); err != nil {
		return nil, nil, err
	}
	explained := s.explain(l)
	explained.Forecast, explained.Warnings = forecast, append(explained.Warnings, warnings...)
	explained.Verb, explained.Etag = c.after.GetVerb(), c.before.GetSpec().GetEtag()
	explained.SpecChanged = c.after.GetSpec().GetEtag() != c.before.GetSpec().GetEtag() || !slices.Equal(c.after.GetClusters(), c.before.GetClusters())
	if needsConsent, err = m.rehearseRemovals(ctx, s); err != nil {
		return nil, nil, err
	}
	needsConsent = cmp.Or(needsConsent, s.scheduledRemovals(ctx))
	explained.NeedsAllowDisruption = needsConsent != nil
	return explained, needsConsent, nil
}

// syncAwaited gives the clusters that have not answered since the start a moment to.
func (m *Manager) syncAwaited(ctx context.Context, c *change) {
	ctx, cancel := context.WithTimeout(ctx, marketTimeout)
	defer cancel()
	awaited := slices.DeleteFunc(c.clusters.All(), func(cluster *clusters.Cluster) bool {
		return !slices.Contains(c.after.GetClusters(), cluster.Name) || !m.inventory.Awaited(cluster.Name)
	})
	if len(awaited) > 0 {
		m.inventory.Sync(ctx, awaited...)
	}
}

// checkTemplate refuses a template that no cluster can run.
func (s *scene) checkTemplate() error {
	a := s.spec.GetTemplate().GetAllocation()
	for _, spot := range kindsOf(s.spec.GetTemplate()) {
		// With a fallback, on demand alone will do.
		if spot && a.GetFallBackToOnDemand() {
			continue
		}
		var first *problem.Error
		var reasons []string
		for _, at := range s.sites {
			for _, k := range at.markets {
				if k.spot == spot && k.err != nil && !transient(k.err) {
					cause := problem.From(inTemplate(k.err))
					first, reasons = cmp.Or(first, cause), append(reasons, at.name+": "+cause.Message)
				}
			}
		}
		if len(reasons) == len(s.record.GetClusters()) {
			field := "template"
			if len(first.Violations) > 0 {
				field = first.Violations[0].GetField()
			}
			return problem.Field(first.Reason, field, "no cluster can run the template as %s (%s)", capacityType(spot), strings.Join(reasons, "; "))
		}
	}
	return nil
}

// checkLimits refuses a limit that no placement meets, whatever is in stock. While a
// cluster does not answer, that cannot be known.
func (s *scene) checkLimits() error {
	unknown := slices.ContainsFunc(s.sites, func(at *site) bool {
		return at.allowed && (at.reach != reachable || slices.ContainsFunc(at.markets, func(k *market) bool { return transient(k.err) }))
	})
	if unknown || (s.spec.GetMaxHourlyCost() == nil && s.spec.MaxPercentPerCluster == nil) {
		return nil
	}
	best := func(lift func(*layout)) *layout {
		return place(func() *layout {
			l := s.newLayout()
			s.addMarkets(l, false)
			l.Strategy = placer.LowestPrice
			lift(l)
			return l
		})
	}
	limited := best(func(*layout) {})
	if !limited.short() {
		return nil
	}
	if atAnyCost := best(func(l *layout) { l.MaxCost = math.Inf(1) }); atAnyCost.amount() > limited.amount() {
		if cost := s.money(atAnyCost.cost()); cost != nil {
			return problem.Field(problem.CostLimit, "maxHourlyCost", "no placement meets it; the cheapest costs %s an hour", moneyText(cost))
		}
		return problem.Field(problem.CostLimit, "maxHourlyCost", "no placement meets it with the types that have a known price in %s%s", s.record.GetCurrency(), strings.Join(append([]string{""}, s.missingRates()...), "; "))
	}
	if anywhere := best(func(l *layout) { l.MaxCost, l.MaxPerCluster = math.Inf(1), placer.Unlimited }); !anywhere.short() {
		return problem.Field(problem.InvalidSpec, "maxPercentPerCluster", "it allows %s in a cluster, so in whole nodes the clusters hold only %s of %s",
			describe(s.spec, limited.MaxPerCluster), describe(s.spec, limited.amount()), describe(s.spec, s.target))
	}
	return nil
}

// rehearseRemovals returns the refusal of the first removal that needs consent. An error
// is one that no consent would get round.
func (m *Manager) rehearseRemovals(ctx context.Context, s *scene) (needsConsent, _ error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	for _, member := range s.members {
		if member.site.reach != reachable || member.want >= member.asked() {
			continue
		}
		_, err := m.pools.Do(ctx, pools.Controller(s.spec.GetName()), resize(member, member.want).command, pools.Options{ValidateOnly: true, Fleet: s.spec.GetName()})
		switch {
		case problem.Is(err, problem.DeletionProtected):
			return nil, err
		case problem.Is(err, problem.DisruptionNotAllowed):
			needsConsent = cmp.Or[error](needsConsent, problem.Field(problem.DisruptionNotAllowed, "allowDisruption", "nobody can drain the nodes of %s; set this to remove them anyway", member.name()))
		}
	}
	return needsConsent, nil
}

// explain describes a layout as callers see it.
func (s *scene) explain(l *layout) *pb.FleetPlan {
	p := &pb.FleetPlan{Amount: shown(s.spec, l.amount()), NodesRemoved: new(int32(0)), HourlyCost: &pb.Plan_HourlyCost{After: s.money(l.cost())}}
	add := func(at *site, k kind, pool string, before, after int64, each float64, priced bool) {
		p.Members = append(p.Members, &pb.FleetPlan_Member{
			Cluster: at.name, Pool: pool, MachineType: k.machine.GetName(), Zone: k.zone, CapacityType: capacityType(k.spot), NodesBefore: new(int32(before)),
			NodesAfter: new(int32(after)), Amount: shown(s.spec, after*amountOf(s.spec, k.machine)), HourlyCost: s.money(each*float64(after), priced),
		})
	}
	for _, m := range s.members {
		if deleting(s.record) {
			m.want = 0
		}
		each, priced := s.convert(m.price)
		add(m.site, m.kind, m.name(), m.asked(), min(m.want, max(m.asked(), maxMemberNodes)), each, priced)
		*p.NodesRemoved += int32(max(min(m.launched, m.asked())-m.want, 0))
		p.HourlyCost.Before = s.money(s.cost((*member).asked))
	}
	if deleting(s.record) {
		return p
	}
	for i, n := range l.nodes {
		at := l.lots[i]
		left := n
		if at.member != nil {
			left -= max(at.member.asked(), maxMemberNodes)
		}
		for ; left > 0; left -= maxMemberNodes {
			add(at.site, at.kind, "", 0, min(left, maxMemberNodes), l.Offers[i].Price, l.Offers[i].Priced)
		}
		undrained := at.site.name + " has no Kubernetes access, so without allowDisruption the fleet may be unable to remove nodes there"
		if c := at.site.cluster; n > 0 && c.Kube == nil && !c.Config.GetAllowUndrained() && !s.record.GetAllowDisruption() && !slices.Contains(p.GetWarnings(), undrained) {
			p.Warnings = append(p.Warnings, undrained)
		}
	}
	if p.Elsewhere, p.Warnings = s.elsewhere(l), append(p.Warnings, s.missingRates()...); l.short() {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s cannot be placed now; the fleet would keep trying", describe(s.spec, l.lacks())))
	}
	return p
}

// missingRates names the currencies whose prices count as unknown.
func (s *scene) missingRates() (warnings []string) {
	for _, at := range s.sites {
		for _, k := range at.markets {
			i := slices.IndexFunc(k.listings, func(l listing) bool { return l.price.currency != "" })
			if i < 0 {
				continue
			}
			if _, known := s.convert(k.listings[i].price); !known {
				warnings = append(warnings, fmt.Sprintf("prices in %s count as unknown, since the config's exchangeRates do not give both it and %s", k.listings[i].price.currency, s.record.GetCurrency()))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(warnings)))
}
