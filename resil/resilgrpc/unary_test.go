package resilgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

var errUnavailable = status.Error(codes.Unavailable, "down")

func TestEachCodeIsRetriedOrNotAndReachesTheCallerIntact(t *testing.T) {
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		hits, outcome := int64(1), "ignored"
		switch code {
		case codes.Unavailable:
			hits, outcome = 3, "failure"
		case codes.DeadlineExceeded:
			hits, outcome = 3, "timeout"
		case codes.Canceled, codes.Unknown, codes.Internal, codes.DataLoss, codes.Unimplemented:
			outcome = "failure"
		}
		synctest.Test(t, func(t *testing.T) {
			sent, _ := status.New(code, "why").WithDetails(&pb.SimpleResponse{Username: "detail"})
			s := (&service{unary: failWith(sent.Err())}).start(t)
			c := s.dial(t, retrying)
			_, err := c.call(t.Context(), idempotent)
			if got := status.Convert(err); !proto.Equal(got.Proto(), sent.Proto()) || s.hits.Load() != hits {
				t.Errorf("%v came back as %v after %d requests, want %d", code, got.Proto(), s.hits.Load(), hits)
			}
			c.Expect(guardtest.Series{"calls_total{" + outcome + "}": 1, "attempts_total{retry}": float64(hits - 1)})
		})
	}
}

func init() {
	method := func(name string, level descriptorpb.MethodOptions_IdempotencyLevel) *descriptorpb.MethodDescriptorProto {
		return &descriptorpb.MethodDescriptorProto{
			Name: &name, InputType: new(".grpc.testing.Empty"), OutputType: new(".grpc.testing.Empty"),
			Options: &descriptorpb.MethodOptions{IdempotencyLevel: &level},
		}
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("shop.proto"), Package: new("shop"), Dependency: []string{"grpc/testing/empty.proto"},
		Service: []*descriptorpb.ServiceDescriptorProto{{Name: new("Cart"), Method: []*descriptorpb.MethodDescriptorProto{
			method("Get", descriptorpb.MethodOptions_NO_SIDE_EFFECTS),
			method("Clear", descriptorpb.MethodOptions_IDEMPOTENT),
			method("Add", descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN),
		}}},
	}, protoregistry.GlobalFiles)
	if err == nil {
		err = protoregistry.GlobalFiles.RegisterFile(file)
	}
	if err != nil {
		panic(err)
	}
}

func TestOnlyWhatIsDeclaredSafeIsRetriedOrHedged(t *testing.T) {
	for _, tc := range []struct {
		method, key string
		hits        int64
	}{{"Add", "", 1}, {"Unheard", "", 1}, {"Add", "order-1", 2}, {"Clear", "", 2}, {"Get", "", 3}} {
		synctest.Test(t, func(t *testing.T) {
			s := new(service)
			s.start(t, grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
				if s.hits.Add(1) == 1 {
					time.Sleep(time.Second)
				}
				return errUnavailable
			}))
			c := s.dial(t, resil.Policy{Retry: resil.Retry{Attempts: 2}, Hedge: resil.Hedge{Delay: time.Millisecond}})
			ctx := metadata.AppendToOutgoingContext(t.Context(), "idempotency-key", tc.key)
			err := c.conn.Invoke(ctx, "/shop.Cart/"+tc.method, &pb.Empty{}, &pb.Empty{})
			if status.Code(err) != codes.Unavailable || s.hits.Load() != tc.hits {
				t.Errorf("%+v gave %v after %d requests", tc, err, s.hits.Load())
			}
		})
	}
}

