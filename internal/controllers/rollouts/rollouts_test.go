package rollouts_test

import (
	"path"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const (
	succeeded = pb.RolloutStatus_SUCCEEDED
	stopped   = pb.RolloutStatus_STOPPED
	rolling   = pb.RolloutStatus_Pool_ROLLING
	rolled    = pb.RolloutStatus_Pool_ROLLED
)

func TestACanaryComesFirstAndThenWavesAcrossRestarts(t *testing.T) {
	simulate(t, func(r *rig) {
		all := []string{"ess/a", "ess/b", "ess/c", "oke/a", "tke/a"}
		r.behind(all...)
		req, want := r.request(`{"maxConcurrent":2}`), []string{"canary ess/a", "ess/b oke/a", "ess/c tke/a"}

		req.ValidateOnly = true
		r.Emulator.ClearCalls()
		equal(r, "the waves planned", waves(r.start(req)), want)
		r.pass(5 * poll)
		equal(r, "writes of a dry run", len(r.On(r.t, "ess").Writes()), 0)

		req.ValidateOnly, req.RequestId = false, "once"
		r.start(req)
		first := r.name
		for _, pool := range []string{"ess/a", "oke/a"} {
			r.reaches(pool, rolling)
			r.Restart()
		}
		equal(r, "rolled while the second wave runs", r.rolled("ess/a", "ess/c", "tke/a"), []string{"ess/a"})
		r.start(req)
		equal(r, "the rollout of a repeated request", r.name, first)

		end := r.ends(succeeded)
		equal(r, "the waves run", waves(end), want)
		equal(r, "rolled", r.rolled(all...), all)
		equal(r, "VMs ended", len(r.Emulator.Ends()), len(all))
		equal(r, "most at once in a cluster", r.most, 1)
		equal(r, "progress", []int32{end.GetPoolsDone(), end.GetPoolsTotal(), end.GetNodesDone(), end.GetNodesTotal()}, []int32{5, 5, 5, 5})
	})
}

func TestTwoPoolsOfAClusterRollAtOnceOnlyIfAsked(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		specs []string
		most  int
	}{
		"asked":        {[]string{`{"canary":0,"maxPerCluster":2}`}, 2},
		"not asked":    {[]string{`{"canary":0}`}, 1},
		"two rollouts": {[]string{`{"filter":"name = \"*/a\""}`, `{"filter":"name = \"*/b\""}`}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.behind("ess/a", "ess/b")
				for _, spec := range c.specs {
					r.start(r.request(spec))
				}
				r.until("both pools", func(*pb.RolloutStatus) bool { return len(r.rolled("ess/a", "ess/b")) == 2 })
				equal(r, "most at once", r.most, c.most)
			})
		})
	}
}

func TestItStopsAtTheFirstFailureAndCanBeResumed(t *testing.T) {
	simulate(t, func(r *rig) {
		r.behind("ess/a", "tke/a")
		r.On(r.t, "ess").Fault(sim.Fault{Kind: sim.StockOut})
		r.start(r.request(`{}`))
		r.ends(stopped)
		r.pass(time.Minute)
		equal(r, "pools", states(r.status()), map[string]string{"ess/a": "FAILED STOCK_OUT", "tke/a": "PENDING"})
		equal(r, "rolled", r.rolled("ess/a", "tke/a"), nil)

		r.Emulator.ClearFaults()
		// A launch that began under the fault still fails, and would count as a new failure.
		r.pass(3 * poll)
		_, err := r.api().ResumeRollout(r.t.Context(), &pb.ResumeRolloutRequest{Name: r.name})
		r.must(err)
		equal(r, "waves", waves(r.ends(succeeded)), []string{"canary ess/a", "canary ess/a", "tke/a"})
		equal(r, "rolled", r.rolled("ess/a", "tke/a"), []string{"ess/a", "tke/a"})
	})
}

