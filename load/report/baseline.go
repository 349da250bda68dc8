package report

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
)

// Two runs of one build differ by chance. These keep that difference small.
const (
	// leastCompared is the fewest requests, or calls to one dependency, that are compared.
	leastCompared = 100
	// leastBeyond is the fewest requests that must be slower than a percentile: p99 takes 1,000.
	leastBeyond = 10
)

// ReadBaseline opens the files of an earlier run, to compare another with it.
func ReadBaseline(paths ...string) (*Summary, error) {
	run, err := Read(paths...)
	if err != nil {
		return nil, err
	}
	if run.Drill != nil {
		return nil, errors.New("the file holds drills; give that of a plain run")
	}
	// How it compared with its own baseline says nothing about it as one.
	run.Thresholds = slices.DeleteFunc(run.Thresholds, Threshold.IsRelative)
	return Summarize(run), nil
}

// reference is what relative thresholds need of a baseline. A run file keeps
// it, so that the run gets the same verdict without the baseline's file.
type reference struct {
	// Figures are by the text of the threshold.
	Figures map[string]float64 `json:"figures"`
	// Each has the same for each request, step and flow, where a threshold on latency names none.
	Each map[string]map[string]percentile `json:"each,omitempty"`
	// Calls are for each request, by dependency.
	Calls map[string]float64 `json:"calls,omitempty"`
	// Mix counts the requests and flows that came due, by name.
	Mix map[string]int64 `json:"mix"`
}

// percentile is one of the baseline's, with the number of requests that it rests on.
type percentile struct {
	Seconds float64 `json:"seconds"`
	Count   int64   `json:"count"`
}

// UseBaseline has the run's relative thresholds judged against an earlier run.
// It fails if that run cannot tell a slower build from a different test.
func (r *Run) UseBaseline(baseline *Summary) (err error) {
	r.reference, err = newReference(baseline, &r.Result.Setup, r.Thresholds)
	return err
}

// newReference is nil without a baseline or without a relative threshold.
func newReference(baseline *Summary, setup *load.Setup, thresholds []Threshold) (*reference, error) {
	if baseline == nil || !slices.ContainsFunc(thresholds, Threshold.IsRelative) {
		return nil, nil
	}
	before := &baseline.run.Result.Setup
	if difference := loadDifference(before, setup); difference != "" {
		return nil, fmt.Errorf("no threshold can refer to this baseline: %s; record one with the same load", difference)
	}
	for _, c := range baseline.Failures() {
		if c.Subject == OnErrors || c.Subject == OnDelivery {
			return nil, fmt.Errorf("no threshold can refer to this baseline, since it failed %s", c)
		}
	}
	ref := &reference{Figures: map[string]float64{}, Each: map[string]map[string]percentile{}, Calls: baseline.run.callsPerRequest(0), Mix: mixOf(baseline.run.Result)}
	for _, t := range thresholds {
		if !t.IsRelative() {
			continue
		}
		tally := baseline.run.tally(nameIn(before, t.request))
		f := t.metric.measure(baseline, tally)
		switch short := t.tooFew(tally); {
		case !f.IsKnown():
			return nil, fmt.Errorf("threshold %q: the baseline did not measure that", t)
		case f.atLeast != "":
			return nil, fmt.Errorf("threshold %q: the baseline has only a lower bound, since %s", t, f.atLeast)
		case short != "":
			return nil, fmt.Errorf("threshold %q: the baseline has %s", t, short)
		}
		ref.Figures[t.text] = f.Or(0)
		if t.OnLatency() && t.request == "" {
			ref.Each[t.text] = t.ofEachRequest(baseline)
		}
	}
	return ref, nil
}

// ofEachRequest leaves out the requests whose percentile cannot be compared.
func (t Threshold) ofEachRequest(s *Summary) map[string]percentile {
	each := map[string]percentile{}
	for _, name := range s.run.Result.Setup.AllNames() {
		tally := s.run.tally(name)
		if f := t.metric.measure(s, tally); t.tooFew(tally) == "" && f.atLeast == "" {
			each[withoutHost(name)] = percentile{f.Or(0), completed(tally)}
		}
	}
	return each
}

