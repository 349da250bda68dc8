// Package library measures what a guard adds to a real call over loopback,
// beside failsafe-go with the same four mechanisms.
//
//	go test -bench . -benchtime 30000x -count 5 ./library
package library

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafegrpc"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/timeout"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilgrpc"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

var policy = resil.Policy{
	Timeout:  1500 * time.Millisecond,
	Retry:    resil.Retry{Attempts: 3},
	Breaker:  resil.Breaker{FailureRate: 0.5, Window: 30, MinCalls: 20},
	Bulkhead: resil.Bulkhead{Size: 1000},
}

// guard has metrics on, as a guard always does.
func guard(tb testing.TB, p resil.Policy) *resil.Guard {
	g, err := resil.NewRegistry("bench").Guard("dependency", p)
	if err != nil {
		tb.Fatal(err)
	}
	return g
}

// likePolicy gives failsafe-go the same mechanisms, in the same order. It has no metrics.
func likePolicy[R any](retry failsafe.Policy[R]) []failsafe.Policy[R] {
	return []failsafe.Policy[R]{
		bulkhead.New[R](1000), retry,
		circuitbreaker.NewBuilder[R]().WithFailureThresholdRatio(15, 30).Build(),
		timeout.New[R](policy.Timeout),
	}
}

// clients make the same call in three ways. failsafe is nil where failsafe-go has no adapter.
type clients struct{ plain, resil, failsafe func(context.Context) error }

func httpClients(tb testing.TB) clients {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"score": 720}`)
	}))
	tb.Cleanup(server.Close)
	through := func(t http.RoundTripper) func(context.Context) error {
		client := &http.Client{Transport: t}
		return func(ctx context.Context) error {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
			if err != nil {
				return err
			}
			resp, err := client.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			_, err = io.Copy(io.Discard, resp.Body)
			return err
		}
	}
	return clients{
		plain:    through(&http.Transport{}),
		resil:    through(resilhttp.Transport(guard(tb, policy), nil)),
		failsafe: through(failsafehttp.NewRoundTripper(&http.Transport{}, likePolicy(failsafehttp.NewRetryPolicyBuilder().Build())...)),
	}
}

func grpcClients(tb testing.TB) clients {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	tb.Cleanup(server.Stop)
	through := func(options ...grpc.DialOption) func(context.Context) error {
		conn, err := grpc.NewClient(listener.Addr().String(), append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
		if err != nil {
			tb.Fatal(err)
		}
		tb.Cleanup(func() { conn.Close() })
		client := healthpb.NewHealthClient(conn)
		return func(ctx context.Context) error {
			_, err := client.Check(ctx, &healthpb.HealthCheckRequest{})
			return err
		}
	}
	return clients{
		plain: through(),
		resil: through(grpc.WithUnaryInterceptor(resilgrpc.UnaryClient(guard(tb, policy))),
			grpc.WithDefaultCallOptions(resilgrpc.With(resil.Idempotent()))),
		failsafe: through(grpc.WithUnaryInterceptor(failsafegrpc.NewUnaryClientInterceptor(
			likePolicy(failsafegrpc.NewRetryPolicyBuilder[*healthpb.HealthCheckResponse]().Build())...))),
	}
}

// once gives a call a context of its own that can be cancelled, as a request has.
func once(tb testing.TB, call func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if err := call(ctx); err != nil {
		tb.Fatal(err)
	}
}

// added counts the allocations of both ends, as they share the process.
func (c clients) added(tb testing.TB, call func(context.Context) error) float64 {
	const runs = 1000
	return testing.AllocsPerRun(runs, func() { once(tb, call) }) - testing.AllocsPerRun(runs, func() { once(tb, c.plain) })
}

// compare takes the clients a batch at a time, in a shuffled order, so that all
// meet the same machine and none always follows another.
func (c clients) compare(b *testing.B) {
	const batch = 100
	calls := []func(context.Context) error{c.plain, c.resil}
	if c.failsafe != nil {
		calls = append(calls, c.failsafe)
	}
	took, random := make([]float64, len(calls)), rand.New(rand.NewPCG(1, 2))
	rounds := max(b.N/batch, 1)
	for range rounds {
		for _, i := range random.Perm(len(calls)) {
			start := time.Now()
			for range batch {
				once(b, calls[i])
			}
			took[i] += float64(time.Since(start))
		}
	}
	b.ReportMetric(took[0]/float64(rounds*batch), "ns/op")
	for i, name := range []string{"resil", "failsafe"}[:len(calls)-1] {
		b.ReportMetric(took[i+1]/took[0], name+"/plain")
		b.ReportMetric(c.added(b, calls[i+1]), name+"-allocs")
	}
}

func BenchmarkGET(b *testing.B)      { httpClients(b).compare(b) }
func BenchmarkUnaryRPC(b *testing.B) { grpcClients(b).compare(b) }

func TestAGuardAddsAtMost30Allocations(t *testing.T) {
	for name, c := range map[string]clients{"GET": httpClients(t), "unary RPC": grpcClients(t)} {
		if added := c.added(t, c.resil); added > 30 {
			t.Errorf("a guard adds %v allocations to a %s", added, name)
		}
	}
}
