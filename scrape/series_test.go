package scrape

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

// eachSecond gives the snapshots of a page that is read once a second.
func eachSecond(t *testing.T, seconds int, page func(second int) string) (all []*Snapshot) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		feed := open(t, Config{Sources: []string{"host:1"}, Transport: network{"host": func(w http.ResponseWriter, r *http.Request) {
			static(page(int(time.Since(began).Seconds())))(w, r)
		}}})
		for range seconds {
			all = append(all, advance(t, feed, 1))
		}
	})
	return all
}

func answered(status, total int) string {
	return fmt.Sprintf("%s_count{server_address=\"a\",http_response_status_code=\"%d\"} %d\n", otelClient, status, total)
}

func TestASeriesThatComesOrGoesIsNoRestartAndNoSpike(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		shown := rapid.SliceOfN(rapid.Bool(), 12, 12).Draw(r, "shown")
		resetAt := rapid.IntRange(0, 24).Draw(r, "reset")
		for i, snap := range eachSecond(t, len(shown), func(second int) string {
			page, total := answered(200, 5000+10*second)+answered(204, 5000+10*second), 900_000+10*second
			if second >= resetAt {
				total = 10 * (second - resetAt)
			}
			if shown[second] {
				page += answered(201, total)
			}
			return page
		})[1:] {
			in := only(t, snap)
			if step := in.Step.Arrivals.Or(0); in.Restarted || step < 20 || step > 100 || step > 30 && resetAt > len(shown) {
				r.Fatalf("step %d has %v calls, restarted %v", i, step, in.Restarted)
			}
		}
	})
}

func TestTheFirstErrorsOfAnOutageCount(t *testing.T) {
	all := eachSecond(t, 3, func(second int) string {
		if second < 2 {
			return answered(200, 5000+100*second)
		}
		return answered(200, 5100) + answered(503, 100)
	})
	valuetest.Equal(t, "the failures in a new series", only(t, all[2]).Step.Calls[Failure], 100)
}

func TestAPageOfSeveralInstancesGivesEach(t *testing.T) {
	for _, labels := range []string{
		`job="orders",instance="@"`, `pod="@"`, `job="orders",instance="a:1",cluster="@"`, `job="orders",instance="a:1",tenant="@"`,
		`job="relay",instance="a:1",exported_job="orders",exported_instance="@"`,
	} {
		one := strings.ReplaceAll(`
resilience4j_circuitbreaker_state{#,name="risk",state="open"} 1
resilience4j_circuitbreaker_calls_seconds_count{#,name="risk",kind="successful"} +@/s`, "#", labels)
		snap := watched(t, growing(strings.ReplaceAll(one, "@", "2")+strings.ReplaceAll(strings.Replace(one, `"open"`, `"closed"`, 1), "@", "3")))
		in := snap.Edges[0].Instances
		if len(snap.Sources) != 1 || len(in) != 2 || in[0].Source == in[1].Source || in[0].Breaker.State != Opened || in[1].Breaker.State != Closed {
			t.Fatalf("%s gave %+v", labels, snap)
		}
		if valuetest.Equal(t, "the second's rate", rate(&in[1]), 3); strings.Contains(labels, "job") && snap.Edges[0].Caller != "orders" {
			t.Errorf("%s gave the caller %s", labels, snap.Edges[0].Caller)
		}
	}
}

func TestOneInstanceOnAPageRestartsAlone(t *testing.T) {
	const line = "resil_arrivals_total{caller=\"a\",dependency=\"b\",instance=%q} %d\n"
	in := eachSecond(t, 5, func(second int) string {
		return fmt.Sprintf(line+line, "restarts", (10*second+960)%1000, "steady", 10*second)
	})[4].Edges[0].Instances
	if valuetest.Equal(t, "the other's rate", rate(&in[1]), 10); !in[0].Restarted || in[1].Restarted {
		t.Errorf("got %+v", in)
	}
}

func TestCountersThatRiseInStairsGiveTheTrueRateOrNone(t *testing.T) {
	for _, period := range []int{1, 7, 60} {
		for _, stamped := range []bool{true, false} {
			page := func(second int) string {
				second = (second + 6) / period * period
				line := fmt.Sprintf(`traces_service_graph_request_total{client="a",server="b"} %d`, 1000+30*second)
				if period == 7 {
					line = "target_info{job=\"a\"} 1\n" + fmt.Sprintf(`hikaricp_connections_usage_seconds_count{job="a",pool="b"} %d`, 1000+30*second)
				}
				if stamped {
					line += fmt.Sprint(" ", time.Date(2000, 1, 1, 0, 0, second-6, 0, time.UTC).UnixMilli())
				}
				return line
			}
			all := eachSecond(t, 5*period, page)
			for i, snap := range all {
				if r := rate(only(t, snap)); r.Or(30) != 30 || i > 2*period && !r.IsKnown() {
					t.Fatalf("every %d s, stamped %v: snapshot %d has a rate of %v", period, stamped, i, r)
				}
			}
			// A feed that ends by itself waits for a rate.
			valuetest.Equal(t, "the rate", rate(only(t, watched(t, func(second int) string { return page(second - 101) }))), 30)
		}
	}
}

func TestAnInstanceWhoseTimestampsStopGoesStale(t *testing.T) {
	all := eachSecond(t, 120, func(int) string { return `resil_in_flight{dependency="a",instance="b"} 1 946684800000` })
	if only(t, all[60]).Stale || !only(t, all[119]).Stale {
		t.Errorf("stale after a minute: %v, and after two: %v", only(t, all[60]).Stale, only(t, all[119]).Stale)
	}
}

func TestAnInstanceThatAFederatingPrometheusCannotScrapeIsDown(t *testing.T) {
	sources := watched(t, growing(`
resil_in_flight{dependency="a",job="orders",instance="a:1"} 1
up{job="orders",instance="a:1"} 1
up{job="orders",instance="b:1"} 0
up{job="node",instance="c:1"} 0`)).Sources
	if len(sources) != 2 || !sources[0].Up || sources[1].Up {
		t.Fatalf("got %+v", sources)
	}
	wantText(t, sources[1].Problem, "orders/b:1", "down")
}

func TestAnOpenTelemetryServiceIsUpBeforeItsFirstRequest(t *testing.T) {
	all := eachSecond(t, 12, func(second int) string {
		if second < 4 {
			return webInfo + "go_goroutines 8\n"
		}
		return webInfo + answered(200, 500*(second-3))
	})
	if idle := all[1].Sources[0]; !idle.Up || !strings.Contains(strings.Join(idle.Notes, " "), "no request metrics yet") {
		t.Errorf("got %+v", idle)
	}
	valuetest.Equal(t, "the rate", rate(only(t, all[11])), 500)
}
