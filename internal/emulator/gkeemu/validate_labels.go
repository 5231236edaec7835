package gkeemu

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	pb "cloud.google.com/go/container/apiv1/containerpb"
)

const (
	maxNameLength     = 63
	maxLabelChars     = 1024
	maxResourceLabels = 64
	maxManagerTags    = 5

	maxMetadataKey, maxMetadataValue, maxMetadata = 127, 32 << 10, 512 << 10
)

var (
	rfc1035        = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)
	dnsSubdomain   = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`)
	kubernetesName = regexp.MustCompile(`^[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$`)
	resourceKey    = regexp.MustCompile(`^[a-z][-_a-z0-9]*$`)
	resourceValue  = regexp.MustCompile(`^[-_a-z0-9]*$`)
	metadataKey    = regexp.MustCompile(`^[-_a-zA-Z0-9]+$`)
	managerTag     = regexp.MustCompile(`^(tagKeys/\d+=tagValues/\d+|[-a-z0-9]+/[^/=]+=[^/=]+)$`)
)

var reservedMetadata = []string{
	"cluster-location", "cluster-name", "cluster-uid", "configure-sh", "containerd-configure-sh", "enable-os-login",
	"gci-ensure-gke-docker", "gci-metrics-enabled", "gci-update-strategy", "instance-template", "kube-env", "startup-script",
	"user-data", "disable-address-manager", "windows-startup-script-ps1", "common-psm1", "k8s-node-setup-psm1",
	"install-ssh-psm1", "user-profile-psm1",
}

func fits(re *regexp.Regexp, s string) bool { return len(s) <= maxNameLength && re.MatchString(s) }

// validPair reports whether Kubernetes takes the key and value in a label or a taint.
func validPair(key, value string) bool {
	if prefix, name, ok := strings.Cut(key, "/"); ok {
		if len(prefix) > 253 || !dnsSubdomain.MatchString(prefix) {
			return false
		}
		key = name
	}
	return fits(kubernetesName, key) && (value == "" || fits(kubernetesName, value))
}

func checkLabels(labels map[string]string) error {
	chars := 0
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		chars += len(key) + len(labels[key])
		switch dotted := "." + key; {
		case !validPair(key, labels[key]):
			return badRequest("Invalid Kubernetes label %q=%q.", key, labels[key])
		case key == sandboxKey || strings.Contains(dotted, ".kubernetes.io/") || strings.Contains(dotted, ".k8s.io/"):
			return badRequest("Node labels with key %q are managed by GKE or Kubernetes and must not be manually specified.", key)
		}
	}
	if chars > maxLabelChars {
		return badRequest("Node labels must not exceed %d characters in total.", maxLabelChars)
	}
	return nil
}

func checkTaints(taints []*pb.NodeTaint) error {
	for i, t := range taints {
		switch {
		case !validPair(t.Key, t.Value):
			return badRequest("Invalid taint %q=%q.", t.Key, t.Value)
		case t.Effect < pb.NodeTaint_NO_SCHEDULE || t.Effect > pb.NodeTaint_NO_EXECUTE:
			return badRequest("Taint %q must have an effect.", t.Key)
		case slices.ContainsFunc(taints[:i], func(o *pb.NodeTaint) bool { return o.Key == t.Key && o.Effect == t.Effect }):
			return badRequest("Found more than one taint with key %s and effect %s.", t.Key, t.Effect)
		}
	}
	return nil
}

func checkNetworkTags(tags []string) error {
	for _, tag := range tags {
		if !fits(rfc1035, tag) {
			return badRequest("Network tag %q must comply with RFC 1035.", tag)
		}
	}
	return nil
}

func checkResourceLabels(labels map[string]string) error {
	if len(labels) > maxResourceLabels {
		return badRequest("A node pool can have at most %d resource labels.", maxResourceLabels)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !fits(resourceKey, key) || !fits(resourceValue, labels[key]) {
			return badRequest("Invalid resource label %q=%q: only up to 63 lowercase letters, numbers, underscores and dashes are allowed, and a key must start with a letter.", key, labels[key])
		}
	}
	return nil
}

func checkManagerTags(tags map[string]string) error {
	if len(tags) > maxManagerTags {
		return badRequest("A node pool can have at most %d resource manager tags.", maxManagerTags)
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if !managerTag.MatchString(key + "=" + tags[key]) {
			return badRequest("Invalid resource manager tag %q=%q.", key, tags[key])
		}
	}
	return nil
}

func checkMetadata(metadata map[string]string) error {
	size := 0
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		size += len(key) + len(metadata[key])
		switch {
		case slices.Contains(reservedMetadata, key):
			return badRequest("Metadata key %q is reserved.", key)
		case len(key) > maxMetadataKey || !metadataKey.MatchString(key):
			return badRequest("Invalid metadata key %q.", key)
		case len(metadata[key]) > maxMetadataValue || size >= maxMetadata:
			return badRequest("Metadata is too large at key %q.", key)
		}
	}
	return nil
}
