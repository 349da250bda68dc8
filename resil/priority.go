package resil

import (
	"context"
	"time"
)

// Priority decides which calls a bulkhead sheds first. It travels with the
// context, and through the adapters to the services further down.
type Priority int8

// The priorities. The zero value is PriorityNormal.
const (
	PriorityLow Priority = iota - 1
	PriorityNormal
	PriorityHigh
)

func (p Priority) String() string {
	switch {
	case p < PriorityNormal:
		return "low"
	case p > PriorityNormal:
		return "high"
	}
	return "normal"
}

// ParsePriority reads what String wrote. Any other text is PriorityNormal.
func ParsePriority(text string) Priority {
	for _, p := range [...]Priority{PriorityLow, PriorityHigh} {
		if text == p.String() {
			return p
		}
	}
	return PriorityNormal
}

type priorityKey struct{}

// WithPriority sets the priority of the calls made with the context.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, min(max(p, PriorityLow), PriorityHigh))
}

// PriorityOf returns the context's priority.
func PriorityOf(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}

// priorityMemory is how long a priority counts as calling after its last call.
const priorityMemory = 10 * time.Second

// priorities holds, for each, until when it counts as calling.
type priorities [PriorityHigh - PriorityLow + 1]time.Duration

func (all *priorities) note(p Priority, now time.Duration) { all[p-PriorityLow] = now + priorityMemory }

// calling counts those from least to most that are calling.
func (all *priorities) calling(least, most Priority, now time.Duration) (n int) {
	for p := least; p <= most; p++ {
		if now < all[p-PriorityLow] {
			n++
		}
	}
	return n
}
