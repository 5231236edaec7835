package oke

import (
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/common"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// codeHidden is OCI's one answer for a resource that is missing and for one
// that we may not see. It counts as Auth until a caller has ruled that out.
const codeHidden = "NotAuthorizedOrNotFound"

// maxMessage keeps a proxy's error page out of statuses and logs.
const maxMessage = 1000

// classify turns an SDK error into an *adapters.Error.
func classify(err error) *adapters.Error {
	if e, ok := errors.AsType[*adapters.Error](err); ok {
		return e
	}
	var failure common.ServiceError
	if !errors.As(err, &failure) {
		return adapters.Unreachable(err)
	}
	e := &adapters.Error{Code: failure.GetCode(), Message: scrub(failure.GetMessage()), RequestID: failure.GetOpcRequestID()}
	e.Class = classOf(failure.GetHTTPStatusCode(), e.Code, e.Message)
	if e.Code == codeHidden {
		e.Message += " (the resource does not exist, or no policy lets these credentials use it)"
	}
	return e
}

func classOf(status int, code, message string) adapters.Class {
	if status == http.StatusTooManyRequests {
		return adapters.Throttled
	}
	if class := shortage(code + " " + message); class != "" {
		return class
	}
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden, code == codeHidden:
		return adapters.Auth
	case status == http.StatusPreconditionFailed, code == "IncorrectState", code == "LockConflict", code == "ExternalServerIncorrectState":
		return adapters.Busy
	case status == http.StatusConflict, status == http.StatusNotImplemented:
		return adapters.Refused
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout:
		return adapters.Unavailable
	default:
		return adapters.Invalid
	}
}

// shortage recognises a stock-out or an exceeded quota. OCI often reports these as
// InternalError, with the cause only in the message.
func shortage(text string) adapters.Class {
	text = strings.ToLower(text)
	switch {
	case strings.Contains(text, "out of host capacity"), strings.Contains(text, "outofcapacity"), strings.Contains(text, "out of capacity"):
		return adapters.StockOut
	case strings.Contains(text, "limitexceeded"), strings.Contains(text, "quotaexceeded"), strings.Contains(text, "service limits were exceeded"):
		return adapters.Quota
	default:
		return ""
	}
}

// asyncFailure classifies what a node or a work request reports after the call
// that started it was accepted.
func asyncFailure(code, message string) *adapters.Error {
	e := &adapters.Error{Class: shortage(code + " " + message), Code: code, Message: scrub(message)}
	switch {
	case e.Class != "":
	case strings.Contains(code+message, "PodEvictionFailure"):
		e.Class = adapters.Refused
	default:
		e.Class = adapters.LaunchFailed
	}
	return e
}

// hidden reports whether err says that a resource is missing or forbidden.
func hidden(err error) bool {
	e, ok := errors.AsType[*adapters.Error](err)
	return ok && e.Code == codeHidden
}

// secretText matches what a message could echo of a request: its signature, or
// a run of base64 longer than any part of an OCID, such as user data.
var secretText = regexp.MustCompile(`(?i)(signature|keyId)="[^"]*"|[A-Za-z0-9+/]{100,}={0,2}`)

func scrub(message string) string {
	message = secretText.ReplaceAllString(message, adapters.Redacted)
	if len(message) > maxMessage {
		message = message[:maxMessage] + "..."
	}
	return strings.ToValidUTF8(message, "")
}
