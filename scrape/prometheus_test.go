package scrape

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

func age(at time.Time) int { return int(at.Unix() - 946_000_000) }

func TestDialectsReadTheSameFromPrometheus(t *testing.T) {
	t.Parallel()
	for _, page := range []func(int) string{resilience4jPage, envoyPage, growing(hikariPages[0]), growing(oldHAProxyPage)} {
		direct := only(t, watched(t, page))
		synctest.Test(t, func(t *testing.T) {
			s := store{scrape: func(at time.Time) map[string]string {
				return map[string]string{"shop": page(age(at)), "node": "load 1"}
			}}
			snap := once(t, Config{Prometheus: "prom:1", Transport: network{"prom": s.serve}})
			in := only(t, snap)
			if wantPool(t, in, *direct.Bulkhead); names(snap) != "shop/shop:1" || snap.Edges[0].Caller != "shop" {
				t.Errorf("got %+v", snap)
			}
			for o, want := range direct.Window.Calls {
				if got := in.Window.Rate(in.Window.Calls[o]); got != direct.Window.Rate(want) {
					t.Errorf("%v: %v a second from Prometheus, %v directly", Outcome(o), got, direct.Window.Rate(want))
				}
			}
		})
	}
}

func TestAPastMomentComesWithItsHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		moment, began := time.Now().Add(-time.Hour), time.Now()
		s := store{scrape: func(at time.Time) map[string]string {
			if at.After(moment) {
				t.Errorf("asked for %v, after the moment", at)
			}
			return map[string]string{"shop": growing(hikariPages[0])(age(at))}
		}}
		all := drain(t, open(t, Config{Prometheus: "prom:1", At: moment, Transport: network{"prom": s.serve}}))
		var history Counts
		for _, snap := range all {
			history = history.Then(only(t, snap).Step)
		}
		if last := all[len(all)-1]; !last.At.Equal(moment) || time.Since(began) != 0 {
			t.Errorf("ended at %v, after %v", last.At, time.Since(began))
		}
		valuetest.Near(t, "the history", Known(history.Seconds), 600, 0.03)
		valuetest.Equal(t, "its rate", history.Rate(history.Arrivals), 52)
	})
}

func TestTargetsGoDownAndAwayAndPrometheusItselfMay(t *testing.T) {
	t.Parallel()
	for _, selector := range []string{"", `{pool="main"}`} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			s := store{scrape: func(at time.Time) map[string]string {
				page := growing(hikariPages[0])(age(at))
				if at.After(began) {
					return map[string]string{"steady": page, "dying": ""}
				}
				return map[string]string{"steady": page, "dying": page, "leaving": page}
			}}
			hosts := network{"prom": s.serve}
			feed := open(t, Config{Prometheus: "prom:1", Selector: selector, Transport: hosts})
			if snap := until(t, feed, func(s *Snapshot) bool { return s.At.Equal(began) }); len(snap.Edges) != 3 {
				t.Fatalf("got %+v", snap)
			}
			snap := advance(t, feed, 8)
			if wantText(t, snap.Sources[0].Problem, "down for Prometheus"); names(snap) != "dying/dying:1 steady/steady:1" {
				t.Fatalf("got %+v", snap.Sources)
			}

			hosts["prom"] = http.NotFound
			snap = advance(t, feed, 20)
			if wantText(t, snap.Sources[0].Problem, "prom:1", "query API"); !snap.Edges[1].Instances[0].Stale {
				t.Errorf("got %+v", snap.Edges[1])
			}
			hosts["prom"] = s.serve
			snap = advance(t, feed, 4)
			if in := &snap.Edges[1].Instances[0]; in.Stale || rate(in) != Known(52) || len(snap.Sources) != 2 {
				t.Errorf("got %+v", snap)
			}
		})
	}
}

func TestAFleetIsAskedForInBatchesAndOnlyAfterAScrape(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const fleet = 3 * batchSize
		began := time.Now()
		s := store{scrape: func(at time.Time) map[string]string {
			pages := map[string]string{}
			for i := range fleet {
				// One joins later.
				if i > 0 || at.After(began) {
					pages[fmt.Sprint("job", i)] = fmt.Sprintf(`resil_arrivals_total{caller="a",dependency="b"} %d`, 7*age(at))
				}
			}
			return pages
		}}
		feed := open(t, Config{Prometheus: "prom:1", History: scrapeInterval, Transport: network{"prom": s.serve}})
		until(t, feed, func(s *Snapshot) bool { return s.At.Sub(began) == 2*scrapeInterval })
		s.sent = 0
		advance(t, feed, 2)
		if s.sent > 0 || s.most > int(maxStorageDelay/scrapeInterval+1)*batchSize {
			t.Errorf("%d samples came between two scrapes, and %d in one answer", s.sent, s.most)
		}
		instances := advance(t, feed, 1).Edges[0].Instances
		for _, in := range instances {
			valuetest.Equal(t, in.Source+"'s step", in.Step.Arrivals, 7*scrapeInterval.Seconds())
		}
		if len(instances) != fleet {
			t.Errorf("got %d instances", len(instances))
		}
	})
}

