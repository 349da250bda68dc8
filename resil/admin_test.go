package resil_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// adminRig is a service with one guard, "risk", and an admin endpoint.
type adminRig struct {
	*testing.T
	registry *resil.Registry
	guard    *resil.Guard
	handler  http.Handler

	mu  sync.Mutex
	log bytes.Buffer
}

func newAdminRig(t *testing.T, policy string, options ...resil.AdminOption) *adminRig {
	r := &adminRig{T: t, registry: resil.NewRegistry("orders")}
	var err error
	if r.guard, err = r.registry.Guard("risk", r.parse(policy)); err != nil {
		t.Fatal(err)
	}
	options = append(options, resil.AdminLog(slog.New(slog.NewTextHandler(r, nil))))
	if r.handler, err = r.registry.AdminHandler("sesame\n", options...); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *adminRig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *adminRig) wantLogged(texts ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, text := range texts {
		if !strings.Contains(r.log.String(), text) {
			r.Errorf("the log lacks %q:\n%s", text, &r.log)
		}
	}
}

func (r *adminRig) parse(policy string) resil.Policy {
	p, err := resil.ParsePolicy(policy)
	if err != nil {
		r.Fatal(err)
	}
	return p
}

func (r *adminRig) request(method, authorization, body string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, "/resil/guards", strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", authorization)
	r.handler.ServeHTTP(answer, request)
	return answer
}

func (r *adminRig) state() resiladmin.State {
	var service resiladmin.Service
	if err := json.Unmarshal(r.request(http.MethodGet, "Bearer sesame", "").Body.Bytes(), &service); err != nil {
		r.Fatal(err)
	}
	return service.Guards[0]
}

// try returns a result or a refusal; the other is zero.
func (r *adminRig) try(c resiladmin.Change) (result resiladmin.Result, refusal resiladmin.Refusal) {
	c.Dependency, c.Operator = "risk", "on-call"
	body, _ := json.Marshal(c)
	answer := r.request(http.MethodPost, "Bearer sesame", string(body)).Body.Bytes()
	if err := errors.Join(json.Unmarshal(answer, &result), json.Unmarshal(answer, &refusal)); err != nil {
		r.Error(err)
	}
	return result, refusal
}

func (r *adminRig) apply(c resiladmin.Change) resiladmin.Result {
	r.Helper()
	result, refusal := r.try(c)
	if refusal.Reason != "" {
		r.Fatalf("%+v was refused: %s", c, refusal.Message)
	}
	return result
}

func setChange(ttl time.Duration, settings string) resiladmin.Change {
	c := resiladmin.Change{Set: map[string]string{}, TTLSeconds: ttl.Seconds()}
	for pair := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(pair, "=")
		c.Set[name] = value
	}
	return c
}

func (r *adminRig) set(ttl time.Duration, settings string) resiladmin.Result {
	r.Helper()
	return r.apply(setChange(ttl, settings))
}

func (r *adminRig) wantInForce(policy string) {
	r.Helper()
	synctest.Wait()
	if got, want := r.guard.Policy(), r.parse(policy).WithDefaults(); got != want {
		r.Fatalf("in force: %s\nwant:     %s", got, want)
	}
}

func (r *adminRig) call(f func(context.Context) error) error {
	_, err := resil.Do(context.Background(), r.guard, func(ctx context.Context) (struct{}, error) { return struct{}{}, f(ctx) }, resil.Idempotent())
	return err
}

// metric adds up the series whose lines start with prefix and contain label.
func (r *adminRig) metric(prefix, label string) (sum float64) {
	page := httptest.NewRecorder()
	r.registry.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, prefix+"{") && strings.Contains(line, label) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			sum += value
		}
	}
	return sum
}

func TestAdminNeedsAToken(t *testing.T) {
	for _, token := range []string{"", " \n"} {
		if _, err := resil.NewRegistry("orders").AdminHandler(token); err == nil {
			t.Errorf("the token %q was taken", token)
		}
	}
}

