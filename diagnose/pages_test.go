package diagnose_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// livePages serves a page for each host. A value written "+5" is a counter
// that grows by 5 a second, and "1,9" a gauge that takes those values in turn.
type livePages struct {
	start time.Time
	pages map[string]string
}

func (p livePages) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	fmt.Fprint(w, pageAt(p.pages[r.URL.Host], int(time.Since(p.start).Seconds())))
	return w.Result(), nil
}

func pageAt(page string, second int) string {
	var text strings.Builder
	for line := range strings.Lines(strings.TrimSpace(page)) {
		line = strings.TrimSpace(line)
		cut := strings.LastIndex(line, " ")
		values := strings.Split(line[cut+1:], ",")
		value := values[second%len(values)]
		if rate, err := strconv.ParseFloat(value, 64); err == nil && value[0] == '+' {
			value = fmt.Sprint(rate * float64(100+second))
		}
		fmt.Fprintln(&text, line[:cut], value)
	}
	return text.String()
}

// checkOnce gives the report that the check command would.
func checkOnce(t *testing.T, config scrape.Config) (last *diagnose.Report) {
	config.Once = true
	feed, err := scrape.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	defer feed.Close()
	analyzer := diagnose.NewAnalyzer()
	for {
		snapshot, err := feed.Next(t.Context())
		if err != nil {
			return last
		}
		last = analyzer.Observe(snapshot)
	}
}

func checkLive(t *testing.T, pages ...string) (r *diagnose.Report) {
	synctest.Test(t, func(t *testing.T) {
		live := livePages{time.Now(), map[string]string{}}
		config := scrape.Config{Transport: live}
		for i, page := range pages {
			host := simHost("app", i)
			live.pages[host], config.Sources = page, append(config.Sources, "http://"+host+"/metrics")
		}
		r = checkOnce(t, config)
	})
	return r
}

func checkSaved(t *testing.T, page string) *diagnose.Report {
	path := filepath.Join(t.TempDir(), "app.prom")
	if err := os.WriteFile(path, []byte(pageAt(page, 0)), 0o600); err != nil {
		t.Fatal(err)
	}
	return checkOnce(t, scrape.Config{Sources: []string{path}})
}

func alertKinds(r *diagnose.Report) string {
	var kinds []string
	for _, a := range r.Alerts {
		kinds = append(kinds, a.Kind)
	}
	return strings.Join(kinds, " ")
}

const (
	springOpen = `
		resilience4j_circuitbreaker_state{application="app",name="db",state="open",} 1
		resilience4j_circuitbreaker_state{application="app",name="db",state="closed",} 0
		resilience4j_circuitbreaker_not_permitted_calls_total{application="app",kind="not_permitted",name="db",} +20`
	springAnswers = `
		http_server_requests_seconds_count{application="app",outcome="SUCCESS",status="200",uri="/",} +50`
	springErrors = `
		http_server_requests_seconds_count{application="app",outcome="SERVER_ERROR",status="500",uri="/",} `
	resilOpen = `
		resil_breaker_state{caller="app",dependency="db",state="open"} 1
		resil_calls_total{caller="app",dependency="db",outcome="success"} 500
		resil_calls_total{caller="app",dependency="db",outcome="rejected_open"} +20
		resil_fallbacks_total{caller="app",dependency="db",outcome="success"} `
	envoyCluster = `
		envoy_cluster_upstream_rq_active{envoy_cluster_name="db"} 64
		envoy_cluster_upstream_rq_total{envoy_cluster_name="db"} +100
		envoy_cluster_upstream_rq_completed{envoy_cluster_name="db"} +100
		envoy_cluster_membership_total{envoy_cluster_name="db"} 4`
)

func TestAlertsAreTheSameLiveAndFromASavedPage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ page, want string }{
		"resil, fallbacks answer":       {resilOpen + "+20", "silent_open_breaker"},
		"resil, no fallback":            {resilOpen + "0", "breaker_open"},
		"resil, few fallbacks":          {resilOpen + "+5", "breaker_open"},
		"Resilience4j, no errors":       {springOpen + springAnswers, "silent_open_breaker"},
		"Resilience4j, stray errors":    {springOpen + springAnswers + springErrors + "+0.2", "silent_open_breaker"},
		"Resilience4j, matching errors": {springOpen + springAnswers + springErrors + "+20", "breaker_open"},
		"Resilience4j, no server":       {springOpen, "breaker_open"},
		"Envoy, healthy":                {envoyCluster + "\nenvoy_cluster_circuit_breakers_default_rq_open{envoy_cluster_name=\"db\"} 0", ""},
		"Envoy, at its limit":           {envoyCluster + "\nenvoy_cluster_circuit_breakers_default_rq_open{envoy_cluster_name=\"db\"} 1", "bulkhead_saturated"},
		"Envoy, one host ejected":       {envoyCluster + "\nenvoy_cluster_outlier_detection_ejections_active{envoy_cluster_name=\"db\"} 1", "members_out"},
		"sql, unlimited":                {"go_sql_in_use_connections{db_name=\"db\"} 900\ngo_sql_max_open_connections{db_name=\"db\"} 0", ""},
		"sql, full":                     {"go_sql_in_use_connections{db_name=\"db\"} 10\ngo_sql_max_open_connections{db_name=\"db\"} 10", "bulkhead_saturated"},
		"Hikari, half full":             {"hikaricp_connections_active{pool=\"db\"} 5\nhikaricp_connections_max{pool=\"db\"} 10", ""},
	} {
		t.Run(name, func(t *testing.T) {
			for how, r := range map[string]*diagnose.Report{"live": checkLive(t, c.page), "saved": checkSaved(t, c.page)} {
				if got := alertKinds(r); got != c.want || len(r.Dependencies) != 1 {
					t.Errorf("%s: %d rows and the alerts %q, want 1 and %q\n%s", how, len(r.Dependencies), got, c.want, describeReport(r))
				}
			}
		})
	}
}

