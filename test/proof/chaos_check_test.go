package proof

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/anishathalye/porcupine"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// check holds the history against the model, and the store against the clouds.
func (c *chaos) check() {
	stored, err := c.store.Operations(c.t.Context(), store.Page{Limit: math.MaxInt32})
	must(c.t, err)
	equal(c.t, "operations in the store, against those that clients were given", len(stored), int(c.accepted.Load()))
	c.checkHistory()
	c.checkClouds(false)

	// A stock-out leaves a pool short. Applying its spec again must finish it.
	replica := c.replicas[0].Load()
	var repairs []*longrunningpb.Operation
	for _, record := range c.records() {
		if record.GetFailure() != nil || len(record.GetPending())+len(record.GetOthers()) > 0 || !record.GetCurrent().GetCreated() {
			repairs = append(repairs, replica.Begin(&pb.UpdateNodePoolRequest{NodePool: record.GetSpec(), UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"*"}}, AllowDisruption: true}))
		}
	}
	for _, op := range repairs {
		replica.finish(op)
	}
	c.checkClouds(true)
}

func (c *chaos) records() []*state.Pool {
	records, err := c.store.Pools(c.t.Context())
	must(c.t, err)
	return records
}

func (c *chaos) checkHistory() {
	start, last := time.Now(), map[string]content{}
	for _, op := range c.history {
		last[op.Input.(event).pool] = content{}
	}
	for _, record := range c.records() {
		last[record.GetSpec().GetName()] = contentOf(record.GetSpec())
	}
	for pool, content := range last {
		c.record(event{pool: pool, verb: read, content: content}, start)
	}
	for _, history := range model.Partition(c.history) {
		if porcupine.CheckOperations(model, history) {
			continue
		}
		c.t.Error("no order of these events is one that a single server could have given:")
		slices.SortFunc(history, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
		for _, op := range history {
			e := op.Input.(event)
			c.t.Logf("%v to %v: %+v, etag of %v", time.Duration(op.Call-history[0].Call), time.Duration(op.Return-history[0].Call), e, e.etagOf)
		}
	}
}

// checkClouds wants every native pool to belong to a record, and every record
// whose last operation went well (or with all, every one) to be true of the cloud.
func (c *chaos) checkClouds(all bool) {
	c.Advance(time.Minute)
	natives := c.Pools()
	for _, record := range c.records() {
		name, cloud := record.GetSpec().GetName(), providerOf(record)
		var vms []sim.Node
		for _, native := range record.Natives() {
			if i := slices.IndexFunc(natives, func(p sim.Pool) bool { return p.Cloud == cloud && p.Name == native.GetName() }); i >= 0 {
				vms = append(vms, natives[i].Nodes...)
				natives = slices.Delete(natives, i, i+1)
			}
		}
		if !record.Managed() {
			c.t.Errorf("%s is a pool that we made and lost track of", name)
		} else if all || (record.GetFailure() == nil && len(record.GetPending())+len(record.GetOthers()) == 0 && record.GetCurrent().GetCreated()) {
			equal(c.t, "VMs of "+name, len(vms), int(record.GetSpec().GetSize().GetDesired()))
			c.replicas[1].Load().On(c.t, cloud).Settled(name[strings.LastIndexByte(name, '/')+1:])
		}
	}
	equal(c.t, "pools in the clouds that belong to no record", natives, nil)
}

func providerOf(record *state.Pool) string {
	return strings.TrimSuffix(strings.TrimPrefix(clusters.ClusterName(record.GetSpec().GetName()), "clusters/"), "-demo")
}
