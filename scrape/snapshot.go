// Package scrape turns sources (metrics URLs, saved pages, Prometheus,
// recordings) into snapshots: the rates and states of every dependency. It is
// the only package that knows metric names.
package scrape

import (
	"context"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// Feed gives snapshots in time order.
type Feed interface {
	// Next returns the next snapshot. A live feed waits until one is due; a
	// feed of the past returns at once, and io.EOF after its last.
	Next(ctx context.Context) (*Snapshot, error)
	Close() error
}

// Snapshot is what all sources showed at one moment. Nothing changes it once
// a feed has returned it. Names and messages in it are safe to print.
type Snapshot struct {
	At      time.Time
	Window  time.Duration // that the feed takes rates over
	Sources []SourceStatus
	Edges   []Edge   // by caller, then dependency
	Servers []Server // by caller, then source
	// Databases are the servers whose own exporters were read.
	Databases []Database
	// Unread says what should have been read and was not, such as the part of
	// a fleet that Prometheus warns of. Nothing is known to be well while it has an entry.
	Unread []string
	// Notes concern the whole feed, such as targets that have no known metric.
	Notes []string
}

// SourceStatus says how reading one source goes.
type SourceStatus struct {
	// Source is the name to show, with any password hidden. It is unique.
	Source string
	// URL is the page that was asked for, without credentials. It is empty for
	// a saved page, and for what is read through Prometheus.
	URL string
	// Saved marks a saved page, which is read once.
	Saved bool
	Up    bool
	// Pending is true until the first read has ended.
	Pending bool
	// Problem says why the source is down, and what to try.
	Problem string
	// Notes name skipped lines, and settings on the source that would show more.
	Notes     []string
	LastRead  time.Time // of the last good read
	DownSince time.Time
	// Restarted is true in the first snapshot after the process restarted.
	Restarted bool
}

// Edge is one caller's calls to one dependency.
type Edge struct {
	Caller, Dependency string
	// Target is the caller that this edge leads to, aliases applied.
	Target    string
	Instances []Instance // the caller's view, by source
	// Served is the same calls as the callee counted them, by its instances.
	Served []Server
	// Members are the attempts that the callers sent to each instance of the
	// callee, where they say so.
	Members []Member
	// CalleeOnly means that the caller reports nothing, so that Instances hold
	// the callee's counts and instances. Served is then empty.
	CalleeOnly bool
	// Outside means that the caller is no service, but whoever calls from
	// outside what is measured.
	Outside bool
}

// Member is one instance of a dependency, as all of an edge's callers see it.
type Member struct {
	Name string
	// Out means that a caller's breaker or health check has taken it out.
	Out bool
	// Requests, Errors and Duration are all that these stretches can hold.
	Window, Step, Total Served
}

// Instance is an edge as one instance of its caller shows it.
type Instance struct {
	// Source names the instance: it is a source's name or, where a page holds
	// several instances, the labels that tell them apart.
	Source string
	At     time.Time // when it was read
	// Stale means that the source is down and these are its last values.
	Stale bool
	// Restarted is true in the first snapshot after the counters began again.
	Restarted bool
	// Summed means that these are not one process's figures, but a sum that a
	// collector or Prometheus made. Covers says of how many, where that is known.
	Summed bool
	Covers int

	Breaker  *Breaker  // nil: none, or none exported
	Bulkhead *Bulkhead // nil: none, or none exported
	InFlight Value
	// OldestCall is the age in seconds of the oldest call in flight.
	OldestCall Value
	// RecentErrors counts outcomes among the last 32 calls, however long ago.
	RecentErrors [NumOutcomes]Value
	// Members and MembersOut count a cluster's instances, and those that its
	// breakers have taken out.
	Members, MembersOut Value
	// Panic means that so many members are out that the proxy sends to all of
	// them, out or not.
	Panic bool
	// QuotedP99 is a slot time P99 in seconds that the source worked out
	// itself. It cannot be merged over instances.
	QuotedP99 Value
	// PeakDemand is the highest slot taken lately, as if the pool had no limit.
	PeakDemand Value
	// FaultEnded is the seconds since an injected fault ended. One that is on is in Policy.
	FaultEnded Value
	// Policy holds the settings in force; nil when they are not exported.
	Policy    *resil.Policy
	Overrides []Override

	// Window covers the feed's window, or as much of it as has been read.
	Window Counts
	// Step covers the time since the previous snapshot, so steps add up to the
	// whole history. It is empty when the source has not been read since.
	Step Counts
	// Total covers the time since the process started, and a saved page has it
	// too. Its Seconds are 0 when that time is not exported.
	Total Counts
}

// Server is the incoming side of one instance of a service.
type Server struct {
	// Caller is the service, by the name that its edges have for it. Source
	// names the instance, as in its edges' instances.
	Caller, Source string
	At             time.Time // when it was read
	// Stale, Restarted, Summed and the three stretches are as in an [Instance].
	Stale, Restarted bool
	Summed           bool
	InFlight         Value
	// Limit is how many requests it admits at once now, and Ceiling the most that it ever does.
	Limit, Ceiling      Value
	Window, Step, Total Served
	// Routes holds the totals of each route, where the source names them.
	Routes map[string]Route
}
