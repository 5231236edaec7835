package fleets

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Command is one change to a fleet.
type Command interface {
	target() string
	// apply sets what the fleet is to be.
	apply(c *change) error
}

// change is a fleet before and after a command.
type change struct {
	caller access.Caller
	// role is the one that the caller needs in each of the fleet's clusters.
	role     access.Role
	clusters *clusters.Set
	// before is nil if there is no such fleet.
	before, after *state.Fleet
	members       []*state.Pool
}

func (m *Manager) change(ctx context.Context, caller access.Caller, command Command, role access.Role) (*change, error) {
	if err := m.inventory.CatchUp(ctx); err != nil {
		return nil, err
	}
	c := &change{caller: caller, role: role, clusters: m.clusterSet()}
	c.before, c.members = m.inventory.Fleet(command.target())
	return c, command.apply(c)
}

// Create makes a fleet.
type Create struct {
	ID   string
	Spec *pb.Fleet
}

func (cr Create) target() string { return "fleets/" + cr.ID }

func (cr Create) apply(c *change) error { return c.create("fleetId", cr.ID, cr.Spec) }

// Update changes the spec of the fleet that Spec names. Its fields are as in pools.Update.
type Update struct {
	Spec         *pb.Fleet
	Mask         *fieldmaskpb.FieldMask
	Etag         string
	AllowMissing bool
}

func (u Update) target() string { return u.Spec.GetName() }

func (u Update) apply(c *change) error {
	if (c.before == nil || !Visible(c.caller, c.before)) && u.AllowMissing && u.Etag == "" && u.Spec.GetEtag() == "" {
		return c.create("name", path.Base(u.target()), u.Spec)
	}
	if err := c.mayChange(u.target(), u.Etag, u.Spec.GetEtag()); err != nil {
		return err
	}
	if deleting(c.before) {
		return problem.New(problem.OperationInProgress, "%s is being deleted; make it again once it is gone", u.target())
	}
	spec, err := pools.Patched(c.before.GetSpec(), u.Spec, u.Mask)
	if err != nil {
		return err
	}
	return c.setSpec(pb.OperationMetadata_UPDATE, c.before.GetSpec(), spec)
}

// Delete deletes a fleet and its members.
type Delete struct{ Name, Etag string }

func (d Delete) target() string { return d.Name }

func (d Delete) apply(c *change) error {
	if err := c.mayChange(d.Name, d.Etag); err != nil {
		return err
	}
	c.after = proto.CloneOf(c.before)
	c.after.Verb, c.after.Setbacks = pb.OperationMetadata_DELETE, nil
	return nil
}

func (c *change) create(field, id string, spec *pb.Fleet) error {
	if err := pools.CheckNewID(field, id); err != nil {
		return err
	}
	if c.before != nil {
		return problem.New(problem.AlreadyExists, "fleets/%s already exists", id)
	}
	return c.setSpec(pb.OperationMetadata_CREATE, &pb.Fleet{Name: "fleets/" + id, Uid: uuid.NewString()}, spec)
}

// mayChange refuses a fleet that the caller may not change, or that has changed since it was read.
func (c *change) mayChange(name string, etags ...string) error {
	if c.before == nil || !Visible(c.caller, c.before) {
		return problem.New(problem.NotFound, "there is no %s", name)
	}
	if slices.ContainsFunc(etags, func(etag string) bool { return etag != "" && etag != c.before.GetSpec().GetEtag() }) {
		return problem.Field(problem.EtagMismatch, "etag", "the spec has changed since it was read; get the fleet again")
	}
	return c.caller.Require(c.role, c.before.GetSpec().GetOwner(), clustersOf(c.before)...)
}

// setSpec gives the fleet a spec under an identity.
func (c *change) setSpec(verb pb.OperationMetadata_Verb, identity, sent *pb.Fleet) error {
	spec := specOf(sent)
	if err := validate(spec); err != nil {
		return err
	}
	names, err := c.resolveClusters(spec)
	if err != nil {
		return err
	}
	// The members that it has go to the new owner, wherever they are.
	if err := c.caller.Require(c.role, spec.GetOwner(), append(clustersOf(c.before), names...)...); err != nil {
		return err
	}
	spec.Etag = plan.Fingerprint(identity.GetUid(), spec)
	spec.Name, spec.Uid, spec.CreateTime, spec.UpdateTime = identity.GetName(), identity.GetUid(), identity.GetCreateTime(), identity.GetUpdateTime()
	c.after = &state.Fleet{Spec: spec, Verb: verb, Clusters: names, Currency: spec.GetMaxHourlyCost().GetCurrency(), Members: c.before.GetMembers()}
	c.after.ActiveSchedule, c.after.ScheduleTime = c.before.GetActiveSchedule(), c.before.GetScheduleTime()
	return nil
}

// resolveClusters returns the clusters that a spec stands for, for this caller.
func (c *change) resolveClusters(spec *pb.Fleet) (names []string, _ error) {
	for _, listed := range spec.GetClusters() {
		name := "clusters/" + strings.TrimPrefix(listed, "clusters/")
		if !pools.IsID(strings.TrimPrefix(name, "clusters/")) || slices.Contains(names, name) {
			return nil, problem.Field(problem.InvalidSpec, "clusters", "%q is not a cluster's name, or is there twice", listed)
		}
		if err := c.caller.Require(c.role, spec.GetOwner(), name); err != nil {
			return nil, err
		}
		if _, err := c.clusters.Of(name); err != nil {
			return nil, problem.Field(problem.NotFound, "clusters", "%v", err)
		}
		names = append(names, name)
	}
	if len(names) > 0 {
		return names, nil
	}
	// A plan is for the clusters that a change would get, unless the caller could make none.
	best := slices.MaxFunc(c.clusters.All(), func(a, b *clusters.Cluster) int {
		return cmp.Or(cmp.Compare(c.caller.Role(spec.GetOwner(), a.Name), c.caller.Role(spec.GetOwner(), b.Name)), cmp.Compare(c.caller.RoleIn(a.Name), c.caller.RoleIn(b.Name)))
	})
	if err := c.caller.Require(c.role, spec.GetOwner(), best.Name); err != nil {
		return nil, err
	}
	least := min(c.caller.Role(spec.GetOwner(), best.Name), access.Operator)
	for _, cluster := range c.clusters.All() {
		if c.caller.Role(spec.GetOwner(), cluster.Name) >= least && selects(spec, cluster) {
			names = append(names, cluster.Name)
		}
	}
	if len(names) == 0 {
		return nil, problem.Field(problem.InvalidSpec, "clusterSelector", "it picks none of the clusters that you may use; a cluster's labels are in the config")
	}
	return names, nil
}

func selects(spec *pb.Fleet, cluster *clusters.Cluster) bool {
	for key, value := range spec.GetClusterSelector() {
		if has, set := cluster.Config.GetLabels()[key]; !set || has != value {
			return false
		}
	}
	return true
}
