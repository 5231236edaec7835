package essemu

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestClustersShareOneRegion(t *testing.T) {
	a := newAccount(t, sim.Options{Clusters: 3, ForeignPools: 2, ForeignNodes: 4})
	vSwitch := demoVSwitchIDs(2)[0]
	expectRegion := func(groups, instances, addresses string) {
		t.Helper()
		a.expect(a.do("DescribeScalingGroups", region), "", "TotalCount="+groups)
		a.expect(a.do("DescribeScalingConfigurations", region), "", "TotalCount="+groups)
		a.expect(a.do("DescribeScalingInstances", region), "", "TotalCount="+instances)
		a.expect(a.do("DescribeVSwitches", "VSwitchId="+vSwitch), "VSwitches/VSwitch/0/", "AvailableIpAddressCount="+addresses)
	}
	expectRegion("6", "24", "8184")
	const name = "demo-3-foreign-1"
	a.expect(a.do("DescribeScalingGroups", region+"ScalingGroupName.1="+name), "", "TotalCount=1 ScalingGroups/ScalingGroup/0/VSwitchId="+vSwitch)
	a.refused("InvalidScalingGroupName.Duplicate", "CreateScalingGroup", groupParameters()+"ScalingGroupName="+name)

	a.do("DeleteScalingGroup", "ForceDelete=true ScalingGroupId="+a.Pools()[4].ID)
	expectRegion("5", "20", "8186")
	a.newGroup("ScalingGroupName=" + name)
}

func TestVSwitchesDoNotOverlap(t *testing.T) {
	var seen []netip.Prefix
	for id, v := range newVSwitches(sim.MaxClusters) {
		block := netip.MustParsePrefix(v.block.String())
		if address := netip.MustParseAddr(v.block.address(123_456)); !block.Contains(address) || slices.ContainsFunc(seen, block.Overlaps) {
			t.Errorf("%s: %s overlaps another block, or lacks %s", id, block, address)
		}
		seen = append(seen, block)
	}
}
