package plan

import (
	"errors"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/nodepoold/nodepoold/internal/fields"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// A new validator loads every .proto file linked into the program, which with the
// cloud SDKs is megabytes that it never uses, and has no option against it. It learns the
// types it checks as it meets them, so it is shown an empty registry. That is safe
// only here, while packages initialise one at a time.
var validator = func() protovalidate.Validator {
	linked := protoregistry.GlobalFiles
	defer func() { protoregistry.GlobalFiles = linked }()
	protoregistry.GlobalFiles = new(protoregistry.Files)
	v, err := protovalidate.New()
	if err != nil {
		panic(err)
	}
	return v
}()

// CheckRules checks a message against the rules in its .proto file.
func CheckRules(m proto.Message) error {
	err := validator.Validate(m)
	broken, ok := errors.AsType[*protovalidate.ValidationError](err)
	if !ok {
		return err
	}
	e := &problem.Error{Reason: problem.InvalidSpec}
	for _, v := range broken.Violations {
		text := v.Proto.GetMessage()
		if field := v.FieldDescriptor; field != nil && field.Enum() != nil {
			text += "; use " + strings.Join(fields.EnumNames(field.Enum()), ", ")
		}
		e = e.And(fields.JSONPath(v.Proto.GetField()), "%s", text)
	}
	return e
}
