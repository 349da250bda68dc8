package resil

import (
	"context"
	"time"
)

// Hook is told what a registry's guards do with each call. It gets the caller's
// context, and runs within the call and outside every lock, so it should be quick.
// Package resilotel has one that puts the events on the request's trace.
type Hook func(context.Context, Event)

// WithHook gives every guard of a registry the hook, after any that it has already.
func WithHook(h Hook) RegistryOption { return func(r *Registry) { r.hooks = append(r.hooks, h) } }

// EventKind says what a guard did.
type EventKind string

// The kinds of event.
const (
	// EventAttempt is an attempt that has ended. One whose body or stream breaks
	// off afterwards is reported again.
	EventAttempt EventKind = "attempt"
	// EventRetry is a failed attempt that is to be repeated, after a backoff.
	EventRetry EventKind = "retry"
	// EventRefusal is a call that ended before any attempt.
	EventRefusal EventKind = "refusal"
	// EventFallback is a fallback that has returned.
	EventFallback EventKind = "fallback"
)

// Event is one thing that a guard did.
type Event struct {
	Kind       EventKind
	Dependency string
	// Outcome is spelt as in resil_calls_total, such as "timeout" or "rejected_open".
	Outcome string
	Err     error
	// Took is the time of the attempt or the fallback, or the backoff before a retry.
	Took time.Duration
	// Waited is how long the call waited for a slot or for the rate limit, before
	// its first attempt or its refusal.
	Waited time.Duration
	// Attempt counts from 1. A hedge has the number of the attempt beside it.
	Attempt int
	Hedge   bool
	// Member is the member of a cluster that the attempt went to.
	Member string
}

// tell skips the zero event.
func (g *Guard) tell(ctx context.Context, e Event) {
	if e.Kind == "" {
		return
	}
	e.Dependency = g.name
	for _, hook := range g.hooks {
		func() {
			// A panic would leak what the call still holds.
			defer func() { g.log.panicked("a hook", recover()) }()
			hook(ctx, e)
		}()
	}
}

// event is zero for a function whose joined calls have told all. The lock must be held.
func (a *attempt) event(v *verdict, now time.Duration) Event {
	if a.joined && (v.outcome == success || v.outcome == a.joinedOutcome) {
		return Event{}
	}
	e := Event{
		Kind: EventAttempt, Outcome: outcomeNames[v.outcome], Err: v.err,
		Took: now - a.ctx.began, Attempt: int(a.number), Hedge: a.kind == hedgeAttempt,
	}
	e.Waited, a.call.waited = a.call.waited, 0
	if m := a.ticket.member; m != nil {
		e.Member = m.name
	}
	return e
}

func (s *scope) tellRefusal() {
	if g := s.g; g.hooks != nil {
		g.tell(s.ctx, Event{Kind: EventRefusal, Outcome: outcomeNames[s.verdict.outcome], Err: s.verdict.err, Waited: g.now() - s.beganAt})
	}
}

// unlockAndTell is unlock for the end of an attempt that no scope concludes.
func (a *attempt) unlockAndTell(v *verdict, now time.Duration) {
	g := a.call.g
	if g.hooks == nil {
		g.unlock()
		return
	}
	e := a.event(v, now)
	g.unlock()
	g.tell(a.ctx.parent, e)
}
