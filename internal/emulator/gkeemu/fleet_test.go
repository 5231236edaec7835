package gkeemu_test

import (
	"net/http"
	"net/url"
	"testing"

	pb "cloud.google.com/go/container/apiv1/containerpb"

	"github.com/nodepoold/nodepoold/internal/emulator/gkeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestListsSpanClusters(t *testing.T) {
	f := startWith(t, sim.Options{Delay: delay, Clusters: 3, ForeignPools: 2})
	f.succeed(f.gke.CreateNodePool(t.Context(), &pb.CreateNodePoolRequest{Parent: cluster + "-3", NodePool: &pb.NodePool{Name: "p"}}))
	reply, err := f.gke.ListClusters(t.Context(), &pb.ListClustersRequest{Parent: "projects/" + gkeemu.ProjectID + "/locations/-"})
	f.check(err)
	pools := map[string]int{}
	for _, cl := range reply.Clusters {
		pools[cl.Name] = len(cl.NodePools)
	}
	f.equal("pools", pools, map[string]int{"demo": 2, "demo-2": 2, "demo-3": 3, gkeemu.OldCluster: 0, gkeemu.AutopilotCluster: 1})

	for filter, want := range map[string][]int{
		"":                                     {2, 2, 2, 1},
		"name eq gke-demo-2-.*":                {2},
		"name = gke-demo-3-*":                  {2, 1},
		"name eq .*-foreign-1-.*":              {2, 1},
		"name eq gke-demo-3-p|gke-demo-3-p-.*": {1},
		"name eq gke-demo":                     {0},
	} {
		var sizes []int
		for query := (url.Values{"filter": {filter}, "maxResults": {"2"}}); len(sizes) == 0 || query.Get("pageToken") != ""; {
			var page struct {
				Items         []struct{}
				NextPageToken string
			}
			f.check(f.call(http.MethodGet, zoneA+"/instanceGroupManagers?"+query.Encode(), "", &page))
			sizes = append(sizes, len(page.Items))
			query.Set("pageToken", page.NextPageToken)
		}
		f.equal("pages of groups with "+filter, sizes, want)
	}
}

func TestCPUQuotaExemptsForeignPoolsAndIsGivenBack(t *testing.T) {
	f := startWith(t, sim.Options{Delay: delay, Clusters: 2, ForeignPools: 1, ForeignNodes: 1000})
	const config = `"config":{"machineType":"n2-standard-64"}`
	f.succeed(f.create(`"initialNodeCount":260,` + config)) // 49,920 vCPUs
	_, err := f.create(`"name":"q","initialNodeCount":1,` + config)
	f.refused(err, http.StatusForbidden, "'80.0' available")
	f.succeed(f.gke.DeleteNodePool(t.Context(), &pb.DeleteNodePoolRequest{Name: pool}))
	f.succeed(f.create(`"name":"q","initialNodeCount":260,` + config))
}

func TestListsFollowEveryChange(t *testing.T) {
	f := startWith(t, sim.Options{Delay: delay, ForeignPools: 1})
	expect := func(want string) {
		t.Helper()
		clusters, err := f.gke.ListClusters(t.Context(), &pb.ListClustersRequest{Parent: region})
		f.check(err)
		pools, err := f.gke.ListNodePools(t.Context(), &pb.ListNodePoolsRequest{Parent: cluster})
		f.check(err)
		demo := clusters.Clusters[1]
		f.equal("embedded pools", demo.NodePools, pools.NodePools)
		got := demo.Status.String() + ":"
		for _, p := range pools.NodePools {
			got += " " + p.Status.String()
		}
		f.equal("states", got, want)
	}
	expect("RUNNING: RUNNING")
	f.check(f.cloud.Remove("foreign-1"))
	expect("RUNNING:")

	op, err := f.updateCluster(cluster, `"desiredAddonsConfig":{"rayOperatorConfig":{"enabled":true}}`)
	expect("RECONCILING:")
	f.succeed(op, err)
	expect("RUNNING:")

	f.check(f.world.AddFault(sim.Fault{Kind: sim.StockOut}))
	op, err = f.create(`"initialNodeCount":1`)
	expect("RUNNING: PROVISIONING")
	f.end(op, err)
	expect("RUNNING: ERROR")
	f.world.ClearFaults()
	f.world.Advance(2 * delay)
	expect("RUNNING: RUNNING")
}
