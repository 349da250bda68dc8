package scrape

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

// fleet watches several pages, by their hosts.
func fleet(t *testing.T, aliases map[string]string, pages map[string]string) (snap *Snapshot) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cfg, hosts := Config{Aliases: aliases}, network{}
		for _, host := range slices.Sorted(maps.Keys(pages)) {
			cfg.Sources = append(cfg.Sources, host+":1")
			hosts[host] = func(w http.ResponseWriter, r *http.Request) { static(at(pages[host], age(time.Now())))(w, r) }
		}
		cfg.Transport = hosts
		snap = once(t, cfg)
	})
	return snap
}

func otelService(namespace, name string) string {
	return fmt.Sprintf("target_info{service_name=%q,k8s_namespace_name=%q} 1\n", name, namespace)
}

func callsTo(host string, rate float64) string {
	return timer(otelClient, fmt.Sprintf(`server_address=%q,http_response_status_code="200"`, host), rate, 0.5)
}

func TestEverySpellingOfAServiceLinksToIt(t *testing.T) {
	serves := timer("rpc_server_call_duration_seconds", `rpc_method="shop.Stock/Get",rpc_status_code="OK"`, 1, 0.5)
	for page, want := range map[string]string{
		callsTo("stock:8080", 1):                                                                      "web>stock rate=1 mean=0.5",
		callsTo("stock.shop", 1):                                                                      "web>stock rate=1 mean=0.5",
		callsTo("stock-0.stock.shop.svc.corp.", 1):                                                    "web>stock rate=1 mean=0.5",
		callsTo("10.0.0.7:8080", 1):                                                                   "web>stock rate=1 mean=0.5",
		callsTo("stock.example.com", 1):                                                               "web>stock.example.com rate=1 mean=0.5",
		counter("resil_arrivals_total", `dependency="stock.shop.svc:80"`, 1):                          "web>stock.shop.svc:80>stock rate=1",
		counter("grpc_client_handled_total", `grpc_service="shop.Stock",grpc_code="OK"`, 1):           "web>shop.Stock>stock rate=1",
		counter("traefik_service_requests_total", `service="shop-stock-80@kubernetes",code="200"`, 1): "web>stock rate=1",
	} {
		snap := fleet(t, nil, map[string]string{"a": otelService("shop", "web") + page, "10.0.0.7": otelService("shop", "stock") + serves})
		wantRows(t, snap, want, "stock rate=1 mean=0.5")
	}
}

func TestTwoNamespacesAreTwoServices(t *testing.T) {
	pages := map[string]string{
		"a": otelService("shop", "web") + callsTo("stock", 5) + callsTo("stock.test.svc.cluster.local", 1),
		"b": otelService("shop", "stock") + callsTo("db", 2),
		"c": otelService("test", "stock") + callsTo("db", 3),
	}
	wantRows(t, fleet(t, map[string]string{"stock.test": "trial"}, pages),
		"stock.shop>db rate=2 mean=0.5", "trial>db rate=3 mean=0.5", "web>stock.shop rate=5 mean=0.5", "web>trial rate=1 mean=0.5")
}

func TestOneCallThatSeveralSystemsReportIsOneRow(t *testing.T) {
	const cluster = `cluster_name="outbound|80||stock-svc.shop.svc.cluster.local"`
	var (
		library = otelService("shop", "web") + callsTo("stock", 10)
		graph   = graphCalls(`client="web",server="stock"`, 1, 0.1, 0.1)
		sidecar = istioCalls("source", "web", "stock", ok200+`,grpc_response_status="13"`, 10, 20) + counter("envoy_cluster_upstream_rq_completed", cluster, 10) +
			counter("envoy_cluster_upstream_rq_retry", cluster, 5) + "envoy_cluster_upstream_rq_active{" + cluster + "} 3\n"
		guard = `resilience4j_circuitbreaker_state{name="stock",state="open"} 1` + "\n" +
			counter("resilience4j_circuitbreaker_calls_seconds_count", `name="stock",kind="successful"`, 10) +
			counter("resilience4j_circuitbreaker_not_permitted_calls_total", `name="stock"`, 30)
	)
	wantRows(t, fleet(t, nil, map[string]string{"a": library, "b": graph}), "web>stock rate=10 mean=0.5", "stock rate=1 mean=0.1")
	wantRows(t, fleet(t, nil, map[string]string{"a": library, "b": library, "c": sidecar, "d": sidecar}), "web>stock x4 rate=20 mean=0.5")

	snap := fleet(t, nil, map[string]string{"a": sidecar})
	wantRows(t, snap, "web>stock rate=10 failure=10 mean=0.02")
	in := only(t, snap)
	valuetest.Equal(t, "Envoy's retries", in.Window.Rate(in.Window.Retries), 5)
	wantPool(t, in, Bulkhead{InUse: Known(3)})

	snap = fleet(t, nil, map[string]string{"a": library + guard, "b": graph})
	wantRows(t, snap, "web>stock rate=40 rejected_open=30 mean=0.5", "stock rate=1 mean=0.1")
	if in := only(t, snap); in.Breaker.State != Opened || !in.Window.SlotTime.Quantile(0.99).IsKnown() || len(snap.Edges[0].Served) != 1 {
		t.Errorf("got %+v", snap.Edges[0])
	}
}

func TestAClustersMembersAreCountedOneByOne(t *testing.T) {
	page := counter("resil_arrivals_total", `caller="a",dependency="b"`, 10) +
		counter("resil_cluster_member_attempts_total", `caller="a",dependency="b",member="bad"`, 4) +
		counter("resil_cluster_member_failures_total", `caller="a",dependency="b",member="bad"`, 3) +
		`resil_cluster_member_out{caller="a",dependency="b",member="bad"} 1` + "\n" +
		counter("resil_cluster_member_attempts_total", `caller="a",dependency="b",member="good"`, 6)
	members := fleet(t, nil, map[string]string{"a": page, "b": page}).Edges[0].Members
	if len(members) != 2 || !members[0].Out || members[1].Out {
		t.Fatalf("got %+v", members)
	}
	valuetest.Equal(t, "both callers' failures", members[0].Window.Rate(members[0].Window.Errors), 6)
}
