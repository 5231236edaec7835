// Package fields addresses the fields of a protobuf message by JSON path, such
// as "shape.memoryGib". Update masks, capability tables, diffs and filters all
// use it. It also words their values for people.
package fields

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Path leads from a message to one field in it.
type Path []protoreflect.FieldDescriptor

// Parse reads a dotted path in either spelling. It does not enter lists, maps or
// JSON objects.
func Parse(message protoreflect.MessageDescriptor, text string) (Path, error) {
	var path Path
	for name := range strings.SplitSeq(text, ".") {
		if message == nil {
			return nil, fmt.Errorf("%q goes inside %s, which can only be named whole", text, path)
		}
		field := Lookup(message, name)
		if field == nil {
			return nil, fmt.Errorf("%s has no field %q; it has %s", message.Name(), name, strings.Join(Names(message), ", "))
		}
		path = append(path, field)
		if message = field.Message(); field.IsList() || field.IsMap() || (message != nil && message.FullName() == "google.protobuf.Struct") {
			message = nil
		}
	}
	return path, nil
}

// Lookup finds a field by either spelling of its name, or returns nil.
func Lookup(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if field := message.Fields().ByJSONName(name); field != nil {
		return field
	}
	return message.Fields().ByTextName(name)
}

// Names returns the JSON names of a message's fields.
func Names(message protoreflect.MessageDescriptor) []string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = message.Fields().Get(i).JSONName()
	}
	return names
}

// Leaves returns the paths of all fields that have no fields inside them, in
// the order of declaration. Lists, maps, well-known types and the messages for
// which whole is true count as leaves.
func Leaves(message protoreflect.MessageDescriptor, whole func(protoreflect.MessageDescriptor) bool) []Path {
	var leaves []Path
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		inner := field.Message()
		if inner == nil || field.IsList() || field.IsMap() || inner.ParentFile().Package() == "google.protobuf" || whole(inner) {
			leaves = append(leaves, Path{field})
			continue
		}
		for _, rest := range Leaves(inner, whole) {
			leaves = append(leaves, append(Path{field}, rest...))
		}
	}
	return leaves
}

func (p Path) String() string {
	names := make([]string, len(p))
	for i, field := range p {
		names[i] = field.JSONName()
	}
	return strings.Join(names, ".")
}

// Last returns the field that the path ends at.
func (p Path) Last() protoreflect.FieldDescriptor { return p[len(p)-1] }

// Get returns the field's value in m, and whether it is set.
func (p Path) Get(m proto.Message) (protoreflect.Value, bool) {
	parent := m.ProtoReflect()
	for _, field := range p[:len(p)-1] {
		parent = parent.Get(field).Message()
	}
	return parent.Get(p.Last()), parent.Has(p.Last())
}

// Has reports whether the field is set in m.
func (p Path) Has(m proto.Message) bool {
	_, set := p.Get(m)
	return set
}

// Equal reports whether the field is the same in a and b.
func (p Path) Equal(a, b proto.Message) bool {
	x, xSet := p.Get(a)
	y, ySet := p.Get(b)
	// For a whole message, proto.Equal is several times faster than Value.Equal.
	if last := p.Last(); xSet && ySet && last.Message() != nil && last.Cardinality() != protoreflect.Repeated {
		return proto.Equal(x.Message().Interface(), y.Message().Interface())
	}
	return xSet == ySet && (!xSet || x.Equal(y))
}

// Copy makes the field in dst what it is in src, set or not. The two then share
// its value.
func (p Path) Copy(dst, src proto.Message) {
	value, set := p.Get(src)
	if !set && !p.Has(dst) {
		return
	}
	parent := p.Parent(dst)
	if set {
		parent.Set(p.Last(), value)
	} else {
		parent.Clear(p.Last())
	}
}

// Parent returns the message in m that holds the field, making it if need be.
func (p Path) Parent(m proto.Message) protoreflect.Message {
	parent := m.ProtoReflect()
	for _, field := range p[:len(p)-1] {
		parent = parent.Mutable(field).Message()
	}
	return parent
}

// Within reports whether the dotted path is outer, or lies inside it.
func Within(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, outer)
	return ok && (rest == "" || rest[0] == '.')
}
