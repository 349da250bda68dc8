package resil

import (
	"context"
	"errors"
	"time"
)

// call is the state that a call shares with the calls that join it. What
// changes in it does so under the guard's lock.
type call struct {
	g        *Guard
	policy   *Policy
	deadline time.Duration // the policy's, not an inherited one
	slot     slot
	retries  int
	waited   time.Duration // to be admitted, until a hook has been told
	// keyed is set by a joined write, and stops hedging around it.
	keyed bool
	// queuedTooLong means that waiting to be admitted used up the time while the
	// dependency answered others, so a timeout is not the dependency's fault.
	queuedTooLong bool
	// first lives here to save an allocation.
	first attempt
}

// scope is one use of Do: a call, or a call that joined another. It belongs to
// the caller's goroutine. Its methods stand in the order in which run calls them.
type scope struct {
	timing
	g       *Guard
	options CallOption
	call    *call
	outer   *attempt // the attempt that it joined, if any
	async   bool     // attempts run on goroutines of their own

	verdict verdict       // of the latest attempt, or of the refusal
	backoff time.Duration // before the next attempt
}

// admit returns the call's first attempt, or nil if it is refused.
func (s *scope) admit(ctx context.Context) *attempt {
	g := s.g
	s.timing = newTiming(ctx, g)
	switch around := ctx.Value(guardKey{g}).(type) {
	case *attempt:
		if a, joined := s.join(around); joined {
			return a
		}
	case *fallbackContext:
		if around.running.Load() {
			s.verdict = around.refuseLoop()
			return nil
		}
	}
	s.async = s.policy.Bulkhead.Pool && !s.options.has(declaredExclusive) || s.hedged()
	priority := PriorityOf(ctx)

	ad := admission{timing: s.timing, g: g, partition: s.options.partition, now: g.lock()}
	g.counts.countArrival(s.inherited < forever)
	c, refusal := ad.admit(priority)
	if refusal != nil {
		s.verdict = *refusal
		g.counts.countCall(refusal.outcome)
		g.unlock()
		return nil
	}
	s.call = c
	s.begin(&c.first, firstAttempt, &c.slot, ad.now)
	g.unlock()
	return s.open(&c.first, ad.now)
}

// join makes the scope part of the call whose attempt it runs in: it takes no
// slot and has no outcome of its own. It reports false if that attempt is over,
// or has no slot to share.
//
// The innermost scope that may retry does so, as the function around it may
// have other effects. The count of retries is shared, so there is one layer.
func (s *scope) join(outer *attempt) (a *attempt, joined bool) {
	g := s.g
	now := g.lock()
	if outer.holds == 0 || outer.finished && !outer.running || s.options.has(declaredExclusive) && outer.place().lent {
		g.unlock()
		return nil, false
	}
	s.outer, s.call, s.policy, s.deadline = outer, outer.call, outer.call.policy, outer.call.deadline
	s.options.declared |= outer.declared & (declaredStream | declaredRepeated)
	if outer.ticket.member != nil {
		s.options.declared |= declaredOnce // the next attempt is for another member
	}
	s.call.keyed = s.call.keyed || s.options.has(declaredKeyed)
	s.async = !outer.async && s.hedged()
	refusal := s.mayBegin(now)
	if refusal == nil && !g.bulkhead.repartition(&s.call.slot, s.options.partition, now) {
		refusal = &g.refusals.full
		outer.noteJoined(*refusal)
	}
	if refusal != nil {
		s.verdict = *refusal
		g.unlock()
		return nil, true
	}
	outer.holds++
	a = new(attempt)
	s.begin(a, firstAttempt, nil, now)
	g.unlock()
	if s.options.has(declaredStream) && !outer.ctx.stream && s.boundByOuter() {
		s.ctx, s.inherited = detach(s.ctx, outer)
	}
	return s.open(a, now), true
}

// mayBegin refuses an attempt that has no time or no permit. A joined scope
// rides on the permit of the attempt around it. The lock must be held.
func (s *scope) mayBegin(now time.Duration) *verdict {
	if refusal := s.check(s.g, now); refusal != nil {
		return refusal
	}
	switch {
	case s.outer == nil || !s.outer.ticket.open:
		return s.g.checkBreaker(s.timeLeftForNext(now), now)
	case !s.outer.ticket.allows(s.g, s.timeLeftForNext(now), now):
		return &s.g.refusals.openToShort
	}
	return nil
}

