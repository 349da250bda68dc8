package scrape

import (
	"slices"
	"time"
)

// A window keeps about this many pieces, however short its steps are.
const windowPieces = 10

// window holds the steps of the last stretch of time.
type window[T additive[T]] struct {
	pieces []piece[T]
}

// additive is something counted over time.
type additive[T any] interface {
	Then(next T) T
}

type piece[T any] struct {
	from, to time.Time
	counts   T
}

// add puts a step at the end, and forgets what lies mostly before the window.
func (w *window[T]) add(from, to time.Time, step T, length time.Duration) {
	if n := len(w.pieces); n > 0 && to.Sub(w.pieces[n-1].from) <= length/windowPieces {
		last := &w.pieces[n-1]
		last.to, last.counts = to, last.counts.Then(step)
	} else {
		w.pieces = append(w.pieces, piece[T]{from, to, step})
	}
	w.forget(to, length, 1)
}

// forget drops old pieces, but for the newest few.
func (w *window[T]) forget(now time.Time, length time.Duration, keep int) {
	for len(w.pieces) > keep {
		first := w.pieces[0]
		if middle := first.from.Add(first.to.Sub(first.from) / 2); now.Sub(middle) <= length {
			return
		}
		w.pieces = slices.Delete(w.pieces, 0, 1)
	}
}

func (w *window[T]) sum() T {
	var sum T
	for i := range w.pieces {
		sum = sum.Then(w.pieces[i].counts)
	}
	return sum
}
