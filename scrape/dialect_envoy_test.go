package scrape

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

func envoyPage(second int) string {
	return at(strings.ReplaceAll(`
envoy_cluster_upstream_rq_completed{@} +100/s
envoy_cluster_upstream_rq_total{@} +110/s
envoy_cluster_upstream_rq_xx{envoy_response_code_class="2",@} +70/s
envoy_cluster_upstream_rq_xx{envoy_response_code_class="5",@} +30/s
envoy_cluster_upstream_rq{envoy_response_code="200",@} +70/s
envoy_cluster_upstream_rq_pending_overflow{@} +12/s
envoy_cluster_upstream_rq_active_overflow{@} +8/s
envoy_cluster_upstream_cx_overflow{@} +500/s
envoy_cluster_upstream_rq_timeout{@} +4/s
envoy_cluster_upstream_rq_retry{@} +30/s
envoy_cluster_upstream_rq_retry_overflow{@} +2/s
envoy_cluster_upstream_rq_active{@} 50
envoy_cluster_upstream_rq_pending_active{@} 3
envoy_cluster_circuit_breakers_default_rq_open{@} 1
envoy_cluster_upstream_rq_time_bucket{@,le="100"} 0
envoy_cluster_upstream_rq_time_bucket{@,le="250"} +76/s
envoy_cluster_upstream_rq_time_bucket{@,le="+Inf"} +76/s
envoy_cluster_upstream_rq_time_sum{@} +15200/s
envoy_cluster_upstream_rq_time_count{@} +76/s
envoy_cluster_membership_total{@} 4
envoy_cluster_outlier_detection_ejections_active{@} 1
envoy_server_uptime{} +1/s
`, "@", `envoy_cluster_name="stock"`), second)
}

func TestEnvoy(t *testing.T) {
	snap := watched(t, envoyPage)
	in := only(t, snap)
	if snap.Edges[0].Caller != "host:1" || in.Breaker.State != Closed || in.Members != Known(4) || in.MembersOut != Known(1) {
		t.Errorf("got %+v", snap.Edges[0])
	}
	valuetest.Equal(t, "the rate", rate(in), 100)
	wantRates(t, in, map[Outcome]float64{Success: 70, Ignored: 0, Failure: 6, Timeout: 4, RejectedFull: 20})
	valuetest.Equal(t, "retries a call", in.Window.Retries.Over(in.Window.FirstAttempts), 0.3)
	valuetest.Equal(t, "the mean", in.Window.SlotTime.Mean(), 0.2)
	valuetest.Equal(t, "the median", in.Window.SlotTime.Quantile(0.5), 0.175)
	wantPool(t, in, Bulkhead{InUse: Known(50), Queued: Known(3), AtLimit: true})
	wantText(t, fmt.Sprint(snap.Sources[0].Notes), "track_remaining")

	allOut := strings.Replace(envoyPage(1), `ejections_active{envoy_cluster_name="stock"} 1`, `ejections_active{envoy_cluster_name="stock"} 4`, 1)
	if b := only(t, saved(t, allOut)).Breaker; b.State != Opened {
		t.Errorf("with every host ejected: %+v", b)
	}
}

func TestEnvoySizeIsTheLimitThatBinds(t *testing.T) {
	for connections, want := range map[string]Value{
		"envoy_cluster_upstream_cx_total{@} 9\nenvoy_cluster_upstream_cx_http2_total{@} 9": Known(1024),
		"envoy_cluster_upstream_cx_total{@} 9\nenvoy_cluster_upstream_cx_http2_total{@} 0": Known(10), // HTTP/1.1 or TCP
		"envoy_cluster_upstream_cx_total{@} 0":                                             {},
		"":                                                                                 {},
	} {
		in := only(t, saved(t, strings.ReplaceAll(connections+`
envoy_cluster_upstream_rq_active{@} 6
envoy_cluster_upstream_rq_pending_active{@} 0
envoy_cluster_upstream_cx_active{@} 10
envoy_cluster_circuit_breakers_default_cx_open{@} 1
envoy_cluster_circuit_breakers_default_remaining_cx{@} 0
envoy_cluster_circuit_breakers_default_remaining_pending{@} 20
envoy_cluster_circuit_breakers_default_remaining_rq{@} 1018`, "@", `envoy_cluster_name="a"`)))
		wantPool(t, in, Bulkhead{Size: want, InUse: Known(6), Queued: Known(0), QueueSize: Known(20)})
	}
}

