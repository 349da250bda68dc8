package resil

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// override is one setting, or one group, that an operator changed.
type override struct {
	serial         int // orders overrides, and tells them apart
	setting, value string
	operator       string
	at             time.Time
	expires        time.Time // zero: never

	// configured is the value without any override. Only those in
	// [overrides.list] have it.
	configured string
}

func (o override) secondsLeft(now time.Time) float64 {
	if o.expires.IsZero() {
		return math.Inf(1)
	}
	return max(o.expires.Sub(now).Seconds(), 0)
}

func (o override) endedBy(t time.Time) bool { return !o.expires.IsZero() && !o.expires.After(t) }

// covers reports whether a setting or group includes another.
func covers(outer, inner string) bool {
	return outer == inner || strings.HasPrefix(inner, outer+".")
}

// overrideStack holds overrides, oldest first. One with a TTL leaves those
// beneath it in place, to come back when it ends. Methods return new stacks.
type overrideStack []override

func (s overrideStack) without(drop func(override) bool) overrideStack {
	return slices.DeleteFunc(slices.Clone(s), drop)
}

func (s overrideStack) minus(other overrideStack) overrideStack {
	return s.without(func(o override) bool {
		return slices.ContainsFunc(other, func(e override) bool { return e.serial == o.serial })
	})
}

// at returns the stack as it will be at t.
func (s overrideStack) at(t time.Time) overrideStack {
	return s.without(func(o override) bool { return o.endedBy(t) })
}

// push adds an override, and drops those that it hides for all their life.
func (s overrideStack) push(top override) overrideStack {
	rest := s.without(func(o override) bool {
		return covers(top.setting, o.setting) && (top.expires.IsZero() || o.endedBy(top.expires))
	})
	return append(rest, top)
}

// visible returns the overrides that no later one hides.
func (s overrideStack) visible() overrideStack {
	return s.without(func(o override) bool {
		return slices.ContainsFunc(s, func(later override) bool {
			return later.serial > o.serial && covers(later.setting, o.setting)
		})
	})
}

// over returns a policy with the overrides on top, before defaults.
func (s overrideStack) over(p Policy) Policy {
	for _, o := range s {
		_ = p.Set(o.setting, o.value) // it parsed when the override was made
	}
	return p
}

// expiries returns the moments at which overrides end, in order.
func (s overrideStack) expiries() []time.Time {
	var times []time.Time
	for _, o := range s {
		if !o.expires.IsZero() {
			times = append(times, o.expires)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return slices.Compact(times)
}

// fit checks the policy now and after every expiry, so that no TTL can ever
// leave a guard with settings that contradict each other.
func (s overrideStack) fit(configured Policy) error {
	if err := s.over(configured).validateInForce(); err != nil {
		return err
	}
	for _, t := range s.expiries() {
		if err := s.at(t).over(configured).validateInForce(); err != nil {
			return fmt.Errorf("once a TTL has run out, %w", err)
		}
	}
	return nil
}
