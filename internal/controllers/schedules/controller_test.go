package schedules_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/controllers/schedules"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func TestMain(m *testing.M) { adaptertest.Main(m) }

// A simulation's clock starts at midnight UTC on 1 January 2000.
const (
	base = `{"shape":{"vcpus":4,"memoryGib":16},"size":{"desired":2}}`
	four = `{"desired":4}`
)

// day is a schedule from 08:00 to 18:00 with a size.
func day(size string) string {
	return `{"schedules":[{"name":"day","cron":"0 8 * * *","duration":"36000s","size":` + size + `}]}`
}

type rig struct{ *adaptertest.Harness }

var drains = adaptertest.Options{Kubernetes: true}

func simulate(t *testing.T, provider string, options adaptertest.Options, test func(rig)) {
	t.Helper()
	adaptertest.Simulate(t, func(t *testing.T) { test(rig{adaptertest.Start(t, provider, options)}) })
}

func onEach(t *testing.T, providers []string, options adaptertest.Options, test func(rig)) {
	t.Helper()
	t.Parallel()
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) { simulate(t, provider, options, test) })
	}
}

// downUntil stops the service, and starts it at a time in UTC, given as month-day and time.
func (r rig) downUntil(when string) {
	r.T.Helper()
	at, err := time.Parse(time.DateTime, "2000-"+when)
	if err != nil || at.Before(time.Now()) {
		r.T.Fatalf("cannot go to %s from %v: %v", when, time.Now(), err)
	}
	r.Stop()
	time.Sleep(time.Until(at))
	r.Restart()
}

// reaches waits until pool a has settled in a window with that many VMs.
func (r rig) reaches(window string, vms int) *pb.NodePool {
	r.T.Helper()
	r.Eventually(fmt.Sprintf("%d VMs in the window %q", vms, window), func() bool {
		s := r.Get("a").GetStatus()
		return s.GetActiveSchedule() == window && s.GetOperation() == "" && len(r.VMs("a")) == vms && r.blocked() == nil
	})
	return r.Settled("a")
}

func (r rig) blocked() *pb.Condition {
	for _, c := range r.Get("a").GetStatus().GetConditions() {
		if c.GetType() == pb.Condition_SCHEDULE_BLOCKED {
			return c
		}
	}
	return nil
}

func (r rig) isBlockedBy(reason problem.Reason) {
	r.T.Helper()
	r.Eventually("a condition with "+string(reason), func() bool { return r.blocked().GetReason() == string(reason) })
}

// tries returns the operations that the controller has started, the oldest first.
func (r rig) tries() (tries []*pb.OperationMetadata) {
	r.T.Helper()
	page, err := r.Operations.ListOperations(r.T.Context(), &longrunningpb.ListOperationsRequest{})
	if err != nil {
		r.T.Fatal(err)
	}
	for _, op := range slices.Backward(page.GetOperations()) {
		if m := r.Metadata(op); m.GetCaller() == "schedules" {
			tries = append(tries, m)
		}
	}
	return tries
}

