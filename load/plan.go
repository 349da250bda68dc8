// Package load sends HTTP/1.1, HTTP/2 and gRPC requests on a schedule that does
// not depend on the answers, and accounts for every one of them.
//
// Latency runs from the moment a request was due, so a stalled server shows
// in the percentiles. Nothing is retried and no redirect is followed: one
// scheduled request is at most one request on the wire.
package load

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"
)

// Defaults for the zero fields of a [Plan].
const (
	DefaultTimeout               = 5 * time.Second
	DefaultConnections           = 2000
	DefaultClosedLoopConnections = 64
	DefaultStreams               = 100 // 1 in a closed loop
	DefaultBurst                 = 20
)

// Forever is the duration of a stage that runs until it is cancelled.
const Forever = 100 * 365 * 24 * time.Hour

// Limits on a [Plan].
const (
	MaxRate        = 2_000_000        // for each shard
	MaxTimeout     = 30 * time.Minute // leaves room in a Histogram
	MaxConnections = 1_000_000
	MaxStreams     = 10_000
	MaxHeaders     = 200 // of one request
	maxShards      = 10_000
)

// Plan says what to send, and when. Only Requests and Stages are required.
type Plan struct {
	Requests []Request
	// InOrder sends the requests in turn, instead of drawing them by weight.
	InOrder bool
	// Data gives the values of {{data.COLUMN}}.
	Data *Data
	// Skip passes over this many sequence numbers and rows, so that a run does
	// not repeat those of the one before.
	Skip uint32
	// History, if set, carries what one run has learnt into the next.
	History *History
	// Login runs before the load.
	Login *Login
	// MaxFlows caps the flows in progress. One more is not sent.
	MaxFlows int

	Stages []Stage
	// Warmup comes before the stages, at the first one's opening rate. It shows
	// on the timeline and is left out of the totals.
	Warmup   time.Duration
	Arrivals Arrivals
	// Burst is the size of a burst, when Arrivals is Bursts.
	Burst int
	// Seed repeats the due times and the mix. Zero picks one.
	Seed uint64

	// ClosedLoop makes each connection send as soon as it has its last answer,
	// for as long as the stages last. Their rates are ignored.
	ClosedLoop bool
	// Count ends a closed loop after this many requests.
	Count int64

	// Connections caps the connections to each host.
	Connections int
	// HTTP is the version of requests that name none. The default is HTTP/1.1.
	HTTP Version
	// Streams caps the requests in flight on one HTTP/2 connection.
	Streams int
	// Descriptors is a binary FileDescriptorSet with the types of gRPC requests.
	// Without it, they come from the server's reflection service.
	Descriptors []byte
	// Timeout runs from the moment a request is due to the end of its answer.
	Timeout     time.Duration
	NoKeepAlive bool
	TLS         *tls.Config
	// Resolve gives the addresses of a "host:port" in lower case, in place of DNS.
	Resolve map[string][]netip.Addr

	Shard Shard
	// StartAt is when the schedule begins. Zero is now.
	StartAt time.Time

	// OnStart is called once the plan has been checked, before any request.
	// An error from it stops the run.
	OnStart func(Setup) error
	// OnInterval is called about once a second and at the end, on the goroutine
	// that called Run. It may keep the interval, but not change it.
	OnInterval func(*Interval)
	// OnRequest is called as each request comes due, and again as it ends. The
	// engine waits for it, so it must be quick.
	OnRequest func(Progress)
}

// Steady is the plan at one rate until it is cancelled, with no warm-up.
func (p Plan) Steady(rate float64) Plan {
	p.ClosedLoop, p.Count, p.Warmup, p.Stages = false, 0, 0, []Stage{Hold(rate, Forever)}
	return p
}

// Version is a version of HTTP.
type Version string

// The versions.
const (
	HTTP1 Version = "1.1"
	HTTP2 Version = "2"
)

func (v Version) validate() error {
	if v != "" && v != HTTP1 && v != HTTP2 {
		return fmt.Errorf("the HTTP version is %.20q; use 1.1 or 2", string(v))
	}
	return nil
}

// clients is how many requests a closed loop keeps in flight.
func (p *Plan) clients() int { return p.Connections * p.streams() }

func (p *Plan) streams() int {
	if p.ClosedLoop || p.NoKeepAlive {
		return max(p.Streams, 1)
	}
	return cmp.Or(p.Streams, DefaultStreams)
}

// Stage is a stretch in which the rate per second moves evenly from From to To.
type Stage struct {
	From     float64       `json:"from"`
	To       float64       `json:"to"`
	Duration time.Duration `json:"nanoseconds"`
}

// Hold is a stage at one rate.
func Hold(rate float64, d time.Duration) Stage { return Stage{From: rate, To: rate, Duration: d} }

// Arrivals is how requests are spread over a stage. Their number is exact
// under each.
type Arrivals string

