package adaptive

import (
	"bufio"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

var sockets = flag.Bool("sockets", false, "run the cases on real sockets, which want an idle machine")

// serverVariable makes the test binary a server. Its value is "plain" or "limited".
const serverVariable = "ADAPTIVE_BENCH_SERVER"

func TestMain(m *testing.M) {
	if kind := os.Getenv(serverVariable); kind != "" {
		serve(kind == "limited")
	}
	os.Exit(m.Run())
}

// serve spends some 10 ms of its one core on each request, until its input closes.
func serve(limited bool) {
	block := make([]byte, 1<<16)
	var handler http.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		for range 250 {
			sha256.Sum256(block)
		}
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	if limited {
		server, _ := resil.NewRegistry("server").Server(resil.Limits{Concurrency: 1000})
		handler = resilhttp.Handler(server, handler)
	}
	fmt.Println(listener.Addr())
	go func() { _ = http.Serve(listener, handler) }()
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func startServer(t *testing.T, kind string) (url string) {
	server := exec.Command(os.Args[0])
	server.Env = append(os.Environ(), serverVariable+"="+kind, "GOMAXPROCS=1")
	input, _ := server.StdinPipe()
	output, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { input.Close(); _ = server.Process.Kill(); _ = server.Wait() })
	address, _ := bufio.NewReader(output).ReadString('\n')
	return "http://" + strings.TrimSpace(address)
}

func get(client *http.Client, url string) bool {
	resp, err := client.Get(url)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.StatusCode == http.StatusOK
}

// offered is one span of open-loop load.
type offered struct {
	mu        sync.Mutex
	calls     float64
	latencies []float64 // of the answers
}

func (o *offered) median() float64 {
	if slices.Sort(o.latencies); len(o.latencies) == 0 {
		return 0
	}
	return o.latencies[len(o.latencies)/2]
}

func (o *offered) answers() float64 { return float64(len(o.latencies)) }

func offer(all *sync.WaitGroup, clients []*http.Client, url string, rate float64, span time.Duration) *offered {
	o, random := new(offered), rand.New(rand.NewPCG(1, 1))
	for began, at := time.Now(), time.Duration(0); at < span; at += seconds(random.ExpFloat64() / rate) {
		due, client := began.Add(at), clients[random.IntN(len(clients))]
		time.Sleep(time.Until(due))
		o.calls++
		all.Go(func() {
			if get(client, url) {
				o.mu.Lock()
				defer o.mu.Unlock()
				o.latencies = append(o.latencies, time.Since(due).Seconds())
			}
		})
	}
	return o
}

// Four callers with a timeout of 1 s go from half of a server's capacity to three times it, and back.
func TestSockets(t *testing.T) {
	if !*sockets {
		t.Skip("pass -sockets")
	}
	for _, c := range []struct {
		name, server string
		adaptive     bool
	}{{"fixed pools", "plain", false}, {"the callers' limit", "plain", true}, {"the server's limit", "limited", false}} {
		t.Run(c.name, func(t *testing.T) {
			url := startServer(t, c.server)
			var clients []*http.Client
			for range 4 {
				g, _ := resil.NewRegistry("caller", resil.WithLog(slog.New(slog.DiscardHandler))).Guard("server", resil.Policy{
					Timeout: time.Second, Breaker: resil.Breaker{FailureRate: 0.5}, Bulkhead: resil.Bulkhead{Size: 60, Adaptive: c.adaptive},
				})
				clients = append(clients, &http.Client{Transport: resilhttp.Transport(g, nil)})
			}
			const alone = 200
			began := time.Now()
			for range alone {
				get(http.DefaultClient, url)
			}
			capacity := alone / time.Since(began).Seconds()

			const overloaded = 40 * time.Second
			var all sync.WaitGroup
			healthy := offer(&all, clients, url, capacity/2, 10*time.Second)
			overload := offer(&all, clients, url, 3*capacity, overloaded)
			offer(&all, clients, url, capacity/2, recovery)
			later := offer(&all, clients, url, capacity/2, 5*time.Second)
			all.Wait()
			useful, slower := overload.answers()/overloaded.Seconds()/capacity, overload.median()/healthy.median()
			t.Logf("capacity %.0f/s; healthy: %.4f succeed, median %.1f ms; overloaded: %.3f useful, median %.1f times that; 10 s later %.4f succeed",
				capacity, healthy.answers()/healthy.calls, 1000*healthy.median(), useful, slower, later.answers()/later.calls)
			if (c.adaptive || c.server == "limited") && (useful < 0.85 || slower > 5 || later.answers() < 0.99*later.calls || healthy.answers() < 0.999*healthy.calls) {
				t.Error("that misses a target")
			}
		})
	}
}
