package resilqueue

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

// A mailer takes every message but those whose key begins with "bad".
type mailer struct {
	*Queue
	*guardtest.Rig
	t    *testing.T
	bad  func(context.Context, Message) error
	down atomic.Bool
	over chan struct{} // closed when the test ends

	mu           sync.Mutex
	tries, taken map[string]int
}

// onMailer runs a test on a plain guard, on one in pool mode, and on a cluster.
func onMailer(t *testing.T, policy resil.Policy, test func(*testing.T, *mailer)) {
	for _, kind := range []string{"plain", "pool", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				policy := policy
				policy.Bulkhead, policy.Retry.Attempts = resil.Bulkhead{Size: 2, Pool: kind == "pool"}, 3
				if kind == "cluster" && policy.Breaker == (resil.Breaker{}) {
					policy.Breaker.MinCalls = 1000
				}
				m := &mailer{Rig: guardtest.New(t, policy), t: t, over: make(chan struct{}), tries: map[string]int{}, taken: map[string]int{}}
				m.bad = func(context.Context, Message) error { return errDown }
				config := Config{Path: tempPath(t)}
				var err error
				if kind == "cluster" {
					var cluster *resil.Cluster
					cluster, err = resil.NewCluster(m.Guard, "a", "b")
					must(t, err)
					m.Queue, err = Failback(m.Registry, cluster, config, func(ctx context.Context, _ string, message Message) error { return m.take(ctx, message) })
				} else {
					m.Queue, err = Open(m.Registry, m.Guard, config, m.take)
				}
				must(t, err)
				m.file.db.NoSync = true
				defer close(m.over)
				defer m.Close()
				test(t, m)
			})
		})
	}
}

func (m *mailer) take(ctx context.Context, message Message) error {
	m.mu.Lock()
	m.tries[message.Key]++
	m.mu.Unlock()
	err := errDown
	switch {
	case m.down.Load():
	case strings.HasPrefix(message.Key, "bad"):
		err = m.bad(ctx, message)
	default:
		err = nil
	}
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.taken[message.Key]++
	}
	return err
}

// store queues n messages as an earlier process would have, with no first try.
func (m *mailer) store(prefix string, n int) {
	for i := range n {
		must(m.t, m.put(Message{Key: fmt.Sprint(prefix, i)}, 0))
	}
}

func (m *mailer) total(counts map[string]int, prefix string) (n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, count := range counts {
		if strings.HasPrefix(key, prefix) {
			n += count
		}
	}
	return n
}

func (m *mailer) wantTakenWithin(d time.Duration, prefix string, want int) {
	m.t.Helper()
	time.Sleep(d)
	if got := m.total(m.taken, prefix); got != want {
		m.t.Errorf("after %v, %d %s messages were taken, want %d", d, got, prefix, want)
	}
}

func TestTheQueueGoesOnWhateverADeliveryDoes(t *testing.T) {
	for name, c := range map[string]struct {
		do        func(context.Context, *mailer) error
		aside     float64
		mostTries int
	}{
		"panic":                {func(context.Context, *mailer) error { panic("bug") }, 3, 3},
		"Goexit":               {func(context.Context, *mailer) error { runtime.Goexit(); return nil }, 3, 3},
		"nil pointer as error": {func(context.Context, *mailer) error { return (*resil.RemoteError)(nil) }, 3, 3},
		"hang":                 {func(_ context.Context, m *mailer) error { <-m.over; return errDown }, 0, 3 * 9},
		"absurd Retry-After": {func(context.Context, *mailer) error {
			return &resil.RemoteError{Err: errDown, RetryAfter: 1<<63 - 1}
		}, 0, 3 * 7},
		"Send and Review": {func(ctx context.Context, m *mailer) error {
			_, _ = m.Send(ctx, Message{Key: "nested"})
			_ = m.Review(func(Message, string) Decision { return Keep })
			return errDown
		}, 0, 3 * 1500},
	} {
		t.Run(name, func(t *testing.T) {
			onMailer(t, resil.Policy{Breaker: resil.Breaker{Consecutive: 2}}, func(t *testing.T, m *mailer) {
				m.bad = func(ctx context.Context, _ Message) error { return c.do(ctx, m) }
				m.store("bad", 3)
				m.store("good", 10)
				m.wantTakenWithin(10*time.Second, "good", 10)
				time.Sleep(time.Hour)
				m.store("good again", 10)
				m.wantTakenWithin(7*time.Second, "good", 20)
				m.Expect(guardtest.Series{"queue_set_aside": c.aside, "queue_waiting": 3 - c.aside, "breaker_transitions_total{open}": 0})
				if tries := m.total(m.tries, "bad"); tries > c.mostTries || c.aside == 0 && tries < 6 {
					t.Errorf("the bad messages were tried %d times", tries)
				}
			})
		})
	}
}

func TestADeliveryMayCloseItsQueue(t *testing.T) {
	onMailer(t, resil.Policy{}, func(_ *testing.T, m *mailer) {
		m.bad = func(context.Context, Message) error { return m.Close() }
		m.store("bad", 1)
		m.wantTakenWithin(2*time.Second, "bad", 1)
	})
}

func TestADeliveryThatEndsLateCounts(t *testing.T) {
	onMailer(t, resil.Policy{}, func(_ *testing.T, m *mailer) {
		m.bad = func(_ context.Context, message Message) error {
			time.Sleep(10 * time.Second)
			if message.Key == "bad0" {
				return resil.Ignore(errDown)
			}
			return nil
		}
		m.store("bad", 3)
		m.wantTakenWithin(time.Minute, "bad", 2)
		m.Expect(guardtest.Series{"queue_waiting": 0, "queue_set_aside": 1, "queue_events_total{delivered}": 2})
	})
}

