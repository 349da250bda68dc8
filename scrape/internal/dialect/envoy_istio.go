package dialect

import (
	"slices"
	"strings"

	"github.com/resiltop/resiltop/scrape/internal/measure"
)

const istioNote = "Istio hides most cluster statistics; " +
	`add ".*upstream_(rq|cx).*", ".*circuit_breakers.*", ".*outlier_detection.*" and ".*membership.*" to proxyStatsMatcher.inclusionRegexps`

// istioInternalClusters are the clusters that a sidecar has for its own configuration,
// health checks and telemetry. They say nothing of the service.
var istioInternalClusters = []string{
	"xds-grpc", "sds-grpc", "agent", "prometheus_stats",
	"zipkin", "lightstep", "datadog_agent", "envoy_metrics_service", "envoy_accesslog_service",
}

// isIstioCluster tells a sidecar's cluster by its label, since a plain Envoy may
// well have a dependency called "agent".
func isIstioCluster(g *group) bool {
	return g.metrics[0].samples[0].labels.Get("envoy_cluster_name") == ""
}

func readIstio(g *group, o *output) {
	name := strings.TrimSuffix(g.callee.Service, ";")
	if slices.Contains(istioInternalClusters, name) || strings.HasPrefix(name, "InboundPassthroughCluster") {
		// It is always shown, and sorts after the service's clusters.
		if name == "xds-grpc" && !slices.ContainsFunc(o.process.Edges, func(e measure.Edge) bool { return e.System == g.dialect.name }) {
			o.note(istioNote)
		}
		return
	}
	e := measure.Edge{Coarse: true}
	e.Dependency = name
	if parts := strings.Split(name, "|"); len(parts) == 4 && parts[0] == "outbound" {
		port, subset, host := parts[1], parts[2], parts[3]
		e.Dependency, e.Target = strings.TrimSuffix(host+":"+port+"/"+subset, "/"), measure.Host(host)
		for _, metric := range []string{"upstream_rq_active", "upstream_rq_retry", "upstream_cx_total", "circuit_breakers_default_rq_open"} {
			if !g.has(metric) {
				o.note(istioNote)
			}
		}
	}
	addEnvoy(g, o, e, "for pool sizes in Istio 1.29 and later, set DISABLE_TRACK_REMAINING_CB_METRICS=false in istiod's environment")
}
