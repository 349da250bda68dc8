package resilgrpc_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

func TestCodesThatBlameTheCallerAreCountedApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := []codes.Code{codes.OK, codes.Unauthenticated, codes.NotFound, codes.Internal}
		s := &service{unary: func(_ context.Context, hit int64) (string, error) { return "", status.Error(answers[hit-1], "") }}
		c := s.start(t).dial(t, resil.Policy{})
		for range answers {
			_, _ = c.call(t.Context())
		}
		s.Expect(guardtest.Series{"request_errors_total": 1, "request_client_errors_total": 2})
	})
}

func TestAnAnswerAfterTheTimeHasRunOutStandsOnlyIfItIsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := guardtest.New(t, resil.Policy{Timeout: time.Hour})
		s := &service{limits: resil.Limits{Timeout: time.Second}, unary: func(ctx context.Context, hit int64) (string, error) {
			switch hit {
			case 1:
				<-ctx.Done()
				return "a part", nil
			case 2:
				time.Sleep(2 * time.Second)
				return "late", nil
			}
			return resil.DoOr(ctx, db.Guard, func(ctx context.Context) (string, error) { return hang(ctx, 0) }, resil.Default("popular"))
		}}
		c := s.start(t).dial(t, resil.Policy{Timeout: time.Minute})
		for _, want := range []string{"", "late", "popular"} {
			if got, err := c.call(t.Context()); got != want || want == "" && status.Code(err) != codes.DeadlineExceeded {
				t.Errorf("got %q, %v, want %q", got, err, want)
			}
		}
		s.Expect(guardtest.Series{"request_errors_total": 1})
	})
}

func TestHealthChecksAreNeverRateLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{limits: resil.Limits{Rate: 0.001}, unary: failWith(nil)}
		c := s.start(t).dial(t, resil.Policy{})
		for _, want := range []codes.Code{codes.OK, codes.ResourceExhausted} {
			for range 3 {
				if _, err := healthpb.NewHealthClient(c.conn).Check(t.Context(), nil); err != nil {
					t.Error(err)
				}
			}
			if _, err := c.call(t.Context()); status.Code(err) != want {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	})
}

func TestAMalformedRPCIsNoEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&service{unary: failWith(nil)}).start(t).dial(t, resil.Policy{Breaker: resil.Breaker{Consecutive: 1}})
		const method = "/grpc.testing.TestService/UnaryCall"
		for name, call := range map[string]func() error{
			"unknown method": func() error { return c.conn.Invoke(t.Context(), "/no.Such/Method", &pb.Empty{}, &pb.Empty{}) },
			"invalid text": func() error {
				return c.conn.Invoke(t.Context(), method, &pb.SimpleResponse{Username: "\xff"}, &pb.Empty{})
			},
			"wrong type": func() error { // Field 3 is a message at the server.
				return c.conn.Invoke(t.Context(), method, &pb.SimpleResponse{OauthScope: "zzz"}, &pb.Empty{})
			},
			"forwarded header": func() error {
				_, err := c.call(metadata.AppendToOutgoingContext(t.Context(), "connection", "close"))
				return err
			},
			"unknown compressor": func() error { _, err := c.call(t.Context(), grpc.UseCompressor("none-such")); return err },
		} {
			if err := call(); err == nil || c.State() != resil.StateClosed {
				t.Fatalf("%s gave %v, and left the breaker %s", name, err, c.State())
			}
		}
	})
}

func TestRPCsThatAServerShedsAreNotRetriedAndOpenNoBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{limits: resil.Limits{Concurrency: 1}, unary: hang}).start(t)
		c := s.dial(t, resil.Policy{Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{Consecutive: 2}})
		go func() { _, _ = c.call(t.Context()) }()
		synctest.Wait()
		for range 5 {
			if _, err := c.call(t.Context(), idempotent); status.Code(err) != codes.Unavailable {
				t.Errorf("got %v", err)
			}
		}
		if _, err := healthpb.NewHealthClient(c.conn).Check(t.Context(), &healthpb.HealthCheckRequest{}); err != nil {
			t.Errorf("a health check gave %v", err)
		}
		c.Expect(guardtest.Series{"calls_total{failure}": 5, "attempts_total{retry}": 0, "breaker_state{closed}": 1})
		s.Expect(guardtest.Series{"requests_refused_total{overload}": 5})
	})
}
