package gke

import (
	"maps"
	"strings"
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

func (f *fixture) addonSteps(members string) (want *pb.Cluster, steps []*pb.Step, warnings []string, err error) {
	want = parse(f.t, &pb.Cluster{}, `{"gke": {`+members+`}}`)
	steps, warnings, err = f.SettingsSteps(must(f.Settings(f.t.Context()))(f.t), want, f.catalog())
	return want, steps, warnings, err
}

func TestAddonsThereAndBack(t *testing.T) {
	const (
		ray      = `"rayOperator": {"enabled": true, "logging": true, "monitoring": true}`
		ha       = `"statefulHa": {"enabled": true}`
		datapath = `"datapathObservability": {"enableMetrics": true, "enableRelay": true}`
	)
	f := start(t)
	before := must(f.getCluster(t.Context()))(t)
	for _, c := range []struct {
		members string
		writes  int
	}{
		{ray, 1}, {ray, 0}, {ray + "," + ha + "," + datapath, 2},
		{`"rayOperator": {"enabled": true},` + ha + "," + datapath, 1}, {"", 3},
	} {
		want, steps, _, err := f.addonSteps(c.members)
		check(t, err)
		f.world.ClearCalls()
		memo := map[string]string{}
		for _, step := range steps {
			// The first call's memo is lost, as in a crash.
			must(f.ApplySettings(t.Context(), step, want, maps.Clone(memo)))(t)
			equal(t, "meanwhile", must(f.ApplySettings(t.Context(), step, want, memo))(t).State, adapters.Working)
			f.world.Advance(bootTime)
			equal(t, "afterwards", must(f.ApplySettings(t.Context(), step, want, memo))(t).State, adapters.Done)
		}
		equal(t, "steps and writes", []int{len(steps), len(f.writes())}, []int{c.writes, c.writes})
		equal(t, c.members, must(f.Settings(t.Context()))(t), want)
	}
	after := must(f.getCluster(t.Context()))(t)
	equal(t, "managed Prometheus", after.GetMonitoringConfig().GetManagedPrometheusConfig(), before.GetMonitoringConfig().GetManagedPrometheusConfig())
	equal(t, "DNS cache", after.GetAddonsConfig().GetDnsCacheConfig(), before.GetAddonsConfig().GetDnsCacheConfig())
}

func TestRelayMode(t *testing.T) {
	f := start(t)
	for mode, on := range map[string]bool{"DISABLED": false, "INTERNAL_VPC_LB": true, "EXTERNAL_LB": true} {
		want, _, warnings, err := f.addonSteps(`"datapathObservability": {"relayMode": "` + mode + `"}`)
		check(t, err)
		equal(t, mode, want.GetGke().GetDatapathObservability(), &pb.GkeAddons_DatapathObservability{EnableRelay: &on})
		if len(warnings) != 1 || !strings.Contains(warnings[0], "relayMode is deprecated") {
			t.Errorf("%s: warned %q", mode, warnings)
		}
	}
}

func TestAddonRefusals(t *testing.T) {
	f := start(t, oldCluster)
	for members, parts := range map[string][]string{
		`"rayOperator": {"enabled": true}`:                                        {"rayOperator.enabled", minRayVersion},
		`"rayOperator": {"logging": true}`:                                        {"rayOperator.logging", "rayOperator.enabled"},
		`"rayOperator": {"monitoring": true}`:                                     {"rayOperator.monitoring", "rayOperator.enabled"},
		`"datapathObservability": {"enableMetrics": true}`:                        {"Dataplane V2"},
		`"datapathObservability": {"enableRelay": true, "relayMode": "DISABLED"}`: {"relayMode", "enableRelay"},
	} {
		_, _, _, err := f.addonSteps(members)
		mentions(t, err, parts...)
	}
}
