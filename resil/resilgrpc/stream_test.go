package resilgrpc_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

func echo(stream duplex) error {
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: req.Payload}); err != nil {
			return err
		}
	}
}

func (c client) open(ctx context.Context, t *testing.T, opts ...grpc.CallOption) duplexClient {
	t.Helper()
	stream, err := c.FullDuplexCall(ctx, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func exchange(stream duplexClient) error {
	if err := stream.Send(&pb.StreamingOutputCallRequest{}); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err := stream.Recv()
	return err
}

func TestALiveStreamOutlastsEveryTimeoutAndHoldsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&service{stream: echo}).start(t).dial(t, resil.Policy{Bulkhead: resil.Bulkhead{Size: 1}})
		stream := c.open(t.Context(), t)
		for range 60 {
			time.Sleep(time.Second)
			if err := exchange(stream); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := c.FullDuplexCall(t.Context()); !errors.Is(err, resil.ErrFull) || status.Code(err) != codes.Unavailable {
			t.Errorf("a second stream gave %v", err)
		}
		_ = stream.CloseSend()
		for range 2 {
			if _, err := stream.Recv(); err != io.EOF { //nolint:errorlint // Callers compare it so.
				t.Errorf("the end was %v", err)
			}
		}
		c.Expect(guardtest.Series{"in_flight": 0, "calls_total{success}": 1, "busy_seconds_total": 60})
	})
}

func TestAnUploadEndsWithItsOneReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(service).start(t).dial(t, resil.Policy{})
		stream, err := c.StreamingInputCall(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for range 5 {
			time.Sleep(time.Second)
			_ = stream.Send(&pb.StreamingInputCallRequest{})
		}
		if reply, err := stream.CloseAndRecv(); reply.GetAggregatedPayloadSize() != 5 {
			t.Errorf("got %v, %v", reply, err)
		}
		c.Expect(guardtest.Series{"in_flight": 0, "calls_total{success}": 1})
	})
}

func TestASilentStreamTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{stream: echo}).start(t)
		c := s.dial(t, resil.Policy{Transport: resil.Transport{Idle: time.Minute}})
		start := time.Now()
		_, err := c.open(t.Context(), t).Recv()
		cause, _ := errors.AsType[*resil.Error](err)
		if status.Code(err) != codes.DeadlineExceeded || cause == nil || cause.Phase != resil.PhaseIdle || time.Since(start) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		synctest.Wait()
		c.Expect(guardtest.Series{"in_flight": 0, "timeouts_total{idle}": 1, "attempt_failures_total": 1})
	})
}

func TestAnAbandonedStreamFreesBothEndsAndBlamesNobody(t *testing.T) {
	for _, how := range []string{"forgotten", "cancelled", "expired", "too large"} {
		synctest.Test(t, func(t *testing.T) {
			ended := make(chan struct{})
			c := (&service{stream: func(stream duplex) error {
				defer close(ended)
				return echo(stream)
			}}).start(t).dial(t, resil.Policy{Transport: resil.Transport{Idle: time.Minute}})
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			if how == "expired" {
				ctx, cancel = context.WithTimeout(ctx, time.Second)
				defer cancel()
			}
			stream := c.open(ctx, t, grpc.MaxCallSendMsgSize(10))
			if err := exchange(stream); err != nil {
				t.Fatal(err)
			}
			switch how {
			case "cancelled":
				cancel()
			case "too large":
				_ = stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: make([]byte, 100)}})
			}
			time.Sleep(time.Minute + time.Second)
			select {
			case <-ended:
			default:
				t.Errorf("%s: the server's end is still open", how)
			}
			c.Expect(guardtest.Series{"in_flight": 0, "attempt_failures_total": 0})
		})
	}
}

func TestACallersOwnEndOfAStreamKeepsItsCode(t *testing.T) {
	for _, want := range []codes.Code{codes.Canceled, codes.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			c := (&service{stream: echo}).start(t).dial(t, resil.Policy{})
			ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
			defer cancel()
			if want == codes.Canceled {
				time.AfterFunc(time.Millisecond, cancel)
			}
			if _, err := c.open(ctx, t).Recv(); status.Code(err) != want {
				t.Errorf("got %v, want %v", err, want)
			}
			synctest.Wait()
			c.Expect(guardtest.Series{"in_flight": 0, "attempt_failures_total": 0})
		})
	}
}

