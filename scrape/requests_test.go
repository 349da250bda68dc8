package scrape

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

// rows writes a snapshot's edges and services, one a line, with what is known of each.
func rows(snap *Snapshot) string {
	var lines []string
	number := func(name string, v Value) string {
		if v.Or(0) == 0 {
			return ""
		}
		return fmt.Sprintf(" %s=%.4g", name, v.Or(0))
	}
	for _, e := range snap.Edges {
		var all Counts
		line := e.Caller + ">" + e.Dependency
		for _, in := range e.Instances {
			all = all.Beside(in.Window)
		}
		if e.Target != e.Dependency {
			line += ">" + e.Target
		}
		if len(e.Instances) > 1 {
			line += fmt.Sprint(" x", len(e.Instances))
		}
		line += number("rate", all.Rate(all.Arrivals))
		for o := Failure; o < NumOutcomes; o++ {
			line += number(o.String(), all.Rate(all.Calls[o]))
		}
		lines = append(lines, line+number("mean", all.SlotTime.Mean()))
	}
	for _, s := range snap.Servers {
		w := s.Window
		lines = append(lines, s.Caller+number("rate", w.Rate(w.Requests))+number("errors", w.Rate(w.Errors))+number("mean", w.Duration.Mean()))
	}
	return strings.Join(lines, "\n")
}

