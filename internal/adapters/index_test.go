package adapters

import (
	"slices"
	"strings"
	"testing"
)

func TestIndexGivesEachItemOnceAndInOrder(t *testing.T) {
	x := NewIndex([]string{"c", "a b", "", "b", "a"}, strings.Fields)
	for keys, want := range map[string][]string{"a": {"a b", "a"}, "b a c": {"c", "a b", "b", "a"}, "d": nil, "": nil} {
		if got := x.Under(strings.Fields(keys)...); !slices.Equal(got, want) {
			t.Errorf("under %q: got %q, want %q", keys, got, want)
		}
	}
}