// timeLeftForNext does not take the timeout of the attempt around a joined scope
// for a caller's short deadline.
func (s *scope) timeLeftForNext(now time.Duration) time.Duration {
	if s.boundByOuter() {
		return s.outer.timeLeft
	}
	return s.timeLeft(now)
}

// boundByOuter reports whether the scope's context has the deadline of the
// attempt that it joined, and none of the user's own.
func (s *scope) boundByOuter() bool {
	if s.outer == nil {
		return false
	}
	own, ok := s.ctx.Deadline()
	outer, _ := s.outer.ctx.Deadline()
	return ok && own.Equal(outer)
}

func (s *scope) hedged() bool { return s.policy.Hedge.Budget > 0 && s.options.mayHedge() }

// begin counts an attempt that may start. The lock must be held.
func (s *scope) begin(a *attempt, kind attemptKind, in *slot, now time.Duration) {
	a.call, a.kind, a.slot, a.outer, a.ticket = s.call, kind, in, s.outer, &a.ownTicket
	a.declared, a.timeLeft, a.async, a.repeatable = s.options.declared, s.timeLeftForNext(now), s.async, s.options.mayRetry()
	a.holds, a.number = 1, int32(s.call.retries+1)
	if in != nil {
		in.holds++
	}
	if s.async {
		a.holds++
		a.setRunning(true)
	}
	counted := false
	if outer := s.outer; outer != nil {
		outer.holds++
		a.async, a.repeatable = a.async || outer.async, a.repeatable || outer.repeatable
		// The first joined attempt is the one that was counted around it.
		counted, outer.joined = !outer.joined, true
		outer.joinedByExclusive = outer.joinedByExclusive || s.options.has(declaredExclusive)
		if kind != hedgeAttempt {
			a.ticket = outer.ticket
		}
	}
	if s.options.has(declaredExclusive) {
		a.place().lent = true
	}
	if !counted {
		s.g.counts.attempts[kind]++
		a.fault = s.g.fault.forMember("")
	}
	a.ticket.issue(a, now)
}

// open gives an attempt that has begun its context. The lock must not be held.
func (s *scope) open(a *attempt, now time.Duration) *attempt {
	a.ctx.open(a, s.timing, s.boundByOuter(), now)
	return a
}

// conclude records an attempt whose function has returned, or is no longer
// waited for. It ends the call, unless it reports that a retry is to follow.
func (s *scope) conclude(a *attempt) (again bool) {
	g := s.g
	// The timeout of the attempt around a joined scope would leave no time to
	// retry a timeout. The call's deadline still holds.
	if s.verdict.retry && s.options.mayRetry() && s.policy.Retry.Attempts >= 2 && s.boundByOuter() && !s.outer.async {
		s.ctx, s.inherited = detach(s.ctx, s.outer)
	}
	returned := s.verdict.outcome == success
	now := g.lock()
	a.finish(&s.verdict, now)
	if a.route != nil {
		a.route.reconsider(&s.verdict, s.timeLeftForNext(now), now)
	}
	again = s.verdict.retry && s.planRetry(now)
	// A result that holds a lease stays usable until another takes its place.
	usable := a.lease != nil || a.leases > 0 && returned
	a.chosen = s.verdict.outcome == success
	var event Event
	if g.hooks != nil {
		event = a.event(&s.verdict, now)
	}
	held := a.drop(now)
	if again {
		g.unlock()
	} else {
		s.leave(now)
	}
	a.cancelUpTo(held)
	if !usable && held == a {
		a.ctx.cancel()
	}
	if g.hooks != nil {
		if g.tell(s.ctx, event); again {
			g.tell(s.ctx, Event{Kind: EventRetry, Outcome: outcomeNames[s.verdict.outcome], Err: s.verdict.err, Took: s.backoff, Attempt: int(a.number)})
		}
	}
	return again
}

