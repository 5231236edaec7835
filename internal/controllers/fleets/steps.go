package fleets

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/controllers/fleets/placer"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// step is one command on one member, or on a pool that is to become one.
type step struct {
	// pool is its full name. After a restore, members in two clusters can have one ID.
	pool    string
	command pools.Command
	// cause says why, for people.
	cause string
	// buys is set if it asks for nodes.
	buys *lot
	// needsRefresh says that it ends nodes on the strength of which ones are ready.
	needsRefresh bool
}

// steps returns what can be done now to bring the members to a layout, the most urgent
// first. Each is safe by itself, and the rest is worked out again after one is taken.
// held says why nodes that the layout wants cannot be bought yet.
func (s *scene) steps(l *layout) (steps []step, held error) {
	buys, gain, held := s.purchases(l)
	stalled := (held != nil || l.short()) && !s.helps(gain)
	if stalled {
		buys = nil
	}
	steps = slices.Concat(s.cuts(), buys, s.removals())
	if len(steps) == 0 {
		steps = s.forcedRemovals(l, held != nil)
	}
	if len(steps) == 0 && stalled {
		steps = s.leftovers()
	}
	return steps, held
}

// helps reports whether part of a layout is worth buying: the fleet lacks it, or an
// unwanted node could then go. A stalled move gives up nodes only while this is false,
// so it does not buy them back.
func (s *scene) helps(gain tally) bool {
	counted := s.tally(s.counted)
	if counted.amount < s.target || (counted.onDemand < s.onDemand && gain.onDemand > 0) {
		return true
	}
	then := tally{counted.amount + gain.amount, counted.onDemand + gain.onDemand}
	return slices.ContainsFunc(s.members, func(m *member) bool { return m.want < s.counted(m) && m.amount <= s.spare(then, m) })
}

// spare returns how much of a member's kind the fleet could lose, if it had so much.
func (s *scene) spare(has tally, m *member) int64 {
	if m.spot {
		return has.amount - s.target
	}
	return min(has.amount-s.target, has.onDemand-s.onDemand)
}

func targetOf(m *member) pools.Target { return pools.Target{Name: m.name()} }

// open reports whether a member takes commands now.
func (s *scene) open(m *member) bool {
	return m.site.reach == reachable && s.blocker(m.name()) == nil && (m.idle() || s.growing(m))
}

func resize(m *member, nodes int64) step {
	if nodes == 0 {
		return step{pool: m.name(), command: pools.Delete{Target: targetOf(m)}}
	}
	return step{pool: m.name(), command: pools.Resize{Target: targetOf(m), Desired: int32(nodes)}}
}

// failed reports whether a member has asked for nodes that it will not get.
func (s *scene) failed(m *member) bool {
	return m.idle() && !m.leaving() && m.launched < max(m.aims, int64(m.GetSpec().GetSize().GetDesired())) && stops(s.launchSetbacks(m.site), m.kind)
}

// cuts gives up nodes that did not come, so that they can be asked for elsewhere.
func (s *scene) cuts() (steps []step) {
	for _, m := range s.members {
		switch stuck := m.idle() && s.stuck(m); {
		case !s.open(m):
		case m.absent():
			steps = append(steps, resize(m, 0).because("the cloud has no such pool"))
		case m.launched == 0 && s.failed(m):
			cut := resize(m, 0).because("none of its nodes could be launched")
			cut.needsRefresh = true
			steps = append(steps, cut)
		case s.failed(m), stuck:
			steps = append(steps, step{pool: m.name(), command: pools.Trim{Target: targetOf(m), Unready: stuck}, cause: "some of its nodes did not come up"})
		}
	}
	return steps
}

// purchases asks for the nodes that the layout adds, as far as the cost limit, the
// guardrails and the quota allow while the nodes that they replace still run.
func (s *scene) purchases(l *layout) (steps []step, gain tally, held error) {
	if slices.ContainsFunc(s.members, func(m *member) bool { return m.site.reach == reachable && m.beingCut() }) {
		return nil, gain, nil
	}
	spent, _ := s.cost((*member).billed)
	budget, rooms := s.maxCost()-spent, map[*site]*placer.Room{}
	for i, offer := range l.Offers {
		at, wanted := &l.lots[i], min(l.nodes[i], maxMemberNodes)-offer.Running
		if wanted <= 0 {
			continue
		}
		room := cmp.Or(rooms[at.site], &placer.Room{Nodes: at.site.nodes, VCPUs: at.site.vcpus})
		n := min(wanted, room.Nodes, room.VCPUs/max(offer.VCPUs, 1))
		if n < wanted {
			held = problem.New(problem.Guardrail, "the guardrails of %s leave no room for new nodes beside those that they replace", at.site.name)
		}
		if affordable := (budget + placer.Rounding) / offer.Price; offer.Price > 0 && affordable < float64(n) {
			n, held = max(int64(affordable), 0), problem.New(problem.CostLimit, "maxHourlyCost leaves no room for new nodes beside those that they replace")
		}
		if allowed, refusal := s.allowance.take(s.usageOf(offer), n); refusal != nil {
			n, held = allowed, refusal
		}
		if n == 0 {
			continue
		}
		room.Nodes, room.VCPUs, rooms[at.site] = room.Nodes-n, room.VCPUs-n*offer.VCPUs, room
		budget -= float64(n) * offer.Price
		gain.add(n*offer.Amount, offer.Spot)
		steps = append(steps, s.purchase(at, offer.Running+n).because(s.whyBuy(offer)))
	}
	return steps, gain, held
}

