package report

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/load"
)

func testSetup(shard load.Shard) load.Setup {
	return load.Setup{
		Start: time.Unix(1e9, 0), Names: []string{"browse"}, Stages: []load.Stage{load.Hold(100, 10*time.Second)},
		Arrivals: load.Poisson, Shard: shard, Timeout: 5 * time.Second,
	}
}

// answered is a second in which n requests got this status after this long.
func answered(second int, n int64, status load.Status, latency time.Duration) *load.Interval {
	at := time.Duration(second) * time.Second
	in := &load.Interval{At: at, Length: time.Second, Sent: n, Requests: []load.Tally{{Scheduled: n, Status: map[load.Status]int64{status: n}}}}
	in.LastSent = at
	for range n {
		in.Requests[0].Latency.Record(latency)
		in.ServiceTime.Record(latency)
	}
	return in
}

// unanswered is the last second, with requests that were never written.
func unanswered(tally load.Tally) *load.Interval {
	tally.Scheduled = tally.Ended()
	for range tally.Scheduled {
		tally.Latency.Record(5 * time.Second)
	}
	return &load.Interval{At: 9 * time.Second, Length: time.Second, Requests: []load.Tally{tally}}
}

func summarize(t *testing.T, thresholds string, intervals ...*load.Interval) *Summary {
	t.Helper()
	run := &Run{Result: load.NewResult(testSetup(load.Shard{Count: 1}))}
	for _, in := range intervals {
		run.Result.Add(in)
	}
	for text := range strings.FieldsSeq(thresholds) {
		threshold, err := ParseThreshold(text)
		if err != nil {
			t.Fatal(err)
		}
		run.Thresholds = append(run.Thresholds, threshold)
	}
	return Summarize(run)
}

func failures(s *Summary) string {
	var lines []string
	for _, c := range s.Failures() {
		lines = append(lines, c.String())
	}
	return strings.Join(lines, "\n")
}

// failed lists the names of the checks that failed.
func failed(s *Summary) string {
	var names []string
	for _, c := range s.Failures() {
		names = append(names, c.Name)
	}
	return strings.Join(names, " ")
}

func TestThresholds(t *testing.T) {
	for text, want := range map[string]bool{
		"p50<11ms": true, "p99<11ms": true, "p99.9<11ms": false, "P99.9<=1.1s": true, "max<1s": false,
		"errors<0.7%": false, "errors<=0.7%": true, "errors=0": false, "browse:errors<1%": true, "browse:p50>9ms": true,
		"status.404=0.7%": true, "status.4xx<0.7%": false, "status.5xx=0": true, "browse:status.200>99.5%": false, "delivered=100%": true, "rate>=100": true, "rate>100/s": false,
		// What was not measured does not pass.
		"alerts=0": false, "amplification<2": false, "other:p50<1s": false,
	} {
		s := summarize(t, text, answered(0, 993, 200, 10*time.Millisecond), answered(9, 7, 404, time.Second))
		if s.Passed != want {
			t.Errorf("%s: got %v", text, s.Checks)
		}
	}
}

func TestPercentileOfFewRequestsLeavesOutNoMoreThanItsShare(t *testing.T) {
	for _, c := range []struct {
		quick, slow      int64
		thresholds, fail string
	}{
		{59, 1, "p98<1s p99<1s", "p99<1s"},
		{99, 1, "p99<1s p99.1<1s", "p99.1<1s"},
		{7, 93, "p7<1s p7.1<1s", "p7.1<1s"},
		{999, 1, "p99.9<1s max<1s", "max<1s"},
		{599, 1, "p99.9<1s", "p99.9<1s"},
	} {
		s := summarize(t, c.thresholds, answered(0, c.slow, 200, 2*time.Second), answered(9, c.quick, 200, time.Millisecond))
		if failed(s) != c.fail {
			t.Errorf("%d slow and %d quick: want %q to fail; got %v", c.slow, c.quick, c.fail, s.Checks)
		}
	}
}

