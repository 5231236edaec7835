package tke

import (
	"context"
	"slices"
	"strings"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// A group's name is unique in the account, so a successor cannot have its
// predecessor's while both exist. Renaming the predecessor's would change a pool
// that may yet stay. So the successor's group keeps TKE's name, an annotation
// makes it the heir, and deleting the predecessor passes the name on. Until then
// the heir's spec reads back with the name that is held for it.

// heirAnnotation holds a bequest, as its three parts with spaces between.
const heirAnnotation = "nodepoold.io/inherits-group-name"

// groupNamePrefix starts the name that TKE gives a group: "tke-" and the pool's ID.
const groupNamePrefix = "tke-np-"

// bequest is a group name, and the pool and group that hold it for an heir.
type bequest struct{ poolID, groupID, name string }

func (p *nodePool) bequest() bequest {
	parts := strings.SplitN(valueOf(p.Annotations, heirAnnotation), " ", 3)
	if len(parts) < 3 {
		return bequest{}
	}
	return bequest{parts[0], parts[1], parts[2]}
}

// groupName returns the name that was chosen for a whole view's group, if any, and who holds it.
func (v *view) groupName() bequest {
	switch b := v.pool.bequest(); {
	case !strings.HasPrefix(v.group.Name, groupNamePrefix):
		return bequest{v.pool.NodePoolID, v.group.ID, v.group.Name}
	case v.nameHolder != nil && v.nameHolder.Name == b.name:
		return b
	}
	return bequest{}
}

// inheritsName reports whether a new pool is to have the group name of the pool that it replaces.
func inheritsName(change *adapters.Change, name string) bool {
	return name != "" && change.From != nil && change.From.Live != nil && change.From.Live.Spec.GetTke().GetScalingGroupName() == name
}

// claimGroupName checks before a create that the pool can get its group name,
// and returns the annotation that an heir needs.
func (a *Adapter) claimGroupName(ctx context.Context, run *adapters.Run, name string) ([]nameValue, error) {
	if name == "" {
		return nil, nil
	}
	if inheritsName(&run.Change, name) {
		v, err := a.wholeView(ctx, run.From.Live.Ref)
		if adapters.ClassOf(err) == adapters.NotFound || (err == nil && v.groupName().name != name) {
			return nil, adapters.Errorf(adapters.Busy, "the scaling group %s has just been renamed or deleted", name)
		} else if err != nil {
			return nil, err
		}
		b := v.groupName()
		return []nameValue{{heirAnnotation, b.poolID + " " + b.groupID + " " + b.name}}, nil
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

// passNameOn gives a deleted pool's group name to its heir, if it has one among the pools.
func (a *Adapter) passNameOn(ctx context.Context, run *adapters.Run, pools []*nodePool) (adapters.Progress, error) {
	heirs := slices.DeleteFunc(pools, func(p *nodePool) bool {
		return run.Ref.NativeID == "" || p.bequest().poolID != run.Ref.NativeID || p.LifeState == "deleting"
	})
	views, err := a.views(ctx, heirs)
	if err != nil || len(views) == 0 {
		return doneUnless(err)
	}
	v, rename := views[len(views)-1], patience.Write(run).Aside("rename")
	renamed, what := !v.whole() || !strings.HasPrefix(v.group.Name, groupNamePrefix), "the group name "+v.pool.bequest().name+" on the new pool"
	if !renamed && v.nameHolder != nil {
		return working, rename.Look(what)
	}
	return rename.Once(renamed, what, func() error {
		return a.client.call(ctx, asAPI, modifyGroup, params{"AutoScalingGroupId": v.group.ID, "AutoScalingGroupName": v.pool.bequest().name}, nil)
	})
}
