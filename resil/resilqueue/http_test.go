package resilqueue

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

func TestBadMessagesSentByTheGuardsTransportOpenNoBreaker(t *testing.T) {
	var broken, stalled atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/broken":
			broken.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/stalled":
			stalled.Add(1)
			<-r.Context().Done()
		}
	}))
	defer server.Close()
	rig := guardtest.New(t, resil.Policy{
		Timeout: 200 * time.Millisecond,
		Retry:   resil.Retry{Attempts: 2, Backoff: time.Millisecond},
		Breaker: resil.Breaker{Consecutive: 1},
	})
	client := &http.Client{Transport: resilhttp.Transport(rig.Guard, nil)}
	defer client.CloseIdleConnections()
	q, err := Open(rig.Registry, rig.Guard, Config{Path: tempPath(t)}, func(ctx context.Context, m Message) error {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/"+m.Key, nil)
		req.Header.Set("Idempotency-Key", m.Key)
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		if resp.Body.Close(); resp.StatusCode != http.StatusOK {
			return errors.New(resp.Status)
		}
		return nil
	})
	must(t, err)
	defer q.Close()
	for _, key := range []string{"broken", "stalled", "good"} {
		must(t, q.put(Message{Key: key}, 0))
	}
	for giveUp := time.Now().Add(time.Minute); min(broken.Load(), stalled.Load()) < 3; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("the bad messages were tried %d and %d times", broken.Load(), stalled.Load())
		}
	}
	rig.Await(guardtest.Series{"queue_events_total{delivered}": 1, "queue_waiting": 2, "breaker_transitions_total{open}": 0})
}
