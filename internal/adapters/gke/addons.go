package gke

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/versions"
)

// The add-ons. UpdateCluster takes one change at a time, so each is a step.
const (
	pathRay      = "gke.rayOperator"
	pathHA       = "gke.statefulHa"
	pathDatapath = "gke.datapathObservability"
)

// The first control plane versions that have them.
const (
	minRayVersion = "1.30.0-gke.1747000"
	minHAVersion  = "1.28"
)

func addon(addons *pb.GkeAddons, path string) proto.Message {
	switch path {
	case pathRay:
		return addons.GetRayOperator()
	case pathHA:
		return addons.GetStatefulHa()
	default:
		return addons.GetDatapathObservability()
	}
}

// Settings reads the cluster's add-ons.
func (a *Adapter) Settings(ctx context.Context) (*pb.Cluster, error) {
	cluster, err := a.getCluster(ctx)
	if err != nil {
		return nil, err
	}
	return &pb.Cluster{Gke: readAddons(cluster)}, nil
}

func readAddons(cluster *containerpb.Cluster) *pb.GkeAddons {
	ray := cluster.GetAddonsConfig().GetRayOperatorConfig()
	datapath := cluster.GetMonitoringConfig().GetAdvancedDatapathObservabilityConfig()
	relay := datapath.GetEnableRelay()
	if datapath != nil && datapath.EnableRelay == nil {
		mode := datapath.GetRelayMode()
		relay = mode == containerpb.AdvancedDatapathObservabilityConfig_INTERNAL_VPC_LB || mode == containerpb.AdvancedDatapathObservabilityConfig_EXTERNAL_LB
	}
	return &pb.GkeAddons{
		RayOperator: &pb.GkeAddons_RayOperator{
			Enabled:    ray.GetEnabled(),
			Logging:    ray.GetEnabled() && ray.GetRayClusterLoggingConfig().GetEnabled(),
			Monitoring: ray.GetEnabled() && ray.GetRayClusterMonitoringConfig().GetEnabled(),
		},
		StatefulHa:            &pb.GkeAddons_StatefulHa{Enabled: cluster.GetAddonsConfig().GetStatefulHaConfig().GetEnabled()},
		DatapathObservability: &pb.GkeAddons_DatapathObservability{EnableMetrics: datapath.GetEnableMetrics(), EnableRelay: &relay},
	}
}

// SettingsBase lets the deprecated relayMode stand in for enableRelay, unless both are sent.
func (*Adapter) SettingsBase(live, sent *pb.Cluster) *pb.Cluster {
	base := proto.CloneOf(live)
	if sent.GetGke().GetDatapathObservability().GetRelayMode() != 0 && base.GetGke().GetDatapathObservability() != nil { //nolint:staticcheck // accepting it is the point
		base.Gke.DatapathObservability.EnableRelay = nil
	}
	return base
}

// SettingsSteps returns one write for each add-on that changes.
func (a *Adapter) SettingsSteps(live, want *pb.Cluster, catalog *adapters.Catalog) (steps []*pb.Step, warnings []string, err error) {
	if catalog.Facts[factAutopilot] != "" {
		return nil, nil, problem.Field(problem.Unsupported, "gke", autopilotRefusal, a.traits.ClusterID)
	}
	want.Gke = &pb.GkeAddons{
		RayOperator:           cmp.Or(want.GetGke().GetRayOperator(), &pb.GkeAddons_RayOperator{}),
		StatefulHa:            cmp.Or(want.GetGke().GetStatefulHa(), &pb.GkeAddons_StatefulHa{}),
		DatapathObservability: cmp.Or(want.GetGke().GetDatapathObservability(), &pb.GkeAddons_DatapathObservability{}),
	}
	if warnings, err = resolveRelay(want.GetGke().GetDatapathObservability()); err != nil {
		return nil, nil, err
	}
	for _, path := range []string{pathRay, pathHA, pathDatapath} {
		if proto.Equal(addon(live.GetGke(), path), addon(want.GetGke(), path)) {
			continue
		}
		if err := checkAddon(path, want.GetGke(), catalog); err != nil {
			return nil, nil, err
		}
		steps = append(steps, &pb.Step{Action: actionUpdateCluster, Fields: []string{path}})
	}
	return steps, warnings, nil
}

// resolveRelay turns the deprecated relayMode into enableRelay.
//
//nolint:staticcheck // this is where the deprecated field is honoured
func resolveRelay(want *pb.GkeAddons_DatapathObservability) (warnings []string, err error) {
	mode := want.GetRelayMode()
	if mode == pb.GkeAddons_DatapathObservability_RELAY_MODE_UNSPECIFIED {
		want.EnableRelay = new(want.GetEnableRelay())
		return nil, nil
	}
	on := mode != pb.GkeAddons_DatapathObservability_DISABLED
	if want.EnableRelay != nil && want.GetEnableRelay() != on {
		return nil, problem.Clash(problem.InvalidSpec, pathDatapath+".relayMode", pathDatapath+".enableRelay", "they disagree; set only enableRelay")
	}
	want.EnableRelay, want.RelayMode = &on, 0
	warning := fmt.Sprintf("%s.relayMode is deprecated: %s was taken as enableRelay: %t", pathDatapath, mode, on)
	if on {
		warning += ", which does not choose a load balancer"
	}
	return []string{warning}, nil
}