func TestASelectorThatMatchesNothingDoesNotFloodPrometheus(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := store{scrape: func(time.Time) map[string]string {
			pages := map[string]string{}
			for i := range 10 * batchSize {
				pages[fmt.Sprint("node", i)] = "load 1"
			}
			return pages
		}}
		var queries atomic.Int64
		counted := func(w http.ResponseWriter, r *http.Request) {
			queries.Add(1)
			s.serve(w, r)
		}
		feed := open(t, Config{Prometheus: "prom:1", Selector: `pool="main"`, Transport: network{"prom": counted}})
		advance(t, feed, 1)
		queries.Store(0)
		advance(t, feed, 5)
		if n := queries.Load(); n > 3*5 {
			t.Errorf("five refreshes took %d queries", n)
		}
	})
}

func TestPushedSeriesAreFollowedWithoutAnUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		s := store{pushed: true, scrape: func(at time.Time) map[string]string {
			return map[string]string{"shop": growing(hikariPages[0])(age(at))}
		}}
		feed := open(t, Config{Prometheus: "prom:1", Transport: network{"prom": s.serve}})
		snap := until(t, feed, func(s *Snapshot) bool { return s.At.Sub(began) == 2*scrapeInterval })
		valuetest.Equal(t, "the last step", only(t, snap).Step.Arrivals, 52*scrapeInterval.Seconds())
	})
}

// A new target's first scrape can be stored between our query for up and that for its series.
func TestATargetWhoseSeriesComeBeforeItsUpCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, s := time.Now(), hikariStore()
		s.pushed = true
		feed := open(t, Config{Prometheus: "prom:1", Transport: network{"prom": s.serve}})
		until(t, feed, func(s *Snapshot) bool { return s.At.Equal(began) })
		s.pushed = false
		for range 12 {
			snap := advance(t, feed, 1)
			if valuetest.Equal(t, "the rate", rate(only(t, snap)), 52); names(snap) != "shop/shop:1" {
				t.Fatalf("the sources are %s", names(snap))
			}
		}
	})
}

func TestATargetsLabelDoesNotReplaceThePagesOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := store{scrape: func(time.Time) map[string]string {
			return map[string]string{"shop": `
resilience4j_circuitbreaker_state{name="pod",exported_name="credit",state="open"} 1
resilience4j_circuitbreaker_state{name="pod",exported_name="stock",state="closed"} 1`}
		}}
		edges := once(t, Config{Prometheus: "prom:1", Transport: network{"prom": s.serve}}).Edges
		if len(edges) != 2 || edges[0].Dependency != "credit" || edges[1].Dependency != "stock" {
			t.Errorf("got %+v", edges)
		}
	})
}

func TestConfigsThatCannotWorkAreRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"no source given":         {},
		"cannot be negative":      {Sources: []string{"a:1"}, Window: -1},
		"at least 10ms":           {Sources: []string{"a:1"}, Interval: 1},
		"need --prometheus":       {Sources: []string{"a:1"}, Selector: `a="b"`},
		"count twice":             {Sources: []string{"a:1"}, Prometheus: "b:1"},
		"in the future":           {Prometheus: "b:1", At: time.Now().Add(time.Hour)},
		`write it as 'job="shop"`: {Prometheus: "b:1", Selector: "job=shop"},
		"label matchers":          {Prometheus: "b:1", Selector: `a="b"} or other{c="d"`},
	} {
		_, err := Open(cfg)
		wantText(t, fmt.Sprint(err), want)
	}
}

func hikariStore() *store {
	return &store{scrape: func(at time.Time) map[string]string {
		return map[string]string{"shop": growing(hikariPages[0])(age(at)), "node": "load 1"}
	}}
}

func TestWhatWasNotReadIsSaid(t *testing.T) {
	for extra, want := range map[string]string{
		`"warnings":["store eu-1 did not answer"],`: "store eu-1 did not answer",
		`"isPartial":true,`:                         "storage nodes",
		`"warnings":["PromQL info: a remark"],`:     "",
	} {
		synctest.Test(t, func(t *testing.T) {
			s := hikariStore()
			s.extra = extra
			snap := once(t, Config{Prometheus: "prom:1", Transport: network{"prom": s.serve}})
			if wantText(t, fmt.Sprint(snap.Unread), want); len(snap.Unread) != min(len(want), 1) || len(snap.Edges) != 1 {
				t.Errorf("got %+v", snap)
			}
			wantText(t, fmt.Sprint(snap.Notes), "1 target", "node")
		})
	}
}

func TestARefusalIsNamedAsWhatItIs(t *testing.T) {
	for status, want := range map[int]string{429: "429 Too Many Requests", 502: "502 Bad Gateway", 401: "give credentials", 200: "query API"} {
		snap := once(t, Config{Prometheus: "prom:1", Transport: network{"prom": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "<html>no</html>", status)
		}}})
		if wantText(t, fmt.Sprint(snap.Unread), want); strings.Contains(snap.Sources[0].Problem, "selector") {
			t.Errorf("%d gave %s", status, snap.Sources[0].Problem)
		}
	}
}

