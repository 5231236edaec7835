package gkeemu

import (
	"encoding/base64"
	"hash/crc32"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// projectURL starts every link. Its host is not the one that clients call.
	projectURL = "https://www.googleapis.com/compute/v1/projects/" + ProjectID
	regionURL  = projectURL + "/regions/" + Region
	// pageSize is both the default and the largest page.
	pageSize = 500
)

var listParams = []string{"filter", "maxResults", "orderBy", "pageToken", "returnPartialSuccess"}

// resource holds the fields that all of Compute's zonal resources have.
type resource struct {
	Kind     string `json:"kind"`
	ID       uint32 `json:"id,string"`
	Name     string `json:"name"`
	Zone     string `json:"zone"`
	SelfLink string `json:"selfLink"`
}

// named is a resource in a list.
type named interface{ name() string }

func (r resource) name() string { return r.Name }

func zoneURL(zone string) string { return projectURL + "/zones/" + zone }

func newResource(kind, zone, name string) resource {
	link := zoneURL(zone) + "/" + kind + "s/" + name
	return resource{Kind: "compute#" + kind, ID: crc32.ChecksumIEEE([]byte(link)), Name: name, Zone: zoneURL(zone), SelfLink: link}
}

type list[T named] struct {
	Kind          string `json:"kind"`
	Items         []T    `json:"items,omitempty"`
	NextPageToken string `json:"nextPageToken,omitempty"`
	SelfLink      string `json:"selfLink"`
}

func listRoute[T named](collection, kind string, all func(zone string) []T) route {
	return computeRoute(http.MethodGet, "/"+collection, collection+".list", func(r *request) (list[T], error) {
		zone := r.path["zone"]
		items, next, err := page(r, all(zone))
		return list[T]{kind, items, next, zoneURL(zone) + "/" + collection}, err
	}, listParams...)
}

func getRoute[T named](collection, param string, all func(zone string) []T) route {
	return computeRoute(http.MethodGet, "/"+collection+"/{"+param+"}", collection+".get", func(r *request) (*T, error) {
		for _, item := range all(r.path["zone"]) {
			if item.name() == r.path[param] {
				return &item, nil
			}
		}
		return nil, computeNotFound(r.path["zone"], collection, r.path[param])
	})
}

// page filters the items and returns the page that the request asks for, in
// order of name, with the token of the next.
func page[T named](r *request, items []T) ([]T, string, error) {
	size := pageSize
	if text := r.query.Get("maxResults"); text != "" && text != "0" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > pageSize {
			return nil, "", computeInvalid("maxResults", text, "Must be between 0 and 500.")
		}
		size = n
	}
	if order := r.query.Get("orderBy"); order != "" && order != "name" {
		return nil, "", computeInvalid("orderBy", order, "Only sorting by name is supported.")
	}
	token := r.query.Get("pageToken")
	raw, err := base64.RawURLEncoding.DecodeString(token)
	last, ours := strings.CutPrefix(string(raw), "after:")
	if token != "" && (err != nil || !ours) {
		return nil, "", computeInvalid("pageToken", token, "Supplied restart token is invalid.")
	}
	filter, err := nameFilter(r.query.Get("filter"))
	if err != nil {
		return nil, "", err
	}
	items = slices.DeleteFunc(items, func(item T) bool { return item.name() <= last || !filter.MatchString(item.name()) })
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(a.name(), b.name()) })
	if len(items) <= size {
		return items, "", nil
	}
	return items[:size], base64.RawURLEncoding.EncodeToString([]byte("after:" + items[size-1].name())), nil
}

// nameFilter reads "name = literal" and "name eq pattern".
func nameFilter(filter string) (*regexp.Regexp, error) {
	operand := func(s string) string { return strings.Trim(s, ` "'`) }
	invalid := computeInvalid("filter", filter, "Invalid list filter expression.")
	pattern := ".*"
	if rest, ok := strings.CutPrefix(filter, "name eq "); ok {
		pattern = operand(rest)
	} else if field, value, ok := strings.Cut(filter, "="); ok && operand(field) == "name" {
		pattern = strings.ReplaceAll(regexp.QuoteMeta(operand(value)), `\*`, ".*")
	} else if filter != "" {
		return nil, invalid
	}
	re, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return nil, invalid
	}
	return re, nil
}
