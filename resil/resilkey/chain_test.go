package resilkey

import (
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

// admitBy puts the server's middleware around the keys, as a service does.
func (p *process) admitBy(limits resil.Limits) {
	server, err := p.rig.Registry.Server(limits)
	if err != nil {
		p.t.Fatal(err)
	}
	p.handler = resilhttp.Handler(server, p.handler)
}

func TestAKeyDoesNotChangeTheServersLimit(t *testing.T) {
	for _, c := range []struct{ server, own, want time.Duration }{
		{server: 5 * time.Second, want: 5 * time.Second},
		{server: 2 * time.Minute, want: 2 * time.Minute},
		{server: 5 * time.Second, own: time.Minute, want: time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := start(t, Config{Timeout: c.own}, slowCharge(time.Hour))
			p.admitBy(resil.Limits{Timeout: c.server})
			began := time.Now()
			want(t, p.post("k"), 504, "deadline exceeded")
			if took := time.Since(began); took != c.want {
				t.Errorf("%+v: the handler ran for %v", c, took)
			}
		})
	}
}

// hungBank notes the deadline and priority of each request, and never answers.
type hungBank struct{ asked []string }

func (b *hungBank) RoundTrip(r *http.Request) (*http.Response, error) {
	b.asked = append(b.asked, r.Header.Get("X-Request-Deadline")+" "+r.Header.Get("X-Request-Priority"))
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestCallsOfAKeyedHandlerKeepToItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bank := new(hungBank)
		guard := guardtest.New(t, resil.Policy{
			Timeout: 2 * time.Second,
			Retry:   resil.Retry{Attempts: 9, Backoff: 250 * time.Millisecond, Multiplier: 1, NoJitter: true},
		})
		client := &http.Client{Transport: resilhttp.Transport(guard.Guard, bank)}
		p := start(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
			req, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://bank.invalid/", nil)
			if _, err := client.Do(req); err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
			}
		})
		p.admitBy(resil.Limits{Timeout: 5 * time.Second, TrustCallers: true})

		impatient := request("ann", "k", "9.99")
		impatient.Header.Set("X-Request-Deadline", "1000")
		impatient.Header.Set("X-Request-Priority", "high")
		w := p.serve(impatient)
		want(t, w, 502, "timed out")
		if want := []string{"1999 high", "1999 high", "499 high"}; !slices.Equal(bank.asked, want) {
			t.Errorf("the bank was asked with %q, want %q", bank.asked, want)
		}
		if w.Header().Get("X-Retries-Spent") == "" {
			t.Error("the caller is not told that the retries are spent")
		}
		// The last attempt had under half its time, which is not the bank's fault.
		guard.Expect(guardtest.Series{"attempt_failures_total": 2, "in_flight": 0})
		p.rig.Expect(guardtest.Series{"abandoned_seconds_total": 4})
	})
}
