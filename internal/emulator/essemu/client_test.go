package essemu

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	openapi "github.com/alibabacloud-go/darabonba-openapi/v2/client"
	"github.com/alibabacloud-go/tea/dara"
	"github.com/alibabacloud-go/tea/tea"
	"github.com/google/go-cmp/cmp"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// delay is so long that only the test moves the clock.
const delay = time.Hour

const (
	ubuntu  = "ubuntu_22_04_x64_20G_alibase_20250113.vhd"
	region  = " RegionId=" + Region + " "
	machine = " InstanceTypes.1=ecs.g6.xlarge ImageId=" + ubuntu + " SecurityGroupId=" + SecurityGroupID + " "
)

// account drives an emulator through the vendor's SDK.
type account struct {
	*Cloud
	t      *testing.T
	server *httptest.Server

	keyID, secret string
	algorithm     *string
	inForm        bool
	// replied sees every successful reply.
	replied func(action string, body map[string]any)
}

func newAccount(t *testing.T, opts sim.Options) *account {
	c := New(sim.NewWorld(opts))
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if !c.Claims(r) {
			t.Errorf("the emulator does not claim %s", r.URL)
		}
		c.ServeHTTP(rw, r)
	}))
	t.Cleanup(server.Close)
	return &account{Cloud: c, t: t, server: server, keyID: AccessKeyID, secret: AccessKeySecret}
}

func (a *account) Call(r *http.Request, _ *http.Transport) (*http.Response, error) {
	return a.server.Client().Do(r)
}

// words reads "name=value" words. The last of a name wins, and "name=-" takes
// it away.
func words(text string) params {
	p := params{}
	for word := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(word, "=")
		if p[name] = value; value == "-" {
			delete(p, name)
		}
	}
	return p
}

func (a *account) send(action string, p params) (map[string]any, error) {
	client, err := openapi.NewClient(&openapi.Config{
		AccessKeyId: &a.keyID, AccessKeySecret: &a.secret, SignatureAlgorithm: a.algorithm,
		Endpoint: new(a.server.Listener.Addr().String()), Protocol: new("http"), HttpClient: a,
	})
	if err != nil {
		return nil, err
	}
	request, form := &openapi.OpenApiRequest{Query: map[string]*string{}}, map[string]any{}
	for name, value := range p {
		if a.inForm {
			form[name], request.Body = value, form
		} else {
			request.Query[name] = &value
		}
	}
	version := essVersion
	if known, ok := a.actions[action]; ok {
		version = known.version
	}
	result, err := client.CallApiWithCtx(a.t.Context(), &openapi.Params{
		Action: &action, Version: &version, Protocol: new("HTTPS"), Pathname: new("/"), Method: new("POST"),
		AuthType: new("AK"), Style: new("RPC"), ReqBodyType: new("formData"), BodyType: new("json"),
	}, request, &dara.RuntimeOptions{})
	body, _ := result["body"].(map[string]any)
	return body, err
}

// do makes a call that must succeed.
func (a *account) do(action, text string) map[string]any {
	a.t.Helper()
	body, err := a.send(action, words(text))
	if err != nil {
		a.t.Fatalf("%s %s: %v", action, text, err)
	}
	if a.replied != nil {
		a.replied(action, body)
	}
	return body
}

// refused makes a call that must fail with the code.
func (a *account) refused(code, action, text string) {
	a.t.Helper()
	_, err := a.send(action, words(text))
	var sdkErr *tea.SDKError
	if !errors.As(err, &sdkErr) || *sdkErr.Code != code {
		a.t.Errorf("%s %.200s: got %v, want %s", action, text, err, code)
	}
}

// at follows a path of field names and list indexes. An absent value is "".
func at(v any, path string) string {
	for step := range strings.SplitSeq(path, "/") {
		switch node := v.(type) {
		case map[string]any:
			v = node[step]
		case []any:
			if step == "len" {
				return strconv.Itoa(len(node))
			}
			v = nil
			if i, _ := strconv.Atoi(step); i < len(node) {
				v = node[i]
			}
		}
	}
	if v == nil {
		return ""
	}
	return fmt.Sprint(v)
}

// expect checks "path=value" words below a prefix.
func (a *account) expect(body map[string]any, prefix, text string) {
	a.t.Helper()
	for path, want := range words(text) {
		if got := at(body, prefix+path); got != want {
			whole, _ := json.Marshal(body)
			a.t.Errorf("%s = %q, want %q in %.1500s", prefix+path, got, want, whole)
		}
	}
}

func (a *account) expectGroup(group, text string) {
	a.t.Helper()
	id := words(group)["ScalingGroupId"]
	a.expect(a.do("DescribeScalingGroups", region+"ScalingGroupId.1="+id), "ScalingGroups/ScalingGroup/0/", text)
}

func (a *account) expectActivity(group, text string) {
	a.t.Helper()
	a.expect(a.do("DescribeScalingActivities", region+group), "ScalingActivities/ScalingActivity/0/", text)
}

// expectNodes checks the first pool's nodes, each written "type zone [spot]".
func (a *account) expectNodes(want ...string) {
	a.t.Helper()
	var got []string
	for _, n := range a.Pools()[0].Nodes {
		text := strings.TrimPrefix(n.MachineType, "ecs.") + " " + strings.TrimPrefix(n.Zone, Region+"-")
		if n.Spot {
			text += " spot"
		}
		got = append(got, text)
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		a.t.Errorf("nodes (-want +got):\n%s", diff)
	}
}

func groupParameters() string {
	text := region + "MinSize=0 MaxSize=100 "
	for i, id := range VSwitchIDs() {
		text += fmt.Sprintf("VSwitchIds.%d=%s ", i+1, id)
	}
	return text
}

// newGroup returns the new group's ID as a parameter.
func (a *account) newGroup(text string) string {
	a.t.Helper()
	id := at(a.do("CreateScalingGroup", groupParameters()+text), "ScalingGroupId")
	a.world.Advance(a.world.Delay / 10)
	return " ScalingGroupId=" + id + " "
}

func (a *account) newConfiguration(group, text string) string {
	a.t.Helper()
	return at(a.do("CreateScalingConfiguration", group+machine+text), "ScalingConfigurationId")
}

// start enables a new group.
func (a *account) start(groupText, configurationText string) string {
	a.t.Helper()
	group := a.newGroup(groupText)
	a.do("EnableScalingGroup", group+"ActiveScalingConfigurationId="+a.newConfiguration(group, configurationText))
	return group
}

// settle lets one periodic check and one launch pass, or one failed retry.
func (a *account) settle() { a.world.Advance(delay + delay/4) }

func (a *account) fault(f sim.Fault) {
	a.t.Helper()
	if err := a.world.AddFault(f); err != nil {
		a.t.Fatal(err)
	}
}
