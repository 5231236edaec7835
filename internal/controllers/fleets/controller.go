package fleets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/operations"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

const (
	// commandTimeout is how long a cloud that hangs can hold up a fleet's other members.
	commandTimeout = 10 * time.Second
	// warmUp is how long after a start a fleet waits for the first sync of each cluster.
	// Until then it could miss members, or the cheapest cluster.
	warmUp = time.Minute
	// maxRounds bounds the commands between two pauses.
	maxRounds = 256
)

// errMoved means that the record was written since it was read. Nothing was stored.
var errMoved = errors.New("the fleet's record has changed")

// controller keeps one fleet.
type controller struct {
	*Manager
	name, uid string
	markets   marketCache
}

// round is what a reconcile remembers from one look at the fleet to the next.
type round struct {
	// skipped has the steps that could not be taken now, by stepKey.
	skipped map[string]bool
	// refreshedFor is the member for whose step the clouds were read since the last command.
	refreshedFor string
	// bought has the spec's etag at each purchase, by member.
	bought map[string]string
}

func stepKey(s step) string {
	if s.buys != nil && s.buys.member == nil {
		return s.buys.site.name
	}
	return s.pool
}

// reconcile takes every step that can be taken now, and stores the status. It reports
// whether nothing is left that the next poll could change.
func (c *controller) reconcile(ctx context.Context) (atRest bool, _ error) {
	r := &round{skipped: map[string]bool{}, bought: map[string]string{}}
	for range maxRounds {
		stored, members := c.inventory.Fleet(c.name)
		if stored.GetSpec().GetUid() != c.uid {
			return true, nil
		}
		s := c.newScene(proto.CloneOf(stored), members)
		again, err := c.act(ctx, r, stored, s)
		if errors.Is(err, errMoved) {
			again, err = true, c.inventory.CatchUp(ctx)
		}
		if err != nil || !again {
			return err == nil && s.record.GetOperation() == "" && len(r.skipped) == 0 && !c.warmingUp(s), err
		}
	}
	return false, nil
}

func (c *controller) warmingUp(s *scene) bool {
	return s.now.Sub(c.began) < warmUp && slices.ContainsFunc(c.clusterSet().All(), func(cluster *clusters.Cluster) bool { return c.inventory.Awaited(cluster.Name) })
}

// act takes one step and reports true, or stores the status if there is none to take.
func (c *controller) act(ctx context.Context, r *round, stored *state.Fleet, s *scene) (again bool, _ error) {
	if c.warmingUp(s) {
		return false, nil
	}
	if err := s.learn(func(id string) (*state.Operation, error) { return c.store.Operation(ctx, id) }); err != nil {
		return false, err
	}
	var currencies []string
	for _, m := range s.members {
		currencies = append(currencies, m.price.currency)
	}
	s.chooseCurrency(currencies)
	// Members that suffice need no look at what else there is.
	l := s.placeNow()
	if s.target > 0 && (l.short() || l.MinSaving > 0 || l.fellBack() > 0) {
		c.openMarkets(ctx, s, c.markets)
		l = s.placeNow()
	} else {
		clear(c.markets)
	}
	steps, held := s.steps(l)
	if deleting(s.record) {
		steps = s.teardown()
	}
	// Forgotten members hold capacity, so nothing else is done until they count.
	forgotten := c.forgotten(s)
	if adoptions := c.adoptions(s, forgotten); len(adoptions) > 0 {
		steps = adoptions
	}
	if i := slices.IndexFunc(steps, func(next step) bool { return !r.skipped[stepKey(next)] }); i >= 0 {
		return true, c.take(ctx, r, s, steps[i])
	}
	s.record.Status = s.status(l, held, len(steps) > 0)
	return false, c.save(ctx, stored, s, len(s.members)+len(forgotten)+len(steps) == 0 && !slices.ContainsFunc(s.sites, func(at *site) bool { return at.unread }))
}

