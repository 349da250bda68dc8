package resil

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// outcome is how a call ended, before any fallback.
type outcome uint8

const (
	success outcome = iota
	failure
	timedOut
	ignored
	canceled
	rejectedOpen
	rejectedFull
	rejectedRate
	rejectedDeadline
	degraded
)

var outcomeNames = [...]string{
	"success", "failure", "timeout", "ignored", "canceled",
	"rejected_open", "rejected_full", "rejected_rate", "rejected_deadline", "degraded",
}

// verdict is what an attempt's end means. The zero value is a success.
type verdict struct {
	err     error         // for the caller
	after   time.Duration // the least wait before a retry
	outcome outcome
	blamed  bool // it went wrong on the dependency's side; see ticket.evidence
	retry   bool // another attempt could mend it
	answer  bool // the error is the dependency's answer, so no fallback applies
	remote  bool // the dependency itself reported the failure
	pending bool // see RemoteError
	shed    bool // see RemoteError.Overloaded
	below   bool // the dependency has already retried
	spent   bool // no caller further up should retry either
	late    bool // a deadline, here or further down, ran out
	lost    bool // another attempt of the same call won
	joined  bool // it is that of a call inside another
	counted bool // the metrics have it
}

// panicked says nothing about the dependency.
var panicked = verdict{outcome: failure}

// refusals are made once, so that refusing a call allocates nothing.
type refusals struct{ degraded, rate, deadline, open, openToShort, full, waited, loop verdict }

func newRefusals(name string) refusals {
	refusal := func(o outcome, reason error, phase Phase) verdict {
		return verdict{outcome: o, err: &Error{Dependency: name, Reason: reason, Phase: phase}}
	}
	r := refusals{
		degraded:    refusal(degraded, ErrDegraded, ""),
		rate:        refusal(rejectedRate, ErrRate, ""),
		deadline:    refusal(rejectedDeadline, ErrTimeout, PhaseDeadline),
		open:        refusal(rejectedOpen, ErrOpen, ""),
		openToShort: refusal(rejectedOpen, ErrOpen, PhaseDeadline),
		full:        refusal(rejectedFull, ErrFull, ""),
		waited:      refusal(rejectedFull, ErrFull, PhaseAcquire),
		loop:        refusal(failure, ErrLoop, ""),
	}
	r.open.spent, r.deadline.spent, r.deadline.late = true, true, true
	// It says that time was short, so that breakers further up open only for such calls too.
	r.openToShort.spent, r.openToShort.late = true, true
	return r
}

func (g *Guard) timeout(phase Phase, err error) *Error {
	return &Error{Dependency: g.name, Reason: ErrTimeout, Phase: phase, Err: err}
}

// judge classifies what the function returned. A success stands even when it
// comes late: the work is done, and to hide that would invite doing it twice.
func (c *attemptContext) judge(err error) verdict {
	if err == nil {
		return verdict{}
	}
	g := c.attempt.call.g
	marked := g.classified(err)
	if _, ok := errors.AsType[*ignoredError](marked); ok {
		return verdict{outcome: ignored, err: err, answer: true}
	}
	if isMiss(err) && !isMarked(marked) {
		return verdict{outcome: ignored, err: err} // It keeps its fallback, which may be how a cache is filled.
	}
	if errors.Is(c.parent.Err(), context.Canceled) {
		return verdict{outcome: canceled, err: withCause(context.Canceled, err)}
	}
	var v verdict
	guardErr, _ := errors.AsType[*Error](err)
	switch expired := c.expired(); {
	case !expired && guardErr != nil && !guardErr.Timeout():
		v = g.refusals.judge(err, guardErr)
	case !expired && errors.Is(err, errStillWriting):
		v = verdict{outcome: failure, err: err, retry: true}
	case expired, errors.Is(err, context.DeadlineExceeded):
		v = c.judgeTimeout(err, guardErr, expired)
	default:
		v = verdict{outcome: failure, err: err, blamed: true, retry: true}
	}
	if remote, ok := errors.AsType[*RemoteError](marked); ok {
		v.add(remote)
		// A server that keeps to our deadline reports the timeout just before we would see it.
		if v.outcome == failure && remote.DeadlineSpent && c.mostlySpent() {
			v.outcome = timedOut
		}
	} else if v.blamed && c.cutShort && c.mostlySpent() {
		v.late = true // Such a server can only break off an answer that it has begun.
	}
	if permanent, ok := errors.AsType[*permanentError](marked); ok {
		v.retry, v.blamed = false, v.blamed && !permanent.blameless
	}
	return v
}