func (r rig) want(what string, got, want any) {
	r.T.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.T.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (r rig) createConsenting(spec ...string) {
	r.T.Helper()
	req := r.CreateRequest("a", spec...)
	req.AllowDisruption = true
	r.Do(req)
}

// holdDrains puts a pod that cannot be evicted on each VM, until the result is called.
func (r rig) holdDrains() (release func()) {
	for i, vm := range r.VMs("a") {
		r.want("adding a pod", r.Emulator.VMs.AddPod(sim.Pod{Cloud: r.Provider, VM: vm.ID, Name: fmt.Sprint("web-", i), Labels: map[string]string{"app": "web"}}), nil)
	}
	r.want("adding a budget", r.Emulator.VMs.AddBudget(sim.Budget{Cloud: r.Provider, Name: "web"}), nil)
	return func() {
		r.want("lifting the budget", r.Emulator.VMs.LiftBudget(sim.ClusterRef{Cloud: r.Provider}, "default", "web"), nil)
	}
}

func TestAWindowStandsInForTheSpec(t *testing.T) {
	onEach(t, configpb.ProviderNames(), drains, func(r rig) {
		written := r.Create("a", base, day(four))
		unchanged := func(pool *pb.NodePool) {
			r.T.Helper()
			if pool.GetEtag() != written.GetEtag() || !proto.Equal(pool.GetUpdateTime(), written.GetUpdateTime()) || !proto.Equal(plan.SpecOf(pool), r.Spec(base, day(four))) {
				r.T.Errorf("the spec did not stay as written: %v", pool)
			}
		}
		r.downUntil("01-01 07:59:55")
		unchanged(r.reaches("day", 4))
		r.want("when the window opened", r.tries()[0].GetCreateTime().AsTime().Format(time.TimeOnly), "08:00:00")

		r.Apply("a", r.UpdateRequest("a", "*", base, day(four)))
		r.want("writes of the same manifest", r.WriteActions(), []string{})

		r.downUntil("01-01 17:59:55")
		unchanged(r.reaches("", 2))
		r.want("operations", len(r.tries()), 2)
		trail, err := r.API.ListAuditEntries(r.T.Context(), &pb.ListAuditEntriesRequest{})
		r.want("reading the audit trail", err, nil)
		entries := slices.DeleteFunc(trail.GetAuditEntries(), func(e *pb.AuditEntry) bool { return e.GetCaller() != "schedules" || e.GetNewSpec() == nil })
		r.want("audit entries", len(entries), 2)
		for _, e := range entries {
			unchanged(e.GetOldSpec())
			unchanged(e.GetNewSpec())
		}
	})
}

func TestDowntimeMissesNothingAndReplaysNothing(t *testing.T) {
	simulate(t, "ess", drains, func(r rig) {
		r.Create("a", base, day(four))
		r.downUntil("01-05 03:00:00")
		time.Sleep(5 * time.Second)
		r.want("operations for windows that have passed", len(r.tries()), 0)
		r.downUntil("01-06 13:00:00")
		r.reaches("day", 4)
		r.downUntil("01-09 23:00:00")
		r.reaches("", 2)
	})
}

func TestAStartThatIsSkippedOrComesTwice(t *testing.T) {
	simulate(t, "ess", drains, func(r rig) {
		// In 2000, Berlin's clocks changed at 01:00 UTC on 26 March and 29 October.
		r.Create("a", base, `{"schedules":[{"name":"batch","cron":"30 2 * * *","duration":"1200s","timeZone":"Europe/Berlin","size":{"desired":3}}]}`)
		for _, edge := range []struct {
			before, window string
			vms            int
		}{{"03-26 00:59:57", "batch", 3}, {"03-26 01:19:57", "", 2}, {"10-29 00:29:57", "batch", 3}, {"10-29 00:49:57", "", 2}} {
			r.downUntil(edge.before)
			r.reaches(edge.window, edge.vms)
		}
		r.downUntil("10-29 01:29:57")
		time.Sleep(10 * time.Second)
		var times []string
		for _, try := range r.tries() {
			times = append(times, try.GetCreateTime().AsTime().Format(time.TimeOnly))
		}
		r.want("the edges", times, "[01:00:00 01:20:00 00:30:00 00:50:00]")
	})
}

func TestSeveralControllersActOnce(t *testing.T) {
	simulate(t, "tke", drains, func(r rig) {
		r.Create("a", base, day(four))
		r.downUntil("01-01 07:59:58")
		ctx, stop := context.WithCancel(r.T.Context())
		var others sync.WaitGroup
		defer others.Wait()
		defer stop()
		for range 3 {
			others.Go(func() { r.controller().Run(ctx) })
		}
		opened := r.reaches("day", 4)
		r.want("operations", len(r.tries()), 1)

		record := r.Daemon.Service.Inventory.Record(opened.GetName())
		due, _, _ := pools.ScheduleDue(record, time.Date(2000, 1, 1, 7, 59, 0, 0, time.UTC))
		r.want("a replica whose clock is behind closes the window again", due, false)
	})
}

func (r rig) controller() *schedules.Controller {
	s := r.Daemon.Service
	return &schedules.Controller{Store: s.Store, Inventory: s.Inventory, Engine: s.Engine, Pools: s.Pools, Clusters: s.Clusters, Log: zap.NewNop()}
}

func TestAtRestNothingIsCalledOrWritten(t *testing.T) {
	simulate(t, "ess", drains, func(r rig) {
		r.Create("a", base, day(four))
		r.Create("plain", base)
		before, _ := r.Daemon.Service.Store.Revision(r.T.Context())
		r.Emulator.ClearCalls()
		time.Sleep(150 * time.Second)
		after, _ := r.Daemon.Service.Store.Revision(r.T.Context())
		r.want("cloud calls", len(r.Emulator.Calls()), 0)
		r.want("the store's revision", after, before)
		watched, _ := r.Daemon.Service.Inventory.Scheduled()
		r.want("pools that the controller looks at", len(watched), 1)
	})
}

func TestChangesInsideAWindow(t *testing.T) {
	simulate(t, "tke", drains, func(r rig) {
		r.downUntil("01-01 09:00:00")
		r.Create("a", base, day(four))
		r.want("VMs of a pool made in a window", len(r.VMs("a")), 4)

		r.Refused(&pb.ResizeNodePoolRequest{Name: r.Name("a"), Desired: new(int32(5))}, problem.ScheduleActive, "day")
		r.Refused(&pb.DeleteNodeRequest{Name: r.Name("a"), Node: r.Nodes("a")[0].GetName()}, problem.ScheduleActive, "day")

		r.want("the spec's count", r.Update("a", "size.desired", `{"size":{"desired":1}}`).GetSize().GetDesired(), 1)
		r.want("writes of a count that is not in force", r.WriteActions(), []string{})
		r.Update("a", "labels", `{"labels":{"team":"ml"}}`)
		r.reaches("day", 4)

		replace := r.UpdateRequest("a", "shape", `{"shape":{"vcpus":8,"memoryGib":32}}`)
		replace.AllowReplace = true
		r.Do(replace)
		r.want("the spec's count after a replacement", r.reaches("day", 4).GetSize().GetDesired(), 1)

		r.Update("a", "schedules", day(`{"desired":3}`))
		r.reaches("day", 3)
		r.Update("a", "schedules", `{}`)
		r.reaches("", 1)
		r.want("operations of the controller", len(r.tries()), 0)
	})
}

func TestAnEdgeWritesOnlyTheSize(t *testing.T) {
	simulate(t, "tke", drains, func(r rig) {
		r.Create("a", base, day(four))
		r.Fault(sim.Fault{Kind: sim.Denied, Action: "ModifyClusterNodePool", Count: 1})
		if r.Try(r.UpdateRequest("a", "labels", `{"labels":{"team":"ml"}}`)) == nil {
			r.T.Fatal("the update was to fail")
		}
		r.downUntil("01-01 09:00:00")
		r.Eventually("the window", func() bool { return len(r.VMs("a")) == 4 && r.Get("a").GetStatus().GetOperation() == "" })
		r.want("the cloud's labels", r.Live("a").GetLabels(), map[string]string{})
	})
}

func TestAnAutoscalerKeepsTheCountWithinAWindowsLimits(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{{"tke", "AUTOSCALED"}, {"gke", "AUTOSCALED"}, {"ess", "EXTERNAL"}, {"oke", "EXTERNAL"}} {
		t.Run(c[0], func(t *testing.T) {
			simulate(t, c[0], drains, func(r rig) {
				size := `{"size":{"min":1,"max":4,"mode":"` + c[1] + `"}}`
				r.Refused(r.CreateRequest("a", base, size, day(four)), problem.InvalidSpec, "schedules[0].size.desired", "size.mode")
				written := r.Create("a", base, size, day(`{"min":3,"max":6}`))
				r.downUntil("01-01 09:00:00")
				r.reaches("day", 3)
				r.downUntil("01-01 19:00:00")
				r.reaches("", 3)
				r.downUntil("01-02 09:00:00")
				r.reaches("day", 3)
				r.want("the etag after a resize in a window", r.Resize("a", 6).GetEtag(), written.GetEtag())
				r.Refused(&pb.ResizeNodePoolRequest{Name: r.Name("a"), Desired: new(int32(2))}, problem.InvalidSpec, "minimum, 3")
				r.downUntil("01-02 19:00:00")
				r.reaches("", 4)
			})
		})
	}
}

func TestAShrinkThatNobodyCanDrainNeedsConsentUpFront(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		provider, spec string
		needed         bool
	}{
		"tke": {"tke", `{}`, true}, "ess": {"ess", `{}`, true}, "oke": {"oke", `{}`, false},
		"oke, forced":       {"oke", `{"oke":{"eviction":{"forceDelete":true}}}`, true},
		"gke, even zones":   {"gke", `{"size":{"desired":3}}`, false},
		"gke, uneven zones": {"gke", `{}`, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, c.provider, adaptertest.Options{}, func(r rig) {
				spec := []string{base, c.spec, day(four)}
				r.want("the plan needs consent", r.Plan("a", spec...).GetNeedsAllowDisruption(), c.needed)
				if c.needed {
					r.Refused(r.CreateRequest("a", spec...), problem.DisruptionNotAllowed, "when a window closes")
					r.createConsenting(spec...)
					r.Do(r.UpdateRequest("a", "*", spec...))
					r.Refused(r.UpdateRequest("a", "schedules", day(`{"desired":1}`)), problem.DisruptionNotAllowed, "in the window day")
				} else {
					r.Create("a", spec...)
				}
				r.downUntil("01-01 09:00:00")
				r.reaches("day", 4)
				r.downUntil("01-01 19:00:00")
				r.reaches("", int(r.Spec(spec...).GetSize().GetDesired()))
			})
		})
	}
}

