package resilqueue

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

func TestMain(m *testing.M) {
	if path := os.Getenv(victimVariable); path != "" {
		runVictim(path)
	}
	goleak.VerifyTestMain(m)
}

var errDown = errors.New("connection refused")

// A ledger is a dependency that takes messages, but for those whose body says otherwise.
type ledger struct {
	*Queue
	*guardtest.Rig
	t   *testing.T
	log strings.Builder

	mu       sync.Mutex
	err      error
	tolerant bool
	tries    []Message
	taken    []string
}

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "queue.db") }

func openLedger(t *testing.T, config Config, err error) *ledger {
	t.Helper()
	l := &ledger{t: t, err: err}
	l.Rig = guardtest.New(t, resil.Policy{}, resil.WithLog(slog.New(slog.NewTextHandler(&l.log, nil))))
	if l.Queue, err = Open(l.Registry, l.Guard, config, l.take); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func (l *ledger) take(_ context.Context, m Message) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tries = append(l.tries, m)
	switch body := string(m.Body); {
	case l.err != nil:
		return l.err
	case l.tolerant:
	case body == "invalid":
		return resil.Ignore(errors.New("no such account"))
	case body == "500":
		return errors.New("internal error")
	case body == "panic":
		panic("bug")
	}
	l.taken = append(l.taken, string(m.Body))
	return nil
}

func (l *ledger) heal() {
	l.mu.Lock()
	l.err = nil
	l.mu.Unlock()
	time.Sleep(time.Minute)
}

func (l *ledger) queue(bodies ...string) {
	l.t.Helper()
	for _, body := range bodies {
		if queued, err := l.Send(l.t.Context(), Message{Body: []byte(body)}); !queued || err != nil {
			l.t.Fatalf("sending %q gave %v, %v", body, queued, err)
		}
	}
}

func (l *ledger) wantTaken(want ...string) {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if got := slices.Sorted(slices.Values(l.taken)); !slices.Equal(got, want) {
		l.t.Errorf("the dependency took %q, want %q", got, want)
	}
}

func TestOnlyFailedWritesAreQueued(t *testing.T) {
	l := openLedger(t, Config{Path: tempPath(t)}, nil)
	if queued, err := l.Send(t.Context(), Message{Body: []byte("a")}); queued || err != nil {
		t.Errorf("a healthy write gave %v, %v", queued, err)
	}
	if queued, err := l.Send(t.Context(), Message{Body: []byte("invalid")}); queued || err == nil {
		t.Errorf("a refused write gave %v, %v", queued, err)
	}
	l.wantTaken("a")
	l.Expect(guardtest.Series{"queue_events_total{queued}": 0, "queue_waiting": 0})
}

func TestMessagesOutlastALongOutageWithTheirKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := openLedger(t, Config{Path: tempPath(t)}, resil.Permanent(errDown))
		l.queue("a", "b", "c")
		time.Sleep(time.Hour)
		got := l.Read()
		if tries := got["queue_events_total{failed}"]; tries > 1500 || got["queue_waiting"] != 3 || int(got["queue_oldest_seconds"]) != 3600 {
			t.Errorf("after an hour: %v tries, %v waiting, the oldest for %v s", tries, got["queue_waiting"], got["queue_oldest_seconds"])
		}
		l.heal()
		l.wantTaken("a", "b", "c")
		l.Expect(guardtest.Series{"fallbacks_total{success}": 3, "queue_events_total{delivered}": 3, "queue_waiting": 0, "queue_fill_ratio": 0})
		keys := map[string]bool{}
		for _, m := range l.tries {
			keys[m.Key] = true
		}
		if len(keys) != 3 {
			t.Errorf("3 messages had %d keys", len(keys))
		}
	})
}

func TestRetryAfterPausesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := openLedger(t, Config{Path: tempPath(t)}, &resil.RemoteError{Err: errDown, Throttled: true, RetryAfter: time.Minute})
		l.queue("a")
		time.Sleep(150 * time.Second)
		l.Expect(guardtest.Series{"queue_events_total{failed}": 2, "queue_set_aside": 0})
	})
}

func TestPoisonHoldsNothingUpAndIsKeptForReview(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Path: tempPath(t)}
		l := openLedger(t, config, errDown)
		l.queue("500", "invalid", "panic", "a", "invalid", "b")
		l.heal()
		l.wantTaken("a", "b")
		l.Expect(guardtest.Series{"queue_waiting": 1, "queue_set_aside": 3, "in_flight": 0})
		l.Close()
		if strings.Count(l.log.String(), "setting a queued message aside") != 3 {
			t.Errorf("the registry's log has %q", &l.log)
		}

		l = openLedger(t, config, errDown)
		l.mu.Lock()
		l.tolerant = true
		l.mu.Unlock()
		var seen []string
		decisions := []Decision{Keep, Retry, Drop}
		err := l.Review(func(m Message, cause string) Decision {
			seen = append(seen, string(m.Body)+": "+cause)
			return decisions[len(seen)-1]
		})
		if want := []string{"invalid: no such account", "panic: its delivery panicked: bug", "invalid: no such account"}; err != nil || !slices.Equal(seen, want) {
			t.Errorf("the review saw %q, %v", seen, err)
		}
		l.heal()
		l.wantTaken("500", "panic")
		l.Close()
		openLedger(t, config, nil).Expect(guardtest.Series{"queue_waiting": 0, "queue_set_aside": 1})
	})
}

func TestAFullQueueRefusesAndKeepsWhatItHas(t *testing.T) {
	for _, config := range []Config{{MaxMessages: 2}, {MaxBytes: 250}} {
		synctest.Test(t, func(t *testing.T) {
			config.Path = tempPath(t)
			l := openLedger(t, config, errDown)
			l.queue("a", "b")
			l.Close()
			l = openLedger(t, config, errDown)
			if queued, err := l.Send(t.Context(), Message{Body: []byte("c")}); queued || !errors.Is(err, ErrFull) || !errors.Is(err, errDown) {
				t.Errorf("got %v, %v", queued, err)
			}
			l.Expect(guardtest.Series{"queue_events_total{refused}": 1, "fallbacks_total{failure}": 1})
			l.heal()
			l.wantTaken("a", "b")
		})
	}
}

func TestAClosedQueueAcceptsNothing(t *testing.T) {
	l := openLedger(t, Config{Path: tempPath(t)}, errDown)
	l.Close()
	if queued, err := l.Send(t.Context(), Message{}); queued || err == nil {
		t.Errorf("got %v, %v", queued, err)
	}
	l.Expect(guardtest.Series{"queue_events_total{refused}": 1, "queue_fill_ratio": 0})
}

func TestFailbackTriesOneMemberAndThenTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := guardtest.New(t, resil.Policy{Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{Window: 10}})
		cluster, err := resil.NewCluster(rig.Guard, "dead", "good")
		if err != nil {
			t.Fatal(err)
		}
		tries := make(chan string, 10)
		q, err := Failback(rig.Registry, cluster, Config{Path: tempPath(t)}, func(_ context.Context, member string, m Message) error {
			tries <- member + " " + m.Key
			if member == "dead" {
				return errDown
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		defer q.Close()
		if queued, err := q.Send(t.Context(), Message{Key: "k"}); !queued || err != nil {
			t.Errorf("got %v, %v", queued, err)
		}
		if first, second := <-tries, <-tries; first != "dead k" || second != "good k" {
			t.Errorf("tried %q and then %q", first, second)
		}
		time.Sleep(time.Minute)
		rig.Expect(guardtest.Series{"attempts_total{first}": 2, "attempts_total{retry}": 0, "queue_waiting": 0})
	})
}
