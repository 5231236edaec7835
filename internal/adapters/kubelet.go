package adapters

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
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
	return formatPairs(labels, "=")
}

// ParseLabels undoes FormatLabels.
func ParseLabels(text string) map[string]string {
	return parsePairs(text, "=")
}

// kubeletFlags are the settings that the kubelet has a flag for. maxParallelImagePulls
// has none: it can be set only in the kubelet's config file.
var kubeletFlags = []struct {
	name, path string
	format     func(*pb.Kubelet) string
	parse      func(*pb.Kubelet, string)
}{
	{"cpu-manager-policy", "kubelet.cpuManagerPolicy", (*pb.Kubelet).GetCpuManagerPolicy, func(k *pb.Kubelet, text string) { k.CpuManagerPolicy = text }},
	{"pod-max-pids", "kubelet.podPidsLimit",
		func(k *pb.Kubelet) string { return strings.TrimLeft(strconv.Itoa(int(k.GetPodPidsLimit())), "0") },
		func(k *pb.Kubelet, text string) {
			limit, _ := strconv.ParseInt(text, 10, 32) // What is no number does not format as itself.
			k.PodPidsLimit = int32(limit)
		}},
	{"eviction-hard", "kubelet.evictionHard",
		func(k *pb.Kubelet) string { return formatPairs(k.GetEvictionHard(), "<") },
		func(k *pb.Kubelet, text string) { k.EvictionHard = parsePairs(text, "<") }},
	{"system-reserved", "kubelet.systemReserved",
		func(k *pb.Kubelet) string { return formatPairs(k.GetSystemReserved(), "=") },
		func(k *pb.Kubelet, text string) { k.SystemReserved = parsePairs(text, "=") }},
}

// KubeletArgs returns a spec's kubelet settings as name=value, with no dashes and unquoted.
func KubeletArgs(kubelet *pb.Kubelet) []string {
	var args []string
	for _, flag := range kubeletFlags {
		if value := flag.format(kubelet); value != "" {
			args = append(args, flag.name+"="+value)
		}
	}
	return args
}

// ParseKubeletArgs undoes KubeletArgs, and returns the other arguments in their order.
// An argument that a valid spec could not hold stays among those. The settings are nil
// if there are none.
func ParseKubeletArgs(args []string) (kubelet *pb.Kubelet, rest []string) {
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		one := &pb.Kubelet{}
		for _, flag := range kubeletFlags {
			if flag.name == name && countArgs(args, name) == 1 {
				flag.parse(one, value)
			}
		}
		again := KubeletArgs(one)
		if len(again) != 1 || len(again[0]) != len(arg) || CheckKubelet(one) != nil {
			rest = append(rest, arg)
			continue
		}
		kubelet = cmp.Or(kubelet, &pb.Kubelet{})
		proto.Merge(kubelet, one)
	}
	return kubelet, rest
}

func countArgs(args []string, name string) (n int) {
	for _, arg := range args {
		if strings.HasPrefix(arg, name+"=") {
			n++
		}
	}
	return n
}

// SettleKubeletArgs is for the Complete of a cloud that holds spec.Kubelet and its own
// list of arguments, at path, as one list. It moves the arguments that have a field into
// spec.Kubelet, where ParseKubeletArgs reads them back, and returns the others. It
// refuses a setting that is given both ways.
func SettleKubeletArgs(spec *pb.NodePool, path string, args []string) (rest []string, _ error) {
	for _, flag := range kubeletFlags {
		if flag.format(spec.GetKubelet()) != "" && countArgs(args, flag.name) > 0 {
			return nil, problem.Clash(problem.InvalidSpec, path, flag.path, "both set %s", flag.name)
		}
	}
	moved, rest := ParseKubeletArgs(args)
	if moved != nil {
		proto.Merge(moved, spec.GetKubelet())
		spec.Kubelet = moved
	}
	return rest, nil
}

func formatPairs(pairs map[string]string, sign string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		parts = append(parts, key+sign+pairs[key])
	}
	return strings.Join(parts, ",")
}

func parsePairs(text, sign string) map[string]string {
	pairs := map[string]string{}
	for part := range strings.SplitSeq(text, ",") {
		if key, value, ok := strings.Cut(part, sign); ok {
			pairs[key] = value
		}
	}
	return pairs
}

// The lines around the entries of a SysctlScript.
const (
	sysctlsStart = "printf '%s\\n' \\\n"
	sysctlsEnd   = "  >/etc/sysctl.d/99-nodepoold.conf\nsysctl -p /etc/sysctl.d/99-nodepoold.conf\n"
)

// SysctlScript returns the shell lines that set kernel parameters, at once and at each
// later boot, or "" for none. Every name and value is quoted.
func SysctlScript(sysctls map[string]string) string {
	if len(sysctls) == 0 {
		return ""
	}
	var script strings.Builder
	for _, name := range slices.Sorted(maps.Keys(sysctls)) {
		script.WriteString("  '" + strings.ReplaceAll(name+" = "+sysctls[name], "'", `'\''`) + "' \\\n")
	}
	return sysctlsStart + script.String() + sysctlsEnd
}

// CutSysctlScript finds the first lines that SysctlScript wrote within a script. It
// returns their parameters, and the script without them.
func CutSysctlScript(script string) (sysctls map[string]string, rest string) {
	before, _, _ := strings.Cut(script, sysctlsEnd)
	start := strings.LastIndex(before, sysctlsStart)
	if start < 0 {
		return nil, script
	}
	sysctls = map[string]string{}
	for line := range strings.Lines(before[start+len(sysctlsStart):]) {
		entry := strings.TrimSuffix(strings.TrimPrefix(line, "  '"), "' \\\n")
		name, value, _ := strings.Cut(strings.ReplaceAll(entry, `'\''`, "'"), " = ")
		sysctls[name] = value
	}
	after, ours := strings.CutPrefix(script[start:], SysctlScript(sysctls))
	if !ours || len(sysctls) == 0 {
		return nil, script
	}
	return sysctls, script[:start] + after
}

// GPUResource returns the name under which a Node offers such GPUs to pods.
func GPUResource(gpu *pb.Gpu) string {
	if strings.HasPrefix(gpu.GetModel(), "amd-") {
		return "amd.com/gpu"
	}
	return "nvidia.com/gpu"
}