func TestAdminRefusalsAreClearAndChangeNothing(t *testing.T) {
	r := newAdminRig(t, "bulkhead.size=40 breaker.window=30 retry.attempts=3")
	old := r.state().Version
	r.set(0, "timeout=2s")
	before := r.state()
	const good = "Bearer sesame"
	risk := func(rest string) string { return `{"dependency": "risk", ` + rest + `}` }
	resize := risk(`"set": {"bulkhead.size": "60"}`)
	for _, c := range []struct {
		authorization, body string
		status              int
		want                string
	}{
		{"", resize, 401, "no token"},
		{"Basic sesame", resize, 401, "no token"},
		{"Bearer ", resize, 401, "wrong token"},
		{"Bearer sesam", resize, 401, "wrong token"},
		{good, resize + strings.Repeat(" ", 16<<10), 413, "limit of 16 KiB"},
		{good, resize + resize, 400, "one JSON object"},
		{good, risk(`"set": {"bulkhead.size": 60}`), 400, `set cannot take this number; it should look like {"dependency"`},
		{good, "bulkhead.size=60", 400, "as JSON"},
		{good, risk(`"set": {"degrade": "on"}, "ttl": 60`), 400, `unknown field "ttl"`},
		{good, risk(`"set": {"degrade": "on"}, "reset_all": true`), 400, "exactly one"},
		{good, risk(`"reset_all": true, "ttl_seconds": 5`), 400, "only with set"},
		{good, risk(`"set": {"degrade": "on"}, "ttl_seconds": -1`), 422, "TTL"},
		{good, risk(`"set": {"degrade": "on"}, "ttl_seconds": 1e30`), 422, "TTL"},
		{good, risk(`"set": {"degrade": "on"}, "version": "` + old + `"`), 409, "has changed since"},
		{good, risk(`"set": {"degrade": "on"}, "caller": "gateway"`), 404, "this is orders"},
		{good, `{"dependency": "risc", "reset_all": true}`, 404, `did you mean "risk"?`},
		{good, risk(`"set": {"bulkhead.size": "60", "timeout": "soon"}`), 422, "timeout: want a duration"},
		{good, risk(`"set": {"bulkhead.size": "-1", "timeout": "1s"}`), 422, "bulkhead.size"},
		{good, risk(`"set": {"bulkhead.sise": "60"}`), 422, `did you mean "bulkhead.size"?`},
		{good, risk(`"set": {"breaker.min_calls": "31"}`), 422, "at most breaker.window"},
		{good, risk(`"set": {"bulkhead.size": "0"}`), 422, "bulkhead=off for none"},
		{good, risk(`"set": {"retry.budget": "0"}`), 422, "would mean its default, 0.2"},
		{good, risk(`"set": {"breaker.window": "50", "breaker.window_time": "1m"}`), 422, "no effect"},
		{good, risk(`"reset": ["timout"]`), 422, `did you mean "timeout"?`},
		{good, risk(`"undo": "nothing"`), 409, "no such change"},
	} {
		answer := r.request(http.MethodPost, c.authorization, c.body)
		var refusal resiladmin.Refusal
		if err := json.Unmarshal(answer.Body.Bytes(), &refusal); err != nil || answer.Code != c.status || !strings.Contains(refusal.Message, c.want) {
			t.Errorf("%.90s: got %d %s, want %d with %q", c.body, answer.Code, answer.Body, c.status, c.want)
		}
		if after := r.state(); !reflect.DeepEqual(after, before) {
			t.Fatalf("%.90s changed the guard to %+v", c.body, after)
		}
	}
	if got, want := r.guard.Policy(), r.parse("bulkhead.size=40 breaker.window=30 retry.attempts=3 timeout=2s").WithDefaults(); got != want {
		t.Errorf("the guard applies %s, want %s", got, want)
	}
	if answer := r.request(http.MethodGet, "", ""); answer.Code != http.StatusUnauthorized || strings.Contains(answer.Body.String(), "risk") {
		t.Errorf("reading without a token gave %d %s", answer.Code, answer.Body)
	}
}

func TestOneOfManyOperatorsWinsACompareAndSwap(t *testing.T) {
	r := newAdminRig(t, "")
	version := r.state().Version
	var winners atomic.Int32
	var operators sync.WaitGroup
	for size := range 20 {
		operators.Go(func() {
			c := setChange(0, fmt.Sprint("bulkhead.size=", size+1))
			c.Version = version
			switch _, refusal := r.try(c); refusal.Reason {
			case "":
				winners.Add(1)
			case resiladmin.Stale:
			default:
				t.Errorf("a loser was told %+v", refusal)
			}
		})
	}
	operators.Wait()
	if winners.Load() != 1 {
		t.Errorf("%d operators got through", winners.Load())
	}
	if restarted := newAdminRig(t, ""); restarted.state().Version == version {
		t.Error("a version from before a restart still matches")
	}
}

func TestChangesAreLoggedWithWhoWhenBeforeAndAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAdminRig(t, "bulkhead.size=40")
		r.set(time.Minute, "bulkhead.size=60")
		time.Sleep(time.Minute)
		synctest.Wait()
		r.wantLogged("time=", `msg="resil: settings changed" caller=orders dependency=risk operator=on-call from=192.0.2.1`,
			`change="set bulkhead.size=60 for 1m" before="bulkhead.size=40" after="bulkhead.size=60"`,
			`expired" caller=orders dependency=risk operator=on-call before="bulkhead.size=60" after="bulkhead.size=40"`)
	})
}
