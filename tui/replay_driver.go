package tui

import (
	"context"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/scrape"
)

const (
	slowest, fastest = 0.25, 64
	// longestGap shortens a hole in a recording, such as a laptop's sleep.
	longestGap = 10 * time.Second
	// seekRedraw is how often a long seek shows how far it has got.
	seekRedraw = 200 * time.Millisecond
)

// replayDriver moves a cursor as the keys say. It runs off the screen's goroutine.
type replayDriver struct {
	replayCursor
	playback
	// wanted is the time to be at. The cursor shows the last snapshot up to it.
	wanted  time.Time
	toAlert bool
}

func newReplayDriver(ctx context.Context, open func() (scrape.Feed, error)) (*replayDriver, error) {
	d := &replayDriver{replayCursor: replayCursor{open: open, budget: keptRows}, playback: playback{speed: 1}}
	if err := d.rewind(ctx, time.Time{}); err != nil {
		d.close()
		return nil, err
	}
	d.start, d.position, d.wanted = d.at(), d.at(), d.at()
	return d, nil
}

func (d *replayDriver) play(ctx context.Context, keys <-chan tea.KeyPressMsg, publish func(moment, playback)) error {
	settled := d.now()
	for ctx.Err() == nil {
		if err := d.seek(ctx, keys); err != nil {
			return err
		}
		_, more := d.nextAt()
		d.position, d.seeking, d.ended = d.at(), d.behind(), !more
		d.damaged = d.damage != nil
		if !d.seeking {
			settled = d.now()
		}
		publish(settled, d.playback)
		if !d.seeking {
			d.wait(ctx, keys)
		}
	}
	return nil
}

func (d *replayDriver) behind() bool {
	next, more := d.nextAt()
	return more && (d.toAlert || !next.After(d.wanted))
}

// seek moves toward the wanted time, for at most seekRedraw.
func (d *replayDriver) seek(ctx context.Context, keys <-chan tea.KeyPressMsg) error {
	for began := time.Now(); time.Since(began) < seekRedraw; {
		for len(keys) > 0 {
			d.press(<-keys)
		}
		switch {
		case d.wanted.Before(d.at()):
			if err := d.rewind(ctx, d.wanted); err != nil {
				return err
			}
		case d.behind():
			d.advance(ctx)
		default:
			if _, more := d.nextAt(); !more {
				d.wanted, d.toAlert = d.at(), false
			}
			return nil
		}
	}
	return nil
}

func (d *replayDriver) advance(ctx context.Context) {
	if d.step(ctx); !d.toAlert {
		return
	}
	d.wanted = d.at()
	if d.raisedAlert() {
		d.toAlert, d.paused = false, true
	}
}

// wait returns when the next snapshot is due, or a key has been pressed.
func (d *replayDriver) wait(ctx context.Context, keys <-chan tea.KeyPressMsg) {
	var due <-chan time.Time
	next, more := d.nextAt()
	if more && !d.paused {
		due = time.After(time.Duration(float64(min(next.Sub(d.wanted), longestGap)) / d.speed))
	}
	select {
	case <-ctx.Done():
	case k := <-keys:
		d.press(k)
	case <-due:
		d.wanted = next
	}
}

func (d *replayDriver) press(k tea.KeyPressMsg) {
	d.toAlert = key.Matches(k, keyNextAlert)
	switch {
	case key.Matches(k, keyPause):
		d.paused = !d.paused
	case key.Matches(k, keyFaster):
		d.speed = min(d.speed*2, fastest)
	case key.Matches(k, keySlower):
		d.speed = max(d.speed/2, slowest)
	case key.Matches(k, keyRewind):
		d.skip(-10 * time.Second)
	case key.Matches(k, keyForward):
		d.skip(10 * time.Second)
	case key.Matches(k, keyRewindFar):
		d.skip(-5 * time.Minute)
	case key.Matches(k, keyForwardFar):
		d.skip(5 * time.Minute)
	}
}

func (d *replayDriver) skip(by time.Duration) {
	if d.wanted = d.wanted.Add(by); d.wanted.Before(d.start) {
		d.wanted = d.start
	}
}
