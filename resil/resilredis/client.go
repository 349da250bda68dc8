package resilredis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resiltop/resiltop/resil"
)

// mostConnections is go-redis's own limit, which cannot be changed later. The
// bulkhead is the one that holds.
const mostConnections = 10_000

// NewClient is [redis.NewClient] with a guard: each command, pipeline or
// transaction is a call. The guard's bulkhead is the connection pool, also when
// it is changed, and its Timeout holds. A blocking command gets the time that it
// asks to block for on top of that.
//
// NewClient sets the options that would work against the guard. It has the client
// obey deadlines, and turns off its retries: to have a command retried, run it
// inside [resil.Do] with the same guard, and declare it safe.
func NewClient(g *resil.Guard, options *redis.Options) (*redis.Client, error) {
	if options.ReadTimeout == -2 || options.WriteTimeout == -2 {
		return nil, fmt.Errorf("guarding the Redis client of %s: a ReadTimeout or WriteTimeout of -2 makes it ignore every deadline; leave them unset", g.Name())
	}
	if options.PoolSize > 0 && g.Policy().Bulkhead.Size == 0 {
		return nil, fmt.Errorf("guarding the Redis client of %s: the guard's bulkhead takes the place of PoolSize, and it has none; set Bulkhead.Size", g.Name())
	}
	o := *options
	o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1
	o.PoolSize, o.PipelinePoolSize, o.PoolFIFO = mostConnections, -1, false
	o.MinIdleConns, o.MaxIdleConns, o.MaxActiveConns = 0, 0, 0
	if o.ReadTimeout == 0 {
		o.ReadTimeout = -1 // Its default would cut a longer Timeout short.
	}
	g.Classify(classify)
	client := redis.NewClient(&o)
	client.AddHook(&hook{guard: g, shrinker: shrinker{client: client}})
	return client, nil
}

type hook struct {
	guard    *resil.Guard
	shrinker shrinker
}

// guardedKey marks the context of a call, in which go-redis sets up a new connection with commands of its own.
type guardedKey struct{ *hook }

func (h *hook) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := next(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return dismissable(conn), nil
	}
}

func (h *hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if ctx.Value(guardedKey{h}) != nil {
			return next(ctx, cmd)
		}
		_, err := h.call(ctx, blocksFor(cmd), func(ctx context.Context) (err, meaning error) {
			err = next(ctx, cmd)
			return err, gravest(err)
		})
		return err
	}
}

func (h *hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if ctx.Value(guardedKey{h}) != nil {
			return next(ctx, cmds)
		}
		var block time.Duration
		for _, cmd := range cmds {
			block = min(block+blocksFor(cmd), forever)
		}
		ran, err := h.call(ctx, block, func(ctx context.Context) (err, meaning error) {
			err = next(ctx, cmds)
			return err, gravest(err, cmds...)
		})
		if !ran {
			for _, cmd := range cmds {
				cmd.SetErr(err)
			}
		}
		return err
	}
}

// exchange returns go-redis's own error, and the one that the guard is to judge.
type exchange func(context.Context) (err, meaning error)

// call returns go-redis's error unchanged, as programs compare it with redis.Nil,
// unless the guard refused the call or cut it short.
func (h *hook) call(ctx context.Context, block time.Duration, send exchange) (ran bool, err error) {
	attempt := func(ctx context.Context) (meaning error) {
		ran = true
		ctx = context.WithValue(ctx, guardedKey{h}, true)
		if err, meaning = send(ctx); meaning == nil {
			h.shrinker.shrinkTo(ctx, h.guard.Policy().Bulkhead.Size)
		}
		return meaning
	}
	var verdict error
	if block > 0 {
		verdict = h.blocking(ctx, block, attempt)
	} else {
		_, verdict = resil.Do(ctx, h.guard, func(ctx context.Context) (struct{}, error) { return struct{}{}, attempt(ctx) }, resil.Exclusive())
	}
	if !ran || err != nil && errors.Is(verdict, resil.ErrTimeout) {
		err = verdict
	}
	return ran, err
}

// blocking runs a command that waits because it was asked to, which is no slowness.
func (h *hook) blocking(ctx context.Context, block time.Duration, attempt func(context.Context) error) error {
	session, err := resil.Begin(ctx, h.guard, func() {})
	if err != nil {
		return err
	}
	defer session.End()
	limited, cancel := context.WithTimeout(ctx, min(block+h.guard.Policy().Timeout, forever))
	defer cancel()
	err = attempt(limited)
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		err = &resil.Error{Dependency: h.guard.Name(), Reason: resil.ErrTimeout, Phase: resil.PhaseAttempt, Err: err}
	}
	return session.Step(ctx).End(err)
}

// shrinker closes the connections that a smaller bulkhead, or Watch, has left over.
type shrinker struct {
	client *redis.Client
	size   atomic.Int32 // that the pool was last brought within
	at     atomic.Int64 // when, in Unix seconds
}

func (s *shrinker) shrinkTo(ctx context.Context, size int) {
	now := time.Now().Unix()
	if size == int(s.size.Load()) && now == s.at.Load() {
		return
	}
	stats := s.client.PoolStats()
	for ; size > 0 && int(stats.TotalConns) > size; stats = s.client.PoolStats() {
		if stats.IdleConns == 0 || !errors.Is(s.client.Do(ctx, "ping", dismissal).Err(), errDismissed) {
			return // A later call goes on.
		}
	}
	s.size.Store(int32(size))
	s.at.Store(now)
}
