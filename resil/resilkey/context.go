package resilkey

import (
	"context"
	"sync/atomic"
	"time"
)

// A handlerContext counts the handler's chances to learn of its end. A handler
// that had none has done all its work, however late it is.
type handlerContext struct {
	context.Context
	looks atomic.Int64
}

func (c *handlerContext) Done() <-chan struct{} {
	c.looks.Add(1)
	return c.Context.Done()
}

func (c *handlerContext) Err() error {
	err := c.Context.Err()
	if err != nil {
		c.looks.Add(1)
	}
	return err
}

func (c *handlerContext) Deadline() (time.Time, bool) {
	c.looks.Add(1)
	return c.Context.Deadline()
}

// ended reads the clock too: a socket with the same deadline may be quicker than the context's timer.
func (c *handlerContext) ended() bool {
	deadline, _ := c.Context.Deadline()
	return c.Context.Err() != nil || !time.Now().Before(deadline)
}

func (c *handlerContext) mayHaveStopped() bool { return c.looks.Load() > 0 && c.ended() }
