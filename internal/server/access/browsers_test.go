package access_test

import (
	"cmp"
	"net/http"
	"strings"
	"testing"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

const portal = "https://portal.example.com"

// fetch returns a reply's status and headers. Host is only a header: the request
// always goes to the test's own server.
func (r *rig) fetch(method, path, body string, sent headers) (int, http.Header) {
	r.t.Helper()
	req, err := http.NewRequestWithContext(r.t.Context(), method, "http://"+r.Daemon.HTTPAddr+path, strings.NewReader(body))
	must(r.t, err)
	for key, value := range sent {
		req.Header.Set(key, value)
	}
	req.Host, req.Close = cmp.Or(sent["Host"], req.Host), true
	response, err := new(http.Transport).RoundTrip(req)
	must(r.t, err)
	must(r.t, response.Body.Close())
	return response.StatusCode, response.Header
}

func TestForeignPagesCannotDriveTheAPI(t *testing.T) {
	t.Parallel()
	r := start(t, func(c *configpb.Config) { c.Access = &configpb.Access{CorsOrigins: []string{portal}} })
	own := "http://" + r.Daemon.HTTPAddr
	for what, test := range map[string]struct {
		sent headers
		want int
	}{
		"curl":                {headers{"Content-Type": "application/x-www-form-urlencoded"}, http.StatusOK},
		"localhost":           {headers{"Host": "localhost:8080"}, http.StatusOK},
		"IPv6":                {headers{"Host": "[::1]:8080"}, http.StatusOK},
		"own page":            {headers{"Origin": own, "Sec-Fetch-Site": "same-origin"}, http.StatusOK},
		"own page, old style": {headers{"Origin": own}, http.StatusOK},
		"listed origin":       {headers{"Origin": portal, "Sec-Fetch-Site": "cross-site"}, http.StatusOK},
		"foreign form":        {headers{"Origin": "https://other.example", "Content-Type": "text/plain"}, http.StatusForbidden},
		"foreign fetch":       {headers{"Origin": "https://other.example", "Sec-Fetch-Site": "cross-site"}, http.StatusForbidden},
		"another local port":  {headers{"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}, http.StatusForbidden},
		"sandboxed page":      {headers{"Origin": "null"}, http.StatusForbidden},
		"foreign image":       {headers{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, http.StatusForbidden},
		"foreign name":        {headers{"Host": "other.example", "Origin": "http://other.example", "Sec-Fetch-Site": "same-origin"}, http.StatusForbidden},
	} {
		write, _ := r.fetch(http.MethodPost, "/v1/"+gke+"/nodePools?nodePoolId=a&validateOnly=true", small, test.sent)
		read, _ := r.fetch(http.MethodGet, "/v1/clusters", "", test.sent)
		equal(t, what, []int{write, read}, []int{test.want, test.want})
	}
}

func TestCORS(t *testing.T) {
	t.Parallel()
	r := start(t, staff)
	preflight := func(origin string) string {
		_, reply := r.fetch(http.MethodOptions, "/v1/caller", "", headers{"Origin": origin, "Access-Control-Request-Method": "PATCH", "Access-Control-Request-Headers": "authorization,content-type"})
		return reply.Get("Access-Control-Allow-Origin")
	}
	equal(t, "with no list", preflight(portal), "")
	must(t, r.reload(func(c *configpb.Config) { c.Access.CorsOrigins = []string{portal} }))
	equal(t, "listed", preflight(portal), portal)
	equal(t, "not listed", preflight(portal+".other.example"), "")

	code, reply := r.fetch(http.MethodGet, "/v1/caller", "", headers{"Origin": portal, "Host": "nodepoold.example.com"})
	equal(t, "status", code, http.StatusUnauthorized)
	equal(t, "headers", []string{reply.Get("Access-Control-Allow-Origin"), reply.Get("WWW-Authenticate")}, []string{portal, `Bearer realm="nodepoold"`})
	code, _ = r.fetch(http.MethodGet, "/readyz", "", nil)
	equal(t, "a probe with no token", code, http.StatusOK)
}
