package interop

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// linkDelay is added below a client's instrumentation, so that an edge's mean
// differs from its server's and neither can pass for the other.
const linkDelay = 25 * time.Millisecond

// A backend is what a service does, in all its instances, whatever the protocol.
type backend struct {
	latency   time.Duration
	failEvery int64

	arrived atomic.Int64
	served  tally
}

func (b *backend) work() (failed bool) {
	began := time.Now()
	// Failures are slower, so a mean of the successes alone is wrong.
	if failed = b.arrived.Add(1)%b.failEvery == 0; failed {
		time.Sleep(b.latency)
	}
	time.Sleep(b.latency)
	b.served.note(began, failed)
	return failed
}

func (b *backend) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if b.work() {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// drive makes calls at a fixed rate until the test ends, and catches up after a stall.
func drive(t *testing.T, perSecond int, do func() error) *tally {
	made := new(tally)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for next := time.Now(); t.Context().Err() == nil; next = next.Add(time.Second / time.Duration(perSecond)) {
			time.Sleep(time.Until(next))
			running.Go(func() {
				began := time.Now()
				made.note(began, do() != nil)
			})
		}
	})
	return made
}

func serveHTTP(t *testing.T, h http.Handler) (address string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// A link takes requests for any host to its addresses, in turn.
type link struct {
	addresses []string
	delay     time.Duration

	sent      atomic.Int64
	transport http.Transport
}

func linkTo(delay time.Duration, addresses ...string) *link {
	return &link{addresses: addresses, delay: delay, transport: http.Transport{MaxIdleConnsPerHost: 100}}
}

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(l.delay)
	r = r.Clone(r.Context())
	r.URL.Host = l.addresses[l.sent.Add(1)%int64(len(l.addresses))]
	return l.transport.RoundTrip(r)
}

func httpCall(transport http.RoundTripper, url string) func() error {
	client := &http.Client{Transport: transport, Timeout: time.Minute}
	return func() error {
		answer, err := client.Get(url)
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		if answer.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answered %s", url, answer.Status)
		}
		_, err = io.Copy(io.Discard, answer.Body)
		return err
	}
}

// serveGRPC serves the backend as the method Get of a gRPC service.
func serveGRPC(t *testing.T, service string, b *backend, options ...grpc.ServerOption) (address string) {
	get := func(context.Context, any) (any, error) {
		if b.work() {
			return nil, status.Error(codes.Unavailable, "as planned")
		}
		return new(emptypb.Empty), nil
	}
	handler := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		request := new(emptypb.Empty)
		if err := decode(request); err != nil {
			return nil, err
		}
		if intercept == nil {
			return get(ctx, request)
		}
		return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: "/" + service + "/Get"}, get)
	}
	server := grpc.NewServer(options...)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: service, Methods: []grpc.MethodDesc{{MethodName: "Get", Handler: handler}}}, nil)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// grpcCall calls the server at address, under the name host.
func grpcCall(t *testing.T, host, address, service string, options ...grpc.DialOption) func() error {
	conn, err := grpc.NewClient("passthrough:///"+host, append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}))...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return func() error {
		return conn.Invoke(t.Context(), "/"+service+"/Get", new(emptypb.Empty), new(emptypb.Empty))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
