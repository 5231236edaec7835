package rollouts

import (
	"cmp"
	"math"
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
)

const defaultCanary, defaultConcurrent, defaultPerCluster = 1, 4, 1

func perCluster(spec *pb.Rollout) int { return int(cmp.Or(spec.GetMaxPerCluster(), defaultPerCluster)) }

// waveSize returns the most pools in a wave, once so many have had their nodes replaced.
func waveSize(spec *pb.Rollout, proven int) (size int, canary bool) {
	size = int(cmp.Or(spec.GetMaxConcurrent(), defaultConcurrent))
	if lacking := int(*cmp.Or(spec.Canary, new(int32(defaultCanary)))) - proven; lacking > 0 {
		return min(lacking, size), true
	}
	return size, false
}

// tried counts the pools in these states that have nodes to replace. One with none
// shows nothing of the new image, and so is no canary.
func tried(spec *pb.Rollout, states ...pb.RolloutStatus_Pool_State) (n int) {
	for _, t := range spec.GetStatus().GetPools() {
		if slices.Contains(states, t.GetState()) && t.GetNodesTotal() > 0 {
			n++
		}
	}
	return n
}

// candidate is a pool whose turn has not come.
type candidate struct {
	*target
	index   int
	cluster string
}

// queue returns those pools in the order in which they are taken: any that failed before,
// and then the smallest, so that a bad image meets few nodes first.
func queue(spec *pb.Rollout) (all []candidate) {
	for i, t := range spec.GetStatus().GetPools() {
		if t.GetState() == pending {
			all = append(all, candidate{t, i, clusters.ClusterName(t.GetName())})
		}
	}
	rank := func(c candidate) int32 {
		if c.GetOperation() != "" {
			return -1
		}
		return cmp.Or(c.GetNodesTotal(), math.MaxInt32)
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(rank(a), rank(b)) })
	return all
}

// forecast returns the waves to come, if every pool can start when its turn comes.
func forecast(spec *pb.Rollout) (waves []*pb.RolloutStatus_Wave) {
	proven := tried(spec, rolled, rolling)
	for left := queue(spec); len(left) > 0; {
		size, canary := waveSize(spec, proven)
		wave, inCluster := &pb.RolloutStatus_Wave{Canary: canary}, map[string]int{}
		left = slices.DeleteFunc(left, func(c candidate) bool {
			if len(wave.GetPools()) == size || inCluster[c.cluster] == perCluster(spec) {
				return false
			}
			inCluster[c.cluster]++
			wave.Pools, proven = append(wave.Pools, c.GetName()), proven+min(int(c.GetNodesTotal()), 1)
			return true
		})
		waves = append(waves, wave)
	}
	return waves
}
