package adapters

import (
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// Effect says which nodes a change terminates and which settings it loses. The
// node that a RemoveNode names is not listed, since it always ends.
type Effect struct {
	// All says that every node ends, and Outdated that the outdated ones do.
	All, Outdated bool
	// Zones are those whose nodes all end.
	Zones []string
	// Picked is how many more nodes end, where the cloud chooses which.
	Picked int32
	// Added is how many nodes the change first starts and then ends, on top of
	// the existing ones that All covers.
	Added int32
	// Drained says that the cloud drains whatever ends, honouring disruption budgets.
	Drained bool
	// RollDrained says that the cloud drains the nodes that All replaces, but not
	// those in Zones and Picked.
	RollDrained bool
	// Uncounted says that the node of a RemoveNode is no part of the pool's count.
	Uncounted bool
	// Lost lists, in order and by the cloud's names, the settings that a new pool
	// or launch configuration would lack although nobody asked to remove them.
	Lost []string
}

// UsualEffect is the Effect of a change on a cloud with no special behaviour:
// it loses no setting, and keeps the nodes of a zone that the pool leaves.
func UsualEffect(traits *Traits, change *Change) Effect {
	live := change.Live
	if live == nil {
		return Effect{}
	}
	switch change.Kind {
	case Delete:
		return Effect{All: true, Drained: live.Drains}
	case RemoveNode:
		return Effect{Drained: live.DrainsNamed}
	case Roll:
		return Effect{Outdated: true, Drained: live.Drains}
	case Update:
		recreates := slices.ContainsFunc(change.Fields, func(path string) bool {
			row, _ := traits.Field(path)
			return row.Disruption == pb.Change_RECREATES_NODES
		})
		size := change.Want.GetSpec().GetSize()
		target := size.GetDesired()
		if size.Max != nil && len(change.Changed("size.max")) > 0 {
			target = min(target, size.GetMax())
		}
		return Effect{All: recreates, Picked: max(live.Target()-target, 0), Drained: live.Drains}
	default:
		return Effect{}
	}
}

// RemovedZones returns the zones that an Update takes from the pool.
func (c *Change) RemovedZones() []string {
	if c.Kind != Update || len(c.Changed("allocation.zones")) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Live.Spec.GetAllocation().GetZones()), func(zone string) bool {
		return slices.Contains(c.Want.GetSpec().GetAllocation().GetZones(), zone)
	})
}
