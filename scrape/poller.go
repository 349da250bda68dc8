package scrape

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// poller reads sources side by side. Each frame starts a read of every source
// that is idle and waits a little for the answers, so that it is fresh. A
// source that misses that wait is not waited for again until it is prompt.
type poller struct {
	cfg       Config
	discovery *discovery
	watches   []*watch
	due       time.Time
	ended     bool

	life    context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup
	// arrived has a value when a watch has changed.
	arrived chan struct{}
	mu      sync.Mutex // guards the watches' progress
}

// watch is one source being polled.
type watch struct {
	source
	fetcher *fetcher // nil for a saved page
	progress
}

type progress struct {
	busy, slow bool
	news       []*measure.Reading
	firstGood  time.Time
	rates      rateWait
	read, up   bool
	downSince  time.Time
}

func newPoller(cfg Config) (frameSource, error) {
	if _, err := newClient(source{}, cfg); err != nil {
		return nil, err
	}
	p := &poller{cfg: cfg, arrived: make(chan struct{}, 1)}
	var err error
	if p.discovery, err = newDiscovery(cfg); err != nil {
		return nil, err
	}
	p.life, p.cancel = context.WithCancel(context.Background())
	p.readers.Go(func() { p.discovery.run(p.life, p.signal) })
	return p, nil
}

func (p *poller) patience() time.Duration { return min(p.cfg.Interval/4, time.Second) }

func (p *poller) signal() {
	select {
	case p.arrived <- struct{}{}:
	default:
	}
}

func (p *poller) next(ctx context.Context) (*frame, error) {
	if p.ended {
		return nil, io.EOF
	}
	if err := sleepUntil(ctx, p.due); err != nil {
		return nil, err
	}
	// After a pause, start afresh instead of catching up in a burst.
	if time.Since(p.due) > p.cfg.Interval/2 {
		p.due = time.Now()
	}
	p.due = p.due.Add(p.cfg.Interval)

	patience := time.NewTimer(p.patience())
	defer patience.Stop()
	started := map[*watch]bool{}
	for p.startReads(started) {
		select {
		case <-p.arrived:
		case <-patience.C:
			return p.collect(), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return p.collect(), nil
}

// startReads starts what has not been started for this frame, and reports
// whether anything is worth waiting for.
func (p *poller) startReads(started map[*watch]bool) (wait bool) {
	sources, changed, settled := p.discovery.current()
	if changed {
		p.rewatch(sources)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.watches {
		if w.fetcher != nil && !w.busy && !started[w] {
			w.busy = true
			p.readers.Go(func() { p.read(w) })
		}
		started[w] = true
		wait = wait || w.busy && !w.slow
	}
	return wait || !settled
}

func (p *poller) read(w *watch) {
	began := time.Now()
	r := w.fetcher.read(p.life)
	p.mu.Lock()
	defer p.mu.Unlock()
	w.busy, w.slow = false, time.Since(began) > p.patience()
	w.deliver(r)
	p.signal()
}

func (w *watch) deliver(r *measure.Reading) {
	if w.up && r.Problem != "" {
		w.downSince = r.At
	}
	w.news, w.read, w.up = append(w.news, r), true, r.Problem == ""
	if !w.up {
		return
	}
	if w.firstGood.IsZero() {
		w.firstGood = r.At
	}
	w.rates.observe(r)
}

// rewatch follows a change in the set of sources.
func (p *poller) rewatch(sources []listed) {
	old := make(map[string]*watch, len(p.watches))
	for _, w := range p.watches {
		old[w.name] = w
	}
	p.watches = nil
	for _, s := range sources {
		w := old[s.name]
		if w != nil && w.same(s) {
			delete(old, s.name)
		} else {
			w = p.newWatch(s)
		}
		p.watches = append(p.watches, w)
	}
	for _, w := range old {
		if w.fetcher != nil {
			w.fetcher.client.CloseIdleConnections()
		}
	}
}

func (w *watch) same(s listed) bool {
	if s.problem != "" || s.pending {
		return false
	}
	return w.file != "" || w.fetcher != nil && w.caller == s.caller && w.url.String() == s.url.String()
}

func (p *poller) newWatch(s listed) *watch {
	w := &watch{source: s.source}
	switch {
	case s.pending:
	case s.problem != "":
		w.deliver(failure(s.problem))
	case s.url == nil:
		w.deliver(readSaved(s.source))
	default:
		f, err := newFetcher(s.source, p.cfg)
		if err != nil {
			w.deliver(failure(s.name + ": " + err.Error()))
			break
		}
		w.fetcher = f
	}
	return w
}

func (p *poller) collect() *frame {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := &frame{At: wallClock(), Sources: make([]sourceNews, len(p.watches))}
	for i, w := range p.watches {
		f.Sources[i] = sourceNews{w.name, w.news}
		w.news, w.slow = nil, w.slow || w.busy
	}
	p.ended = p.cfg.Once && p.windowCovered()
	return f
}

// restartGrace is how long a feed that ends by itself goes on for a source
// that has just gone down, to tell a death from a restart.
const restartGrace = 3 * time.Second

// windowCovered reports whether waiting longer would add nothing: the quickest
// source has been watched for a window, and the slowest has a rate or a problem.
func (p *poller) windowCovered() bool {
	var live bool
	var longest time.Duration
	for _, w := range p.watches {
		if !w.read {
			return false
		}
		if w.fetcher == nil || w.firstGood.IsZero() {
			continue
		}
		if w.up && w.rates.waiting(p.cfg.Window, time.Since(w.firstGood)) {
			return false
		}
		if !w.up && time.Since(w.downSince) < restartGrace && time.Since(w.firstGood) < p.cfg.Window+2*restartGrace {
			return false
		}
		live = true
		longest = max(longest, time.Since(w.firstGood))
	}
	return !live || longest >= p.cfg.Window-p.cfg.Interval/2
}

func (p *poller) close() error {
	p.cancel()
	p.readers.Wait()
	p.rewatch(nil)
	return nil
}
