package resil

// CallOption says something about one call that a guard cannot know.
type CallOption struct {
	declared  declaration
	partition string
}

type declaration uint8

const (
	declaredIdempotent declaration = 1 << iota
	declaredKeyed
	declaredOnce
	declaredStream
	declaredRepeated
	declaredExclusive
	declaredSession
	declaredLeg // of a fork or a broadcast, which picks the verdict of the call
)

// Idempotent declares that the function may run more than once, also at the
// same time. The call can then be retried and hedged.
func Idempotent() CallOption { return CallOption{declared: declaredIdempotent} }

// Keyed declares a write that is safe to repeat, such as one with an
// idempotency key. The call can be retried, but is never hedged.
func Keyed() CallOption { return CallOption{declared: declaredKeyed} }

// Once rules out retries and hedges, whatever the other options say.
func Once() CallOption { return CallOption{declared: declaredOnce} }

// Repeated declares a call that repeats one that has already failed, such as a
// queued message. To fail again is no new evidence, so that does not count
// against the dependency. A success counts as usual.
func Repeated() CallOption { return CallOption{declared: declaredRepeated} }

// Stream declares a call that lasts. Timeout and Deadline limit only its
// opening; after that it ends when nothing moves for Transport.Idle.
func Stream() CallOption { return CallOption{declared: declaredStream} }

// Exclusive declares a call that needs a connection to itself, from a pool that
// the bulkhead sizes. It runs on the caller's goroutine, and is never hedged. It
// joins a call around it only while no other such call is using that slot.
func Exclusive() CallOption { return CallOption{declared: declaredExclusive} }

// Partition names the part of the traffic, such as a tenant, that the call
// belongs to. One partition holds at most Bulkhead.PartitionShare of the slots.
func Partition(key string) CallOption { return CallOption{partition: key} }

func mergeOptions(options []CallOption) (all CallOption) {
	for _, o := range options {
		all.declared |= o.declared
		if o.partition != "" {
			all.partition = o.partition
		}
	}
	return all
}

func (o CallOption) has(d declaration) bool { return o.declared&d != 0 }

func (o CallOption) mayRetry() bool {
	return o.has(declaredIdempotent|declaredKeyed) && !o.has(declaredOnce)
}
func (o CallOption) mayHedge() bool { return o.declared == declaredIdempotent }
