package telemetry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// Providers returns providers whose adapters count and trace their cloud calls.
func (t *Telemetry) Providers(providers clusters.Providers) clusters.Providers {
	open := providers.Adapter
	providers.Adapter = func(cluster *configpb.Cluster, env adapters.Env) (adapters.Adapter, error) {
		env.Gate = env.Gate.Observed(func(ctx context.Context, call adapters.Call, start time.Time, requestID string, err error) {
			t.cloudCall(ctx, cluster, call, start, requestID, err)
		})
		return open(cluster, env)
	}
	return providers
}

func (t *Telemetry) cloudCall(ctx context.Context, cluster *configpb.Cluster, call adapters.Call, start time.Time, requestID string, err error) {
	provider, class := cluster.ProviderName(), "ok"
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		class = cancelled // a caller who leaves is no fault of the cloud's
	case err != nil:
		class = cmp.Or(string(adapters.ClassOf(err)), "other")
	}
	t.cloudCalls.WithLabelValues(provider, call.Action, class).Inc()
	t.cloudCallSeconds.WithLabelValues(provider).Observe(time.Since(start).Seconds())

	// A sync's calls belong to no request, and would each be a trace.
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return
	}
	_, span := t.tracer.Start(ctx, provider+" "+call.Action, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(start), trace.WithAttributes(
		attribute.String("nodepoold.cluster", "clusters/"+cluster.GetName()), attribute.Bool("nodepoold.cloud.write", call.Write),
		attribute.String("nodepoold.cloud.class", class), attribute.String("nodepoold.cloud.request_id", requestID),
	))
	if e, ok := errors.AsType[*adapters.Error](err); ok {
		span.SetAttributes(attribute.String("nodepoold.cloud.code", e.Code))
	}
	// Looking for a pool that is not there is how a create begins and a delete ends.
	if err != nil && adapters.ClassOf(err) != adapters.NotFound {
		span.SetStatus(codes.Error, class)
	}
	span.End()
}
