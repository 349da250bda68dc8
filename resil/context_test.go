package resil_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

type colourKey struct{}

// story is one life of a context that has one second to live.
type story struct {
	cancellable    bool
	parentDeadline time.Duration
	cancelAt       time.Duration
	returnAt       time.Duration
	derives        bool
}

// tell lives the story, and notes everything that can be seen of the context.
func (s story) tell(withTimeout func(context.Context, func(context.Context))) (notes []string) {
	began := time.Now()
	parent := context.WithValue(context.Background(), colourKey{}, "green")
	cancel := func(error) {}
	if s.parentDeadline > 0 {
		var stop func()
		parent, stop = context.WithTimeoutCause(parent, s.parentDeadline, errors.New("parent too slow"))
		defer stop()
	}
	if s.cancellable {
		parent, cancel = context.WithCancelCause(parent)
	}
	var watched []context.Context
	var done <-chan struct{}
	note := func() {
		for _, ctx := range watched {
			deadline, _ := ctx.Deadline()
			closed := false
			select {
			case <-ctx.Done():
				closed = true
			default:
			}
			notes = append(notes, fmt.Sprintln(time.Since(began), deadline.Sub(began), closed,
				ctx.Err(), context.Cause(ctx), ctx.Value(colourKey{}), watched[0].Done() == done))
		}
	}
	withTimeout(parent, func(ctx context.Context) {
		watched, done = append(watched, ctx), ctx.Done()
		if s.derives {
			child, stop := context.WithTimeout(context.WithValue(ctx, colourKey{}, "red"), time.Hour)
			context.AfterFunc(ctx, func() { time.Sleep(ms); stop() })
			watched = append(watched, child)
		}
		for now := time.Duration(0); now < s.returnAt; now += 250 * ms {
			if now == s.cancelAt {
				cancel(errBoom)
				notes = append(notes, fmt.Sprint("at once: ", ctx.Err()))
			}
			synctest.Wait()
			note()
			time.Sleep(250 * ms)
		}
		synctest.Wait()
	})
	notes = append(notes, fmt.Sprint("on return: ", watched[0].Err()))
	cancel(errors.New("too late to matter"))
	late, stop := context.WithCancel(watched[0])
	defer stop()
	watched = append(watched, late, context.WithoutCancel(watched[0]))
	notes = append(notes, fmt.Sprint("derived afterwards: ", late.Err(), context.Cause(late)))
	time.Sleep(time.Minute)
	note()
	return notes
}

func TestContextBehavesLikeTheStandardOne(t *testing.T) {
	var stories []story
	for _, derives := range []bool{false, true} {
		for _, returnAt := range []time.Duration{750 * ms, 2 * time.Second} {
			for _, s := range []story{
				{},
				{cancellable: true, cancelAt: -1},
				{cancellable: true, cancelAt: 500 * ms},
				{cancellable: true, cancelAt: 1500 * ms},
				{parentDeadline: 400 * ms},
				{parentDeadline: 1400 * ms},
			} {
				s.derives, s.returnAt = derives, returnAt
				stories = append(stories, s)
			}
		}
	}
	for _, s := range stories {
		onBench(t, resil.Policy{Timeout: time.Second}, func(t *testing.T, b *bench) {
			want := s.tell(func(parent context.Context, fn func(context.Context)) {
				ctx, cancel := context.WithTimeout(parent, time.Second)
				defer cancel()
				fn(ctx)
			})
			got := s.tell(func(parent context.Context, fn func(context.Context)) {
				b.doIn(parent, nil, func(ctx context.Context) (int, error) { fn(ctx); return 1, nil })
			})
			if !slices.Equal(got, want) {
				t.Errorf("%+v:\n%v\nwant\n%v", s, got, want)
			}
		})
	}
}

