package adapters

import (
	"slices"

	"github.com/nodepoold/nodepoold/internal/fields"
)

// Field returns the row of the capability table that covers a path.
func (t *Traits) Field(path string) (Field, bool) {
	var best Field
	for _, f := range t.Fields {
		if fields.Within(path, f.Path) && len(f.Path) > len(best.Path) {
			best = f
		}
	}
	return best, best.Path != ""
}

// Changed returns those of the change's fields that lie within any of the paths.
func (c *Change) Changed(paths ...string) []string {
	var changed []string
	for _, field := range c.Fields {
		if slices.ContainsFunc(paths, func(p string) bool { return fields.Within(field, p) }) {
			changed = append(changed, field)
		}
	}
	return changed
}

// Reached reports whether the live pool already has the wanted value of every
// field that the step carries.
func (r *Run) Reached() bool {
	if r.Live == nil {
		return false
	}
	for _, text := range r.Step.GetFields() {
		path, err := fields.Parse(r.Live.Spec.ProtoReflect().Descriptor(), text)
		if err != nil || !path.Equal(r.Live.Spec, r.Want.GetSpec()) {
			return false
		}
	}
	return true
}
