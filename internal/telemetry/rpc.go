package telemetry

import (
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

var w3c propagation.TraceContext

// IsTraceHeader reports whether an HTTP header carries a caller's trace context.
func IsTraceHeader(name string) bool { return slices.Contains(w3c.Fields(), strings.ToLower(name)) }

// ServerOption makes a gRPC server count and trace the API's calls. It is no
// interceptor, so it also sees calls that are refused before those run.
func (t *Telemetry) ServerOption() grpc.ServerOption { return grpc.StatsHandler(rpcStats{t}) }

type rpcStats struct{ *Telemetry }

type methodKey struct{}

func (t rpcStats) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	name := strings.TrimPrefix(info.FullMethodName, "/")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(name, "/", ".")))
	method, known := found.(protoreflect.MethodDescriptor)
	// A made-up method must not make a series. Health checks are noise.
	if !known || strings.HasPrefix(name, "grpc.") {
		return ctx
	}
	sent := propagation.MapCarrier{}
	for _, header := range w3c.Fields() {
		sent[header] = strings.Join(metadata.ValueFromIncomingContext(ctx, header), ",")
	}
	ctx, _ = t.tracer.Start(w3c.Extract(ctx, sent), name, trace.WithSpanKind(trace.SpanKindServer))
	return context.WithValue(ctx, methodKey{}, method)
}

func (t rpcStats) HandleRPC(ctx context.Context, event stats.RPCStats) {
	end, ok := event.(*stats.End)
	if !ok {
		return
	}
	method, ok := ctx.Value(methodKey{}).(protoreflect.MethodDescriptor)
	if !ok {
		return
	}
	result := status.Code(end.Error)
	name, resultName := string(method.Name()), code.Code(result).String()
	t.rpcs.WithLabelValues(name, resultName).Inc()
	if !method.IsStreamingServer() {
		t.rpcSeconds.WithLabelValues(name).Observe(end.EndTime.Sub(end.BeginTime).Seconds())
	}
	span := trace.SpanFromContext(ctx)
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

func (rpcStats) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (rpcStats) HandleConn(context.Context, stats.ConnStats) {}
