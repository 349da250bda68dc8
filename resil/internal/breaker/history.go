package breaker

import "time"

// State is the state of a breaker. The first three are in order of gravity.
type State uint8

// The states.
const (
	Closed State = iota
	HalfOpen
	Open
	ForcedOpen
	Disabled
)

// Refusing reports whether the state holds back normal traffic.
func (s State) Refusing() bool { return s != Closed && s != Disabled }

// Change is one step from state to state.
type Change struct{ From, To State }

// History is what a breaker shows of itself.
type History struct {
	State State
	Since time.Duration
	// RefusingSince is when it last stopped passing normal traffic.
	RefusingSince time.Duration
	// Entered counts the changes to each state.
	Entered [Disabled + 1]uint64

	changes []Change
}

func (h *History) moveTo(to State, at time.Duration) {
	if h.State == to {
		return
	}
	if !h.State.Refusing() {
		h.RefusingSince = at
	}
	h.changes = append(h.changes, Change{h.State, to})
	h.State, h.Since = to, at
	h.Entered[to]++
}
