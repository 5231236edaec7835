package sizes

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/nodepoold/nodepoold/internal/fields"
)

// CheckWire refuses an encoded message that is malformed, is over a limit, or
// spells out a zero that is not allowed. For a message with no list or message in
// it, as a read is, it allocates nothing.
func CheckWire(message protoreflect.MessageDescriptor, data []byte) error {
	var scan wireScan
	return scan.message(message, data, place{})
}

type wireScan struct {
	budget
	// entries counts by path. A message may come in several parts, whose lists are joined.
	entries map[string]int
}

func (s *wireScan) message(message protoreflect.MessageDescriptor, data []byte, at place) error {
	for len(data) > 0 {
		number, kind, value, rest, err := nextField(data)
		if err != nil {
			return malformed(message, err)
		}
		if field := message.Fields().ByNumber(number); field != nil {
			if err := s.field(field, kind, value, at); err != nil {
				return err
			}
		}
		data = rest
	}
	return nil
}

// nextField splits off one field. A length-delimited value comes without its length.
func nextField(data []byte) (number protowire.Number, kind protowire.Type, value, rest []byte, err error) {
	number, kind, size := protowire.ConsumeField(data)
	if size < 0 {
		return 0, 0, nil, nil, protowire.ParseError(size)
	}
	_, _, tag := protowire.ConsumeTag(data)
	if value = data[tag:size]; kind == protowire.BytesType {
		value, _ = protowire.ConsumeBytes(value)
	}
	return number, kind, value, data[size:], nil
}

func (s *wireScan) field(field protoreflect.FieldDescriptor, kind protowire.Type, value []byte, at place) error {
	// Only these grow when they are decoded. The rest, such as the labels that
	// cluster-autoscaler sends with each Node, are bounded by the request's bytes.
	if field.Cardinality() == protoreflect.Repeated || field.Message() != nil {
		if err := s.spend(at.depth); err != nil {
			return err
		}
	}
	if field.Cardinality() == protoreflect.Repeated {
		if s.entries == nil {
			s.entries = map[string]int{}
		}
		path := at.path + field.JSONName()
		s.entries[path] += entriesIn(field, kind, value)
		if err := at.checkEntries(field, s.entries[path]); err != nil {
			return err
		}
	}
	switch {
	case kind == protowire.VarintType:
		if n, _ := protowire.ConsumeVarint(value); uint32(n) == 0 && fields.CheckZero(field) != nil {
			return at.refuse(field, "%v", fields.CheckZero(field))
		}
	case kind != protowire.BytesType:
	case field.IsMap():
		return s.pair(field, value, at)
	case isObject(field) && len(value) > limitOf(field).value.bytes:
		return at.checkText(field, limitOf(field).value, len(value))
	case field.Message() != nil:
		return s.inner(field, field.Message(), value, at)
	case isText(field):
		return at.checkText(field, limitOf(field).value, len(value))
	}
	return nil
}

// inner reads a message in a field. Each entry of a list or a map has lists of its own.
func (s *wireScan) inner(field protoreflect.FieldDescriptor, message protoreflect.MessageDescriptor, data []byte, at place) error {
	if field.Cardinality() == protoreflect.Repeated {
		outer := s.entries
		s.entries = nil
		defer func() { s.entries = outer }()
	}
	return s.message(message, data, at.enter(field))
}

func (s *wireScan) pair(field protoreflect.FieldDescriptor, data []byte, at place) error {
	for len(data) > 0 {
		number, kind, value, rest, err := nextField(data)
		switch {
		case err != nil:
			err = malformed(field.Message(), err)
		case kind != protowire.BytesType:
		case number == field.MapKey().Number():
			err = at.checkText(field, limitOf(field).key, len(value))
		case field.MapValue().Message() != nil:
			err = s.inner(field, field.MapValue().Message(), value, at)
		default:
			err = at.checkText(field, limitOf(field).value, len(value))
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return nil
}

func isText(field protoreflect.FieldDescriptor) bool {
	return field.Kind() == protoreflect.StringKind || field.Kind() == protoreflect.BytesKind
}

// entriesIn returns how many entries a value adds to a list: one, unless it packs numbers.
func entriesIn(field protoreflect.FieldDescriptor, kind protowire.Type, value []byte) (n int) {
	if kind != protowire.BytesType || isText(field) || field.Message() != nil {
		return 1
	}
	switch field.Kind() {
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return len(value) / protowire.SizeFixed64()
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return len(value) / protowire.SizeFixed32()
	default:
		for _, b := range value {
			if b < 0x80 { // the last byte of a varint
				n++
			}
		}
		return n
	}
}
