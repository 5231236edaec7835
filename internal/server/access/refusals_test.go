package access_test

import (
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func TestRefusedChangesAreAudited(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		r, ctx := start(t, staff, guard(&configpb.Guardrails{MaxNodes: new(int32(3))})), t.Context()
		viewer, operator := r.as(protocol, "viewer"), r.as(protocol, "operator")
		a, b, op := gke+"/nodePools/a", r.Spec(small, `{"name":"`+gke+`/nodePools/b"}`), r.create(operator, gke, "a")
		for _, err := range []error{
			errOf(viewer.CreateNodePool(ctx, &pb.CreateNodePoolRequest{Parent: gke, NodePoolId: "b", NodePool: r.Spec(small)})),
			errOf(viewer.UpdateNodePool(ctx, &pb.UpdateNodePoolRequest{NodePool: &pb.NodePool{Name: a}, AllowMissing: true})),
			errOf(viewer.ResizeNodePool(ctx, &pb.ResizeNodePoolRequest{Name: a})),
			errOf(viewer.RollNodePool(ctx, &pb.RollNodePoolRequest{Name: a})),
			errOf(viewer.DeleteNode(ctx, &pb.DeleteNodeRequest{Name: a, Node: "n1"})),
			errOf(viewer.DeleteNodePool(ctx, &pb.DeleteNodePoolRequest{Name: a})),
			errOf(viewer.CancelOperation(ctx, &longrunningpb.CancelOperationRequest{Name: op.GetName()})),
			errOf(operator.AdoptNodePool(ctx, &pb.AdoptNodePoolRequest{Name: a})),
			errOf(operator.ReleaseNodePool(ctx, &pb.ReleaseNodePoolRequest{Name: a})),
			errOf(operator.UpdateCluster(ctx, &pb.UpdateClusterRequest{Cluster: &pb.Cluster{Name: gke}})),
			// Rehearsals and reads leave no entry.
			errOf(viewer.DeleteNodePool(ctx, &pb.DeleteNodePoolRequest{Name: a, ValidateOnly: true})),
			errOf(viewer.ListAuditEntries(ctx, &pb.ListAuditEntriesRequest{})),
			errOf(r.as(protocol, "nobody").PlanNodePool(ctx, &pb.PlanNodePoolRequest{NodePool: b})),
		} {
			refused(t, err, problem.PermissionDenied)
		}
		refused(t, errOf(operator.UpdateNodePool(ctx, &pb.UpdateNodePoolRequest{NodePool: b, AllowMissing: true})), problem.Guardrail)
		refused(t, errOf(operator.UpdateNodePool(ctx, &pb.UpdateNodePoolRequest{NodePool: b, AllowMissing: true, ValidateOnly: true})), problem.Guardrail)
		refused(t, errOf(operator.PlanNodePool(ctx, &pb.PlanNodePoolRequest{NodePool: b})), problem.Guardrail)
		refused(t, errOf(r.as(protocol, "").DeleteNodePool(ctx, &pb.DeleteNodePoolRequest{Name: a})), problem.Unauthenticated)

		got := each(r.as(protocol, "admin").trail(t, "outcome = REFUSED"), func(e *pb.AuditEntry) string {
			return strings.TrimSpace(fmt.Sprintln(e.GetCaller(), e.GetVerb(), e.GetTarget(), problem.FromProto(e.GetError()).Reason, e.GetNode()+e.GetOperation()))
		})
		equal(t, "trail", got, []string{
			"token:viewer CREATE " + b.GetName() + " PERMISSION_DENIED", "token:viewer UPDATE " + a + " PERMISSION_DENIED",
			"token:viewer RESIZE " + a + " PERMISSION_DENIED", "token:viewer ROLL " + a + " PERMISSION_DENIED",
			"token:viewer DELETE_NODE " + a + " PERMISSION_DENIED n1", "token:viewer DELETE " + a + " PERMISSION_DENIED",
			"token:viewer CREATE " + a + " PERMISSION_DENIED " + op.GetName(),
			"token:operator ADOPT " + a + " PERMISSION_DENIED", "token:operator RELEASE " + a + " PERMISSION_DENIED",
			"token:operator UPDATE " + gke + " PERMISSION_DENIED", "token:operator CREATE " + b.GetName() + " GUARDRAIL",
		})
	})
}

func TestRefusalsAreAuditedAtABoundedRate(t *testing.T) {
	t.Parallel()
	r := start(t, staff)
	const tries = 200
	req, viewer := &pb.DeleteNodePoolRequest{Name: gke + "/nodePools/" + strings.Repeat("a", 4000)}, r.as("grpc", "viewer")
	for range tries {
		refused(t, errOf(viewer.DeleteNodePool(t.Context(), req)), problem.PermissionDenied)
	}
	refused(t, errOf(r.as("grpc", "nobody").DeleteNodePool(t.Context(), req)), problem.PermissionDenied)
	root := r.as("grpc", "root")
	kept, dropped := root.trail(t, `caller = "token:viewer"`), r.counter("nodepoold_audit_refusals_dropped_total")
	if len(kept)+dropped != tries || dropped == 0 || len(kept) == 0 || len(kept[0].GetTarget()) > 256 {
		t.Errorf("%d were audited and %d counted as dropped, of %d", len(kept), dropped, tries)
	}
	equal(t, "another caller's entries", len(root.trail(t, `caller = "token:nobody"`)), 1)
}