// forgotten returns the members that a restored database lacks. They may be in any
// cluster, since the list of the fleet's own was restored too.
func (c *controller) forgotten(s *scene) (names []string) {
	for _, cluster := range c.clusterSet().All() {
		found := c.inventory.List(cluster.Name+"/nodePools/"+memberPrefix(s.spec), "", maxRounds, func(pool *pb.NodePool) bool {
			return !pool.GetStatus().GetManaged() && memberNumber(s.spec, pool.GetName()) > 0
		})
		for _, pool := range found {
			names, s.record.LastMember = append(names, pool.GetName()), max(s.record.GetLastMember(), memberNumber(s.spec, pool.GetName()))
		}
	}
	return names
}

// adoptions takes back those forgotten members that can be reached.
func (c *controller) adoptions(s *scene, forgotten []string) (steps []step) {
	for _, name := range forgotten {
		if c.inventory.Current(clusters.ClusterName(name)) && s.blocker(name) == nil {
			steps = append(steps, step{pool: name, command: pools.Adopt{Target: pools.Target{Name: name}, Owner: s.spec.GetOwner()}, cause: "it is a member that a restored database lacks"})
		}
	}
	return steps
}

// take gives a step's command, and stores with it what the scene has learned.
func (c *controller) take(ctx context.Context, r *round, s *scene, next step) error {
	bounded, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	// What memory calls ready may have been reclaimed since the last sync, and what it
	// calls missing may have come up.
	if next.needsRefresh && r.refreshedFor != next.pool {
		if r.refreshedFor = next.pool; c.refresh(bounded, s, next.pool) != nil {
			r.refreshedFor, r.skipped[stepKey(next)] = "", true
		}
		return nil
	}
	r.refreshedFor = ""
	// A placement that undoes its own purchase would otherwise repeat it at once, without end.
	if next.buys != nil {
		r.bought[next.pool] = s.spec.GetEtag()
	} else if i := slices.IndexFunc(s.members, func(m *member) bool { return m.name() == next.pool }); i >= 0 && !deleting(s.record) && r.bought[next.pool] == s.spec.GetEtag() {
		s.launchFailed(s.members[i].site, s.members[i].kind, problem.New(problem.LaunchFailed, "its nodes were given up as soon as they were asked for"))
	}
	opts := pools.Options{Fleet: c.name, Cause: next.cause, Consent: pools.Consent{Disruption: s.record.GetAllowDisruption()}, NoWait: next.buys == nil}
	if next.buys != nil {
		opts.Timeout = readyTimeout
	}
	opts.Also = func(ctx context.Context, tx *store.Tx, op *state.Operation) error {
		record := proto.CloneOf(s.record)
		if record.Members == nil {
			record.Members = map[string]*state.Fleet_Member{}
		}
		memo := cmp.Or(record.GetMembers()[next.pool], &state.Fleet_Member{})
		memo.Operation, memo.Grows, record.Members[next.pool] = op.GetId(), next.buys != nil, memo
		record.LastMember = max(record.GetLastMember(), memberNumber(s.spec, next.pool))
		return putNext(ctx, tx, record)
	}
	_, err := c.pools.Do(bounded, pools.Controller(c.name), next.command, opts)
	switch {
	case err == nil || errors.Is(err, errMoved) || ctx.Err() != nil:
		return cmp.Or(ctx.Err(), err)
	// Another replica may have given the same command.
	case bounded.Err() != nil || transient(err) || problem.Is(err, problem.NotFound):
		r.skipped[stepKey(next)] = true
		return c.inventory.CatchUp(ctx)
	case problem.Is(err, problem.AlreadyExists) && next.buys != nil:
		s.record.LastMember++
	case next.buys != nil:
		s.launchFailed(next.buys.site, next.buys.kind, err)
	default:
		s.changeFailed(next.pool, err)
	}
	c.log.Warn("a fleet's command was refused", zap.String("fleet", c.name), zap.String("member", next.pool), zap.Error(err))
	if err := c.store.Update(ctx, func(tx *store.Tx) error { return putNext(ctx, tx, s.record) }); err != nil {
		return err
	}
	return c.inventory.CatchUp(ctx)
}

