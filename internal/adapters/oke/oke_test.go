package oke

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	ce "github.com/oracle/oci-go-sdk/v65/containerengine"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/okeemu"
)

func TestNewNamesTheKeyAtFault(t *testing.T) {
	t.Setenv("OKE_TEST_KEY", "-----BEGIN RSA PRIVATE KEY-----\nc2VjcmV0\n-----END RSA PRIVATE KEY-----")
	env := func(name string) *configpb.Secret { return &configpb.Secret{Source: &configpb.Secret_Env{Env: name}} }
	for key, spoil := range map[string]func(*configpb.Oke){
		"region":                 func(c *configpb.Oke) { c.Region = "us.example" },
		"clusterId":              func(c *configpb.Oke) { c.ClusterId += "/.." },
		"compartmentId":          func(c *configpb.Oke) { c.CompartmentId = okeemu.ClusterID },
		"subnets":                func(c *configpb.Oke) { c.Subnets[okeemu.Zone2] = "workers" },
		"securityGroups":         func(c *configpb.Oke) { c.SecurityGroups = []string{""} },
		"podSubnets":             func(c *configpb.Oke) { c.PodSubnets = []string{okeemu.VCNID} },
		"credentials.tenancyId":  func(c *configpb.Oke) { c.GetCredentials().TenancyId = okeemu.UserID },
		"credentials.userId":     func(c *configpb.Oke) { c.GetCredentials().UserId = "me" },
		"credentials.privateKey": func(c *configpb.Oke) { c.GetCredentials().PrivateKey = env("OKE_TEST_KEY") },
		"credentials.passphrase": func(c *configpb.Oke) { c.GetCredentials().Passphrase = env("OKE_TEST_UNSET") },
	} {
		cfg := testConfig(t, "http://127.0.0.1:1")
		spoil(cfg)
		_, err := New(cfg, adapters.Env{})
		equal(t, key, blame(err), "INVALID_SPEC "+key)
	}
}

// failWith returns the error of a write that gets this reply, and checks that
// it is sent only once unless it is throttled.
func failWith(t *testing.T, status int, code string, message func(*http.Request) string) *adapters.Error {
	t.Helper()
	var tries atomic.Int32
	a := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tries.Add(1)
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Opc-Request-Id", "request-1")
		w.WriteHeader(status)
		_, _ = w.Write(must(json.Marshal(map[string]string{"code": code, "message": message(r)})))
	}))
	_, err := call(t.Context(), &a.clients, a.engine.DeleteNodePool, ce.DeleteNodePoolRequest{NodePoolId: new("ocid1.nodepool.oc1.phx.a")})
	e, ok := errors.AsType[*adapters.Error](err)
	if !ok {
		t.Fatalf("%v is not classified", err)
	}
	equal(t, code+" is tried again", tries.Load() > 1, e.Class == adapters.Throttled)
	return e
}

func TestErrorClasses(t *testing.T) {
	for _, c := range []struct {
		status        int
		code, message string
		want          adapters.Class
	}{
		{400, "InvalidParameter", "Invalid nodeShape", adapters.Invalid},
		{400, "RelatedResourceNotAuthorizedOrNotFound", "", adapters.Invalid},
		{400, "LimitExceeded", "", adapters.Quota},
		{400, "QuotaExceeded", "", adapters.Quota},
		{401, "NotAuthenticated", "", adapters.Auth},
		{403, "NotAllowed", "", adapters.Auth},
		{404, "NotAuthorizedOrNotFound", "", adapters.Auth},
		{404, "NotFound", "", adapters.Invalid},
		{409, "IncorrectState", "", adapters.Busy},
		{409, "LockConflict", "", adapters.Busy},
		{409, "Conflict", "", adapters.Refused},
		{409, "InvalidatedRetryToken", "", adapters.Refused},
		{412, "NoEtagMatch", "", adapters.Busy},
		{429, "TooManyRequests", "LimitExceeded", adapters.Throttled},
		{500, "InternalError", "Out of host capacity.", adapters.StockOut},
		{500, "InternalError", "", adapters.Unavailable},
		{501, "MethodNotImplemented", "", adapters.Refused},
		{503, "ServiceUnavailable", "", adapters.Unavailable},
	} {
		e := failWith(t, c.status, c.code, func(*http.Request) string { return c.message })
		equal(t, c.code, []string{string(e.Class), e.Action, e.Code, e.RequestID}, []string{string(c.want), deleteNodePool, c.code, "request-1"})
	}
	equal(t, "a dropped connection", failWith(t, 0, "", nil).Class, adapters.Unavailable)
}

func TestMessagesAreScrubbed(t *testing.T) {
	e := failWith(t, 400, "InvalidParameter", func(r *http.Request) string {
		return "bad " + okeemu.SubnetID + " " + encode(managedScript) + " " + r.Header.Get("Authorization")
	})
	if !strings.HasPrefix(e.Message, "bad "+okeemu.SubnetID+" [redacted] ") || strings.Contains(e.Message, "signature=") || strings.Contains(e.Message, okeemu.Fingerprint) {
		t.Errorf("got %q", e.Message)
	}
}

func FuzzOCIDIsOnePathSegment(f *testing.F) {
	for _, seed := range []string{okeemu.TenancyID, okeemu.KMSKeyID, "ocid1.instance.oc1.eu-frankfurt-1.abc", "..", okeemu.ClusterID + "/..", okeemu.ClusterID + "\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if kindOf(id) != "" && (url.PathEscape(id) != id || path.Base(path.Clean("/a/"+id)) != id) {
			t.Errorf("%q passes for an OCID", id)
		}
	})
}
