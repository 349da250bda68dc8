package interop

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"github.com/resiltop/resiltop/internal/testprog"
)

// A shop is services with otelhttp and otelgrpc. Every process reports the same
// calls in each of the ways that OpenTelemetry offers.
//
//	web -> orders (two instances) over HTTP
//	web -> mail, which is dead
//	orders -> stock over gRPC
type shop struct {
	collector *collector
	// pushTo is a URL that takes OTLP with exponential histograms, or empty.
	pushTo string

	pages, dottedPages []page
	edges              []edge
	services           []service
}

func startShop(t *testing.T, pushTo string) *shop {
	s := &shop{collector: startCollector(t), pushTo: pushTo}
	web := s.startProcess(t, "web", "web-0")
	orders0, orders1 := s.startProcess(t, "orders", "orders-0"), s.startProcess(t, "orders", "orders-1")
	stock0 := s.startProcess(t, "stock", "stock-0")

	orders := &backend{latency: 50 * time.Millisecond, failEvery: 7}
	toOrders := linkTo(linkDelay,
		serveHTTP(t, otelhttp.NewHandler(orders, "orders", orders0.httpOptions()...)),
		serveHTTP(t, otelhttp.NewHandler(orders, "orders", orders1.httpOptions()...)))
	ordered := drive(t, 30, httpCall(otelhttp.NewTransport(toOrders, web.httpOptions()...), "http://orders.shop.svc.cluster.local:8080/"))

	// A service graph has only this attribute to name a callee that sends no spans.
	peer := otelhttp.WithSpanOptions(trace.WithAttributes(attribute.String("peer.service", "mail")))
	toMail := linkTo(4*linkDelay, testprog.FreeAddress(t))
	mailed := drive(t, 10, httpCall(otelhttp.NewTransport(toMail, append(web.httpOptions(), peer)...), "http://mail/"))

	stock := &backend{latency: 80 * time.Millisecond, failEvery: 3}
	address := serveGRPC(t, "shop.Stock", stock, grpc.StatsHandler(otelgrpc.NewServerHandler(stock0.grpcOptions()...)))
	reserved := drive(t, 15, grpcCall(t, "stock:9090", address, "shop.Stock", grpc.WithStatsHandler(otelgrpc.NewClientHandler(orders0.grpcOptions()...))))

	s.edges = []edge{
		{"web", "orders", "", []*tally{ordered}},
		{"web", "mail", "", []*tally{mailed}},
		{"orders", "stock", "shop.Stock", []*tally{reserved}},
	}
	s.services = []service{{"orders", 2, []*tally{&orders.served}}, {"stock", 1, []*tally{&stock.served}}}
	return s
}

// seenOn is the shop as some of its pages show it.
func (s *shop) seenOn(name string, pages ...page) system {
	return system{name, pages, s.edges, s.services}
}

// serviceGraph is the shop as its traces show it, with no instances.
func (s *shop) serviceGraph() system {
	graph := system{name: "service-graph", pages: []page{s.collector.graphPage}, edges: s.edges}
	for _, service := range s.services {
		service.instances = 0
		graph.services = append(graph.services, service)
	}
	return graph
}

type process struct {
	meters  *metric.MeterProvider
	tracers *sdktrace.TracerProvider
}

func (s *shop) startProcess(t *testing.T, name, instance string) process {
	identity := resource.NewSchemaless(attribute.String("service.name", name), attribute.String("service.instance.id", instance))

	usual, dotted := prometheus.NewRegistry(), prometheus.NewRegistry()
	s.pages = append(s.pages, servePage(t, name, usual))
	s.dottedPages = append(s.dottedPages, servePage(t, name, dotted))
	options := []metric.Option{
		metric.WithResource(identity),
		exposeOn(t, usual, otlptranslator.UnderscoreEscapingWithSuffixes),
		exposeOn(t, dotted, otlptranslator.NoTranslation),
		push(t, s.collector.url+"/v1/metrics", metric.DefaultAggregationSelector),
	}
	if s.pushTo != "" {
		options = append(options, push(t, s.pushTo, exponential))
	}

	spans, err := otlptracehttp.New(t.Context(), otlptracehttp.WithEndpointURL(s.collector.url+"/v1/traces"))
	must(t, err)
	p := process{
		metric.NewMeterProvider(options...),
		sdktrace.NewTracerProvider(sdktrace.WithResource(identity), sdktrace.WithBatcher(spans, sdktrace.WithBatchTimeout(exportInterval))),
	}
	t.Cleanup(func() {
		_ = p.meters.Shutdown(context.Background())
		_ = p.tracers.Shutdown(context.Background())
	})
	return p
}

func exposeOn(t *testing.T, registry *prometheus.Registry, names otlptranslator.TranslationStrategyOption) metric.Option {
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithTranslationStrategy(names))
	must(t, err)
	return metric.WithReader(exporter)
}

func push(t *testing.T, url string, histograms metric.AggregationSelector) metric.Option {
	exporter, err := otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithEndpointURL(url), otlpmetrichttp.WithAggregationSelector(histograms))
	must(t, err)
	return metric.WithReader(metric.NewPeriodicReader(exporter, metric.WithInterval(exportInterval)))
}

func exponential(kind metric.InstrumentKind) metric.Aggregation {
	if kind == metric.InstrumentKindHistogram {
		return metric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}
	}
	return metric.DefaultAggregationSelector(kind)
}

func (p process) httpOptions() []otelhttp.Option {
	return []otelhttp.Option{otelhttp.WithMeterProvider(p.meters), otelhttp.WithTracerProvider(p.tracers), otelhttp.WithPropagators(propagation.TraceContext{})}
}

func (p process) grpcOptions() []otelgrpc.Option {
	return []otelgrpc.Option{otelgrpc.WithMeterProvider(p.meters), otelgrpc.WithTracerProvider(p.tracers), otelgrpc.WithPropagators(propagation.TraceContext{})}
}
