package okeemu

import (
	"slices"
	"testing"

	oke "github.com/oracle/oci-go-sdk/v65/containerengine"
	"github.com/oracle/oci-go-sdk/v65/core"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestListsSpanClusters(t *testing.T) {
	f := startWith(t, sim.Options{Delay: delay, Clusters: 3, ForeignPools: 2, ForeignNodes: 20})
	spec := poolSpec(1)
	spec.ClusterId = new(demoClusterID(2))
	f.running(spec)
	f.ok(f.cloud.Remove(f.cloud.Pools()[0].ID))

	clustersOfPools := func(cluster *string) map[string]int {
		counts := map[string]int{}
		for req := (oke.ListNodePoolsRequest{CompartmentId: new(CompartmentID), ClusterId: cluster, Limit: new(2)}); ; {
			r, err := f.oke.ListNodePools(t.Context(), req)
			f.ok(err)
			for _, p := range r.Items {
				counts[*p.ClusterId]++
			}
			if req.Page = r.OpcNextPage; req.Page == nil {
				return counts
			}
		}
	}
	f.equal("the compartment's pools", clustersOfPools(nil), map[string]int{ClusterID: 1, demoClusterID(1): 2, demoClusterID(2): 3})
	f.equal("one cluster's pools", clustersOfPools(spec.ClusterId), map[string]int{demoClusterID(2): 3})

	var want, got []string
	for _, p := range f.cloud.Pools() {
		for _, n := range p.Nodes {
			want = append(want, n.ID)
		}
	}
	slices.Reverse(want)
	var sizes []int
	for req := (core.ListInstancesRequest{CompartmentId: new(CompartmentID)}); len(sizes) == 0 || req.Page != nil; {
		r, err := f.compute.ListInstances(t.Context(), req)
		f.ok(err)
		for _, vm := range r.Items {
			got = append(got, *vm.Id)
		}
		sizes, req.Page = append(sizes, len(r.Items)), r.OpcNextPage
	}
	f.equal("pages of instances", sizes, []int{50, 50, 1})
	f.equal("instances, newest first", got, want)
}