// planRetry decides whether the failure in s.verdict gets another attempt, and
// after what backoff. The lock must be held.
func (s *scope) planRetry(now time.Duration) bool {
	g, r, v := s.g, &s.policy.Retry, &s.verdict
	if r.Attempts < 2 {
		return false
	}
	if !s.options.mayRetry() {
		// The call around a joined one may still be safe to repeat, and Once wants no retry.
		if s.outer == nil && !s.options.has(declaredOnce) {
			g.counts.retriesRefused[notIdempotent]++
		}
		return false
	}
	s.backoff = r.wait(s.call.retries, v.after)
	switch {
	case !v.pending && s.call.retries >= r.Attempts-1:
	case v.below && !r.EveryLayer:
		g.counts.retriesRefused[retriedBelow]++
	case !g.circuit.admits(s.timeLeftForNext(now), now):
	case !s.hasTimeToRetry(now):
		if s.outer != nil && s.outer.async && s.outer.repeatable {
			return false // it cannot outlive that attempt, whose caller will retry
		}
		g.counts.retriesRefused[tooLate]++
	case v.pending:
		return true
	case !g.retryBudget.withdraw(now):
		g.counts.retriesRefused[overBudget]++
	default:
		s.call.retries++
		return true
	}
	v.retry, v.spent = false, true
	return false
}

func (s *scope) hasTimeToRetry(now time.Duration) bool {
	return later(now+leastTime, s.backoff) <= s.end()
}

// retry waits, and returns the attempt that follows last. If none can start
// after all, the call ends with the result of last, and retry returns nil.
func (s *scope) retry(last *attempt) *attempt {
	g := s.g
	now, paid := s.backOff()
	in, ok := s.mayRetry(paid, now)
	if !ok {
		s.verdict.retry, s.verdict.spent = false, true
		if errors.Is(s.ctx.Err(), context.Canceled) {
			s.verdict = verdict{outcome: canceled, err: withCause(context.Canceled, s.verdict.err)}
		}
		s.leave(now)
		return nil
	}
	a, lease := new(attempt), last.lease
	s.begin(a, retryAttempt, in, now)
	g.unlock()
	last.abort(lease)
	return s.open(a, now)
}

// backOff sleeps, and then takes the lock. To ask again after a pending answer
// is paid for only now. With no budget the call waits longer, as to give up
// would report as failed a write that is going through.
func (s *scope) backOff() (now time.Duration, paid bool) {
	for {
		sleep(s.ctx, s.backoff, nil)
		now = s.g.lock()
		paid = !s.verdict.pending || s.ctx.Err() != nil || s.g.retryBudget.withdraw(now)
		if paid || !s.hasTimeToRetry(now) {
			return now, paid
		}
		s.g.unlock()
	}
}

// mayRetry returns the slot for a retry: the call's own, unless an attempt that
// the caller left is still running in it. The lock must be held.
func (s *scope) mayRetry(paid bool, now time.Duration) (in *slot, ok bool) {
	refused := &s.g.counts.retriesRefused
	switch refusal := s.mayBegin(now); {
	case !paid:
		refused[overBudget]++
	case refusal == &s.g.refusals.deadline:
		refused[tooLate]++
	case refusal != nil:
	case !s.g.bulkhead.underLimit(&s.call.slot, now):
		refused[noSlot]++
	case s.outer != nil:
		return nil, true
	case !s.call.slot.running:
		return &s.call.slot, true
	default:
		if in = s.g.extraSlot(&s.call.slot, now); in == nil {
			refused[noSlot]++
		}
	}
	return in, in != nil
}

// leave lets go of what the scope holds, and of the lock.
func (s *scope) leave(now time.Duration) {
	if s.outer == nil {
		// A success is counted when its attempt is over, as a lease may yet fail.
		if s.verdict.outcome != success {
			s.g.counts.countCall(s.verdict.outcome)
		}
		s.g.release(&s.call.slot, now)
		s.g.unlock()
		return
	}
	if !s.options.has(declaredLeg) {
		s.outer.noteJoined(s.verdict)
	}
	held := s.outer.drop(now)
	s.g.unlock()
	s.outer.cancelUpTo(held)
}
