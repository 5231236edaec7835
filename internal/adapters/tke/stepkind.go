package tke

import (
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// stepKind is what a step does. Several kinds share an action.
type stepKind int

const (
	stepUnknown stepKind = iota
	stepCreate
	stepSetPool
	stepWidenBounds
	stepAnnotateCap
	stepSetTypes
	stepSetGroup
	stepSetLaunch
	stepSetCount
	stepDelete
	stepTransferName
	stepLowerMin
	stepRemoveNode
	stepRestoreCount
	stepRestoreMin
)

var kindOfAction = map[string]stepKind{
	createPool: stepCreate, modifyPool: stepSetPool, modifyTypes: stepSetTypes, modifyGroup: stepSetGroup,
	modifyLaunch: stepSetLaunch, modifyCount: stepSetCount, deletePool: stepDelete, deleteNode: stepRemoveNode,
}

// kindOf tells a step's kind from its action, its fields and the steps after it.
func kindOf(change adapters.Kind, step *pb.Step, later []*pb.Step) stepKind {
	carries := func(s *pb.Step, r route) bool { return len(r.filter(s.GetFields())) > 0 }
	switch kind := kindOfAction[step.GetAction()]; {
	case change == adapters.Delete && kind == stepSetGroup:
		return stepTransferName
	case change == adapters.RemoveNode && kind == stepSetCount:
		return stepRestoreCount
	case kind != stepSetPool:
		return kind
	case change == adapters.RemoveNode && len(later) > 0:
		return stepLowerMin
	case change == adapters.RemoveNode:
		return stepRestoreMin
	case carries(step, viaPurchase):
		return stepAnnotateCap
	case carries(step, viaBounds) && slices.ContainsFunc(later, func(s *pb.Step) bool { return carries(s, viaBounds) }):
		return stepWidenBounds
	}
	return stepSetPool
}

func kindOfRun(run *adapters.Run) stepKind { return kindOf(run.Kind, run.Step, run.Later) }

var purposes = map[stepKind]string{
	stepCreate:       "start with no nodes, so that the first ones get every setting",
	stepWidenBounds:  "widen the bounds to hold both the old and the new count",
	stepAnnotateCap:  "note whether the spot price cap is the default one",
	stepTransferName: "pass the group's name on, if a new pool replaces this one",
	stepLowerMin:     "lower the minimum until the node is replaced",
	stepRestoreCount: "restore the count, which launches the replacement",
	stepRestoreMin:   "restore the minimum",
}

// explain gives steps the purposes of their kinds, so that a plan says what Apply will do.
func explain(change adapters.Kind, steps []*pb.Step) {
	for i, step := range steps {
		if purpose, ok := purposes[kindOf(change, step, steps[i+1:])]; ok {
			step.Purpose = purpose
		}
	}
}
