package tkeemu

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// decode reads a JSON object into T as strictly as the API gateway does: names
// are case-sensitive, none may be unknown, and types must match. A null counts
// as absent. Fields may be tagged `check:"required"` and `oneof:"A B"`.
func decode[T any](data []byte) (T, *refusal) {
	var out T
	if !json.Valid(data) || !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return out, refuse("InvalidParameter", "The parameters are not a valid JSON object.")
	}
	if r := checkValue(data, reflect.TypeFor[T](), ""); r != nil {
		return out, r
	}
	if err := json.Unmarshal(data, &out); err != nil {
		return out, refuse("InvalidParameter", "%v", err)
	}
	return out, nil
}

func checkValue(raw json.RawMessage, t reflect.Type, path string) *refusal {
	if string(raw) == "null" {
		return wrongType(path)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return checkValue(raw, t.Elem(), path)
	case reflect.Struct:
		return checkObject(raw, t, path)
	case reflect.Slice:
		var items []json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			return wrongType(path)
		}
		for i, item := range items {
			if r := checkValue(item, t.Elem(), fmt.Sprintf("%s.%d", path, i)); r != nil {
				return r
			}
		}
	default:
		if json.Unmarshal(raw, reflect.New(t).Interface()) != nil {
			return wrongType(path)
		}
	}
	return nil
}

func checkObject(raw json.RawMessage, t reflect.Type, path string) *refusal {
	var members map[string]json.RawMessage
	if json.Unmarshal(raw, &members) != nil {
		return wrongType(path)
	}
	if path != "" {
		path += "."
	}
	fields := where(reflect.VisibleFields(t), func(f reflect.StructField) bool { return !f.Anonymous })
	names := each(fields, func(f reflect.StructField) string { return cmp.Or(f.Tag.Get("json"), f.Name) })
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(names, name) {
			return refuse("UnknownParameter", "The parameter `%s` is not recognized.", path+name)
		}
	}
	for i, f := range fields {
		if r := checkMember(members[names[i]], f, path+names[i]); r != nil {
			return r
		}
	}
	return nil
}

func checkMember(raw json.RawMessage, f reflect.StructField, path string) *refusal {
	if raw == nil || string(raw) == "null" {
		if f.Tag.Get("check") == "required" {
			return refuse("MissingParameter", "The request is missing the required parameter `%s`.", path)
		}
		return nil
	}
	if allowed := strings.Fields(f.Tag.Get("oneof")); len(allowed) > 0 {
		var value string
		if json.Unmarshal(raw, &value) == nil && !slices.Contains(allowed, value) {
			return refuse("InvalidParameterValue", "The value `%s` of the parameter `%s` is not one of %v.", value, path, allowed)
		}
	}
	return checkValue(raw, f.Type, path)
}

func wrongType(path string) *refusal {
	return refuse("InvalidParameter", "The value type of the parameter `%s` is not valid.", path)
}