func TestAShrinkWithoutConsentWaitsForIt(t *testing.T) {
	simulate(t, "ess", drains, func(r rig) {
		// Consent that was not needed is not kept.
		r.createConsenting(base, day(`{"desired":1}`))
		r.Start.Config.GetClusters()[0].Kubeconfig = nil
		r.downUntil("01-01 09:00:00")
		r.isBlockedBy(problem.DisruptionNotAllowed)
		r.want("VMs", len(r.VMs("a")), 2)
		again := r.UpdateRequest("a", "*", base, day(`{"desired":1}`))
		r.Refused(again, problem.DisruptionNotAllowed, "in the window day")
		again.AllowDisruption = true
		r.Do(again)
		r.reaches("day", 1)
	})
}

func TestConsentCanBeGivenForAShrinkThatSomeoneElseCalledFor(t *testing.T) {
	simulate(t, "ess", adaptertest.Options{}, func(r rig) {
		spec := []string{base, day(`{"desired":2}`)}
		r.Create("a", spec...)
		r.want("the resize", r.Outside().Resize(r.CloudPool("a").ID, 3), nil)
		r.Eventually("their node", func() bool { return len(r.VMs("a")) == 3 })
		r.downUntil("01-01 09:00:00")
		r.isBlockedBy(problem.DisruptionNotAllowed)
		again := r.UpdateRequest("a", "*", spec...)
		again.AllowDisruption = true
		r.Do(again)
		r.reaches("day", 2)
	})
}

