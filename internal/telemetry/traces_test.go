package telemetry_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/telemetry"
)

const (
	traceID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	callerSpan  = "00f067aa0ba902b7"
	traceparent = "00-" + traceID + "-" + callerSpan + "-01"
	canary      = "canary7f3a9"
)

// collector takes OTLP over HTTP or gRPC.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []*tracepb.Span
	text  string
}

func (c *collector) Export(_ context.Context, req *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text += req.String()
	for _, resource := range req.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			c.spans = append(c.spans, scope.GetSpans()...)
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	req := &collectorpb.ExportTraceServiceRequest{}
	if data, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(data, req) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = c.Export(r.Context(), req)
}

// collect starts a collector, and points the environment at it.
func collect(t *testing.T, protocol string) *collector {
	t.Helper()
	c := &collector{}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "5")
	if protocol != "grpc" {
		server := httptest.NewServer(c)
		t.Cleanup(server.Close)
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
		return c
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+listener.Addr().String())
	return c
}

// has reports whether spans of these names have arrived, each the child of the
// one before, and the first a child of the caller's.
func (c *collector) has(names ...string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	parents := []string{callerSpan}
	for _, name := range names {
		var children []string
		for _, span := range c.spans {
			if span.GetName() == name && hex.EncodeToString(span.GetTraceId()) == traceID && slices.Contains(parents, hex.EncodeToString(span.GetParentSpanId())) {
				children = append(children, hex.EncodeToString(span.GetSpanId()))
			}
		}
		parents = children
	}
	return len(parents) > 0
}

func (c *collector) all() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text
}

func TestTraceFollowsARESTCallThroughARestart(t *testing.T) {
	const request = "nodepool.v1.NodePoolService/CreateNodePool"
	c := collect(t, "")
	h := adaptertest.Start(t, "gke")
	h.Fault(sim.Fault{Kind: sim.Throttle, Action: "CreateNodePool"})
	body := strings.Replace(spec, "{", `{"labels":{"key":"`+canary+`"},`, 1)
	_, reply := rest(t, h, http.MethodPost, "/v1/"+h.Cluster+"/nodePools?nodePoolId=ml", body, "Traceparent", traceparent)
	op := &longrunningpb.Operation{}
	must(t, protojson.Unmarshal([]byte(reply), op))
	h.Soon("the throttled call's span", func() bool { return c.has(request, "turn CREATE", "gke CreateNodePool") })

	h.Restart()
	// Of the first process's spans, keep only the request's.
	c.mu.Lock()
	c.spans = slices.DeleteFunc(c.spans, func(s *tracepb.Span) bool { return s.GetName() != request })
	c.mu.Unlock()
	h.Emulator.ClearFaults()
	must(t, h.Finish(op))
	h.Soon("the second process's spans", func() bool {
		return c.has(request, "turn CREATE", "gke CreateNodePool") && c.has(request, "operation CREATE")
	})

	// An error's text quotes the request.
	ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", traceparent, "authorization", "Bearer "+canary)
	if _, err := h.API.ListNodePools(ctx, &pb.ListNodePoolsRequest{Parent: h.Cluster, Filter: canary + " = 1"}); !strings.Contains(fmt.Sprint(err), canary) {
		t.Fatalf("got %v", err)
	}
	h.Soon("the refused call's span", func() bool { return c.has("nodepool.v1.NodePoolService/ListNodePools") })
	for text, want := range map[string]bool{op.GetName(): true, "throttled": true, "INVALID_ARGUMENT": true, canary: false} {
		if strings.Contains(c.all(), text) != want {
			t.Errorf("%q in the spans: want %t", text, want)
		}
	}
}

func TestTraceOfAGRPCCallIsExportedOverGRPC(t *testing.T) {
	const request = "nodepool.v1.NodePoolService/CreateNodePool"
	c := collect(t, "grpc")
	h := adaptertest.Start(t, "tke")
	op, err := h.API.CreateNodePool(metadata.AppendToOutgoingContext(t.Context(), "traceparent", traceparent), h.CreateRequest("ml", spec))
	must(t, err)
	must(t, h.Finish(op))
	h.Soon("the cloud call's span", func() bool { return c.has(request, "turn CREATE", "tke CreateClusterNodePool") })
}

func TestTracingIsOnOnlyWhenAsked(t *testing.T) {
	for _, c := range []struct {
		name, value string
		on          bool
		wantError   string
	}{
		{name: "OTEL_TRACES_EXPORTER", value: "otlp", on: true},
		{name: "OTEL_EXPORTER_OTLP_HEADERS", value: "Bearer " + canary, on: true},
		{name: "OTEL_EXPORTER_OTLP_ENDPOINT"},
		{name: "OTEL_TRACES_EXPORTER", value: "none"},
		{name: "OTEL_SDK_DISABLED", value: "TRUE"},
		{name: "OTEL_TRACES_EXPORTER", value: "zipkin", wantError: `"zipkin" is not otlp or none`},
		{name: "OTEL_EXPORTER_OTLP_PROTOCOL", value: "http/json", wantError: `"http/json" is not http/protobuf or grpc`},
	} {
		t.Run(c.name+"="+c.value, func(t *testing.T) {
			collect(t, "")
			t.Setenv(c.name, c.value)
			core, logs := observer.New(zap.DebugLevel)
			measure, err := telemetry.New(t.Context(), zap.New(core))
			if c.wantError != "" {
				if err == nil || !strings.Contains(err.Error(), c.wantError) {
					t.Fatalf("got %v", err)
				}
				return
			}
			must(t, err)
			defer measure.Close(t.Context())
			if _, span := measure.Turn(t.Context(), nil); span.IsRecording() != c.on {
				t.Errorf("tracing: want %t", c.on)
			}
			warned := logs.FilterMessageSnippet("malformed").Len() > 0
			if warned != strings.Contains(c.value, canary) || strings.Contains(fmt.Sprint(logs.All()), canary) {
				t.Errorf("the log has %v", logs.All())
			}
		})
	}
}
