package access_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// trail returns the entries oldest first, read in small pages.
func (c client) trail(t *testing.T, filter string) (all []*pb.AuditEntry) {
	t.Helper()
	for req := (&pb.ListAuditEntriesRequest{PageSize: 2, Filter: filter}); ; {
		reply, err := c.ListAuditEntries(t.Context(), req)
		must(t, err)
		all = append(all, reply.GetAuditEntries()...)
		if req.PageToken = reply.GetNextPageToken(); req.GetPageToken() == "" {
			slices.Reverse(all)
			return all
		}
	}
}

func summary(e *pb.AuditEntry) string {
	return fmt.Sprint(e.GetCaller(), " ", e.GetVerb(), " ", e.GetOutcome(), " ", e.GetOldSpec().GetSize().GetDesired(), ">", e.GetNewSpec().GetSize().GetDesired(), " ", problem.FromProto(e.GetError()).Reason)
}

func TestAuditTrail(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		r, ctx, name := start(t, staff), t.Context(), gke+"/nodePools/a"
		operator, admin := r.as(protocol, "operator"), r.as(protocol, "admin")
		created := r.create(operator, gke, "a")
		r.finish(operator, created)
		r.finish(operator, r.accepted(operator.ResizeNodePool(ctx, &pb.ResizeNodePoolRequest{Name: name, Desired: new(int32(3))})))
		resize := &pb.ResizeNodePoolRequest{Name: name, Desired: new(int32(6)), RequestId: "once"}
		resized := r.accepted(operator.ResizeNodePool(ctx, resize))
		// A retry, a rehearsal and a mistake change nothing, so they leave no entry.
		must(t, errOf(operator.ResizeNodePool(ctx, resize)))
		must(t, errOf(operator.DeleteNodePool(ctx, &pb.DeleteNodePoolRequest{Name: name, ValidateOnly: true})))
		refused(t, errOf(operator.DeleteNodePool(ctx, &pb.DeleteNodePoolRequest{Name: name, Etag: "old"})), problem.EtagMismatch)
		must(t, errOf(admin.CancelOperation(ctx, &longrunningpb.CancelOperationRequest{Name: resized.GetName()})))
		r.finish(operator, resized)
		r.finish(admin, r.accepted(admin.DeleteNodePool(ctx, &pb.DeleteNodePoolRequest{Name: name})))

		want := []string{
			"token:operator CREATE ACCEPTED 0>3 ", "token:operator CREATE SUCCEEDED 0>0 ",
			"token:operator RESIZE ACCEPTED 3>3 ", "token:operator RESIZE SUCCEEDED 0>0 ",
			"token:operator RESIZE ACCEPTED 3>6 ", "token:admin RESIZE CANCEL_REQUESTED 0>0 ", "token:operator RESIZE FAILED 0>0 CANCELLED",
			"token:admin DELETE ACCEPTED 6>0 ", "token:admin DELETE SUCCEEDED 0>0 ",
		}
		equal(t, "trail", each(admin.trail(t, ""), summary), want)
		equal(t, "filtered", each(admin.trail(t, `caller = "token:admin" AND outcome = ACCEPTED AND target = "`+name+`"`), summary), want[7:8])
		equal(t, "by operation", each(admin.trail(t, `operation = "`+resized.GetName()+`"`), summary), want[4:7])

		const day = 24 * time.Hour
		must(t, r.Daemon.Service.Engine.Sweep(ctx, time.Now().Add(399*day)))
		refused(t, errOf(admin.GetOperation(ctx, &longrunningpb.GetOperationRequest{Name: created.GetName()})), problem.NotFound)
		equal(t, "after 399 days", each(admin.trail(t, ""), summary), want)
		must(t, r.Daemon.Service.Engine.Sweep(ctx, time.Now().Add(401*day)))
		equal(t, "after 401 days", len(admin.trail(t, "")), 0)
	})
}

func TestAuditOfAddOns(t *testing.T) {
	t.Parallel()
	r, sent := start(t), &pb.Cluster{}
	c := r.as("rest", "")
	must(t, protojson.Unmarshal([]byte(`{"name":"`+gke+`","gke":{"datapathObservability":{"enableMetrics":true}}}`), sent))
	must(t, errOf(c.UpdateCluster(t.Context(), &pb.UpdateClusterRequest{Cluster: sent})))
	entry := c.trail(t, "")[0]
	metrics := func(c *pb.Cluster) string {
		return fmt.Sprint(c.GetName(), " ", c.GetGke().GetDatapathObservability().GetEnableMetrics())
	}
	equal(t, "add-ons", []string{metrics(entry.GetOldCluster()), metrics(entry.GetNewCluster())}, []string{gke + " false", gke + " true"})
}

func (r *rig) accepted(op *longrunningpb.Operation, err error) *longrunningpb.Operation {
	r.t.Helper()
	must(r.t, err)
	return op
}