func wantRows(t *testing.T, snap *Snapshot, want ...string) {
	t.Helper()
	if got := rows(snap); got != strings.Join(want, "\n") {
		t.Errorf("got\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}

// timer writes a histogram of calls that each take one time, in its own unit.
func timer(name, labels string, rate, each float64) string {
	return fmt.Sprintf("%[1]s_bucket{%[2]s,le=\"%[5]v\"} +%[3]v/s\n%[1]s_bucket{%[2]s,le=\"+Inf\"} +%[3]v/s\n%[1]s_count{%[2]s} +%[3]v/s\n%[1]s_sum{%[2]s} +%[4]v/s\n",
		name, labels, rate, rate*each, 2*each)
}

func counter(name, labels string, rate float64) string {
	return fmt.Sprintf("%s{%s} +%v/s\n", name, labels, rate)
}

func istioCalls(reporter, from, to, result string, rate, millis float64) string {
	labels := fmt.Sprintf(`reporter=%q,source_canonical_service=%q,source_workload_namespace="shop",destination_service="%s-svc.shop.svc.cluster.local",%s`,
		reporter, from, to, result)
	if strings.Contains(result, "UH") {
		labels += `,destination_canonical_service="unknown"`
	} else {
		labels += fmt.Sprintf(`,destination_canonical_service=%q,destination_workload_namespace="shop"`, to)
	}
	return counter("istio_requests_total", labels, rate) + timer("istio_request_duration_milliseconds", labels, rate, millis)
}

func graphCalls(labels string, rate, client, server float64) string {
	const name = "traces_service_graph_request_"
	return counter(name+"total", labels, rate) + timer(name+"client_seconds", labels, rate, client) + timer(name+"server_seconds", labels, rate, server)
}

const (
	ok200      = `response_code="200",response_flags="-"`
	otelClient = "http_client_request_duration_seconds"
	otelServer = "http_server_request_duration_seconds"
	webInfo    = "target_info{service_name=\"web\"} 1\n"
)

var requestCases = map[string]struct {
	page string
	want []string
}{
	"OpenTelemetry HTTP": {webInfo +
		timer(otelClient, `server_address="stock",server_port="8080",http_response_status_code="200"`, 60, 0.02) +
		timer(otelClient, `server_address="stock.shop.svc.cluster.local",http_response_status_code="503"`, 20, 0.02) +
		timer(otelClient, `server_address="stock",http_response_status_code="404",error_type="404"`, 10, 0.02) +
		timer(otelClient, `server_address="stock",error_type="context.deadlineExceededError"`, 10, 0.02) +
		timer(otelServer, `server_address="shop.example",http_response_status_code="500"`, 5, 0.1) +
		timer(otelServer, `http_route="/healthz",http_response_status_code="503"`, 1, 0.1),
		[]string{"web>stock rate=100 failure=20 timeout=10 ignored=10 mean=0.02", "web rate=5 errors=5 mean=0.1"}},
	"the older names, without a unit": {webInfo +
		timer("http_client_duration", `net_peer_name="stock",http_status_code="200"`, 8, 30) + timer("http_client_duration", `net_peer_name="stock"`, 2, 30) +
		timer("rpc_client_duration_milliseconds", `rpc_service="shop.Pay",rpc_grpc_status_code="14"`, 4, 50),
		[]string{"web>shop.Pay rate=4 failure=4 mean=0.05", "web>stock rate=10 failure=2 mean=0.03"}},
	"both names at once": {webInfo +
		timer(otelClient, `server_address="stock",http_response_status_code="200"`, 8, 0.03) +
		timer("http_client_duration_milliseconds", `net_peer_name="stock",http_status_code="200"`, 8, 30),
		[]string{"web>stock rate=8 mean=0.03"}},
	"HTTP and RPC to one service": {webInfo +
		timer(otelClient, `server_address="stock",http_response_status_code="200"`, 8, 0.03) +
		timer("rpc_client_call_duration_seconds", `server_address="stock",rpc_status_code="DEADLINE_EXCEEDED"`, 2, 0.03),
		[]string{"web>stock rate=10 timeout=2 mean=0.03"}},
	"a database": {webInfo + timer("db_client_operation_duration_seconds", `db_namespace="web",error_type="57014"`, 3, 0.5),
		[]string{"web>web database rate=3 failure=3 mean=0.5"}},
	"a histogram of the same name with no result": {webInfo + timer(otelClient, `server_address="stock"`, 8, 0.03), []string{"web>stock rate=8 mean=0.03"}},
	"Micrometer": {
		timer("http_client_requests_seconds", `application="web",client_name="stock",status="IO_ERROR",outcome="UNKNOWN"`, 2, 0.1) +
			timer("http_client_requests_seconds", `application="web",client_name="stock",status="404",outcome="CLIENT_ERROR"`, 3, 0.1) +
			timer("http_server_requests_seconds", `application="web",uri="/a",status="502"`, 4, 0.2),
		[]string{"web>stock rate=5 failure=2 ignored=3 mean=0.1", "web rate=4 errors=4 mean=0.2"}},
	"go-grpc-middleware": {webInfo +
		counter("grpc_client_handled_total", `grpc_service="shop.Stock",grpc_code="OK"`, 7) +
		counter("grpc_client_handled_total", `grpc_service="shop.Stock",grpc_code="Unavailable"`, 3) +
		counter("grpc_client_handled_total", `grpc_service="grpc.health.v1.Health",grpc_code="OK"`, 1) +
		timer("grpc_client_handling_seconds", `grpc_service="shop.Stock",grpc_type="unary"`, 9, 0.01) +
		timer("grpc_client_handling_seconds", `grpc_service="shop.Stock",grpc_type="bidi_stream"`, 1, 600),
		[]string{"web>shop.Stock rate=10 failure=3 mean=0.01"}},
	"ingress-nginx": {webInfo +
		counter("nginx_ingress_controller_requests", `namespace="shop",service="stock",status="5xx"`, 2) +
		counter("nginx_ingress_controller_requests", `namespace="shop",service="stock",status="499"`, 1),
		[]string{"web>stock rate=3 failure=2 canceled=1"}},
	"Traefik": {webInfo +
		counter("traefik_service_requests_total", `service="stock@file",protocol="grpc",code="2"`, 9) +
		counter("traefik_service_requests_total", `service="stock@file",protocol="grpc",code="14"`, 1) +
		counter("traefik_service_requests_total", `service="api@internal",protocol="http",code="200"`, 1),
		[]string{"web>stock rate=10 failure=1"}},
	"Istio": {
		istioCalls("source", "web", "pay", ok200+`,grpc_response_status="0"`, 50, 20) +
			istioCalls("source", "web", "pay", ok200+`,grpc_response_status="14"`, 20, 20) +
			istioCalls("source", "web", "pay", `response_code="503",response_flags="UO"`, 10, 0.01) +
			istioCalls("source", "web", "pay", `response_code="503",response_flags="UH"`, 15, 20) +
			istioCalls("source", "web", "pay", `response_code="504",response_flags="URX,UT"`, 5, 20) +
			istioCalls("destination", "web", "pay", ok200+`,grpc_response_status="14"`, 70, 10),
		[]string{"web>pay rate=100 failure=35 timeout=5 rejected_full=10 mean=0.02", "pay rate=70 errors=70 mean=0.01"}},
	"Linkerd": {webInfo +
		counter("response_total", `direction="outbound",dst_service="stock",dst_namespace="shop",status_code="200",classification="failure"`, 4) +
		timer("response_latency_ms", `direction="outbound",dst_service="stock",dst_namespace="shop"`, 4, 25) +
		counter("response_total", `direction="inbound",status_code="200",classification="success"`, 6) +
		counter("response_total", `direction="inbound",target_port="4191",classification="success"`, 1) +
		counter("response_total", `handler="/"`, 99),
		[]string{"web>stock rate=4 failure=4 mean=0.025", "web rate=6"}},
	"a service graph": {
		graphCalls(`client="user",server="web",connection_type="virtual_node"`, 5, 0, 0.2) +
			graphCalls(`client="web",server="stock",failed="false"`, 9, 0.05, 0.04) + graphCalls(`client="web",server="stock",failed="true"`, 1, 0.05, 0.04) +
			counter("traces_service_graph_request_failed_total", `client="web",server="stock",failed="true"`, 1) +
			graphCalls(`client="stock",server="unknown",connection_type="virtual_node"`, 2, 0.3, 0),
		[]string{"stock>unknown callee of stock rate=2 mean=0.3", "user>web rate=5 mean=0.2", "web>stock rate=10 failure=1 mean=0.05",
			"stock rate=10 errors=1 mean=0.04", "web rate=5 mean=0.2"}},
	"Sentinel for Go": {
		counter("sentinel_go_handled_total", `app="web",resource="stock",result="pass"`, 4) +
			counter("sentinel_go_handled_total", `app="web",resource="stock",result="block",block_type="BlockTypeCircuitBreaking"`, 3) +
			counter("sentinel_go_handled_total", `app="web",resource="stock",result="block",block_type="BlockTypeIsolation"`, 2) +
			counter("sentinel_go_handled_total", `app="web",resource="stock",result="block",block_type="BlockTypeFlowControl"`, 1),
		[]string{"web>stock rate=10 rejected_open=3 rejected_full=2 rejected_rate=1"}},
}

func TestRequestTelemetry(t *testing.T) {
	t.Parallel()
	for name, c := range requestCases {
		t.Run(name, func(t *testing.T) {
			wantRows(t, watched(t, growing(c.page)), c.want...)
			synctest.Test(t, func(t *testing.T) {
				s := store{scrape: func(now time.Time) map[string]string { return map[string]string{"pods": at(c.page, age(now))} }}
				wantRows(t, once(t, Config{Prometheus: "prom:1", Transport: network{"prom": s.serve}}), c.want...)
			})
		})
	}
}

func TestNamesWithDotsReadTheSame(t *testing.T) {
	wantRows(t, watched(t, growing(`
{"target_info","service.name"="web"} 1
{"http.client.request.duration_count","server.address"="stock","http.response.status_code"="500"} +4/s
{"http.client.request.duration_sum","server.address"="stock","http.response.status_code"="500"} +1/s`)), "web>stock rate=4 failure=4 mean=0.25")
}

func TestBothEndsOfACallAreKeptApart(t *testing.T) {
	edges := watched(t, growing(istioCalls("source", "web", "pay", `response_code="503",response_flags="URX"`, 10, 30)+
		istioCalls("destination", "web", "pay", ok200, 20, 10)+istioCalls("destination", "unknown", "pay", ok200, 1, 10))).Edges
	if len(edges) != 2 || !edges[0].Outside || !edges[0].CalleeOnly || edges[1].Outside || edges[1].CalleeOnly || len(edges[1].Served) != 1 {
		t.Fatalf("got %+v", edges)
	}
	caller, callee := edges[1].Instances[0].Window, edges[1].Served[0].Window
	valuetest.Equal(t, "the caller's median", caller.SlotTime.Quantile(0.5), 0.03)
	valuetest.Equal(t, "exhausted retries", caller.Rate(caller.RetriesExhausted), 10)
	valuetest.Equal(t, "the callee's rate", callee.Rate(callee.Requests), 20)
	valuetest.Equal(t, "the callee's mean", callee.Duration.Mean(), 0.01)
}

func TestSentinelsBreakerIsKnownByItsChanges(t *testing.T) {
	const change = "sentinel_go_circuit_breaker_state_changed_total{resource=\"a\",from_state=%q,to_state=%q} %d\n"
	for opened, want := range map[int]BreakerState{2: Closed, 3: Opened} {
		page := fmt.Sprintf(change+change+change, "Closed", "Open", opened, "Open", "HalfOpen", 9, "HalfOpen", "Closed", 2)
		if got := only(t, saved(t, page)).Breaker.State; got != want {
			t.Errorf("opened %d times and closed twice: %s", opened, got)
		}
	}
}

func TestSentinelForJavaGivesASampleForEachSecond(t *testing.T) {
	wantRows(t, watched(t, func(second int) string {
		page := "# HELP web sentinel_metrics\n"
		// It hands over two seconds at every other read, and nothing between.
		for i := range 2 * (second % 2) {
			for kind, n := range map[string]int{"passQps": 80, "blockQps": 20, "exceptionQps": 8, "rt": 30} {
				page += fmt.Sprintf("web{resource=\"stock\",classification=\"0\",type=%q} %d %d\n", kind, n, 1_700_000_000_000+1000*(second+i))
			}
		}
		return page
	}), "web>stock rate=80 failure=6.4 rejected_rate=16 mean=0.03") // two of the window's five reads had samples
}
