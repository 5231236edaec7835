package gke_test

import (
	"strings"
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func TestAStoppedBlueGreenUpgradeSaysHowToFinishIt(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := adaptertest.Start(t, "gke", adaptertest.Options{})
		h.Create("web", `{"shape":{"vcpus":4,"memoryGib":16},"size":{"desired":2},"gke":{"blueGreen":{}}}`)
		h.Fault(sim.Fault{Kind: sim.StockOut})
		update := h.UpdateRequest("web", "bootDisk", `{"bootDisk":{"sizeGib":150}}`)
		update.AllowDisruption = true
		h.WantError(h.Finish(h.Begin(update)), problem.StockOut)
		h.Emulator.ClearFaults()
		h.Emulator.Advance(100 * adaptertest.Delay)
		h.Do(update)

		status := h.Refresh("web").GetStatus()
		if conditions := status.GetConditions(); status.GetState() != pb.NodePoolStatus_DEGRADED || !strings.Contains(conditions[len(conditions)-1].GetMessage(), "roll the pool") {
			t.Fatalf("with %d VMs: %v", len(h.VMs("web")), status)
		}
		h.Do(&pb.RollNodePoolRequest{Name: h.Name("web"), AllowDisruption: true})
		if status = h.Refresh("web").GetStatus(); status.GetState() != pb.NodePoolStatus_READY || len(h.VMs("web")) != 2 {
			t.Errorf("after the roll, with %d VMs: %v", len(h.VMs("web")), status)
		}
	})
}
