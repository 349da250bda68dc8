package resilqueue

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/resiltop/resiltop/resil"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	// A Retry-After up to longestHold stops the whole backlog. A longer one may
	// be a mistake, so it holds only its own message, for longestRest at most.
	longestHold = time.Minute
	longestRest = 10 * time.Minute
)

// A pace decides when the backlog may be tried. Failures in a row suggest an
// outage, and slow it down. Any success shows that there is none.
type pace struct {
	taken    uint64 // messages that the dependency has taken, on any try
	failures int    // since then
	spare    bool   // see delivered
	paused   time.Time
	held     time.Time // by a Retry-After
}

// resume returns when the next delivery may start.
func (p *pace) resume() time.Time {
	if p.held.After(p.paused) {
		return p.held
	}
	return p.paused
}

// delivered takes note of a success from the backlog. It earns one failure
// without a pause, so a dead member of a cluster does not slow the others.
func (p *pace) delivered(now time.Time) {
	p.succeeded(now)
	p.spare = true
}

// succeeded reports whether a success, on any try, cuts a pause short.
func (p *pace) succeeded(now time.Time) (sooner bool) {
	p.taken++
	p.failures = 0
	if sooner = p.paused.After(now.Add(firstPause)); sooner {
		p.paused = now.Add(firstPause)
	}
	return sooner
}

func (p *pace) failed(now time.Time) {
	if p.spare {
		p.spare = false
		return
	}
	p.failures++
	p.paused = now.Add(backoff(p.failures))
}

func (p *pace) hold(now time.Time, asked time.Duration) {
	if until := now.Add(asked); asked <= longestHold && until.After(p.held) {
		p.held = until
	}
}

// backoff is drawn from the upper half of a wait that doubles with each failure.
func backoff(failures int) time.Duration {
	wait := min(firstPause<<min(failures-1, 16), longestPause)
	return wait/2 + rand.N(wait/2)
}

// retryAfter returns the wait that a failure asks for, within reason.
func retryAfter(err error) time.Duration {
	if remote, ok := errors.AsType[*resil.RemoteError](err); ok {
		return min(max(remote.RetryAfter, 0), longestRest)
	}
	return 0
}
