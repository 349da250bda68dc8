// Package resilotel puts what guards do on OpenTelemetry traces, so that one slow
// request can be explained.
package resilotel

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/resiltop/resiltop/resil"
)

// mostErrorBytes keeps a dependency's answer from filling a trace.
const mostErrorBytes = 256

// Hook is for [resil.WithHook]. It adds each event to the span in the caller's
// context, under a name such as "resil.retry", and starts no span of its own.
func Hook(ctx context.Context, e resil.Event) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	attributes := []attribute.KeyValue{attribute.String("resil.dependency", e.Dependency), attribute.String("resil.outcome", e.Outcome)}
	add := func(wanted bool, a attribute.KeyValue) {
		if wanted {
			attributes = append(attributes, a)
		}
	}
	took := "resil.duration_ms"
	if e.Kind == resil.EventRetry {
		took = "resil.backoff_ms"
	}
	add(e.Kind != resil.EventRefusal, milliseconds(took, e.Took))
	add(e.Waited > 0, milliseconds("resil.waited_ms", e.Waited))
	add(e.Attempt > 0, attribute.Int("resil.attempt", e.Attempt))
	add(e.Hedge, attribute.Bool("resil.hedge", true))
	add(e.Member != "", attribute.String("resil.member", e.Member))
	if e.Err != nil {
		// An exporter drops the whole batch for one string that is not UTF-8.
		text := e.Err.Error()
		attributes = append(attributes, attribute.String("resil.error", strings.ToValidUTF8(text[:min(len(text), mostErrorBytes)], "")))
	}
	span.AddEvent("resil."+string(e.Kind), trace.WithAttributes(attributes...))
}

func milliseconds(key string, d time.Duration) attribute.KeyValue {
	return attribute.Float64(key, float64(d.Microseconds())/1000)
}
