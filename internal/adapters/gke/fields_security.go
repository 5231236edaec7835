package gke

import (
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// securityBindings are the fields that say what a node may reach, and how it is isolated.
var securityBindings = table{
	{
		Field: adapters.Field{
			Path: "gke.serviceAccount", Disruption: replaces,
			Note:    "`config.serviceAccount`.",
			Example: `{"gke":{"serviceAccount":"nodepoold@demo-project.iam.gserviceaccount.com"}}`,
		},
		Default: func(res *state.Resolution, _ *adapters.Catalog) {
			res.Spec.Gke.ServiceAccount = unless(res.GetSpec().GetGke().GetServiceAccount(), "default")
		},
		To: func(spec *pb.NodePool, r *poolRequest) {
			r.set("config.serviceAccount", spec.GetGke().GetServiceAccount())
		},
		From: func(pool *containerpb.NodePool, spec *pb.NodePool) {
			spec.Gke.ServiceAccount = unless(pool.GetConfig().GetServiceAccount(), "default")
		},
	},
	{
		Field: adapters.Field{
			Path: "gke.oauthScopes", Disruption: replaces,
			Note:    "`config.oauthScopes`. GKE may add its logging and monitoring scopes.",
			Example: `{"gke":{"oauthScopes":["https://www.googleapis.com/auth/bigquery"]}}`,
		},
		Default: func(res *state.Resolution, _ *adapters.Catalog) {
			res.Spec.Gke.OauthScopes = resolvedScopes(res.GetSpec().GetGke().GetOauthScopes())
		},
		To: func(spec *pb.NodePool, r *poolRequest) { r.set("config.oauthScopes", spec.GetGke().GetOauthScopes()) },
		From: func(pool *containerpb.NodePool, spec *pb.NodePool) {
			spec.Gke.OauthScopes = readScopes(pool.GetConfig())
		},
	},
	{
		Field: adapters.Field{
			Path: "gke.sandbox", Disruption: replaces,
			Note:    "`config.sandboxConfig`; needs `cos`, and no shared-core type.",
			Example: `{"gke":{"sandbox":"GVISOR"}}`,
		},
		To: func(spec *pb.NodePool, r *poolRequest) {
			var sandbox *containerpb.SandboxConfig
			if spec.GetGke().GetSandbox() == pb.GkeOptions_GVISOR {
				sandbox = &containerpb.SandboxConfig{Type: containerpb.SandboxConfig_GVISOR}
			}
			r.set("config.sandboxConfig", sandbox)
		},
		From: func(pool *containerpb.NodePool, spec *pb.NodePool) {
			if pool.GetConfig().GetSandboxConfig().GetType() == containerpb.SandboxConfig_GVISOR {
				spec.Gke.Sandbox = pb.GkeOptions_GVISOR
			}
		},
	},
	{
		Field: adapters.Field{
			Path: "gke.nodeGroup", Disruption: replaces,
			Note:    "`config.nodeGroup`; not with spot, a specific reservation or a shared-core type.",
			Example: `{"allocation":{"zones":["us-central1-a"]},"gke":{"nodeGroup":"demo-node-group"}}`,
		},
		To: func(spec *pb.NodePool, r *poolRequest) { r.set("config.nodeGroup", spec.GetGke().GetNodeGroup()) },
		From: func(pool *containerpb.NodePool, spec *pb.NodePool) {
			spec.Gke.NodeGroup = pool.GetConfig().GetNodeGroup()
		},
	},
}

const scopePrefix = "https://www.googleapis.com/auth/"

// defaultScopes are what GKE gives a pool that asks for none, sorted.
var defaultScopes = []string{
	scopePrefix + "devstorage.read_only", scopePrefix + "logging.write", scopePrefix + "monitoring",
	scopePrefix + "service.management.readonly", scopePrefix + "servicecontrol", scopePrefix + "trace.append",
}

func resolvedScopes(scopes []string) []string {
	if scopes = sorted(scopes); slices.Equal(scopes, defaultScopes) {
		return nil
	}
	return scopes
}

// readScopes leaves out what GKE added to the scopes of a pool that we made.
func readScopes(config *containerpb.NodeConfig) []string {
	scopes := sorted(config.GetOauthScopes())
	if metadata := config.GetMetadata(); metadata[markerUID] != "" {
		sent := strings.Fields(metadata[markerScopes])
		scopes = slices.DeleteFunc(scopes, func(scope string) bool { return !slices.Contains(sent, scope) })
	}
	return resolvedScopes(scopes)
}
