package resilgrpc

import (
	"sync"

	"google.golang.org/grpc"
)

// finishers are a stream's grpc.OnFinish callbacks. gRPC would run them for each
// attempt to open it, and never for a call that the guard refuses.
type finishers []func(error)

// takeFinishers returns the other options too.
func takeFinishers(opts []grpc.CallOption) (taken finishers, rest []grpc.CallOption) {
	for _, opt := range opts {
		if finish, ok := opt.(grpc.OnFinishCallOption); ok {
			taken = append(taken, finish.OnFinish)
		} else {
			rest = append(rest, opt)
		}
	}
	return taken, rest
}

func (all finishers) run(err error) {
	for _, finish := range all {
		finish(err)
	}
}

// ending holds the end of one attempt until it is known to be the caller's stream.
type ending struct {
	mu    sync.Mutex
	ended bool
	err   error
	tell  finishers
}

func (e *ending) end(err error) {
	e.mu.Lock()
	tell := e.tell
	e.ended, e.err, e.tell = true, err, nil
	e.mu.Unlock()
	tell.run(err)
}

func (e *ending) passTo(tell finishers) {
	e.mu.Lock()
	ended, err := e.ended, e.err
	if !ended {
		e.tell = tell
	}
	e.mu.Unlock()
	if ended {
		tell.run(err)
	}
}
