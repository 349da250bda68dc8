package load

import (
	"context"
	"time"
)

// failurePause keeps a closed loop from spinning on a port that refuses.
const failurePause = 10 * time.Millisecond

// runClosedLoop starts the clients, each of which sends as soon as it has its
// last answer.
func (e *engine) runClosedLoop(ctx context.Context, alarm *alarm) {
	for e.now() < 0 && ctx.Err() == nil {
		alarm.sleep(-e.now())
	}
	for range e.plan.Connections {
		e.workers.Go(func() { e.client(ctx) })
	}
}

func (e *engine) client(ctx context.Context) {
	conns := make([]conn, len(e.origins))
	for i := range conns {
		conns[i].engine, conns[i].origin = e, e.origins[i]
		defer conns[i].close()
	}
	end := e.setup.Warmup + e.setup.Duration()
	count := e.plan.Shard.share(e.plan.Count)
	var j job
	o := outcome{ended: e.now()}
	for {
		e.mu.Lock()
		if j.request != nil {
			e.record(&j, &o)
		}
		done := o.ended >= end || ctx.Err() != nil || e.plan.Count > 0 && e.measured >= count
		unwritten := j.request != nil && o.written == 0
		if done || unwritten {
			j = job{}
		} else {
			j = e.schedule(o.ended, o.ended)
		}
		e.mu.Unlock()
		switch {
		case done:
			return
		case unwritten:
			time.Sleep(failurePause)
			o.ended = e.now()
		default:
			c := &conns[j.request.origin]
			if o = c.send(&j); len(conns) > 1 {
				c.rest()
			}
		}
	}
}
