package scrape

import (
	"time"

	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// rateWait says whether a source has yet to give rates. That takes two reads,
// or on a page that passes on others' samples, two of their scrapes or pushes.
type rateWait struct {
	reads int
	// stepped holds the processes that have had a step.
	stepped map[string]bool
	// lacking means that a process on the last page has had no step yet.
	lacking bool
	longest float64 // step, in seconds
}

func (w *rateWait) observe(r *measure.Reading) {
	stepped := make(map[string]bool, len(r.Processes))
	w.reads, w.lacking = w.reads+1, false
	for _, p := range r.Processes {
		// An old timestamp is that of a process that has gone.
		gone := !p.At.IsZero() && r.At.Sub(p.At) > maxSampleAge
		if w.stepped[p.Name] || p.Seconds > 0 || p.Fell || gone || !p.Unchanged && !p.HasCounters() {
			stepped[p.Name] = true
		}
		w.lacking, w.longest = w.lacking || !stepped[p.Name], max(w.longest, p.Seconds)
	}
	w.stepped = stepped
}

// waiting is false once every process has a rate. It is also false when some have had steps
// within the window, since the others are then idle and not merely slow to push.
func (w *rateWait) waiting(window, watched time.Duration) bool {
	prompt := w.longest > 0 && w.longest <= window.Seconds()
	return w.reads < 2 || w.lacking && !prompt && watched < 2*dialect.MaxPushInterval
}