func TestAWindowThatFailsIsShownAndTriedAgain(t *testing.T) {
	simulate(t, "ess", drains, func(r rig) {
		r.Create("a", base, day(four))
		r.Fault(sim.Fault{Kind: sim.StockOut})
		r.downUntil("01-01 09:00:00")
		r.isBlockedBy(problem.StockOut)
		r.want("the state", r.Get("a").GetStatus().GetState(), pb.NodePoolStatus_DEGRADED)
		time.Sleep(time.Minute)
		r.Eventually("the second try", func() bool { return len(r.tries()) == 2 && r.tries()[1].GetEndTime() != nil })
		r.Emulator.ClearFaults()
		r.Restart()
		time.Sleep(2 * time.Minute)
		r.reaches("day", 4)
		var pauses []time.Duration
		for tries := r.tries(); len(tries) > 1; tries = tries[1:] {
			pauses = append(pauses, tries[1].GetCreateTime().AsTime().Sub(tries[0].GetEndTime().AsTime()).Round(10*time.Second))
		}
		r.want("the pauses", pauses, "[1m0s 2m0s]")
	})
}

func TestAnEdgeWaitsForARoll(t *testing.T) {
	simulate(t, "ess", drains, func(r rig) {
		r.Create("a", base, day(four))
		r.Update("a", "labels", `{"labels":{"team":"ml"}}`)
		release := r.holdDrains()
		r.downUntil("01-01 07:59:50")
		roll := r.Begin(&pb.RollNodePoolRequest{Name: r.Name("a")})
		r.Soon("the edge", func() bool { return r.blocked() != nil })
		r.Eventually("a drain", func() bool { return r.Emulator.VMs.Refusals() > 0 })
		r.want("the reason", r.blocked().GetReason(), problem.OperationInProgress)
		release()
		r.want("the roll", r.Finish(roll), nil)
		r.want("outdated nodes", r.reaches("day", 4).GetStatus().GetOutdatedNodes(), 0)
	})
}

