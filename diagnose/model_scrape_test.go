package diagnose_test

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// modelLedger holds what every instance of a model counted, second by second.
type modelLedger struct {
	m      *model
	served map[*modelInstance]*ledgerLine[scrape.Served]
	calls  map[*modelGuard]*ledgerLine[scrape.Counts]
}

type ledgerLine[T interface{ Then(T) T }] struct {
	seconds []T
	total   T
}

func (l *ledgerLine[T]) add(second T) {
	l.seconds, l.total = append(l.seconds, second), l.total.Then(second)
}

func (l *ledgerLine[T]) last(seconds int) (sum T) {
	for _, second := range l.seconds[max(0, len(l.seconds)-seconds):] {
		sum = sum.Then(second)
	}
	return sum
}

// runSecond runs the model for a second. An instance that is away loses its counters.
func (l *modelLedger) runSecond() {
	l.m.runUntil(l.m.now + 1)
	for _, s := range l.m.services {
		for _, in := range s.instances {
			if l.served[in] == nil || in.drained {
				l.served[in] = &ledgerLine[scrape.Served]{}
				for _, g := range in.guards {
					l.calls[g] = &ledgerLine[scrape.Counts]{}
				}
			}
			l.served[in].add(in.served)
			for _, g := range in.guards {
				l.calls[g].add(g.counts)
			}
			in.newSecond()
		}
	}
}

// modelWatcher is a resiltop that is open between two times.
type modelWatcher struct {
	from, to, interval int
	analyzer           diagnose.Analyzer
	// readFor is the seconds for which each instance has been read without a break.
	readFor  map[*modelInstance]int
	lastRead map[*modelInstance]time.Time
	reports  []*diagnose.Report
}

func (w *modelWatcher) look(l *modelLedger) {
	second := int(l.m.now)
	if second < w.from || second > w.to || (second-w.from)%w.interval != 0 {
		return
	}
	if w.readFor == nil {
		w.readFor, w.lastRead = map[*modelInstance]int{}, map[*modelInstance]time.Time{}
	}
	now, window := modelTime(l.m.now), max(5, 2*w.interval)
	snapshot := &scrape.Snapshot{At: now, Window: time.Duration(window) * time.Second}
	for _, s := range l.m.services {
		if s.unseen {
			continue
		}
		edges := make([]scrape.Edge, len(s.links))
		for _, in := range s.instances {
			down := in.dead || in.drained
			status := scrape.SourceStatus{Source: in.name, Up: !down, LastRead: w.lastRead[in]}
			read, known := w.readFor[in]
			if down {
				delete(w.readFor, in)
				status.Problem, status.DownSince = "connection refused", w.lastRead[in]
			} else if w.lastRead[in], status.LastRead = now, now; known {
				read += w.interval
			}
			if snapshot.Sources = append(snapshot.Sources, status); status.LastRead.IsZero() {
				continue
			}
			step, span := min(read, w.interval), min(read, window)
			if down {
				step = 0
			} else {
				w.readFor[in] = read
			}
			served := l.served[in]
			snapshot.Servers = append(snapshot.Servers, scrape.Server{
				Caller: s.name, Source: in.name, At: status.LastRead, Stale: down, InFlight: scrape.Known(in.inFlight),
				Step: served.last(step), Window: served.last(span), Total: served.total,
			})
			for i, g := range in.guards {
				one := g.instance(s.links[i], l.m.now)
				one.Source, one.At, one.Stale = in.name, status.LastRead, down
				one.Step, one.Window, one.Total = l.calls[g].last(step), l.calls[g].last(span), l.calls[g].total
				to := s.links[i].to.name
				edges[i] = scrape.Edge{Caller: s.name, Dependency: to, Target: to, Instances: append(edges[i].Instances, one)}
			}
		}
		snapshot.Edges = append(snapshot.Edges, slices.DeleteFunc(edges, func(e scrape.Edge) bool { return e.Caller == "" })...)
	}
	w.reports = append(w.reports, w.analyzer.Observe(snapshot))
}

// instance gives the guard's gauges.
func (g *modelGuard) instance(link *modelLink, now float64) scrape.Instance {
	in := scrape.Instance{Policy: link.policy, InFlight: scrape.Known(float64(len(g.began))), OldestCall: scrape.Known(0)}
	if len(g.began) > 0 {
		in.OldestCall = scrape.Known(now - g.began[0])
	}
	for _, o := range g.last {
		count(&in.RecentErrors[o], 1)
	}
	if size := link.policy.Bulkhead.Size; size > 0 {
		in.Bulkhead = &scrape.Bulkhead{Size: scrape.Known(float64(size)), InUse: in.InFlight}
	}
	switch {
	case link.policy.Breaker.OpenFor == 0:
	case g.openTil == 0:
		in.Breaker = &scrape.Breaker{State: scrape.Closed}
	default:
		in.Breaker = &scrape.Breaker{State: scrape.Opened, NotClosedSeconds: scrape.Known(now - g.opened)}
	}
	return in
}
