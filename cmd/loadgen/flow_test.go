package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// scenarioFor writes a scenario for the server, and any further files beside it.
func scenarioFor(t testing.TB, server *counter, text string, namesAndContents ...string) string {
	t.Helper()
	path := writeTemp(t, "s.yaml", "base_url: "+server.URL+"\n"+text)
	for file := range slices.Chunk(namesAndContents, 2) {
		if err := os.WriteFile(filepath.Join(filepath.Dir(path), file[0]), []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return path
}

type flowCounts struct {
	Name                          string
	Scheduled, Skipped, Completed int
	FailedChecks                  int                `json:"failed_checks"`
	ErrorShare                    float64            `json:"error_share"`
	Latency                       map[string]float64 `json:"latency_seconds"`
	LatencyAtLeast                []string           `json:"latency_at_least"`
	NotSentCauses                 map[string]int     `json:"not_sent_causes"`
}

type flowReport struct {
	flowCounts
	AskedRate       float64 `json:"asked_rate"`
	DeliveredRate   float64 `json:"delivered_rate"`
	DeliveredShare  float64 `json:"delivered_share"`
	Requests, Flows []flowCounts
	Groups          []checkGroup `json:"failed_check_groups"`
}

type checkGroup struct {
	Request, Check, Example string
	Count                   int
}

func (o outcome) flows(t testing.TB) (r flowReport) {
	t.Helper()
	o.report(t)
	if err := json.Unmarshal([]byte(o.stdout), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func runJSON(t testing.TB, status int, args ...string) flowReport {
	t.Helper()
	return invoke(t, append([]string{"run", "--json", "--quiet"}, args...)...).expect(t, status).flows(t)
}

func (c *counter) count(path string) int {
	return len(slices.DeleteFunc(c.requests(), func(r *http.Request) bool { return r.URL.Path != path }))
}

func TestAnswersThatFailACheckAreFailedRequests(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("X-Build", "7")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		n, _ := strconv.Atoi(r.URL.Query().Get("n"))
		switch n % 10 {
		case 0:
			fmt.Fprint(packed, `{"state": "paid", "items": []}`)
		case 1, 2:
			fmt.Fprint(packed, `{"state": "<b>open</b>", "items": [1]}`)
		case 3:
			w.WriteHeader(http.StatusBadGateway)
			fmt.Fprint(packed, "upstream\x1b[2J\ndown")
		default:
			fmt.Fprintf(packed, `{"state": "paid", "items": [1], "n": %d}`, n)
		}
	})
	path := scenarioFor(t, server, `requests:
  - name: cart
    url: /cart?n={{seq}}
    expect: {status: 2xx, headers: {x-build: 7}, body: state, json: {state: paid}, not_empty: json.items}`)
	file := filepath.Join(t.TempDir(), "run")
	r := runJSON(t, 1, "-n", "50", "--out", file, path)
	want := []checkGroup{
		{"cart", `json.state is "paid"`, `got "<b>open</b>"`, 10},
		{"cart", "json.items is not empty", "got []", 5},
		{"cart", "status is 2xx", "got 502: upstream\x1b[2J down", 5},
	}
	if r.FailedChecks != 20 || r.ErrorShare != 0.4 || !slices.Equal(r.Groups, want) {
		t.Errorf("%+v", r)
	}
	text := invoke(t, "report", file).expect(t, 1, "20 (40%), 20 of them under Failed checks", `10  cart: json.state is "paid"`, "upstream\ufffd[2J down")
	page := invoke(t, "report", "--html", file).expect(t, 1, "Failed checks", "&lt;b&gt;open")
	if strings.Contains(text.stdout, "\x1b") || strings.Contains(page.stdout, "<b>open") {
		t.Error("the server's text did not stay text")
	}
}

func TestAnExpectedFailureIsASuccessAndNoOtherIs(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(status)
		fmt.Fprint(w, `{"ok": true}`)
	})
	for request, want := range map[string]struct{ status, failedChecks int }{
		"{url: /404, expect: {status: [200, 404]}}":             {0, 0},
		"{url: /200, expect: {status: 404}}":                    {1, 4},
		"{url: /404, expect: {status: 404, json: {ok: false}}}": {1, 4},
		"{url: /500, expect: {json: {ok: true}}}":               {1, 0},
		"{url: /500, expect: {json: {ok: false}}}":              {1, 4},
		"{url: /500, save: {id: json.id}}":                      {1, 0},
		"{url: /200, save: {id: json.id}}":                      {1, 4},
		"{url: /200, save: {ok: json.ok}}":                      {0, 0},
	} {
		r := runJSON(t, want.status, "-n", "4", scenarioFor(t, server, "requests: ["+request+"]"))
		if r.FailedChecks != want.failedChecks || r.ErrorShare != float64(want.status) {
			t.Errorf("%s: %+v", request, r)
		}
		if strings.Contains(request, "/500") && len(r.Groups) > 0 && r.Groups[0].Check != "status is a success" {
			t.Errorf("an error page was put down to %s", r.Groups[0].Check)
		}
	}
}