// The pages are worked out from what became of each request, by the rules of
// Envoy's router and connection pool.
func TestEnvoyCountsEachRejectionOnce(t *testing.T) {
	type traffic struct{ good, bad, retried, queueFull, overLimit, timedOut, abandoned float64 }
	rapid.Check(t, func(r *rapid.T) {
		count := func() float64 { return rapid.SampledFrom([]float64{0, 1, 20, 500}).Draw(r, "count") }
		n := traffic{1 + count(), count(), count(), count(), count(), count(), count()}
		pending := n.queueFull
		if rapid.Bool().Draw(r, "counted in both") {
			pending += n.overLimit
		}
		serverErrors := n.bad + n.queueFull + n.overLimit + n.timedOut
		cutOff := map[string]float64{"http1": 0, "http2": 0}
		cutOff[rapid.SampledFrom([]string{"http1", "http2"}).Draw(r, "protocol")] = n.timedOut + n.abandoned
		page := strings.ReplaceAll(fmt.Sprintf(`
envoy_cluster_upstream_rq_completed{@} +%v/s
envoy_cluster_upstream_rq_total{@} +%v/s
envoy_cluster_upstream_rq_retry{@} +%v/s
envoy_cluster_upstream_rq_xx{envoy_response_code_class="2",@} +%v/s
envoy_cluster_upstream_rq_xx{envoy_response_code_class="5",@} +%v/s
envoy_cluster_upstream_rq_pending_overflow{@} +%v/s
envoy_cluster_upstream_rq_active_overflow{@} +%v/s
envoy_cluster_upstream_rq_timeout{@} +%v/s
envoy_cluster_upstream_rq_tx_reset{@} +%v/s
envoy_cluster_upstream_cx_destroy_local_with_active_rq{@} +%v/s`,
			n.good+serverErrors, n.good+n.bad+n.retried+n.timedOut+n.abandoned, n.retried, n.good, serverErrors,
			pending, n.overLimit, n.timedOut, cutOff["http2"], cutOff["http1"]), "@", `envoy_cluster_name="a"`)
		var source dialect.Source
		var step Counts
		for second := range 2 {
			read, _ := source.ReadText(strings.NewReader(at(page, 1+second)), time.Unix(int64(second), 0))
			step = edgesOf(read)[0].Step
		}
		want := [NumOutcomes]Value{
			Success: Known(n.good), Ignored: Known(0), Failure: Known(n.bad),
			Timeout: Known(n.timedOut), RejectedFull: Known(n.queueFull + n.overLimit),
		}
		if step.Calls != want {
			r.Fatalf("%+v gave %v", n, step.Calls)
		}
	})
}

func TestEnvoyCountsATimeoutInMidBodyOnce(t *testing.T) {
	in := only(t, watched(t, growing(strings.ReplaceAll(`
envoy_cluster_upstream_rq_completed{@} +10/s
envoy_cluster_upstream_rq_xx{envoy_response_code_class="2",@} +10/s
envoy_cluster_upstream_rq_timeout{@} +4/s`, "@", `envoy_cluster_name="a"`))))
	wantRates(t, in, map[Outcome]float64{Success: 6, Ignored: 0, Failure: 0, Timeout: 4})
}

func TestOnlyInASidecarAreItsOwnClustersLeftOut(t *testing.T) {
	var page string
	names := []string{"agent", "zipkin", "sds-grpc", "InboundPassthroughClusterIpv4", "xds-grpc;"}
	for _, name := range names {
		page += fmt.Sprintf("envoy_cluster_upstream_rq_active{cluster_name=%q} 1\n", name)
	}
	sidecar := saved(t, page)
	if wantText(t, fmt.Sprint(sidecar.Sources[0].Notes), "proxyStatsMatcher"); !sidecar.Sources[0].Up || sidecar.Edges != nil {
		t.Errorf("got %+v", sidecar)
	}
	if plain := saved(t, strings.ReplaceAll(page, "{", "{envoy_")); len(plain.Edges) != len(names) {
		t.Errorf("got %+v", plain)
	}
}

func TestIstiosDefaultLimitsAreNoLimits(t *testing.T) {
	snap := saved(t, strings.ReplaceAll(`
envoy_cluster_upstream_rq_active{@} 5
envoy_cluster_upstream_rq_pending_active{@} 0
envoy_cluster_circuit_breakers_default_remaining_rq{@} 4294967290
envoy_cluster_circuit_breakers_default_remaining_pending{@} 4294967295`, "@", `cluster_name="a"`))
	wantPool(t, only(t, snap), Bulkhead{Unlimited: true, InUse: Known(5), Queued: Known(0)})
	if notes := snap.Sources[0].Notes; notes != nil {
		t.Errorf("got the notes %q", notes)
	}
}

