package scrape

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

func TestSlowAndDeadSourcesNeverDelayTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := running(7)
		feed := open(t, Config{Sources: []string{"hung:1", "quick:1", "slow:1"}, Transport: network{
			"hung":  hang,
			"quick": running(100).serve,
			"slow": func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(1700 * time.Millisecond)
				slow.serve(w, r)
			},
		}})
		began := time.Now()
		if first := advance(t, feed, 1); time.Since(began) > 250*time.Millisecond || !first.Sources[0].Pending || !first.Sources[1].Up {
			t.Fatalf("after %v: %+v", time.Since(began), first.Sources)
		}
		var snap *Snapshot
		for i := 1; i <= 20; i++ {
			snap = advance(t, feed, 1)
			if at := snap.At.Sub(began); at != time.Duration(i)*time.Second || !snap.Edges[0].Instances[0].At.Equal(snap.At) {
				t.Fatalf("snapshot %d came at %v with a read from %v", i, at, snap.Edges[0].Instances[0].At)
			}
			if i >= 3 {
				wantText(t, snap.Sources[0].Problem, "hung:1 did not answer within 2.5s", "--timeout")
			}
		}
		valuetest.Equal(t, "the quick rate", rate(&snap.Edges[0].Instances[0]), 100)
		valuetest.Equal(t, "the slow rate", rate(&snap.Edges[0].Instances[1]), 7)
	})
}

func TestOnceEndsAsSoonAsMoreWouldAddNothing(t *testing.T) {
	page := save(t, "page.prom", `resil_in_flight{caller="a",dependency="b"} 1`)
	for source, want := range map[string]time.Duration{"up:1": 5 * time.Second, "gone:1": 0, page: 0, "hung:1": 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			snap := once(t, Config{Sources: []string{source}, Transport: network{"up": running(9).serve, "gone": http.NotFound, "hung": hang}})
			if took := time.Since(began); took != want || snap.Sources[0].Pending {
				t.Errorf("%s took %v, want %v: %+v", source, took, want, snap.Sources)
			}
		})
	}
}

func TestOnceWaitsToSeeWhetherASourceThatWentDownComesBack(t *testing.T) {
	for outage, want := range map[time.Duration]time.Duration{time.Second: 3 * time.Second, time.Hour: 2*time.Second + restartGrace} {
		synctest.Test(t, func(t *testing.T) {
			began, p := time.Now(), running(9)
			snap := once(t, Config{Sources: []string{"a:1/m"}, Window: 2 * time.Second, Transport: network{"a": func(w http.ResponseWriter, r *http.Request) {
				if down := time.Since(began) - 2*time.Second; down < 0 || down >= outage {
					p.serve(w, r)
				}
			}}})
			if took := time.Since(began); took != want || snap.Sources[0].Up != (outage == time.Second) {
				t.Errorf("an outage of %v ended the feed after %v: %+v", outage, took, snap.Sources)
			}
		})
	}
}

func TestCloseEndsAWaitingNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed := open(t, Config{Sources: []string{"hung:1"}, Transport: network{"hung": hang}})
		advance(t, feed, 1)
		time.AfterFunc(time.Millisecond, func() { _ = feed.Close() })
		for range 2 {
			if _, err := feed.Next(t.Context()); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		}
	})
}
