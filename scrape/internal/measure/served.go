package measure

// Served is what one instance was asked in a stretch of time. A count that the
// source does not export is unknown. The zero Served is an empty stretch.
type Served struct {
	Seconds      float64 `json:",omitzero"`
	Requests     Value   `json:",omitzero"` // all that arrived
	Errors       Value   `json:",omitzero"` // answered with a server error
	ClientErrors Value   `json:",omitzero"` // answered with a 4xx or the like
	Expired      Value   `json:",omitzero"` // refused because their deadline had passed
	RateLimited  Value   `json:",omitzero"`
	Overloaded   Value   `json:",omitzero"` // of Errors, those that a limit on concurrency refused
	Abandoned    Value   `json:",omitzero"` // still running after their caller had gone
	// AbandonedSeconds is the time spent on them after that.
	AbandonedSeconds Value `json:",omitzero"`
	// Duration holds the times of the requests that ended.
	Duration Histogram `json:",omitzero"`
}

// Plain lists the plain counts, so that arithmetic on them is written once.
func (s *Served) Plain() []*Value {
	return []*Value{&s.Requests, &s.Errors, &s.ClientErrors, &s.Expired, &s.RateLimited, &s.Overloaded, &s.Abandoned, &s.AbandonedSeconds}
}

// Then returns the counts of this stretch and the next one together.
func (s Served) Then(next Served) Served {
	s.Seconds += next.Seconds
	more := next.Plain()
	for i, v := range s.Plain() {
		*v = v.Plus(*more[i])
	}
	s.Duration = s.Duration.Plus(next.Duration)
	return s
}

// Rate turns one of the counts into a rate per second.
func (s *Served) Rate(count Value) Value { return count.Over(Known(s.Seconds)) }

// AsServed gives calls as the one who answered them counts them.
func (c *Counts) AsServed() Served {
	return Served{
		Seconds: c.Seconds, Requests: c.Arrivals, Errors: c.Ended(Failure, Timeout, RejectedOpen, RejectedFull),
		ClientErrors: c.Calls[Ignored], RateLimited: c.Calls[RejectedRate], Duration: c.SlotTime,
	}
}

// Beside adds the counts of other requests over the same time.
func (s Served) Beside(other Served) Served {
	sum := s.Then(other)
	sum.Seconds = max(s.Seconds, other.Seconds)
	return sum
}
