package emulator_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func start(t *testing.T, opts sim.Options) *emulator.Emulator {
	t.Helper()
	e, err := emulator.Start(t.Context(), "127.0.0.1:0", opts)
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	return e
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestClustersShareCredentials(t *testing.T) {
	dir := t.TempDir()
	config, err := start(t, sim.Options{Clusters: 3}).Config(dir, configpb.ProviderNames()...)
	check(t, err)
	got := map[string]string{}
	for _, c := range config.Clusters {
		got[c.Name] = c.GetTke().GetClusterId() + c.GetEss().GetClusterId() + c.GetGke().GetClusterId() +
			strings.TrimPrefix(c.GetOke().GetClusterId(), "ocid1.cluster.oc1.phx.")
	}
	equal(t, "cluster IDs", got, map[string]string{
		"tke-demo": "cls-demo0001", "tke-demo-2": "cls-demo0002", "tke-demo-3": "cls-demo0003",
		"ess-demo": "ess-demo", "ess-demo-2": "ess-demo-2", "ess-demo-3": "ess-demo-3",
		"oke-demo": "emulatedmain", "oke-demo-2": "emulateddemo002", "oke-demo-3": "emulateddemo003",
		"gke-demo": "demo", "gke-demo-2": "demo-2", "gke-demo-3": "demo-3",
	})
	secrets, err := os.ReadDir(dir)
	check(t, err)
	equal(t, "secret files", len(secrets), 7)
}

func TestForeignPoolsOfEveryCluster(t *testing.T) {
	e := start(t, sim.Options{Clusters: 3, ForeignPools: 2, ForeignNodes: 11})
	for name, cloud := range e.Clouds {
		t.Run(name, func(t *testing.T) {
			pools, ids := cloud.Pools(), map[string]bool{}
			for _, p := range pools {
				zones := map[string]int{}
				for _, n := range p.Nodes {
					ids[n.ID] = true
					zones[n.Zone]++
				}
				ids[p.ID] = true
				equal(t, p.ID+"'s nodes by zone", slices.Sorted(maps.Values(zones)), []int{3, 4, 4})
			}
			equal(t, "distinct pool and node IDs", len(ids), 6+6*11)

			check(t, cloud.Remove(pools[2].ID))
			check(t, cloud.Resize(pools[4].ID, 2))
			var sizes []int
			for _, p := range cloud.Pools() {
				sizes = append(sizes, len(p.Nodes))
			}
			equal(t, "sizes", sizes, []int{11, 11, 11, 2, 11})
		})
	}
}

func TestOnlyTheChosenClouds(t *testing.T) {
	e := start(t, sim.Options{Clouds: []string{"gke", "tke"}, ForeignPools: 1})
	var seeded []string
	for _, p := range e.Pools() {
		seeded = append(seeded, p.Cloud)
	}
	equal(t, "seeded clouds", seeded, []string{"tke", "gke"})

	path := t.TempDir() + "/demo.yaml"
	check(t, e.WriteConfig(path))
	text, err := os.ReadFile(path)
	check(t, err)
	for _, name := range configpb.ProviderNames() {
		equal(t, name+" is in the config", strings.Contains(string(text), name+"-demo"), slices.Contains(seeded, name))
	}
	if _, err := e.Config(t.TempDir(), "oke"); err == nil {
		t.Error("got a config for a cloud that is not emulated")
	}
}
