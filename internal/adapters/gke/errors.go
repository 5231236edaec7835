package gke

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/api/googleapi"
	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// Error codes that callers branch on.
const (
	codeNotFound      = "NOT_FOUND"
	codeAlreadyExists = "ALREADY_EXISTS"
)

// errorBody is the envelope of a GKE or Compute error. By the HTTP
// status alone, "busy" would read as "invalid argument".
type errorBody struct {
	Error struct {
		Message string
		Status  string
		Errors  []struct{ Reason string }
		Details []struct {
			Reason    string
			RequestID string `json:"requestId"`
		}
	}
}

// classify gives an error class to the error of a GKE or Compute call.
func classify(err error) *adapters.Error {
	reply, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return adapters.Unreachable(err)
	}
	var body errorBody
	if json.Unmarshal([]byte(reply.Body), &body) != nil || body.Error.Message == "" {
		// The body is not Google's, so a proxy may have sent it. A 404 then does not mean that
		// the resource is gone.
		class := classOf(reply.Code, "", "")
		return adapters.Errorf(class, "HTTP %d %s", reply.Code, http.StatusText(reply.Code))
	}
	e := &adapters.Error{Message: body.Error.Message}
	reasons := []string{body.Error.Status}
	for _, item := range body.Error.Errors {
		reasons = append(reasons, item.Reason)
	}
	for _, detail := range body.Error.Details {
		reasons = append(reasons, detail.Reason)
		e.RequestID = cmp.Or(e.RequestID, detail.RequestID)
	}
	if e.Code = cmp.Or(reasons...); reply.Code == http.StatusNotFound {
		e.Code = codeNotFound
	}
	e.Class = classOf(reply.Code, fold(strings.Join(reasons, " ")), strings.ToLower(e.Message))
	return e
}

// fold gives rateLimitExceeded and RATE_LIMIT_EXCEEDED one spelling.
func fold(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "")) }

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// classOf takes folded reasons and a lower-case message.
func classOf(status int, reasons, message string) adapters.Class {
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout:
		return adapters.Unavailable
	case status == http.StatusTooManyRequests, strings.Contains(reasons, "ratelimitexceeded"):
		return adapters.Throttled
	case containsAny(reasons, "clusteralreadyhasoperation", "aborted", "resourcenotready"),
		containsAny(message, "incompatible operation", "please wait and try again"):
		return adapters.Busy
	case strings.Contains(reasons, "quotaexceeded"), containsAny(message, "insufficient regional quota", "insufficient project quota", "insufficient quota"):
		return adapters.Quota
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return adapters.Auth
	case status == http.StatusNotFound && containsAny(message, "node pool", "nodepool \"", "/nodepools/"):
		return adapters.NotFound
	case status == http.StatusBadRequest && !strings.Contains(reasons, "failedprecondition"):
		return adapters.Invalid
	default:
		return adapters.Refused
	}
}

func hasCode(err error, want string) bool {
	e, ok := errors.AsType[*adapters.Error](err)
	return ok && e.Code == want
}

// signedToken matches a JWT, such as the assertion that is exchanged for an access
// token.
var signedToken = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]+`)

// scrub takes credentials out of a message that echoes them.
func scrub(e *adapters.Error, secrets ...string) *adapters.Error {
	e.Message = signedToken.ReplaceAllString(adapters.Redact(e.Message, secrets...), adapters.Redacted)
	return e
}

// launchClass classifies GKE's or Compute's reason why a VM did not start.
func launchClass(errorCode, message string) adapters.Class {
	text := errorCode + " " + message
	switch {
	case containsAny(text, "GCE_STOCKOUT", "RESOURCE_POOL_EXHAUSTED", "INSUFFICIENT_CAPACITY"):
		return adapters.StockOut
	case strings.Contains(errorCode, "QUOTA"), containsAny(text, "QUOTA_EXCEEDED", "nsufficient regional quota"):
		return adapters.Quota
	case containsAny(errorCode, "PERMISSION", "GKE_SERVICE_ACCOUNT_DELETED"):
		return adapters.Auth
	default:
		return adapters.LaunchFailed
	}
}

// conditionFailure returns the most specific of the conditions, or else the fallback.
func conditionFailure(conditions []*containerpb.StatusCondition, fallbackCode, fallbackMessage string) *adapters.Error {
	for _, c := range conditions {
		cause := c.GetCode().String() //nolint:staticcheck // its successor does not tell a stock-out from an outage
		if class := launchClass(cause, c.GetMessage()); class != adapters.LaunchFailed {
			return &adapters.Error{Class: class, Code: cause, Message: cmp.Or(c.GetMessage(), fallbackMessage)}
		}
	}
	for _, c := range conditions {
		fallbackMessage = cmp.Or(fallbackMessage, c.GetMessage())
	}
	return &adapters.Error{Class: launchClass(fallbackCode, fallbackMessage), Code: fallbackCode, Message: fallbackMessage}
}

// operationFailure returns why a finished operation failed, or nil. Its class is never a
// retryable one, since the operation's result will not change.
func operationFailure(op *containerpb.Operation, action string) *adapters.Error {
	message := cmp.Or(op.GetError().GetMessage(), op.GetStatusMessage()) //nolint:staticcheck // some failures set only the deprecated field
	status := code.Code(op.GetError().GetCode())
	if message == "" && status == code.Code_OK {
		return nil
	}
	var name string
	if status != code.Code_OK {
		name = status.String()
	}
	e := conditionFailure(slices.Concat(op.GetNodepoolConditions(), op.GetClusterConditions()), name, message) //nolint:staticcheck // they hold the causes
	e.Action, e.RequestID = action, op.GetName()
	launches := slices.Contains([]containerpb.Operation_Type{
		containerpb.Operation_CREATE_NODE_POOL, containerpb.Operation_SET_NODE_POOL_SIZE, containerpb.Operation_UPGRADE_NODES,
	}, op.GetOperationType())
	if e.Class == adapters.LaunchFailed && (!launches || status == code.Code_CANCELLED || status == code.Code_ABORTED) {
		e.Class = adapters.Refused
	}
	return e
}
