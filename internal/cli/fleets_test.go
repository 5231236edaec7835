package cli

import (
	"strings"
	"testing"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

func TestFleets(t *testing.T) {
	r := start(t, "", adaptertest.Options{Kubernetes: true, Config: func(c *configpb.Config) { c.ExchangeRates = map[string]float64{"USD": 1, "CNY": 0.14} }})
	const file = " -f ../../examples/fleet.yaml"
	r.begin("plan --detailed-exitcode"+file).exits(exitChanges, "fleets/batch: create", "for a target of 200", "new pool", " vCPUs), SPOT", "why not", "Cost: +")
	r.ok("apply --yes"+file, "created")
	r.ok("plan --detailed-exitcode"+file, "No changes.")
	r.ok("fleets", "batch", "READY", "/200 vCPUs")
	r.ok("fleets describe batch", "Members", "SPOT", "minSavingPercent: 15", "Operations")
	export := r.ok("fleets list -o yaml")
	r.piping(r.ok("fleets describe fleets/batch -o manifest")).ok("apply -f -", "No changes.")
	// The fleet's manifest stands for its members.
	if members := r.ok("list -o manifest"); strings.Contains(members, "batch-") {
		t.Errorf("an export has members:\n%s", members)
	}
	member := strings.Fields(strings.Split(r.ok("list", "in fleets/batch"), "\n")[1])[0]
	r.refused("resize --yes "+member+" 1", "MANAGED_BY_FLEET")

	r.refused("fleets resize batch 40", "removed", "pass --yes")
	r.refused("fleets resize batch +8", "not an amount")
	r.ok("fleets resize batch 40 --yes", "resize to 40 vCPUs", "updated")
	r.piping(export).refused("apply --yes -f -", "has changed since this was exported")
	r.piping("name: fleets/b\ntemplate:\n  shape: {vcpus: 4}\n  size: {desired: 1}\ntarget: {unit: NODES, amount: 1}\n").refused("plan -f -", "stdin:4: template.size: leave it out")
	r.piping("name: batch\ntemplate: {}\n").refused("plan -f -", "stdin:1: name: ", "fleets/FLEET")
	r.refused("compare"+file, "compare takes a pool")

	r.ok("fleets delete batch --yes", "deleted")
	if pools := r.Emulator.Pools(); len(pools) > 0 {
		t.Errorf("the clouds still have %v", pools)
	}
}
