package scrape

import (
	"slices"
	"strings"
)

const istioNote = "Istio hides most cluster statistics; " +
	`add ".*upstream_(rq|cx).*", ".*circuit_breakers.*", ".*outlier_detection.*" and ".*membership.*" to proxyStatsMatcher.inclusionRegexps`

// istioOwn are the clusters that a sidecar has for its own configuration,
// health checks and telemetry. They say nothing of the service.
var istioOwn = []string{
	"xds-grpc", "sds-grpc", "agent", "prometheus_stats",
	"zipkin", "lightstep", "datadog_agent", "envoy_metrics_service", "envoy_accesslog_service",
}

// isIstios tells a sidecar's cluster by its label, since a plain Envoy may
// well have a dependency called "agent".
func isIstios(g *group) bool {
	for _, all := range g.series {
		return (*all)[0].label("envoy_cluster_name") == ""
	}
	return false
}

func readIstio(g *group, r *reading) {
	name := strings.TrimSuffix(g.Dependency, ";")
	if slices.Contains(istioOwn, name) || strings.HasPrefix(name, "InboundPassthroughCluster") {
		// It is always shown, and sorts after the service's clusters.
		if name == "xds-grpc" && !slices.ContainsFunc(r.Edges, func(e edgeReading) bool { return e.Dialect == g.dialect.name }) {
			r.note(istioNote)
		}
		return
	}
	e := envoyEdge(g, r)
	e.Dependency = name
	if parts := strings.Split(name, "|"); len(parts) == 4 && parts[0] == "outbound" {
		port, subset, host := parts[1], parts[2], parts[3]
		e.Dependency, e.Target = strings.TrimSuffix(host+":"+port+"/"+subset, "/"), host
		if strings.Contains(host, ".svc.") {
			e.Target, _, _ = strings.Cut(host, ".")
		}
		for _, metric := range []string{"upstream_rq_active", "upstream_rq_retry", "upstream_cx_total", "circuit_breakers_default_rq_open"} {
			if g.get(metric) == nil {
				r.note(istioNote)
			}
		}
	}
	r.Edges = append(r.Edges, e)
}
