package tui

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// keptRows bounds the moments that a cursor keeps: over half an hour of a small
// system, and 14 snapshots of one with 2,000 rows.
const keptRows = 30_000

// replayCursor is a place in a recording. Alerts depend on all that came before, so a
// step back past the moments that it has kept starts again from the beginning.
// That keeps the alerts those of the live run, and the memory bounded.
type replayCursor struct {
	open     func() (scrape.Feed, error)
	feed     scrape.Feed
	analyzer *diagnose.Analyzer
	unread   *scrape.Snapshot // nil at the end
	// damage is why the recording could not be read to its end.
	damage error

	kept         []moment // oldest first
	index        int      // in kept
	rows, budget int
}

// rewind goes to a moment no later than at, or to the first.
func (t *replayCursor) rewind(ctx context.Context, at time.Time) error {
	if len(t.kept) > 0 && !t.kept[0].report.At.After(at) {
		t.index = 0
		return nil
	}
	t.close()
	feed, err := t.open()
	if err != nil {
		return err
	}
	*t = replayCursor{open: t.open, budget: t.budget, feed: feed, analyzer: diagnose.NewAnalyzer(), index: -1}
	if t.readAhead(ctx); t.unread == nil {
		return cmp.Or(t.damage, errors.New("the recording holds no snapshot"))
	}
	t.step(ctx)
	return nil
}

func (t *replayCursor) step(ctx context.Context) {
	if t.index++; t.index < len(t.kept) {
		return
	}
	var last moment
	if len(t.kept) > 0 {
		last = t.kept[len(t.kept)-1]
	}
	next := last.then(t.analyzer.Observe(t.unread))
	t.kept, t.rows = append(t.kept, next), t.rows+weight(next)
	for t.rows > t.budget && len(t.kept) > 1 {
		t.rows -= weight(t.kept[0])
		t.kept[0] = moment{}
		t.kept, t.index = t.kept[1:], t.index-1
	}
	t.readAhead(ctx)
}

// weight is a moment's size in rows.
func weight(m moment) int {
	rows := 10 // for what every report has
	for i := range m.report.Dependencies {
		rows += len(m.report.Dependencies[i].PerInstance)
	}
	return rows
}

// readAhead takes damage for the end, so that what comes before it still plays.
func (t *replayCursor) readAhead(ctx context.Context) {
	next, err := t.feed.Next(ctx)
	if err != nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
		t.damage = err
	}
	t.unread = next
}

func (t *replayCursor) now() moment { return t.kept[t.index] }

func (t *replayCursor) at() time.Time { return t.now().report.At }

// nextAt is the time of the next snapshot, unless this is the last.
func (t *replayCursor) nextAt() (at time.Time, ok bool) {
	switch {
	case t.index+1 < len(t.kept):
		return t.kept[t.index+1].report.At, true
	case t.unread != nil:
		return t.unread.At, true
	}
	return at, false
}

// raisedAlert reports whether an alert began in the current snapshot.
func (t *replayCursor) raisedAlert() bool {
	events := t.now().report.Events
	for i := len(events) - 1; i >= 0 && !events[i].At.Before(t.at()); i-- {
		if events[i].Kind == diagnose.AlertEvent {
			return true
		}
	}
	return false
}

func (t *replayCursor) close() {
	if t.feed != nil {
		_ = t.feed.Close()
		t.feed = nil
	}
}

// lastTime reads a recording through, for the time of its last snapshot. What
// is wrong with it is for the cursor to report when it gets there.
func lastTime(ctx context.Context, open func() (scrape.Feed, error)) (last time.Time) {
	feed, err := open()
	if err != nil {
		return last
	}
	defer feed.Close()
	for ctx.Err() == nil {
		snapshot, err := feed.Next(ctx)
		if err != nil {
			break
		}
		last = snapshot.At
	}
	return last
}
