package scrape

import (
	"time"

	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// A frame is all that was learnt between two snapshots. Every feed makes
// frames and hands them to a tracker, and a recording stores them, so the JSON
// names of these types are part of its format.
type frame struct {
	At time.Time
	// Sources lists every source, read or not. One that is left out has gone.
	Sources []sourceReadings
	Unread  []string `json:",omitzero"`
	Notes   []string `json:",omitzero"`
}

type sourceReadings struct {
	Name     string
	Readings []*measure.Reading `json:",omitzero"` // oldest first
}

func failure(problem string) *measure.Reading {
	return &measure.Reading{At: wallClock(), Problem: problem}
}
