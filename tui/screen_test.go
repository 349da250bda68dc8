package tui

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

func TestEverythingAboutARowFitsAt80By24(t *testing.T) {
	s := newScreen(t, 80, 24, incident())
	s.shows("1 breaker open", "3 alerts", "4/5 sources up", "read-only",
		"credit is slow (P99 50 ms -> 30 s, 42 s ago); 3 callers upstream are saturated because of it",
		"BREAKER RATE ERR P99 SLOTS REJECTED SUGG AMP",
		"✗ risk → credit open 42s 500 100% ≥30s",
		"▲ orders → risk closed 5m 500 0% 141ms 40/40+9 80/s 106 2.9×",
		"? help q quit")
	s.keys("enter").shows("now 60 suggested 106 minimum 41 little_p99 71", "ceil(500/s x 141 ms) = 71")
	s.keys("end").shows("Settings in force", "timeout=1.5s", "Instances", "risk:9100")
}

func TestSymptomsAreGroupedUnderTheirCause(t *testing.T) {
	r := incident()
	r.Causes = append(r.Causes, diagnose.Cause{Edge: edge("gateway", "popular"), Subject: "popular", Message: "popular is failing"})
	r.Alerts = append(r.Alerts, diagnose.Alert{Severity: diagnose.Critical, Edge: edge("gateway", "popular"), Cause: "popular", Message: "fallbacks hide it"})
	s := newScreen(t, 120, 40, r)
	inOrder := []string{"credit is slow", "breaker is open", "pool rejects 80/s", "popular is failing", "fallbacks hide it", "connection refused"}
	s.shows("(+1 more cause: popular)").shows(inOrder...)
	s.keys("tab", "tab").shows("[Alerts]").shows(inOrder...)
}

func TestTheBannerCalmsOnlyWhenEveryAlertIsEasing(t *testing.T) {
	r := incident()
	r.Causes[0].Easing, r.Alerts[0].Easing, r.Alerts[2].Easing = true, true, true
	s := newScreen(t, 80, 24, r).shows("✗ 3 alerts", "✗ credit is slow")
	r.Alerts[1].Easing = true
	s.shows("3 alerts easing", "i credit is slow")
}

func TestTheBannerKeepsWhatHidesAndAmplifiesAFault(t *testing.T) {
	r := incident()
	r.Causes[0].Message = "payment-provider-europe is failing (94.7% of attempts fail, for 12 s); 3 callers upstream are affected; " +
		"a fallback in checkout-service hides it; retries multiply the load about 27x"
	for _, size := range [][2]int{{80, 24}, {120, 35}, {160, 50}} {
		newScreen(t, size[0], size[1], r).shows(r.Causes[0].Message)
	}
}

func TestNoBreakerIsCalledClosedWhileNoSourceAnswers(t *testing.T) {
	r := reportOf(healthy("orders", "risk"))
	s := newScreen(t, 80, 24).shows("- breakers open")
	s.send(r)
	s.shows("0 breakers open")
	r.Sources[0].Up = false
	s.shows("- breakers open")
}

func TestTheSparklineGivesWayBeforeANameIsCut(t *testing.T) {
	d := healthy("gateway", "recommendations")
	d.Bulkhead.InUse, d.Bulkhead.Size = known(100), known(100)
	newScreen(t, 80, 24, reportOf(d)).shows("gateway → recommendations closed", "141ms ■■", "100/100 106")
}

func TestRejectionsShowAtAnyOrdinaryWidthAndFallbacksWhereThereIsRoom(t *testing.T) {
	calm, full := healthy("gateway", "orders"), healthy("gateway", "recommendations")
	calm.Instances, calm.FallbackRate = 3, known(0)
	full.Bulkhead.RejectRate, full.FallbackRate = known(80), known(79)
	for width := 80; width <= 160; width++ {
		s := newScreen(t, width, 36, reportOf(calm, full)).shows("REJECTED", "recommendations closed", "80/s")
		if width >= 90 {
			s.shows("FALLBACK", "79/s")
		}
		if width >= 100 {
			newScreen(t, width, 36, reportOf(calm)).shows("REJECTED")
		}
	}
}

func TestASizeFromBeforeTheTroubleSaysSo(t *testing.T) {
	d := healthy("orders", "risk")
	d.Sizing.Baseline = true
	newScreen(t, 80, 24, reportOf(d)).shows("(106)", "suggested pool before the trouble: 106")
}

