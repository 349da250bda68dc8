package load

import (
	"time"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// Status is an HTTP status code or a gRPC one. The first prints as its number,
// and the second as its name.
type Status = wire.Status

// ParseStatus reads "404", or a gRPC code such as NOT_FOUND or NotFound.
func ParseStatus(text string) (Status, error) { return wire.ParseStatus(text) }

// Failure is why a request that was tried got no answer.
type Failure = wire.Failure

// The kinds of failure.
const (
	Timeout       = wire.Timeout
	Reset         = wire.Reset // the connection closed before the answer ended
	Refused       = wire.Refused
	Unreachable   = wire.Unreachable
	TLS           = wire.TLS
	Protocol      = wire.Protocol      // the answer broke the protocol's rules
	RefusedStream = wire.RefusedStream // an HTTP/2 server said that it did not process the request
	StreamReset   = wire.StreamReset   // an HTTP/2 server gave up on the request

	BadMessage Failure = "bad_message" // with its values, a gRPC message did not fit its type
	Unfinished Failure = "unfinished"  // the run was cut short first
)

// Obstacle is why a request was never sent.
type Obstacle = wire.Obstacle

// The obstacles. All but the first are on the generator's side.
const (
	ConnectTimeout  = wire.ConnectTimeout
	ConnectionLimit = wire.ConnectionLimit
	FileLimit       = wire.FileLimit
	PortLimit       = wire.PortLimit
	GeneratorLate   = wire.GeneratorLate

	FlowLimit   Obstacle = "flow_limit"
	LateStart   Obstacle = "late_start"
	Interrupted Obstacle = "interrupted"
)

// outcome is how a job ended.
type outcome struct {
	wire.Outcome
	// failed is the check that the answer failed.
	failed *failedRule
	// expected means that the request asked for this status.
	expected bool
}

func (o *outcome) wasCutOff() bool { return o.Obstacle == Interrupted || o.Failure == Unfinished }

func (o *outcome) isFailure() bool {
	return o.Status == 0 || o.failed != nil || o.Status.Failed() && !o.expected
}

func notSent(why Obstacle, now time.Duration) *outcome {
	return &outcome{Outcome: wire.Outcome{Obstacle: why, Ended: now}}
}

func (o *outcome) hitOwnLimit() bool { return o.Obstacle == FileLimit || o.Obstacle == PortLimit }
