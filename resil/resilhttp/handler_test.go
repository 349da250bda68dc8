package resilhttp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

func serving(t *testing.T, rig *guardtest.Rig, limits resil.Limits, next http.HandlerFunc, options ...resil.CallOption) http.Handler {
	server, err := rig.Registry.Server(limits)
	if err != nil {
		t.Fatal(err)
	}
	return resilhttp.Handler(server, next, options...)
}

func serve(h http.Handler, deadline string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("X-Request-Deadline", deadline)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// chain returns links from the top down. Each but the last leads to a service
// that calls the next, and answers 502 when that fails.
func chain(t *testing.T, leaf numbered, policies ...resil.Policy) []*link {
	if len(policies) == 1 {
		l, _ := overPipes(t, policies[0], leaf)
		return []*link{l}
	}
	below := chain(t, leaf, policies[1:]...)
	service := serving(t, below[0].Rig, resil.Limits{}, func(w http.ResponseWriter, r *http.Request) {
		if _, err := below[0].text(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})
	l, _ := overPipes(t, policies[0], func(_ int, w http.ResponseWriter, r *http.Request) { service.ServeHTTP(w, r) })
	return append([]*link{l}, below...)
}

func TestRetriesHappenInOneLayer(t *testing.T) {
	three := resil.Policy{Retry: resil.Retry{Attempts: 3}}
	storm := resil.Policy{Timeout: time.Minute, Retry: resil.Retry{Attempts: 3, EveryLayer: true, Budget: 2}}
	open := resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}}
	for name, c := range map[string]struct {
		policies []resil.Policy
		leaf     numbered
		hits     []int
	}{
		"failing leaf":         {[]resil.Policy{three, three, three}, answering(503), []int{1, 1, 3}},
		"throttling leaf":      {[]resil.Policy{three, three, three}, answering(429), []int{1, 1, 3}},
		"hanging leaf":         {[]resil.Policy{three, three, three}, silent, []int{1, 1, 1}},
		"open breaker":         {[]resil.Policy{three, three, open}, answering(200), []int{1, 1, 0}},
		"no retries below":     {[]resil.Policy{three, three, {}}, answering(503), []int{1, 3, 3}},
		"no retries in middle": {[]resil.Policy{three, {}, three}, answering(503), []int{1, 1, 3}},
		"every layer":          {[]resil.Policy{storm, storm, storm}, answering(503), []int{3, 9, 27}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				links := chain(t, c.leaf, c.policies...)
				if status, _, err := links[0].get(t.Context()); status != http.StatusBadGateway {
					t.Errorf("got %d %v", status, err)
				}
				for i, l := range links {
					l.expectHits(c.hits[i])
				}
			})
		})
	}
}

func TestFallbackThatAnsweredDoesNotStopTheCallersRetry(t *testing.T) {
	rig := guardtest.New(t, resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}})
	h := serving(t, rig, resil.Limits{}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = resil.DoOr(r.Context(), rig.Guard, func(context.Context) (int, error) { return 1, nil }, resil.Default(0))
		http.Error(w, strings.Join(resil.Degraded(r.Context()), ","), http.StatusInternalServerError)
	})
	if w := serve(h, ""); w.Header().Get("X-Retries-Spent") != "" || w.Body.String() != "risk\n" {
		t.Errorf("got %v %q", w.Header(), w.Body)
	}
	rig.Expect(series{"requests_total": 1, "request_errors_total": 1})
}

func TestEachHopGetsLessTimeAndTheSamePriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []string
		leaf := func(_ int, _ http.ResponseWriter, r *http.Request) {
			got = append(got, r.Header.Get("X-Request-Deadline")+" "+r.Header.Get("X-Request-Priority"))
		}
		for hops := 1; hops <= 3; hops++ {
			links := chain(t, leaf, make([]resil.Policy, hops)...)
			if _, err := links[0].text(resil.WithPriority(t.Context(), resil.PriorityLow)); err != nil {
				t.Error(err)
			}
		}
		if want := []string{"1499 low", "1448 low", "1397 low"}; !slices.Equal(got, want) {
			t.Errorf("the leaf got %q, want %q", got, want)
		}
	})
}

func TestImpatientClientOpensNoBreakerAlongTheChain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := resil.Policy{Breaker: resil.Breaker{Consecutive: 1}}
		links := chain(t, func(int, http.ResponseWriter, *http.Request) { time.Sleep(200 * ms) }, p, p, p)
		for left := ms; left < 200*ms; left += left/2 + ms {
			ctx, cancel := context.WithTimeout(t.Context(), left)
			if _, err := links[0].text(ctx); err == nil {
				t.Errorf("succeeded in %v", left)
			}
			cancel()
		}
		for _, l := range links {
			l.Expect(series{"attempt_failures_total": 0, "breaker_state{closed}": 1})
		}
	})
}

