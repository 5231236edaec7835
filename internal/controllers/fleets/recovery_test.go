package fleets_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// backUp copies the database, and returns the function that restores it.
func (r *rig) backUp() (restore func()) {
	r.Stop()
	backup := filepath.Join(r.t.TempDir(), "backup")
	r.must(os.CopyFS(backup, os.DirFS(r.Start.DataDir)))
	r.Restart()
	return func() {
		r.Start.DataDir = backup
		r.Restart()
	}
}

func TestAForgottenMemberIsFoundInAClusterThatTheFleetNoLongerLists(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(inOrder("oke"), target(0)))
		restore := r.backUp()
		r.do(r.update("target,clusters", `{"clusters":["gke-demo"],"target":{"unit":"VCPUS","amount":8}}`))
		restore()
		r.until("the forgotten member to go", time.Minute, func() bool { return len(r.Emulator.Pools()) == 0 })
	})
}

func TestADeleteWaitsForAClusterThatMayHoldForgottenMembers(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(inOrder("gke"), target(0)))
		restore := r.backUp()
		r.do(r.update("target", target(8)))
		r.fault(sim.Fault{Cloud: "gke", Kind: sim.Denied})
		restore()
		op := r.Begin(&pb.DeleteFleetRequest{Name: name})
		r.until("it to say what it waits for", 2*time.Minute, func() bool { return r.condition(pb.Condition_BLOCKED, "gke") != nil })
		r.Emulator.ClearFaults()
		r.must(r.finish(op))
		want(r, "pools left", len(r.Emulator.Pools()), 0)
	})
}

func TestSpotThatCoversTheTargetDoesNotStandInForTheOnDemandPart(t *testing.T) {
	simulate(t, func(r *rig) {
		const shape = `"shape":{"machineTypes":["n2-standard-8"]}`
		r.do(r.create(inOrder("gke"), target(12), `{"template":{`+shape+`,"allocation":{"capacityType":"SPOT"}}}`))
		r.do(r.update("template", `{"template":{`+shape+`,"allocation":{"capacityType":"MIXED","onDemandPercent":25}}}`))
		want(r, "VMs on demand", len(slices.DeleteFunc(r.vms(""), func(n sim.Node) bool { return n.Spot })), 1)
	})
}

func TestNodesThatAForgottenOperationCordonedAreUncordoned(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(inOrder("ess")))
		restore := r.backUp()
		r.fault(sim.Fault{Cloud: "ess", Kind: sim.Busy})
		r.Begin(r.update("target", target(0)))
		r.until("a drain", time.Minute, func() bool { return len(r.Emulator.VMs.Cordoned("ess")) > 0 })
		restore()
		r.until("the nodes to be uncordoned", time.Minute, func() bool { return len(r.Emulator.VMs.Cordoned("ess")) == 0 })
		want(r, "vCPUs", r.vcpus("ess"), 16)
	})
}

func TestCredentialsThatCannotWriteLeaveFewMembersAndNoCost(t *testing.T) {
	simulate(t, func(r *rig) {
		r.pass(2 * poll)
		for _, action := range []string{"CreateNodePool", "DeleteNodePool"} {
			r.fault(sim.Fault{Cloud: "gke", Kind: sim.Denied, Action: action})
		}
		r.Begin(r.create(`{"clusters":["gke-demo"]}`))
		r.pass(time.Minute)
		status := r.status()
		want(r, "members", len(status.GetMembers()), 3)
		want(r, "the cost", amount(status.GetHourlyCost()), 0)
		want(r, "the reason", r.condition(pb.Condition_SHORT, "gke").GetReason(), "CLOUD_AUTH")
		r.Emulator.ClearFaults()
		r.pass(time.Minute)
		r.rests(16)
	})
}
