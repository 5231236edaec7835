package tkeemu

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestAuthentication(t *testing.T) {
	h := start(t, sim.Options{})
	for want, credential := range map[string]*common.Credential{
		"AuthFailure.SignatureFailure": common.NewCredential(SecretID, "wrong"),
		"AuthFailure.SecretIdNotFound": common.NewCredential("wrong", SecretKey),
		"AuthFailure.TokenFailure":     common.NewCredential(TemporarySecretID, SecretKey),
	} {
		h.login(credential, Region)
		h.refused("cvm.DescribeZones", nil, want)
	}
	if calls := h.world.Calls(); len(calls) != 0 {
		t.Errorf("unauthenticated calls were logged: %v", calls)
	}
	h.login(common.NewTokenCredential(TemporarySecretID, SecretKey, SessionToken), Region)
	h.expect(h.call("cvm.DescribeZones", nil), "TotalCount", "3")
	h.login(common.NewCredential(SecretID, SecretKey), "ap-tokyo")
	h.refused("cvm.DescribeZones", nil, "UnsupportedRegion")
}

func TestOldSignatureIsRefusedWithHTTP200(t *testing.T) {
	req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader("{}"))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-TC-Timestamp", strconv.FormatInt(time.Now().Add(-6*time.Minute).Unix(), 10))
	req.Header.Set("Authorization", algorithm+" Credential="+SecretID+"/2026-01-01/cvm/tc3_request, SignedHeaders=content-type;host, Signature=0")
	rec := httptest.NewRecorder()
	New(sim.NewWorld(sim.Options{})).ServeHTTP(rec, req)
	if body := rec.Body.String(); rec.Code != http.StatusOK || !strings.Contains(body, "SignatureExpire") || !strings.Contains(body, "RequestId") {
		t.Errorf("got %d %s", rec.Code, body)
	}
}

func TestCreateRefusals(t *testing.T) {
	h := start(t, sim.Options{})
	bid := object{"SpotOptions": object{"MaxPrice": "1"}}
	for want, spec := range map[string]poolSpec{
		"UnknownParameter: The parameter `name`":  {pool: object{"name": "web"}},
		"`Labels.0.Key` is not recognized":        {pool: object{"Labels": []object{{"Key": "a", "Value": "b"}}}},
		"required parameter `EnableAutoscale`":    {pool: object{"EnableAutoscale": nil}},
		"parameter `LaunchConfigurePara` is not":  {pool: object{"LaunchConfigurePara": object{}}},
		"not a valid JSON object":                 {pool: object{"AutoScalingGroupPara": "{} {}"}},
		"InvalidParameter.OsNotSupport":           {pool: object{"NodePoolOs": "tlinux2.2x86_64"}},
		"invalid taint":                           {pool: object{"Taints": []taint{{"a", "b", "NO_SCHEDULE"}}}},
		"UserScript must be base64":               {pool: object{"InstanceAdvancedSettings": object{"UserScript": "#!/bin/sh"}}},
		"Code=UnknownParameter":                   {group: object{"SubnetIDs": SubnetIDs()}},
		"parameter `MinSize` is not valid":        {group: object{"MinSize": "0"}},
		"MinSize and MaxSize must be set":         {group: object{"MinSize": nil}},
		"group name can not be set":               {group: object{"AutoScalingGroupName": "mine"}},
		"Code=InvalidParameterValue.Size":         {group: object{"MaxSize": 1}},
		"Code=InvalidParameterValue.SubnetIds":    {group: object{"SubnetIds": []string{OtherVPCSubnet}}},
		"`BALANCE` of the parameter":              {group: object{"MultiZoneSubnetPolicy": "BALANCE"}},
		"image id can not be set":                 {launch: object{"ImageId": CustomImageID}},
		"Code=InvalidParameter.Conflict":          {launch: object{"InstanceTypes": []string{"S6.LARGE16"}}},
		"does not support the instance type":      {launch: object{"InstanceType": "SR1.LARGE16"}},
		"MissingParameter.InstanceMarketOptions":  {launch: object{"InstanceChargeType": spotPaid}},
		"InvalidParameter.ParameterMustBeDeleted": {launch: object{"InstanceMarketOptions": bid}},
		"InstanceTypeNotSupported":                {group: object{"SubnetIds": []string{Subnet1}}, launch: object{"InstanceType": "M6.4XLARGE128"}},
		"SPOT_MIXED needs": {
			group:  object{"InstanceAllocationPolicy": "SPOT_MIXED"},
			launch: object{"InstanceChargeType": spotPaid, "InstanceMarketOptions": bid},
		},
	} {
		h.refused("tke.CreateClusterNodePool", h.request(spec), want)
	}
	h.cloud.SetPoolQuota(0)
	h.refused("tke.CreateClusterNodePool", h.request(poolSpec{}), "LaunchConfigurationQuotaNotEnough")
	if pools := h.cloud.Pools(); len(pools) != 0 {
		t.Errorf("refused creates left %v", pools)
	}
}

func TestPaging(t *testing.T) {
	h := start(t, sim.Options{Delay: delay, ForeignPools: 25})
	h.expect(h.call("tke.DescribeClusterNodePools", object{"ClusterId": ClusterID}), "NodePoolSet.#", "25")
	first := h.call("as.DescribeAutoScalingGroups", nil)
	h.expect(first, "TotalCount", "25")
	h.expect(first, "AutoScalingGroupSet.#", "20")
	h.expect(h.call("as.DescribeAutoScalingGroups", object{"Offset": 20}), "AutoScalingGroupSet.#", "5")
	h.expect(h.call("tke.DescribeClusterInstances", object{"ClusterId": ClusterID, "Limit": 100}), "InstanceSet.#", "51")
	h.refused("as.DescribeAutoScalingGroups", object{"Limit": 101}, "LimitExceeded")
	h.refused("as.DescribeAutoScalingGroups", object{"AutoScalingGroupIds": []string{"asg-1"}, "Filters": []filter{{"tag-key", []string{"a"}}}}, "Conflict")
	h.refused("cvm.DescribeInstanceTypeConfigs", object{"Filters": []filter{{"zone", Zones()}}}, "InvalidFilterValue.LimitExceeded")
	h.refused("vpc.DescribeSubnets", object{"Limit": 2}, "InvalidParameter")
	h.expect(h.call("vpc.DescribeSubnets", object{"Limit": "2"}), "SubnetSet.#", "2")
}

func TestInjectedFaults(t *testing.T) {
	h := start(t, sim.Options{})
	for kind, want := range map[sim.Kind]string{
		sim.Throttle: "RequestLimitExceeded", sim.Error: "InternalError", sim.Busy: "ResourceUnavailable.ClusterState",
		sim.Denied: "UnauthorizedOperation", sim.LoseReply: "ClientError.NetworkError",
	} {
		h.fault(sim.Fault{Kind: kind, Count: 1})
		h.refused("tke.CreateClusterNodePool", h.request(poolSpec{}), want)
	}
	if pools := h.cloud.Pools(); len(pools) != 1 || len(pools[0].Nodes) != 2 {
		t.Errorf("want only the pool whose reply was lost, got %v", pools)
	}
}
