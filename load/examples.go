package load

import (
	"time"

	"github.com/resiltop/resiltop/load/check"
)

// example is a quote of an answer, with what it must not show. The secrets are
// taken out when it is printed, so that it also hides those seen until then.
type example struct {
	quote   check.Quote
	secrets check.Secrets
}

func (e example) Error() string { return e.secrets.Show(e.quote) }

// heldExample waits to be put into an interval. An answer may echo a value that
// is still on its way to the flow that will save it, so the wait is one timeout.
type heldExample struct {
	until time.Duration
	put   func(*Interval)
}

// examples keeps the first example of each kind. The engine's lock guards it.
type examples struct {
	kinds map[exampleKind]bool
	held  []heldExample
}

// exampleKind is one request's check, or else a gRPC status, or else the repeats of the login.
type exampleKind struct {
	request int
	check   string
	status  Status
}

// isFirst is true once for each kind.
func (x *examples) isFirst(kind exampleKind) bool {
	if x.kinds[kind] {
		return false
	}
	if x.kinds == nil {
		x.kinds = map[exampleKind]bool{}
	}
	x.kinds[kind] = true
	return true
}

func (x *examples) takeDue(now time.Duration) (due []heldExample) {
	for len(x.held) > 0 && x.held[0].until <= now {
		due, x.held = append(due, x.held[0]), x.held[1:]
	}
	return due
}

// holdExample needs the lock, as does keepExample.
func (e *engine) holdExample(put func(*Interval)) {
	e.examples.held = append(e.examples.held, heldExample{e.Now() + e.plan.Timeout, put})
}

// keepExample takes a failed check's quote, or else the message of a gRPC status or of a failure.
func (e *engine) keepExample(j *job, o *outcome) {
	switch request, failed := j.request.name, o.failed; {
	case failed != nil:
		if !j.warmup && e.examples.isFirst(exampleKind{request: request, check: failed.name}) {
			e.holdExample(func(in *Interval) {
				in.Requests[request].addFailedCheck(failed.name, FailedCheck{Example: failed.example.Error()})
			})
		}
	case o.Detail == nil || o.expected:
	case o.Status != 0:
		if e.examples.isFirst(exampleKind{status: o.Status}) {
			name, message := Failure(o.Status.String()), example{check.NewQuote("", o.Detail.Error(), ""), e.secrets.of(j)}
			e.holdExample(func(in *Interval) { in.Details[name] = message.Error() })
		}
	case e.interval.Details[o.Failure] == "":
		e.interval.Details[o.Failure] = e.secrets.failureMessage(j, o)
	}
}
