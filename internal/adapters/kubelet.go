package adapters

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

var effectNames = map[pb.Taint_Effect]string{
	pb.Taint_NO_SCHEDULE:        "NoSchedule",
	pb.Taint_PREFER_NO_SCHEDULE: "PreferNoSchedule",
	pb.Taint_NO_EXECUTE:         "NoExecute",
}

// EffectName returns a taint effect as Kubernetes spells it.
func EffectName(effect pb.Taint_Effect) string { return effectNames[effect] }

// ParseEffect undoes EffectName. An unknown name is EFFECT_UNSPECIFIED.
func ParseEffect(name string) pb.Taint_Effect {
	for effect, known := range effectNames {
		if known == name {
			return effect
		}
	}
	return pb.Taint_EFFECT_UNSPECIFIED
}

// SortTaints puts taints in the order of a resolved spec, and returns them.
func SortTaints(taints []*pb.Taint) []*pb.Taint {
	slices.SortFunc(taints, func(a, b *pb.Taint) int {
		return cmp.Or(cmp.Compare(a.GetKey(), b.GetKey()), cmp.Compare(a.GetEffect(), b.GetEffect()))
	})
	return taints
}

// FormatTaints returns the value of the kubelet's --register-with-taints, unquoted.
func FormatTaints(taints []*pb.Taint) string {
	parts := make([]string, len(taints))
	for i, t := range taints {
		parts[i] = t.GetKey() + "=" + t.GetValue() + ":" + EffectName(t.GetEffect())
	}
	return strings.Join(parts, ",")
}

// ParseTaints undoes FormatTaints, skipping what is not a taint.
func ParseTaints(text string) []*pb.Taint {
	var taints []*pb.Taint
	for part := range strings.SplitSeq(text, ",") {
		pair, effect, _ := strings.Cut(part, ":")
		key, value, _ := strings.Cut(pair, "=")
		if e := ParseEffect(effect); key != "" && e != pb.Taint_EFFECT_UNSPECIFIED {
			taints = append(taints, &pb.Taint{Key: key, Value: value, Effect: e})
		}
	}
	return SortTaints(taints)
}

// FormatLabels returns the value of the kubelet's --node-labels, unquoted.
func FormatLabels(labels map[string]string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		parts = append(parts, key+"="+labels[key])
	}
	return strings.Join(parts, ",")
}

// ParseLabels undoes FormatLabels.
func ParseLabels(text string) map[string]string {
	labels := map[string]string{}
	for part := range strings.SplitSeq(text, ",") {
		if key, value, ok := strings.Cut(part, "="); ok {
			labels[key] = value
		}
	}
	return labels
}
