package resilkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

// link is one process's connection to a store.
type link struct {
	Store
	down atomic.Bool
}

func (l *link) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) ([]byte, error) {
	if l.down.Load() {
		return nil, errors.New("connection refused")
	}
	return l.Store.Swap(ctx, key, old, next, ttl)
}

// A process is one instance of a service.
type process struct {
	t       *testing.T
	rig     *guardtest.Rig
	keys    *Keys
	link    *link
	handler http.Handler
	runs    atomic.Int64
	log     strings.Builder
}

func start(t *testing.T, config Config, handler http.HandlerFunc) *process {
	t.Helper()
	p := &process{t: t, link: &link{Store: cmp.Or(config.Store, NewMemory(0))}}
	p.rig = guardtest.New(t, resil.Policy{}, resil.WithLog(slog.New(slog.NewTextHandler(&p.log, nil))))
	config.Store = p.link
	config.User = func(r *http.Request) string { return r.Header.Get("User") }
	var err error
	if p.keys, err = New(p.rig.Registry, config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.keys.Close() })
	p.handler = p.keys.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.runs.Add(1)
		handler(w, r)
	}))
	return p
}

func request(user, key, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/charge", strings.NewReader(body))
	r.Header.Set("User", user)
	r.Header.Set("Idempotency-Key", key)
	return r
}

func (p *process) serve(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	p.handler.ServeHTTP(w, r)
	return w
}

func (p *process) post(key string) *httptest.ResponseRecorder {
	return p.serve(request("ann", key, "9.99"))
}

func (p *process) wantRuns(n int64) {
	p.t.Helper()
	if got := p.runs.Load(); got != n {
		p.t.Errorf("the handler ran %d times, want %d", got, n)
	}
}

func (p *process) wantOutcome(name string, n float64) {
	p.t.Helper()
	p.rig.Expect(guardtest.Series{"idempotency_requests_total{" + name + "}": n})
}

func want(t *testing.T, w *httptest.ResponseRecorder, status int, body string) {
	t.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), body) {
		t.Errorf("got %d %q, want %d %q", w.Code, w.Body, status, body)
	}
}

func charge(w http.ResponseWriter, r *http.Request) {
	amount, _ := io.ReadAll(r.Body)
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, "charged %s %s", r.Header.Get("User"), amount)
}

func slowCharge(d time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(d):
			charge(w, r)
		case <-r.Context().Done():
			http.Error(w, context.Cause(r.Context()).Error(), http.StatusGatewayTimeout)
		}
	}
}

func TestAKeyRunsOnceUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, Config{}, charge)
		first := p.post("k")
		time.Sleep(24*time.Hour - time.Second)
		second := p.post(`"k"`)
		want(t, first, 201, "charged ann 9.99")
		want(t, second, 201, "charged ann 9.99")
		if first.Header().Get(replayedHeader) != "" || second.Header().Get(replayedHeader) != "true" {
			t.Errorf("only the replay should be marked: %v, then %v", first.Header(), second.Header())
		}
		p.wantRuns(1)
		p.wantOutcome("ran", 1)
		p.wantOutcome("replayed", 1)
		time.Sleep(time.Second)
		p.post("k")
		p.wantRuns(2)
	})
}

func TestTheOlderHeaderIsAKeyToo(t *testing.T) {
	p := start(t, Config{}, charge)
	r := request("ann", "k", "9.99")
	r.Header.Set("X-Idempotency-Key", "k")
	want(t, p.serve(r), 201, "charged")
	r = request("ann", "", "9.99")
	r.Header = http.Header{"User": {"ann"}, "X-Idempotency-Key": {"k"}}
	want(t, p.serve(r), 201, "charged")
	p.wantRuns(1)
}

func TestConcurrentRepeatsAreToldToAskAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Store: NewMemory(0)}
		both := []*process{start(t, config, slowCharge(time.Second)), start(t, config, slowCharge(time.Second))}
		var waiting atomic.Int64
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				if w := both[i%2].post("k"); w.Code == 409 && w.Header().Get("Retry-After") == "1" {
					waiting.Add(1)
				}
			})
		}
		wg.Wait()
		if runs := both[0].runs.Load() + both[1].runs.Load(); runs != 1 || waiting.Load() != 49 {
			t.Errorf("%d ran and %d were told to wait, want 1 and 49", runs, waiting.Load())
		}
	})
}

func TestKeysAreScopedByUserAndService(t *testing.T) {
	config := Config{Store: NewMemory(0)}
	p := start(t, config, charge)
	want(t, p.serve(request("ann", "k", "1")), 201, "ann")
	want(t, p.serve(request("bob", "k", "1")), 201, "bob")
	want(t, p.serve(request("an", "nk", "1")), 201, "an 1")
	want(t, p.serve(request("", "k", "1")), 403, "names none")
	p.wantRuns(3)
	p.wantOutcome("anonymous", 1)

	other := start(t, config, charge)
	other.keys.registry = resil.NewRegistry("payments")
	other.serve(request("ann", "k", "1"))
	other.wantRuns(1)
}

