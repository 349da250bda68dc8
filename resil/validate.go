package resil

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	maxCount      = 1_000_000_000
	maxWindow     = 1_000_000 // a count window takes a byte a call
	maxNameLength = 200
)

// PolicyError names the setting that makes a policy invalid.
type PolicyError struct {
	// Setting is the name that files use, such as "breaker.open_for".
	Setting string
	Problem string
}

func (e *PolicyError) Error() string {
	// Go code knows the setting by its field's name.
	var field []string
	for part := range strings.SplitSeq(e.Setting, ".") {
		name := ""
		for word := range strings.FieldsFuncSeq(part, func(r rune) bool { return r == '_' }) {
			name += strings.ToUpper(word[:1]) + word[1:]
		}
		field = append(field, name)
	}
	return fmt.Sprintf("%s (%s) %s", e.Setting, strings.Join(field, "."), e.Problem)
}

// Validate returns a [*PolicyError] for the first setting that makes no sense.
// A fault is among those, as only an operator may set one.
func (p Policy) Validate() error {
	if fault := (Policy{Fault: p.Fault}).Settings(); len(fault) > 0 {
		return &PolicyError{Setting: fault[0].Name, Problem: "cannot be part of a policy; inject a fault with resiltop tune --ttl, or with loadgen drill"}
	}
	return p.validateInForce()
}

func (p Policy) validateInForce() error {
	return cmp.Or(
		require("target", p.Target == "" || validName(p.Target), "must be %s", nameRule),
		checkDuration("timeout", p.Timeout),
		checkDuration("deadline", p.Deadline),
		checkDuration("transport.connect", p.Transport.Connect),
		checkDuration("transport.write", p.Transport.Write),
		checkDuration("transport.first_byte", p.Transport.FirstByte),
		checkDuration("transport.idle", p.Transport.Idle),
		p.Retry.validate(),
		checkDuration("hedge.delay", p.Hedge.Delay),
		checkShare("hedge.budget", p.Hedge.Budget),
		p.Breaker.validate(),
		checkCount("bulkhead.size", p.Bulkhead.Size, maxCount),
		checkCount("bulkhead.queue", p.Bulkhead.Queue, maxCount),
		checkDuration("bulkhead.wait", p.Bulkhead.Wait),
		checkShare("bulkhead.partition_share", p.Bulkhead.PartitionShare),
		p.RateLimit.validate(),
		p.Fault.validate(),
	)
}

func (r Retry) validate() error {
	return cmp.Or(
		checkCount("retry.attempts", r.Attempts, maxCount),
		checkDuration("retry.backoff", r.Backoff),
		checkNumber("retry.multiplier", r.Multiplier),
		require("retry.multiplier", r.Multiplier == 0 || r.Multiplier >= 1,
			"is %v; it must be at least 1, which keeps the wait fixed", r.Multiplier),
		checkDuration("retry.max_backoff", r.MaxBackoff),
		require("retry.max_backoff", r.MaxBackoff == 0 || r.MaxBackoff >= r.Backoff,
			"is %v; it must be at least retry.backoff, %v", r.MaxBackoff, r.Backoff),
		checkNumber("retry.budget", r.Budget),
	)
}

func (b Breaker) validate() error {
	return cmp.Or(
		checkShare("breaker.failure_rate", b.FailureRate),
		checkCount("breaker.window", b.Window, maxWindow),
		checkDuration("breaker.window_time", b.WindowTime),
		checkCount("breaker.min_calls", b.MinCalls, maxWindow),
		require("breaker.min_calls", b.Window == 0 || b.WindowTime > 0 || b.MinCalls <= b.Window,
			"is %d; it must be at most breaker.window, %d, or the breaker could never open", b.MinCalls, b.Window),
		checkCount("breaker.consecutive", b.Consecutive, maxCount),
		checkDuration("breaker.slow_call", b.SlowCall),
		checkShare("breaker.slow_rate", b.SlowRate),
		require("breaker.slow_rate", b.SlowRate == 0 || b.SlowCall > 0, "needs breaker.slow_call to say what is slow"),
		checkDuration("breaker.open_for", b.OpenFor),
		checkCount("breaker.probes", b.Probes, maxCount),
		require("breaker.force", b.Force == "" || b.Force == ForceOpen || b.Force == ForceDisabled,
			"is %q; it must be %q, %q or unset", b.Force, ForceOpen, ForceDisabled),
	)
}

func (r RateLimit) validate() error {
	return cmp.Or(
		checkNumber("rate_limit.rate", r.Rate),
		checkCount("rate_limit.burst", r.Burst, maxCount),
		checkDuration("rate_limit.wait", r.Wait),
		require("rate_limit.rate", r == RateLimit{} || r.Rate > 0, "must be set, in calls a second, for a rate limit to work"),
	)
}

func require(setting string, ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return &PolicyError{Setting: setting, Problem: fmt.Sprintf(format, args...)}
}

func checkDuration(setting string, d time.Duration) error {
	return require(setting, d >= 0, "is %v; it must not be negative", d)
}

func checkCount(setting string, n, most int) error {
	return require(setting, n >= 0 && n <= most, "is %d; it must be from 0 to %d", n, most)
}

func checkShare(setting string, share float64) error {
	return require(setting, share >= 0 && share <= 1, "is %v; it must be a share from 0 to 1, such as 0.5", share)
}

func checkNumber(setting string, x float64) error {
	return require(setting, x >= 0 && !math.IsInf(x, 0), "is %v; it must be finite and not negative", x)
}

var nameRule = fmt.Sprintf("1 to %d bytes of UTF-8 without control characters", maxNameLength)

// validName reports whether a name can be a label and be printed.
func validName(name string) bool {
	return name != "" && len(name) <= maxNameLength && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}
