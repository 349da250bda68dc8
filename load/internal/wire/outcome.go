package wire

import (
	"errors"
	"time"
)

// Failure is why a request that was tried got no answer.
type Failure string

// The kinds of failure. Package load says what each means.
const (
	Timeout       Failure = "timeout"
	Reset         Failure = "reset"
	Refused       Failure = "refused"
	Unreachable   Failure = "unreachable"
	TLS           Failure = "tls"
	Protocol      Failure = "protocol"
	RefusedStream Failure = "refused_stream"
	StreamReset   Failure = "stream_reset"
)

// ErrCancelled is the Detail of a StreamReset with the code CANCEL.
var ErrCancelled = errors.New("the server reset the stream with CANCEL")

// Obstacle is why a request was never sent.
type Obstacle string

// The obstacles that a sender can meet.
const (
	ConnectTimeout  Obstacle = "connect_timeout"
	ConnectionLimit Obstacle = "connection_limit"
	FileLimit       Obstacle = "file_limit"
	PortLimit       Obstacle = "port_limit"
	GeneratorLate   Obstacle = "generator_late"
	// NoStream hands a call back unwritten: the server allows fewer streams than
	// the sender was given calls. It never reaches a result.
	NoStream Obstacle = "no_stream"
)

// Outcome is how a call ended: with a status, a failure or an obstacle.
type Outcome struct {
	Status   Status
	Failure  Failure
	Obstacle Obstacle
	Detail   error // of a failure or a gRPC status, when it says more than the kind

	Written, Ended time.Duration // Written is 0 when nothing was
	Bytes          int64
}
