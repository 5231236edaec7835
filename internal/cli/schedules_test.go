package cli

import "testing"

func TestSchedulesShowInPlanApplyAndDescribe(t *testing.T) {
	r := start(t, "ess")
	// The second schedule is always open, and the first all but never.
	piped := r.piping(r.manifest("a", `size: {desired: 1}
schedules:
  - {name: leap, cron: 0 0 29 2 *, duration: 1s, size: {desired: 2}}
  - {name: always, cron: 0 0 * * *, duration: 24h, timeZone: UTC, size: {desired: 2}}`))
	piped.ok("plan -f -", "nodes       2\n", "cost/month", "without the schedules", "always: 2 nodes from", "00:00 UTC")
	piped.refused("apply -f - --yes", "--allow-disruption")
	piped.ok("apply -f - --yes --allow-disruption", "always: 2 nodes from")
	r.wantVMs("a", 2)
	piped.ok("apply -f - --yes", "No changes.")
	r.ok("describe ess-demo/a", "schedule    always", "always: 2 nodes from", "desired: 1")
	r.piping(r.manifest("a", "size: {desired: 1}\nschedules: [{name: a, cron: daily, duration: 1h, size: {min: 1}}]")).refused("plan -f -", "schedules[0].cron")
}

func TestSchedulesShowForAFleet(t *testing.T) {
	r := start(t, "gke")
	piped := r.piping(`name: fleets/batch
template: {shape: {vcpus: 4, memoryGib: 16}}
target: {unit: NODES, amount: 1}
schedules: [{name: always, cron: 0 0 * * *, duration: 24h, amount: 2}]`)
	piped.ok("apply -f - --yes", "cost/month", "always: 2 nodes from")
	r.ok("fleets describe batch", "2/2 nodes", "schedule    always", "always: 2 nodes from")
}
