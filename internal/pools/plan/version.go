package plan

import (
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// A stored resolution says which fields its release could resolve. A field that a
// later release adds takes its first value from the live pool, so that an upgrade
// plans no change and shows no drift.
const resolutionVersion = 1

// addedIn lists by version the fields that resolutions of earlier versions lack.
var addedIn = map[int32][]string{
	// OKE and GKE pools carry their protection in the cloud.
	1: {protectionPath},
}

// predates reports whether a resolution is older than a field, and has no value for it.
func predates(res *state.Resolution, l leaf) bool {
	for version, paths := range addedIn {
		if res.GetVersion() < version && slices.Contains(paths, l.path) {
			return !l.Has(res.GetSpec())
		}
	}
	return false
}

// carryOver keeps the live value of each field that the stored resolution
// predates, so that upgrading nodepoold plans no change. That lasts until the
// caller changes the field, or the cloud matches the spec.
func carryOver(sub Subject, spec *pb.NodePool, res *state.Resolution) {
	stored, live := sub.Pool.GetCurrent().GetResolution(), sub.Current()
	if len(sub.Pool.GetOthers()) > 0 {
		return
	}
	for _, l := range specLeaves() {
		if predates(stored, l) && l.Equal(spec, sub.Pool.GetSpec()) && !l.Equal(live.Spec, res.GetSpec()) {
			l.Copy(res.GetSpec(), live.Spec)
			res.Version = stored.GetVersion()
		}
	}
}
