package inventory

import (
	"hash/fnv"
	"maps"
	"slices"
	"strconv"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
)

// A cluster turns stale and recovers with no write to its pools, so the log of
// events does not show it. Each watcher therefore tracks which clusters it has shown
// as stale, and its resume tokens end in a mark of that.
const (
	markSeparator = "~"
	// mixedMark is for a watcher that is half way through being told.
	mixedMark = "mixed"
)

// staleClusters holds the STALE condition of each cluster that has one.
type staleClusters map[string]*pb.Condition

func (inv *Inventory) staleAmong(clusters []string) (stale staleClusters) {
	for _, name := range clusters {
		if condition := inv.Stale(name); condition != nil {
			if stale == nil {
				stale = staleClusters{}
			}
			stale[name] = condition
		}
	}
	return stale
}

func (s staleClusters) names() []string { return slices.Sorted(maps.Keys(s)) }

// sameCause leaves out the message, which may differ with every failed sync.
func sameCause(a, b *pb.Condition) bool {
	return (a == nil) == (b == nil) && a.GetReason() == b.GetReason()
}

// mark is empty if no cluster is stale.
func (s staleClusters) mark() string {
	if len(s) == 0 {
		return ""
	}
	hash := fnv.New64a()
	for _, name := range s.names() {
		_, _ = hash.Write([]byte(name + " " + s[name].GetReason() + " ")) // never fails
	}
	return strconv.FormatUint(hash.Sum64(), 36)
}

func marked(token, mark string) string {
	if mark == "" {
		return token
	}
	return token + markSeparator + mark
}

// show returns a pool that has a STALE condition exactly if its cluster is in s.
func (s staleClusters) show(pool *pb.NodePool) *pb.NodePool {
	isStale := func(c *pb.Condition) bool { return c.GetType() == pb.Condition_STALE }
	want, conditions := s[clusters.ClusterName(pool.GetName())], pool.GetStatus().GetConditions()
	if want == nil && !slices.ContainsFunc(conditions, isStale) {
		return pool
	}
	if conditions = slices.DeleteFunc(slices.Clone(conditions), isStale); want != nil {
		conditions = slices.Insert(conditions, 0, want)
	}
	pool = shallow(pool)
	pool.Status = shallow(pool.GetStatus())
	pool.Status.Conditions = conditions
	return pool
}