func TestIstio(t *testing.T) {
	const own = `envoy_cluster_upstream_rq_active{cluster_name="xds-grpc"} 1`
	snap := watched(t, growing(own+strings.ReplaceAll(`
envoy_cluster_upstream_rq_completed{@} +10/s
envoy_cluster_upstream_rq{response_code_class="2xx",@} +9/s
envoy_cluster_upstream_rq{response_code="200",@} +9/s
envoy_cluster_upstream_rq{response_code_class="5xx",@} +1/s`, "@", `cluster_name="outbound|9080|v2|reviews.shop.svc.cluster.local"`)))
	in := only(t, snap)
	if e := snap.Edges[0]; e.Dependency != "reviews.shop.svc.cluster.local:9080/v2" || e.Target != "reviews" || in.Bulkhead != nil || in.Breaker != nil {
		t.Errorf("got %+v", e)
	}
	wantRates(t, in, map[Outcome]float64{Success: 9, Ignored: 0, Failure: 1})
	valuetest.Unknown(t, "first attempts, when retries are hidden", in.Window.FirstAttempts)
	wantText(t, fmt.Sprint(snap.Sources[0].Notes), "proxyStatsMatcher")
}

func TestEnvoyClustersWithDotsInTheirNames(t *testing.T) {
	page := `
envoy_cluster_upstream_rq_total{envoy_cluster_name="pay"} +1/s
envoy_cluster_internal_upstream_rq_completed{envoy_cluster_name="pay"} +1/s
envoy_cluster_example_com_upstream_rq_total{envoy_cluster_name="pay"} +2/s
envoy_cluster_example_com_external_upstream_rq_completed{envoy_cluster_name="pay"} +2/s
envoy_cluster_internal_upstream_rq_total{envoy_cluster_name="db"} +3/s
envoy_cluster_my_shop_svc_cluster_local_upstream_rq_total{envoy_cluster_name="cart"} +4/s`
	page += regexp.MustCompile(`upstream_rq_total(.*) \S+`).ReplaceAllString(page, "upstream_rq_retry$1 0")
	want := []string{"host:1>cart.my-shop.svc.cluster.local rate=4", "host:1>db.internal rate=3", "host:1>pay rate=1", "host:1>pay.example.com rate=2"}
	wantRows(t, watched(t, growing(page)), want...)
}

func TestEnvoyInPanicIsNotAnOpenBreaker(t *testing.T) {
	for line, want := range map[string]BreakerState{
		`envoy_cluster_lb_healthy_panic{@} +9/s`:                             Closed,
		`envoy_cluster_upstream_rq_xx{envoy_response_code_class="2",@} +9/s`: Closed,
		`envoy_cluster_lb_healthy_panic{@} 0`:                                Opened,
	} {
		in := only(t, watched(t, growing(strings.ReplaceAll(line+`
envoy_cluster_upstream_rq_completed{@} +9/s
envoy_cluster_membership_total{@} 2
envoy_cluster_outlier_detection_ejections_active{@} 2`, "@", `envoy_cluster_name="a"`))))
		if in.Breaker.State != want || in.Panic != (want == Closed) || in.MembersOut != Known(2) {
			t.Errorf("with %s: %+v, panic %v", line, in.Breaker, in.Panic)
		}
	}
}

func TestEnvoysGRPCFailuresComeOutOfThe200s(t *testing.T) {
	const http2 = `
envoy_cluster_upstream_cx_http2_total{@} 1
envoy_cluster_upstream_rq_completed{@} +10/s
envoy_cluster_upstream_rq_xx{envoy_response_code_class="2",@} +10/s`
	page := func(lines string) func(int) string {
		return growing(strings.ReplaceAll(lines, "@", `envoy_cluster_name="a"`))
	}
	in := only(t, watched(t, page(http2+"\nenvoy_cluster_grpc_failure{@} +4/s\nenvoy_cluster_grpc_5{@} +1/s")))
	wantRates(t, in, map[Outcome]float64{Success: 6, Failure: 3, Ignored: 1})
	wantText(t, fmt.Sprint(watched(t, page(http2)).Sources[0].Notes), "grpc_stats")
}

func TestEnvoysCountersThatAProtocolLeavesAtZeroAreNoRate(t *testing.T) {
	for sent, want := range map[string]Value{"0": {}, "+5/s": Known(5)} {
		in := only(t, watched(t, growing(strings.ReplaceAll(`
envoy_cluster_upstream_cx_total{@} +5/s
envoy_cluster_upstream_rq_retry{@} 0
envoy_cluster_upstream_rq_completed{@} 0
envoy_cluster_upstream_rq_total{@} `+sent, "@", `envoy_cluster_name="a"`))))
		if rate(in) != want {
			t.Errorf("with %s sent, the rate is %v", sent, rate(in))
		}
	}
}
