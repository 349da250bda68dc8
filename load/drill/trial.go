package drill

import (
	"cmp"
	"slices"
	"time"
)

// trial is one fault, and what was seen around it.
type trial struct {
	guard *guard
	fault Fault
	// The fault was surely on from began to healing, and surely off from healed.
	began, healing, healed time.Duration
	// seen starts a little before the fault, and ends now.
	seen  stretch
	think []time.Duration // by name
	// byCommand means that only its effect shows that the fault was on, unless it is confirmed.
	byCommand, confirmed bool
	// need says which requests need the dependency. A failing trial is its own evidence, unless it has this.
	need *need
	// cut says why the fault ended before it had shown all it could.
	cut string
	// outage says that it ended early with nothing left to show.
	outage string
	// generator is how loadgen itself fared since the fault began.
	generator generator
}

// during has the readings that lie mostly in the fault, which begins and ends just after a read.
func (t *trial) during() stretch {
	s := t.seen.between(t.began, cmp.Or(t.healing, t.seen.to))
	s.readings = slices.DeleteFunc(slices.Clone(t.seen.readings), func(r reading) bool { return (r.from+r.to)/2 < s.from || r.to > s.to })
	// A flow's later steps may have come after the end.
	if slices.Max(t.think) > 0 {
		s.requests = slices.DeleteFunc(slices.Clone(s.requests), func(r request) bool { return r.due+t.think[r.name] > s.to })
	}
	return s
}

// lostInstance names an instance whose fault may have ended early.
func (t *trial) lostInstance() string {
	if t.byCommand || len(t.seen.readings) == 0 {
		return ""
	}
	return cmp.Or(t.seen.guard(t.guard.Edge).restarted, t.seen.readings[len(t.seen.readings)-1].guards[t.guard.Edge].unread)
}

func (t *trial) after() stretch { return t.seen.between(t.healed, t.seen.to) }

// lateRecovery is the second half of the time allowed, when a sound system is well again.
func (t *trial) lateRecovery(back recovery) stretch {
	return t.seen.between(t.healed+back.allowed/2, t.healed+back.allowed)
}

// waitedOut reports whether the guard's calls have been ending for that long, or none waits.
func (t *trial) waitedOut(hold time.Duration) bool {
	during := t.during()
	for i, r := range during.readings {
		c := r.guards[t.guard.Edge]
		// The first readings also have the calls from before the fault.
		if r.from > t.began+2*t.guard.p99 && c.ended > c.refused && during.to-r.to >= hold {
			return true
		}
		if i == len(during.readings)-1 {
			return c.seconds > 0 && c.inFlight == 0
		}
	}
	return false
}