func TestSavedValuesAreEscapedForTheirPlace(t *testing.T) {
	t.Parallel()
	const odd = `a/b c&d="é"<`
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "https://elsewhere.test/orders/17?a=b%20c")
		fmt.Fprint(w, `{"id": 9007199254740993, "zip": "123", "odd": "a/b c&d=\"\u00e9\"<", "list": [1, {"a": 2}]}`)
	})
	runJSON(t, 0, "-n", "1", scenarioFor(t, server, `requests:
  - steps:
    - url: /first
      save:
        id: json.id
        zip: json.zip
        odd: json.odd
        list: json.list
        next: header.Location
        number: {pattern: '/orders/(\d+)', in: header.Location}
        digits: {pattern: '\d+'}
    - url: /{{saved.odd}}/{{saved.id}}?q={{saved.odd}}
      headers: {X-Odd: "{{saved.odd}}"}
      json: '[{{saved.id}}, "{{saved.id}}", {{saved.zip}}, {{saved.odd}}, "x{{saved.odd}}", {{saved.list}}, {{saved.number}}, {{saved.digits}}]'
      expect: {json: {id: "{{saved.id}}"}}
    - {url: /form, headers: {Content-Type: application/x-www-form-urlencoded}, body: "v={{saved.odd}}"}
    - url: "{{saved.next}}"`))
	got := server.requests()
	const quoted = `a/b c&d=\"\u00e9\"<`
	for i, pair := range [][2]string{
		{got[1].RequestURI, "/" + url.PathEscape(odd) + "/9007199254740993?q=" + url.QueryEscape(odd)},
		{got[1].Header.Get("X-Odd"), odd},
		{server.bodies[1], `[9007199254740993, "9007199254740993", "123", "` + quoted + `", "x` + quoted + `", [1, {"a": 2}], 17, 9007199254740993]`},
		{server.bodies[2], "v=" + url.QueryEscape(odd)},
		{got[3].RequestURI, "/orders/17?a=b%20c"},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%d:\ngot  %s\nwant %s", i, pair[0], pair[1])
		}
	}
}

func TestASavedValueCannotAddAHeader(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"v": "a\r\nX-More: 1"}`) })
	r := runJSON(t, 1, "-n", "1", scenarioFor(t, server, `requests: [{steps: [{url: /a, save: {v: json.v}}, {url: /b, headers: {X: "{{saved.v}}"}}]}]`))
	if len(server.requests()) != 1 || !strings.Contains(r.Groups[0].Example, "line break") {
		t.Errorf("%+v", r)
	}
}

func TestEachFlowKeepsItsOwnValuesAndCookies(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		switch n := r.URL.Query().Get("n"); r.URL.Path {
		case "/in":
			http.SetCookie(w, &http.Cookie{Name: "s", Value: n, Secure: true})
			http.SetCookie(w, &http.Cookie{Name: "admin", Value: "1", Path: "/admin"})
			w.Header().Add("Set-Cookie", `p[a]={"b":"c"}`)
			w.Header().Add("Set-Cookie", `q="1"`)
			w.Header().Set("X-N", n)
		case "/out":
			http.SetCookie(w, &http.Cookie{Name: "s", MaxAge: -1})
		}
	})
	runJSON(t, 0, "--rate", "400", "-n", "40", scenarioFor(t, server, `requests:
  - name: visit
    think: 10ms-60ms
    headers: {X-Key: "{{uuid}}"}
    steps:
      - {url: "/in?n={{seq}}", save: {n: header.X-N}}
      - {url: "/out?n={{saved.n}}&seq={{seq}}", headers: {Cookie: own=1}}
      - url: /after`))
	keys := map[string]bool{}
	for _, r := range server.requests() {
		keys[r.Header.Get("X-Key")] = true
		want := []string{`p[a]={"b":"c"}; q="1"`}
		if n := r.URL.Query().Get("n"); r.URL.Path == "/out" && n == r.URL.Query().Get("seq") {
			want = []string{"own=1; s=" + n + "; " + want[0]}
		} else if r.URL.Path == "/in" {
			want = nil
		}
		if !slices.Equal(r.Header["Cookie"], want) {
			t.Errorf("%s came with %q", r.URL, r.Header["Cookie"])
		}
	}
	if len(keys) != 120 {
		t.Errorf("120 requests had %d different UUIDs", len(keys))
	}
}

const threeSteps = `requests:
  - name: order
    steps:
      - {name: create, url: "/create?n={{seq}}"}
      - think: 300ms
      - {name: pay, url: "/pay?n={{seq}}"}
      - {name: read, url: /read}
