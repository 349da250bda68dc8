package demo

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/scrape"
)

// audience follows a story on the real shop, by a clock of its own.
type audience struct {
	*Story
	t        *testing.T
	analyzer *diagnose.Analyzer
	now      time.Time
}

func newAudience(t *testing.T) *audience {
	d, err := Start(fixtures.Config{}, scrape.Config{Interval: 100 * time.Millisecond, Timeout: time.Minute}, Traffic{Browse: 1, Checkout: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	story := NewStory(d, Pace{Scene: 10 * time.Second, Tuning: time.Hour})
	return &audience{story, t, diagnose.NewAnalyzer(), time.Now()}
}

// hears passes reports without alerts, each a second after the last, until the caption has the text.
func (a *audience) hears(text string) {
	a.t.Helper()
	for range 300 {
		snapshot, err := a.demo.Feed.Next(a.t.Context())
		if err != nil {
			a.t.Fatal(err)
		}
		report := *a.analyzer.Observe(snapshot)
		if len(report.Dependencies) < 4 {
			continue
		}
		a.now = a.now.Add(time.Second)
		report.At, report.Alerts = a.now, nil
		a.Observe(&report)
		if _, caption := a.Current(); strings.Contains(caption, text) {
			return
		}
	}
	_, caption := a.Current()
	a.t.Fatalf("the caption is still %q, want %q", caption, text)
}

func (a *audience) tunes(change resiladmin.Change) {
	a.t.Helper()
	change.Dependency = "recommendations"
	if _, err := a.demo.Client.Apply(a.t.Context(), a.demo.Shop.Gateway.MetricsURL(), change); err != nil {
		a.t.Fatal(err)
	}
}

func (a *audience) findsPool(want string) {
	a.t.Helper()
	state, err := a.demo.Client.State(a.t.Context(), a.demo.Shop.Gateway.MetricsURL(), "recommendations")
	if err != nil || state.InForce["bulkhead.size"] != want {
		a.t.Fatalf("want a pool of %s: %+v, %v", want, state, err)
	}
}

func TestTheStoryMovesOnByItself(t *testing.T) {
	t.Parallel()
	a := newAudience(t)
	a.hears("All is well")
	a.hears("Next: cascade")
	a.hears("lax settings")
}

func TestTheSmallPoolsCaptionFollowsWhatTheUserDoes(t *testing.T) {
	t.Parallel()
	a := newAudience(t)
	a.Play(slices.Index(SceneNames(), "small-pool"))
	a.hears("Press a")
	a.findsPool("6")
	resize := resiladmin.Change{Set: map[string]string{"bulkhead.size": "34"}}
	a.tunes(resize)
	a.hears("now has 34 slots")
	a.tunes(resiladmin.Change{Undo: resiladmin.Last})
	a.hears("Press a")

	a.tunes(resize)
	a.Play(0)
	a.hears("All is well")
	a.findsPool("40")
}
