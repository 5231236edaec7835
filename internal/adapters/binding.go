package adapters

import (
	"slices"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/fields"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// Binding is all that an adapter knows about one field of a spec. W is the adapter's
// type for what it sends to the cloud, R for what it reads, and S for its kinds of step.
//
// A function is nil if the field needs none, as when only nodepoold keeps the field.
// Fields that the cloud holds as one setting share their functions, so calling one
// twice must be harmless.
type Binding[W, R any, S comparable] struct {
	Field
	// Default gives the field in res.Spec the form that From reads back: it fills in a
	// default, sorts a set, or clears what the cloud does not keep.
	Default func(res *state.Resolution, catalog *Catalog)
	// To puts the field's value, or its absence, into a request.
	To func(spec *pb.NodePool, request W)
	// From reads the field out of the cloud's reply.
	From func(reply R, spec *pb.NodePool)
	// Step writes the field to a pool that exists. It is zero if no step can.
	Step S
}

// Bindings is a cloud's table of fields. Its functions are called in the table's order.
type Bindings[W, R any, S comparable] []Binding[W, R, S]

// Fields returns the capability table.
func (all Bindings[W, R, S]) Fields() []Field {
	table := make([]Field, len(all))
	for i, b := range all {
		table[i] = b.Field
	}
	return table
}

// Default fills in every default.
func (all Bindings[W, R, S]) Default(res *state.Resolution, catalog *Catalog) {
	for _, b := range all {
		if b.Default != nil {
			b.Default(res, catalog)
		}
	}
}

// Write puts every field of a spec into a request.
func (all Bindings[W, R, S]) Write(spec *pb.NodePool, request W) {
	for _, b := range all {
		if b.To != nil {
			b.To(spec, request)
		}
	}
}

// Overlay puts only a change's fields into a request, and leaves the rest of it alone.
func (all Bindings[W, R, S]) Overlay(change *Change, request W) {
	for _, b := range all {
		if b.To != nil && len(change.Changed(b.Path)) > 0 {
			b.To(change.Want.GetSpec(), request)
		}
	}
}

// Read reads every field out of a reply.
func (all Bindings[W, R, S]) Read(reply R, spec *pb.NodePool) {
	for _, b := range all {
		if b.From != nil {
			b.From(reply, spec)
		}
	}
}

// Paths returns the paths of the fields that a kind of step writes.
func (all Bindings[W, R, S]) Paths(step S) []string {
	var paths []string
	for _, b := range all {
		if b.Step == step {
			paths = append(paths, b.Path)
		}
	}
	return paths
}

// Of returns the bindings of the fields that any of these kinds of step writes.
func (all Bindings[W, R, S]) Of(steps ...S) Bindings[W, R, S] {
	return slices.DeleteFunc(slices.Clone(all), func(b Binding[W, R, S]) bool { return !slices.Contains(steps, b.Step) })
}

// StepOf returns the kind of step that writes a field, or zero if none does. The
// longest matching path counts.
func (all Bindings[W, R, S]) StepOf(field string) (step S) {
	longest := 0
	for _, b := range all {
		if fields.Within(field, b.Path) && len(b.Path) > longest {
			step, longest = b.Step, len(b.Path)
		}
	}
	return step
}
