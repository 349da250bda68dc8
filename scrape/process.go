package scrape

import (
	"cmp"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// maxSampleAge is how long a page may repeat an instance's samples, with
// their old timestamps, before they are stale.
const maxSampleAge = dialect.MaxPushInterval + 15*time.Second

// process is what is remembered of one instance on a source's page.
type process struct {
	source *history
	last   *measure.Process
	// name is its name in the snapshot being made.
	name string
	// at is the time of its samples, and seen that of their page.
	at, seen time.Time
	gap      time.Duration // between its last two pages
	// expired means that its page has repeated the same samples for too long.
	expired bool
	// restarted is true from a restart until the next snapshot.
	restarted bool
	// edges and servers go with those of last, by position.
	edges   []*edgeHistory
	servers []*accumulator[Served]
	mixDetector
}

// edgeHistory is what is remembered of one edge of a process.
type edgeHistory struct {
	accumulator[Counts]
	settings string
	policy   *resil.Policy
	members  map[string]*accumulator[Served]
}

// accumulator adds up the steps of one thing that is counted.
type accumulator[T additive[T]] struct {
	window window[T]
	step   T // since the last snapshot
}

// stepSpan is the time that a process's latest steps cover, and whether they can be trusted.
type stepSpan struct {
	from, to time.Time
	length   time.Duration // of the window
	// valid means that the steps were taken between two reads of one process.
	valid bool
	// discard means that earlier steps may have been jumps between processes, and must go.
	discard bool
}

func (t *accumulator[T]) add(s stepSpan, step T, counted bool) {
	switch {
	case s.discard:
		*t = accumulator[T]{}
	case s.valid && counted:
		t.window.add(s.from, s.to, step, s.length)
		t.step = t.step.Then(step)
	default:
		t.window.forget(s.to, s.length, 0)
	}
}

func (t *accumulator[T]) endStep() { t.step = *new(T) }

func (p *process) stale() bool { return !p.source.status.Up || p.expired }

func (p *process) add(now *measure.Process, seen time.Time, length time.Duration) {
	before := cmp.Or(p.last, new(measure.Process))
	was := matchUp(now.Edges, before.Edges, func(e *measure.Edge) measure.EdgeKey { return e.EdgeKey })
	change := compareProcess(now, before, was, seen.Sub(p.seen))
	p.observe(now, change)
	p.restarted = p.mixed == 0 && (p.restarted || change != sameProcess)
	p.at, p.seen, p.gap, p.expired = cmp.Or(now.At, seen), seen, seen.Sub(p.seen), false
	s := stepSpan{
		from: p.at.Add(-timecalc.FromSeconds(now.Seconds)), to: p.at, length: length,
		valid: change == sameProcess && now.Seconds > 0, discard: p.mixed > 0 || change == countersFell,
	}

	edges := make([]*edgeHistory, len(now.Edges))
	for i := range now.Edges {
		e, last := &now.Edges[i], new(measure.State)
		if edges[i] = new(edgeHistory); was[i] >= 0 {
			edges[i], last = p.edges[was[i]], &before.Edges[was[i]].State
			shareBounds(&e.Total, &before.Edges[was[i]].Total)
		}
		shareBounds(&e.Step, &e.Total)
		// The service's own clock is free of the network's delays.
		edges[i].add(s, e, e.Uptime.Minus(last.Uptime).Or(now.Seconds))
	}
	servers := make([]*accumulator[Served], len(now.Servers))
	for i, was := range matchUp(now.Servers, before.Servers, func(s *measure.Server) measure.ServerKey { return s.ServerKey }) {
		if servers[i] = new(accumulator[Served]); was >= 0 {
			servers[i] = p.servers[was]
			now.Servers[i].Total.Duration.ShareBounds(before.Servers[was].Total.Duration)
		}
		now.Servers[i].Step.Duration.ShareBounds(now.Servers[i].Total.Duration)
		addServed(servers[i], s, now.Servers[i].Step, now.Seconds)
	}
	p.last, p.edges, p.servers = now, edges, servers
}

// matchUp gives, for each item of now, the position of the same one in before, or -1.
func matchUp[T any, K comparable](now, before []T, key func(*T) K) []int {
	positions := make([]int, len(now))
	var index map[K]int
	for i := range now {
		if positions[i] = i; index == nil && i < len(before) && key(&now[i]) == key(&before[i]) {
			continue
		}
		if index == nil {
			index = make(map[K]int, len(before))
			for j := i; j < len(before); j++ {
				index[key(&before[j])] = j + 1
			}
		}
		positions[i] = index[key(&now[i])] - 1
		delete(index, key(&now[i]))
	}
	return positions
}

func shareBounds(c, with *Counts) {
	c.SlotTime.ShareBounds(with.SlotTime)
	c.AttemptTime.ShareBounds(with.AttemptTime)
	c.Demand.ShareBounds(with.Demand)
}

func addServed(t *accumulator[Served], s stepSpan, step Served, seconds float64) {
	step.Seconds = seconds
	t.add(s, step, step.Requests.IsKnown() || step.Duration.Count.IsKnown())
}

func (h *edgeHistory) add(s stepSpan, e *measure.Edge, seconds float64) {
	if e.Settings != h.settings {
		h.settings, h.policy = e.Settings, nil
		if p, err := resil.ParsePolicy(e.Settings); err == nil && e.Settings != "" {
			p.Target = show.Text(p.Target)
			h.policy = &p
		}
	}
	step := e.Step
	step.Seconds = seconds
	// An edge of gauges alone has steps too, which say how long it was watched.
	h.accumulator.add(s, step, seconds > 0 && (e.Step.Arrivals.IsKnown() || !e.Total.Arrivals.IsKnown()))
	if len(e.ByMember) == 0 {
		h.members = nil
		return
	}
	members := make(map[string]*accumulator[Served], len(e.ByMember))
	for _, m := range e.ByMember {
		members[m.Name] = cmp.Or(h.members[m.Name], new(accumulator[Served]))
		addServed(members[m.Name], s, m.Step, seconds)
	}
	h.members = members
}

// endStep starts the next step, once a snapshot has been made.
func (p *process) endStep() {
	p.restarted = false
	for _, e := range p.edges {
		e.endStep()
		for _, m := range e.members {
			m.endStep()
		}
	}
	for _, s := range p.servers {
		s.endStep()
	}
}
