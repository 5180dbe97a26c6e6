package gateway

import (
	"context"
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/metrics"
)

// startSpan begins the call's span, as a child of the caller's.
func (c *call) startSpan() (end func()) {
	if c.tracer == nil {
		return func() {}
	}
	ctx := propagation.TraceContext{}.Extract(c.r.Context(), propagation.HeaderCarrier(c.r.Header))
	ctx, span := c.tracer.Start(ctx, "receive", trace.WithSpanKind(trace.SpanKindServer))
	c.r = c.r.WithContext(ctx)
	return func() {
		span.SetAttributes(attribute.Int("http.response.status_code", c.status), attribute.String("messaging.message.id", clip(c.id())))
		if c.route != nil {
			span.SetName("receive " + c.route.Name)
		}
		if c.status >= http.StatusInternalServerError {
			span.SetStatus(codes.Error, "")
		}
		span.End()
	}
}

// traceParent is how the span in ctx, if any, is stored.
func traceParent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// tracedTarget gives each try a span, in the trace of the call that stored the message.
type tracedTarget struct {
	dispatch.Target
	tracer trace.Tracer
	name   string
}

func (t tracedTarget) Deliver(ctx context.Context, batch []*dispatch.Job) []dispatch.Result {
	spans, sending := make([]trace.Span, len(batch)), ctx
	for i, job := range slices.Backward(batch) { // what is sent carries the first's
		mt, _ := readMeta(job.Body.Meta) // a push has none
		parent := propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": mt.Trace})
		sending, spans[i] = t.tracer.Start(parent, "deliver "+t.name, trace.WithSpanKind(trace.SpanKindClient),
			trace.WithAttributes(attribute.String("soapgate.id", job.Key), attribute.Int("soapgate.try", job.Try)))
	}
	results := t.Target.Deliver(sending, batch)
	for i, span := range spans {
		if i < len(results) && results[i].Verdict != dispatch.Delivered {
			span.SetStatus(codes.Error, results[i].Reason)
		}
		span.End()
	}
	return results
}

func (g *Gateway) tracedTarget(queue string) dispatch.Target {
	target := g.target(queue)
	if target == nil || g.tracer == nil {
		return target
	}
	return tracedTarget{target, g.tracer, metrics.Label(queue)}
}
