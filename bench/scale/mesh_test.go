//go:build linux

package scale

import (
	"bytes"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	podsPerService = 10
	// callsPerSecond is what one pod sends to each of its dependencies.
	callsPerSecond = 20
	failureShare   = 0.001
	meanMillis     = 20
)

// hops says which services one calls: those this much further round the ring.
var hops = []int{1, 3, 7}

var istioBounds = []float64{0.5, 1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000, 600_000, 1_800_000, 3_600_000, math.Inf(1)}

// A mesh serves the pages of Istio sidecars, at /POD. Each has 11 sets of labels
// and so 253 series, all of them of the metrics that resiltop reads.
type mesh struct {
	services int
	began    time.Time
}

func (m mesh) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	pod, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	self, calls := pod/podsPerService, callsPerSecond*time.Since(m.began).Seconds()
	var counters, histograms bytes.Buffer
	add := func(labels string, share float64) {
		n := math.Floor(calls * share)
		fmt.Fprintf(&counters, "istio_requests_total{%s} %.0f\n", labels, n)
		for _, bound := range istioBounds {
			fmt.Fprintf(&histograms, "istio_request_duration_milliseconds_bucket{%s,le=%q} %.0f\n", labels, strconv.FormatFloat(bound, 'f', -1, 64), -n*math.Expm1(-bound/meanMillis))
		}
		fmt.Fprintf(&histograms, "istio_request_duration_milliseconds_sum{%s} %.0f\n", labels, n*meanMillis)
		fmt.Fprintf(&histograms, "istio_request_duration_milliseconds_count{%s} %.0f\n", labels, n)
	}
	for i, hop := range hops {
		callee, caller := (self+hop)%m.services, (self-hop+hop*m.services)%m.services
		add(istioLabels("source", self, callee, 200, "-"), 1-failureShare)
		add(istioLabels("destination", caller, self, 200, "-"), 1-failureShare)
		if i == 0 {
			// A reset connection, which the callee's sidecar never counts.
			add(istioLabels("source", self, callee, 503, "UC"), failureShare)
			continue
		}
		add(istioLabels("source", self, callee, 500, "-"), failureShare)
		add(istioLabels("destination", caller, self, 500, "-"), failureShare)
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	fmt.Fprintf(w, "# TYPE istio_requests_total counter\n%s# TYPE istio_request_duration_milliseconds histogram\n%s", &counters, &histograms)
}

func meshService(i int) string { return fmt.Sprintf("service-%03d", i) }

func istioLabels(reporter string, caller, callee, code int, flags string) string {
	const end = `%[1]s_workload="%[2]s-v1",%[1]s_canonical_service=%[2]q,%[1]s_canonical_revision="v1",%[1]s_workload_namespace="shop",` +
		`%[1]s_principal="spiffe://cluster.local/ns/shop/sa/%[2]s",%[1]s_app=%[2]q,%[1]s_version="v1",%[1]s_cluster="Kubernetes"`
	const call = `reporter=%q,%s,%s,destination_service="%[4]s.shop.svc.cluster.local",destination_service_name=%[4]q,destination_service_namespace="shop",` +
		`request_protocol="http",response_code="%d",grpc_response_status="",response_flags=%q,connection_security_policy="mutual_tls"`
	return fmt.Sprintf(call, reporter, fmt.Sprintf(end, "source", meshService(caller)), fmt.Sprintf(end, "destination", meshService(callee)), meshService(callee), code, flags)
}
