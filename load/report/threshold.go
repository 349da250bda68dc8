package report

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
)

// Threshold is a condition that a run must meet, such as "p99<250ms",
// "checkout:errors<1%", "alerts=0" or "p50<baseline+20%".
type Threshold struct {
	text    string
	request string // empty for all
	name    string // of the metric
	metric  metric
	op      string
	limit   float64
	// factor is set for a relative threshold, whose limit is added to that many times the baseline's figure.
	factor float64
}

// DefaultErrors applies to the requests whose failures no threshold limits.
var DefaultErrors, _ = ParseThreshold("errors<1%")

var thresholdForm = regexp.MustCompile(`^(?:(.+):)?\s*([\w.]+)\s*(<=|>=|==|<|>|=)\s*([^<>=]+)$`)

// ParseThreshold reads "[REQUEST:]METRIC OP LIMIT".
func ParseThreshold(text string) (Threshold, error) {
	text = strings.TrimSpace(text)
	parts := thresholdForm.FindStringSubmatch(text)
	if parts == nil && strings.ContainsAny(text, "<>=") {
		return Threshold{}, fmt.Errorf("threshold %q is not written like 'p99<250ms' or 'checkout:errors<1%%'", text)
	} else if parts == nil {
		return Threshold{}, fmt.Errorf("threshold %q is not written like 'p99<250ms'; in a shell it needs quotes", text)
	}
	t := Threshold{text: text, request: strings.TrimSpace(parts[1]), name: strings.ToLower(parts[2]), op: parts[3]}
	var err error
	if t.metric, err = findMetric(t.name); err != nil {
		return t, fmt.Errorf("threshold %q: %w", text, err)
	}
	if t.request != "" && t.metric.subject != OnLatency && t.metric.subject != OnErrors {
		return t, fmt.Errorf("threshold %q: only latency, errors and statuses can be set for one request", text)
	}
	limit := strings.ReplaceAll(parts[4], " ", "")
	if strings.Contains(limit, "baseline") || strings.HasSuffix(limit, "x") {
		if err := t.parseRelative(limit); err != nil {
			return t, fmt.Errorf("threshold %q: %w", text, err)
		}
	} else if t.limit, err = t.metric.unit.parse(limit); err != nil || !(t.limit >= 0) {
		return t, fmt.Errorf("threshold %q: the limit must be %s", text, t.metric.unit.example)
	}
	return t, nil
}

func (t Threshold) String() string { return t.text }

// MarshalText implements [encoding.TextMarshaler].
func (t Threshold) MarshalText() ([]byte, error) { return []byte(t.text), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Threshold) UnmarshalText(text []byte) (err error) {
	*t, err = ParseThreshold(string(text))
	return err
}

// Fits reports why the threshold could not be judged on a run, scraped or not.
func (t Threshold) Fits(setup *load.Setup, scraped bool) error {
	names, grpc := setup.AllNames(), slices.Contains(setup.Protocols, "gRPC")
	if status := t.metric.statuses.First; status.IsGRPC() && !grpc {
		return fmt.Errorf("threshold %q is on a gRPC status, and the run makes no gRPC call", t.text)
	} else if status != 0 && !status.IsGRPC() && grpc && len(setup.Protocols) == 1 {
		return fmt.Errorf("threshold %q is on an HTTP status, and the run makes only gRPC calls; use a name, as in status.UNAVAILABLE", t.text)
	}
	if t.metric.subject == OnServer && !scraped {
		return fmt.Errorf("threshold %q needs the server's metrics; run with --scrape", t.text)
	}
	if t.request != "" && !slices.Contains(names, t.request) {
		return fmt.Errorf("threshold %q: no request is named %q; the names are %s", t.text, t.request, strings.Join(names, ", "))
	}
	return nil
}

// IsRelative reports whether the limit refers to a baseline.
func (t Threshold) IsRelative() bool { return t.factor > 0 }

// OnLatency reports whether the threshold is on a percentile.
func (t Threshold) OnLatency() bool { return t.metric.subject == OnLatency }

// OnRate reports whether the threshold is on the absolute rate.
func (t Threshold) OnRate() bool { return t.name == "rate" }

// OnFaults reports whether it is on the server's alerts or fallbacks.
func (t Threshold) OnFaults() bool { return t.name == "alerts" || t.name == "fallbacks" }

// allowsFaults reports whether it says how much may go wrong on the server's
// side. One that allows nothing, as alerts=0, must not make the gate weaker.
func (t Threshold) allowsFaults() bool {
	least := math.SmallestNonzeroFloat64
	if t.name == "alerts" {
		least = 1
	}
	return t.OnFaults() && (t.holds(least) || t.limit > least || t.holds(math.Inf(1)))
}

// BoundsFailures reports whether the threshold says how many of these requests
// may fail. No name stands for the whole run.
func (t Threshold) BoundsFailures(request string) bool {
	// status.404>=99% does, and status.500=0% leaves the rest open.
	return t.request == request && t.metric.subject == OnErrors && (t.name == "errors" || !t.holds(0))
}

// boundsShortfall reports whether the threshold says how much load is enough.
func (t Threshold) boundsShortfall() bool {
	return t.metric.subject == OnDelivery && !t.IsRelative() && !t.holds(0)
}

func (t Threshold) check(s *Summary) Check {
	if t.IsRelative() {
		return t.checkRelative(s)
	}
	return t.checkLimit(s)
}

func (t Threshold) checkLimit(s *Summary) Check {
	tally := s.run.tally(t.request)
	measured := t.metric.measure(s, tally)
	c := Check{Name: t.text, Subject: t.metric.subject, Measured: measured.Value, Message: "nothing was measured"}
	value, known := measured.Get()
	if !known {
		if measured.atLeast != "" {
			c.Message += ": " + measured.atLeast
		}
		return c
	}
	c.Passed, c.Message = t.holds(value), "measured "+t.metric.unit.show(value)
	if measured.atLeast != "" {
		c.Passed = c.Passed && t.holds(math.Inf(1))
		c.Message += " or more: " + measured.atLeast
	}
	if failed := errorShare(tally).Or(0); c.Passed && t.OnLatency() && failed > 0.5 && !s.run.expectsFailures(t.request) {
		c.Passed = false
		c.Message += fmt.Sprintf(", but mostly of errors: %s failed; %s", show.Percent(failed), ifExpected(t.request, tally))
	}
	return c
}

func (t Threshold) holds(value float64) bool {
	return strings.Contains(t.op, "<") && value < t.limit ||
		strings.Contains(t.op, ">") && value > t.limit ||
		strings.Contains(t.op, "=") && value == t.limit
}
