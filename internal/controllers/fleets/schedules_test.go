package fleets_test

import (
	"math"
	"testing"
	"time"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// byDay has twice the vCPUs from 08:00 to 18:00, and none from 22:00 to midnight.
const byDay = `{"schedules":[{"name":"day","cron":"0 8 * * *","duration":"36000s","amount":32},{"name":"night","cron":"0 22 * * *","duration":"7200s","amount":0}]}`

// downUntil stops the service, and starts it that long after the simulation's first midnight.
func (r *rig) downUntil(d time.Duration) {
	r.Stop()
	time.Sleep(time.Until(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(d)))
	r.Restart()
}

func TestAWindowStandsInForTheTarget(t *testing.T) {
	simulate(t, func(r *rig) {
		r.do(r.create(byDay, inOrder("ess")))
		stored := func() *pb.Fleet {
			fleet, err := r.api().GetFleet(r.t.Context(), &pb.GetFleetRequest{Name: name})
			r.must(err)
			return fleet
		}
		etag := stored().GetEtag()
		r.downUntil(8*time.Hour - 25*time.Second)
		time.Sleep(24 * time.Second)
		want(r, "the window a second before it opens", r.status().GetActiveSchedule(), "")
		time.Sleep(2 * time.Second)
		want(r, "the window a second after", r.status().GetActiveSchedule(), "day")
		r.rests(32)
		want(r, "the etag", stored().GetEtag(), etag)
		want(r, "the target as written", stored().GetTarget().GetAmount(), 16)

		r.Emulator.ClearCalls()
		r.do(&pb.UpdateFleetRequest{Fleet: r.spec(spotVCPUs, byDay, inOrder("ess"))})
		r.do(r.update("target.amount", `{"target":{"amount":8}}`))
		want(r, "writes inside the window", len(r.On(r.t, "ess").Writes()), 0)

		for _, later := range []struct {
			hours, vcpus int
			window       string
		}{{3*24 + 23, 0, "night"}, {5*24 + 3, 8, ""}} {
			r.downUntil(time.Duration(later.hours) * time.Hour)
			r.until("the amount", time.Minute, func() bool { return r.vcpus("") == later.vcpus })
			want(r, "the window", r.status().GetActiveSchedule(), later.window)
		}
	})
}

func TestAFleetsWindowsArePlannedAndChecked(t *testing.T) {
	simulate(t, func(r *rig) {
		p, err := r.api().PlanFleet(r.t.Context(), &pb.PlanFleetRequest{Fleet: r.spec(spotVCPUs, byDay, inOrder("gke"))})
		r.must(err)
		hourly, next := p.GetHourlyCost().GetAfter(), p.GetForecast().GetWindows()
		want(r, "the amount now", p.GetAmount(), 16)
		want(r, "the first window's amount", next[0].GetAmount(), 32)
		want(r, "the second window", next[1].GetSchedule(), "night")
		// The 730 hours have 302 by day and 60 by night.
		want(r, "the month in hours of 16 vCPUs", math.Round(plan.Approximate(p.GetForecast().GetMonthlyCost())/plan.Approximate(hourly)), 730+302-60)

		limited := r.create(byDay, inOrder("gke"))
		limited.Fleet.MaxHourlyCost = hourly
		r.Refused(limited, problem.CostLimit, "schedules[0].amount", "day")
		r.Refused(r.create(`{"schedules":[{"name":"a","cron":"often","duration":"60s","amount":1}]}`), problem.InvalidSpec, "schedules[0].cron")
		r.Refused(r.create(`{"schedules":[{"name":"a","cron":"@daily","duration":"60s"}]}`), problem.InvalidSpec, "schedules[0].amount")
		r.Refused(r.create(`{"template":{"shape":{"vcpus":4},"schedules":[{"name":"a"}]}}`), problem.InvalidSpec, "template.schedules")
	})
}

func TestAFleetsScheduledShrinkNeedsConsentUpFront(t *testing.T) {
	simulate(t, func(r *rig) {
		draining := r.create(byDay, inOrder("gke", "oke"))
		draining.ValidateOnly = true
		r.Begin(draining)
		r.Refused(r.create(byDay, inOrder("gke", "tke")), problem.DisruptionNotAllowed, "clusters/tke-demo")
		consenting := r.create(byDay, inOrder("tke"))
		consenting.AllowDisruption = true
		r.do(consenting)
		r.Refused(r.update("template.labels", `{"template":{"labels":{"team":"ml"}}}`), problem.DisruptionNotAllowed, "schedules")
		r.downUntil(23 * time.Hour)
		r.until("the night", time.Minute, func() bool { return r.vcpus("") == 0 })
	}, func(c *configpb.Config) {
		for _, cluster := range c.GetClusters() {
			cluster.Kubeconfig = nil
		}
	})
}