// refresh reads one member from its cloud, and the others that have ready nodes.
func (c *controller) refresh(ctx context.Context, s *scene, name string) error {
	for _, m := range s.members {
		if s.serving(m) > 0 || m.name() == name {
			if _, err := c.inventory.Refresh(ctx, m.site.cluster, m.name()); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkUnmoved fails unless the store has the version of the record that was read.
func checkUnmoved(ctx context.Context, tx *store.Tx, record *state.Fleet) error {
	stored, err := tx.Fleet(ctx, record.GetSpec().GetName())
	if err == nil && (stored.GetVersion() != record.GetVersion() || stored.GetSpec().GetUid() != record.GetSpec().GetUid()) {
		return errMoved
	}
	return err
}

func putNext(ctx context.Context, tx *store.Tx, record *state.Fleet) error {
	if err := checkUnmoved(ctx, tx, record); err != nil {
		return err
	}
	return tx.PutFleet(ctx, record)
}

// save stores the record and its operation's progress, if either has changed. empty says
// that the fleet has no pool left.
func (c *controller) save(ctx context.Context, stored *state.Fleet, s *scene, empty bool) error {
	record, gone := s.record, deleting(s.record) && empty
	var op *state.Operation
	var ends bool
	var cause error
	// progress reads the operation, brings it up to date, and reports whether it changed.
	progress := func(r store.Reader) (changed bool, err error) {
		if op, err = r.Operation(ctx, stored.GetOperation()); err != nil || op == nil || op.Done() {
			op = nil
			return false, err
		}
		before := proto.CloneOf(op)
		ends, cause = s.advance(op, gone)
		return ends || !proto.Equal(before, op), nil
	}
	changed := gone || !proto.Equal(stored, record)
	if !changed && stored.GetOperation() != "" {
		var err error
		if changed, err = progress(c.store.Reader); err != nil {
			return err
		}
	}
	if !changed {
		return nil
	}
	err := c.store.Update(ctx, func(tx *store.Tx) error {
		_, err := progress(tx.Reader)
		if err = cmp.Or(err, checkUnmoved(ctx, tx, record)); err != nil {
			return err
		}
		if op == nil || ends {
			record.Operation = ""
		}
		switch {
		case op == nil:
		case ends:
			setResult(op, record)
			err = operations.End(ctx, tx, op, cause)
		default:
			err = tx.PutOperation(ctx, op)
		}
		if gone {
			return cmp.Or(err, tx.RemoveFleet(ctx, record))
		}
		return cmp.Or(err, tx.PutFleet(ctx, record))
	})
	if err != nil {
		return err
	}
	if ends && op != nil {
		defer c.engine.Ended(ctx, op, cause)
	}
	return c.inventory.CatchUp(context.WithoutCancel(ctx))
}

// advance writes the fleet's progress into its operation, and says whether and how that ends.
func (s *scene) advance(op *state.Operation, gone bool) (ends bool, cause error) {
	meta, status := op.GetMetadata(), s.record.GetStatus()
	ready := s.tally(readyNodes).amount
	meta.NodesDone, meta.NodesTotal = 0, 0
	for _, m := range s.members {
		meta.NodesDone, meta.NodesTotal = meta.GetNodesDone()+int32(min(readyNodes(m), s.counted(m))), meta.GetNodesTotal()+int32(s.counted(m))
	}
	switch {
	case status.GetState() == pb.FleetStatus_DEGRADED:
		meta.Detail = status.GetConditions()[0].GetMessage()
	case deleting(s.record):
		meta.Detail = fmt.Sprintf("members left: %d", len(s.members))
	default:
		meta.Detail = fmt.Sprintf("%s ready of %s", describe(s.spec, ready), describe(s.spec, s.target))
	}
	const goesOn = "the fleet keeps working toward its spec"
	switch {
	case gone || (!deleting(s.record) && status.GetState() == pb.FleetStatus_READY):
		return true, nil
	case meta.GetCancelRequested():
		return true, problem.New(problem.Cancelled, "cancelled (%s); %s", meta.GetDetail(), goesOn)
	case s.now.After(op.GetDeadline().AsTime()):
		return true, problem.New(problem.Timeout, "timed out (%s); %s", meta.GetDetail(), goesOn)
	}
	return false, nil
}