func checkAddon(path string, want *pb.GkeAddons, catalog *adapters.Catalog) error {
	version := catalog.KubernetesVersion
	switch path {
	case pathRay:
		switch ray := want.GetRayOperator(); {
		case ray.GetLogging() && !ray.GetEnabled():
			return problem.Clash(problem.InvalidSpec, path+".logging", path+".enabled", "logging needs the operator")
		case ray.GetMonitoring() && !ray.GetEnabled():
			return problem.Clash(problem.InvalidSpec, path+".monitoring", path+".enabled", "monitoring needs the operator")
		case ray.GetEnabled() && versions.Compare(version, minRayVersion) < 0:
			return problem.Field(problem.Unsupported, path+".enabled", "needs GKE %s or later, and the cluster runs %s", minRayVersion, version)
		}
	case pathHA:
		switch on := want.GetStatefulHa().GetEnabled(); {
		case on && versions.Compare(version, minHAVersion) < 0:
			return problem.Field(problem.Unsupported, path+".enabled", "needs GKE %s or later, and the cluster runs %s", minHAVersion, version)
		case on && catalog.Facts[factDiskDriver] == "":
			return problem.Field(problem.Unsupported, path+".enabled", "needs the cluster's persistent disk CSI driver, which is off")
		}
	default:
		if d := want.GetDatapathObservability(); (d.GetEnableMetrics() || d.GetEnableRelay()) && catalog.Facts[factDataplaneV2] == "" {
			return problem.Field(problem.Unsupported, path, "needs a cluster that was created with Dataplane V2")
		}
	}
	return nil
}

// ApplySettings advances the change of one add-on.
func (a *Adapter) ApplySettings(ctx context.Context, step *pb.Step, want *pb.Cluster, memo map[string]string) (adapters.Progress, error) {
	path := cmp.Or(step.GetFields()...)
	update := a.track(&adapters.Run{Key: path, Memo: memo}, actionUpdateCluster)
	if sent, err := update.Follow(ctx); err != nil {
		return working, err
	} else if sent.Begun() {
		return sent.Progress()
	}
	// A running operation either blocks the update, or is our own whose reply was lost.
	if op, err := a.latestOperation(ctx, ""); err != nil || running(op) {
		return working, err
	}
	cluster, err := a.getCluster(ctx)
	if err != nil {
		return working, err
	}
	if proto.Equal(addon(readAddons(cluster), path), addon(want.GetGke(), path)) {
		return done, nil
	}
	body, err := protojson.Marshal(&containerpb.UpdateClusterRequest{Update: addonUpdate(path, want.GetGke(), cluster)})
	if err != nil {
		return working, err
	}
	return working, update.Begin(a.begin(ctx, write(http.MethodPut, actionUpdateCluster, a.cluster, json.RawMessage(body))))
}

func addonUpdate(path string, want *pb.GkeAddons, cluster *containerpb.Cluster) *containerpb.ClusterUpdate {
	update := &containerpb.ClusterUpdate{Etag: cluster.GetEtag()}
	switch path {
	case pathRay:
		ray := want.GetRayOperator()
		update.DesiredAddonsConfig = &containerpb.AddonsConfig{RayOperatorConfig: &containerpb.RayOperatorConfig{
			Enabled:                    ray.GetEnabled(),
			RayClusterLoggingConfig:    &containerpb.RayClusterLoggingConfig{Enabled: ray.GetLogging()},
			RayClusterMonitoringConfig: &containerpb.RayClusterMonitoringConfig{Enabled: ray.GetMonitoring()},
		}}
	case pathHA:
		update.DesiredAddonsConfig = &containerpb.AddonsConfig{StatefulHaConfig: &containerpb.StatefulHAConfig{Enabled: want.GetStatefulHa().GetEnabled()}}
	default:
		// The rest of the monitoring config is sent back unchanged, or GKE would reset it.
		datapath := want.GetDatapathObservability()
		update.DesiredMonitoringConfig = cmp.Or(cluster.GetMonitoringConfig(), &containerpb.MonitoringConfig{})
		update.DesiredMonitoringConfig.AdvancedDatapathObservabilityConfig = &containerpb.AdvancedDatapathObservabilityConfig{
			EnableMetrics: datapath.GetEnableMetrics(), EnableRelay: new(datapath.GetEnableRelay()),
		}
	}
	return update
}
