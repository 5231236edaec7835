package tke

import (
	"context"
	"slices"
	"strings"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// A scaling group's name is unique in the account, so a successor cannot have its
// predecessor's name while both exist. We do not rename the predecessor, because the
// replacement may still fail. The successor's group keeps TKE's default name, and an
// annotation records the name that it is to get when the predecessor is deleted. Until
// then the successor's spec already reads back with that name.

// nameClaimAnnotation holds a nameClaim: its three parts, separated by spaces.
const nameClaimAnnotation = "nodepoold.io/inherits-group-name"

// groupNamePrefix starts the name that TKE gives a group: "tke-" and the pool's ID.
const groupNamePrefix = "tke-np-"

// nameClaim is a group name, with the pool and group that have it now.
type nameClaim struct{ poolID, groupID, name string }

func (p *nodePool) nameClaim() nameClaim {
	parts := strings.SplitN(valueOf(p.Annotations, nameClaimAnnotation), " ", 3)
	if len(parts) < 3 {
		return nameClaim{}
	}
	return nameClaim{parts[0], parts[1], parts[2]}
}

// groupName returns the custom name of the view's group, or the one that it will inherit,
// and who has that name now. The view must have a group.
func (v *view) groupName() nameClaim {
	switch b := v.pool.nameClaim(); {
	case !strings.HasPrefix(v.group.Name, groupNamePrefix):
		return nameClaim{v.pool.NodePoolID, v.group.ID, v.group.Name}
	case v.nameHolder != nil && v.nameHolder.Name == b.name:
		return b
	}
	return nameClaim{}
}

// inheritsName reports whether a new pool is to have the group name of the pool that it replaces.
func inheritsName(change *adapters.Change, name string) bool {
	return name != "" && change.From != nil && change.From.Live != nil && change.From.Live.Spec.GetTke().GetScalingGroupName() == name
}

// claimGroupName checks before a create that the group name is available. If the pool will
// inherit the name, it returns the annotation that records this.
func (a *Adapter) claimGroupName(ctx context.Context, run *adapters.Run, name string) ([]nameValue, error) {
	if name == "" {
		return nil, nil
	}
	if inheritsName(&run.Change, name) {
		v, err := a.viewWithASParts(ctx, run.From.Live.Ref)
		if adapters.ClassOf(err) == adapters.NotFound || (err == nil && v.groupName().name != name) {
			return nil, adapters.Errorf(adapters.Busy, "the scaling group %s has just been renamed or deleted", name)
		} else if err != nil {
			return nil, err
		}
		b := v.groupName()
		return []nameValue{{nameClaimAnnotation, b.poolID + " " + b.groupID + " " + b.name}}, nil
	}
	var out struct{ AutoScalingGroupSet []group }
	if err := a.client.call(ctx, asAPI, "DescribeAutoScalingGroups", params{"Filters": []filter{{"auto-scaling-group-name", []string{name}}}}, &out); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(out.AutoScalingGroupSet, func(g group) bool { return g.Name == name }); i >= 0 {
		return nil, adapters.Errorf(adapters.Invalid, "tke.scalingGroupName: scaling group %s is already named %s", out.AutoScalingGroupSet[i].ID, name)
	}
	return nil, nil
}

// transferGroupName gives a deleted pool's group name to its successor, if that is among the
// pools.
func (a *Adapter) transferGroupName(ctx context.Context, run *adapters.Run, pools []*nodePool) (adapters.Progress, error) {
	successors := slices.DeleteFunc(pools, func(p *nodePool) bool {
		return run.Ref.NativeID == "" || p.nameClaim().poolID != run.Ref.NativeID || p.LifeState == "deleting"
	})
	views, err := a.views(ctx, successors)
	if err != nil || len(views) == 0 {
		return doneUnless(err)
	}
	v, rename := views[len(views)-1], patience.Write(run).Aside("rename")
	renamed, what := !v.hasASParts() || !strings.HasPrefix(v.group.Name, groupNamePrefix), "the group name "+v.pool.nameClaim().name+" on the new pool"
	if !renamed && v.nameHolder != nil {
		return working, rename.Look(what)
	}
	return rename.Once(renamed, what, func() error {
		return a.client.call(ctx, asAPI, modifyGroup, params{"AutoScalingGroupId": v.group.ID, "AutoScalingGroupName": v.pool.nameClaim().name}, nil)
	})
}
