// Package wire is what the engine and the senders share: a request as it goes
// out, and what became of it.
package wire

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// Sender keeps one connection to an origin, and connects when it has to. It
// writes a call's request at most once.
//
// No method blocks or calls Done. Whoever has a request writes it, and whoever
// reads an answer finishes it, so no request waits for a goroutine to wake.
type Sender interface {
	// Streams is how many calls it can carry at once.
	Streams() int
	// Send takes a call, which it may hold back until Flush.
	Send(*Call)
	Flush()
	// Close is for when it has no call left.
	Close()
}

// Call is one request, lent to a sender until that calls Done.
type Call struct {
	Request  *Request
	Deadline time.Duration

	Outcome Outcome
	Answer  Answer
	// Body, if set, takes an HTTP/2 answer's body in place of Answer.
	Body io.Writer
	// Done is called once, by the deadline, with none of the sender's locks held.
	Done func()
}

// Request has its placeholders filled in.
type Request struct {
	Method string
	Path   []byte // with the query
	Header []Field
	Body   []byte

	Framing Framing
	// Closes ends the connection after the answer.
	Closes bool
	Keep   Keep
	// Fixed promises that this Request never changes, so that a sender may
	// encode it once.
	Fixed bool
}

// Field is one header line.
type Field struct {
	Name  string
	Value []byte
}

// Framing is how a request says where its body ends.
type Framing int

// The kinds of framing.
const (
	NoBody Framing = iota
	Sized
	Chunked
)

// Run is what the senders of one run share. Times count from Start.
type Run struct {
	Start time.Time
	// Alive ends when requests in flight are to be dropped.
	Alive context.Context
	// Workers holds every goroutine of a sender.
	Workers sync.WaitGroup
	// Sent counts the requests written, and Open the connections.
	Sent, Open atomic.Int64
}

// Now is the time into the run.
func (r *Run) Now() time.Duration { return time.Since(r.Start) }

// Timer fires at the earliest deadline that it was given. A later one leaves it
// alone, so it is set once for each timeout and not for each request. Its
// owner's lock guards it.
type Timer struct {
	run   *Run
	timer *time.Timer
	at    time.Duration // 0 while it is not set
}

// NewTimer returns a timer that is not set. The function must call Clear.
func (r *Run) NewTimer(fire func()) Timer {
	t := Timer{run: r, timer: time.AfterFunc(time.Hour, fire)}
	t.Clear()
	return t
}

// Watch has the timer fire by the deadline.
func (t *Timer) Watch(deadline time.Duration) {
	if t.at == 0 || deadline < t.at {
		t.at = deadline
		t.timer.Reset(deadline - t.run.Now())
	}
}

// Clear forgets all deadlines.
func (t *Timer) Clear() {
	t.at = 0
	t.timer.Stop()
}
