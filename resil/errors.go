package resil

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// The reasons for which a guard ends a call. Test for them with [errors.Is].
var (
	ErrOpen     = errors.New("the breaker is open")
	ErrFull     = errors.New("the bulkhead is full")
	ErrTimeout  = errors.New("timed out")
	ErrRate     = errors.New("over the rate limit")
	ErrDegraded = errors.New("the degrade switch is on")
	ErrLoop     = errors.New("a fallback may not call the dependency that it stands in for")
)

// Phase says which time limit ran out.
type Phase string

// The phases, which are also the labels of resil_timeouts_total.
const (
	PhaseAttempt   Phase = "attempt"
	PhaseDeadline  Phase = "deadline"
	PhaseAcquire   Phase = "acquire"
	PhaseConnect   Phase = "connect"
	PhaseWrite     Phase = "write"
	PhaseFirstByte Phase = "first_byte"
	PhaseIdle      Phase = "idle"
)

var phases = [...]Phase{PhaseAttempt, PhaseDeadline, PhaseAcquire, PhaseConnect, PhaseWrite, PhaseFirstByte, PhaseIdle}

// Error says that a guard refused a call or cut it short.
type Error struct {
	Dependency string
	// Reason is ErrOpen, ErrFull, ErrTimeout, ErrRate, ErrDegraded, ErrLoop, or
	// an adapter's reason for not sending a request.
	Reason error
	// Phase is set for a timeout, for ErrFull after a wait in the queue, and for
	// ErrOpen when the breaker refuses only calls with so short a deadline.
	Phase Phase
	// Err is the function's own error, if it returned one.
	Err error
}

func (e *Error) Error() string {
	text := fmt.Sprintf("calling %s: %v", e.Dependency, e.Reason)
	if e.Phase != "" {
		text += fmt.Sprintf(" (%s)", e.Phase)
	}
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

// Is matches the reason. A timeout is also [context.DeadlineExceeded].
func (e *Error) Is(target error) bool {
	return target == e.Reason || e.Timeout() && target == context.DeadlineExceeded
}

func (e *Error) Unwrap() error { return e.Err }

// Timeout lets net/http and net/url recognise a timeout.
func (e *Error) Timeout() bool { return errors.Is(e.Reason, ErrTimeout) }

// Ignore marks an error as a healthy dependency's answer, such as a declined
// card. It does not count against the dependency, and gets neither a retry nor
// a fallback. Ignore(nil) is nil.
func Ignore(err error) error {
	if err == nil {
		return nil
	}
	return &ignoredError{err}
}

type ignoredError struct{ error }

func (e *ignoredError) Unwrap() error { return e.error }

// Ignored lets adapters recognise the mark.
func (e *ignoredError) Ignored() {}

// Permanent marks a failure that a retry cannot mend. It still counts against
// the dependency. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{error: err}
}

// Blameless marks a failure that says nothing about the dependency's health, such
// as a request that it does not support. It gets the fallback, but is not retried
// and does not count against the dependency. Blameless(nil) is nil.
func Blameless(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{error: err, blameless: true}
}

type permanentError struct {
	error
	blameless bool
}

func (e *permanentError) Unwrap() error { return e.error }

// RemoteError is a failure together with what the dependency said about it.
type RemoteError struct {
	Err error
	// RetryAfter is the least wait before the next attempt.
	RetryAfter time.Duration
	// RetriesSpent means that the dependency's own dependency is beyond help,
	// so the call is not retried on top.
	RetriesSpent bool
	// DeadlineSpent means that it failed for lack of the time that it was
	// given. That is held against it only when a timeout would be.
	DeadlineSpent bool
	// Throttled means that it refused because of our rate. The call may be
	// retried, but the refusal does not count against the dependency.
	Throttled bool
	// Overloaded means that it refused in order to serve its other calls in time. The
	// call has failed, but that does not count toward opening the breaker.
	Overloaded bool
	// Pending means that an earlier attempt is still running there. It does not
	// count against the dependency, and asking again uses up no Retry.Attempts.
	Pending bool
}

func (e *RemoteError) Error() string { return fmt.Sprint(e.Err) }
func (e *RemoteError) Unwrap() error { return e.Err }
