package report

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

// figure is a measurement that may be only a lower bound.
type figure struct {
	scrape.Value
	// atLeast says why the truth may be higher. It is empty when Value is exact.
	atLeast string
}

func exact(v scrape.Value) figure { return figure{Value: v} }

func (f figure) show(write func(float64) string) string {
	return bound(f.Value, f.atLeast != "", write)
}

// metric is something that a threshold can be set on.
type metric struct {
	subject Subject
	unit    unit
	measure func(*Summary, *load.Tally) figure
	// quantile is set for a latency, and statuses for a status.
	quantile float64
	statuses load.Statuses
}

var metrics = map[string]metric{
	"max":           latencyMetric(1),
	"errors":        {subject: OnErrors, unit: percent, measure: func(_ *Summary, t *load.Tally) figure { return exact(errorShare(t)) }},
	"failed_checks": {subject: OnErrors, unit: percent, measure: func(_ *Summary, t *load.Tally) figure { return exact(share(t.ChecksFailed(), completed(t))) }},
	"delivered":     {subject: OnDelivery, unit: percent, measure: func(s *Summary, _ *load.Tally) figure { return exact(s.DeliveredShare) }},
	"rate":          {subject: OnDelivery, unit: perSecond, measure: func(s *Summary, _ *load.Tally) figure { return exact(s.DeliveredRate) }},
	"alerts":        {subject: OnServer, unit: number, measure: func(s *Summary, _ *load.Tally) figure { return s.Server.alertCount() }},
	"fallbacks":     {subject: OnServer, unit: percent, measure: func(s *Summary, _ *load.Tally) figure { return s.Server.peak(fallbackShare) }},
	"calls":         {subject: OnServer, unit: number, measure: mostCalls},
	"amplification": {subject: OnServer, unit: factor, measure: func(s *Summary, _ *load.Tally) figure { return s.Server.peak(amplification) }},
	"saturation":    {subject: OnServer, unit: percent, measure: func(s *Summary, _ *load.Tally) figure { return s.Server.peak(saturation) }},
}

func findMetric(name string) (metric, error) {
	if code, ok := strings.CutPrefix(name, "status."); ok {
		statuses, err := load.ParseStatuses(code)
		return statusMetric(statuses), err
	}
	if digits, ok := strings.CutPrefix(name, "p"); ok {
		if p, err := parseNumber(digits); err == nil && p > 0 && p <= 100 {
			return latencyMetric(p / 100), nil
		}
	}
	if m, ok := metrics[name]; ok {
		return m, nil
	}
	return metric{}, errors.New("use a percentile (p50, p99, p99.9), max, errors, failed_checks, a status (status.404), delivered, rate, alerts, fallbacks, calls, amplification or saturation")
}

func latencyMetric(q float64) metric {
	return metric{subject: OnLatency, unit: seconds, quantile: q, measure: func(s *Summary, t *load.Tally) figure { return s.latency(t, q) }}
}

func statusMetric(statuses load.Statuses) metric {
	return metric{subject: OnErrors, unit: percent, statuses: statuses, measure: func(_ *Summary, t *load.Tally) figure {
		var n int64
		for status, count := range t.Status {
			if isAmong(status, statuses) {
				n += count
			}
		}
		return exact(share(n, completed(t)))
	}}
}

func isAmong(status load.Status, s load.Statuses) bool { return status >= s.First && status <= s.Last }

// latency is a lower bound when it falls among the requests that were given up.
func (s *Summary) latency(t *load.Tally, q float64) figure {
	f, timeout := exact(quantile(t.Latency, q)), s.run.Result.Setup.Timeout
	if s.run.Result.Setup.IsLowerBound(t.Latency.Quantile(q), t.GivenUp()) {
		f.atLeast = "requests were given up at the timeout of " + timeout.String()
	}
	return f
}

// serviceTime is a lower bound when it falls among the timeouts.
func (s *Summary) serviceTime(q float64) figure {
	r := s.run.Result
	f := exact(quantile(r.ServiceTime, q))
	if float64(r.Errors[load.Timeout]) > (1-q)*float64(r.ServiceTime.Count()) {
		f.atLeast = "requests timed out"
	}
	return f
}

type unit struct {
	example string
	parse   func(string) (float64, error)
	show    func(float64) string
}

var (
	seconds   = unit{"a duration, such as 250ms", parseSeconds, show.Seconds}
	percent   = unit{"a percentage, such as 1%", parsePercent, show.Percent}
	number    = unit{"a number", parseNumber, show.Number}
	factor    = unit{"a number, such as 1.5", parseNumber, times}
	perSecond = unit{"a rate, such as 500", parseRate, show.Rate}
)

func parseNumber(s string) (float64, error) { return strconv.ParseFloat(s, 64) }

func parseRate(s string) (float64, error) { return parseNumber(strings.TrimSuffix(s, "/s")) }

func parseSeconds(s string) (float64, error) {
	d, err := time.ParseDuration(s)
	return d.Seconds(), err
}

// parsePercent insists on the sign: "errors<1" could be a count or a share.
func parsePercent(s string) (float64, error) {
	digits, signed := strings.CutSuffix(s, "%")
	// Dividing by 100 would round 0.7% away from 7 in 1,000.
	n, err := parseNumber(digits + "e-2")
	if n > 1 || !signed && n != 0 {
		return 0, errors.New("not a percentage")
	}
	return n, err
}