// The kinds of arrival.
const (
	Poisson Arrivals = "poisson" // independent of each other; the default
	Even    Arrivals = "even"
	Bursts  Arrivals = "bursts" // Plan.Burst at once, at independent moments
)

// Shard is one of Count processes that share a plan's rate and data rows.
// Index counts from 0. The zero Shard is the whole plan.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// share is how many of the numbers 0 to total-1 fall to this shard.
func (s Shard) share(total int64) int64 {
	return (total + int64(s.Count-1-s.Index)) / int64(s.Count)
}

// nth is this shard's nth number.
func (s Shard) nth(n int64) int64 { return n*int64(s.Count) + int64(s.Index) }

func (p Plan) withDefaults() Plan {
	p.History = cmp.Or(p.History, &History{})
	p.Arrivals = cmp.Or(p.Arrivals, Poisson)
	p.Timeout = cmp.Or(p.Timeout, DefaultTimeout)
	p.MaxFlows = cmp.Or(p.MaxFlows, DefaultMaxFlows)
	p.Shard.Count = cmp.Or(p.Shard.Count, 1)
	p.Seed = cmp.Or(p.Seed, 1+rand.Uint64N(1e9))
	if p.Arrivals == Bursts {
		p.Burst = cmp.Or(p.Burst, DefaultBurst)
	}
	if p.ClosedLoop {
		p.Connections = cmp.Or(p.Connections, DefaultClosedLoopConnections)
	}
	p.Connections = cmp.Or(p.Connections, DefaultConnections)
	return p
}

func (p *Plan) validate() error {
	switch {
	case len(p.Requests) == 0:
		return errors.New("there is no request to send")
	case p.Arrivals != Poisson && p.Arrivals != Even && p.Arrivals != Bursts:
		return fmt.Errorf("arrivals is %q; use poisson, even or bursts", p.Arrivals)
	case p.Burst < 0 || p.Burst > MaxConnections:
		return fmt.Errorf("burst is %d; use 1 to %d", p.Burst, MaxConnections)
	case p.Burst > 0 && p.Arrivals != Bursts:
		return fmt.Errorf("burst is set, but arrivals is %s; set arrivals to bursts", p.Arrivals)
	case p.Connections < 0 || p.Connections > MaxConnections:
		return fmt.Errorf("connections is %d; use 1 to %d", p.Connections, MaxConnections)
	case p.Streams < 0 || p.Streams > MaxStreams:
		return fmt.Errorf("streams is %d; use 1 to %d", p.Streams, MaxStreams)
	case p.Streams > 1 && p.NoKeepAlive:
		return errors.New("without keep-alive a connection carries one request; leave streams out")
	case p.ClosedLoop && p.clients() > MaxConnections:
		return fmt.Errorf("connections times streams is %d; the limit for a closed loop is %d", p.clients(), MaxConnections)
	case p.MaxFlows < 0 || p.MaxFlows > MaxFlows:
		return fmt.Errorf("the most flows in progress is %d; use 1 to %d", p.MaxFlows, MaxFlows)
	case p.Timeout < 0 || p.Timeout > MaxTimeout:
		return fmt.Errorf("timeout is %s; use more than 0 and at most %s", p.Timeout, MaxTimeout)
	case p.Warmup < 0 || p.Warmup > Forever:
		return fmt.Errorf("warm-up is %s; use a duration such as 10s", p.Warmup)
	case p.Count < 0 || p.Count > 0 && !p.ClosedLoop:
		return fmt.Errorf("count is %d; it must be positive, and is only for a closed loop", p.Count)
	case p.Shard.Count > maxShards:
		return fmt.Errorf("there are %d shards; the limit is %d", p.Shard.Count, maxShards)
	case p.Shard.Index < 0 || p.Shard.Index >= p.Shard.Count:
		return fmt.Errorf("there is no shard %d of %d; shards count from 0", p.Shard.Index, p.Shard.Count)
	}
	return cmp.Or(p.HTTP.validate(), p.validateStages())
}

func (p *Plan) validateStages() error {
	if len(p.Stages) == 0 {
		return errors.New("there is no stage; give a rate and a duration")
	}
	var length time.Duration
	var requests int64
	for _, s := range p.Stages {
		if s.Duration <= 0 || s.Duration > Forever-length {
			return fmt.Errorf("a duration is %s; use one such as 30s", s.Duration)
		}
		for _, rate := range []float64{s.From, s.To} {
			if limit := MaxRate * float64(p.Shard.Count); !(rate >= 0 && rate <= limit) {
				return fmt.Errorf("a rate is %g; use 0 to %.0f a second, or more shards", rate, limit)
			}
		}
		length += s.Duration
		requests = max(requests, s.count())
	}
	if requests == 0 && !p.ClosedLoop {
		return errors.New("the rate and the duration come to no request at all; raise one of them")
	}
	return nil
}
