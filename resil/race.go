package resil

import (
	"context"
	"runtime"
)

// result is how an attempt on a goroutine of its own ended.
type result[T any] struct {
	attempt  *attempt
	value    T
	verdict  verdict
	crashed  bool // by a panic or by runtime.Goexit
	panicked any
}

// race runs an attempt, and perhaps its hedge, on goroutines of their own. It
// returns the one that decides, with its verdict in s.verdict.
func race[T any](s *scope, first *attempt, fn func(context.Context) (T, error)) (*attempt, T) {
	results := make(chan result[T], 2)
	go work(first, fn, results)
	hedgeDue, stop := hedgeTimer(s)
	defer stop()

	var second *attempt
	var earlier verdict
	for {
		var r result[T]
		select {
		case <-hedgeDue:
			if second = hedge(s); second != nil {
				go work(second, fn, results)
			}
			continue
		case r = <-results:
		case <-leaveAt(first):
			r = result[T]{attempt: first, verdict: first.ctx.judge(first.ctx.Err())}
		case <-leaveAt(second):
			r = result[T]{attempt: second, verdict: second.ctx.judge(second.ctx.Err())}
		}
		switch r.attempt {
		case second:
			second = nil
		case first:
			first, second = second, nil
		default:
			continue // the late result of an attempt that was left
		}
		other := first

		// Whatever is wrong with a hedge, the first attempt may yet succeed.
		hedgeFailed := r.attempt.kind == hedgeAttempt && r.verdict.err != nil && !r.verdict.answer
		if other != nil && (r.verdict.retry || hedgeFailed) {
			earlier = r.verdict
			discard(r.attempt, earlier)
			continue
		}
		if other != nil {
			discard(other, verdict{outcome: canceled, lost: true})
		}
		s.verdict = r.verdict
		if r.crashed {
			s.conclude(r.attempt)
			r.crashAgain()
		}
		s.verdict.after = max(s.verdict.after, earlier.after)
		return r.attempt, r.value
	}
}

// work runs the function. The slot stays taken until it returns: it may still
// be using its connection.
func work[T any](a *attempt, fn func(context.Context) (T, error), results chan<- result[T]) {
	g := a.call.g
	r := result[T]{attempt: a, verdict: panicked, crashed: true}
	defer func() {
		r.panicked = recover()
		// The caller gets the panic without this stack, and only if it is still there.
		g.log.panicked("a guarded function", r.panicked)
		now := g.lock()
		a.setRunning(false)
		a.countOverrun(now)
		held := a.drop(now)
		g.unlock()
		a.cancelUpTo(held)
		results <- r
	}()
	value, err := send(&a.ctx, a.fault, a.call, fn)
	r.value, r.verdict, r.crashed = value, a.ctx.judge(err), false
}

// crashAgain does on the caller's goroutine what the function did on its own.
func (r *result[T]) crashAgain() {
	if r.panicked == nil {
		runtime.Goexit()
	}
	panic(r.panicked)
}

// leaveAt says when to stop waiting for an attempt. Outside pool mode, never.
func leaveAt(a *attempt) <-chan struct{} {
	if a == nil || !a.call.policy.Bulkhead.Pool {
		return nil
	}
	return a.ctx.Done()
}

// discard ends an attempt that does not decide the call.
func discard(a *attempt, v verdict) {
	g := a.call.g
	now := g.lock()
	a.finish(&v, now)
	lease := a.lease
	held := a.drop(now)
	a.unlockAndTell(&v, now)
	a.cancelUpTo(held)
	a.abort(lease)
}
