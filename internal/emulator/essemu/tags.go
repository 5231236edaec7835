package essemu

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxTags     = 20
	tagPageSize = 50
)

type tag struct {
	key, value string
	propagate  bool
}

func checkTags(tags []tag, longestKey int) *failure {
	if len(tags) > maxTags {
		return badRequest("InvalidTags.ListSize", `The specified tags list size cannot be more than "%d".`, maxTags)
	}
	for _, t := range tags {
		if t.key == "" || !validTagText(t.key, longestKey) || !validTagText(t.value, 128) {
			return badRequest("InvalidTags.KeyValue", "The key or value of tag %q is not valid.", t.key)
		}
	}
	return nil
}

func validTagText(s string, longest int) bool {
	return utf8.RuneCountInString(s) <= longest && !strings.HasPrefix(s, "aliyun") && !strings.HasPrefix(s, "acs:") &&
		!strings.Contains(s, "http://") && !strings.Contains(s, "https://")
}

// withTags returns a group's tags with those of the request added.
func withTags(old []tag, p params) ([]tag, *failure) {
	tags := slices.Clone(old)
	for _, item := range p.items("Tag") {
		tags = slices.DeleteFunc(tags, func(t tag) bool { return t.key == item["Key"] })
		tags = append(tags, tag{item["Key"], item["Value"], item.flag("Propagate")})
	}
	return tags, checkTags(tags, 128)
}

// parseConfigurationTags reads the one JSON string that holds them all.
func parseConfigurationTags(text string) ([]tag, *failure) {
	var pairs map[string]string
	if text != "" && json.Unmarshal([]byte(text), &pairs) != nil {
		return nil, invalid("Tags")
	}
	var tags []tag
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		tags = append(tags, tag{key: key, value: pairs[key]})
	}
	return tags, checkTags(tags, 64)
}

func (t tag) matches(want params) bool { return t.key == want["Key"] && want.allows("Value", t.value) }

func (g *group) hasTags(wanted []params) bool {
	for _, want := range wanted {
		if !slices.ContainsFunc(g.tags, func(t tag) bool { return t.matches(want) }) {
			return false
		}
	}
	return true
}

// retag changes the tags of all the groups that the request names, or of none.
func (c *Cloud) retag(p params, change func([]tag) ([]tag, *failure)) *failure {
	changed := map[*group][]tag{}
	for _, id := range p.list("ResourceId") {
		g := c.group(id)
		if g == nil {
			return notFound("ScalingGroupId", "scaling group")
		}
		var f *failure
		if changed[g], f = change(g.tags); f != nil {
			return f
		}
	}
	for g, tags := range changed {
		g.tags = tags
	}
	return nil
}

func (c *Cloud) tagResources(p params) (object, *failure) {
	if !p.has("Tag.1.Key") {
		return nil, missing("Tag.N.Key")
	}
	return nil, c.retag(p, func(old []tag) ([]tag, *failure) { return withTags(old, p) })
}

func (c *Cloud) untagResources(p params) (object, *failure) {
	keys := p.list("TagKey")
	all := keys == nil && p.flag("All")
	return nil, c.retag(p, func(old []tag) ([]tag, *failure) {
		return filter(old, func(t tag) bool { return !all && !slices.Contains(keys, t.key) }), nil
	})
}

func (c *Cloud) listTagResources(p params) (object, *failure) {
	wanted := p.items("Tag")
	if wanted == nil && !p.has("ResourceId.1") {
		return nil, missing("ResourceId.N")
	}
	var rows []object
	for _, g := range among(&c.groups, p.list("ResourceId")) {
		if !g.hasTags(wanted) {
			continue
		}
		for _, t := range g.tags {
			if wanted == nil || slices.ContainsFunc(wanted, t.matches) {
				rows = append(rows, object{
					"ResourceId": g.id, "ResourceType": "ALIYUN::ESS::SCALINGGROUP",
					"TagKey": t.key, "TagValue": t.value, "Propagate": t.propagate,
				})
			}
		}
	}
	return tokenPage(p, "TagResources", "TagResource", rows, tagPageSize)
}
