package scrape

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

// scrapedFor writes the samples of pages, by their target's labels, as scraped
// every 15 s for three minutes. Their times count in a unit of this many a second.
func scrapedFor(pages map[string]func(second int) string, start time.Time, unit int64) string {
	var samples strings.Builder
	for i, target := range slices.Sorted(maps.Keys(pages)) {
		for second := 0; second <= 180; second += 15 {
			for _, line := range storedLine.FindAllStringSubmatch("up 1\n"+pages[target](second), -1) {
				labels := strings.TrimSuffix(target+","+strings.Trim(line[2], "{}"), ",")
				fmt.Fprintf(&samples, "%s{%s} %s %d\n", line[1], labels, line[3], unit*(start.Unix()+int64(second+1+i)))
			}
		}
	}
	return samples.String()
}

// await asks for a page until it says something.
func await(t *testing.T, url, want string) {
	for giveUp := time.Now().Add(time.Minute); time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
		if resp, err := http.Get(url); err == nil {
			body, _ := io.ReadAll(resp.Body)
			if _ = resp.Body.Close(); strings.Contains(string(body), want) {
				return
			}
		}
	}
	t.Fatalf("%s never said %q", url, want)
}

// servers start a real one that holds the samples.
var servers = map[string]func(t *testing.T, address string, samples func(unit int64) string){
	"Prometheus": func(t *testing.T, address string, samples func(int64) string) {
		data := t.TempDir()
		load := exec.Command(testprog.Find(t, "promtool"), "tsdb", "create-blocks-from", "openmetrics", save(t, "samples", samples(1)+"# EOF\n"), data)
		if out, err := load.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		testprog.Serve(t, address, "prometheus", "--config.file="+save(t, "empty.yml", ""), "--web.listen-address="+address, "--storage.tsdb.path="+data)
		await(t, "http://"+address+"/-/ready", "is Ready")
	},
	"VictoriaMetrics": func(t *testing.T, address string, samples func(int64) string) {
		testprog.Serve(t, address, "victoria-metrics", "-httpListenAddr="+address, "-storageDataPath="+t.TempDir())
		// A pair of agents sends everything twice.
		resp, err := http.Post("http://"+address+"/api/v1/import/prometheus", "text/plain", strings.NewReader(samples(1000)+samples(1000)+"last 1\n"))
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		await(t, "http://"+address+"/api/v1/label/__name__/values", "last")
		await(t, "http://"+address+"/internal/force_flush", "")
	},
}

func TestAServersOwnSumsAgreeWithItsSamples(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address, began := testprog.FreeAddress(t), time.Now().Add(-3*time.Hour).Truncate(2*time.Hour)
			start(t, address, func(unit int64) string { return scrapedFor(summedFleet(), began, unit) })
			checkSums(t, Config{Prometheus: address, At: began.Add(3 * time.Minute), History: 2 * time.Minute})
		})
	}
}

func summedFleet() map[string]func(int) string {
	web := istioCalls("source", "web", "pay", ok200, 30, 20) + istioCalls("source", "web", "pay", `response_code="503",response_flags="UO"`, 2, 20)
	pay := istioCalls("destination", "web", "pay", ok200, 40, 10)
	cart := callsTo("db", 7) + timer(otelServer, `http_route="/metrics",http_response_status_code="200"`, 9, 0.1)
	return map[string]func(int) string{
		`job="mesh",instance="web-1"`: growing(web),
		`job="mesh",instance="web-2"`: growing(web),
		// A restart must be no dip in the sum.
		`job="mesh",instance="web-3"`: func(second int) string { return at(web, (second+1000)%1090) },
		`job="mesh",instance="pay-1"`: growing(pay),
		// The first errors are in a series that has one sample.
		`job="apps",instance="n-1",app="new"`: func(second int) string {
			return at(callsTo("db", 5), second) + strings.Repeat(strings.Replace(answered(503, 30), `"a"`, `"db"`, 1), second/165)
		},
		`job="mesh",instance="pay-2"`:           growing(pay + istioCalls("destination", "web", "pay", `response_code="500"`, 10, 10)),
		`job="apps",instance="c-1",app="cart"`:  growing(cart + timer(otelServer, `http_route="/a",http_response_status_code="500"`, 3, 0.1)),
		`job="apps",instance="s-1",app="stock"`: growing(callsTo("db", 4) + counter("go_sql_wait_count_total", `db_name="main"`, 1)),
	}
}

func checkSums(t *testing.T, cfg Config) {
	others := []string{"cart rate=3 errors=3 mean=0.1", "pay rate=40 mean=0.01", "pay rate=50 errors=10 mean=0.01"}
	edges := []string{"cart>db rate=7 mean=0.5", "new>db rate=7 failure=2 mean=0.3571", "stock>db rate=4 mean=0.5", "stock>main"}
	wantRows(t, once(t, cfg), slices.Concat(edges, []string{"web>pay x3 rate=96 rejected_full=6 mean=0.02"}, others)...)

	cfg.sumFrom = 1
	all := drain(t, open(t, cfg))
	last := all[len(all)-1]
	wantRows(t, last, slices.Concat(edges, []string{"web>pay rate=96 rejected_full=6 mean=0.02"}, others)...)
	e := last.Edges[len(last.Edges)-1]
	if in := e.Instances[0]; !in.Summed || in.Covers != 3 || len(e.Served) != 1 || last.Servers[2].Source != "mesh/pay-2" || last.Servers[2].Summed || last.Notes != nil {
		t.Errorf("got %+v", last)
	}
	valuetest.Equal(t, "the callers' median", e.Instances[0].Window.SlotTime.Quantile(0.5), 0.02)
	valuetest.Equal(t, "an instance's median", last.Servers[2].Window.Duration.Quantile(0.5), 0.01)
	var steps Counts
	for _, snap := range all {
		if i := slices.IndexFunc(snap.Edges, func(e Edge) bool { return e.Caller == "web" }); i >= 0 {
			steps = steps.Then(snap.Edges[i].Instances[0].Step)
		}
	}
	valuetest.Equal(t, "the time that the steps cover", Known(steps.Seconds), 120)
	valuetest.Near(t, "their rate", steps.Rate(steps.Arrivals), 96, 0.05)
}
