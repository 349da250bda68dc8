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
func (c *replayCursor) rewind(ctx context.Context, at time.Time) error {
	if len(c.kept) > 0 && !c.kept[0].report.At.After(at) {
		c.index = 0
		return nil
	}
	c.close()
	feed, err := c.open()
	if err != nil {
		return err
	}
	*c = replayCursor{open: c.open, budget: c.budget, feed: feed, analyzer: diagnose.NewAnalyzer(), index: -1}
	if c.readAhead(ctx); c.unread == nil {
		return cmp.Or(c.damage, errors.New("the recording holds no snapshot"))
	}
	c.step(ctx)
	return nil
}

func (c *replayCursor) step(ctx context.Context) {
	if c.index++; c.index < len(c.kept) {
		return
	}
	var last moment
	if len(c.kept) > 0 {
		last = c.kept[len(c.kept)-1]
	}
	next := last.then(c.analyzer.Observe(c.unread))
	c.kept, c.rows = append(c.kept, next), c.rows+rowCount(next)
	for c.rows > c.budget && len(c.kept) > 1 {
		c.rows -= rowCount(c.kept[0])
		c.kept[0] = moment{}
		c.kept, c.index = c.kept[1:], c.index-1
	}
	c.readAhead(ctx)
}

// rowCount is a moment's size in rows.
func rowCount(m moment) int {
	rows := 10 // for what every report has
	for i := range m.report.Dependencies {
		rows += len(m.report.Dependencies[i].PerInstance)
	}
	return rows
}

// readAhead treats damage as the end of the recording, so that what comes before it still plays.
func (c *replayCursor) readAhead(ctx context.Context) {
	next, err := c.feed.Next(ctx)
	if err != nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
		c.damage = err
	}
	c.unread = next
}

func (c *replayCursor) now() moment { return c.kept[c.index] }

func (c *replayCursor) at() time.Time { return c.now().report.At }

// nextAt is the time of the next snapshot, unless this is the last.
func (c *replayCursor) nextAt() (at time.Time, ok bool) {
	switch {
	case c.index+1 < len(c.kept):
		return c.kept[c.index+1].report.At, true
	case c.unread != nil:
		return c.unread.At, true
	}
	return at, false
}

// raisedAlert reports whether an alert began in the current snapshot.
func (c *replayCursor) raisedAlert() bool {
	events := c.now().report.Events
	for i := len(events) - 1; i >= 0 && !events[i].At.Before(c.at()); i-- {
		if events[i].Kind == diagnose.AlertEvent {
			return true
		}
	}
	return false
}

func (c *replayCursor) close() {
	if c.feed != nil {
		_ = c.feed.Close()
		c.feed = nil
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
