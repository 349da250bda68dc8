package tui

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// Replay plays a recording in the dashboard, with pause, seek and speed. It
// calls open again for each seek backward, and closes what it opens.
func Replay(ctx context.Context, open func() (scrape.Feed, error), t Terminal) error {
	d, err := newReplayDriver(ctx, open)
	if err != nil {
		return err
	}
	defer d.close()

	s := newSession(ctx, t)
	p := &player{playback: d.playback, keys: make(chan tea.KeyPressMsg, 64)}
	s.model.player = p
	s.start(func(ctx context.Context) error {
		last := lastTime(ctx, open)
		s.program.Send(update(func() { p.end = last }))
		return nil
	})
	s.start(func(ctx context.Context) error {
		return d.play(ctx, p.keys, func(now moment, state playback) {
			s.program.Send(update(func() {
				p.playback = state
				s.model.receive(now)
			}))
		})
	})
	err = s.run()
	return cmp.Or(err, d.damage)
}

// playback is where a recording is, and how it moves.
type playback struct {
	start, position                 time.Time
	speed                           float64
	paused, seeking, ended, damaged bool
}

// player is the screen's side of a replay.
type player struct {
	playback
	end  time.Time // zero until the recording has been read through
	keys chan tea.KeyPressMsg
}

// press hands the player's keys to the driver, and reports whether k was one.
func (p *player) press(k tea.KeyPressMsg) bool {
	if !key.Matches(k, playerKeys...) && !key.Matches(k, keyPause) {
		return false
	}
	select {
	case p.keys <- k:
	default: // a held key has run ahead, and the screen must not wait
	}
	return true
}

func (p *player) draw(width int) line {
	state := badge.text(" playing ")
	switch {
	case p.seeking:
		state = warningBanner.text(" seeking ")
	case p.ended && p.damaged:
		state = criticalBanner.text(" damaged ")
	case p.ended:
		state = warningBanner.text("  ended  ")
	case p.paused:
		state = warningBanner.text(" paused  ")
	}
	played, length, share := p.position.Sub(p.start), "?", 0.0
	if p.end.After(p.start) {
		length, share = clock(p.end.Sub(p.start)), min(played.Seconds()/p.end.Sub(p.start).Seconds(), 1)
	}
	left := join(state, strong.text(" "+show.Number(p.speed)+"× "), plain.text(clock(played)+" / "+length+" "))
	var date line
	if width >= 70 {
		date = muted.text(p.position.Local().Format(" 2006-01-02 MST "))
	}
	room := width - left.width() - date.width()
	done := int(share * float64(room))
	return join(left, accent.repeat("━", done), faint.repeat("─", room-done), date)
}

func clock(d time.Duration) string {
	s := int(d.Round(time.Second).Seconds())
	if s >= 3600 {
		return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
	}
	return fmt.Sprintf("%d:%02d", s/60, s%60)
}
