package resil_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/resiltop/resiltop/resil"
)

var everything = resil.Policy{
	Retry: resil.Retry{Attempts: 3}, Hedge: resil.Hedge{Budget: 0.1}, Breaker: resil.Breaker{Window: 30},
	Bulkhead: resil.Bulkhead{Size: 40, Queue: 20}, RateLimit: resil.RateLimit{Rate: 1000},
}

func pageLines(r *resil.Registry) (lines []string) {
	page := httptest.NewRecorder()
	r.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if !strings.HasPrefix(line, "#") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

func TestEverySeriesExistsFromTheStartAndThereAreAtMost200(t *testing.T) {
	onBench(t, everything, func(t *testing.T, b *bench) {
		if _, err := b.Registry.Server(resil.Limits{}); err != nil {
			t.Fatal(err)
		}
		before := pageLines(b.Registry)
		for _, line := range before {
			if !strings.Contains(line, `caller="orders"`) || strings.Contains(line, "_total{") && !strings.HasSuffix(line, " 0") {
				t.Errorf("before any call: %s", line)
			}
		}
		b.play("SI" + strings.Repeat("F", 19))
		_, _ = resil.DoOr(t.Context(), b.Guard, fail, resil.Default(1))
		after := pageLines(b.Registry)
		if guards := strings.Count(strings.Join(after, ""), `dependency="risk"`); len(after) != len(before) || guards > 200 {
			t.Errorf("%d series at the start and %d later, of which the guard has %d", len(before), len(after), guards)
		}
		if problems, err := testutil.CollectAndLint(b.Registry); len(problems) > 0 || err != nil {
			t.Error(problems, err)
		}
	})
}

func TestRegistriesShareAPrometheusRegistry(t *testing.T) {
	page := prometheus.NewPedanticRegistry()
	for _, caller := range []string{"orders", "gateway \"east\""} {
		r := resil.NewRegistry(caller)
		for _, name := range []string{"risk", "信用"} {
			if _, err := r.Guard(name, everything); err != nil {
				t.Fatal(err)
			}
		}
		if err := r.Include(prometheus.NewGauge(prometheus.GaugeOpts{Name: "extra", ConstLabels: prometheus.Labels{"caller": caller}})); err != nil {
			t.Fatal(err)
		}
		page.MustRegister(r)
	}
	if n, err := testutil.GatherAndCount(page, "resil_in_flight", "resil_breakers_open", "extra"); n != 4+2+2 || err != nil {
		t.Errorf("got %d series, %v", n, err)
	}
}

func TestRecentErrorsAreThoseOfTheLast32CallsHoweverLongAgo(t *testing.T) {
	onBench(t, resil.Policy{}, func(_ *testing.T, b *bench) {
		b.play(strings.Repeat("F", 300) + "SS")
		b.do(resil.ErrTimeout, taking(time.Minute))
		time.Sleep(time.Hour)
		b.Expect(series{"recent_errors{failure}": 29, "recent_errors{timeout}": 1, "recent_errors{rejected_full}": 0})
	})
}

func TestStallShowsWhileItLasts(t *testing.T) {
	onBench(t, resil.Policy{Timeout: time.Minute}, func(_ *testing.T, b *bench) {
		b.do(nil, taking(time.Second))
		for range 3 {
			b.start(nil, taking(30*time.Second))
			time.Sleep(time.Second)
		}
		b.Expect(series{
			"arrivals_total": 4, "calls_total{success}": 1, "in_flight": 3,
			"busy_seconds_total": 1 + 3 + 2 + 1, "oldest_call_seconds": 3, "uptime_seconds": 4,
		})
		b.background.Wait()
		b.Expect(series{"busy_seconds_total": 91, "call_duration_seconds_sum": 91, "oldest_call_seconds": 0})
	})
}

func TestSlotTimeBucketsAreWithin15Percent(t *testing.T) {
	for d := ms; d <= time.Minute; d = d * 17 / 10 {
		onBench(t, resil.Policy{Timeout: time.Hour}, func(t *testing.T, b *bench) {
			b.do(nil, taking(d))
			for _, line := range pageLines(b.Registry) {
				if strings.HasPrefix(line, "resil_call_duration_seconds_bucket") && strings.HasSuffix(line, " 1") {
					_, bound, _ := strings.Cut(strings.TrimSuffix(line, `"} 1`), `le="`)
					if upTo, _ := strconv.ParseFloat(bound, 64); upTo < d.Seconds() || upTo > 1.15*d.Seconds() {
						t.Errorf("a call of %v is in the bucket up to %v s", d, bound)
					}
					return
				}
			}
			t.Errorf("a call of %v is in no bucket", d)
		})
	}
}
