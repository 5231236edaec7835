package fields

import (
	"errors"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// ErrNoGPUs is for a GPU count of 0, which would otherwise read as the default of 1.
var ErrNoGPUs = errors.New("it must be at least 1; for nodes without GPUs, leave out gpu")

// CheckZero returns an error if a request may not set the field to an explicit
// 0. It must be called while decoding, since afterwards a field without
// presence cannot tell 0 from unset.
func CheckZero(field protoreflect.FieldDescriptor) error {
	if field.FullName() == "nodepool.v1.Gpu.count" {
		return ErrNoGPUs
	}
	return nil
}
