package client

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Error is a call or an operation that failed. gRPC's status package reads it too.
type Error struct {
	// Code is the gRPC code.
	Code codes.Code
	// Reason is the API's, such as STOCK_OUT. It is empty if nodepoold did not answer.
	Reason string
	// Message is for people.
	Message string
	// Metadata has facts such as the call's requestId and a cloud's cloudCode.
	Metadata map[string]string
	// Violations are the fields of the request that are wrong.
	Violations []*errdetails.BadRequest_FieldViolation
	// Operation is the name of the operation that ended with this error. It is empty
	// if a call failed, in which case an operation may well be running still.
	Operation string

	status *status.Status
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s (%s)", e.Message, cmp.Or(e.Reason, e.Code.String()))
}

// GRPCStatus returns the error as the server sent it.
func (e *Error) GRPCStatus() *status.Status { return cmp.Or(e.status, status.New(e.Code, e.Message)) }

// Reason returns the reason of the [*Error] in err's tree, or "".
func Reason(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason
	}
	return ""
}

// Transient reports whether err is from a call that may work in a moment. A change
// may have begun all the same, so repeat it only with the same request ID.
func Transient(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Operation == "" && (e.Code == codes.Unavailable || e.Code == codes.DeadlineExceeded || e.Reason == "RATE_LIMITED")
}

// fromStatus converts a gRPC status error to an *Error. It returns nil, and any
// other error, unchanged.
func fromStatus(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		return newError(s)
	}
	return err
}

func newError(s *status.Status) *Error {
	e := &Error{Code: s.Code(), Message: s.Message(), status: s}
	for _, detail := range s.Details() {
		switch d := detail.(type) {
		case *errdetails.ErrorInfo:
			e.Reason, e.Metadata = d.GetReason(), d.GetMetadata()
		case *errdetails.BadRequest:
			e.Violations = d.GetFieldViolations()
		}
	}
	return e
}