func TestSamplesThatArriveAMinuteLateStillShow(t *testing.T) {
	t.Parallel()
	for _, pushed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := hikariStore()
			s.late, s.pushed = time.Minute, pushed
			cfg := Config{Prometheus: "prom:1", Transport: network{"prom": s.serve}}
			valuetest.Equal(t, "a snapshot's rate", rate(only(t, once(t, cfg))), 52)

			began, feed := time.Now(), open(t, cfg)
			until(t, feed, func(s *Snapshot) bool { return s.At.Equal(began) })
			var steps Counts
			for range 60 {
				steps = steps.Then(only(t, advance(t, feed, 1)).Step)
			}
			valuetest.Equal(t, "five minutes' calls", steps.Arrivals, 52*300)
		})
	}
}

func TestTargetsAreToldApartByAllTheirLabels(t *testing.T) {
	const line = `resil_arrivals_total{caller="a",dependency="b",%s} +%d/s` + "\n"
	for name, page := range map[string]string{
		"two clusters":   "up{site=\"eu\"} 1\nup{site=\"us\"} 1\n" + fmt.Sprintf(line+line, `site="eu"`, 2, `site="us"`, 3),
		"behind a relay": "up 1\n" + fmt.Sprintf(line+line, `exported_instance="x"`, 2, `exported_instance="y"`, 3),
		"two replicas":   "up{replica=\"0\"} 1\nup{replica=\"1\"} 1\n" + fmt.Sprintf(line+line, `replica="0"`, 5, `replica="1"`, 5),
	} {
		synctest.Test(t, func(t *testing.T) {
			s := store{pushed: true, scrape: func(now time.Time) map[string]string { return map[string]string{"shop": at(page, age(now))} }}
			want := "a>b x2 rate=5"
			if name == "two replicas" {
				want = "a>b rate=5"
			}
			wantRows(t, once(t, Config{Prometheus: "prom:1", Transport: network{"prom": s.serve}}), want)
		})
	}
}

func TestQueriesStayShortAndNameOnlyWhatIsThere(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		pages := map[string]string{}
		for i := range 600 {
			pages[fmt.Sprintf("pod-%04d.shop.svc.cluster.local", i)] = `go_sql_in_use_connections{db_name="a"} 1`
		}
		s := store{scrape: func(time.Time) map[string]string { return pages }}
		snap := once(t, Config{Prometheus: "prom:1", At: time.Now(), History: time.Second, Transport: network{"prom": func(w http.ResponseWriter, r *http.Request) {
			if query := r.FormValue("query"); len(query) > 4000 || strings.Contains(query, "resil") {
				t.Errorf("a query of %d bytes: %.200s", len(query), query)
			}
			s.serve(w, r)
		}}})
		if len(snap.Edges) != len(pages) {
			t.Errorf("got %d rows", len(snap.Edges))
		}
	})
}

func TestANativeHistogramGivesItsPercentiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := store{scrape: func(now time.Time) map[string]string {
			return map[string]string{"web": fmt.Sprintf(`http_client_duration_milliseconds{net_peer_name="a",http_status_code="200"} %d`, 10*age(now))}
		}}
		native := strings.NewReplacer(`"values"`, `"histograms"`)
		floats := regexp.MustCompile(`,"(\d{5,})"\]`)
		snap := once(t, Config{Prometheus: "prom:1", Transport: network{"prom": func(w http.ResponseWriter, r *http.Request) {
			answer := httptest.NewRecorder()
			s.serve(answer, r)
			body := answer.Body.String()
			if floats.MatchString(body) {
				body = native.Replace(floats.ReplaceAllString(body, `,{"count":"$1","sum":"${1}00","buckets":[[0,"98.7","101","$1"]]}]`))
			}
			fmt.Fprint(w, body)
		}}})
		wantRows(t, snap, "web>a rate=10 mean=0.1")
		valuetest.Near(t, "the median", only(t, snap).Window.SlotTime.Quantile(0.5), 0.1, 0.1)
	})
}

func TestAnInstanceThatLeavesACollectorsPageGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		left := time.Now().Add(-20 * time.Second)
		s := store{scrape: func(now time.Time) map[string]string {
			page := counter("resil_arrivals_total", `caller="a",dependency="b",exported_instance="new"`, 2)
			if now.Before(left) {
				page += counter("resil_arrivals_total", `caller="a",dependency="b",exported_instance="old"`, 3)
			}
			return map[string]string{"collector": at(page, age(now))}
		}}
		wantRows(t, once(t, Config{Prometheus: "prom:1", Transport: network{"prom": s.serve}}), "a>b rate=2")
	})
}

func TestAGatewayThatOnlyTakesQueriesByGETWillDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := hikariStore()
		snap := once(t, Config{Prometheus: "prom:1", Transport: network{"prom": func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || r.URL.Path != "/api/v1/query" {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			s.serve(w, r)
		}}})
		valuetest.Equal(t, "the rate", rate(only(t, snap)), 52)
	})
}
