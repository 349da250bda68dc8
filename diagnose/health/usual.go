package health

import "github.com/resiltop/resiltop/scrape"

const (
	// Usual figures need usualCalls, and a detector that has run for usualSeconds
	// or has seen trouble begin. A shorter look would only repeat the present.
	usualCalls, usualSeconds = 20, 10
)

// Usual is how calls went while they were watched and well. Only these figures
// are shown as usual. The counters since a process started are no part of them,
// as they may hold idle hours, past incidents and the start of this one.
type Usual struct {
	Rate, FailedShare, Mean, P50, P99 scrape.Value
	// P99Rough means that the P99 was read from a wide bucket.
	P99Rough bool
}

// watchedCalls is the part of a baseline that was seen as it happened.
type watchedCalls struct {
	stretch
	// fitted is the number of attempts and calls that figures was made from.
	fitted  float64
	figures Usual
}

func (w *watchedCalls) learn(s *stretch) {
	if w.add(s.Counts, s.times); w.Seconds > memorySeconds && w.Ended > memoryCalls {
		w.halve()
		w.fitted = 0
	}
	if calls := max(w.Tried, w.Ended); calls >= usualCalls && calls > 1.1*w.fitted {
		w.fitted = calls
		w.fit()
	}
}

func (w *watchedCalls) fit() {
	w.figures = Usual{FailedShare: scrape.Known(min(w.Failed, w.Tried) / w.Tried)}
	if w.Ended < usualCalls || w.times.total() == 0 {
		return
	}
	w.figures.Mean = scrape.Known(w.typicalTime())
	if !w.times.ofMeans() {
		h := scrape.Histogram{Count: scrape.Known(w.Ended), Sum: scrape.Known(w.Spent), Bounds: w.times.bounds, Buckets: w.times.counts}
		w.figures.P50, _ = h.Estimate(0.5)
		w.figures.P99, w.figures.P99Rough = h.Estimate(0.99)
	}
}

func (d *Detector) usual(v *Verdict) Usual {
	b := &d.baseline
	sawOnset := v.Unhealthy() && !v.FromStart
	if b.watched.Seconds < Patience || !sawOnset && v.at.Sub(d.first).Seconds() < usualSeconds {
		return Usual{}
	}
	u := b.watched.figures
	if b.recent.Offered > 0 {
		u.Rate = scrape.Known(b.recent.Rate())
	}
	return u
}
