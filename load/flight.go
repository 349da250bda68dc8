package load

import (
	"context"
	"runtime"
	"time"

	"github.com/resiltop/resiltop/load/internal/grpc"
	"github.com/resiltop/resiltop/load/internal/wire"
)

// largeBatch is how many requests one goroutine sends before another shares the work.
const largeBatch = 64

// flight is a job in flight on a connection. Flights are reused, and so are their buffers.
type flight struct {
	wire.Call
	job     job
	outcome outcome
	link    *link
	scratch scratch
	grpc    grpc.Reader
	next    *flight // in a batch, or among the spare ones
}

// batch is the flights that got a connection while the engine's lock was held.
// Whoever lets go of the lock sends them.
type batch struct {
	first, last *flight
	length      int
}

func (b *batch) add(f *flight) {
	if f.next = nil; b.length == 0 {
		b.first = f
	} else {
		b.last.next = f
	}
	b.last = f
	b.length++
}

// launch gives a job one of a link's streams. The caller holds the lock.
func (e *engine) launch(j *job, l *link) {
	f := e.spare
	if f == nil {
		f = &flight{}
		f.Done = func() { e.finish(f) }
	}
	e.spare = f.next
	f.job, f.link, f.Deadline = *j, l, j.due+e.plan.Timeout
	if e.batch.length == largeBatch && runtime.GOMAXPROCS(0) > 1 {
		e.sendAside(e.batch)
		e.batch = batch{}
	}
	e.batch.add(f)
}

func (e *engine) sendAside(b batch) { e.Workers.Go(func() { e.send(b, e.Now()) }) }

// unlock also does what has come up while the lock was held.
func (e *engine) unlock(now time.Duration) {
	e.startDue(now)
	b := e.batch
	e.batch = batch{}
	e.mu.Unlock()
	e.send(b, now)
}

func (e *engine) send(b batch, now time.Duration) {
	var room [8]wire.Sender
	unflushed := room[:0]
	for next := b.first; next != nil; {
		// Once it is sent, the flight may end and be used again at any moment.
		f := next
		next = f.next
		if f != b.first {
			now = e.Now()
		}
		if f.job.taken == 0 {
			f.job.released, f.job.taken = now, now
		}
		if !f.render(now) {
			e.Workers.Go(f.Done)
			continue
		}
		sender := f.link.sender
		sender.Send(&f.Call)
		if len(unflushed) == len(room) {
			flush(unflushed)
			unflushed = room[:0]
		}
		if len(unflushed) == 0 || unflushed[len(unflushed)-1] != sender {
			unflushed = append(unflushed, sender)
		}
	}
	flush(unflushed)
}

func flush(senders []wire.Sender) {
	for _, s := range senders {
		s.Flush()
	}
}

// render makes the call ready to send, or else gives it its outcome.
func (f *flight) render(now time.Duration) bool {
	if now >= f.Deadline {
		f.Outcome = wire.Outcome{Obstacle: GeneratorLate, Ended: now}
		return false
	}
	if s := f.job.session; s != nil {
		// The login may have been renewed while the job waited.
		f.job.session = s.account.session.Load()
	}
	f.Answer.Room = f.job.request.bodyRoom
	f.Request = f.job.request.render(&f.job, &f.scratch)
	f.Body = nil
	return f.job.request.rpc == nil || f.encodeMessage(now)
}

func (f *flight) encodeMessage(now time.Duration) bool {
	if r, s := f.job.request, &f.scratch; r.body.uses() != 0 {
		var err error
		if s.message, err = r.rpc.method.Encode(s.message[:0], s.body); err != nil {
			f.Outcome = wire.Outcome{Failure: BadMessage, Detail: err, Ended: now}
			return false
		}
		s.request.Body = s.message
	}
	f.grpc.Begin(&f.Call)
	return true
}

// conclude works out the outcome of a call that is done.
func (f *flight) conclude(alive context.Context) {
	if call := f.job.request.rpc; call != nil && f.Outcome.Written > 0 {
		f.grpc.End(call.method)
	}
	f.outcome = outcome{Outcome: f.Outcome}
	switch r := f.job.request; {
	case f.Outcome.Status == 0 && alive.Err() != nil:
		f.outcome.Outcome = wire.Outcome{Failure: Unfinished, Written: f.Outcome.Written, Ended: f.Outcome.Ended}
	case f.Outcome.Status != 0 && r.inspect != nil:
		r.inspect(&f.job, &f.outcome, &f.Answer, &f.scratch.wanted)
	}
	f.Answer.Reset()
}

func (e *engine) finish(f *flight) {
	f.conclude(e.Alive)
	now := e.Now()
	e.mu.Lock()
	l := f.link
	l.pool.finish(l, &f.job, &f.outcome, now)
	f.job, f.next, e.spare = job{}, e.spare, f
	e.unlock(now)
}

// exchange sends one call on a connection of its own, and waits for it.
func (o *origin) exchange(ctx context.Context, call *wire.Call) {
	run, done := &wire.Run{Start: time.Now(), Alive: ctx}, make(chan struct{})
	defer run.Workers.Wait()
	sender := o.newSender(run)
	defer sender.Close()
	call.Done = func() { close(done) }
	sender.Send(call)
	sender.Flush()
	<-done
}
