package scrape

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// Version 1 holds a page's totals, added up over series and instances. An
// upgrade takes their differences, which version 2 holds as they were found.
type upgrade struct{ last map[string]*readingV1 }

type frameV1 struct {
	At      time.Time
	Sources []struct {
		Name     string
		Readings []*readingV1
	}
}

type readingV1 struct {
	At                    time.Time
	Problem, URL, Process string
	Saved                 bool
	Started, Uptime       Value
	// Skipped counts the lines of known metrics that could not be read.
	Skipped int
	Notes   []string
	Edges   []edgeV1
	Servers []serverV1
}

type edgeV1 struct {
	Caller, Dependency, Target, Dialect, Settings string
	measure.State
	Overrides []Override
	Totals    Counts
	Raw       map[string]Value
}

type serverV1 struct {
	Caller string
	Served
}

func (u *upgrade) decode(line []byte) (*frame, error) {
	var old frameV1
	if err := json.Unmarshal(line, &old); err != nil {
		return nil, err
	}
	f, last := &frame{At: old.At}, make(map[string]*readingV1, len(old.Sources))
	for _, source := range old.Sources {
		read, before := sourceReadings{Name: source.Name}, u.last[source.Name]
		for _, r := range source.Readings {
			if r == nil {
				return nil, errors.New("a reading is missing")
			}
			if len(r.Edges) > measure.MaxEdges {
				return nil, errTooManyRows
			}
			upgraded := &measure.Reading{At: r.At, Problem: r.Problem, URL: r.URL, Saved: r.Saved, Notes: r.Notes}
			if r.Problem == "" {
				upgraded.Processes, before = []*measure.Process{r.process(before)}, r
			}
			read.Readings = append(read.Readings, upgraded)
		}
		f.Sources, last[source.Name] = append(f.Sources, read), before
	}
	u.last = last
	return f, nil
}

func (r *readingV1) process(before *readingV1) *measure.Process {
	p := &measure.Process{ID: r.Process, Started: r.Started, Uptime: r.Uptime, Edges: make([]measure.Edge, len(r.Edges))}
	// A line lost from only one of two readings would make a false step.
	if before == nil || before.Skipped != r.Skipped {
		before = new(readingV1)
	} else {
		p.Seconds = r.At.Sub(before.At).Seconds()
	}
	for i, was := range matchUp(r.Edges, before.Edges, func(e *edgeV1) [2]string { return [2]string{e.Caller, e.Dependency} }) {
		old, e := &r.Edges[i], &p.Edges[i]
		*e = measure.Edge{Target: measure.Name{Service: old.Target}, State: old.State, Settings: old.Settings, Overrides: old.Overrides, Total: old.Totals}
		e.System, e.Caller.Service, e.Dependency = old.Dialect, old.Caller, old.Dependency
		dialect.Reconcile(old.Dialect, &e.Total, old.Raw, old.Raw, &old.State, new(measure.State))
		if was >= 0 && !old.since(&before.Edges[was], &e.Step) {
			p.Fell = true
		}
	}
	for i, was := range matchUp(r.Servers, before.Servers, func(s *serverV1) string { return s.Caller }) {
		s := measure.Server{Total: r.Servers[i].Served}
		if s.Name.Service = r.Servers[i].Caller; was >= 0 {
			if step := s.Total; subtract(step.Plain(), before.Servers[was].Plain()) {
				s.Step = step
			}
		}
		p.Servers = append(p.Servers, s)
	}
	return p
}

// since sets what was counted between two readings of an edge. It is not ok
// when a counter has fallen, which means another process.
func (e *edgeV1) since(before *edgeV1, step *Counts) (ok bool) {
	now, then := &e.Totals, &before.Totals
	*step = *now
	// It is worked out at each scrape, and can be a hair below the last.
	step.BusySeconds = step.BusySeconds.AtLeast(then.BusySeconds.Or(0))
	ok = subtract(step.Plain(), then.Plain())
	step.SlotTime = histogramSince(now.SlotTime, then.SlotTime)
	step.AttemptTime = histogramSince(now.AttemptTime, then.AttemptTime)
	step.Demand = histogramSince(now.Demand, then.Demand)
	ok = ok && step.SlotTime.Count.Or(0) >= 0 && step.AttemptTime.Count.Or(0) >= 0

	raw := make(map[string]Value, len(e.Raw))
	for name, total := range e.Raw {
		raw[name] = total.Minus(before.Raw[name])
		ok = ok && raw[name].Or(0) >= 0
	}
	dialect.Reconcile(e.Dialect, step, raw, e.Raw, &e.State, &before.State)
	return ok
}

// subtract takes earlier totals from later ones, and reports whether none fell.
func subtract(later, earlier []*Value) bool {
	for i, v := range later {
		if *v = v.Minus(*earlier[i]); v.Or(0) < 0 {
			return false
		}
	}
	return true
}

func histogramSince(h, before Histogram) Histogram {
	step := Histogram{Count: h.Count.Minus(before.Count), Sum: h.Sum.Minus(before.Sum).AtLeast(0)}
	if !step.Count.IsKnown() {
		return Histogram{}
	}
	if len(h.Bounds) == 0 || !slices.Equal(h.Bounds, before.Bounds) {
		return step
	}
	step.Bounds, step.Buckets = before.Bounds, make([]float64, len(h.Buckets))
	for i, n := range h.Buckets {
		step.Buckets[i] = max(n-before.Buckets[i], 0)
	}
	return step
}
