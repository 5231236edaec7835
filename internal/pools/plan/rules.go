package plan

import (
	"errors"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"

	"github.com/nodepoold/nodepoold/internal/fields"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// CheckRules checks a message against the rules in its .proto file.
func CheckRules(m proto.Message) error {
	err := protovalidate.Validate(m)
	broken, ok := errors.AsType[*protovalidate.ValidationError](err)
	if !ok {
		return err
	}
	e := &problem.Error{Reason: problem.InvalidSpec}
	for _, v := range broken.Violations {
		text := v.Proto.GetMessage()
		if v.Proto.GetRuleId() == "enum.not_in" {
			text = "choose a value" // the rule's own text lists numbers
		}
		if field := v.FieldDescriptor; field != nil && field.Enum() != nil {
			text += "; use " + strings.Join(fields.EnumNames(field.Enum()), ", ")
		}
		if v.Proto.GetRuleId() == "string.pattern" {
			text = "write " + fields.PatternInWords(v.RuleValue.String())
			if v.Proto.GetForKey() {
				text = "as a key, " + text
			}
		}
		e = e.And(fields.JSONPath(v.Proto.GetField()), "%s", text)
	}
	return e
}
