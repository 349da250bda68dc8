package report

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/load/page"
	"github.com/resiltop/resiltop/scrape"
)

var risk = diagnose.Edge{Caller: "orders", Dependency: "risk"}

func serverWith(warmup time.Duration, samples ...sample) *Server {
	s := newServer(warmup)
	for i, one := range samples {
		one.Edge = risk
		s.add(&reading{At: time.Duration(i+1) * time.Second, Up: true, Samples: []sample{one}})
	}
	return s
}

func TestPeakAmplificationPrefersWindowsWithEnoughCalls(t *testing.T) {
	thin, full := sample{Amplification: scrape.Known(3), Thin: true}, sample{Amplification: scrape.Known(1.2)}
	if got := serverWith(0, thin, full, thin).peak(amplification).Or(0); got != 1.2 {
		t.Errorf("with a full window: %v", got)
	}
	if got := serverWith(0, thin).peak(amplification).Or(0); got != 3 {
		t.Errorf("without one: %v", got)
	}
}

func TestLowerBoundsAreShownAsSuch(t *testing.T) {
	bound := sample{Amplification: scrape.Known(1.4), AmplificationAtLeast: true, P99Seconds: scrape.Known(3), P99AtLeast: true}
	s := summarize(t, "", answered(9, 1000, 200, time.Millisecond))
	s.Server = serverWith(0, bound, sample{P99Seconds: scrape.Known(1)})
	if row := s.Server.table()[1]; row[3] != ">3 s" || row[4] != ">1.4x" {
		t.Errorf("got %q", row)
	}
	if row := serverWith(0, sample{P99Seconds: scrape.Known(2), P99Rough: true}).table()[1]; row[3] != "~2 s" {
		t.Errorf("got %q", row)
	}
	if rows := Compare(s, s).table(); !slices.Equal(rows[len(rows)-1], []string{"Amplification", ">1.4x", ">1.4x", "-"}) {
		t.Errorf("got %q", rows)
	}
}

func TestLowerBoundPassesOnlyWhatItProves(t *testing.T) {
	known := sample{Edge: risk, Amplification: scrape.Known(1.4), Saturation: scrape.Known(0.5)}
	other := diagnose.Edge{Caller: "orders", Dependency: "stock"}
	beside := func(s sample) []reading { return []reading{{Samples: []sample{known, s}}} }
	outage := diagnose.Alert{Kind: diagnose.SourceDown, Severity: diagnose.Warning, Source: "risk:9101"}
	for name, c := range map[string]struct {
		readings   []reading
		pass, fail string
	}{
		"an idle edge":        {beside(sample{Edge: other}), "amplification<2 saturation<80% alerts=0", ""},
		"no call was retried": {beside(sample{Edge: other, Amplification: scrape.Known(1), AmplificationAtLeast: true}), "amplification<2", ""},
		"a call was retried": {
			beside(sample{Edge: other, Amplification: scrape.Known(1.1), AmplificationAtLeast: true}),
			"amplification>1.2 saturation<80%", "amplification<2 amplification<=1.4 amplification=1.4 amplification>2",
		},
		"retries not exported":   {beside(sample{Edge: other, RetriesUnknown: true}), "saturation<80%", "amplification<2"},
		"size not exported":      {beside(sample{Edge: other, SizeUnknown: true}), "amplification<2", "saturation<80%"},
		"a missed scrape":        {[]reading{{Down: "risk:9101"}, {Samples: []sample{known}}}, "amplification<2 saturation<80% alerts=0", ""},
		"a missed last scrape":   {[]reading{{Samples: []sample{known}}, {Down: "risk:9101"}}, "", "amplification<2 saturation<80% alerts=0"},
		"a part left unread":     {[]reading{{Unread: "the page was cut off"}, {Samples: []sample{known}}}, "", "amplification<2 saturation<80% alerts=0"},
		"a service's own errors": {[]reading{{Alerts: []diagnose.Alert{{Kind: diagnose.ServiceFailing, Severity: diagnose.Warning}}}}, "", "alerts=0"},
		"an outage":              {[]reading{{Alerts: []diagnose.Alert{outage}}, {Samples: []sample{known}}}, "alerts>0", "amplification<2 saturation<80% alerts<5"},
	} {
		run := summarize(t, c.pass+" "+c.fail, answered(9, 1000, 200, time.Millisecond)).run
		run.Server = newServer(0)
		for i, r := range c.readings {
			r.At, r.Up = time.Duration(i+1)*time.Second, true
			run.Server.add(&r)
		}
		if s := Summarize(run); failed(s) != c.fail {
			t.Errorf("%s: want %q to fail; got %v", name, c.fail, s.Checks)
		}
	}
}