func TestAGuardsErrorsHaveCodes(t *testing.T) {
	for _, tc := range []struct {
		policy resil.Policy
		reason error
		code   codes.Code
	}{
		{resil.Policy{}, resil.ErrTimeout, codes.DeadlineExceeded},
		{resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}}, resil.ErrOpen, codes.Unavailable},
		{resil.Policy{Bulkhead: resil.Bulkhead{Size: 1}}, resil.ErrFull, codes.Unavailable},
		{resil.Policy{RateLimit: resil.RateLimit{Rate: 1}}, resil.ErrRate, codes.ResourceExhausted},
		{resil.Policy{Degrade: true}, resil.ErrDegraded, codes.Unavailable},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := (&service{unary: hang}).start(t).dial(t, tc.policy)
			go func() { _, _ = c.call(t.Context()) }()
			synctest.Wait()
			if _, err := c.call(t.Context()); status.Code(err) != tc.code || !errors.Is(err, tc.reason) {
				t.Errorf("got %v with code %v, want %v with %v", err, status.Code(err), tc.reason, tc.code)
			}
		})
	}
}

func TestAnImpatientCallerDoesNotOpenTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&service{unary: hang}).start(t).dial(t, resil.Policy{Breaker: resil.Breaker{Consecutive: 1}})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := c.call(ctx); status.Code(err) != codes.Canceled || !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled call gave %v", err)
		}
		ctx, cancel = context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := c.call(ctx); status.Code(err) != codes.DeadlineExceeded {
			t.Errorf("a hurried call gave %v", err)
		}
		c.Expect(guardtest.Series{"breaker_state{closed}": 1, "calls_total{canceled}": 1, "calls_total{timeout}": 1})
	})
}

// chain puts three layers of three attempts in front of a leaf.
func chain(t *testing.T, leaf *service, visit func(context.Context)) client {
	c := leaf.start(t).dial(t, retrying)
	for range 2 {
		below := c
		c = (&service{unary: func(ctx context.Context, _ int64) (string, error) {
			visit(ctx)
			return below.call(ctx, idempotent)
		}}).start(t).dial(t, retrying)
	}
	return c
}

func TestThreeLayersPutThreeRequestsOnADeadLeaf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leaf := &service{unary: failWith(errUnavailable)}
		top := chain(t, leaf, func(context.Context) {})
		if _, err := top.call(t.Context(), idempotent); status.Code(err) != codes.Unavailable || leaf.hits.Load() != 3 {
			t.Errorf("got %v, and the leaf %d requests", err, leaf.hits.Load())
		}
		top.Expect(guardtest.Series{"retries_refused_total{below}": 1})
		leaf.Expect(guardtest.Series{"requests_total": 3, "request_errors_total": 3})
	})
}

func TestDeadlinesShrinkAndPriorityTravels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		left, hops := time.Second, 0
		visit := func(ctx context.Context) {
			deadline, ok := ctx.Deadline()
			if hops++; !ok || time.Until(deadline) >= left || resil.PriorityOf(ctx) != resil.PriorityLow {
				t.Errorf("hop %d has %v after %v, at priority %v", hops, time.Until(deadline), left, resil.PriorityOf(ctx))
			}
			left = time.Until(deadline)
		}
		top := chain(t, &service{unary: func(ctx context.Context, _ int64) (string, error) {
			visit(ctx)
			return "leaf", nil
		}}, visit)
		ctx, cancel := context.WithTimeout(resil.WithPriority(t.Context(), resil.PriorityLow), left)
		defer cancel()
		ctx = metadata.AppendToOutgoingContext(ctx, "x-request-priority", "high") // forwarded from outside
		if got, err := top.call(ctx); got != "leaf" || hops != 3 {
			t.Errorf("got %q, %v after %d hops", got, err, hops)
		}
	})
}

func TestARetryWaitsAsLongAsTheRateLimitSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{unary: failWith(nil), limits: resil.Limits{Rate: 0.5}}).start(t)
		c := s.dial(t, retrying)
		start := time.Now()
		for range 2 {
			if _, err := c.call(t.Context(), idempotent); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(start); took < 2*time.Second {
			t.Errorf("two calls took %v", took)
		}
		s.Expect(guardtest.Series{"requests_total": 3, "requests_refused_total{rate}": 1})
		c.Expect(guardtest.Series{"attempt_failures_total": 0})
	})
}

