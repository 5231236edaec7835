package service

import (
	"strings"
	"testing"
)

func TestOnlyPlainRelativeNamesAreNames(t *testing.T) {
	longest := strings.Repeat("a", maxID)
	for name, pattern := range map[string]string{
		"clusters/a": clusterPattern, "clusters/a-1/nodePools/" + longest: poolPattern,

		"": "", "clusters": "", "clusters/": "", "clusters/-": "", "clusters/A": "", "clusters/{a}": "", "{clusters}/a": "",
		"/clusters/a": "", "//nodepoold.io/clusters/a": "", "clusters/a/": "", "clusters//a": "", "regions/a": "",
		"clusters/a/nodePools": "", "clusters/a/nodePools/": "", "clusters/a/nodePools/b/": "", "clusters/a/nodePools/b/nodes/c": "",
		"clusters/-/nodePools/b": "", "clusters/a/nodepools/b": "", "clusters/a/nodePools/b-": "", "clusters/a/nodePools/a" + longest: "",
	} {
		for _, tried := range []string{clusterPattern, poolPattern} {
			if got := isName(name, tried); got != (tried == pattern) {
				t.Errorf("%q fits %s: %t", name, tried, got)
			}
		}
	}
}
