package scrape

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

func TestRatesCoverTheWindowAndStepsAddUpToEverything(t *testing.T) {
	for _, window := range []time.Duration{5 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			var calls int
			f := open(t, Config{Sources: []string{"a:1"}, Window: window, Transport: network{"a": func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, `resil_arrivals_total{caller="a",dependency="b"} %d`, 1000+calls)
			}}})
			valuetest.Unknown(t, "the rate after one read", rate(only(t, advance(t, f, 1))))
			var in *Instance
			var steps Counts
			for second := range 200 {
				calls += 10 + 90*(second/100)
				in = only(t, advance(t, f, 1))
				steps = steps.Then(in.Step)
			}
			valuetest.Equal(t, "the rate", rate(in), 100)
			valuetest.Near(t, "the window", Known(in.Window.Seconds), window.Seconds(), 0.06)
			valuetest.Equal(t, "the steps' calls", steps.Arrivals, float64(calls))
			if kept := len(f.(*feed).tracker.sources["a:1"].processes[0].edges[0].window.pieces); kept > 2*windowPieces {
				t.Errorf("a window of %v keeps %d pieces", window, kept)
			}
		})
	}
}

func TestARestartGivesNoSpike(t *testing.T) {
	for name, c := range map[string]struct {
		before, after service
	}{
		"counters fall":                {service{rate: 100}, service{rate: 100}},
		"counters fall, with no start": {service{rate: 100, ageless: true}, service{rate: 100, ageless: true}},
		"counters have passed the old": {service{rate: 1}, service{rate: 1000}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := c.before
				p.started = time.Now().Add(-time.Minute)
				feed := open(t, Config{Sources: []string{"a:1"}, Transport: network{"a": p.serve}})
				advance(t, feed, 7)
				p = c.after
				p.started = time.Now()
				for i := range 8 {
					snap := advance(t, feed, 1)
					in := only(t, snap)
					if in.Restarted != (i == 0) || snap.Sources[0].Restarted != (i == 0) || snap.Sources[0].Notes != nil {
						t.Errorf("snapshot %d: restarted %v, %+v", i, in.Restarted, snap.Sources[0])
					}
					if r := rate(in).Or(c.after.rate); r < c.before.rate || r > c.after.rate {
						t.Errorf("snapshot %d has a rate of %v", i, r)
					}
					if i > 0 {
						valuetest.Equal(t, "the step", in.Step.Rate(in.Step.Arrivals), c.after.rate)
					}
					if i > 5 {
						valuetest.Equal(t, "the requests", snap.Servers[0].Window.Requests.Over(Known(snap.Servers[0].Window.Seconds)), 2*c.after.rate)
					}
				}
			})
		})
	}
}

func TestASourceThatIsDownKeepsItsLastValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := running(100)
		hosts := network{"a": p.serve}
		feed := open(t, Config{Sources: []string{"a:1"}, Transport: hosts})
		last := advance(t, feed, 7)
		hosts["a"] = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
		snap := advance(t, feed, 30)
		in, status := only(t, snap), snap.Sources[0]
		if !in.Stale || in.Step.Seconds != 0 || !status.LastRead.Equal(last.At) || status.DownSince.Sub(last.At) != time.Second {
			t.Errorf("stale %v, step %v, %+v", in.Stale, in.Step.Seconds, status)
		}
		valuetest.Equal(t, "the last rate", rate(in), 100)

		hosts["a"] = p.serve
		if in = only(t, advance(t, feed, 1)); in.Stale || in.Restarted {
			t.Errorf("back up: %+v", in)
		}
		valuetest.Equal(t, "the calls during the outage", in.Step.Arrivals, 3100)
		valuetest.Equal(t, "the window after it", Known(only(t, advance(t, feed, 1)).Window.Seconds), 1)
	})
}

func TestSeveralProcessesBehindOneURLGiveNoWrongRate(t *testing.T) {
	for _, ageless := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var processes []*service
			for i := range 3 {
				processes = append(processes, &service{time.Now().Add(-time.Duration(i+1) * time.Hour), 100, ageless})
			}
			random := rand.New(rand.NewPCG(3, 4))
			feed := open(t, Config{Sources: []string{"balancer:1"}, Transport: network{"balancer": func(w http.ResponseWriter, r *http.Request) {
				processes[random.IntN(len(processes))].serve(w, r)
			}}})
			// Without a start time, nothing gives them away until the counters first fall.
			fallen := false
			for i := range 100 {
				snap := advance(t, feed, 1)
				in := only(t, snap)
				fallen = fallen || in.Restarted || snap.Sources[0].Notes != nil
				if r := rate(in).Or(0); r > 300 && (!ageless || fallen) {
					t.Fatalf("ageless %v: snapshot %d has a rate of %v", ageless, i, r)
				}
				if i > 10 {
					valuetest.Unknown(t, "the rate", rate(in))
					valuetest.Unknown(t, "the requests", snap.Servers[0].Window.Requests)
					wantText(t, fmt.Sprint(snap.Sources[0].Notes), "several processes", "dns+")
					if in.Restarted {
						t.Error("another process passed for a restart")
					}
				}
			}
			processes = processes[:1]
			valuetest.Equal(t, "the rate once one process is left", rate(only(t, advance(t, feed, readsToUnmix+3))), 100)
		})
	}
}

func TestALineLostFromOneReadMakesNoStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads int
		feed := open(t, Config{Sources: []string{"a:1"}, Transport: network{"a": func(w http.ResponseWriter, _ *http.Request) {
			reads++
			failures := "50000"
			if reads == 4 {
				failures = "5oooo"
			}
			fmt.Fprintf(w, "resil_calls_total{dependency=\"b\",outcome=\"failure\"} %s\nresil_calls_total{dependency=\"b\",outcome=\"success\"} %d\n", failures, 10*reads)
		}}})
		advance(t, feed, 1)
		for range 8 {
			in := only(t, advance(t, feed, 1))
			if valuetest.Equal(t, "the rate", rate(in), 10); in.Restarted {
				t.Error("a bad line passed for a restart")
			}
		}
	})
}

func TestAliasesMergeInstancesAndLinkEdges(t *testing.T) {
	pool := static(`hikaricp_connections_active{pool="main"} 1`)
	snap := once(t, Config{
		Sources: []string{"b:1", "a:1"}, Window: 20 * time.Millisecond, Transport: network{"a": pool, "b": pool},
		Aliases: map[string]string{"a:1": "orders", "b:1": "orders", "main": "postgres"},
	})
	if e := snap.Edges[0]; len(snap.Edges) != 1 || e.Caller != "orders" || e.Target != "postgres" || len(e.Instances) != 2 || e.Instances[0].Source != "a:1" {
		t.Errorf("got %+v", snap.Edges)
	}
}
