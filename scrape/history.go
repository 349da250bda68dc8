package scrape

import (
	"cmp"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/resil"
)

// history is what is remembered of one source.
type history struct {
	status  SourceStatus
	last    *reading // the last good one
	edges   map[edgeKey]*edgeHistory
	servers map[string]*window[Served]
	served  map[string]Served // since the last snapshot
	turns
}

type edgeHistory struct {
	last      *edgeReading
	policy    *resil.Policy
	window    window[Counts]
	step      Counts // since the last snapshot
	restarted bool   // likewise
}

func (h *history) add(r *reading, length time.Duration) {
	h.status.Pending, h.status.Up, h.status.Problem = false, r.Problem == "", show.Text(r.Problem)
	if !h.status.Up {
		h.status.DownSince = cmp.Or(h.status.DownSince, r.At)
		return
	}
	before := cmp.Or(h.last, &reading{At: r.At})
	steps, change := h.steps(r, before)
	h.observe(r, change)
	// Where counters fall, the steps so far may have been jumps between processes.
	distrust := h.mixed > 0 || change == countersFell
	// A line lost from only one of two readings would make a false step.
	continuous := change == sameProcess && h.mixed == 0 && r.Skipped == before.Skipped

	edges := make(map[edgeKey]*edgeHistory, len(r.Edges))
	for i := range r.Edges {
		key := r.Edges[i].edgeKey
		e := cmp.Or(h.edges[key], &edgeHistory{})
		e.restarted = e.restarted || e.last != nil && change != sameProcess
		e.remember(&r.Edges[i])
		switch {
		case distrust:
			*e = edgeHistory{last: e.last, policy: e.policy, restarted: e.restarted && h.mixed == 0}
		case continuous && steps[i].Seconds > 0:
			e.window.add(before.At, r.At, steps[i], length)
			e.step = e.step.Then(steps[i])
		default:
			e.window.forget(r.At, length, 0)
		}
		edges[key] = e
	}
	if distrust {
		h.servers = nil
	}
	h.addServers(r, before, continuous, length)
	h.edges, h.last = edges, r

	h.status.Restarted = h.mixed == 0 && (h.status.Restarted || change != sameProcess)
	h.status.URL, h.status.LastRead, h.status.DownSince = show.Text(r.URL), r.At, time.Time{}
	h.status.Saved, h.status.Notes = r.Saved, nil
	if h.mixed > 0 {
		h.status.Notes = []string{mixedNote}
	}
	for _, note := range r.Notes {
		h.status.Notes = append(h.status.Notes, show.Text(note))
	}
}

// steps returns what each edge counted since the reading before, and whether
// that was of the same process.
func (h *history) steps(r, before *reading) ([]Counts, succession) {
	steps, change := make([]Counts, len(r.Edges)), r.follows(before)
	for i := range r.Edges {
		if e := h.edges[r.Edges[i].edgeKey]; e != nil {
			change = max(change, compareStarts(r.Edges[i].Started, e.last.Started, 0))
		}
	}
	if change != sameProcess || r.Skipped != before.Skipped {
		return steps, change
	}
	for i := range r.Edges {
		now := &r.Edges[i]
		e := h.edges[now.edgeKey]
		if e == nil {
			continue
		}
		step, ok := now.since(e.last)
		// The service's own clock is free of the network's delays.
		step.Seconds = now.Uptime.minus(e.last.Uptime).Or(r.At.Sub(before.At).Seconds())
		if !ok || step.Seconds < 0 {
			return steps, countersFell
		}
		steps[i] = step
	}
	return steps, sameProcess
}

func (h *history) addServers(r, before *reading, continuous bool, length time.Duration) {
	servers := make(map[string]*window[Served], len(r.Servers))
	for _, now := range r.Servers {
		w := h.servers[now.Caller]
		if w == nil {
			w = new(window[Served])
		}
		if servers[now.Caller] != nil {
			continue
		}
		servers[now.Caller] = w
		w.forget(r.At, length, 0)
		i := slices.IndexFunc(before.Servers, func(s serverReading) bool { return s.Caller == now.Caller })
		if i < 0 || !continuous {
			continue
		}
		step, then := now.Served, before.Servers[i].Served
		step.Duration = step.Duration.since(then.Duration)
		step.Seconds = r.At.Sub(before.At).Seconds()
		if subtract(step.totals(), then.totals()) && step.Seconds > 0 {
			w.add(before.At, r.At, step, length)
			h.served[now.Caller] = h.served[now.Caller].Then(step)
		}
	}
	h.servers = servers
}

func (e *edgeHistory) remember(now *edgeReading) {
	if e.last == nil || e.last.Settings != now.Settings {
		e.policy = nil
		if p, err := resil.ParsePolicy(now.Settings); err == nil && now.Settings != "" {
			p.Target = show.Text(p.Target)
			e.policy = &p
		}
	}
	if e.last != nil {
		now.Totals.SlotTime.shareBounds(e.last.Totals.SlotTime)
		now.Totals.AttemptTime.shareBounds(e.last.Totals.AttemptTime)
		now.Totals.Demand.shareBounds(e.last.Totals.Demand)
	}
	e.last = now
}

// instance returns the edge for a snapshot, and starts its next step.
func (e *edgeHistory) instance(status SourceStatus) Instance {
	in := Instance{
		Source: status.Source, At: status.LastRead, Stale: !status.Up, Restarted: e.restarted,
		Breaker: e.last.Breaker, Bulkhead: e.last.Bulkhead, InFlight: e.last.InFlight, OldestCall: e.last.OldestCall,
		RecentErrors: e.last.RecentErrors,
		Members:      e.last.Members, MembersOut: e.last.MembersOut, QuotedP99: e.last.QuotedP99,
		Policy: e.policy, Overrides: slices.Clone(e.last.Overrides),
		PeakDemand: e.last.PeakDemand,
		Window:     e.window.sum(), Step: e.step, Total: e.last.total(),
	}
	e.step, e.restarted = Counts{}, false
	if e.policy == nil {
		return in
	}
	for i, o := range in.Overrides {
		in.Overrides[i].Value = e.policy.Get(o.Setting)
	}
	if in.Bulkhead != nil {
		pool := *in.Bulkhead
		pool.QueueSize = Known(float64(e.policy.Bulkhead.Queue))
		in.Bulkhead = &pool
	}
	return in
}

func (e *edgeHistory) target() string {
	if e.policy != nil && e.policy.Target != "" {
		return e.policy.Target
	}
	return cmp.Or(e.last.Target, e.last.Dependency)
}