func (s *scene) purchase(at *lot, nodes int64) (buy step) {
	if at.member != nil {
		buy = resize(at.member, nodes)
	} else {
		id := fmt.Sprint(memberPrefix(s.spec), s.record.GetLastMember()+1)
		buy.pool = at.site.name + "/nodePools/" + id
		spec := memberSpec(s.spec.GetTemplate(), at.site.cluster.Adapter.Traits(), at.kind, int32(nodes))
		spec.Owner = s.spec.GetOwner()
		buy.command = pools.Create{Cluster: at.site.name, ID: id, Spec: spec}
	}
	buy.buys = at
	return buy
}

// removable returns how many of a member's unwanted nodes can go while the ready ones
// still meet the target. The cloud may pick, so each is taken to be a ready one.
func (s *scene) removable(m *member) int64 {
	unwanted, spare := m.asked()-m.want, s.spare(s.tally(s.serving), m)
	switch {
	case m.ready == 0 || m.amount == 0 || (m.ready == s.serving(m) && min(unwanted, m.ready)*m.amount <= spare), s.target == 0:
		return unwanted
	case s.serving(m) < m.ready && m.launched <= m.asked():
		return 0
	}
	return max(min(unwanted, spare/m.amount), 0)
}

// removals takes away what the layout does not want, once other nodes stand in for it.
func (s *scene) removals() (steps []step) {
	for _, m := range s.members {
		if !s.open(m) || m.absent() || s.failed(m) {
			continue
		}
		asked, n := m.asked(), s.removable(m)
		switch {
		case asked == 0 && m.want == 0 && m.idle():
			steps = append(steps, resize(m, 0).because("it is empty"))
		// A stuck member loses its unready nodes one by one, by name.
		case n > 0 && (!s.stuck(m) || n == asked):
			removal := resize(m, asked-n).because(whyRemove(m))
			removal.needsRefresh = s.target > 0
			steps = append(steps, removal)
		// Someone else has resized it to a count that suits, or its create stopped half way.
		case m.idle() && m.want == asked && (asked != int64(m.GetSpec().GetSize().GetDesired()) || !m.GetCurrent().GetCreated()):
			steps = append(steps, resize(m, asked).because("the count that it has in the cloud suits the fleet"))
		}
	}
	return steps
}

// leftovers takes away wanted nodes that a stalled move has bought, and that are too few
// to stand in for an old one. They stay while a failed launch waits to be tried again.
func (s *scene) leftovers() (steps []step) {
	if s.busy() || slices.ContainsFunc(s.sites, func(at *site) bool { return len(s.launchSetbacks(at)) > 0 }) {
		return nil
	}
	serving := s.tally(s.serving)
	for _, m := range s.members {
		if !s.open(m) || m.amount == 0 || s.serving(m) < m.billed() {
			continue
		}
		if n := min(m.asked(), s.spare(serving, m)/m.amount); n > 0 {
			removal := resize(m, m.asked()-n).because("a move cannot go on, and the fleet meets its target without these nodes")
			removal.needsRefresh = true
			steps = append(steps, removal)
		}
	}
	return steps
}

// forcedRemovals takes away unwanted nodes that nothing stands in for yet. It does so
// only if the fleet is over its cost limit, or is short already and they hold the room
// that the layout needs.
func (s *scene) forcedRemovals(l *layout, held bool) (steps []step) {
	// What a cluster that does not answer may cost holds back purchases, and ends no node.
	spent, _ := s.cost(func(m *member) int64 {
		if m.site.reach != reachable {
			return 0
		}
		return m.asked()
	})
	over := spent - s.maxCost() - placer.Rounding
	// Nodes that were bought under an earlier limit or price may stand in within minutes.
	if s.buying() || (over <= 0 && (!held || s.busy() || !s.gainsByBreaking(l))) {
		return nil
	}
	for _, m := range s.members {
		each, _ := s.convert(m.price)
		if unwanted := m.asked() - m.want; s.open(m) && unwanted > 0 && (over <= 0 || each > 0) {
			n, cause := int64(1), "the fleet is short, and this node holds the room that others need"
			if over > 0 {
				n, cause = min(unwanted, int64(math.Ceil(over/each))), "the fleet costs more than its maxHourlyCost"
			}
			steps = append(steps, resize(m, m.asked()-n).because(cause))
		}
	}
	return steps
}

// gainsByBreaking reports whether the fleet is surely short, and the layout less so. The
// nodes of a lost member may still serve.
func (s *scene) gainsByBreaking(l *layout) bool {
	counted := s.tally(s.counted).amount
	atBest := s.tally(func(m *member) int64 {
		if m.site.reach == lost {
			return m.ready
		}
		return s.counted(m)
	}).amount
	return atBest < s.target && counted < l.amount()
}

// teardown deletes every member of a fleet that is being deleted.
func (s *scene) teardown() (steps []step) {
	for _, m := range s.members {
		if m.site.cluster != nil && m.GetVerb() != pb.OperationMetadata_DELETE && s.blocker(m.name()) == nil {
			steps = append(steps, resize(m, 0).because("the fleet is being deleted"))
		}
	}
	return steps
}
