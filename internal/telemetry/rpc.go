package telemetry

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
)

var w3c propagation.TraceContext

// IsTraceHeader reports whether an HTTP header carries a caller's trace context.
func IsTraceHeader(name string) bool { return slices.Contains(w3c.Fields(), strings.ToLower(name)) }

// Call starts the metrics and the span of an API call; end records its result.
// It is not a gRPC stats handler, because gRPC would then copy every call's
// headers.
func (t *Telemetry) Call(ctx context.Context, fullMethod string, streams bool) (_ context.Context, end func(codes.Code, time.Duration)) {
	ctx, span := t.tracer.Start(callersTrace(ctx), fullMethod[1:], asServer...)
	return ctx, func(result codes.Code, took time.Duration) {
		name, resultName := path.Base(fullMethod), code.Code_name[int32(result)]
		t.rpcs.WithLabelValues(name, resultName).Inc()
		if !streams {
			t.rpcSeconds.WithLabelValues(name).Observe(took.Seconds())
		}
		if !span.IsRecording() {
			return
		}
		span.SetAttributes(attribute.String("rpc.system.name", "grpc"), attribute.String("rpc.response.status_code", resultName))
		switch result {
		case codes.Unknown, codes.Internal, codes.Unavailable, codes.DeadlineExceeded, codes.DataLoss:
			span.SetStatus(otelcodes.Error, resultName)
		default: // the caller's mistake is no fault of the server's
		}
		span.End()
	}
}

var asServer = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}

func callersTrace(ctx context.Context) context.Context {
	parent := metadata.ValueFromIncomingContext(ctx, "traceparent")
	if len(parent) == 0 {
		return ctx
	}
	return w3c.Extract(ctx, propagation.MapCarrier{
		"traceparent": strings.Join(parent, ","), "tracestate": strings.Join(metadata.ValueFromIncomingContext(ctx, "tracestate"), ","),
	})
}