func TestAnotherPayloadIsRefused(t *testing.T) {
	p := start(t, Config{}, charge)
	p.post("k")
	for _, change := range []func(*http.Request){
		func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader("99.9")) },
		func(r *http.Request) { r.Method = http.MethodPut },
		func(r *http.Request) { r.URL.RawQuery = "currency=EUR" },
		func(r *http.Request) { r.RequestURI = "/stripped/charge" },
	} {
		r := request("ann", "k", "9.99")
		change(r)
		want(t, p.serve(r), 422, "new key")
	}
	want(t, p.post("k"), 201, "9.99")
	p.wantRuns(1)
	p.wantOutcome("mismatch", 4)
}

func TestBadRequestsLeaveTheKeyFree(t *testing.T) {
	p := start(t, Config{MaxRequest: 4}, charge)
	twice := request("ann", "k", "9.99")
	twice.Header.Add("Idempotency-Key", "l")
	cut := request("ann", "k", "")
	cut.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
	want(t, p.serve(twice), 400, "send one")
	want(t, p.serve(cut), 400, "ended early")
	want(t, p.post(""), 400, "1 to 255")
	want(t, p.post(strings.Repeat("k", 256)), 400, "1 to 255")
	want(t, p.serve(request("ann", "k", "19.99")), 413, "at most 4 bytes")
	p.wantRuns(0)
	p.wantOutcome("invalid", 4)
	p.wantOutcome("request_too_large", 1)
	want(t, p.post("k"), 201, "9.99")
}

func TestReadsAndRequestsWithoutAKeyPassThrough(t *testing.T) {
	p := start(t, Config{}, charge)
	for range 2 {
		read, bare := request("ann", "k", ""), request("ann", "", "")
		read.Method = http.MethodGet
		bare.Header.Del("Idempotency-Key")
		p.serve(read)
		p.serve(bare)
	}
	p.wantRuns(4)
}

func TestFailuresAreReplayedUnlessReleased(t *testing.T) {
	for release, runs := range map[bool]int64{false: 1, true: 2} {
		p := start(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
			if release {
				Release(r.Context())
			}
			http.Error(w, "no", http.StatusServiceUnavailable)
		})
		want(t, p.post("k"), 503, "no")
		want(t, p.post("k"), 503, "no")
		p.wantRuns(runs)
	}
}

func TestAPanicIsPassedOnAndTheKeyDoesNotRunAgain(t *testing.T) {
	p := start(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		charge(w, r)
		panic("bug")
	})
	func() {
		defer func() {
			if got := recover(); got != "bug" {
				t.Errorf("recovered %v, want the handler's panic", got)
			}
		}()
		p.post("k")
	}()
	want(t, p.post("k"), 500, "failed partway")
	p.wantRuns(1)
}

func TestReplayKeepsOnlyTheHandlersOwnHeaders(t *testing.T) {
	const latin1 = "attachment; filename=re\xe7u"
	p := start(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Disposition", latin1)
		http.SetCookie(w, &http.Cookie{Name: "session", Value: "secret"})
		w.WriteHeader(http.StatusAccepted)
		w.Header().Set("Too-Late", "1")
	})
	for _, tc := range []struct{ id, cookie string }{{"1", "session=secret"}, {"2", ""}} {
		w := httptest.NewRecorder()
		w.Header().Set("Request-Id", tc.id)
		p.handler.ServeHTTP(w, request("ann", "k", ""))
		h := w.Result().Header
		if w.Code != 202 || h.Get("Request-Id") != tc.id || h.Get("Set-Cookie") != tc.cookie ||
			h.Get("Content-Disposition") != latin1 || h.Get("Too-Late") != "" {
			t.Errorf("request %s got %d %q", tc.id, w.Code, h)
		}
	}
}

func TestALargeResponseIsSentWholeAndNotRunAgain(t *testing.T) {
	p := start(t, Config{MaxResponse: 8}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		for _, part := range []string{"first ", "second ", "3"} {
			fmt.Fprint(w, part)
		}
	})
	want(t, p.post("k"), 201, "first second 3")
	want(t, p.post("k"), 410, "answered with status 201")
	p.wantRuns(1)
	p.wantOutcome("response_too_large", 1)
}

func TestTheHandlerOutlivesItsCallerButNotItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, Config{}, slowCharge(5*time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		p.serve(request("ann", "k", "9.99").WithContext(ctx))
		want(t, p.post("k"), 201, "charged")
		p.wantRuns(1)

		want(t, start(t, Config{}, slowCharge(time.Minute)).post("k"), 504, "deadline exceeded")
	})
}

func TestASlowHolderKeepsItsClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Store: NewMemory(0)}
		deaf := start(t, config, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(10 * time.Minute)
			charge(w, r)
		})
		other := start(t, config, charge)
		go deaf.post("k")
		for range 59 {
			time.Sleep(10 * time.Second)
			want(t, other.post("k"), 409, "still running")
		}
		time.Sleep(11 * time.Second)
		want(t, other.post("k"), 201, "charged")
		other.wantRuns(0)
	})
}