// judgeTimeout covers the attempt's own limit, and shorter ones inside the function.
func (c *attemptContext) judgeTimeout(err error, inner *Error, expired bool) verdict {
	g := c.attempt.call.g
	own := inner != nil && inner.Timeout() && inner.Dependency == g.name
	phase := PhaseAttempt
	switch stalled := c.stalled.Load(); {
	case stalled != nil:
		phase = stalled.Phase
	case expired && (c.cutShort || c.stream && !c.boundByOuter):
		phase = PhaseDeadline
	case own:
		phase = inner.Phase
	}
	// An adapter's own timeout is not wrapped in a second one.
	if own && err == error(inner) { //nolint:errorlint // Only if nothing wraps it.
		err = inner.Err
	}
	late := phase == PhaseDeadline
	return verdict{outcome: timedOut, err: g.timeout(phase, err), blamed: true, retry: true, late: late, spent: late}
}

// judge covers a guard's refusal inside the function. It never reached the
// dependency, and to retry it would defeat its purpose.
func (r *refusals) judge(err error, refusal *Error) verdict {
	open := errors.Is(refusal.Reason, ErrOpen)
	v := verdict{outcome: failure, err: err, spent: open, late: open && refusal.Phase == PhaseDeadline}
	if error(refusal) == r.open.err || error(refusal) == r.openToShort.err { //nolint:errorlint // This very guard's, not one of the same name.
		v.outcome = rejectedOpen
	}
	return v
}

// add takes in what the dependency said about its failure.
func (v *verdict) add(remote *RemoteError) {
	v.remote, v.after, v.pending, v.below = true, remote.RetryAfter, remote.Pending, remote.RetriesSpent
	v.spent = v.spent || remote.RetriesSpent
	v.late = v.late || remote.DeadlineSpent
	v.blamed, v.shed = v.blamed && !remote.Overloaded, remote.Overloaded
	if v.outcome == failure && (remote.Throttled || remote.Pending) {
		v.outcome, v.blamed = ignored, false
	}
}

// correctedBy combines the verdict on a function with that on a failed call
// inside it, which saw the wire and so knows better what the failure was.
func (v verdict) correctedBy(inner verdict) verdict {
	if v.outcome == canceled || v.answer {
		return v
	}
	if v.outcome == timedOut && inner.outcome != timedOut {
		own := errors.Unwrap(v.err)
		if own == nil || errors.Is(own, context.DeadlineExceeded) {
			return v
		}
		v.err = own // it is late only because the call inside it was retried
	}
	inner.retry = inner.retry && v.retry
	inner.answer = false
	if v.err != nil && inner.outcome == timedOut && !errors.Is(v.err, ErrTimeout) {
		v.err = withCause(inner.err, v.err)
	}
	inner.err = v.err
	return inner
}

// notFromDependency corrects the verdict on a function whose every request was answered.
// Its error is then its own, such as an ORM's "not found", unless it is marked.
func (v verdict) notFromDependency() verdict {
	if !v.retry || v.remote || !v.blamed {
		return v
	}
	if v.blamed = false; v.outcome == failure {
		v.outcome, v.retry = ignored, false
	}
	return v
}

// withCause returns an error that is both cause and err.
func withCause(cause, err error) error {
	switch {
	case err == nil:
		return cause
	case errors.Is(err, cause):
		return err
	}
	return fmt.Errorf("%w: %w", cause, err)
}
