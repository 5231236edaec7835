package server

import (
	"strings"

	ca "github.com/nodepoold/nodepoold/internal/controllers/autoscaler/externalgrpc"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

var autoscalerPrefix = "/" + ca.CloudProvider_ServiceDesc.ServiceName + "/"

// isAutoscalers reports whether a method is one of cluster-autoscaler's. Its requests are
// another project's, so a field that we do not know is no mistake.
func isAutoscalers(method string) bool { return strings.HasPrefix(method, autoscalerPrefix) }

// isAutoscalersRead reports whether a cluster's autoscaler is making a read. It makes one
// for every Node in each loop and cannot be told to slow down, so these count against
// no rate limit, and are logged at debug level.
func isAutoscalersRead(c *call) bool {
	return c.caller.Scales != "" && rules[c.method] == rule{access.Viewer, ownCluster}
}