func TestACutOffHolderLosesItsClaimAndCannotOverwriteTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Store: NewMemory(0), Timeout: time.Hour}
		late, other := start(t, config, slowCharge(time.Minute)), start(t, config, charge)
		var wg sync.WaitGroup
		wg.Go(func() { want(t, late.post("k"), 504, "another request took the key") })
		synctest.Wait()
		late.link.down.Store(true)
		time.Sleep(29 * time.Second)
		want(t, other.post("k"), 409, "still running")
		time.Sleep(2 * time.Second)
		want(t, other.post("k"), 201, "charged")
		late.link.down.Store(false)
		wg.Wait()
		want(t, late.post("k"), 201, "charged")
		late.rig.Expect(guardtest.Series{"idempotency_claims_lost_total": 1})
	})
}

func TestNothingRunsWhileTheStoreIsDown(t *testing.T) {
	p := start(t, Config{}, charge)
	p.link.down.Store(true)
	w := p.post("k")
	want(t, w, 503, "cannot be reached")
	if w.Header().Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	p.wantRuns(0)
	p.wantOutcome("store_down", 1)
	p.rig.Expect(guardtest.Series{"idempotency_store_errors_total": 1})
	if !strings.Contains(p.log.String(), "connection refused") {
		t.Errorf("the registry's log has %q", &p.log)
	}
}

func startLosingItsStore(t *testing.T, config Config) (p *process) {
	p = start(t, config, func(w http.ResponseWriter, r *http.Request) {
		p.link.down.Store(true)
		charge(w, r)
	})
	return p
}

func TestAResponseIsSavedOnceTheStoreIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Store: NewMemory(0)}
		p, other := startLosingItsStore(t, config), start(t, config, charge)
		want(t, p.post("k"), 201, "charged")
		time.Sleep(time.Hour)
		want(t, p.post("k"), 201, "charged")
		p.rig.Expect(guardtest.Series{"idempotency_unsaved": 1})
		p.link.down.Store(false)
		time.Sleep(time.Second)
		want(t, other.post("k"), 201, "charged")
		p.wantRuns(1)
		other.wantRuns(0)
		p.rig.Expect(guardtest.Series{"idempotency_unsaved": 0})
		if len(p.keys.claims.held) != 0 {
			t.Errorf("%d claims are still held", len(p.keys.claims.held))
		}
	})
}

func TestUnsavedResponsesAreBoundedAndReportedAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startLosingItsStore(t, Config{})
		for i := range maxUnsaved + 5 {
			p.link.down.Store(false)
			p.post(fmt.Sprint(i))
		}
		p.wantOutcome("store_full", 5)
		p.link.down.Store(true)
		if err := p.keys.Close(); err == nil || !strings.Contains(err.Error(), "256 of the responses") {
			t.Errorf("Close() = %v", err)
		}
	})
}

func TestAFullMemoryRefusesNewKeysAndEvictsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, Config{Store: NewMemory(4000), Keep: time.Minute}, charge)
		taken := 0
		for p.post(fmt.Sprint(taken)).Code == 201 && taken < 100 {
			taken++
		}
		p.wantOutcome("store_full", 1)
		for i := range taken {
			want(t, p.post(fmt.Sprint(i)), 201, "charged")
		}
		p.wantRuns(int64(taken))
		time.Sleep(time.Minute)
		want(t, p.post("new"), 201, "charged")
	})
}

func TestStoredRecordsOfEachVersion(t *testing.T) {
	v1, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	// The store's key is part of the format too.
	const key = "34eb53a0745b049cdfe202693d79c33eb5310725b24dbfc32f41f007b4bf7b0b"
	for stored, status := range map[string]int{string(v1): 201, `{"version":2,"response":"new"}`: 503, "{}": 503, "junk": 503} {
		p := start(t, Config{}, charge)
		if _, err := p.link.Swap(t.Context(), key, nil, []byte(stored), time.Hour); err != nil {
			t.Fatal(err)
		}
		w := p.post("k")
		if w.Code != status || status == 201 && (w.Body.String() != "charged ann 9.99" || w.Header().Get("Location") != "/charges/1") {
			t.Errorf("%s was replayed as %d %v %q", stored, w.Code, w.Header(), w.Body)
		}
		p.wantRuns(0)
	}
	if _, err := decodeRecord([]byte(`{"version":2,"response":"new"}`)); !strings.Contains(fmt.Sprint(err), "version 2") {
		t.Errorf("a newer record gave %v", err)
	}
}

func TestUnsafeConfigsAreRefused(t *testing.T) {
	user := func(*http.Request) string { return "ann" }
	for field, config := range map[string]Config{
		"Store":   {User: user},
		"User":    {Store: NewMemory(0)},
		"Lease":   {Store: NewMemory(0), User: user, Lease: 30},
		"Keep":    {Store: NewMemory(0), User: user, Keep: -time.Hour},
		"Timeout": {Store: NewMemory(0), User: user, Timeout: -time.Hour},
	} {
		if _, err := New(resil.NewRegistry("orders"), config); !strings.Contains(fmt.Sprint(err), field) {
			t.Errorf("a bad %s gave %v", field, err)
		}
	}
}
