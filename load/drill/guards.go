package drill

import (
	"cmp"
	"math"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape"
)

// guard is one caller's calls to one dependency: its settings, and its healthy traffic.
type guard struct {
	diagnose.Edge
	target string
	// sources are the URLs of the caller's instances.
	sources []string
	// tunable means that it is resil's, so that the settings below are known.
	tunable bool
	// timeout is the least limit on one attempt, and deadline that on a call.
	timeout, deadline time.Duration
	openFor           time.Duration // zero without a breaker
	retryBudget       float64       // zero without retries
	window            int           // of the breaker, in calls
	opensOnARun       bool          // of failures, as breaker.consecutive asks
	poolSize, queue   int
	adaptive          bool

	p99       time.Duration
	suggested int // the pool size, if the traffic gave one
}

// guardsOf takes the strictest timeout where instances differ, so that a slow call is inside all of them.
func guardsOf(snapshot *scrape.Snapshot) (guards graph) {
	urls := map[string]string{}
	for _, s := range snapshot.Sources {
		urls[s.Source] = s.URL
	}
	for i := range snapshot.Edges {
		e := &snapshot.Edges[i]
		if e.Outside {
			continue
		}
		g := &guard{Edge: edgeOf(e), target: cmp.Or(e.Target, e.Dependency), tunable: isGuard(e)}
		for _, in := range e.Instances {
			g.sources = append(g.sources, cmp.Or(urls[in.Source], in.Source))
			if p := in.Policy; p != nil {
				timeout := min(p.Timeout, cmp.Or(p.Deadline, p.Timeout), cmp.Or(p.Transport.FirstByte, p.Timeout))
				g.timeout, g.deadline = min(timeout, cmp.Or(g.timeout, timeout)), max(g.deadline, p.Deadline)
				g.openFor, g.retryBudget = max(g.openFor, p.Breaker.OpenFor), max(g.retryBudget, p.Retry.Budget)
				g.window = max(g.window, p.Breaker.Window, p.Breaker.MinCalls)
				g.opensOnARun = g.opensOnARun || p.Breaker.Consecutive > 0
				g.poolSize, g.queue = max(g.poolSize, p.Bulkhead.Size), max(g.queue, p.Bulkhead.Queue)
				g.adaptive = p.Bulkhead.Adaptive
			}
		}
		guards = append(guards, g)
	}
	return guards
}

// sizePools adds the healthy traffic to the guards, and lists their pools.
func (b *baseline) sizePools(report *diagnose.Report) []Pool {
	pools := []Pool{}
	for _, d := range report.Dependencies {
		g, usual := b.guards.find(d.Edge), b.usual.guard(d.Edge)
		// A transaction or a stream holds its slot for longer than the attempt that opens it.
		g.p99 = timecalc.FromSeconds(min(usual.slotTime.Quantile(0.99).Or(0), usual.attemptTime.Quantile(0.99).Or(math.Inf(1))))
		if d.Outside || d.Bulkhead == nil && !g.tunable {
			continue
		}
		pool := Pool{Edge: d.Edge, Instances: d.Instances, Rate: scrape.Known(usual.arrived / usual.seconds), P99Seconds: usual.slotTime.Quantile(0.99)}
		if d.Bulkhead != nil {
			pool.Size = d.Bulkhead.Size.Over(scrape.Known(float64(d.Instances)))
		}
		if d.Sizing != nil {
			pool.Minimum, pool.Suggested, g.suggested = d.Sizing.Minimum, d.Sizing.Suggested, int(d.Sizing.ToSet())
		}
		pools = append(pools, pool)
	}
	return pools
}

// unreadShare is the part of the calls to a service that its scraped instances did not get.
func (b *baseline) unreadShare(service string) float64 {
	var sent, served float64
	for _, g := range b.guards {
		if g.target == service {
			sent += b.usual.guard(g.Edge).attempts
		}
	}
	for _, r := range b.usual.readings {
		served += r.served[service]
	}
	if served == 0 || sent-served < 0.1*sent+3*math.Sqrt(sent) {
		return 0
	}
	return 1 - served/sent
}
