package resil

import "context"

// Do calls fn under the guard's policy. The context that fn gets carries the
// attempt's deadline, and ends when fn returns.
//
// An error from fn counts against the dependency, unless it is marked with
// [Ignore] or the caller gave up. Only a call declared [Idempotent] or [Keyed]
// is retried. Inside another call of the same guard, Do joins that call.
func Do[T any](ctx context.Context, g *Guard, fn func(context.Context) (T, error), options ...CallOption) (T, error) {
	value, v := run(ctx, g, fn, mergeOptions(options))
	tellRequest(ctx, &v, v.err)
	return value, v.err
}

// run is the life of a call: admit, attempt, conclude, and retry.
func run[T any](ctx context.Context, g *Guard, fn func(context.Context) (T, error), options CallOption) (value T, _ verdict) {
	s := scope{g: g, options: options}
	fn = explainEnd(fn)
	a := s.admit(ctx)
	if a == nil {
		s.tellRefusal()
	}
	for ; a != nil; a = s.retry(a) {
		if s.async {
			a, value = race(&s, a, fn)
		} else {
			value = invoke(&s, a, fn)
		}
		if again := s.conclude(a); !again {
			break
		}
	}
	s.verdict.joined = s.outer != nil
	return value, s.verdict
}

// invoke runs an attempt on the caller's goroutine, and leaves its verdict in the scope.
func invoke[T any](s *scope, a *attempt, fn func(context.Context) (T, error)) T {
	returned := false
	defer func() {
		if !returned {
			s.verdict = panicked
			s.conclude(a)
		}
	}()
	value, err := send(&a.ctx, a.fault, a.call, fn)
	s.verdict = a.ctx.judge(err)
	returned = true
	return value
}