func TestWithoutACauseTheWorstRowIsSelected(t *testing.T) {
	a, b := healthy("a", "x"), healthy("b", "x")
	s := newScreen(t, 80, 24, reportOf(a, b)).shows("▌ a → x")
	b.Severity = diagnose.Warning
	s.send(reportOf(b, a))
	s.shows("▌▲ b → x")
}

func TestTreeShowsDepthPathAndBudget(t *testing.T) {
	r := incident()
	r.Chain = append(r.Chain[:3], diagnose.Hop{Edge: edge("gateway", "popular"), Depth: 1, Repeat: true})
	s := newScreen(t, 100, 24, r).keys("tab")
	s.shows("gateway → orders", "├ orders → risk", "│ └ risk → credit ← cause", "~8.7× 1.5s", "└ gateway → popular (see above)")
	s.keys("/").typeText("credit").shows("gateway → orders", "└ orders → risk", "└ risk → credit").hides("popular")
	s.keys("enter", "up").send(r)
	s.shows("▌▲ └ orders → risk")
}

func TestSelectionStaysOnItsRowWhenRowsMove(t *testing.T) {
	a, b, c := healthy("a", "x"), healthy("b", "x"), healthy("c", "x")
	s := newScreen(t, 80, 24, reportOf(a, b, c)).keys("down")
	s.shows("▌ b → x")
	moved := reportOf(c, a, b)
	moved.Causes = []diagnose.Cause{{Edge: c.Edge, Message: "x is slow"}}
	s.send(moved)
	s.shows("c → x", "a → x", "▌ b → x")
	s.keys("s").shows("by name", "a → x", "▌ b → x", "c → x")
	s.keys("c").shows("▌ c → x")
}

func TestSortPutsUnknownLastAndFilterNarrows(t *testing.T) {
	slow, unknown, fast := healthy("Slow", "x"), healthy("unknown", "x"), healthy("fast", "x")
	slow.Rate, unknown.Rate = known(0), scrape.Value{}
	s := newScreen(t, 80, 24, reportOf(unknown, slow, fast))
	s.keys("s", "s").shows("by rate", "fast → x", "Slow → x", "unknown → x")
	s.keys("/").typeText("sl").keys("enter").shows("filter: sl", "▌ Slow → x").hides("fast")
	s.keys("/").typeText("q").shows("Nothing matches the filter \"slq\"")
	s.keys("esc").shows("fast → x")
}

func TestPauseHoldsTheScreenAndLosesNoHistory(t *testing.T) {
	s := newScreen(t, 80, 24, reportOf(healthy("a", "x"))).keys("p")
	for i := range 7 {
		r := incident()
		r.At = noon.Add(time.Duration(i+1) * time.Second)
		s.send(r)
	}
	s.shows("0 breakers open", "PAUSED 7s", "a → x")
	s.keys("p").shows("1 breaker open", "risk → credit", "-7s")
}

func TestWhatIsNotKnownIsNotShownAsANumber(t *testing.T) {
	blank, unlimited, bound := healthy("a", "blank"), healthy("a", "free"), healthy("a", "bound")
	blank.Figures, blank.Sizing = diagnose.Figures{}, nil
	unlimited.Bulkhead = &diagnose.Bulkhead{Unlimited: true, InUse: known(7)}
	bound.AmplificationAtLeast, bound.P99AtLeast, bound.P99Seconds = true, true, known(10.9)
	s := newScreen(t, 90, 24, reportOf(blank, unlimited, bound))
	s.shows("a → blank - - - - - - - a → free", "141ms ▃ 7/unlimited", "a → bound", "≥10s", "≥1.0×")
	s.keys("end").shows("P99 ≥10 s")
}

func TestOneOpenBreakerInTwelveShows(t *testing.T) {
	d := healthy("orders", "risk")
	d.Instances, d.Breaker = 12, &diagnose.Breaker{State: scrape.Opened, OpenInstances: 1, Seconds: known(9)}
	for _, width := range []int{40, 80, 250} {
		newScreen(t, width, 24, reportOf(d)).shows("1 of 12 open 9s")
	}
}

func TestARowSaysHowManyInstancesItLeavesOut(t *testing.T) {
	d := healthy("orders", "risk")
	d.Instances, d.StaleInstances = 10, 2
	newScreen(t, 80, 24, reportOf(d)).shows("orders → risk 2 down closed")
}

