package fields

import (
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// EnumNames returns an enum's values, without the unspecified one.
func EnumNames(enum protoreflect.EnumDescriptor) []string {
	var names []string
	for i := range enum.Values().Len() {
		if value := enum.Values().Get(i); value.Number() != 0 {
			names = append(names, string(value.Name()))
		}
	}
	return names
}

// JSONPath spells the path of a protovalidate violation as JSON does.
func JSONPath(path *validate.FieldPath) string {
	path = proto.CloneOf(path)
	for _, element := range path.GetElements() {
		words := strings.Split(element.GetFieldName(), "_")
		for i := 1; i < len(words); i++ {
			words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
		}
		element.SetFieldName(strings.Join(words, ""))
	}
	return protovalidate.FieldPathString(path)
}
