package resilredis_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilkey"
	"github.com/resiltop/resiltop/resil/resilredis"
)

func startRedis(t *testing.T, args ...string) (client *redis.Client, stop func()) {
	t.Helper()
	addr := testprog.FreeAddress(t)
	host, port, _ := net.SplitHostPort(addr)
	args = append([]string{"--bind", host, "--port", port, "--save", "", "--dir", t.TempDir()}, args...)
	stop = testprog.Serve(t, addr, "redis-server", args...)
	client = redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { client.Close() })
	return client, stop
}

func newStore(t *testing.T, client redis.UniversalClient) resilkey.Store {
	t.Helper()
	store, err := resilredis.New(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func onBothStores(t *testing.T, test func(*testing.T, resilkey.Store)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) { test(t, resilkey.NewMemory(0)) })
	t.Run("redis", func(t *testing.T) {
		client, _ := startRedis(t)
		test(t, newStore(t, client))
	})
}

func TestSwapWritesOnlyOverWhatItExpects(t *testing.T) {
	onBothStores(t, func(t *testing.T, store resilkey.Store) {
		const binary = "\x00\xff\r\n"
		for i, step := range []struct {
			old, next []byte
			other     string
		}{
			{[]byte("a"), []byte("a"), ""},
			{[]byte("a"), []byte("a"), ""},
			{[]byte("b"), []byte("b"), "a"},
			{[]byte("b"), nil, "a"},
			{[]byte("a"), nil, ""},
			{[]byte("b"), []byte(binary), ""},
			{[]byte("b"), []byte("c"), binary},
		} {
			other, err := store.Swap(t.Context(), "k", step.old, step.next, time.Hour)
			if err != nil || string(other) != step.other || (other == nil) != (step.other == "") {
				t.Errorf("step %d gave %q, %v; want %q", i, other, err, step.other)
			}
		}
	})
}

func TestOneOfManyClaimsWins(t *testing.T) {
	onBothStores(t, func(t *testing.T, store resilkey.Store) {
		var wins atomic.Int64
		var wg sync.WaitGroup
		for holder := range 8 {
			wg.Go(func() {
				claim := fmt.Append(nil, holder)
				for key := range 50 {
					if other, err := store.Swap(t.Context(), fmt.Sprint(key), claim, claim, time.Hour); err == nil && other == nil {
						wins.Add(1)
					}
				}
			})
		}
		wg.Wait()
		if wins.Load() != 50 {
			t.Errorf("50 keys had %d winners", wins.Load())
		}
	})
}

func TestAClaimThatIsNotRenewedExpires(t *testing.T) {
	onBothStores(t, func(t *testing.T, store resilkey.Store) {
		start := time.Now()
		for _, claim := range [][]byte{[]byte("crashed"), []byte("next")} {
			for {
				other, err := store.Swap(t.Context(), "k", claim, claim, 100*time.Millisecond)
				if err != nil || time.Since(start) > time.Minute {
					t.Fatalf("the key still holds %q: %v", other, err)
				}
				if other == nil {
					break
				}
				time.Sleep(10 * time.Millisecond)
			}
		}
		if took := time.Since(start); took < 99*time.Millisecond {
			t.Errorf("a claim of 100ms was taken after %v", took)
		}
	})
}

func TestAServerThatEvictsIsRefused(t *testing.T) {
	t.Parallel()
	client, _ := startRedis(t, "--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru")
	if _, err := resilredis.New(t.Context(), client); !strings.Contains(fmt.Sprint(err), "volatile-lru") {
		t.Errorf("New() = %v", err)
	}
	client.ConfigSet(t.Context(), "maxmemory-policy", "noeviction")
	newStore(t, client)
}

func newKeys(t *testing.T, reg *resil.Registry, store resilkey.Store) *resilkey.Keys {
	t.Helper()
	keys, err := resilkey.New(reg, resilkey.Config{Store: store, User: func(*http.Request) string { return "ann" }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { keys.Close() })
	return keys
}

func TestResponsesExpireAndNothingRunsWhenRedisIsFullOrDown(t *testing.T) {
	t.Parallel()
	client, stop := startRedis(t)
	runs := 0
	handler := newKeys(t, resil.NewRegistry("orders"), newStore(t, client)).Wrap(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { runs++ }))
	want := func(key string, status int) {
		t.Helper()
		if got := post(handler, key); got != status || runs != 1 {
			t.Errorf("key %s got %d after %d runs, want %d after 1", key, got, runs, status)
		}
	}
	want("first", 200)
	stored := client.RandomKey(t.Context()).Val()
	if ttl := client.TTL(t.Context(), stored).Val(); ttl < 23*time.Hour || ttl > 24*time.Hour {
		t.Errorf("%q expires in %v, want 24h", stored, ttl)
	}
	client.ConfigSet(t.Context(), "maxmemory", "1")
	want("first", 200)
	want("second", 503)
	stop()
	want("third", 503)
}
