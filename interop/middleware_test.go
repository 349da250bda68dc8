package interop

import (
	"context"
	"fmt"
	"testing"
	"time"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
)

// startMiddleware has billing call ledger, both with go-grpc-middleware. Their
// histograms are classic, and native too for a scraper that asks.
func startMiddleware(t *testing.T) system {
	histogram := middleware.WithHistogramOpts(&prometheus.HistogramOpts{Buckets: prometheus.DefBuckets, NativeHistogramBucketFactor: 1.1})
	server := middleware.NewServerMetrics(middleware.WithServerHandlingTimeHistogram(histogram))
	client := middleware.NewClientMetrics(middleware.WithClientHandlingTimeHistogram(histogram))
	ledgerMetrics, billingMetrics := prometheus.NewRegistry(), prometheus.NewRegistry()
	ledgerMetrics.MustRegister(server)
	billingMetrics.MustRegister(client)

	ledger := &backend{latency: 70 * time.Millisecond, failEvery: 5}
	address := serveGRPC(t, "bank.Ledger", ledger, grpc.UnaryInterceptor(server.UnaryServerInterceptor()))
	made := drive(t, 22, grpcCall(t, "ledger:9090", address, "bank.Ledger", grpc.WithChainUnaryInterceptor(client.UnaryClientInterceptor(), delayCall)))

	return system{
		name:     "go-grpc-middleware",
		pages:    []page{servePage(t, "billing", billingMetrics), servePage(t, "ledger", ledgerMetrics)},
		edges:    []edge{{"billing", "ledger", "bank.Ledger", []*tally{made}}},
		services: []service{{"ledger", 1, []*tally{&ledger.served}}},
	}
}

func delayCall(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	time.Sleep(linkDelay)
	return invoke(ctx, method, request, reply, conn, options...)
}

// serveIdleMethods is the page of a server that nobody calls, with 20 series for each method.
func serveIdleMethods(t *testing.T, n int) page {
	service := &grpc.ServiceDesc{ServiceName: "bank.Archive"}
	for i := range n {
		service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: fmt.Sprint("Get", i)})
	}
	server, metrics, registry := grpc.NewServer(), middleware.NewServerMetrics(), prometheus.NewRegistry()
	server.RegisterService(service, nil)
	metrics.InitializeMetrics(server)
	registry.MustRegister(metrics)
	return servePage(t, "archive", registry)
}