func TestADeliveryCannotChangeTheMessage(t *testing.T) {
	onMailer(t, resil.Policy{}, func(t *testing.T, m *mailer) {
		m.bad = func(_ context.Context, message Message) error {
			if string(message.Body) != "pay 10" {
				t.Errorf("got the body %q", message.Body)
			}
			clear(message.Body)
			return errDown
		}
		body := []byte("pay 10")
		if queued, err := m.Send(t.Context(), Message{Key: "bad", Body: body}); !queued || err != nil || string(body) != "pay 10" {
			t.Errorf("Send() = %v, %v, and left %q", queued, err, body)
		}
		time.Sleep(time.Second)
	})
}

func TestBadMessagesKeepNoBreakerOpen(t *testing.T) {
	onMailer(t, resil.Policy{Breaker: resil.Breaker{Consecutive: 2, Probes: 1}}, func(t *testing.T, m *mailer) {
		m.down.Store(true)
		for i := range 10 {
			_, _ = m.Send(t.Context(), Message{Key: fmt.Sprint("bad", i)})
		}
		m.Expect(guardtest.Series{"breaker_state{open}": 1})
		m.down.Store(false)
		time.Sleep(time.Minute) // Only bad messages probe.
		for range 100 {
			if queued, err := m.Send(t.Context(), Message{Key: "good"}); queued || err != nil {
				t.Fatalf("a good message gave %v, %v", queued, err)
			}
			time.Sleep(time.Second)
		}
		m.Expect(guardtest.Series{"breaker_state{closed}": 1, "breaker_transitions_total{open}": 1})
	})
}

func TestGoodMessagesPassManyBadOnes(t *testing.T) {
	onMailer(t, resil.Policy{}, func(t *testing.T, m *mailer) {
		m.store("bad", 200)
		m.store("behind", 50)
		m.wantTakenWithin(time.Second, "behind", 50)

		m.store("between", 1)
		m.store("bad again", 200)
		for range 200 { // Writes that succeed show that there is no outage.
			_, _ = m.Send(t.Context(), Message{Key: "direct"})
			time.Sleep(200 * time.Millisecond)
		}
		m.wantTakenWithin(0, "between", 1)

		m.down.Store(true)
		m.store("outage", 5)
		time.Sleep(5 * time.Second)
		m.down.Store(false)
		m.wantTakenWithin(time.Minute, "outage", 5)
	})
}

func TestOneMessagesRetryAfterDoesNotKeepStoppingTheOthers(t *testing.T) {
	onMailer(t, resil.Policy{}, func(_ *testing.T, m *mailer) {
		m.bad = func(context.Context, Message) error { return &resil.RemoteError{Err: errDown, RetryAfter: time.Minute} }
		m.store("bad", 1)
		synctest.Wait()
		m.store("good", 1)
		m.wantTakenWithin(59*time.Second, "good", 0)
		m.wantTakenWithin(2*time.Second, "good", 1)
		m.store("good again", 1)
		m.wantTakenWithin(time.Second, "good", 2)
	})
}

func TestADeadDependencyIsNotHammered(t *testing.T) {
	onMailer(t, resil.Policy{Breaker: resil.Breaker{FailureRate: 0.5}}, func(t *testing.T, m *mailer) {
		m.down.Store(true)
		m.store("good", 300)
		time.Sleep(10 * time.Minute)
		if tries := m.total(m.tries, ""); tries > 6+600*10/25 {
			t.Errorf("%d tries in 10 minutes is more than one in 2.5 s", tries)
		}
		m.down.Store(false)
		m.wantTakenWithin(6*time.Second, "good", 300)
	})
}

func TestADeadMemberDoesNotSlowTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := guardtest.New(t, resil.Policy{Retry: resil.Retry{Attempts: 2}, Breaker: resil.Breaker{Window: 10}})
		cluster, err := resil.NewCluster(rig.Guard, "dead", "good")
		must(t, err)
		q, err := Failback(rig.Registry, cluster, Config{Path: tempPath(t)}, func(_ context.Context, member string, _ Message) error {
			if member == "dead" {
				return errDown
			}
			return nil
		})
		must(t, err)
		defer q.Close()
		for range 100 {
			must(t, q.put(Message{}, 0))
		}
		time.Sleep(firstPause)
		if n := rig.Read()["queue_events_total{delivered}"]; n < 40 {
			t.Errorf("%v of 100 went out within one pause, want about half", n)
		}
		time.Sleep(time.Minute)
		rig.Expect(guardtest.Series{"queue_events_total{delivered}": 100})
	})
}

func TestMessagesWaitOutAnInjectedFault(t *testing.T) {
	onMailer(t, resil.Policy{}, func(t *testing.T, m *mailer) {
		for i, fault := range []string{"fault.errors=1", "fault.hang=on"} {
			m.Inject(fault)
			if queued, err := m.Send(t.Context(), Message{Key: fmt.Sprint("good", i)}); !queued {
				t.Fatalf("under %s the message was not queued: %v", fault, err)
			}
			m.wantTakenWithin(time.Minute, "good", 0)
		}
		m.Heal()
		m.wantTakenWithin(time.Minute, "good", 2)
	})
}
