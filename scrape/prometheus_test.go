package scrape

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func age(at time.Time) int { return int(at.Unix() - 946_000_000) }

func TestDialectsReadTheSameFromPrometheus(t *testing.T) {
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
		wantNear(t, "the history", Known(history.Seconds), 600, 0.03)
		wantValue(t, "its rate", history.Rate(history.Arrivals), 52)
	})
}

func TestTargetsGoDownAndAwayAndPrometheusItselfMay(t *testing.T) {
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
		if s.sent > 0 || s.most > int(lateness/scrapeInterval+1)*batchSize {
			t.Errorf("%d samples came between two scrapes, and %d in one answer", s.sent, s.most)
		}
		instances := advance(t, feed, 1).Edges[0].Instances
		for _, in := range instances {
			wantValue(t, in.Source+"'s step", in.Step.Arrivals, 7*scrapeInterval.Seconds())
		}
		if len(instances) != fleet {
			t.Errorf("got %d instances", len(instances))
		}
	})
}

func TestASelectorThatMatchesNothingDoesNotFloodPrometheus(t *testing.T) {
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
		wantValue(t, "the last step", only(t, snap).Step.Arrivals, 52*scrapeInterval.Seconds())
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