func TestEachCallTimesOutAtItsOwnMoment(t *testing.T) {
	onBench(t, resil.Policy{}, func(t *testing.T, b *bench) {
		for _, timeout := range []time.Duration{9 * time.Second, time.Second, 3 * time.Second, 50 * ms, 3 * time.Second} {
			b.set(resil.Policy{Timeout: timeout})
			began := time.Now()
			b.start(resil.ErrTimeout, func(ctx context.Context) (int, error) {
				<-ctx.Done()
				if took := time.Since(began); took != timeout {
					t.Errorf("a timeout of %v took %v", timeout, took)
				}
				return 0, ctx.Err()
			})
			time.Sleep(7 * ms)
		}
	})
}

func TestQueuedCallGetsItsWholeTimeout(t *testing.T) {
	onBench(t, resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 1, Queue: 1}}, func(_ *testing.T, b *bench) {
		b.start(nil, taking(500*ms))
		b.do(resil.ErrTimeout, hang)
		b.expectElapsed(1500 * ms)
	})
}

func TestDerivedContextsCostNoGoroutine(t *testing.T) {
	onBench(t, resil.Policy{}, func(t *testing.T, b *bench) {
		for range 40 {
			b.do(nil, func(ctx context.Context) (int, error) {
				before := runtime.NumGoroutine()
				for range 50 {
					_, cancel := context.WithCancel(context.WithValue(ctx, colourKey{}, "red"))
					defer cancel()
				}
				if more := runtime.NumGoroutine() - before; more > 25 {
					t.Errorf("50 contexts took %d goroutines", more)
				}
				return 1, nil
			})
		}
	})
}

func TestDerivedContextHasEndedByTheTimeItsParentsErrSaysSo(t *testing.T) {
	onBench(t, resil.Policy{}, func(_ *testing.T, b *bench) {
		b.play("SSSSSSSSSSSSSSSSSSSS")
		b.do(resil.ErrTimeout, func(ctx context.Context) (int, error) {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			<-ctx.Done()
			_ = context.Cause(ctx) // waits for the cancellation to reach the children
			return 0, child.Err()
		})
	})
}

func TestAllocations(t *testing.T) {
	p := resil.Policy{Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{Window: 30}, Bulkhead: resil.Bulkhead{Size: 9}}
	rig := guardtest.New(t, p)
	looking := func(ctx context.Context) (int, error) {
		select {
		case <-ctx.Done():
		default:
		}
		return 1, nil
	}
	for _, ctx := range []context.Context{context.Background(), t.Context()} {
		if n := testing.AllocsPerRun(500, func() { _, _ = resil.Do(ctx, rig.Guard, looking, resil.Idempotent()) }); n > 6 {
			t.Errorf("a call with %v makes %v allocations, want at most 6", ctx, n)
		}
	}
	for range 15 {
		_, _ = resil.Do(t.Context(), rig.Guard, fail)
	}
	if n := testing.AllocsPerRun(1, func() { _, _ = resil.Do(t.Context(), rig.Guard, looking, resil.Idempotent()) }); n > 0 {
		t.Errorf("an open breaker makes %v allocations a call", n)
	}
	rig.Expect(series{"calls_total{rejected_open}": 2})
}

func TestContextKeptAfterItsCallStaysEndedAndItsOwn(t *testing.T) {
	onBench(t, resil.Policy{Timeout: 10 * ms}, func(t *testing.T, b *bench) {
		const callers, each = 8, 100
		for range callers {
			b.background.Go(func() {
				for i := range each {
					parent, cancel := context.WithCancel(context.WithValue(t.Context(), colourKey{}, i))
					var kept context.Context
					_, err := resil.Do(parent, b.Guard, func(ctx context.Context) (int, error) {
						kept = ctx
						return taking(time.Duration(i%12) * ms)(ctx)
					})
					cancel()
					b.background.Go(func() {
						b.doIn(context.WithoutCancel(kept), nil, succeed)
						if kept.Err() == nil || err != nil && !errors.Is(err, kept.Err()) || kept.Value(colourKey{}) != i {
							t.Errorf("call %d gave %v, and its context has %v and %v", i, err, kept.Err(), kept.Value(colourKey{}))
						}
					})
				}
			})
		}
		b.background.Wait()
		b.Expect(series{"arrivals_total": 2 * callers * each, "attempts_total{first}": 2 * callers * each})
	})
}
