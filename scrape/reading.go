package scrape

import (
	"fmt"
	"math"
	"time"
)

// A frame is all that was learnt between two snapshots. Every feed makes
// frames and hands them to a tracker, and a recording stores them, so the JSON
// names of these types are part of its format.
type frame struct {
	At time.Time
	// Sources lists every source, read or not. One that is left out has gone.
	Sources []sourceNews
}

type sourceNews struct {
	Name     string
	Readings []*reading `json:",omitzero"` // oldest first
}

// reading is one page, or the failure to get it.
type reading struct {
	At      time.Time
	Problem string `json:",omitzero"`
	URL     string `json:",omitzero"`
	Saved   bool   `json:",omitzero"`
	// Process is the same for two sources only when they are one process.
	Process string `json:",omitzero"`
	// Started and Uptime are those of the process, in seconds.
	Started Value `json:",omitzero"`
	Uptime  Value `json:",omitzero"`
	// Skipped counts the lines of known metrics that could not be read.
	Skipped int           `json:",omitzero"`
	Notes   []string      `json:",omitzero"`
	Edges   []edgeReading `json:",omitzero"`
	// Servers hold totals since the process started.
	Servers []serverReading `json:",omitzero"`

	// recognised marks a page that is of a known system even without edges.
	recognised bool
}

// fingerprint identifies a process by the start of its first guard, if that is
// exported to better than a millisecond.
func (r *reading) fingerprint() string {
	var first edgeKey
	started := math.Inf(1)
	for _, e := range r.Edges {
		if at, known := e.Started.Get(); known && at < started {
			first, started = e.edgeKey, at
		}
	}
	if started == math.Round(started*1000)/1000 {
		return ""
	}
	return fmt.Sprint(first, started)
}

// edgeReading is an edge as one page shows it. See [Instance] for its fields.
type edgeReading struct {
	edgeKey
	Target string `json:",omitzero"`
	// Started and Uptime are those of the guard, in seconds.
	Started Value `json:",omitzero"`
	Uptime  Value `json:",omitzero"`

	Breaker      *Breaker           `json:",omitzero"`
	Bulkhead     *Bulkhead          `json:",omitzero"`
	InFlight     Value              `json:",omitzero"`
	RecentErrors [NumOutcomes]Value `json:",omitzero"`
	OldestCall   Value              `json:",omitzero"`
	Members      Value              `json:",omitzero"`
	MembersOut   Value              `json:",omitzero"`
	QuotedP99    Value              `json:",omitzero"`
	PeakDemand   Value              `json:",omitzero"`
	Settings     string             `json:",omitzero"`
	Overrides    []Override         `json:",omitzero"`

	// Totals are the counts since the process started.
	Totals Counts
	// Raw holds other totals, which the dialect of this name settles steps with.
	Raw     map[string]Value `json:",omitzero"`
	Dialect string           `json:",omitzero"`
}

// serverReading is a service's incoming side as one page shows it.
type serverReading struct {
	Caller   string
	InFlight Value `json:",omitzero"`
	Served
}
