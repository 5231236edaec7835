package tkeemu

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common"
	sdkerrors "github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common/errors"
	tchttp "github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common/http"
	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common/profile"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// delay is long enough that only Advance makes anything happen.
const delay = time.Hour

var versions = map[string]string{"tke": "2018-05-25", "as": "2018-04-19", "cvm": "2017-03-12", "vpc": "2017-03-12"}

type harness struct {
	t      *testing.T
	world  *sim.World
	cloud  *Cloud
	server *httptest.Server
	client *common.Client
}

func start(t *testing.T, opts sim.Options) *harness {
	h := &harness{t: t, world: sim.NewWorld(opts)}
	h.cloud = New(h.world)
	h.server = httptest.NewServer(h.cloud)
	t.Cleanup(h.server.Close)
	h.login(common.NewCredential(SecretID, SecretKey), Region)
	return h
}

func (h *harness) login(credential *common.Credential, region string) {
	p := profile.NewClientProfile()
	p.HttpProfile.Scheme, p.HttpProfile.Endpoint = "HTTP", h.server.Listener.Addr().String()
	p.DisableRegionBreaker = true
	h.client = common.NewCommonClient(credential, region, p).WithHttpTransport(h.server.Client().Transport)
}

// try calls an action, named as "service.Action", and returns the reply or the
// refusal as "Code: Message".
func (h *harness) try(call string, params object) (reply object, refused string) {
	h.t.Helper()
	service, action, _ := strings.Cut(call, ".")
	req, resp := tchttp.NewCommonRequest(service, versions[service], action), tchttp.NewCommonResponse()
	req.SetContext(h.t.Context())
	if err := req.SetActionParameters(with(object{}, params)); err != nil {
		h.t.Fatal(err)
	}
	err := h.client.Send(req, resp)
	if e, ok := errors.AsType[*sdkerrors.TencentCloudSDKError](err); ok {
		return nil, e.Code + ": " + e.Message
	}
	var body struct{ Response object }
	if err := errors.Join(err, json.Unmarshal(resp.GetBody(), &body)); err != nil {
		h.t.Fatal(err)
	}
	return body.Response, ""
}

func (h *harness) call(call string, params object) object {
	h.t.Helper()
	reply, refused := h.try(call, params)
	if refused != "" {
		h.t.Fatalf("%s: %s", call, refused)
	}
	return reply
}

func (h *harness) refused(call string, params object, want string) {
	h.t.Helper()
	if _, got := h.try(call, params); !strings.Contains(got, want) {
		h.t.Errorf("%s was refused with %q, want %q", call, got, want)
	}
}

// expect compares the value at a dotted path, as fmt prints it.
func (h *harness) expect(reply object, path, want string) {
	h.t.Helper()
	if got := at(reply, path); got != want {
		h.t.Errorf("%s = %s, want %s", path, got, want)
	}
}

func at(v any, path string) string {
	for step := range strings.SplitSeq(path, ".") {
		switch node := v.(type) {
		case object:
			v = node[step]
		case []any:
			if step == "#" {
				return strconv.Itoa(len(node))
			}
			i, err := strconv.Atoi(step)
			if err != nil || i >= len(node) {
				return "<missing>"
			}
			v = node[i]
		}
	}
	return fmt.Sprint(v)
}

func with(base, extra object) object {
	out := maps.Clone(base)
	maps.Copy(out, extra)
	return out
}

func (h *harness) text(o object) string {
	data, err := json.Marshal(o)
	if err != nil {
		h.t.Fatal(err)
	}
	return string(data)
}

// poolSpec holds changes to the three parts of a valid create request.
type poolSpec struct{ pool, group, launch object }

func (h *harness) request(s poolSpec) object {
	return with(object{
		"ClusterId": ClusterID, "Name": "web", "EnableAutoscale": false, "InstanceAdvancedSettings": object{},
		"AutoScalingGroupPara": h.text(with(object{"MinSize": 0, "MaxSize": 30, "DesiredCapacity": 2, "VpcId": VPCID, "SubnetIds": SubnetIDs()}, s.group)),
		"LaunchConfigurePara":  h.text(with(object{"InstanceType": "S5.LARGE16", "InstanceChargeType": postpaid, "SecurityGroupIds": []string{SecurityGroupID}}, s.launch)),
	}, s.pool)
}

// create returns the parameters that name the new pool.
func (h *harness) create(s poolSpec) object {
	h.t.Helper()
	return object{"ClusterId": ClusterID, "NodePoolId": h.call("tke.CreateClusterNodePool", h.request(s))["NodePoolId"]}
}

func (h *harness) running(s poolSpec) object {
	h.t.Helper()
	ref := h.create(s)
	h.world.Advance(delay)
	return ref
}

func (h *harness) detail(ref object) object {
	h.t.Helper()
	return h.call("tke.DescribeClusterNodePoolDetail", ref)
}

func (h *harness) fault(f sim.Fault) {
	if err := h.world.AddFault(f); err != nil {
		h.t.Fatal(err)
	}
}

// expectNodes counts the first pool's VMs by a property.
func (h *harness) expectNodes(by func(sim.Node) string, want map[string]int) {
	h.t.Helper()
	got := map[string]int{}
	for _, n := range h.cloud.Pools()[0].Nodes {
		got[by(n)]++
	}
	if !maps.Equal(got, want) {
		h.t.Errorf("nodes = %v, want %v", got, want)
	}
}

func byType(n sim.Node) string  { return n.MachineType }
func byZone(n sim.Node) string  { return n.Zone }
func byImage(n sim.Node) string { return n.Image }
func bySpot(n sim.Node) string  { return choose(n.Spot, "spot", "on-demand") }
