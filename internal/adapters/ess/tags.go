package ess

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

const maxTags, maxTagLength = 20, 128

// The tags that mark a group as ours.
const (
	clusterTag = "nodepoold-cluster"
	uidTag     = "nodepoold-uid"
	poolTag    = "nodepoold-pool"
)

// ackNamePrefix starts the name of the group behind an ACK node pool.
const ackNamePrefix = "acs-nodePool-"

var (
	markerTags = []string{clusterTag, uidTag, poolTag}
	// ackTags mark the group, or the configuration, behind an ACK node pool.
	ackTags = []string{"ack.aliyun.com", "ack.alibabacloud.com/nodepool-id"}
)

// hiddenTag reports whether a tag is no part of a spec.
func hiddenTag(key string) bool {
	return slices.Contains(markerTags, key) || slices.Contains(ackTags, key) || strings.HasPrefix(key, "acs:")
}

func (g *group) tags() map[string]string {
	tags := map[string]string{}
	for _, tag := range g.Tags.Tag {
		tags[tag.TagKey] = tag.TagValue
	}
	return tags
}

func (c *configuration) tags() map[string]string {
	tags := map[string]string{}
	for _, tag := range c.Tags.Tag {
		tags[tag.Key] = tag.Value
	}
	return tags
}

func belongsToACK(tags map[string]string) bool {
	return slices.ContainsFunc(ackTags, func(key string) bool { _, ok := tags[key]; return ok })
}

// tagChanges returns the tags to set and the keys to remove, sorted. A tag
// reaches new instances unless its key is among the unpropagated.
func tagChanges(live, want map[string]string, unpropagated []string) (set []groupTag, remove []string) {
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if value, ok := live[key]; !ok || value != want[key] {
			set = append(set, groupTag{Key: key, Value: want[key], Propagate: !slices.Contains(unpropagated, key)})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(live)) {
		if _, ok := want[key]; !ok {
			remove = append(remove, key)
		}
	}
	return set, remove
}

func (a *Adapter) applyTags(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	request := tagRequest{ResourceType: "scalinggroup", ResourceIDs: []string{run.Live.NativeID}}
	set, remove := tagChanges(run.Live.Spec.GetTags(), run.Want.GetSpec().GetTags(), originOf(&run.Change).Unpropagated)
	if run.Step.GetAction() == tagResources {
		request.Tag = set
	} else {
		request.TagKey = remove
	}
	return patience.Write(run).Once(len(request.Tag)+len(request.TagKey) == 0, "the new tags", func() error {
		return a.client.call(ctx, essAPI, run.Step.GetAction(), nil, request)
	})
}
