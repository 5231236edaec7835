package inventory

import (
	"hash/fnv"
	"maps"
	"slices"
	"strconv"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
)

// A cluster becomes stale and recovers without any write to its pools, so the
// event log does not show it. Each watcher therefore tracks which clusters it
// has reported as stale, and its resume tokens end in a hash of that set,
// called the mark.
const (
	markSeparator = "~"
	// mixedMark is the mark while a change of staleness has been sent for only
	// some pools. A watch that resumes with it is sent all its pools again.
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

// sameCause compares two STALE conditions by reason only, since the message may
// differ with every failed sync.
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
