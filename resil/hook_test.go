package resil_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

// told runs calls through a guard with a hook, and checks the events, a line each.
func told(t *testing.T, p resil.Policy, calls func(*bench), want ...string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var got []string
		b := &bench{t: t, began: time.Now()}
		b.Rig = guardtest.New(t, p, resil.WithHook(func(_ context.Context, e resil.Event) {
			b.State() // No lock is held.
			mu.Lock()
			defer mu.Unlock()
			got = append(got, fmt.Sprintf("%s %d %s %v waited=%v hedge=%v %s", e.Kind, e.Attempt, e.Outcome, e.Took, e.Waited, e.Hedge, e.Member))
		}))
		calls(b)
		b.background.Wait()
		plain := strings.NewReplacer(" waited=0s", "", " hedge=false", "")
		for i := range got {
			got[i] = strings.TrimSpace(plain.Replace(got[i]))
		}
		if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
			t.Errorf("the hook was told\n%s\nwant\n%s", got, want)
		}
	})
}

func TestTheHookHearsOfWaitsAndRefusals(t *testing.T) {
	told(t, resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 1, Queue: 2, Wait: 300 * ms}}, func(b *bench) {
		b.start(nil, taking(200*ms))
		b.start(resil.ErrTimeout, hang)
		b.start(resil.ErrFull, b.mustNotRun)
	}, "attempt 1 success 200ms", "refusal 0 rejected_full 0s waited=300ms", "attempt 1 timeout 1s waited=200ms")
}

func TestTheHookHearsOfBothSidesOfAHedge(t *testing.T) {
	told(t, resil.Policy{Hedge: resil.Hedge{Delay: 100 * ms}}, func(b *bench) {
		b.do(nil, func(ctx context.Context) (int, error) {
			if b.elapsed() == 0 {
				return hang(ctx)
			}
			return taking(20 * ms)(ctx)
		}, resil.Idempotent())
	}, "attempt 1 canceled 120ms", "attempt 1 success 20ms hedge=true")
}

func TestTheHookHearsOfMembersSessionsAndBodiesThatBreakOff(t *testing.T) {
	told(t, resil.Policy{Retry: resil.Retry{NoJitter: true}, Breaker: resil.Breaker{Window: 30}}, func(b *bench) {
		cluster, _ := resil.NewCluster(b.Guard, "east", "west")
		_, _ = resil.Failover(b.t.Context(), cluster, func(ctx context.Context, member string) (int, error) {
			if member == "east" {
				return fail(ctx)
			}
			return succeed(ctx)
		}, resil.Idempotent())

		session, _ := resil.Begin(b.t.Context(), b.Guard, func() {})
		time.Sleep(30 * ms)
		_ = session.Step(b.t.Context()).End(errBoom)
		session.End()

		lease, _ := resil.Do(b.t.Context(), b.Guard, func(ctx context.Context) (*resil.Lease, error) { return resil.Keep(ctx, func() {}), nil })
		time.Sleep(40 * ms)
		lease.End(errBoom)
	}, "attempt 1 failure 0s east", "retry 1 failure 100ms", "attempt 2 success 0s west",
		"attempt 1 failure 30ms", "attempt 1 success 0s", "attempt 1 failure 40ms")
}

func TestAHookThatPanicsCostsNoCallNorOtherHookAndFloodsNoLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		events := 0
		r := guardtest.New(t, resil.Policy{}, resil.WithLog(slog.New(slog.NewTextHandler(&log, nil))),
			resil.WithHook(func(context.Context, resil.Event) { panic("bug") }), resil.WithHook(func(context.Context, resil.Event) { events++ }))
		for range 100 {
			if got, err := resil.DoOr(t.Context(), r.Guard, fail, resil.Default(7)); got != 7 {
				t.Fatalf("got %v, %v", got, err)
			}
		}
		if lines := strings.Count(log.String(), "panic in a hook"); events != 200 || lines != 10 {
			t.Errorf("the second hook got %d events, and the log has %d panics", events, lines)
		}
		r.Expect(series{"in_flight": 0})
	})
}

func TestAFlappingBreakerIsLoggedAtABoundedRateAndEndsOnItsState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		p := resil.Policy{Breaker: resil.Breaker{Consecutive: 1, OpenFor: ms, Probes: 1}}
		b := &bench{t: t, Rig: guardtest.New(t, p, resil.WithLog(slog.New(slog.NewTextHandler(&log, nil))))}
		for range 10_000 {
			b.do(errBoom, fail)
			time.Sleep(2 * ms)
		}
		b.do(nil, succeed)
		time.Sleep(time.Minute)
		synctest.Wait()
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		if len(lines) > 15 || !strings.Contains(lines[len(lines)-1], "to=closed changes_not_logged=") ||
			!strings.HasSuffix(lines[0], `level=WARN msg="resil: a breaker changed state" caller=orders dependency=risk from=closed to=open`) {
			t.Errorf("20 s of flapping logged:\n%s", &log)
		}
	})
}

func TestAMemberThatIsTakenOutIsLogged(t *testing.T) {
	var log bytes.Buffer
	p := resil.Policy{Breaker: resil.Breaker{Consecutive: 1}, Retry: resil.Retry{Attempts: 2}}
	cluster, _ := resil.NewCluster(guardtest.New(t, p, resil.WithLog(slog.New(slog.NewTextHandler(&log, nil)))).Guard, "east", "west")
	_, _ = resil.Failfast(t.Context(), cluster, func(context.Context, string) (int, error) { return 0, errBoom })
	if !strings.HasSuffix(log.String(), "from=closed to=open member=east\n") {
		t.Errorf("the log has %q", &log)
	}
}