func TestAServerThatFailsEveryStreamOpensTheBreaker(t *testing.T) {
	for _, handler := range []func(duplex) error{
		func(duplex) error { return errUnavailable },
		func(stream duplex) error { _, err := hang(stream.Context(), 0); return err },
	} {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{stream: handler}).start(t)
			c := s.dial(t, resil.Policy{Breaker: resil.Breaker{FailureRate: 0.9, Window: 5, Probes: 1}})
			for range 2 {
				for range 10 {
					if stream, err := c.FullDuplexCall(t.Context()); err == nil {
						_ = exchange(stream)
					}
				}
				time.Sleep(10 * time.Second)
			}
			s.Expect(guardtest.Series{"requests_total": 6})
			c.Expect(guardtest.Series{"attempt_failures_total": 6, "breaker_transitions_total{closed}": 0})
		})
	}
}

func TestAStreamThatAnswersOrLastsPassesItsProbe(t *testing.T) {
	for _, quiet := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			c := (&service{stream: echo, unary: failWith(errUnavailable)}).start(t).dial(t, resil.Policy{
				Transport: resil.Transport{Idle: time.Hour},
				Breaker:   resil.Breaker{Consecutive: 1, Probes: 1, SlowCall: time.Second},
			})
			_, _ = c.call(t.Context())
			time.Sleep(10 * time.Second)
			if stream := c.open(t.Context(), t); quiet {
				time.Sleep(2 * time.Second)
			} else if err := exchange(stream); err != nil {
				t.Error(err)
			}
			c.Expect(guardtest.Series{"breaker_state{closed}": 1, "breaker_transitions_total{open}": 1, "in_flight": 1})
		})
	}
}

func TestAStreamOpenedInsideDoOrOutlastsItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&service{stream: echo}).start(t).dial(t, resil.Policy{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream, err := resil.DoOr(ctx, c.Guard, func(ctx context.Context) (duplexClient, error) { return c.FullDuplexCall(ctx) }, nil)
		for i := 0; i < 10 && err == nil; i++ {
			time.Sleep(time.Second)
			err = exchange(stream)
		}
		if err != nil {
			t.Error(err)
		}
		c.Expect(guardtest.Series{"in_flight": 1})
		cancel()
		synctest.Wait()
		c.Expect(guardtest.Series{"in_flight": 0, "arrivals_total": 1, "attempt_failures_total": 0})
	})
}

func TestOpeningIsRetriedOnlyWhenIdempotent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(service).start(t)
		s.listener.Close()
		c := s.dial(t, retrying)
		for retries, option := range map[float64]grpc.CallOption{0: grpc.EmptyCallOption{}, 2: idempotent} {
			before := c.Read()["attempts_total{retry}"]
			if _, err := c.FullDuplexCall(t.Context(), option); status.Code(err) != codes.Unavailable {
				t.Errorf("got %v", err)
			}
			c.Expect(guardtest.Series{"attempts_total{retry}": before + retries, "in_flight": 0})
		}
	})
}

func TestAStreamCarriesPriorityAndAShorterDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&service{limits: resil.Limits{TrustCallers: true}, stream: func(stream duplex) error {
			deadline, _ := stream.Context().Deadline()
			if left := time.Until(deadline); left >= time.Hour || left < 59*time.Minute || resil.PriorityOf(stream.Context()) != resil.PriorityHigh {
				t.Errorf("the handler has %v at priority %v", left, resil.PriorityOf(stream.Context()))
			}
			return echo(stream)
		}}).start(t).dial(t, resil.Policy{})
		ctx, cancel := context.WithTimeout(resil.WithPriority(t.Context(), resil.PriorityHigh), time.Hour)
		defer cancel()
		if err := exchange(c.open(ctx, t)); err != nil {
			t.Error(err)
		}
	})
}

func TestOnFinishFiresOnceForAStreamThatNeverOpens(t *testing.T) {
	for _, p := range []resil.Policy{retrying, {Degrade: true}} {
		synctest.Test(t, func(t *testing.T) {
			s := new(service).start(t)
			s.listener.Close()
			var ends []error
			_, err := s.dial(t, p).FullDuplexCall(t.Context(), idempotent, grpc.OnFinish(func(err error) { ends = append(ends, err) }))
			if len(ends) != 1 || status.Code(ends[0]) != codes.Unavailable {
				t.Errorf("a call that gave %v finished with %v", err, ends)
			}
		})
	}
}

func TestAReaderMayPauseAndAQuietStreamOpensNoBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&service{stream: echo}).start(t).dial(t, resil.Policy{Breaker: resil.Breaker{Consecutive: 1}})
		stream := c.open(t.Context(), t)
		for range 2 {
			if err := exchange(stream); err != nil {
				t.Error(err)
			}
			time.Sleep(20 * time.Second)
		}
		if _, err := stream.Recv(); status.Code(err) != codes.DeadlineExceeded {
			t.Errorf("got %v", err)
		}
		_ = exchange(c.open(t.Context(), t))
		time.Sleep(31 * time.Second) // forgotten
		c.Expect(guardtest.Series{"breaker_state{closed}": 1, "in_flight": 0, "timeouts_total{idle}": 2})
	})
}