func TestAPoolThatFailsInItsSoakStopsTheRest(t *testing.T) {
	simulate(t, func(r *rig) {
		r.behind("ess/a", "tke/a")
		r.start(r.request(`{"soak":"120s"}`))
		r.reaches("ess/a", rolled)
		r.pass(time.Minute)
		equal(r, "the other pool in the soak", states(r.status())["tke/a"], "PENDING")
		ess := r.On(r.t, "ess")
		r.must(ess.Outside().Remove(ess.CloudPool("a").ID))
		equal(r, "pools", states(r.ends(stopped)), map[string]string{"ess/a": "FAILED POOL_MISSING", "tke/a": "PENDING"})
	})
}

func TestBusyPinnedAndVanishedPoolsAreSkippedAndNamed(t *testing.T) {
	simulate(t, func(r *rig) {
		r.behind("oke/a", "oke/deleted", "oke/moved", "tke/busy")
		oke, ess, tke := r.On(r.t, "oke"), r.On(r.t, "ess"), r.On(r.t, "tke")
		ess.Create("current", adaptertest.Small)
		ess.Create("pinned", adaptertest.Small, `{"image":{"id":"`+ess.Get("current").GetStatus().GetImageId()+`"}}`)
		tke.Fault(sim.Fault{Kind: sim.Busy})
		tke.Begin(&pb.ResizeNodePoolRequest{Name: tke.Name("busy"), Desired: new(int32(2))})

		r.start(r.request(`{"latestImage":true,"soak":"60s"}`))
		oke.Do(oke.UpdateRequest("moved", "owner", `{"owner":"others"}`))
		oke.Delete("deleted")
		end := r.ends(succeeded)
		equal(r, "pools", states(end), map[string]string{
			"oke/a": "ROLLED", "ess/current": "UP_TO_DATE", "ess/pinned": "SKIPPED INVALID_SPEC", "tke/busy": "SKIPPED OPERATION_IN_PROGRESS",
			"oke/deleted": "SKIPPED NOT_FOUND", "oke/moved": "SKIPPED NOT_FOUND",
		})
		equal(r, "skipped", end.GetPoolsSkipped(), 4)
		equal(r, "rolled", r.rolled("oke/a", "oke/moved", "tke/busy"), []string{"oke/a"})
	})
}

func TestNoRollStartsOutsideAMaintenanceWindow(t *testing.T) {
	simulate(t, func(r *rig) {
		r.behind("ess/a", "ess/b", "tke/a")
		r.start(r.request(`{"soak":"60s"}`))
		end := r.until("the first window's pool", func(s *pb.RolloutStatus) bool {
			return states(s)["ess/a"] == "ROLLED" && strings.Contains(s.GetDetail(), "window")
		})
		equal(r, "detail", end.GetDetail(), "waiting: the maintenance window of clusters/ess-demo opens at 2000-01-01T00:04:00Z")
		var starts []string
		for _, wave := range r.ends(succeeded).GetWaves()[1:] {
			starts = append(starts, wave.GetStartTime().AsTime().Format("15:04 ")+short(wave.GetPools()[0]))
		}
		equal(r, "the waves after the other cluster's canary", starts, []string{"00:02 ess/a", "00:04 ess/b"})
	}, func(o *adaptertest.Options) {
		// A simulation begins at midnight UTC. The window closes during the soak.
		o.Config = func(c *configpb.Config) {
			for _, cluster := range c.GetClusters() {
				if cluster.GetName() == "ess-demo" {
					cluster.MaintenanceWindow = &configpb.MaintenanceWindow{Cron: "2,4 9 * * *", Duration: durationpb.New(time.Minute), TimeZone: "Asia/Tokyo"}
				}
			}
		}
	})
}

