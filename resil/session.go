package resil

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// Session is a call that holds a connection for a series of steps, such as a
// transaction and its statements. It keeps its slot until [Session.End], is never
// retried, and counts as one attempt, which fails if any step does.
//
// Timeout limits each wait for the dependency, and not the whole. A session that
// has a step open and does nothing is taken to be forgotten after Transport.Idle,
// or else after 20 times Timeout. With no step open it has no limit.
type Session struct {
	attempt *attempt
	abandon func()

	mu          sync.Mutex
	timer       *time.Timer
	steps       []*Step
	room        [2]*Step // for those of most sessions
	waits       int
	began       time.Duration
	moved       time.Duration // when a wait or a step last began or ended
	waited      time.Duration
	stalled     *Error
	verdict     verdict // of the gravest step
	callerEnded bool    // that step ended with its caller's context
	ended       bool
}

// Begin admits a session. If it is later forgotten, the guard calls abandon,
// which must close the connection, and then ends it.
func Begin(ctx context.Context, g *Guard, abandon func(), options ...CallOption) (*Session, error) {
	sc := scope{g: g, options: mergeOptions(options)}
	sc.options.declared |= declaredSession | declaredExclusive
	a := sc.admit(ctx)
	if a == nil {
		sc.tellRefusal()
		sc.verdict.joined = sc.outer != nil
		tellRequest(ctx, &sc.verdict, sc.verdict.err)
		return nil, sc.verdict.err
	}
	// The scope is over, and the attempt lives on as a result with a lease would.
	now := g.lock()
	a.finished, a.chosen = true, true
	a.addLease()
	sc.leave(now)

	s := &Session{attempt: a, abandon: abandon, began: now, moved: now}
	s.steps = s.room[:0]
	s.mu.Lock()
	s.timer = time.AfterFunc(s.nextCheck(now), s.check)
	s.mu.Unlock()
	if a.fault != nil {
		if err := s.inject(ctx, a.fault); err != nil {
			s.End()
			return nil, err
		}
	}
	return s, nil
}

// inject meets a fault before the first step, so that it leaves no transaction half done.
func (s *Session) inject(ctx context.Context, fault *injection) error {
	step := s.Step(ctx)
	s.StartWait()
	err := fault.inject(step.Context(), s.attempt.call)
	s.EndWait()
	return cmp.Or(step.End(err), err)
}

// StartWait says that the session is waiting for the dependency, until EndWait.
func (s *Session) StartWait() { s.move(1) }

// EndWait ends what StartWait began.
func (s *Session) EndWait() { s.move(-1) }

func (s *Session) move(waits int) {
	now := s.attempt.call.g.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waits > 0 {
		s.waited += now - s.moved
	}
	s.waits, s.moved = s.waits+waits, now
}

// Err returns the timeout that has cut the session short, if one has.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stalled == nil {
		return nil
	}
	return s.stalled
}

// limit is how long the session may go without moving. s.mu must be held.
func (s *Session) limit() time.Duration {
	p := s.attempt.call.policy
	switch {
	case len(s.steps) == 0 || s.stalled != nil && s.waits > 0:
		return forever
	case s.waits > 0:
		return p.Timeout
	}
	return p.readerPause()
}

// nextCheck comes before any limit that may yet begin, so that a step or a wait
// need not touch the timer. s.mu must be held.
func (s *Session) nextCheck(now time.Duration) time.Duration {
	p := s.attempt.call.policy
	return min(later(s.moved, s.limit())-now, p.Timeout, p.readerPause())
}

func (s *Session) check() {
	a, g := s.attempt, s.attempt.call.g
	now := g.now()
	s.mu.Lock()
	if s.ended {
		s.mu.Unlock()
		return
	}
	var cut []*Step
	overdue := now-s.moved >= s.limit()
	forgotten := overdue && s.waits == 0
	if overdue && s.stalled == nil {
		s.stalled, cut = g.timeout(PhaseAttempt, nil), slices.Clone(s.steps)
		if forgotten {
			s.stalled.Phase = PhaseIdle
		}
		s.note(verdict{outcome: timedOut, err: s.stalled, blamed: !forgotten, retry: true}, false)
	}
	// A probe cannot wait for the end of a long session, so one that is doing well has passed.
	doingWell := s.verdict.outcome == success && (s.waits == 0 || now-s.moved < a.call.policy.Timeout/2)
	stalled, callerTime := s.stalled, now-s.began-s.waited
	if !forgotten {
		s.timer.Reset(s.nextCheck(now))
	}
	s.mu.Unlock()

	for _, step := range cut {
		step.cut(stalled)
	}
	if forgotten {
		s.abandon()
		s.End()
	} else if doingWell {
		now := g.lock()
		defer g.unlock()
		if a.ticket.open && !a.settled {
			a.ticket.callerTime += callerTime
			a.streamOpened(now)
		}
	}
}

// note keeps the first failure, or else the latest answer. s.mu must be held.
func (s *Session) note(v verdict, callerEnded bool) {
	if v.outcome != success && (s.verdict.outcome == success || s.verdict.outcome == ignored) {
		s.verdict, s.callerEnded = v, callerEnded
	}
}

// End frees the slot. Only the first End has any effect.
func (s *Session) End() {
	a, g := s.attempt, s.attempt.call.g
	s.mu.Lock()
	if s.ended {
		s.mu.Unlock()
		return
	}
	s.ended = true
	s.timer.Stop()
	v, steps := s.verdict, s.steps
	s.steps = nil
	now := g.lock()
	// Every wait has the whole of Timeout, so time between them excuses only a caller's deadline.
	if v.outcome == success || s.callerEnded {
		a.ticket.callerTime += now - s.began - s.waited
	}
	held := a.dropLease(v, now)
	s.mu.Unlock()
	a.unlockAndTell(&v, now)
	a.cancelUpTo(held)
	for _, step := range steps {
		step.ctx.cancel()
	}
}
