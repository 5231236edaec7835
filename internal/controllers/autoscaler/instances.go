package autoscaler

import (
	"cmp"
	"fmt"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/controllers/autoscaler/externalgrpc"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// placeholderScheme begins the ID of a node that could not be had: nodepoold://UID/NUMBER.
const placeholderScheme = "nodepoold://"

// The client's classes of errors. After either it backs off the group and tries another.
const outOfResources, otherError = 1, 99

// placeholderOwner returns the uid of a placeholder's pool, or "" for another ID.
func placeholderOwner(providerID string) string {
	rest, is := strings.CutPrefix(providerID, placeholderScheme)
	if uid, _, _ := strings.Cut(rest, "/"); is {
		return uid
	}
	return ""
}

// Instances returns the group's VMs as last seen, and a placeholder for each that the
// cloud has failed to launch.
func (g Group) Instances() []*externalgrpc.Instance {
	var instances []*externalgrpc.Instance
	for _, node := range g.record.GetNodes() {
		status := &externalgrpc.Instance_Status{State: externalgrpc.Instance_RUNNING}
		if g.record.Leaving(node) {
			status.State = externalgrpc.Instance_DELETING
		} else if node.GetState() == pb.Node_CREATING {
			status.State = externalgrpc.Instance_CREATING
		}
		instances = append(instances, &externalgrpc.Instance{ProviderId: g.providerID(node), Status: status})
	}
	failure := cmp.Or(g.record.GetRefusal(), g.record.GetFailure())
	if failure == nil {
		return instances
	}
	cause := problem.FromProto(failure)
	status := &externalgrpc.Instance_Status{
		State: externalgrpc.Instance_CREATING, Error: &externalgrpc.Instance_Error{Code: string(cause.Reason), Message: cause.Message, Class: otherError},
	}
	if cause.Reason == problem.StockOut || cause.Reason == problem.QuotaExceeded {
		status.Error.Class = outOfResources
	}
	for i := range shownMissing(g.record) {
		instances = append(instances, &externalgrpc.Instance{ProviderId: fmt.Sprintf("%s%s/%d", placeholderScheme, g.record.GetUid(), i+1), Status: status})
	}
	return instances
}
