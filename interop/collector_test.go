package interop

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/connector/servicegraphconnector"
	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/prometheusexporter"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/resiltop/resiltop/internal/testprog"
)

// exportInterval is the time between pushes, and between the service graph's
// flushes. A counter lags by up to this much, which is about 1% of the window.
const exportInterval = 250 * time.Millisecond

// A collector is the OpenTelemetry Collector's own service graph connector and
// Prometheus exporter, behind a URL that takes OTLP.
type collector struct {
	url string
	// graphPage has the service graph, and metricsPage every process's metrics.
	graphPage, metricsPage page
}

func startCollector(t *testing.T) *collector {
	graphMetrics, graphPage := startExporter(t)
	metrics, metricsPage := startExporter(t)

	factory := servicegraphconnector.NewFactory()
	config := factory.CreateDefaultConfig().(*servicegraphconnector.Config)
	config.MetricsFlushInterval = new(exportInterval)
	config.StoreExpirationLoop = exportInterval
	config.Store.MaxItems = 100_000
	settings := connector.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}
	graph, err := factory.CreateTracesToMetrics(t.Context(), settings, config, graphMetrics)
	must(t, err)
	start(t, graph)

	mux := http.NewServeMux()
	mux.Handle("/v1/traces", receive(new(ptrace.ProtoUnmarshaler).UnmarshalTraces, graph.ConsumeTraces))
	mux.Handle("/v1/metrics", receive(new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, metrics.ConsumeMetrics))
	return &collector{"http://" + serveHTTP(t, mux), graphPage, metricsPage}
}

func startExporter(t *testing.T) (consumer.Metrics, page) {
	factory := prometheusexporter.NewFactory()
	config := factory.CreateDefaultConfig().(*prometheusexporter.Config)
	address := testprog.FreeAddress(t)
	config.ServerConfig.NetAddr.Endpoint = address
	settings := exporter.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}
	metrics, err := factory.CreateMetrics(t.Context(), settings, config)
	must(t, err)
	start(t, metrics)
	return metrics, page{"otel-collector", address}
}

func start(t *testing.T, c component.Component) {
	must(t, c.Start(context.Background(), componenttest.NewNopHost()))
	t.Cleanup(func() { _ = c.Shutdown(context.Background()) })
}

func receive[T any](decode func([]byte) (T, error), consume func(context.Context, T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		var batch T
		if err == nil {
			batch, err = decode(body)
		}
		if err == nil {
			err = consume(r.Context(), batch)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}