// loadDifference names a difference that would change the figures of one and the same build.
func loadDifference(before, now *load.Setup) string {
	differs := func(a, b *load.Setup) int {
		return slices.IndexFunc(a.AllNames(), func(name string) bool { return !slices.Contains(b.AllNames(), nameIn(b, name)) })
	}
	if i := differs(now, before); i >= 0 {
		return fmt.Sprintf("it has no request named %q", now.AllNames()[i])
	}
	if i := differs(before, now); i >= 0 {
		return fmt.Sprintf("it has a request named %q, and this run has none", before.AllNames()[i])
	}
	same := before.ClosedLoop == now.ClosedLoop && slices.Equal(before.Protocols, now.Protocols)
	if now.ClosedLoop {
		same = same && before.Connections == now.Connections && before.Streams == now.Streams && before.Shard.Count == now.Shard.Count
	} else {
		same = same && before.Arrivals == now.Arrivals && before.Burst == now.Burst && sameRates(before.Stages, now.Stages)
	}
	if !same {
		return fmt.Sprintf("it was %s, and this run is %s", Describe(before), Describe(now))
	}
	return ""
}

// sameRates lets one steady rate be held for another length of time.
func sameRates(a, b []load.Stage) bool {
	return slices.Equal(a, b) || len(a) == 1 && len(b) == 1 && a[0].From == a[0].To && b[0] == load.Hold(a[0].To, b[0].Duration)
}

var hostInName = regexp.MustCompile(`\w+://[^/ ]*`)

// withoutHost lets two builds run side by side: a request without a name is named for its URL.
func withoutHost(name string) string { return hostInName.ReplaceAllString(name, "") }

// nameIn is what another run calls a request.
func nameIn(other *load.Setup, name string) string {
	names := other.AllNames()
	i := slices.IndexFunc(names, func(n string) bool { return withoutHost(n) == withoutHost(name) })
	if i < 0 || name == "" || slices.Contains(names, name) {
		return name
	}
	return names[i]
}

func mixOf(r *load.Result) map[string]int64 {
	mix := map[string]int64{}
	for _, e := range r.Setup.Mix() {
		mix[withoutHost(e.Name)] += r.Of(e).Scheduled
	}
	return mix
}

// mixDifference finds a change of weights, which a run file does not hold, from the counts.
func (ref *reference) mixDifference(r *load.Result) string {
	var all, allBefore float64
	mix := mixOf(r)
	for name, n := range mix {
		all, allBefore = all+float64(n), allBefore+float64(ref.Mix[name])
	}
	for _, name := range r.Setup.MixNames() {
		now, before := float64(mix[withoutHost(name)])/all, float64(ref.Mix[withoutHost(name)])/allBefore
		both := (now*all + before*allBefore) / (all + allBefore)
		if deviation := math.Sqrt(both * (1 - both) * (1/all + 1/allBefore)); math.Abs(now-before) > max(5*deviation, both/10) {
			return fmt.Sprintf("%s is %s of this run and %s of the baseline; record one with the same weights", name, show.Percent(now), show.Percent(before))
		}
	}
	return ""
}

// tooFew says so if chance would decide a comparison of these requests.
func (t Threshold) tooFew(tally *load.Tally) string {
	least := int64(leastCompared)
	if t.OnLatency() {
		least = max(least, int64(math.Round(leastBeyond/(1-t.metric.quantile))))
	}
	if n := completed(tally); n < least {
		return fmt.Sprintf("only %s, and comparing %s takes %s", show.Count(int(n), "request"), t.name, count(least))
	}
	return ""
}

