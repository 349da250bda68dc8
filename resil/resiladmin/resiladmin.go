// Package resiladmin defines the JSON of a registry's admin endpoint. A GET of
// /resil/guards answers with a [Service]. A POST of a [Change] to the same path
// answers with a [Result]. Any other status than 200 comes with a [Refusal].
// It is for clients of the endpoint; a service does not need it.
package resiladmin

import "time"

// Header is in every answer, which tells the endpoint from whatever else may
// answer at its address. Its value is the version of this JSON.
const Header = "X-Resil-Admin"

// Service is one instance of a service.
type Service struct {
	Caller string `json:"caller"`
	// FaultsAllowed says whether the fault settings may be set.
	FaultsAllowed bool    `json:"faults_allowed"`
	Guards        []State `json:"guards"`
}

// State is one guard's settings.
type State struct {
	Caller     string `json:"caller"`
	Dependency string `json:"dependency"`
	// Version differs after every change, expiry, reload and restart.
	Version string `json:"version"`
	// InForce has every setting by name, with defaults and overrides.
	InForce   map[string]string `json:"in_force"`
	Overrides []Override        `json:"overrides"`
	// Waiting says why a reloaded policy is not in force yet.
	Waiting string `json:"waiting,omitempty"`
}

// Override is a setting that an operator has changed.
type Override struct {
	Setting    string `json:"setting"`
	Value      string `json:"value"`
	Configured string `json:"configured"`
	// SecondsLeft is nil without a TTL.
	SecondsLeft *float64 `json:"seconds_left"`
	// Then is the value after the TTL: the configured one, or an earlier override's.
	Then     string    `json:"then,omitempty"`
	Operator string    `json:"operator"`
	At       time.Time `json:"at"`
}

// Change does one thing to one guard: Set, Reset, ResetAll or Undo.
type Change struct {
	// Caller, if given, must be the service's name.
	Caller     string `json:"caller,omitempty"`
	Dependency string `json:"dependency"`

	// Set gives values by setting name.
	Set map[string]string `json:"set,omitempty"`
	// TTLSeconds makes the service take Set back by itself.
	TTLSeconds float64 `json:"ttl_seconds,omitempty"`
	// Reset names the settings, or groups such as "retry", that go back to the configured policy.
	Reset    []string `json:"reset,omitempty"`
	ResetAll bool     `json:"reset_all,omitempty"`
	// Undo is the ID of a change to take back, or [Last].
	Undo string `json:"undo,omitempty"`

	// Version, if given, must be the guard's: compare-and-swap.
	Version string `json:"version,omitempty"`
	// ID names the change for Undo. A client that picks it can undo a change
	// whose answer it never got. Empty lets the service pick.
	ID string `json:"id,omitempty"`
	// Operator goes into the log. It is the client's word, not an identity.
	Operator string `json:"operator,omitempty"`
}

// Last, as [Change.Undo], means the latest change that has not been undone.
const Last = "last"

// Result is a change that was made.
type Result struct {
	ID     string `json:"id"`
	Before State  `json:"before"`
	After  State  `json:"after"`
	// Differences lists what moved, defaults that follow other settings included.
	Differences []Difference `json:"differences"`
}

// Difference is one setting in force, before and after. It is "off" while its
// group is.
type Difference struct {
	Setting string `json:"setting"`
	Before  string `json:"before"`
	After   string `json:"after"`
}

func (d Difference) String() string { return d.Setting + " " + d.Before + " -> " + d.After }

// Refusal is the reason why nothing was changed.
type Refusal struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return r.Message }

// Reason is the kind of a refusal.
type Reason string

// The reasons for a refusal.
const (
	Unauthorized     Reason = "unauthorized"
	FaultsNotAllowed Reason = "faults_not_allowed"
	Malformed        Reason = "malformed"
	TooLarge         Reason = "too_large"
	UnknownGuard     Reason = "unknown_guard"
	Invalid          Reason = "invalid"
	Stale            Reason = "stale"
	NothingToUndo    Reason = "nothing_to_undo"
)