func TestAShrinkThatIsStuckYieldsToTheNextEdge(t *testing.T) {
	simulate(t, "ess", drains, func(r rig) {
		r.Create("a", base, `{"schedules":[{"name":"dip","cron":"0 8 * * *","duration":"20s","size":{"desired":1}},
			{"name":"day","cron":"0 8 * * *","duration":"3600s","size":{"desired":4}}]}`)
		r.holdDrains()
		r.downUntil("01-01 08:00:00")
		r.reaches("day", 4)
		r.want("VMs that ended", len(r.Emulator.VMs.Ends()), 0)
		r.want("the shrink was cancelled", r.tries()[0].GetCancelRequested(), true)
	})
}

func TestGuardrailsKeepRoomForAWindowAndBindIt(t *testing.T) {
	options := adaptertest.Options{Kubernetes: true, Config: func(c *configpb.Config) {
		c.GetClusters()[0].Guardrails = &configpb.Guardrails{MaxNodes: new(int32(5))}
	}}
	simulate(t, "ess", options, func(r rig) {
		r.Refused(r.CreateRequest("a", base, day(`{"desired":6}`)), problem.Guardrail, "6 nodes")
		r.Create("a", base, day(four))
		r.Refused(r.CreateRequest("b", base), problem.Guardrail, "other pools count for 4")
		r.Start.Config.GetClusters()[0].Guardrails.MaxNodes = new(int32(3))
		r.downUntil("01-01 09:00:00")
		r.isBlockedBy(problem.Guardrail)
		r.Do(r.UpdateRequest("a", "labels", `{"labels":{"team":"ml"}}`))
		r.want("VMs", len(r.VMs("a")), 2)
		r.downUntil("01-01 19:00:00")
		r.reaches("", 2)
	})
}

func TestWindowsThatCannotWorkAreRefused(t *testing.T) {
	simulate(t, "", drains, func(r rig) {
		refused := func(provider string, spec []string, mentions ...string) {
			h := r.On(r.T, provider)
			h.Refused(h.CreateRequest("a", append([]string{base}, spec...)...), problem.InvalidSpec, mentions...)
		}
		refused("oke", []string{strings.Replace(day(four), "0 8", "0 25", 1)}, "schedules[0].cron", "0 25")
		refused("oke", []string{strings.Replace(day(four), `"cron"`, `"timeZone":"Mars/Olympus","cron"`, 1)}, "schedules[0].timeZone", "Mars/Olympus")
		refused("oke", []string{day(`{}`)}, "schedules[0].size")
		refused("oke", []string{day(`{"desired":-1}`)}, "schedules[0].size.desired")
		refused("oke", []string{`{"size":{"desired":2,"max":3}}`, day(four)}, "schedules[0].size", "day", "maximum, 3")
		for _, provider := range []string{"tke", "ess", "gke"} {
			refused(provider, []string{day(`{"desired":90000}`)}, "schedules[0].size", "day")
		}
		refused("gke", []string{`{"size":{"mode":"AUTOSCALED"},"gke":{"perZoneLimits":{"max":2}}}`, day(`{"min":1}`)}, "schedules[0].size", "perZoneLimits")
	})
}

func TestAPlanShowsTheWindowsAndTheMonth(t *testing.T) {
	simulate(t, "tke", drains, func(r rig) {
		r.want("the forecast with no schedules", r.Plan("a", base).GetForecast() == nil, true)
		r.downUntil("01-01 01:00:00")
		p := r.Plan("a", base, day(four))
		next := p.GetForecast().GetWindows()[1]
		r.want("the second window", []any{next.GetSchedule(), next.GetStartTime().AsTime().Format(time.Stamp), next.GetEndTime().AsTime().Hour(), next.GetAmount()}, "[day Jan  2 08:00:00 18 4]")
		// The 730 hours end at 11:00 on the 31st, so 303 of them have twice the nodes.
		hours := func(cost *pb.Money) float64 {
			return math.Round(plan.Approximate(cost) / plan.Approximate(p.GetHourlyCost().GetAfter()))
		}
		r.want("the month in hours of two nodes", hours(p.GetForecast().GetMonthlyCost()), 730+303)
		r.want("the same with no schedules", hours(p.GetForecast().GetUnscheduledMonthlyCost()), 730)
	})
}
