package inventory

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/nodepoold/nodepoold/internal/clusters"
)

// table holds the pools' entries. No change takes time in proportion to their number.
type table struct {
	byName  map[string]*entry
	ordered btree.Map[string, *entry]
	// counts is by cluster.
	counts map[string]int
}

func newTable() *table { return &table{byName: map[string]*entry{}, counts: map[string]int{}} }

func (t *table) get(name string) *entry { return t.byName[name] }

func (t *table) set(name string, e *entry) {
	t.byName[name] = e
	if _, replaced := t.ordered.Set(name, e); !replaced {
		t.counts[clusters.ClusterName(name)]++
	}
}

func (t *table) remove(name string) {
	delete(t.byName, name)
	if _, found := t.ordered.Delete(name); found {
		t.counts[clusters.ClusterName(name)]--
	}
}

// scan yields, in order, the entries whose names start with prefix and come after the given one.
func (t *table) scan(prefix, after string) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		t.ordered.Ascend(max(prefix, after+"\x00"), func(name string, e *entry) bool { return strings.HasPrefix(name, prefix) && yield(e) })
	}
}
