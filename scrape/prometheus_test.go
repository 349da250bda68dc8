package scrape

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/model"
)

// store answers range selectors as Prometheus does, on a fake clock. The
// command's tests use a real one.
type store struct {
	// scrape gives the page of each job at a moment: "" when it is down.
	scrape func(at time.Time) map[string]string
	// pushed leaves out up.
	pushed bool
	// sent counts the samples in the answers other than up, and most those in one.
	sent, most int
	mu         sync.Mutex
}

var instancesAsked = regexp.MustCompile(`instance([=!])~("[^"]*")`)

func selects(query string, labels model.Metric) bool {
	if asked := instancesAsked.FindStringSubmatch(query); asked != nil {
		pattern, _ := strconv.Unquote(asked[2])
		if slices.Contains(strings.Split(pattern, "|"), string(labels["instance"])) != (asked[1] == "=") {
			return false
		}
	}
	return (!strings.HasPrefix(query, "up[") || labels["__name__"] == "up") && (!strings.Contains(query, `pool="main"`) || labels["pool"] == "main")
}

const scrapeInterval = 15 * time.Second

func (s *store) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	query := r.FormValue("query")
	length, _ := time.ParseDuration(strings.Trim(query[strings.LastIndex(query, "["):], "[]"))
	unix, _ := strconv.ParseFloat(r.FormValue("time"), 64)
	matrix, sent := model.Matrix{}, 0
	to := time.UnixMilli(int64(unix * 1000))
	for at := to.Truncate(scrapeInterval); !at.Before(to.Add(-length)); at = at.Add(-scrapeInterval) {
		for job, page := range s.scrape(at) {
			for line := range strings.Lines(fmt.Sprintf("up %d\n%s", min(len(page), 1), strings.TrimSpace(page))) {
				name := line[:nameLength(line)]
				parsed, _ := parseSample(strings.TrimSpace(line[len(name):]))
				labels := model.Metric{"__name__": model.LabelValue(name), "job": model.LabelValue(job), "instance": model.LabelValue(job + ":1")}
				for rest := parsed.labels; rest != ""; {
					var label, value string
					label, value, rest, _ = cutLabel(rest)
					labels[model.LabelName(label)] = model.LabelValue(value)
				}
				if !selects(query, labels) || s.pushed && name == "up" {
					continue
				}
				if name != "up" {
					sent++
				}
				value := model.SamplePair{Timestamp: model.TimeFromUnixNano(at.UnixNano()), Value: model.SampleValue(parsed.value)}
				matrix = append(matrix, &model.SampleStream{Metric: labels, Values: []model.SamplePair{value}})
			}
		}
	}
	s.sent, s.most = s.sent+sent, max(s.most, sent)
	result, _ := json.Marshal(matrix)
	fmt.Fprintf(w, `{"status":"success","data":{"resultType":"matrix","result":%s}}`, result)
}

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
		if s.sent > 0 || s.most > 3*batchSize {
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
		if n := queries.Load(); n > 2*5 {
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
