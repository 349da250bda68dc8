package resilredis_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilredis"
)

func guarded(t *testing.T, addr string, p resil.Policy) (*redis.Client, *guardtest.Rig) {
	rig := guardtest.New(t, p)
	client, err := resilredis.NewClient(rig.Guard, &redis.Options{Addr: addr, ClientName: "guarded"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client, rig
}

func TestAnswersNeverCountAgainstRedis(t *testing.T) {
	t.Parallel()
	admin, _ := startRedis(t)
	client, rig := guarded(t, admin.Options().Addr, resil.Policy{Timeout: time.Minute, Breaker: resil.Breaker{Window: 1}, Bulkhead: resil.Bulkhead{Size: 1}})
	ctx := t.Context()
	miss := func(ctx context.Context) (string, error) { return client.Get(ctx, "cold").Result() }
	_, direct := miss(ctx)
	_, around := resil.Do(ctx, rig.Guard, miss)
	if direct != redis.Nil || around != redis.Nil { //nolint:errorlint // Programs compare it so.
		t.Errorf("a miss gave %v, and inside Do %v", direct, around)
	}
	cmds, _ := client.TxPipelined(ctx, func(p redis.Pipeliner) error {
		p.Get(ctx, "cold")
		p.Set(ctx, "cold", "warm", 0)
		p.Incr(ctx, "cold")
		return nil
	})
	if cmds[1].Err() != nil || cmds[2].Err() == nil {
		t.Errorf("got %v", cmds)
	}
	rig.Expect(guardtest.Series{"arrivals_total": 3, "attempt_failures_total": 0})

	unguarded := guardtest.New(t, resil.Policy{Timeout: time.Minute})
	got, err := resil.DoOr(ctx, unguarded.Guard, func(ctx context.Context) (string, error) { return admin.Get(ctx, "none").Result() }, resil.Default("loaded"))
	if got != "loaded" {
		t.Errorf("a plain client's miss gave %q, %v", got, err)
	}
	unguarded.Expect(guardtest.Series{"attempt_failures_total": 0})
}

func TestTheTimeoutHoldsAndBlockingCommandsGetTheirTime(t *testing.T) {
	t.Parallel()
	admin, _ := startRedis(t)
	const timeout = 700 * time.Millisecond
	client, rig := guarded(t, admin.Options().Addr, resil.Policy{Timeout: timeout, Breaker: resil.Breaker{Consecutive: 3, SlowCall: timeout, Window: 3}})
	ctx := t.Context()
	for name, block := range map[string]func() error{
		"BLPOP": func() error { return client.BLPop(ctx, time.Second, "jobs").Err() },
		"XREAD": func() error {
			return client.XRead(ctx, &redis.XReadArgs{Streams: []string{"events", "$"}, Block: time.Second}).Err()
		},
		"a pipeline": func() error {
			_, err := client.Pipelined(ctx, func(p redis.Pipeliner) error { p.BRPop(ctx, time.Second, "jobs"); return nil })
			return err
		},
	} {
		if err := block(); !errors.Is(err, redis.Nil) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	hurried, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	if err := client.BLPop(hurried, 0, "jobs").Err(); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a wait for ever gave %v", err)
	}
	rig.Expect(guardtest.Series{"breaker_state{closed}": 1, "attempt_failures_total": 0})

	admin.ClientPause(ctx, 30*time.Second)
	for range 2 {
		if err := client.Get(ctx, "a").Err(); !errors.Is(err, resil.ErrTimeout) {
			t.Errorf("a paused server gave %v", err)
		}
	}
	cmds, _ := client.Pipelined(ctx, func(p redis.Pipeliner) error { p.Get(ctx, "a"); return nil })
	if err := cmds[0].Err(); !errors.Is(err, resil.ErrOpen) {
		t.Errorf("a refused pipeline's command has %v", err)
	}
}

func TestTheBulkheadIsRedissPool(t *testing.T) {
	t.Parallel()
	admin, _ := startRedis(t)
	sized := func(size int) resil.Policy {
		return resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: size, Queue: 100}}
	}
	client, rig := guarded(t, admin.Options().Addr, sized(1))
	for _, size := range []int{3, 30, 2} {
		if err := rig.SetPolicy(sized(size)); err != nil {
			t.Fatal(err)
		}
		var all sync.WaitGroup
		for range 2 * size {
			all.Go(func() {
				if err := client.Do(t.Context(), "blpop", "jobs", 0.5).Err(); !errors.Is(err, redis.Nil) {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if n := strings.Count(admin.ClientList(t.Context()).Val(), "name=guarded"); n > size || n <= size/2 {
			t.Errorf("the server has %d connections from a pool of %d", n, size)
		}
	}
}

func TestNoWriteIsMadeTwiceThroughARestart(t *testing.T) {
	t.Parallel()
	addr, dir := testprog.FreeAddress(t), t.TempDir()
	host, port, _ := net.SplitHostPort(addr)
	start := func() func() {
		return testprog.Serve(t, addr, "redis-server", "--bind", host, "--port", port, "--dir", dir, "--appendonly", "yes")
	}
	stop := start()
	client, rig := guarded(t, addr, resil.Policy{
		Timeout: time.Minute, Retry: resil.Retry{Attempts: 3}, Bulkhead: resil.Bulkhead{Size: 8},
		Breaker: resil.Breaker{Consecutive: 3, OpenFor: 100 * time.Millisecond},
	})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				client.HIncrBy(ctx, "writes", rand.Text(), 1)
			}
		})
	}
	time.Sleep(200 * time.Millisecond)
	stop()
	rig.Await(guardtest.Series{"breaker_state{closed}": 0})
	start()
	rig.Await(guardtest.Series{"breaker_state{closed}": 1})
	cancel()
	all.Wait()
	counts, err := client.HVals(t.Context(), "writes").Result()
	if len(counts) == 0 || strings.Trim(strings.Join(counts, ""), "1") != "" {
		t.Errorf("of %d writes, some were made twice, or %v", len(counts), err)
	}
	rig.Expect(guardtest.Series{"in_flight": 0, "attempts_total{retry}": 0})
}

