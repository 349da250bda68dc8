package resil

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// ErrInjected is in the error of an attempt that a [Fault] made fail. The
// dependency never saw that attempt.
var ErrInjected = errors.New("a fault was injected")

// Fault makes a dependency look slow or broken, for a drill. It acts where the
// attempt would: inside the timeout, the breaker and the slot.
//
// A program or a policy file cannot set one. An operator does, for a limited
// time, through an admin endpoint that has [AllowFaults].
type Fault struct {
	// Delay passes before an attempt is sent.
	Delay time.Duration `setting:"delay"`
	// Errors is the share of attempts, from 0 to 1, that fail without being sent.
	Errors float64 `setting:"errors"`
	// Hang makes every attempt wait for its timeout without being sent.
	Hang bool `setting:"hang"`
	// Member keeps the fault to one member of the guard's cluster.
	Member string `setting:"member"`
}

// On reports whether the fault does anything.
func (f Fault) On() bool { return f.Delay > 0 || f.Errors > 0 || f.Hang }

func (f Fault) validate() error {
	return cmp.Or(checkDuration("fault.delay", f.Delay), checkShare("fault.errors", f.Errors))
}

// injection is a fault for as long as it is on.
type injection struct {
	Fault
	err   error
	ended chan struct{}
}

// replacedBy frees the attempts that wait in a fault that changes. A nil
// injection stands for no fault.
func (in *injection) replacedBy(f Fault, dependency string) *injection {
	if in != nil {
		if in.Fault == f {
			return in
		}
		close(in.ended)
	}
	if !f.On() {
		return nil
	}
	return &injection{f, fmt.Errorf("calling %s: %w", dependency, ErrInjected), make(chan struct{})}
}

// forMember returns the injection if it is for that member, where "" is the whole dependency.
func (in *injection) forMember(member string) *injection {
	if in == nil || in.Member != member {
		return nil
	}
	return in
}

// inject puts an attempt through the fault, and returns nil if it is to be sent after all.
func (in *injection) inject(ctx context.Context, c *call) error {
	g, fails, wait := c.g, in.Hang || rand.Float64() < in.Errors, in.Delay
	if in.Hang {
		wait = forever
	}
	if !fails && wait == 0 {
		return nil
	}
	g.lock()
	g.counts.injected++
	g.unlock()
	if wait > 0 {
		// A dependency that was really so slow would meet this limit too.
		firstByte, began := cmp.Or(c.policy.Transport.FirstByte, forever), g.now()
		sleep(ctx, min(wait, firstByte), in.ended)
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %w", ErrInjected, ctx.Err())
		case wait >= firstByte && g.now()-began >= firstByte:
			return g.timeout(PhaseFirstByte, ErrInjected)
		}
	}
	if fails {
		return in.err
	}
	return nil
}

// send runs the function, unless the fault stops it. A nil injection stops nothing.
func send[T any](ctx context.Context, in *injection, c *call, fn func(context.Context) (T, error)) (value T, err error) {
	if in != nil {
		if err := in.inject(ctx, c); err != nil {
			return value, err
		}
	}
	return fn(ctx)
}
