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
	sources   []*polled
	due       time.Time
	ended     bool

	life    context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup
	// arrived is signalled when a read ends, or the set of sources changes.
	arrived chan struct{}
	mu      sync.Mutex // guards the progress of every source
}

// polled is one source being polled.
type polled struct {
	source
	fetcher *fetcher // nil for a saved page
	progress
}

type progress struct {
	busy, slow bool
	readings   []*measure.Reading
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

// answerWait is how long a frame waits for its reads.
func (p *poller) answerWait() time.Duration { return min(p.cfg.Interval/4, time.Second) }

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

	giveUp := time.NewTimer(p.answerWait())
	defer giveUp.Stop()
	started := map[*polled]bool{}
	for p.startReads(started) {
		select {
		case <-p.arrived:
		case <-giveUp.C:
			return p.collect(), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return p.collect(), nil
}

// startReads starts what has not been started for this frame, and reports
// whether anything is worth waiting for.
func (p *poller) startReads(started map[*polled]bool) (wait bool) {
	sources, changed, resolved := p.discovery.current()
	if changed {
		p.setSources(sources)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.sources {
		if w.fetcher != nil && !w.busy && !started[w] {
			w.busy = true
			p.readers.Go(func() { p.read(w) })
		}
		started[w] = true
		wait = wait || w.busy && !w.slow
	}
	return wait || !resolved
}

func (p *poller) read(w *polled) {
	began := time.Now()
	r := w.fetcher.read(p.life)
	p.mu.Lock()
	defer p.mu.Unlock()
	w.busy, w.slow = false, time.Since(began) > p.answerWait()
	w.deliver(r)
	p.signal()
}

func (w *polled) deliver(r *measure.Reading) {
	if w.up && r.Problem != "" {
		w.downSince = r.At
	}
	w.readings, w.read, w.up = append(w.readings, r), true, r.Problem == ""
	if !w.up {
		return
	}
	if w.firstGood.IsZero() {
		w.firstGood = r.At
	}
	w.rates.observe(r)
}

// setSources follows a change in the set of sources.
func (p *poller) setSources(sources []listed) {
	old := make(map[string]*polled, len(p.sources))
	for _, w := range p.sources {
		old[w.name] = w
	}
	p.sources = nil
	for _, s := range sources {
		w := old[s.name]
		if w != nil && w.same(s) {
			delete(old, s.name)
		} else {
			w = p.newPolled(s)
		}
		p.sources = append(p.sources, w)
	}
	for _, w := range old {
		if w.fetcher != nil {
			w.fetcher.client.CloseIdleConnections()
		}
	}
}

func (w *polled) same(s listed) bool {
	if s.problem != "" || s.pending {
		return false
	}
	return w.file != "" || w.fetcher != nil && w.caller == s.caller && w.url.String() == s.url.String()
}

func (p *poller) newPolled(s listed) *polled {
	w := &polled{source: s.source}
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
	f := &frame{At: wallClock(), Sources: make([]sourceReadings, len(p.sources))}
	for i, w := range p.sources {
		f.Sources[i] = sourceReadings{w.name, w.readings}
		w.readings, w.slow = nil, w.slow || w.busy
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
	for _, w := range p.sources {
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
	p.setSources(nil)
	return nil
}
