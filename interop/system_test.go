package interop

import (
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// A system is some live metrics pages, and what resiltop must make of them.
type system struct {
	name     string
	pages    []page
	edges    []edge
	services []service
}

type page struct{ job, address string }

type edge struct {
	caller, callee string
	// grpcService may name the row instead, which must still lead to the callee.
	grpcService string
	// seen is what the caller counted. A proxy's calls cannot be counted inside
	// it, so they have the tallies of both its sides, and lie between them.
	seen []*tally
}

type service struct {
	name string
	// instances is 0 where the telemetry does not tell instances apart.
	instances int
	seen      []*tally
}

func servePage(t *testing.T, job string, registry *prometheus.Registry) page {
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	return page{job, serveHTTP(t, mux)}
}
