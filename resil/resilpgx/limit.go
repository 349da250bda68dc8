package resilpgx

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/resiltop/resiltop/resil"
)

const (
	// shrinkEvery is how soon idle connections are closed after the bulkhead has shrunk.
	shrinkEvery = 250 * time.Millisecond
	// lookEvery paces a wait for a connection that is on its way back or out.
	// pgxpool has no hook that says when it has got there.
	lookEvery = 200 * time.Microsecond
)

// limit keeps the open connections within the bulkhead's size, as MaxConns cannot be changed.
type limit struct {
	guard    *resil.Guard
	turns    chan struct{} // of MaxConns, which holds while the guard has no bulkhead
	pool     *pgxpool.Pool
	open     atomic.Int32 // from the start of a dial until the server has let go
	evicting atomic.Bool
}

func (l *limit) size() int32 { return int32(cmp.Or(l.guard.Policy().Bulkhead.Size, cap(l.turns))) }

// takeTurn stands in for the bulkhead that a guard lacks, so that to wait for our
// own pool is not taken for waiting for the server.
func (l *limit) takeTurn(ctx context.Context) (giveBack func(), _ error) {
	p := l.guard.Policy()
	if p.Bulkhead.Size > 0 {
		return func() {}, nil
	}
	timeout := time.NewTimer(p.Timeout)
	defer timeout.Stop()
	select {
	case l.turns <- struct{}{}:
		return func() { <-l.turns }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-timeout.C:
		return nil, &resil.Error{Dependency: l.guard.Name(), Reason: resil.ErrFull, Phase: resil.PhaseAcquire}
	}
}

// awaitConnection returns when there is an idle connection or room for a new one.
// A slot is freed a moment before its connection is back.
func (l *limit) awaitConnection(ctx context.Context) {
	for l.open.Load() >= l.size() && l.pool.Stat().IdleConns() == 0 && pause(ctx) {
	}
}

// reserve counts a connection that is about to be dialled. pgxpool may dial when
// one is just coming back; that one then has to make way.
func (l *limit) reserve(ctx context.Context) bool {
	for {
		open := l.open.Load()
		if open < l.size() && l.open.CompareAndSwap(open, open+1) {
			return true
		}
		if l.evictOver(l.size() - 1); !pause(ctx) {
			return false
		}
	}
}

func pause(ctx context.Context) (goOn bool) {
	time.Sleep(lookEvery)
	return ctx.Err() == nil
}

// evictOver closes idle connections until no more than that many are open.
func (l *limit) evictOver(most int32) {
	if l.open.Load() <= most || !l.evicting.CompareAndSwap(false, true) {
		return
	}
	defer l.evicting.Store(false)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	idle := l.pool.AcquireAllIdle(ctx)
	surplus := min(max(int(l.open.Load()-most), 0), len(idle))
	for _, c := range idle[surplus:] {
		c.Release()
	}
	for _, c := range idle[:surplus] {
		_ = c.Conn().Close(ctx)
		stateOf(c.Conn()).gone()
		c.Release()
	}
}

// follow runs for as long as a connection is open.
func (l *limit) follow(conn *pgx.Conn, c *connection) {
	cleanedUp := conn.PgConn().CleanupDone()
	go func() {
		tick := time.NewTicker(shrinkEvery)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				l.evictOver(l.size())
				continue
			case <-cleanedUp:
			case <-c.abandoned:
			}
			c.gone()
			c.release() // One that was hijacked is never released.
			return
		}
	}()
}