func TestPauseResumeAndCancel(t *testing.T) {
	simulate(t, func(r *rig) {
		ctx := r.t.Context()
		r.behind("ess/a", "ess/b", "ess/c")
		r.start(r.request(`{}`))
		r.reaches("ess/a", rolling)
		_, err := r.api().PauseRollout(ctx, &pb.PauseRolloutRequest{Name: r.name, Etag: "stale"})
		r.WantError(err, problem.EtagMismatch)
		_, err = r.api().PauseRollout(ctx, &pb.PauseRolloutRequest{Name: r.name})
		r.must(err)
		r.pass(time.Minute)
		equal(r, "while paused", states(r.status()), map[string]string{"ess/a": "ROLLED", "ess/b": "PENDING", "ess/c": "PENDING"})

		_, err = r.api().ResumeRollout(ctx, &pb.ResumeRolloutRequest{Name: r.name})
		r.must(err)
		r.reaches("ess/b", rolling)
		_, err = r.api().CancelRollout(ctx, &pb.CancelRolloutRequest{Name: r.name})
		r.must(err)
		end := r.until("its end", func(s *pb.RolloutStatus) bool { return s.GetEndTime() != nil })
		equal(r, "when cancelled", states(end), map[string]string{"ess/a": "ROLLED", "ess/b": "FAILED CANCELLED", "ess/c": "PENDING"})
		_, err = r.api().ResumeRollout(ctx, &pb.ResumeRolloutRequest{Name: r.name})
		r.WantError(err, problem.RolloutEnded)

		listed, err := r.api().ListRollouts(ctx, &pb.ListRolloutsRequest{Filter: "status.state = CANCELLED"})
		r.must(err)
		equal(r, "listed", len(listed.GetRollouts()), 1)
	})
}

func TestACloudThatIsDownHoldsUpNoOther(t *testing.T) {
	simulate(t, func(r *rig) {
		r.behind("ess/a", "tke/a")
		r.On(r.t, "ess").Fault(sim.Fault{Kind: sim.Down})
		r.start(r.request(`{}`))
		r.reaches("tke/a", rolled)
		equal(r, "the pool of the cloud that is down", states(r.status())["ess/a"], "PENDING")
		r.Emulator.ClearFaults()
		r.ends(succeeded)
		equal(r, "rolled", r.rolled("ess/a"), []string{"ess/a"})
	})
}

func TestPoolsThatAreBehindShowItAndCatchUp(t *testing.T) {
	simulate(t, func(r *rig) {
		behind := func() (pools []string) {
			list, err := r.API.ListNodePools(r.t.Context(), &pb.ListNodePoolsRequest{Parent: "clusters/-", Filter: `status.newerImage != ""`})
			r.must(err)
			for _, pool := range list.GetNodePools() {
				pools = append(pools, path.Dir(short(pool.GetName())))
			}
			return pools
		}
		for _, cloud := range []string{"ess", "oke"} {
			h := r.On(r.t, cloud)
			id, err := h.Outside().MakeForeign(sim.Foreign{Name: "web", Nodes: 2})
			r.must(err)
			r.must(h.Sync())
			for _, pool := range h.List() {
				if pool.GetStatus().GetNativeId() == id {
					h.Do(&pb.AdoptNodePoolRequest{Name: pool.GetName()})
				}
			}
			h.Create("new", adaptertest.Small)
		}
		equal(r, "behind", behind(), []string{"ess", "oke"})
		r.start(r.request(`{"latestImage":true,"filter":"status.newerImage != \"\""}`))
		equal(r, "nodes replaced", r.ends(succeeded).GetNodesDone(), 4)
		equal(r, "behind afterwards", behind(), nil)
	})
}

func TestARolloutThatCannotWorkIsRefusedUpFront(t *testing.T) {
	simulate(t, func(r *rig) {
		r.behind("ess/a")
		for spec, c := range map[string]struct {
			reason problem.Reason
			says   string
		}{
			`{}`:                           {problem.DisruptionNotAllowed, "clusters/ess-demo/nodePools/a"},
			`{"filter":"owner = nobody"}`:  {problem.InvalidSpec, "matches no managed pool"},
			`{"filter":"colour = red"}`:    {problem.InvalidSpec, "colour"},
			`{"kubernetesVersion":"next"}`: {problem.InvalidSpec, "kubernetesVersion"},
			`{"maxConcurrent":0}`:          {problem.InvalidSpec, "maxConcurrent"},
		} {
			_, err := r.api().CreateRollout(r.t.Context(), r.request(spec))
			r.WantError(err, c.reason, c.says)
		}
	}, func(o *adaptertest.Options) { o.Kubernetes = false })
}
