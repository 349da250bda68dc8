package resilgrpc_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilgrpc"
)

func Example() {
	ctx, reg := context.Background(), resil.NewRegistry("risk")
	limits, err := reg.Server(resil.Limits{Timeout: 30 * time.Second, Rate: 1000})
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(resilgrpc.UnaryServer(limits)),
		grpc.ChainStreamInterceptor(resilgrpc.StreamServer(limits)))
	healthpb.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	risk, err := resil.NewRegistry("orders").Guard("risk", resil.Policy{Timeout: 30 * time.Second, Retry: resil.Retry{Attempts: 3}})
	if err != nil {
		log.Fatal(err)
	}
	address, creds := listener.Addr().String(), insecure.NewCredentials()
	conn, err := grpc.NewClient(address,
		grpc.WithTransportCredentials(creds),
		grpc.WithChainUnaryInterceptor(resilgrpc.UnaryClient(risk)),
		grpc.WithChainStreamInterceptor(resilgrpc.StreamClient(risk)),
		grpc.WithDisableRetry()) // retries from a service config would go uncounted
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	client := healthpb.NewHealthClient(conn)
	for _, name := range []string{"", "unheard-of"} {
		request := &healthpb.HealthCheckRequest{Service: name}
		reply, err := client.Check(ctx, request, resilgrpc.With(resil.Idempotent()))
		fmt.Println(status.Code(err), reply.GetStatus())
	}
	// Output:
	// OK SERVING
	// NotFound UNKNOWN
}