func TestBadThresholdsAreRefused(t *testing.T) {
	for _, text := range []string{"", "p99", "p99<250", "p999<1s", "p0<1s", "errors<1", "errors<101%", "mean<1s", "rate>NaN", "p99<-1s", "a:alerts=0", "p99<<1s", "status.7xx<1%"} {
		if _, err := ParseThreshold(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestStatusOfAProtocolThatTheRunDoesNotSpeakIsRefused(t *testing.T) {
	for protocols, want := range map[string][2]bool{"": {true, false}, "gRPC": {false, true}, "HTTP/2 gRPC": {true, true}} {
		for i, text := range []string{"status.503<1%", "status.UNAVAILABLE<1%"} {
			threshold, _ := ParseThreshold(text)
			if err := threshold.Fits(&load.Setup{Protocols: strings.Fields(protocols)}, false); (err == nil) != want[i] {
				t.Errorf("%s over %q: %v", text, protocols, err)
			}
		}
	}
}

func TestRunFailsWithoutAnyThreshold(t *testing.T) {
	most := answered(9, 990, 200, time.Millisecond)
	short := func(o load.Obstacle) *load.Interval {
		return unanswered(load.Tally{NotSent: map[load.Obstacle]int64{o: 10}})
	}
	refused := unanswered(load.Tally{Errors: map[load.Failure]int64{load.Refused: 10}})
	for want, intervals := range map[string][]*load.Interval{
		"no answer: not one request was answered (refused: 10)": {refused},
		"10 could not connect":                             {most, refused},
		"10 not sent: every connection was busy":           {most, short(load.ConnectionLimit)},
		"ran out of local ports, which is no fault of the": {most, short(load.PortLimit)},
		"sending took 20 s instead of 10 s":                {most, answered(20, 10, 200, time.Second)},
	} {
		if s := summarize(t, "", intervals...); s.Passed || !strings.Contains(failures(s), want) || s.DeliveredShare.Or(1) > 0.99 {
			t.Errorf("got %q, want %q", failures(s), want)
		}
	}
	if s := summarize(t, "delivered>=99% errors<=1%", most, short(load.ConnectionLimit)); !s.Passed {
		t.Errorf("a shortfall that the user allowed: %s", failures(s))
	}
	if s := summarize(t, "rate<200", most, short(load.ConnectionLimit)); failed(s) != "load not delivered errors<1%" {
		t.Errorf("a ceiling on the rate allows no shortfall: %v", s.Checks)
	}
}

func TestErrorsDoNotPassForASuccess(t *testing.T) {
	for _, c := range []struct {
		notFound         int64 // of 1,000
		thresholds, fail string
	}{
		{1000, "", "errors<1%"},
		{1000, "p99<1s", "errors<1% p99<1s"},
		{1000, "status.500=0%", "errors<1%"},
		{1000, "p99<1s status.404>=99%", ""},
		{1000, "p99<1s status.401>=99%", "status.401>=99%"},
		{1000, "p99<1s errors<=100%", ""},
		{501, "p99<1s browse:max<1s errors<60%", "browse:max<1s"},
		{501, "browse:max<1s browse:errors<60%", ""},
		{500, "p99<1s", "errors<1%"},
		{10, "", "errors<1%"},
		{10, "errors<2%", ""},
		{9, "", ""},
	} {
		s := summarize(t, c.thresholds, answered(0, 1000-c.notFound, 200, time.Millisecond), answered(9, c.notFound, 404, time.Millisecond))
		if failed(s) != c.fail {
			t.Errorf("%+v: got %v", c, s.Checks)
		}
	}
}

func TestFailuresThatOneRequestMayHaveExcuseNoOther(t *testing.T) {
	for status, want := range map[load.Status]string{200: "", 503: "errors<1%"} {
		run := summarize(t, "missing:status.404>=99%").run
		run.Result.Setup.Names = []string{"browse", "missing"}
		run.Result = load.NewResult(run.Result.Setup)
		in := answered(9, 500, status, time.Millisecond)
		in.Requests = append(in.Requests, answered(9, 500, 404, time.Millisecond).Requests...)
		in.ServiceTime.Merge(in.Requests[1].Latency)
		if run.Result.Add(in); failed(Summarize(run)) != want {
			t.Errorf("browse got %v: %v", status, Summarize(run).Checks)
		}
	}
}

func TestThresholdOnFailedChecksLeavesOutOtherFailures(t *testing.T) {
	checked := answered(0, 990, 200, time.Millisecond)
	checked.Requests[0].FailedChecks = map[string]load.FailedCheck{"json.state": {Count: 20}}
	s := summarize(t, "errors<5% failed_checks<=2% browse:failed_checks<2%", checked, answered(9, 10, 503, time.Millisecond))
	if failed(s) != "browse:failed_checks<2%" {
		t.Error(s.Checks)
	}
}

func TestStepsThatPassDoNotWaterDownAFlowsFailures(t *testing.T) {
	for thresholds, want := range map[string]string{"": "errors<1%", "buy:errors<5%": "", "buy/e:errors<5%": ""} {
		run := summarize(t, thresholds).run
		setup := run.Result.Setup
		setup.Names, setup.Flows = strings.Fields("buy/a buy/b buy/c buy/d buy/e"), []load.Flow{{Name: "buy", Steps: []int{0, 1, 2, 3, 4}}}
		in, good, mixed := answered(9, 500, 200, time.Millisecond), answered(9, 100, 200, 0).Requests[0], answered(9, 96, 200, 0).Requests[0]
		mixed.Merge(&answered(9, 4, 503, 0).Requests[0])
		in.Requests, in.Flows = []load.Tally{good, good, good, good, mixed}, []load.Tally{mixed}
		run.Result = load.NewResult(setup)
		if run.Result.Add(in); failed(Summarize(run)) != want {
			t.Errorf("%q: %v", thresholds, Summarize(run).Checks)
		}
	}
}

func TestTextCountsErrorStatusesAsFailed(t *testing.T) {
	var text strings.Builder
	_ = summarize(t, "", answered(0, 750, 200, time.Millisecond), answered(9, 250, 503, time.Millisecond)).WriteText(&text)
	if got := strings.Join(strings.Fields(text.String()), " "); !strings.Contains(got, "Failed 250 (25%)") || strings.Contains(got, "Errors none") {
		t.Error(&text)
	}
}

func TestPercentileAmongTimeoutsIsALowerBound(t *testing.T) {
	for _, givenUp := range []load.Tally{
		{Errors: map[load.Failure]int64{load.Timeout: 20}},
		{NotSent: map[load.Obstacle]int64{load.ConnectionLimit: 20}},
	} {
		s := summarize(t, "errors<5% delivered>90% p90<10s p99<10s max<=1m p99>4s", answered(0, 980, 200, time.Millisecond), unanswered(givenUp))
		if failed(s) != "p99<10s max<=1m" || !strings.Contains(failures(s), "measured 5 s or more") {
			t.Errorf("got %v", s.Checks)
		}
	}
}

func TestWhatIsNotKnownIsNull(t *testing.T) {
	encoded, err := json.Marshal(summarize(t, "", unanswered(load.Tally{NotSent: map[load.Obstacle]int64{load.FileLimit: 3}})))
	for _, want := range []string{`"scheduled":3,"not_sent":3`, `"status":{},"errors":{}`, `"service_time_seconds":{"p50":null`, `"server":null`} {
		if !strings.Contains(string(encoded), want) {
			t.Errorf("no %s in %s (%v)", want, encoded, err)
		}
	}
}

func TestComparison(t *testing.T) {
	c := Compare(summarize(t, "", answered(9, 1000, 200, 100*time.Millisecond)), summarize(t, "", answered(9, 1000, 200, 125*time.Millisecond)))
	var text, page strings.Builder
	if err := c.WriteText(&text); err != nil || !strings.Contains(strings.Join(strings.Fields(text.String()), " "), "P99 100 ms 125 ms +25%") {
		t.Errorf("%v:\n%s", err, &text)
	}
	if err := c.WriteHTML(&page); err != nil || !strings.Contains(page.String(), "baseline P99") {
		t.Errorf("%v:\n%s", err, &page)
	}
}