// checkRelative fails a threshold that cannot be judged, and says why.
func (t Threshold) checkRelative(s *Summary) Check {
	ref := s.run.reference
	unjudged := func(why string) Check {
		return Check{Name: t.text, Subject: t.metric.subject, Message: "not compared: " + why}
	}
	if ref == nil {
		return unjudged("there is no baseline; give one with --baseline, such as this run's file")
	}
	if short := t.tooFew(s.run.tally(t.request)); short != "" {
		return unjudged("this run has " + short)
	}
	if difference := ref.mixDifference(s.run.Result); difference != "" {
		return unjudged(difference)
	}
	before, where := ref.Figures[t.text], ""
	if t.name == "calls" {
		edge, now := ref.mostOver(t.factor, s.run)
		if edge == "" {
			return unjudged(fmt.Sprintf("no dependency got %d calls", leastCompared))
		}
		before, where = ref.Calls[edge], " on "+edge
		t.metric.measure = func(*Summary, *load.Tally) figure { return s.Server.asFarAsRead(now) }
	}
	c := t.checkAgainst(s, before, where)
	if c.Passed {
		if one, slower := t.checkEachRequest(s); slower {
			return one
		}
	}
	return c
}

// checkEachRequest finds one request that has become too slow, which the percentile of all may hide.
// A run may have a hundred names, so one must miss the limit by more than chance.
func (t Threshold) checkEachRequest(s *Summary) (c Check, slower bool) {
	for _, t.request = range s.run.Result.Setup.AllNames() {
		before, known := s.run.reference.Each[t.text][withoutHost(t.request)]
		hasOwn := s.run.hasThreshold(func(own Threshold) bool {
			// Room for a flow is room for its steps, and the other way round.
			covers := own.request == t.request || strings.HasPrefix(t.request, own.request+"/") || strings.HasPrefix(own.request, t.request+"/")
			return covers && own.request != "" && own.IsRelative() && own.OnLatency()
		})
		tally, q := s.run.tally(t.request), t.metric.quantile
		if !known || hasOwn || t.tooFew(tally) != "" {
			continue
		}
		deviation := math.Sqrt(q * (1 - q) * (1/float64(before.Count) + 1/float64(completed(tally))))
		surely := tally.Latency.Quantile(q - 3*deviation).Seconds()
		if c = t.checkAgainst(s, before.Seconds, " on "+t.request); !c.Passed && surely > t.limit+t.factor*before.Seconds {
			return c, true
		}
	}
	return c, false
}

func (t Threshold) checkAgainst(s *Summary, before float64, where string) Check {
	t.limit += t.factor * before
	c := t.checkLimit(s)
	if c.Measured.IsKnown() {
		c.Message += fmt.Sprintf("%s; the baseline has %s, so the limit is %s", where, t.metric.unit.show(before), t.metric.unit.show(t.limit))
	}
	return c
}

// mostOver is the dependency whose calls for each request are furthest above that many times the baseline's.
func (ref *reference) mostOver(factor float64, r *Run) (edge string, calls float64) {
	now := r.callsPerRequest(leastCompared)
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if edge == "" || now[name]-factor*ref.Calls[name] > calls-factor*ref.Calls[edge] {
			edge, calls = name, now[name]
		}
	}
	return edge, calls
}

// parseRelative reads the limits "1.5x", "baseline", "baseline+20%" and "baseline-5ms".
func (t *Threshold) parseRelative(limit string) error {
	if !(t.OnLatency() && t.metric.quantile < 1) && t.name != "rate" && t.name != "calls" {
		return fmt.Errorf("only a percentile, rate and calls can refer to a baseline; the limit must be %s", t.metric.unit.example)
	}
	var err error
	change, fromBaseline := strings.CutPrefix(limit, "baseline")
	digits, inPercent := strings.CutSuffix(change, "%")
	switch t.factor = 1; {
	case !fromBaseline:
		t.factor, err = parseNumber(strings.TrimSuffix(limit, "x"))
	case change == "":
	case change[0] != '+' && change[0] != '-':
		t.factor = 0
	case inPercent:
		t.factor, err = parseNumber(digits + "e-2")
		t.factor++
	default:
		t.limit, err = t.metric.unit.parse(change)
	}
	if err != nil || !(t.factor > 0) || math.IsInf(t.factor+t.limit, 0) {
		return errors.New("write a limit on a baseline as 1.5x, baseline+20% or baseline+5ms")
	}
	return nil
}