func TestWithheldFigureIsToldFromAnAbsentOne(t *testing.T) {
	var calls, borrowings scrape.Counts
	calls.Calls[scrape.Success], borrowings.Calls[scrape.Timeout] = scrape.Known(30), scrape.Known(2)
	busy := func(pool *diagnose.Bulkhead) *diagnose.Dependency {
		return &diagnose.Dependency{Figures: diagnose.Figures{Rate: scrape.Known(6), Bulkhead: pool}}
	}
	if s := sampleOf(busy(&diagnose.Bulkhead{}), []scrape.Instance{{Window: calls}}); !s.RetriesUnknown || !s.SizeUnknown {
		t.Errorf("a proxy that exports neither: %+v", s)
	}
	if s := sampleOf(busy(&diagnose.Bulkhead{Unlimited: true}), []scrape.Instance{{Window: borrowings}}); s.RetriesUnknown || s.SizeUnknown {
		t.Errorf("a connection pool without a limit: %+v", s)
	}
}

func TestFallbacksAreCountedAfterTheWarmup(t *testing.T) {
	some := sample{Fallbacks: scrape.Known(600)}
	if rows := serverWith(time.Second, some, some, some).table(); rows[0][2] != "fallbacks" || rows[1][2] != "1,200" {
		t.Errorf("got %q", rows)
	}
	if rows := serverWith(0, sample{}).table(); rows[1][2] != "-" {
		t.Errorf("a source that exports none: %q", rows)
	}
}

func TestChartsShowNothingWhileASourceIsDown(t *testing.T) {
	s := newServer(0)
	up := []sample{{Edge: risk, Breaker: scrape.Closed, Saturation: scrape.Known(0.5)}}
	for i, samples := range [][]sample{up, nil, up} {
		s.add(&reading{At: time.Duration(i+1) * time.Second, Samples: samples})
	}
	const span = 4 * time.Second
	if path := page.Drawn(s.charts(), span)[0].Series[0].Path; strings.Count(path, "M") != 2 {
		t.Errorf("the line is %s", path)
	}
	want := []page.Span{{State: "closed", Width: 50}, {Left: 50, Width: 25}, {State: "closed", Left: 75, Width: 25}}
	if got := s.strips(span)[0].Spans; !slices.Equal(got, want) {
		t.Errorf("the breaker's strip is %v", got)
	}
}

func TestTripBetweenTwoReadingsIsAHiddenBreakerUnlessInTheWarmup(t *testing.T) {
	samples := []sample{{Breaker: scrape.Closed, Hidden: 7}, {Breaker: scrape.Closed}}
	if got := serverWith(0, samples...).hiddenBreakers(); len(got) != 1 || !strings.Contains(got[0], "7 calls") {
		t.Errorf("got %q", got)
	}
	if got := serverWith(time.Second, samples...).hiddenBreakers(); got != nil {
		t.Errorf("got %q", got)
	}
}

func TestARunOnFallbacksFailsWithoutAThreshold(t *testing.T) {
	of := func(calls, degraded, fallbacks float64) []sample {
		return []sample{{Edge: risk, Calls: calls, Degraded: degraded, Fallbacks: scrape.Known(fallbacks)}}
	}
	alert := []diagnose.Alert{{Kind: diagnose.OnFallback, Severity: diagnose.Warning, Edge: risk}}
	for name, c := range map[string]struct {
		reading reading
		fail    string
	}{
		"most calls":         {reading{Samples: of(100, 0, 60)}, "on fallback"},
		"part of a long run": {reading{Samples: of(1000, 0, 60), Alerts: alert}, "on fallback"},
		"a few calls":        {reading{Samples: of(100, 0, 10)}, ""},
		"one call of one":    {reading{Samples: of(1, 0, 1)}, ""},
		"the degrade switch": {reading{Samples: of(100, 70, 70)}, ""},
	} {
		run := summarize(t, "", answered(9, 1000, 200, time.Millisecond)).run
		run.Server, c.reading.At = newServer(0), time.Second
		run.Server.add(&c.reading)
		if s := Summarize(run); failed(s) != c.fail {
			t.Errorf("%s: want %q to fail; got %v", name, c.fail, s.Checks)
		}
	}
}