func TestIncomingDeadlineOnlyShortens(t *testing.T) {
	const own = 2 * time.Second
	for header, want := range map[string]time.Duration{
		"": own, "100": 90 * ms, " 1000 ": 950 * ms, "60000": own, strings.Repeat("9", 30): own,
		"soon": own, "-5": own, "1.5": own, "1e3": own, "+5": own, "0x10": own, "5,6": own,
	} {
		synctest.Test(t, func(t *testing.T) {
			h := serving(t, guardtest.New(t, resil.Policy{}), resil.Limits{Timeout: own}, func(w http.ResponseWriter, r *http.Request) {
				deadline, _ := r.Context().Deadline()
				fmt.Fprint(w, time.Until(deadline))
			})
			if got := serve(h, header).Body.String(); got != want.String() {
				t.Errorf("%q left the handler %s, want %v", header, got, want)
			}
		})
	}
}

func TestExpiredAndExcessRequestsAreRefusedUnrun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, ran := guardtest.New(t, resil.Policy{}), 0
		h := serving(t, rig, resil.Limits{Rate: 0.4}, func(http.ResponseWriter, *http.Request) { ran++ })
		expired, admitted, limited := serve(h, "0"), serve(h, ""), serve(h, "")
		if expired.Code != 504 || admitted.Code != 200 || limited.Code != 429 || limited.Header().Get("Retry-After") != "3" || ran != 1 {
			t.Errorf("got %d, %d and %d %v, with %d runs", expired.Code, admitted.Code, limited.Code, limited.Header(), ran)
		}
		time.Sleep(3 * time.Second)
		if got := serve(h, "").Code; got != 200 {
			t.Errorf("after Retry-After, got %d", got)
		}
		rig.Expect(series{"requests_total": 4, "requests_refused_total{expired}": 1, "requests_refused_total{rate}": 1, "request_errors_total": 0})
	})
}

func TestWorkThatOutlivesItsCallerIsCountedWhileItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := guardtest.New(t, resil.Policy{})
		serve(serving(t, rig, resil.Limits{}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), "1000")
		rig.Expect(series{"requests_abandoned_total": 0})

		go serve(serving(t, rig, resil.Limits{}, func(http.ResponseWriter, *http.Request) { time.Sleep(10 * time.Second) }), "1000")
		time.Sleep(4 * time.Second)
		rig.Expect(series{"requests_abandoned_total": 1, "abandoned_seconds_total": 3})
		time.Sleep(time.Minute)
		rig.Expect(series{"requests_abandoned_total": 1, "abandoned_seconds_total": 9})
	})
}

func TestHandlerCanStreamHijackAndPanic(t *testing.T) {
	rig := guardtest.New(t, resil.Policy{})
	h := serving(t, rig, resil.Limits{}, func(w http.ResponseWriter, r *http.Request) {
		if _, limited := r.Context().Deadline(); limited {
			t.Error("a stream has a deadline")
		}
		w.(http.Flusher).Flush()
		conn, _, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		conn.Close()
		panic(http.ErrAbortHandler)
	}, resil.Stream())
	l := overTCP(t, patient, func(_ int, w http.ResponseWriter, r *http.Request) { h.ServeHTTP(w, r) })
	if status, _, err := l.get(resilhttp.WithOptions(t.Context(), resil.Stream())); status != http.StatusOK || err == nil {
		t.Errorf("got %d %v, want a response that breaks off", status, err)
	}
	rig.Await(series{"request_errors_total": 1})
}

func TestNegativeLimitsAreRefused(t *testing.T) {
	for _, limits := range []resil.Limits{{Timeout: -1}, {Rate: -1}, {Burst: -1}} {
		if _, err := resil.NewRegistry("orders").Server(limits); err == nil {
			t.Errorf("%+v were taken", limits)
		}
	}
}

func TestRequestsThatAServerShedsAreNotRetriedAndOpenNoBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := guardtest.New(t, resil.Policy{})
		handler := serving(t, rig, resil.Limits{Concurrency: 1}, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		p := resil.Policy{Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{Consecutive: 2}}
		l, _ := overPipes(t, p, func(_ int, w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(w, r) })
		go serve(handler, "")
		synctest.Wait()
		for range 5 {
			if status, _, err := l.get(t.Context()); status != http.StatusServiceUnavailable {
				t.Errorf("got %d, %v", status, err)
			}
		}
		time.Sleep(2 * time.Second)
		if status, _, err := l.get(t.Context()); status != http.StatusOK {
			t.Errorf("afterwards got %d, %v", status, err)
		}
		l.expectHits(6)
		l.Expect(series{"calls_total{failure}": 5, "attempt_failures_total": 5, "breaker_state{closed}": 1})
		rig.Expect(series{"requests_refused_total{overload}": 5, "request_errors_total": 0})
	})
}

func TestAnOpenEventStreamTakesNoneOfTheConcurrency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := serving(t, guardtest.New(t, resil.Policy{}), resil.Limits{Concurrency: 1}, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Accept") != "" {
				w.Header().Set("Content-Type", "text/event-stream")
				_ = http.NewResponseController(w).Flush()
				time.Sleep(time.Hour)
			}
		})
		events := httptest.NewRequest(http.MethodGet, "/", nil)
		events.Header.Set("Accept", "text/event-stream")
		go handler.ServeHTTP(httptest.NewRecorder(), events)
		synctest.Wait()
		if got := serve(handler, "").Code; got != http.StatusOK {
			t.Errorf("beside the stream a request got %d", got)
		}
		time.Sleep(2 * time.Hour)
	})
}
