package adaptive

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A world is callers that share a dependency, through three spans of time: before,
// during and after a change.
type world struct {
	seed             uint64
	callers, ceiling int
	timeout          time.Duration
	shape            shape
	burst            int // calls that arrive together

	usual, during conditions
}

type conditions struct {
	workers int
	rate    float64 // of all callers together
	slower  float64 // times the shape's latency
	heavy   float64 // the share of calls that take 5 times as long
}

const (
	before   = 30 * time.Second
	during   = 2 * time.Minute
	recovery = 10 * time.Second
	after    = 10 * time.Second
)

// dependency serves calls in the order of their arrival, and does not notice that a caller has left.
type dependency struct {
	mu            sync.Mutex
	workers, busy int
	waiting       []job
}

type job struct {
	takes time.Duration
	done  chan struct{}
}

func (d *dependency) serve(ctx context.Context, takes time.Duration) error {
	j := job{takes, make(chan struct{})}
	d.change(func() { d.waiting = append(d.waiting, j) })
	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *dependency) change(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for f(); d.busy < d.workers && len(d.waiting) > 0; d.waiting = d.waiting[1:] {
		j := d.waiting[0]
		d.busy++
		time.AfterFunc(j.takes, func() {
			close(j.done)
			d.change(func() { d.busy-- })
		})
	}
}

// A record is what became of one call.
type record struct {
	caller          int
	at, takes, took time.Duration
	sent, answered  bool
}

// run gives every kind of pool the same calls at the same moments.
func (w world) run(t *testing.T, pool func(world) caller) (records []record) {
	synctest.Test(t, func(*testing.T) {
		random := rand.New(rand.NewPCG(w.seed, 2))
		time.Sleep(time.Duration(random.Float64() * float64(time.Minute))) // to any moment of the wall clock
		callers := make([]caller, w.callers)
		for i := range callers {
			callers[i] = pool(w)
		}
		for at := time.Duration(0); at < before+during+recovery+after; {
			now := w.usual
			if at >= before && at < before+during {
				now = w.during
			}
			who := random.IntN(w.callers)
			for range w.burst {
				takes := w.shape.draw(random) * now.slower
				if random.Float64() < now.heavy {
					takes *= 5
				}
				records = append(records, record{caller: who, at: at, takes: seconds(takes)})
			}
			at += seconds(random.ExpFloat64() * float64(w.burst) / now.rate)
		}
		w.play(records, callers)
	})
	return records
}

func (w world) play(records []record, callers []caller) {
	began, d := time.Now(), &dependency{workers: w.usual.workers}
	time.AfterFunc(before, func() { d.change(func() { d.workers = w.during.workers }) })
	time.AfterFunc(before+during, func() { d.change(func() { d.workers = w.usual.workers }) })
	var calls sync.WaitGroup
	for i := range records {
		r := &records[i]
		time.Sleep(r.at - time.Since(began))
		calls.Go(func() {
			err := callers[r.caller](func(ctx context.Context) error {
				r.sent = true
				return d.serve(ctx, r.takes)
			})
			r.took, r.answered = time.Since(began)-r.at, err == nil
		})
	}
	calls.Wait()
	time.Sleep(time.Hour) // for the work that nobody waits for
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// figures sum up a run.
type figures struct {
	useful    float64 // answers during the change, over what the dependency could give
	median    float64 // of their latency, in seconds
	fairness  float64 // Jain's index of the callers' answers: 1 if they are equal
	refused   float64 // of all calls
	recovered float64 // the share of calls that succeed after the recovery, of those that can
}

func (w world) figures(records []record) (f figures) {
	var latencies []float64
	var later float64
	shares := make([]float64, w.callers)
	for _, r := range records {
		if end := r.at + r.took; r.answered && end >= before && end < before+during {
			latencies = append(latencies, r.took.Seconds())
			shares[r.caller]++
		}
		if !r.sent {
			f.refused += 1 / float64(len(records))
		}
		if r.at >= before+during+recovery && r.takes < w.timeout {
			if later++; r.answered {
				f.recovered++
			}
		}
	}
	f.recovered /= later
	answers := float64(len(latencies))
	f.useful = answers / during.Seconds() / min(w.capacity(), w.during.rate)
	if slices.Sort(latencies); answers > 0 {
		f.median = latencies[len(latencies)/2]
	}
	var squares float64
	for _, share := range shares {
		squares += share * share
	}
	f.fairness = answers * answers / max(squares, 1) / float64(w.callers)
	return f
}

// capacity is what the dependency can serve a second during the change.
func (w world) capacity() float64 {
	return float64(w.during.workers) / (w.shape.mean * w.during.slower * (1 + 4*w.during.heavy))
}

// latencyBound is 5 times the median without a queue, or what Little's Law gives
// for one call from each caller.
func (w world) latencyBound() float64 {
	return max(5*w.shape.median*w.during.slower, float64(w.callers)/w.capacity())
}
