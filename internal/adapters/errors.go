package adapters

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/nodepoold/nodepoold/internal/problem"
)

// Class sorts a cloud's errors by what should happen next.
type Class string

// The classes.
const (
	Throttled    Class = "throttled"     // nothing happened; try again soon
	Unavailable  Class = "unavailable"   // a write may or may not have happened
	Busy         Class = "busy"          // nothing happened; other work is in the way, or an etag was stale
	NotFound     Class = "not_found"     // the pool or image itself, not something that it refers to
	Invalid      Class = "invalid"       // the cloud rejects the request
	Refused      Class = "refused"       // the cloud's state forbids it, and waiting will not help
	NameTaken    Class = "name_taken"    // a create's name belongs to a pool without our marker
	Protected    Class = "protected"     // deletion protection in the cloud
	Auth         Class = "auth"          // our credentials or permissions
	Quota        Class = "quota"         // the account's limit
	StockOut     Class = "stock_out"     // no capacity
	LaunchFailed Class = "launch_failed" // nodes fail for another reason
)

var reasonOf = map[Class]problem.Reason{
	Throttled:    problem.CloudUnavailable,
	Unavailable:  problem.CloudUnavailable,
	Busy:         problem.CloudUnavailable,
	NotFound:     problem.CloudRefused,
	Invalid:      problem.InvalidSpec,
	Refused:      problem.CloudRefused,
	NameTaken:    problem.CloudRefused,
	Protected:    problem.DeletionProtected,
	Auth:         problem.CloudAuth,
	Quota:        problem.QuotaExceeded,
	StockOut:     problem.StockOut,
	LaunchFailed: problem.LaunchFailed,
}

// Error is a cloud's error. All of it may reach callers and logs, so it holds
// no secret.
type Error struct {
	Class Class
	// Action is the call that failed. Gate.Do fills it in.
	Action string
	// Code, Message and RequestID are the cloud's own.
	Code, Message, RequestID string
	// MachineType and Zone say where a launch failed, if the cloud does.
	MachineType, Zone string
}

// Errorf returns an Error in our own words.
func Errorf(class Class, format string, args ...any) *Error {
	return &Error{Class: class, Message: fmt.Sprintf(format, args...)}
}

// Unreachable returns the Error for a call that got no answer. It drops the
// URL, whose query may hold secrets.
func Unreachable(err error) *Error {
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err
	}
	return Errorf(Unavailable, "no answer from the cloud: %v", err)
}

// Redacted stands in for a secret in a cloud's message.
const Redacted = "[redacted]"

// Redact takes secrets out of a message, which may quote them as they are or from a URL.
func Redact(message string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			message = strings.NewReplacer(secret, Redacted, url.QueryEscape(secret), Redacted).Replace(message)
		}
	}
	return message
}

func (e *Error) Error() string {
	text := cmp.Or(e.Message, string(e.Class))
	for _, prefix := range []string{e.Code, e.Action} {
		if prefix != "" {
			text = prefix + ": " + text
		}
	}
	return text
}

// Problem returns the error as callers see it.
func (e *Error) Problem() *problem.Error {
	return problem.New(reasonOf[e.Class], "%s", e.Error()).
		With("cloudAction", e.Action).With("cloudCode", e.Code).With("cloudRequestId", e.RequestID)
}

// ClassOf returns the class of a cloud's error, and "" for any other.
func ClassOf(err error) Class {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	return ""
}

// Passing reports whether the error is transient: the same call may succeed
// later.
func (c Class) Passing() bool { return c == Throttled || c == Unavailable || c == Busy }
