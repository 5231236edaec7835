package webhooks_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/pools"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func TestEachTroubleOfAPoolIsToldOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Create("a", adaptertest.Small, `{"owner":"payments"}`)
		r.Create("other", adaptertest.Small)
		r.hears("usual")
		r.hears("payments", "operation.succeeded a")

		r.Fault(sim.Fault{Kind: sim.StockOut})
		r.WantError(r.Try(&pb.ResizeNodePoolRequest{Name: r.Name("a"), Desired: new(int32(5))}), problem.StockOut)
		must(t, r.Sync())
		r.Restart()
		must(t, r.Sync())
		r.hears("usual", "operation.failed a STOCK_OUT", "pool.degraded a STOCK_OUT")

		r.Emulator.ClearFaults()
		r.Resize("a", 3)
		r.hears("usual", "pool.recovered a")
		r.hears("payments", "operation.succeeded a")

		must(t, r.Outside().Resize(r.CloudPool("a").ID, 2))
		for range 3 {
			must(t, r.Sync())
			r.Emulator.Advance(adaptertest.Delay)
		}
		r.hears("usual", "pool.drifted a")

		must(t, r.Outside().Remove(r.CloudPool("other").ID))
		r.Eventually("the pool to be missed", func() bool {
			return r.Sync() == nil && r.Get("other").GetStatus().GetState() == pb.NodePoolStatus_MISSING
		})
		must(t, r.Sync())
		r.hears("usual", "pool.missing other POOL_MISSING")
		r.hears("payments")
	}, &configpb.Webhook{Name: "usual"}, &configpb.Webhook{Name: "payments", Events: []string{"operation.succeeded", "pool.missing"}, Filter: `owner = "payments"`})
}

func TestWhatIsRefusedOrCancelledIsNoNews(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		dry := r.CreateRequest("dry", adaptertest.Small)
		dry.ValidateOnly = true
		r.Begin(dry)
		r.Refused(r.CreateRequest("bad", `{}`), problem.InvalidSpec)
		r.Cancel(r.Begin(r.CreateRequest("a", adaptertest.Small)))
		r.hears("operations")
	}, &configpb.Webhook{Name: "operations", Events: []string{"operation.succeeded", "operation.failed"}})
}

func TestFleetsAndRolloutsTellOfTrouble(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Create("a", adaptertest.Small)
		r.Do(r.UpdateRequest("a", "image", `{"image":{"os":{"family":"ubuntu"}}}`))
		r.Fault(sim.Fault{Kind: sim.StockOut})
		_, err := pb.NewRolloutServiceClient(r.Conn).CreateRollout(t.Context(), &pb.CreateRolloutRequest{Rollout: &pb.Rollout{}, AllowDisruption: true})
		must(t, err)
		r.Begin(&pb.CreateFleetRequest{FleetId: "batch", Fleet: &pb.Fleet{
			Template: r.Spec(`{"shape":{"machineTypes":["ecs.g7.xlarge"]}}`), Target: &pb.Fleet_Target{Unit: pb.Fleet_Target_NODES, Amount: new(int32(1))},
		}})
		for range 120 {
			time.Sleep(time.Second)
			r.Emulator.Advance(adaptertest.Delay)
		}
		r.hears("both", "rollout.stopped rollout STOCK_OUT", "fleet.short batch STOCK_OUT")
	}, &configpb.Webhook{Name: "both", Events: []string{"fleet.short", "rollout.stopped"}})
}

func TestUsersTextStaysTextInSlack(t *testing.T) {
	const caller = "<!channel> & <https://example.com|*click*>"
	simulate(t, func(t *testing.T, r *rig) {
		r.Create("a", adaptertest.Small)
		r.doAs(caller, "a")
		time.Sleep(3 * time.Second)
		var message struct {
			Text   string
			Mrkdwn *bool
			Blocks []struct{ Text struct{ Type, Text string } }
		}
		must(t, json.Unmarshal(r.got("slack")[1].body, &message))
		if want := "by &lt;!channel&gt; &amp; &lt;https://example.com|*click*&gt; succeeded"; !strings.HasSuffix(message.Text, want) {
			t.Errorf("the text is %q, and should end in %q", message.Text, want)
		}
		equal(t, "markup", message.Mrkdwn, new(false))
		equal(t, "the block", []string{message.Blocks[0].Text.Type, message.Blocks[0].Text.Text}, []string{"plain_text", message.Text})
	}, &configpb.Webhook{Name: "slack", Format: "slack", Events: []string{"operation.succeeded"}})
}

// doAs grows a pool in a caller's name, which an identity provider chooses.
func (r *rig) doAs(caller, id string) {
	r.T.Helper()
	op, err := r.Daemon.Service.Pools.Do(r.T.Context(), pools.Controller(caller), pools.Resize{Target: pools.Target{Name: r.Name(id)}, Desired: 4}, pools.Options{})
	must(r.T, err)
	must(r.T, r.Finish(&longrunningpb.Operation{Name: "operations/" + op.GetId()}))
}
