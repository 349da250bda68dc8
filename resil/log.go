package resil

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/resiltop/resiltop/resil/internal/breaker"
)

// A guard logs this many changes at once, and then one in each interval.
const (
	stateLogBurst    = 10
	stateLogInterval = 5 * time.Second
)

// stateChange is a change of the guard's breaker, or of one member's.
type stateChange struct {
	breaker.Change
	member string
}

// guardLog writes a guard's changes of state, and panics, at a bounded rate. The latest change is never
// lost, so the log does not end on a state that has passed.
type guardLog struct {
	logger func() *slog.Logger
	panics rate.Sometimes

	mu      sync.Mutex
	limiter *rate.Limiter
	held    stateChange
	holding int // changes that held stands for
}

func (l *guardLog) changed(c stateChange) {
	l.mu.Lock()
	if l.limiter == nil {
		l.limiter = rate.NewLimiter(rate.Every(stateLogInterval), stateLogBurst)
	}
	var wait time.Duration
	if l.holding == 0 {
		wait = l.limiter.Reserve().Delay()
	}
	l.held = c
	l.holding++
	first := l.holding == 1
	l.mu.Unlock()
	switch {
	case wait > 0:
		time.AfterFunc(wait, l.write)
	case first:
		l.write()
	}
}

func (l *guardLog) write() {
	l.mu.Lock()
	c, skipped := l.held, l.holding-1
	l.holding = 0
	l.mu.Unlock()
	attrs := []slog.Attr{slog.String("from", string(breakerStates[c.From])), slog.String("to", string(breakerStates[c.To]))}
	if c.member != "" {
		attrs = append(attrs, slog.String("member", c.member))
	}
	if skipped > 0 {
		attrs = append(attrs, slog.Int("changes_not_logged", skipped))
	}
	level := slog.LevelInfo
	if c.To == breaker.Open || c.To == breaker.ForcedOpen {
		level = slog.LevelWarn
	}
	l.logger().LogAttrs(context.Background(), level, "resil: a breaker changed state", attrs...)
}

// panicked takes what recover returned.
func (l *guardLog) panicked(where string, value any) {
	if value != nil {
		l.panics.Do(func() { l.logger().Error("resil: panic in "+where, "panic", value, "stack", string(debug.Stack())) })
	}
}