func TestMembersOutSaysWhetherAnyAreLeft(t *testing.T) {
	for out, action := range map[string]string{"1": "the others carry their load", "4": "no healthy member is left"} {
		r := checkSaved(t, `
			resil_calls_total{caller="app",dependency="db",outcome="success"} 5
			resil_cluster_members{caller="app",dependency="db"} 4
			resil_cluster_members_out{caller="app",dependency="db"} `+out)
		wantText(t, r.Alerts[0].Message+". "+r.Alerts[0].Action, "db has "+out+" of 4 members out. ", action)
	}
}

func TestPoolThatIsFullAtOneReadIsNotSaturated(t *testing.T) {
	r := checkLive(t, "hikaricp_connections_active{pool=\"db\"} 10,2,3,1,2,10\nhikaricp_connections_max{pool=\"db\"} 10")
	if got := r.Dependencies[0].Bulkhead.Saturation.Or(0); len(r.Events) > 0 || got < 0.3 || got > 0.5 {
		t.Errorf("saturation is %v, want the mean of the reads, and no alert:\n%s", got, describeReport(r))
	}
}

func TestShortWindowIsEnoughForAnAlert(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		page := guardPage("closed", 17, 0) + `
			resil_calls_total{caller="app",dependency="cache",outcome="success"} +50
			resil_calls_total{caller="app",dependency="cache",outcome="failure"} +50`
		r := checkOnce(t, scrape.Config{
			Sources: []string{"http://app.test/metrics"}, Window: time.Second,
			Transport: livePages{time.Now(), map[string]string{"app.test": page}},
		})
		wantAlerts(t, r, "bulkhead_saturated app -> db", "dependency_failing app -> cache")
	})
}

func TestWhatIsUnknownIsNullAndEmptyListsAreEmpty(t *testing.T) {
	text, err := json.Marshal(checkSaved(t, "go_sql_in_use_connections{db_name=\"db\"} 3\ngo_sql_max_open_connections{db_name=\"db\"} 0"))
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, string(text), `"rate":null,"error_share":null,"mean_seconds":null,"p99_seconds":null,"amplification":null`, `"breaker":null`,
		`"bulkhead":{"size":null,"unlimited":true,"in_use":3,`, `"saturation":null,"reject_rate":null`, `"alerts":[],"causes":[]`, `"events":[]`)

	text, err = json.Marshal(diagnose.NewAnalyzer().Observe(&scrape.Snapshot{}))
	if err != nil || strings.Contains(string(text), "null") {
		t.Errorf("an empty snapshot gives %s, %v", text, err)
	}
}

func TestCallsThatWereRetriedGiveALowerBound(t *testing.T) {
	r := checkLive(t, `
		resilience4j_retry_calls_total{kind="successful_without_retry",name="db"} +2
		resilience4j_retry_calls_total{kind="successful_with_retry",name="db"} +8`)
	if row := r.Dependencies[0]; !row.AmplificationAtLeast || row.Amplification != scrape.Known(1.8) || alertKinds(r) != "retry_amplification" {
		t.Fatalf("amplification is %v, at least: %v\n%s", row.Amplification, row.AmplificationAtLeast, describeReport(r))
	}
	wantText(t, r.Alerts[0].Message, "at least 1.8 attempts per call")
}

// guardPage is an instance with 100 calls a second, of which slow take about a second.
func guardPage(state string, busy, slow int) string {
	return strings.NewReplacer("{", `{caller="app",dependency="db",`).Replace(fmt.Sprintf(`
		resil_breaker_state{state=%q} 1
		resil_calls_total{outcome="success"} +100
		resil_bulkhead_size{} 20
		resil_in_flight{} %d
		resil_busy_seconds_total{} +%[2]d
		resil_call_duration_seconds_bucket{le="0.01"} +%d
		resil_call_duration_seconds_bucket{le="0.9"} +%[3]d
		resil_call_duration_seconds_bucket{le="1"} +100
		resil_call_duration_seconds_bucket{le="+Inf"} +100
		resil_call_duration_seconds_count{} +100
		resil_call_duration_seconds_sum{} +%[2]d`, state, busy, 100-slow))
}

func TestFleetHidesNoInstanceInAnAverage(t *testing.T) {
	pages := []string{guardPage("open", 1, 0), guardPage("half_open", 1, 0), guardPage("closed", 19, 24)}
	for range 9 {
		pages = append(pages, guardPage("closed", 1, 0))
	}
	r := checkLive(t, pages...)
	row := r.Dependencies[0]
	if row.Instances != 12 || row.Rate != scrape.Known(1200) || row.Bulkhead.Size != scrape.Known(240) || row.Bulkhead.Saturation != scrape.Known(0.95) {
		t.Errorf("%d instances at %v, with the pools %+v", row.Instances, row.Rate, row.Bulkhead)
	}
	if row.Breaker.State != scrape.Opened || row.Breaker.OpenInstances != 2 || r.OpenBreakers != 2 {
		t.Errorf("the breaker is %+v", row.Breaker)
	}
	// 2% of all calls are slow. The mean of the twelve P99s would be 0.09 s.
	if p99 := row.P99Seconds.Or(0); p99 < 0.9 || p99 > 1 {
		t.Errorf("P99 is %v", p99)
	}
	wantText(t, describeReport(r), "the breaker is open on 2 of 12 instances", "short of slots on 1 of 12 instances: 95% of 20 slots")
}