func TestOptionsThatWouldNotHoldAreRefused(t *testing.T) {
	for _, options := range []*redis.Options{{ReadTimeout: -2}, {PoolSize: 3}} {
		if _, err := resilredis.NewClient(guardtest.New(t, resil.Policy{}).Guard, options); err == nil {
			t.Errorf("a ReadTimeout of %v and a PoolSize of %d were taken", options.ReadTimeout, options.PoolSize)
		}
	}
}

func TestConnectionsThatWatchTookAreClosedAfterwards(t *testing.T) {
	t.Parallel()
	admin, _ := startRedis(t)
	client, _ := guarded(t, admin.Options().Addr, resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 1}})
	var nested func(depth int) error
	nested = func(depth int) error {
		if depth == 0 {
			return nil
		}
		return client.Watch(t.Context(), func(*redis.Tx) error { return nested(depth - 1) }, "key")
	}
	if err := nested(5); err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Second)
	client.Ping(t.Context())
	if open := client.PoolStats().TotalConns; open != 1 {
		t.Errorf("%d connections are open", open)
	}
}

func TestAnInjectedErrorReachesEveryKindOfCommandAndNotRedis(t *testing.T) {
	t.Parallel()
	admin, _ := startRedis(t)
	client, rig := guarded(t, admin.Options().Addr, resil.Policy{Timeout: time.Minute})
	ctx := t.Context()
	rig.Inject("fault.errors=1")
	pipe := client.Pipeline()
	piped := pipe.Incr(ctx, "writes")
	_, _ = pipe.Exec(ctx)
	for _, cmd := range []redis.Cmder{client.Incr(ctx, "writes"), piped, client.BLPop(ctx, time.Second, "list")} {
		if !errors.Is(cmd.Err(), resil.ErrInjected) {
			t.Errorf("got %v", cmd)
		}
	}
	rig.Heal()
	if n, err := client.Incr(ctx, "writes").Result(); n != 1 {
		t.Errorf("the first real write gave %d, %v", n, err)
	}
	rig.Expect(guardtest.Series{"attempt_failures_total": 3})
}
