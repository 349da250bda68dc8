package tui

import (
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

type listFeed []*scrape.Snapshot

func (f *listFeed) Next(context.Context) (*scrape.Snapshot, error) {
	if len(*f) == 0 {
		return nil, io.EOF
	}
	next := (*f)[0]
	*f = (*f)[1:]
	return next, nil
}

func (*listFeed) Close() error { return nil }

// outage is 100 s of one source, whose breaker is open from 40 s to 70 s.
func outage() listFeed {
	var feed listFeed
	for second := range 100 {
		at := noon.Add(time.Duration(second) * time.Second)
		in := scrape.Instance{Source: "a", At: at, Breaker: &scrape.Breaker{State: scrape.Closed}}
		if second >= 40 && second < 70 {
			in.Breaker.State = scrape.Opened
		}
		feed = append(feed, &scrape.Snapshot{
			At: at, Sources: []scrape.SourceStatus{{Source: "a", Up: true, LastRead: at}},
			Edges: []scrape.Edge{{Caller: "orders", Dependency: "risk", Target: "risk", Instances: []scrape.Instance{in}}},
		})
	}
	return feed
}

func TestEveryWayThroughARecordingGivesTheLiveReports(t *testing.T) {
	var live []*diagnose.Report
	analyzer := diagnose.NewAnalyzer()
	for _, snapshot := range outage() {
		live = append(live, analyzer.Observe(snapshot))
	}
	firstAlert := slices.IndexFunc(live, func(r *diagnose.Report) bool { return len(r.Alerts) > 0 })

	synctest.Test(t, func(t *testing.T) {
		d, err := newReplayDriver(t.Context(), func() (scrape.Feed, error) { return new(outage()), nil })
		if err != nil {
			t.Fatal(err)
		}
		d.budget = 15 * rowCount(d.now()) // some steps back are within what is kept, and some are not
		keys, shown := make(chan tea.KeyPressMsg, 8), make(chan moment, 1000)
		go func() {
			if err := d.play(t.Context(), keys, func(m moment, _ playback) { shown <- m }); err != nil {
				t.Error(err)
			}
		}()
		var now moment
		for i, step := range []struct {
			keys   []string
			wait   time.Duration
			second int
		}{
			{nil, 3500 * time.Millisecond, 3},
			{[]string{"p"}, time.Minute, 3},
			{[]string{"right", "right"}, 0, 23},
			{[]string{"n"}, time.Minute, firstAlert},
			{[]string{"right", "right"}, 0, firstAlert + 20},
			{[]string{"left"}, 0, firstAlert + 10},
			{[]string{"left"}, 0, firstAlert},
			{[]string{"["}, 0, 0},
			{[]string{"+", "+", "p"}, 5100 * time.Millisecond, 20},
			{[]string{"]"}, time.Minute, 99},
			{[]string{"p", "left"}, 0, 89},
		} {
			for _, name := range step.keys {
				keys <- keyPress(name)
			}
			time.Sleep(step.wait)
			synctest.Wait()
			for len(shown) > 0 {
				now = <-shown
			}
			if !reflect.DeepEqual(now.report, live[step.second]) || len(now.history) != step.second+1 {
				t.Fatalf("step %d: at %v with %d frames, want the live report of second %d", i, now.report.At.Sub(noon), len(now.history), step.second)
			}
		}
	})
}

// damagedFeed fails where its snapshots end.
type damagedFeed struct{ listFeed }

var errDamaged = errors.New("damaged")

func (f *damagedFeed) Next(ctx context.Context) (*scrape.Snapshot, error) {
	if len(f.listFeed) == 0 {
		return nil, errDamaged
	}
	return f.listFeed.Next(ctx)
}

func TestADamagedRecordingPlaysUpToTheDamage(t *testing.T) {
	d, err := newReplayDriver(t.Context(), func() (scrape.Feed, error) { return &damagedFeed{outage()[:30]}, nil })
	if err != nil {
		t.Fatal(err)
	}
	for d.press(keyPress("]")); d.behind(); {
		d.advance(t.Context())
	}
	if played := d.at().Sub(noon); played != 29*time.Second || !errors.Is(d.damage, errDamaged) {
		t.Errorf("played %v, and the damage is %v", played, d.damage)
	}
	if _, err := newReplayDriver(t.Context(), func() (scrape.Feed, error) { return new(damagedFeed), nil }); !errors.Is(err, errDamaged) {
		t.Errorf("with nothing before the damage: %v", err)
	}
}
