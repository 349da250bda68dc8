package resilredis_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilredis"
)

func eventually(t *testing.T, within time.Duration, what string, done func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(within); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// startCluster returns a client of three masters, and one for each of them.
func startCluster(t *testing.T) (*redis.ClusterClient, []*redis.Client) {
	t.Helper()
	const slots, size = 16384, 3
	var masters []*redis.Client
	for i := range size {
		_, bus, _ := net.SplitHostPort(testprog.FreeAddress(t))
		master, _ := startRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		host, port, _ := net.SplitHostPort(master.Options().Addr)
		if err := master.ClusterAddSlotsRange(t.Context(), i*slots/size, (i+1)*slots/size-1).Err(); err != nil {
			t.Fatal(err)
		}
		for _, earlier := range masters {
			if err := earlier.Do(t.Context(), "cluster", "meet", host, port, bus).Err(); err != nil {
				t.Fatal(err)
			}
		}
		masters = append(masters, master)
	}
	for _, master := range masters {
		eventually(t, time.Minute, "the cluster has formed", func() bool {
			return strings.Contains(master.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{masters[0].Options().Addr}})
	t.Cleanup(func() { client.Close() })
	return client, masters
}

func post(h http.Handler, key string) int {
	r, w := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
	r.Header.Set("Idempotency-Key", key)
	h.ServeHTTP(w, r)
	return w.Code
}

func TestEveryMasterOfAClusterIsCheckedAndUsed(t *testing.T) {
	t.Parallel()
	client, masters := startCluster(t)
	for _, master := range masters {
		master.ConfigSet(t.Context(), "maxmemory", "64mb")
		master.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru")
		if _, err := resilredis.New(t.Context(), client); !strings.Contains(fmt.Sprint(err), master.Options().Addr+": its maxmemory-policy is allkeys-lru") {
			t.Errorf("with %s evicting, New() = %v", master.Options().Addr, err)
		}
		master.ConfigSet(t.Context(), "maxmemory-policy", "noeviction")
	}
	if _, err := resilredis.New(t.Context(), masters[0]); !strings.Contains(fmt.Sprint(err), "use a ClusterClient") {
		t.Errorf("with a client of one master, New() = %v", err)
	}

	runs := 0
	handler := newKeys(t, resil.NewRegistry("orders"), newStore(t, client)).Wrap(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { runs++ }))
	for i := range 60 {
		if status := post(handler, fmt.Sprint(i%30)); status != 200 || runs != min(i+1, 30) {
			t.Fatalf("request %d got %d after %d runs", i, status, runs)
		}
	}
	for _, master := range masters {
		if master.DBSize(t.Context()).Val() == 0 {
			t.Errorf("%s holds no key", master.Options().Addr)
		}
	}
}

func TestClientsThatMoveKeysAreRefused(t *testing.T) {
	t.Parallel()
	server, _ := startRedis(t)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": server.Options().Addr}})
	defer ring.Close()
	type traced struct{ *redis.Ring }
	for _, client := range []redis.UniversalClient{ring, traced{ring}, (*redis.MultiDBClient)(nil)} {
		if _, err := resilredis.New(t.Context(), client); !strings.Contains(fmt.Sprint(err), "use a Client") {
			t.Errorf("New(%T) = %v", client, err)
		}
	}
}

func TestAClaimThatLandsAfterAStallDoesNotBlockAnotherInstance(t *testing.T) {
	t.Parallel()
	admin, _ := startRedis(t, "--enable-debug-command", "local")
	instance := func() http.Handler {
		client := redis.NewClient(&redis.Options{Addr: admin.Options().Addr, ContextTimeoutEnabled: true})
		t.Cleanup(func() { client.Close() })
		return newKeys(t, resil.NewRegistry("orders"), newStore(t, client)).Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	}
	first, second := instance(), instance()
	post(first, "loads the script")

	stall, err := net.Dial("tcp", admin.Options().Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer stall.Close()
	fmt.Fprint(stall, "DEBUG SLEEP 3\r\n")
	key := 0
	eventually(t, 3*time.Second, "Redis stalls", func() bool {
		key++
		return post(first, fmt.Sprint(key)) == http.StatusServiceUnavailable
	})
	_, _ = stall.Read(make([]byte, 1))
	eventually(t, 10*time.Second, "the claim has landed", func() bool { return admin.DBSize(t.Context()).Val() == int64(key+1) })
	eventually(t, 10*time.Second, "the key runs, well within its lease of 30s", func() bool { return post(second, fmt.Sprint(key)) == 200 })
}