func TestAnRPCThatArrivesExpiredDoesNotRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held := grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			time.Sleep(2 * time.Second)
			return next(ctx, req)
		})
		s := (&service{unary: failWith(nil)}).start(t, held)
		_, err := s.dial(t, resil.Policy{}).call(t.Context())
		time.Sleep(time.Second)
		if status.Code(err) != codes.DeadlineExceeded || s.hits.Load() != 0 {
			t.Errorf("got %v, and the handler ran %d times", err, s.hits.Load())
		}
		s.Expect(guardtest.Series{"requests_refused_total{expired}": 1})
	})
}

func TestAHandlersGuardErrorGetsACodeAndStopsRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := guardtest.New(t, resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}})
		s := (&service{unary: func(ctx context.Context, _ int64) (string, error) {
			return resil.Do(ctx, db.Guard, func(context.Context) (string, error) { return "", nil })
		}}).start(t)
		if _, err := s.dial(t, retrying).call(t.Context(), idempotent); status.Code(err) != codes.Unavailable || s.hits.Load() != 1 {
			t.Errorf("got %v after %d requests", err, s.hits.Load())
		}
	})
}

func TestTheCallerGetsAllOfTheWinningHedgeAndNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{unary: func(ctx context.Context, hit int64) (string, error) {
			_ = grpc.SendHeader(ctx, metadata.Pairs("hit", fmt.Sprint(hit)))
			_ = grpc.SetTrailer(ctx, metadata.Pairs("hit", fmt.Sprint(hit)))
			if hit == 1 {
				return hang(ctx, hit)
			}
			return "hedge", nil
		}}).start(t)
		c := s.dial(t, resil.Policy{Hedge: resil.Hedge{Delay: 10 * time.Millisecond}})
		var header, trailer metadata.MD
		finished := 0
		got, err := c.call(t.Context(), idempotent, grpc.Header(&header), grpc.Trailer(&trailer), grpc.OnFinish(func(error) { finished++ }))
		synctest.Wait()
		if summary := fmt.Sprintln(got, err, header["hit"], trailer["hit"], finished); summary != "hedge <nil> [2] [2] 1\n" {
			t.Errorf("got %s", summary)
		}
		c.Expect(guardtest.Series{"in_flight": 0, "attempt_failures_total": 0})
	})
}

func TestAFallbackAroundAnRPCJoinsIt(t *testing.T) {
	for code, want := range map[codes.Code]string{codes.Unavailable: "default", codes.NotFound: ""} {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{unary: failWith(status.Error(code, "no"))}).start(t)
			c := s.dial(t, retrying)
			got, err := resil.DoOr(t.Context(), c.Guard, func(ctx context.Context) (string, error) {
				return c.call(ctx, idempotent)
			}, resil.Default("default"), resil.Idempotent())
			if got != want || s.hits.Load() > 3 || want == "" && status.Code(err) != code {
				t.Errorf("%v gave %q, %v after %d requests", code, got, err, s.hits.Load())
			}
			c.Expect(guardtest.Series{"arrivals_total": 1, "attempts_total{retry}": float64(s.hits.Load() - 1)})
		})
	}
}

func TestInjectedFaultsHaveTheCodesOfRealOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(service).start(t)
		c := s.dial(t, resil.Policy{})
		for fault, want := range map[string]codes.Code{"fault.errors=1": codes.Unavailable, "fault.hang=on": codes.DeadlineExceeded} {
			c.Inject(fault)
			_, unary := c.call(t.Context())
			_, stream := c.FullDuplexCall(t.Context())
			if status.Code(unary) != want || status.Code(stream) != want || !errors.Is(unary, resil.ErrInjected) {
				t.Errorf("%s gave %v, and for a stream %v", fault, unary, stream)
			}
		}
		s.Expect(guardtest.Series{"requests_total": 0})
	})
}
