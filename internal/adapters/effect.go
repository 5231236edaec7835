package adapters

import (
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

// Effect is what a change costs besides the fields that it writes. The node of a
// RemoveNode goes without saying.
type Effect struct {
	// All says that every node ends, and Outdated that the outdated ones do.
	All, Outdated bool
	// Zones are those whose nodes all end.
	Zones []string
	// Picked is how many further nodes end, of the cloud's choosing.
	Picked int32
	// Added is how many nodes end beside All, which the change itself first starts.
	Added int32
	// Drained says that the cloud drains whatever ends, honouring disruption budgets.
	Drained bool
	// RollDrained says so only of the nodes that All replaces: not of Zones and Picked.
	RollDrained bool
	// Uncounted says that the node of a RemoveNode is no part of the pool's count.
	Uncounted bool
	// Lost names, in the cloud's terms and in order, the settings that a new pool
	// or launch configuration would lack though nobody asked for that.
	Lost []string
}

// UsualEffect is the Effect of a change on a cloud that holds no surprises: it
// loses no setting, and keeps the nodes of a zone that the pool leaves.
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
