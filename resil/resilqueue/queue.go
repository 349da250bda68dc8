// Package resilqueue is a fallback for writes: what a dependency cannot take
// now goes to a file, and is delivered later, at least once.
package resilqueue

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// ErrFull is in the error of [Queue.Send] when the queue is at one of its limits.
var ErrFull = errors.New("the queue is full")

// A Message is one write.
type Message struct {
	// Key is the same on every delivery. Pass it on as an idempotency key, as a
	// message can arrive twice. Send makes one up if it is empty.
	Key  string
	Body []byte
	// Queued is set by the queue. It is zero on the first try.
	Queued time.Time
}

// Config holds the settings of a queue. Path is required.
type Config struct {
	// Path names the file, which one queue at a time may open.
	Path string
	// MaxMessages counts those set aside too. The default is 100,000.
	MaxMessages int
	// MaxBytes limits the messages as stored, which is a third more than their
	// bodies. The default is 256 MiB.
	MaxBytes int64
}

// Queue sends writes through a guard, and keeps those that fail.
type Queue struct {
	config   Config
	registry *resil.Registry
	target
	file    *file
	metrics *metrics

	wake      chan struct{}
	stop      context.CancelFunc
	deliverer sync.WaitGroup
	reviewing sync.Mutex
	moving    sync.Mutex // see move

	mu      sync.Mutex
	backlog backlog
	pace    pace
}

// A target is where a queue's messages go.
type target struct {
	guard    *resil.Guard
	cluster  *resil.Cluster // or nil
	deliver  func(ctx context.Context, member string, m Message) error
	firstTry resil.CallOption
}

// route picks a member, if there is a cluster. It runs inside a call of the guard.
func (t target) route(ctx context.Context, send func(ctx context.Context, member string) error) error {
	if t.cluster == nil {
		return send(ctx, "")
	}
	_, err := resil.Failfast(ctx, t.cluster, func(ctx context.Context, member string) (struct{}, error) {
		return struct{}{}, send(ctx, member)
	})
	return err
}

// Open opens or creates a queue, adds its metrics to the registry, and starts
// delivering what the file holds. Deliver runs as a call of the guard. It
// marks a message that the dependency will never take with [resil.Ignore].
func Open(reg *resil.Registry, g *resil.Guard, config Config, deliver func(context.Context, Message) error) (*Queue, error) {
	return open(reg, config, target{
		guard: g, firstTry: resil.Keyed(),
		deliver: func(ctx context.Context, _ string, m Message) error { return deliver(ctx, m) },
	})
}

// Failback is [Open] for a cluster. Each message is tried on one member; if
// that fails it is queued, and later tried on the members in turn.
func Failback(reg *resil.Registry, c *resil.Cluster, config Config, deliver func(ctx context.Context, member string, m Message) error) (*Queue, error) {
	return open(reg, config, target{guard: c.Guard(), cluster: c, deliver: deliver, firstTry: resil.Once()})
}

func open(reg *resil.Registry, config Config, to target) (*Queue, error) {
	if config.Path == "" || config.MaxMessages < 0 || config.MaxBytes < 0 {
		return nil, fmt.Errorf("opening the queue for %s: give it a Path, and limits that are not negative", to.guard.Name())
	}
	config.MaxMessages = cmp.Or(config.MaxMessages, 100_000)
	config.MaxBytes = cmp.Or(config.MaxBytes, 256<<20)
	q := &Queue{config: config, registry: reg, target: to, wake: make(chan struct{}, 1)}
	if err := q.load(); err != nil {
		return nil, fmt.Errorf("opening the queue for %s at %s: %w", to.guard.Name(), config.Path, err)
	}
	// The backlog must not take slots from the requests that users wait for.
	ctx, stop := context.WithCancel(resil.WithPriority(context.Background(), resil.PriorityLow))
	q.stop = stop
	q.deliverer.Go(func() { q.deliverBacklog(ctx) })
	return q, nil
}