func TestOldFiguresShowTheirAgeAndLeaveAGapInCharts(t *testing.T) {
	d := healthy("orders", "risk")
	d.StaleSeconds = known(12)
	for _, width := range []int{40, 80} {
		newScreen(t, width, 24, reportOf(d)).shows("12s old").hides("█").hides("Rate 500/s")
	}
}

func TestAnEmptyScreenSaysWhy(t *testing.T) {
	s := newScreen(t, 80, 24)
	s.shows("Waiting for the first answer")
	s.send(&diagnose.Report{At: noon, Sources: []diagnose.Source{
		{Source: "a:1", Up: true, Notes: []string{"skipped line 7"}},
		{Source: "b:1", Problem: "answered with HTML"},
		{Source: "c:1", Pending: true},
	}})
	s.shows("down b:1 never read answered with HTML", "c:1 no answer yet", "up a:1", "skipped line 7")
}

func TestOverridesAndChartMarks(t *testing.T) {
	d := healthy("orders", "risk")
	d.PerInstance[0].Settings[1] = diagnose.Setting{Name: "bulkhead.size", Value: "60", Overridden: true, Configured: "8", SecondsLeft: known(540)}
	s := newScreen(t, 80, 24)
	for i := range 10 {
		r := reportOf(d)
		r.At = noon.Add(time.Duration(i) * time.Second)
		r.Events = []diagnose.Event{
			{At: noon.Add(5 * time.Second), Kind: diagnose.TuningEvent, Edge: d.Edge},
			{At: noon.Add(6 * time.Second), Kind: diagnose.TuningEvent, Edge: edge("other", "edge")},
			{At: noon.Add(7 * time.Second), Kind: diagnose.RestartEvent, Source: "orders:9100"},
		}
		s.send(r)
	}
	s.shows("◆ 1 override", "◆9m", "bulkhead.size=60 (configured 8, 9 min left)", "-9s──◆─R── ")
}

func TestAnOverrideLostInARestartIsPointedOut(t *testing.T) {
	d := healthy("orders", "risk")
	d.LostOverrides = []diagnose.Setting{{Name: "bulkhead.size", Value: "106"}}
	newScreen(t, 80, 24, reportOf(d)).shows("1 override lost", "◆lost", "bulkhead.size=106 was lost in a restart")
}

func TestWrappingKeepsArrowsAndUnitsWhole(t *testing.T) {
	if got := fmt.Sprintf("%q", plain.wrap("P99 was 50 ms -> 9.96 s", 10)); got != `["P99 was" "50 ms ->" "9.96 s"]` {
		t.Errorf("got %s", got)
	}
}

func TestWideCharactersLineUp(t *testing.T) {
	s := newScreen(t, 80, 24, reportOf(healthy("支付", "风控"), healthy("cafe\u0301", "db"), healthy("注文サービスの長い名前", "在庫管理データベース")))
	columns := map[int]int{}
	for l := range strings.Lines(s.text()) {
		if before, _, found := strings.Cut(l, "closed"); found {
			columns[ansi.StringWidth(before)]++
		}
	}
	if len(columns) != 1 || strings.Count(s.text(), "closed") != 3 {
		t.Errorf("the breaker column starts at %v:\n%s", columns, s.text())
	}
}

// hostile has a control character in every text that a source can set.
func hostile() *diagnose.Report {
	const bad = "a\x1b]0;title\a\u009b2J\r\n\t\u202e支\xff"
	d := healthy(bad, bad)
	d.Breaker.State = bad
	d.Sizing.Notes, d.Advice = []string{bad}, []sizing.Advice{{Message: bad}}
	d.PerInstance[0].Settings = []diagnose.Setting{{Name: bad, Value: bad}, {Name: bad, Value: bad, Overridden: true, Configured: bad}}
	r := incident()
	r.Dependencies = append([]diagnose.Dependency{d}, r.Dependencies...)
	r.Chain = append(r.Chain, diagnose.Hop{Edge: d.Edge, Depth: 1})
	r.Sources = append(r.Sources, diagnose.Source{Source: bad, Problem: bad, Notes: []string{bad}})
	r.Causes[0].Edge, r.Causes[0].Message = d.Edge, strings.Repeat(bad, 20)
	r.Alerts = append(r.Alerts, diagnose.Alert{Kind: bad, Edge: d.Edge, Message: strings.Repeat(bad+" ", 20), Action: bad, Cause: "credit"})
	views := []diagnose.View{{Name: bad}}
	r.Causes[0].Action, r.Causes[0].Candidates = bad, []string{bad}
	r.Causes[0].Evidence = &diagnose.Evidence{Service: bad, OwnSeconds: known(1), ByInstance: views, ByCaller: views}
	r.Services = []diagnose.Service{{Name: bad, Cause: "credit", Answers: answers(0, 1), PerInstance: views}}
	r.Users, r.Unread, r.Notes = &diagnose.Users{Services: []string{bad}}, []string{bad}, []string{bad}
	r.Events = append(r.Events, diagnose.Event{At: noon, Kind: bad, Edge: d.Edge, Message: bad})
	return r
}

