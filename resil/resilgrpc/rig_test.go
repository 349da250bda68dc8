package resilgrpc_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/test/bufconn"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilgrpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	duplex       = grpc.BidiStreamingServer[pb.StreamingOutputCallRequest, pb.StreamingOutputCallResponse]
	duplexClient = grpc.BidiStreamingClient[pb.StreamingOutputCallRequest, pb.StreamingOutputCallResponse]
	upload       = grpc.ClientStreamingServer[pb.StreamingInputCallRequest, pb.StreamingInputCallResponse]
)

// A service is a real gRPC server. Its connections are in memory, so that tests
// can run on a fake clock.
type service struct {
	pb.UnimplementedTestServiceServer
	limits resil.Limits
	unary  func(ctx context.Context, hit int64) (name string, err error)
	stream func(duplex) error

	*guardtest.Rig
	listener *bufconn.Listener
	server   *grpc.Server
	hits     atomic.Int64
}

func (s *service) UnaryCall(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	name, err := s.unary(ctx, s.hits.Add(1))
	return &pb.SimpleResponse{Username: name}, err
}

func (s *service) FullDuplexCall(stream duplex) error {
	s.hits.Add(1)
	return s.stream(stream)
}

func (s *service) StreamingInputCall(stream upload) error {
	var count int32
	for _, err := stream.Recv(); err == nil; _, err = stream.Recv() {
		count++
	}
	return stream.SendAndClose(&pb.StreamingInputCallResponse{AggregatedPayloadSize: count})
}

func (s *service) start(t *testing.T, options ...grpc.ServerOption) *service {
	t.Helper()
	s.Rig = guardtest.New(t, resil.Policy{})
	limits, err := s.Registry.Server(s.limits)
	if err != nil {
		t.Fatal(err)
	}
	s.listener = bufconn.Listen(1 << 16)
	s.server = grpc.NewServer(append(options,
		grpc.ChainUnaryInterceptor(resilgrpc.UnaryServer(limits)),
		grpc.ChainStreamInterceptor(resilgrpc.StreamServer(limits)),
		grpc.WaitForHandlers(true))...)
	pb.RegisterTestServiceServer(s.server, s)
	healthpb.RegisterHealthServer(s.server, health.NewServer())
	go func() { _ = s.server.Serve(s.listener) }()
	t.Cleanup(s.server.Stop)
	return s
}

type client struct {
	pb.TestServiceClient
	*guardtest.Rig
	conn *grpc.ClientConn
}

func (s *service) dial(t *testing.T, p resil.Policy) client {
	t.Helper()
	rig := guardtest.New(t, p)
	conn, err := grpc.NewClient("passthrough:///memory",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.listener.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(resilgrpc.UnaryClient(rig.Guard)),
		grpc.WithStreamInterceptor(resilgrpc.StreamClient(rig.Guard)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return client{pb.NewTestServiceClient(conn), rig, conn}
}

func (c client) call(ctx context.Context, opts ...grpc.CallOption) (string, error) {
	reply, err := c.UnaryCall(ctx, &pb.SimpleRequest{}, opts...)
	return reply.GetUsername(), err
}

func failWith(err error) func(context.Context, int64) (string, error) {
	return func(context.Context, int64) (string, error) { return "", err }
}

func hang(ctx context.Context, _ int64) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

var (
	retrying   = resil.Policy{Retry: resil.Retry{Attempts: 3}}
	idempotent = resilgrpc.With(resil.Idempotent())
)
