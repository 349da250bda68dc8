package report

import (
	"time"

	"github.com/resiltop/resiltop/load"
)

// Rule is a threshold as a test of single requests: p99<1s lets 1% take longer than 1 s.
type Rule struct {
	Text string
	// Request is the name that it is for, or empty for all.
	Request string
	// Allowed is the share of requests that may break it.
	Allowed float64
	// A rule has either a limit on latency, or a test of how a request ended.
	Within time.Duration
	Breaks func(status load.Status, failed bool) bool
}

// Rule is false for a threshold that no request can break by doing badly.
func (t Threshold) Rule() (r Rule, ok bool) {
	r = Rule{Text: t.text, Request: t.request, Allowed: t.limit}
	ceiling := t.op[0] == '<' || t.op[0] == '=' && t.limit == 0
	switch m := t.metric; {
	case t.IsRelative():
		return r, false
	case m.subject == OnLatency:
		r.Within, r.Allowed = time.Duration(t.limit*float64(time.Second)), 1-m.quantile
		return r, ceiling && r.Within > 0
	case t.name == "errors":
		r.Breaks = func(_ load.Status, failed bool) bool { return failed }
		return r, ceiling
	case m.statuses.First == 0:
		return r, false
	case ceiling:
		r.Breaks = func(status load.Status, _ bool) bool { return isAmong(status, m.statuses) }
	default:
		r.Breaks, r.Allowed = func(status load.Status, _ bool) bool { return !isAmong(status, m.statuses) }, 1-t.limit
	}
	return r, true
}
