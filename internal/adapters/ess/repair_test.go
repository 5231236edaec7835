package ess_test

import (
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

// No change replaces an ESS group, so the only copy is that of a group which vanished.
// Someone had raised its MaxSize, and the stored settings have their value.
func TestRepairDoesNotCopyADriftedMaximum(t *testing.T) {
	for _, failsAt := range []string{"", "CreateScalingConfiguration", "EnableScalingGroup"} {
		t.Run("first try fails at "+failsAt, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				g := ours(start(t), `{"size":{"desired":3,"max":4}}`)
				ok(t, g.cloud.Resize(g.id, 6))
				ok(t, g.Sync())
				if got := g.Live("a").GetSize().GetMax(); got != 6 {
					t.Fatalf("MaxSize is %d before the repair, want 6", got)
				}
				ok(t, g.cloud.Remove(g.id))
				g.Eventually("the pool to be missed", func() bool { return g.Refresh("a").GetStatus().GetState() == pb.NodePoolStatus_MISSING })

				repair := g.UpdateRequest("a", "deletionProtection", `{}`)
				repair.RepairDrift, repair.AllowSettingsLoss = true, true
				if failsAt != "" {
					stopAt(g.Harness, failsAt, repair)
				}
				g.Do(repair)
				g.Settled("a")
				if size := g.Live("a").GetSize(); size.GetMax() != 4 || size.GetDesired() != 3 {
					t.Errorf("the size is %v, want 3 nodes and a maximum of 4", size)
				}
			})
		})
	}
}