func TestOnlyAThresholdThatAllowsAFaultReplacesTheBuiltInChecks(t *testing.T) {
	hidden := []reading{{Samples: []sample{{Edge: risk, Calls: 100, Fallbacks: scrape.Known(40), Hidden: 30}}}}
	failing := func(severity diagnose.Severity) reading {
		return reading{Alerts: []diagnose.Alert{{Kind: diagnose.DependencyFailing, Severity: severity, Edge: risk}}}
	}
	worsening := []reading{failing(diagnose.Warning), failing(diagnose.Critical), failing(diagnose.Warning)}
	for _, c := range []struct {
		readings         []reading
		thresholds, fail string
	}{
		{hidden, "", "hidden open breaker"},
		{hidden, "alerts=0", "hidden open breaker"},
		{hidden, "alerts<1", "hidden open breaker"},
		{hidden, "fallbacks=0", "hidden open breaker fallbacks=0"},
		{hidden, "fallbacks<=40%", ""},
		{hidden, "fallbacks<40%", "fallbacks<40%"},
		{hidden, "fallbacks>0", ""},
		{hidden, "alerts<=1", ""},
		{worsening[:1], "", ""},
		{worsening, "", "critical alert"},
		{worsening, "alerts=1", ""},
		{worsening, "alerts>=1", ""},
	} {
		run := summarize(t, c.thresholds, answered(9, 1000, 200, time.Millisecond)).run
		run.Server = newServer(0)
		for i, r := range c.readings {
			r.At, r.Up = time.Duration(i+1)*time.Second, true
			run.Server.add(&r)
		}
		if s := Summarize(run); failed(s) != c.fail {
			t.Errorf("%q: want %q to fail; got %v", c.thresholds, c.fail, s.Checks)
		}
	}
}

func TestSourcesThatShowNothingProveNoAlerts(t *testing.T) {
	s := newServer(0)
	r := readingOf(&scrape.Snapshot{Sources: []scrape.SourceStatus{{Up: true}}}, new(diagnose.Report))
	r.At = time.Second
	if s.add(r); s.alertCount().IsKnown() {
		t.Errorf("the count of alerts is %v", s.alertCount())
	}
}

func TestPoolAdviceIsOnTheTimelineOnce(t *testing.T) {
	pool := func(minimum float64) sample {
		return sample{PoolSize: scrape.Known(10), Minimum: scrape.Known(minimum), Suggested: scrape.Known(2 * minimum)}
	}
	events := serverWith(0, pool(8), pool(20), pool(21)).timeline()
	if len(events) != 1 || events[0].Seconds != 2 || !strings.Contains(events[0].Message, "40 are suggested") {
		t.Errorf("got %v", events)
	}
}

func TestPoolWhoseQueueCopesIsNotCalledTooSmall(t *testing.T) {
	for refused, want := range map[float64]int{0: 0, 3: 1} {
		var window scrape.Counts
		window.Calls[scrape.RejectedFull] = scrape.Known(refused)
		pool := &diagnose.Bulkhead{Size: scrape.Known(10), QueueSize: scrape.Known(50)}
		s := sampleOf(&diagnose.Dependency{Instances: 1, Figures: diagnose.Figures{Bulkhead: pool}}, []scrape.Instance{{Window: window}})
		if s.Minimum = scrape.Known(13); len(serverWith(0, s).timeline()) != want {
			t.Errorf("with %v refused: %v", refused, serverWith(0, s).timeline())
		}
	}
}

func TestCauseIsNarrowedToItsInstances(t *testing.T) {
	s := newServer(0)
	for _, cause := range []diagnose.Cause{{Message: "seats is failing"}, {Message: "on 1 of 2", Instances: []string{"a"}}, {Message: "later"}} {
		r := readingOf(&scrape.Snapshot{}, &diagnose.Report{Causes: []diagnose.Cause{cause}})
		r.At = time.Second
		s.add(r)
	}
	if len(s.Causes) != 1 || s.Causes[0].Message != "on 1 of 2" {
		t.Errorf("got %v", s.Causes)
	}
}

func TestEachIncidentOfARunHasItsCause(t *testing.T) {
	s := newServer(0)
	pool := func(message string) diagnose.Cause {
		return diagnose.Cause{Kind: "undersized", Subject: "orders -> risk", Message: message}
	}
	for i, causes := range [][]diagnose.Cause{
		{pool("the pool is too small (20%)")},
		{pool("the pool is too small (21%)")},
		nil,
		{pool("the pool is too small (22%)"), {Kind: "slow", Subject: "risk", Message: "risk is slow"}},
	} {
		r := readingOf(&scrape.Snapshot{}, &diagnose.Report{Causes: causes})
		r.At = time.Duration(i+1) * time.Second
		s.add(r)
	}
	want := "Likely cause, as of 1 s: the pool is too small (20%)\nLikely cause, as of 4 s: risk is slow"
	if got := strings.Join(s.findings(), "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
