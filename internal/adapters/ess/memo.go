package ess

import (
	"time"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

const (
	// doubtPolls is how long a write that got no answer is given to show. Most writes
	// take no client token.
	doubtPolls = 6
	// showWithin is how long a write may take to show in reads. Terraform's
	// provider gives enabling, the slowest, as long.
	showWithin = 2 * time.Minute
)

var patience = &adapters.Patience{Cloud: "ESS", Within: showWithin, Doubt: func(*adapters.Error) (int, bool) { return doubtPolls, true }}

const (
	// configurationMemo holds the ID of the configuration that the change made, and
	// sourceMemo a digest of the launch settings that it is a copy of.
	configurationMemo adapters.Memo[string] = "configuration"
	sourceMemo        adapters.Memo[string] = "source"
	// deletedMemo holds, for a step, the ID of the configuration that it deletes.
	deletedMemo adapters.Memo[string] = "collected"
	// failureMemo holds why a create or a removal is being undone.
	failureMemo adapters.Memo[adapters.Error] = "failure"
	// enablingMemo holds since when the group has been waiting to be Active.
	enablingMemo adapters.Memo[time.Time] = "enabling"
	// targetMemo holds the count before a resize. oldActivitiesMemo holds the activity that
	// had failed before it, and any retry of that which was running.
	targetMemo        adapters.Memo[int32]    = "target"
	oldActivitiesMemo adapters.Memo[[]string] = "oldActivities"
	// removalMemo holds the ID of the activity that removes a node.
	removalMemo adapters.Memo[string] = "removal"
	// minMemo holds the minimum that was lowered for a removal.
	minMemo adapters.Memo[loweredMin] = "min"
)

type loweredMin struct{ Was, Lowered int32 }
