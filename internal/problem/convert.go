package problem

import (
	"context"
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/status"
)

// From returns what callers should see of err. An error with no caller-facing
// form becomes Internal, and its text appears only in the log.
func From(err error) *Error {
	if source, ok := errors.AsType[Source](err); ok {
		return source.Problem()
	}
	switch {
	case errors.Is(err, context.Canceled):
		return New(Cancelled, "the call was cancelled")
	case errors.Is(err, context.DeadlineExceeded):
		return New(Timeout, "the call ran out of time")
	}
	if s, ok := status.FromError(err); ok {
		if e := FromProto(s.Proto()); e.Reason != "" {
			return e
		}
	}
	return New(Internal, "internal error; the server's log has the details")
}

// Proto returns err in its stored and wire form.
func Proto(err error) *statuspb.Status { return From(err).GRPCStatus().Proto() }

// FromProto undoes Proto.
func FromProto(s *statuspb.Status) *Error {
	e := &Error{Message: s.GetMessage()}
	for _, detail := range status.FromProto(s).Details() {
		switch d := detail.(type) {
		case *errdetails.ErrorInfo:
			e.Reason, e.Metadata = Reason(d.GetReason()), d.GetMetadata()
		case *errdetails.BadRequest:
			e.Violations = d.GetFieldViolations()
		}
	}
	return e
}