`

// everyFourthPaymentFails also takes 50 ms over each of the first two steps.
func everyFourthPaymentFails(w http.ResponseWriter, r *http.Request) {
	n, _ := strconv.Atoi(r.URL.Query().Get("n"))
	if n > 0 {
		time.Sleep(50 * time.Millisecond)
	}
	if r.URL.Path == "/pay" && n%4 == 0 {
		w.WriteHeader(http.StatusPaymentRequired)
	}
}

func TestTheRateCountsFlowsAndEveryStepIsAccountedFor(t *testing.T) {
	t.Parallel()
	server := startCounter(t, everyFourthPaymentFails)
	path := scenarioFor(t, server, strings.Replace(threeSteps, "300ms", "1500ms", 1))
	r := runJSON(t, 0, "--rate", "100", "-z", "400ms", "--warmup", "200ms", "--arrivals", "even", "--threshold", "order:errors=25%", "--threshold", "order/pay:p50>50ms", path)
	if server.count("/create") != 60 || server.count("/pay") != 60 || server.count("/read") != 45 {
		t.Errorf("the server got %d requests", len(server.requests()))
	}
	flow, read := r.Flows[0], r.Requests[2]
	if r.Scheduled != 110 || r.Skipped != 10 || r.AskedRate != 100 || r.DeliveredRate != 100 || r.DeliveredShare != 1 ||
		flow.Scheduled != 40 || flow.Completed != 30 || read.Name != "order/read" || read.Scheduled != 30 || read.Skipped != 10 {
		t.Errorf("%+v", r)
	}
	if whole := flow.Latency["p50"]; whole < 0.1 || whole > 1.5 {
		t.Errorf("a flow took %g s; want the sum of its steps, without the think time", whole)
	}
}

func TestThinkTimePassesBetweenSteps(t *testing.T) {
	t.Parallel()
	var created, paused atomic.Int64
	server := startCounter(t, func(_ http.ResponseWriter, r *http.Request) {
		if now := time.Now().UnixNano(); !created.CompareAndSwap(0, now) && r.URL.Path == "/pay" {
			paused.Store(now - created.Load())
		}
	})
	runJSON(t, 0, "-n", "1", scenarioFor(t, server, threeSteps))
	if got := time.Duration(paused.Load()); got < 300*time.Millisecond {
		t.Errorf("the pause was %s", got)
	}
}

func TestFlowsStartOnScheduleUpToTheirLimit(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
	})
	path := scenarioFor(t, server, "requests: [{name: f, steps: [{url: /a}, {url: /hang}, {url: /c}]}]")
	file := filepath.Join(t.TempDir(), "run")
	r := runJSON(t, 1, "--rate", "200", "-n", "40", "--timeout", "2s", "--max-flows", "30", "--out", file, path)
	if server.count("/hang") != 30 || r.NotSentCauses["flow_limit"] != 10 || r.DeliveredShare != 0.75 || r.Skipped != 50 ||
		!slices.Contains(r.Flows[0].LatencyAtLeast, "p50") || !slices.Contains(r.LatencyAtLeast, "p99") {
		t.Errorf("%d hung: %+v", server.count("/hang"), r)
	}
	text := invoke(t, "report", file).expect(t, 1, "raise --max-flows", "40 scheduled, 0 completed; 50 steps skipped").stdout
	for line := range strings.Lines(text) {
		for _, row := range []string{"Latency, from due", "Service time", "f, whole", "  f/GET /hang"} {
			if strings.HasPrefix(line, row) && strings.Count(line, ">") < 2 {
				t.Errorf("a percentile among timeouts passes for exact: %s", line)
			}
		}
	}
}

func TestAClosedLoopCountsFlows(t *testing.T) {
	t.Parallel()
	server := startCounter(t, nil)
	r := runJSON(t, 0, "--rate", "max", "-c", "3", "-n", "20", scenarioFor(t, server, "requests: [{steps: [{url: /a}, {url: /a}]}]"))
	if server.count("/a") != 40 || r.Flows[0].Completed != 20 || r.Requests[1].Name != "flow 1/GET /a (2)" {
		t.Errorf("%d requests: %+v", server.count("/a"), r)
	}
}

func TestShardsOfFlowsMergeAndCompare(t *testing.T) {
	t.Parallel()
	server := startCounter(t, everyFourthPaymentFails)
	path := scenarioFor(t, server, "setup: [{url: '/login?u={{data.u}}'}]\ndata: u.csv\n"+threeSteps, "u.csv", "u\na\nb\nc\n")
	start := time.Now().Add(1500 * time.Millisecond).Format(time.RFC3339Nano)
	files, done := []string{writeTemp(t, "0", ""), writeTemp(t, "1", "")}, make(chan outcome)
	for i, file := range files {
		go func() {
			done <- invoke(t, "run", "--quiet", "--shard", fmt.Sprint(i, "/2"), "--start-at", start, "--rate", "80", "-z", "500ms", "--out", file, path)
		}()
	}
	<-done
	<-done
	r := invoke(t, "report", "--json", "--threshold", "order:errors<30%", files[0], files[1]).expect(t, 0).flows(t)
	if server.count("/login") != 3 || r.AskedRate != 80 || r.DeliveredRate != 80 || r.Flows[0].Completed != 30 || r.Skipped != 10 {
		t.Errorf("%d logins: %+v", server.count("/login"), r)
	}
	invoke(t, "report", "--baseline", files[0], "--baseline", files[1], files[0], files[1]).expect(t, 1, "order: P99", "order/pay: failed")
}

func TestCapacityCountsFlowsAndChecksAndLogsInOnce(t *testing.T) {
	t.Parallel()
	var flows atomic.Int64
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		// The first two steps of the search are 10 and 20 flows.
		if r.URL.Path == "/a" && flows.Add(1) > 30 {
			return
		}
		_, _ = io.WriteString(w, "data")
	})
	path := scenarioFor(t, server, "setup: [{url: /login}]\nrequests: [{steps: [{url: /a, expect: {body: data}}, {url: /b}]}]")
	invoke(t, "capacity", "--from", "40", "--step", "250ms", "--precision", "0.99", "--recovery", "1ms", "--threshold", "p99<5s", path).
		expect(t, 1, "Capacity: at least 80/s", "At 160/s, the target gave way", "errors<1%")
	if server.count("/login") != 1 || server.count("/b") != 30 {
		t.Errorf("%d logins and %d second steps", server.count("/login"), server.count("/b"))
	}
}

func TestCapacityHoldsARateUntilItsLaterStepsHaveReachedIt(t *testing.T) {
	t.Parallel()
	server := startCounter(t, nil)
	path := scenarioFor(t, server, "requests: [{steps: [{url: /a, think: 600ms}, {url: /b}]}]")
	invoke(t, "capacity", "--from", "50", "--to", "50", "--step", "200ms", "--threshold", "p99<5s", path).expect(t, 0, "Each step lasts 800ms", "at least 50/s")
	if server.count("/a") != 40 {
		t.Errorf("%d flows started", server.count("/a"))
	}
}

func TestAFlowWithAStepThatCannotConnectWasNotDelivered(t *testing.T) {
	t.Parallel()
	server := startCounter(t, everyFourthPaymentFails)
	path := scenarioFor(t, server, `requests: [{steps: [{url: "/pay?n={{seq}}"}, {url: "http://127.0.0.1:1/"}]}]`)
	if r := runJSON(t, 1, "--rate", "80", "-z", "500ms", path); r.DeliveredRate != 20 || r.DeliveredShare != 0.25 {
		t.Errorf("%+v", r)
	}
}

func TestShardsThatCheckDifferentThingsDoNotMerge(t *testing.T) {
	t.Parallel()
	server := startCounter(t, nil)
	start, files := time.Now().Format(time.RFC3339Nano), []string{writeTemp(t, "0", ""), writeTemp(t, "1", "")}
	var shards sync.WaitGroup
	for i, file := range files {
		path := scenarioFor(t, server, fmt.Sprintf("requests: [{url: /, expect: {status: 20%d}}]", i))
		shards.Go(func() {
			invoke(t, "run", "--quiet", "--shard", fmt.Sprint(i, "/2"), "--start-at", start, "--rate", "20", "-z", "2s", "--out", file, path)
		})
	}
	shards.Wait()
	invoke(t, "report", files[0], files[1]).expect(t, 2, "hold different runs")
	invoke(t, "report", "--baseline", files[0], files[1]).expect(t, 1, "settings differ", "up from 0")
}

func TestARelativeLinkIsReadFromItsRequestAndAnExampleNamesItsRow(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Location", "next?page=2") })
	r := runJSON(t, 1, "-n", "1", scenarioFor(t, server, `data: d.csv
requests: [{steps: [{url: /list/first, save: {next: header.Location}}, {url: "{{saved.next}}", headers: {X: "{{saved.next}}"}, expect: {body: "{{data.a}}"}}]}]`, "d.csv", "a\nx\n"))
	if got := server.requests()[1].RequestURI + " " + server.requests()[1].Header.Get("X"); got != "/list/next?page=2 next?page=2" || r.Groups[0].Example != "an empty body (for d.csv:2)" {
		t.Errorf("%s, %+v", got, r.Groups)
	}
}
