package breaker

import "time"

// timeSlices is how many steps a time window moves in.
const timeSlices = 20

type sample struct{ failed, slow bool }

type tally struct{ total, failed, slow int }

func (t *tally) count(s sample, n int) {
	t.total += n
	if s.failed {
		t.failed += n
	}
	if s.slow {
		t.slow += n
	}
}

// window tallies the latest attempts: a number of them, or those of a time.
type window struct {
	tally

	ring []sample
	next int

	span   time.Duration
	slices [timeSlices]tally
	newest int64 // the number of the slice that was last added to
}

// resize keeps the latest samples of a count window. A time window whose span
// changes starts empty.
func (w *window) resize(size int, span time.Duration) {
	if size == len(w.ring) && span == w.span {
		return
	}
	old := *w
	*w = window{ring: make([]sample, size), span: span}
	if span > 0 || old.span > 0 {
		return
	}
	for age := min(old.total, size); age > 0; age-- {
		w.add(old.ring[(old.next-age+len(old.ring))%len(old.ring)], 0)
	}
}

func (w *window) clear() { *w = window{ring: w.ring, span: w.span} }

func (w *window) add(s sample, now time.Duration) {
	if w.span == 0 && s == (sample{}) && w.tally == (tally{total: len(w.ring)}) {
		return // one more success among nothing else
	}
	if w.span > 0 {
		w.slideTo(now)
		w.slices[w.newest%timeSlices].count(s, 1)
	} else {
		if w.total == len(w.ring) {
			w.count(w.ring[w.next], -1)
		}
		w.ring[w.next] = s
		if w.next++; w.next == len(w.ring) {
			w.next = 0
		}
	}
	w.count(s, 1)
}

func (w *window) slideTo(now time.Duration) {
	current := int64(now / max(w.span/timeSlices, 1))
	for n := max(w.newest, current-timeSlices) + 1; n <= current; n++ {
		old := &w.slices[n%timeSlices]
		w.total, w.failed, w.slow = w.total-old.total, w.failed-old.failed, w.slow-old.slow
		*old = tally{}
	}
	w.newest = max(w.newest, current)
}
