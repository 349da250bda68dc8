package load_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/keepalive"
	grpcpeer "google.golang.org/grpc/peer"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/load"
)

// These tests hold HTTP/2 and gRPC to the counts of nginx and grpc-go.

const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 4096; }
http {
	log_format numbers $arg_n;
	access_log numbers.log numbers;
	client_body_temp_path tmp;
	proxy_temp_path tmp;
	fastcgi_temp_path tmp;
	uwsgi_temp_path tmp;
	scgi_temp_path tmp;
	server {
		listen %s http2;
		%s
	}
}`

type nginx struct{ dir, address string }

func startNginx(t *testing.T, server string) *nginx {
	n := &nginx{t.TempDir(), testprog.FreeAddress(t)}
	config := filepath.Join(n.dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, n.address, server), 0o600); err != nil {
		t.Fatal(err)
	}
	testprog.Serve(t, n.address, "nginx", "-p", n.dir, "-c", config, "-e", "error.log")
	return n
}

func numbered(address string) []load.Request {
	return []load.Request{{URL: "http://" + address + "/?n={{seq}}", HTTP: load.HTTP2}}
}

func (n *nginx) numbers() []string {
	log, _ := os.ReadFile(filepath.Join(n.dir, "numbers.log"))
	return strings.Fields(string(log))
}

func (n *nginx) signal(t *testing.T, signal syscall.Signal) {
	text, _ := os.ReadFile(filepath.Join(n.dir, "nginx.pid"))
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err != nil || syscall.Kill(pid, signal) != nil {
		t.Errorf("cannot signal nginx at %q", text)
	}
}

func (s *testService) numbered() []load.Request {
	return []load.Request{{URL: s.url + "UnaryCall", Body: `{"responseStatus": {"message": "{{seq}}"}}`}}
}

func (s *testService) numbers() (numbers []string) {
	for _, r := range s.requests() {
		numbers = append(numbers, r.GetResponseStatus().GetMessage())
	}
	return numbers
}

// wantSeen checks that the server got this many requests, and none twice.
func wantSeen(t *testing.T, numbers func() []string, want int64, r *load.Result) {
	t.Helper()
	waitFor(t, "the server has counted them", func() bool { return int64(len(numbers())) >= want })
	got := slices.Sorted(slices.Values(numbers()))
	if all, different := len(got), len(slices.Compact(got)); int64(all) != want || different != all {
		t.Errorf("the server got %d, %d of them different; want %d from status %v, errors %v, not sent %v", all, different, want, r.Status, r.Errors, r.NotSent)
	}
}

// A freeze of 1 s in 2 s holds a hundredth of the requests for over 0.98 s.
func checkFreeze(t *testing.T, requests []load.Request, streams int, freeze, thaw func(), numbers func() []string) {
	var frozen sync.WaitGroup
	defer frozen.Wait()
	r := run(t, load.Plan{
		Requests: requests, Stages: []load.Stage{load.Hold(400, 2*time.Second)}, Arrivals: load.Even, Connections: 2, Streams: streams, Timeout: patience,
		OnStart: func(load.Setup) error {
			frozen.Go(func() {
				time.Sleep(400 * time.Millisecond)
				freeze()
				time.Sleep(time.Second)
				thaw()
			})
			return nil
		},
	})
	if got := r.Latency.Quantile(0.99); got < 950*time.Millisecond || r.Failed() > 0 {
		t.Errorf("P99 is %s; errors %v", got, r.Errors)
	}
	wantSeen(t, numbers, 800, r)
}

func TestFrozenRealServersShowInThePercentiles(t *testing.T) {
	t.Parallel()
	for _, streams := range []int{4, 1000} {
		t.Run(fmt.Sprint("nginx, streams ", streams), func(t *testing.T) {
			t.Parallel()
			n := startNginx(t, "return 200 ok;")
			checkFreeze(t, numbered(n.address), streams, func() { n.signal(t, syscall.SIGSTOP) }, func() { n.signal(t, syscall.SIGCONT) }, n.numbers)
		})
		t.Run(fmt.Sprint("grpc-go, streams ", streams), func(t *testing.T) {
			t.Parallel()
			var frozen sync.RWMutex
			s := &testService{before: func(context.Context, *pb.SimpleRequest) {
				frozen.RLock()
				defer frozen.RUnlock()
			}}
			checkFreeze(t, s.serve(t, withReflection).numbered(), streams, frozen.Lock, frozen.Unlock, s.numbers)
		})
	}
}

func checkHung(t *testing.T, requests []load.Request, numbers func() []string) {
	const timeout = time.Second
	r := run(t, load.Plan{Requests: requests, Stages: []load.Stage{load.Hold(1000, 3*time.Second)}, Connections: 2, Streams: 20, Timeout: timeout})
	if r.Scheduled != 3000 || r.NotSent[load.ConnectionLimit] < 1500 || r.Errors[load.Timeout] < 40 || r.Answered() != 0 || r.Latency.Quantile(0.001) < timeout {
		t.Errorf("status %v, errors %v, not sent %v, quickest %s", r.Status, r.Errors, r.NotSent, r.Latency.Quantile(0.001))
	}
	wantSeen(t, numbers, r.Errors[load.Timeout], r)
}

func TestHungRealServersLeaveEveryRequestAccountedFor(t *testing.T) {
	t.Parallel()
	t.Run("nginx", func(t *testing.T) {
		t.Parallel()
		n := startNginx(t, "location / { proxy_pass "+serve(t, hang).url+"; }")
		checkHung(t, numbered(n.address), n.numbers)
	})
	t.Run("grpc-go", func(t *testing.T) {
		t.Parallel()
		s := &testService{before: func(ctx context.Context, _ *pb.SimpleRequest) { <-ctx.Done() }}
		checkHung(t, s.serve(t, withReflection).numbered(), s.numbers)
	})
}

// keptListener can close a connection from under its server.
type keptListener struct {
	net.Listener
	conns sync.Map
}

func (l *keptListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.conns.Store(conn.RemoteAddr().String(), conn)
	}
	return conn, err
}

// With one stream on a connection, a drop costs exactly one request.
func checkDrops(t *testing.T, requests []load.Request, numbers func() []string) {
	plan := quickly(100, requests...)
	plan.Connections, plan.Streams = 3, 1
	r := run(t, plan)
	if r.Answered() != 90 || r.Errors[load.Reset] != 10 {
		t.Errorf("a tenth were dropped; status %v, errors %v", r.Status, r.Errors)
	}
	wantSeen(t, numbers, 100, r)
}

func TestRealServersNeverGetADroppedRequestAgain(t *testing.T) {
	t.Parallel()
	t.Run("nginx", func(t *testing.T) {
		t.Parallel()
		n, relay := startNginx(t, `if ($arg_n ~ 0$) { return 200 DROP; } return 200 ok;`), listen(t, "127.0.0.1:0")
		accept(t, relay, func(client net.Conn) {
			server, err := net.Dial("tcp", n.address)
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(server, client)
				server.Close()
			}()
			for part := make([]byte, 4096); ; {
				size, err := server.Read(part)
				if err != nil || strings.Contains(string(part[:size]), "DROP") {
					return
				}
				_, _ = client.Write(part[:size])
			}
		})
		checkDrops(t, numbered(relay.Addr().String()), n.numbers)
	})
	t.Run("grpc-go", func(t *testing.T) {
		t.Parallel()
		l := &keptListener{Listener: listen(t, "127.0.0.1:0")}
		s := &testService{before: func(ctx context.Context, r *pb.SimpleRequest) {
			if from, _ := grpcpeer.FromContext(ctx); strings.HasSuffix(r.GetResponseStatus().GetMessage(), "0") {
				conn, _ := l.conns.Load(from.Addr.String())
				conn.(net.Conn).Close()
			}
		}}
		checkDrops(t, s.serveOn(t, l, withReflection).numbered(), s.numbers)
	})
}

func TestNginxsLimitOnAConnectionsRequestsCostsRequestsOnlyOnce(t *testing.T) {
	t.Parallel()
	n := startNginx(t, "keepalive_requests 105; return 200 ok;")
	r := run(t, load.Plan{
		Requests: numbered(n.address), Stages: []load.Stage{{Duration: load.Forever}},
		ClosedLoop: true, Count: 5000, Connections: 1, Streams: 20, Timeout: patience,
	})
	if lost := r.Errors[load.RefusedStream]; lost >= 20 || r.Status[200] != 5000-lost {
		t.Errorf("status %v, errors %v", r.Status, r.Errors)
	}
	wantSeen(t, n.numbers, r.Status[200], r)
}

func TestGRPCServerThatRenewsItsConnectionsLosesNothing(t *testing.T) {
	t.Parallel()
	var clients sync.Map
	var connections atomic.Int64
	s := &testService{before: func(ctx context.Context, _ *pb.SimpleRequest) {
		from, _ := grpcpeer.FromContext(ctx)
		if _, known := clients.LoadOrStore(from.Addr.String(), true); !known {
			connections.Add(1)
		}
		time.Sleep(20 * time.Millisecond)
	}}
	s.serve(t, withReflection, grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 200 * time.Millisecond}))
	r := run(t, load.Plan{Requests: s.numbered(), Stages: []load.Stage{load.Hold(1000, 1500*time.Millisecond)}, Timeout: patience})
	if wantAll(t, r, r.Status[code("OK")], "OK"); connections.Load() < 3 {
		t.Errorf("%d connections", connections.Load())
	}
	wantSeen(t, s.numbers, 1500, r)
}

func TestGRPCThroughNginx(t *testing.T) {
	t.Parallel()
	s := new(testService).serve(t, withReflection)
	behind, _, _ := strings.Cut(s.url, "/grpc.testing")
	n := startNginx(t, fmt.Sprintf("location / { grpc_pass %s; } location ~ EmptyCall { grpc_pass grpc://%s; }", behind, testprog.FreeAddress(t)))
	s.url = "grpc://" + n.address + "/grpc.testing.TestService/"
	plan := quickly(40, append(s.numbered(), load.Request{URL: s.url + "EmptyCall"})...)
	plan.InOrder = true
	r := run(t, plan)
	if r.Status[code("OK")] != 20 || r.Status[code("UNAVAILABLE")] != 20 {
		t.Errorf("status %v, errors %v", r.Status, r.Details)
	}
	wantSeen(t, s.numbers, 20, r)
}