func isUnsafe(r rune) bool { return r != '\n' && unicode.IsControl(r) || r == '\u202e' }

func TestAnyKeysAtAnySizeStayWithinTheScreen(t *testing.T) {
	reports := []*diagnose.Report{incident(), hostile(), fleet(80), frontFails(), badInstance(), {At: noon}}
	keys := strings.Fields("tab tab tab enter enter esc down up end home pgdown pgup ? / s c w p a x")
	rapid.Check(t, func(rt *rapid.T) {
		s := newScreen(t, 80, 24)
		for range 6 {
			width, height := rapid.IntRange(0, 250).Draw(rt, "width"), rapid.IntRange(0, 70).Draw(rt, "height")
			s.Update(tea.WindowSizeMsg{Width: width, Height: height})
			s.send(rapid.SampledFrom(reports).Draw(rt, "report"))
			s.Update(keyPress(rapid.SampledFrom(keys).Draw(rt, "key")))
			lines := s.draw()
			if len(lines) != height {
				rt.Fatalf("%d lines on a screen of %d", len(lines), height)
			}
			for _, l := range lines {
				if text := l.String(); l.width() > width || strings.ContainsFunc(text, isUnsafe) || strings.Contains(text, "\n") {
					rt.Fatalf("on a screen %d wide: %q", width, text)
				}
			}
			if width >= 16 && height > 0 && !strings.Contains(lines[0].String(), " open") {
				rt.Fatalf("the count of open breakers is missing from %q", lines[0])
			}
		}
	})
}

func TestEveryViewHasAnASCIIForm(t *testing.T) {
	t.Setenv("LC_ALL", "C")
	for _, size := range [][2]int{{80, 24}, {160, 50}} {
		s := newScreen(t, size[0], size[1], badInstance(), badInstance())
		for _, k := range strings.Fields("x w w enter end ? end tab tab tab tab enter tab") {
			got := strings.Replace(ansi.Strip(s.keys(k).View().Content), "? help", "", 1)
			if _, help := s.view().(*helpView); !help && strings.Contains(got, "?") || strings.ContainsFunc(got, func(r rune) bool { return r > '~' }) {
				t.Errorf("a glyph has no stand-in:\n%s", got)
			}
		}
	}
}

func TestScrollingReachesEveryLineOnce(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var items [][]line
		var all []line
		for i, n := range rapid.SliceOfN(rapid.IntRange(0, 9), 0, 8).Draw(rt, "items") {
			items = append(items, nil)
			for j := range n {
				items[i] = append(items[i], plain.text(fmt.Sprint(i, ".", j)))
			}
			all = append(all, items[i]...)
		}
		height, first := rapid.IntRange(1, 12).Draw(rt, "height"), 0
		s := scroller{height: height}
		for _, name := range rapid.SliceOf(rapid.SampledFrom([]string{"up", "down", "pgup", "pgdown", "home", "end"})).Draw(rt, "keys") {
			s.press(keyPress(name))
			first = max(min(first+movement(keyPress(name), height), len(all)-height), 0)
			got, _ := s.draw(len(items), height, func(i int) []line { return items[i] })
			if want := all[first:min(first+height, len(all))]; fmt.Sprint(got) != fmt.Sprint(want) {
				rt.Fatalf("after %s: got %v, want %v", name, got, want)
			}
		}
	})
}

func TestHistoryIsBoundedAndForgetsRowsThatWent(t *testing.T) {
	var now moment
	now = now.then(reportOf(healthy("gone", "x")))
	for range historyLength {
		now = now.then(reportOf(healthy("stays", "x")))
	}
	if _, kept := now.history[0].index[edge("gone", "x")]; kept || len(now.history) != historyLength {
		t.Errorf("%d frames, and the first has the old row: %v", len(now.history), kept)
	}
}
