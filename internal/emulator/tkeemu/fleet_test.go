package tkeemu

import (
	"testing"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestClustersShareOneRegion(t *testing.T) {
	h := start(t, sim.Options{Delay: delay, Clusters: 3, ForeignPools: 2, ForeignNodes: 4})
	third := object{"ClusterId": demoClusterID(2)}
	id := h.call("tke.CreateClusterNodePool", h.request(poolSpec{pool: third}))["NodePoolId"]
	h.world.Advance(delay)
	h.expect(h.call("tke.DescribeClusterNodePools", third), "TotalCount", "3")
	h.expect(h.call("tke.DescribeClusterInstances", third), "TotalCount", "10")
	h.refused("tke.DescribeClusterNodePoolDetail", object{"ClusterId": ClusterID, "NodePoolId": id}, "record not found")
	h.expect(h.call("as.DescribeAccountLimits", nil), "MaxNumberOfLaunchConfigurations", "156")
	h.expect(h.call("as.DescribeAutoScalingGroups", nil), "TotalCount", "7")
	h.expect(h.call("cvm.DescribeInstances", nil), "TotalCount", "26")

	vm := object{"InstanceIds": []string{h.cloud.Pools()[6].Nodes[0].ID}}
	h.expect(h.call("cvm.DescribeInstances", vm), "TotalCount", "1")
	h.call("tke.DeleteClusterNodePool", with(third, object{"NodePoolIds": []any{id}, "KeepInstance": false}))
	h.world.Advance(delay)
	h.expect(h.call("as.DescribeAutoScalingGroups", nil), "TotalCount", "6")
	h.expect(h.call("cvm.DescribeInstances", vm), "TotalCount", "0")
}
