// Package watched tells whether work may have stopped early because its context ended.
package watched

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// Context notes whether anybody could have learnt of its end. Work that could
// not has been done in full, however late it is.
type Context struct {
	context.Context
	watched, callRanOut atomic.Bool
}

type key struct{}

// Deadline counts as watching, as a socket may be given it.
func (c *Context) Deadline() (time.Time, bool) {
	c.watched.Store(true)
	return c.Context.Deadline()
}

// Done is also how a derived context follows this one.
func (c *Context) Done() <-chan struct{} {
	c.watched.Store(true)
	return c.Context.Done()
}

// Err tells of the end only if it has come.
func (c *Context) Err() error {
	err := c.Context.Err()
	if err != nil {
		c.watched.Store(true)
	}
	return err
}

// Value lets NoteCallRanOut find the context.
func (c *Context) Value(k any) any {
	if k == (key{}) {
		return c
	}
	return c.Context.Value(k)
}

func (c *Context) String() string { return fmt.Sprint(c.Context) }

// Watched reports whether anybody could have learnt of the context's end.
func (c *Context) Watched() bool { return c.watched.Load() }

// Expired reads the clock: a socket with the same deadline may be quicker than the context's timer.
func (c *Context) Expired() bool {
	deadline, limited := c.Context.Deadline()
	return limited && !time.Now().Before(deadline)
}

// CallRanOut reports whether a guarded call has told the work that it ran out of time.
func (c *Context) CallRanOut() bool { return c.callRanOut.Load() }

// NoteCallRanOut records that for every Context around ctx.
func NoteCallRanOut(ctx context.Context) {
	for c, ok := ctx.Value(key{}).(*Context); ok; c, ok = c.Context.Value(key{}).(*Context) {
		c.callRanOut.Store(true)
	}
}
