package resilotel_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilhttp"
	"github.com/resiltop/resiltop/resil/resilotel"
)

// traced returns the events of a request's span, a line each.
func traced(t *testing.T, request func(context.Context)) (events string) {
	recorder := tracetest.NewSpanRecorder()
	ctx, span := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("test").Start(t.Context(), "request")
	request(ctx)
	span.End()
	for _, e := range recorder.Ended()[0].Events() {
		events += fmt.Sprint(e.Time.Sub(recorder.Ended()[0].StartTime()), " ", e.Name)
		for _, a := range e.Attributes {
			events += fmt.Sprintf(" %s=%v", strings.TrimPrefix(string(a.Key), "resil."), a.Value.AsInterface())
		}
		events += "\n"
	}
	return events
}

func TestASlowRequestIsExplainedOnItsTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := guardtest.NewPipes()
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(300 * time.Millisecond)
			w.WriteHeader(http.StatusServiceUnavailable)
		})}
		go func() { _ = server.Serve(network) }()
		defer server.Close()
		p := resil.Policy{Retry: resil.Retry{Attempts: 2, NoJitter: true}, Breaker: resil.Breaker{Consecutive: 2}}
		g := guardtest.New(t, p, resil.WithHook(resilotel.Hook)).Guard
		client := &http.Client{Transport: resilhttp.Transport(g, &http.Transport{DialContext: network.Dial})}
		get := func(ctx context.Context) (int, error) {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://risk.test", nil)
			resp, err := client.Do(req)
			if err != nil {
				return 0, err
			}
			defer resp.Body.Close()
			return 0, errors.New(resp.Status)
		}
		got := traced(t, func(ctx context.Context) {
			for range 2 {
				_, _ = resil.DoOr(ctx, g, get, resil.Default(1))
			}
		})
		const want = `300ms resil.attempt dependency=risk outcome=failure duration_ms=300 attempt=1 error=the answer was 503 Service Unavailable
300ms resil.retry dependency=risk outcome=failure backoff_ms=100 attempt=1 error=the answer was 503 Service Unavailable
700ms resil.attempt dependency=risk outcome=failure duration_ms=300 attempt=2 error=the answer was 503 Service Unavailable
700ms resil.fallback dependency=risk outcome=success duration_ms=0
700ms resil.refusal dependency=risk outcome=rejected_open error=calling risk: the breaker is open
700ms resil.fallback dependency=risk outcome=success duration_ms=0
`
		if got != want {
			t.Errorf("the span has\n%swant\n%s", got, want)
		}
	})
}

func TestAnErrorsTextIsShortAndValid(t *testing.T) {
	got := traced(t, func(ctx context.Context) {
		resilotel.Hook(ctx, resil.Event{Kind: resil.EventAttempt, Err: errors.New("\xff" + strings.Repeat("é", 1000))})
	})
	if !utf8.ValidString(got) || len(got) > 400 || !strings.Contains(got, "error=éé") {
		t.Errorf("the span has %q", got)
	}
}
