package resil

import (
	"context"
	"slices"
)

// Step is one thing that a [Session] does. Steps may overlap, as a transaction
// and its statements do.
type Step struct {
	session *Session
	ctx     stepContext
}

// stepContext reports a session's timeout as a deadline, and not as a cancellation.
type stepContext struct{ attemptContext }

func (c *stepContext) Err() error {
	err := c.attemptContext.Err()
	if err != nil && c.stalled.Load() != nil {
		return context.DeadlineExceeded
	}
	return err
}

// Step opens a step for the caller whose context is given.
func (s *Session) Step(ctx context.Context) *Step {
	a, g := s.attempt, s.attempt.call.g
	step := &Step{session: s}
	c := &step.ctx
	c.attempt, c.parent, c.stream = a, ctx, true
	c.Context, c.cancel = context.WithCancel(ctx)
	if deadline, ok := ctx.Deadline(); ok {
		if a.outer != nil {
			outer, _ := a.outer.ctx.Deadline()
			c.boundByOuter = deadline.Equal(outer)
			c.cutShort = c.boundByOuter && a.outer.ctx.cutShort
		}
		// A step may have a shorter deadline than its session had.
		if left := deadline.Sub(g.started) - g.now(); !c.boundByOuter && left < a.call.policy.Timeout {
			now := g.lock()
			if a.ticket.open {
				a.ticket.permit = g.circuit.own.Shorten(a.ticket.permit, left, stuckAt(a, now))
			}
			g.unlock()
		}
	}
	s.mu.Lock()
	stalled := s.stalled
	if s.steps = append(s.steps, step); s.waits == 0 {
		s.moved = g.now()
	}
	s.mu.Unlock()
	if stalled != nil {
		step.cut(stalled)
	}
	return step
}

// Context returns the context for the dependency's client. It ends with the
// caller's, at the step's end, and when the session runs out of time.
func (st *Step) Context() context.Context { return &st.ctx }

func (st *Step) cut(cause *Error) {
	st.ctx.stalled.CompareAndSwap(nil, cause)
	st.ctx.cancel()
}

// End closes the step. The error counts as it would from a guarded function.
// If a time limit was its cause, End returns the guard's [*Error] for that.
func (st *Step) End(err error) (timeout error) {
	s, judge := st.session, &st.ctx
	defer st.ctx.cancel()
	s.mu.Lock()
	s.steps = slices.DeleteFunc(s.steps, func(open *Step) bool { return open == st })
	if err == nil {
		s.mu.Unlock()
		return nil
	}
	for _, open := range s.steps {
		if open.ctx.parent.Err() != nil {
			judge = &open.ctx // A statement dies with the context of its transaction.
		}
	}
	s.mu.Unlock()
	v := judge.judge(err)
	if stalled := st.ctx.stalled.Load(); stalled != nil {
		v = verdict{outcome: timedOut, err: stalled}
	}
	s.mu.Lock()
	s.note(v, v.late || judge.parent.Err() != nil)
	s.mu.Unlock()
	if v.outcome != timedOut {
		return nil
	}
	v.joined = s.attempt.outer != nil
	tellRequest(st.ctx.parent, &v, v.err)
	return v.err
}