func (q *Queue) load() error {
	file, waiting, aside, err := openFile(q.config.Path)
	if err != nil {
		return err
	}
	q.file = file
	for _, e := range waiting {
		q.backlog.count(e)
		q.backlog.lineUp(e)
	}
	for _, e := range aside {
		q.backlog.count(e)
		q.backlog.setAside(e)
	}
	q.metrics = newMetrics(q.registry.Caller(), q)
	if err := q.registry.Include(q.metrics); err != nil {
		return errors.Join(fmt.Errorf("%w; a guard can have one queue", err), file.close())
	}
	return nil
}

func (q *Queue) log() *slog.Logger {
	return q.registry.Log().With("dependency", q.guard.Name(), "path", q.config.Path)
}

// Send delivers a message now, or else queues it. When it returns nil, the
// message has been delivered or is on disk. A refusal marked with
// [resil.Ignore] and the caller's cancellation are returned, not queued.
func (q *Queue) Send(ctx context.Context, m Message) (queued bool, err error) {
	if m.Key == "" {
		m.Key = rand.Text()
	}
	// A try may outlast Send, and may change the body that it is given.
	m.Body, m.Queued = bytes.Clone(m.Body), time.Time{}
	try := func(ctx context.Context, member string) error {
		return q.deliver(ctx, member, Message{Key: m.Key, Body: bytes.Clone(m.Body)})
	}
	queued, err = resil.DoOr(ctx, q.guard,
		func(ctx context.Context) (bool, error) { return false, q.route(ctx, try) },
		func(_ context.Context, cause error) (bool, error) {
			err := q.put(m, retryAfter(cause))
			return err == nil, err
		}, q.firstTry)
	if !queued && err == nil {
		q.noteSuccess()
	}
	return queued, err
}

func (q *Queue) noteSuccess() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.pace.succeeded(time.Now()) {
		q.wakeUp()
	}
}

// put stores a message whose first try failed, and asked for the given wait.
func (q *Queue) put(m Message, asked time.Duration) (err error) {
	m.Queued = time.Now()
	data := encode(m)
	e := &entry{size: int64(len(data)), queued: m.Queued}
	q.mu.Lock()
	q.pace.hold(m.Queued, asked)
	err = q.reserve(e)
	q.mu.Unlock()
	if err != nil {
		q.metrics.count(eventRefused)
		return err
	}
	e.id, err = q.file.add(data)
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		q.backlog.uncount(e)
		q.metrics.count(eventRefused)
		return fmt.Errorf("writing to the queue at %s: %w", q.config.Path, err)
	}
	q.metrics.count(eventQueued)
	if asked > 0 {
		q.backlog.rest(e, m.Queued.Add(asked))
	} else {
		q.backlog.lineUp(e)
	}
	q.wakeUp()
	return nil
}

// reserve makes room for a message. The lock must be held.
func (q *Queue) reserve(e *entry) error {
	b := &q.backlog
	if b.messages >= q.config.MaxMessages || b.bytes+e.size > q.config.MaxBytes {
		return fmt.Errorf("%w: %s holds %d of %d messages (%d set aside) and %d of %d bytes, and this one takes %d",
			ErrFull, q.config.Path, b.messages, q.config.MaxMessages, len(b.aside), b.bytes, q.config.MaxBytes, e.size)
	}
	b.count(e)
	return nil
}

// move changes a message's state on disk and then in memory, unless another move
// came first: a delivery that overran may end at any time.
func (q *Queue) move(e *entry, applies func(*entry) bool, onDisk func(id uint64) error, inMemory func()) error {
	q.moving.Lock()
	defer q.moving.Unlock()
	q.mu.Lock()
	current := applies(e)
	q.mu.Unlock()
	if !current {
		return nil
	}
	if err := onDisk(e.id); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	inMemory()
	return nil
}

// Close stops delivering, and closes the file. What is left in it is delivered
// when it is next opened. A delivery that ignores its context gets a second.
func (q *Queue) Close() error {
	q.stop()
	q.deliverer.Wait()
	if err := q.file.close(); err != nil {
		return fmt.Errorf("closing the queue at %s: %w", q.config.Path, err)
	}
	return nil
}
