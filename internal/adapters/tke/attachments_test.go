package tke_test

import (
	"slices"
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/emulator/tkeemu"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const otherType = `{"shape":{"machineTypes":["SA2.LARGE16"]}}`

var attachmentReads = map[tkeemu.AttachmentKind]string{
	tkeemu.ScalingPolicy:   "DescribeScalingPolicies",
	tkeemu.ScheduledAction: "DescribeScheduledActions",
	tkeemu.LifecycleHook:   "DescribeLifecycleHooks",
	tkeemu.Notification:    "DescribeNotificationConfigurations",
}

// attach gives a pool's group a resource, and returns how a plan should name it.
func attach(h *adaptertest.Harness, pool string, kind tkeemu.AttachmentKind) string {
	h.T.Helper()
	cloud, ok := h.Emulator.Clouds["tke"].(*tkeemu.Cloud)
	if !ok {
		h.T.Fatal("the cloud is not TKE's emulator")
	}
	id, err := cloud.Attach(h.CloudPool(pool).ID, kind, "nightly")
	if err != nil {
		h.T.Fatal(err)
	}
	if kind == tkeemu.Notification {
		return string(kind) + " " + id
	}
	return string(kind) + " " + id + " (nightly)"
}

func replacement(h *adaptertest.Harness) *pb.UpdateNodePoolRequest {
	req := h.UpdateRequest("p", "", otherType)
	req.AllowReplace, req.AllowDisruption = true, true
	return req
}

func TestNoAttachmentsNeedNoConsent(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Create("p", plain)
		h.Create("other", plain)
		for kind := range attachmentReads {
			attach(h, "other", kind)
		}
		equal(h, "what is lost", h.Do(replacement(h)).GetLostSettings(), nil)
		equal(h, "the new type", h.VMs("p")[0].MachineType, "SA2.LARGE16")
	})
}

func TestAttachmentsNeedConsent(t *testing.T) {
	for kind, action := range attachmentReads {
		t.Run(string(kind), func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) {
				h := start(t)
				h.Create("p", plain)
				name, req := attach(h, "p", kind), replacement(h)
				equal(h, "what the plan loses", h.Plan("p", plain, otherType).GetLostSettings(), []string{name})
				h.Refused(req, problem.SettingsWouldBeLost, name)

				h.Fault(sim.Fault{Kind: sim.Empty, Action: action, Count: 1})
				h.Refused(req, problem.SettingsWouldBeLost, name)

				req.AllowSettingsLoss = true
				equal(h, "what the operation loses", h.Do(req).GetLostSettings(), []string{name})
				equal(h, "the new type", h.VMs("p")[0].MachineType, "SA2.LARGE16")
				equal(h, "what the successor would lose", h.Plan("p", plain).GetLostSettings(), nil)
			})
		})
	}
}

func TestAnAttachmentMadeAfterThePlanStopsTheReplacement(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Create("p", plain)
		vms, op := h.VMs("p"), h.Begin(replacement(h))
		name := attach(h, "p", tkeemu.ScheduledAction)
		h.WantError(h.Finish(op), problem.PlanOutdated, name)
		equal(h, "VMs", h.VMs("p"), vms)
	})
}

func TestAttachmentsBeyondOnePage(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		h := start(t)
		h.Create("p", plain)
		var want []string
		for range 101 {
			want = append(want, attach(h, "p", tkeemu.ScheduledAction))
		}
		slices.Sort(want)
		equal(h, "what is lost", h.Plan("p", plain, otherType).GetLostSettings(), want)
	})
}

func TestUnreadAttachmentsStopOnlyAReplacement(t *testing.T) {
	for _, action := range attachmentReads {
		for fault, reason := range map[sim.Kind]problem.Reason{sim.Denied: problem.CloudAuth, sim.Error: problem.CloudUnavailable} {
			t.Run(action+" "+string(fault), func(t *testing.T) {
				adaptertest.Simulate(t, func(t *testing.T) {
					h := start(t)
					h.Fault(sim.Fault{Kind: fault, Action: action})
					h.Create("p", plain)
					h.Update("p", "", `{"labels":{"team":"ml"}}`)
					equal(h, "an update in place reads them", slices.ContainsFunc(h.Emulator.Calls(), func(c sim.Call) bool { return c.Action == action }), false)
					h.Refused(replacement(h), reason)
				})
			})
		}
	}
}
