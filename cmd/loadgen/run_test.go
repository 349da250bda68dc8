package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/internal/teststall"
)

func TestReportAgreesWithTheServerAndWithTheRunFile(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.RawQuery, "0") {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	file := filepath.Join(t.TempDir(), "run.jsonl")
	live := invoke(t, "run", "--rate", "100", "--duration", "1200ms", "--timeout", "30s", "--arrivals", "even", "--json", "--out", file,
		"--threshold", "errors<5%", "--threshold", "p99<30s", server.URL+"/?{{seq}}").expect(t, 1, "FAILED  errors<5%: measured 10%", "asked ")
	p := live.report(t)
	if p.Scheduled != 120 || len(server.requests()) != 120 || p.Status["503"] != 12 || p.ServiceTime["p50"] <= 0 || p.Latency["max"] < p.ServiceTime["max"] {
		t.Errorf("the server got %d; %+v", len(server.requests()), p)
	}
	if replayed := invoke(t, "report", "--json", file).expect(t, 1); replayed.stdout != live.stdout {
		t.Errorf("the file gives\n%s\nand the run gave\n%s", replayed.stdout, live.stdout)
	}
	invoke(t, "report", "--baseline", file, "--threshold", "max<1ns", file).expect(t, 1, "200: 108, 503: 12", "ok      p99<30s", "FAILED  max<1ns", "this run")
}

func TestClosedLoopIsLabelled(t *testing.T) {
	t.Parallel()
	server := startCounter(t, nil)
	p := invoke(t, "run", "--rate", "max", "-n", "50", "-c", "2", "--json", server.URL).expect(t, 0, "This is a closed loop").report(t)
	if p.Mode != "closed_loop" || p.Status["200"] != 50 || len(server.requests()) != 50 {
		t.Errorf("%+v", p)
	}
}

func TestRunWithoutAnAnswerFails(t *testing.T) {
	t.Parallel()
	for _, rate := range []string{"50", "max"} {
		invoke(t, "run", "--rate", rate, "-z", "200ms", "-c", "2", "http://"+testprog.FreeAddress(t)).expect(t, 1, "FAILED  no answer", "refused")
	}
}

func TestRunWithoutASuccessFailsUnlessThatIsMeant(t *testing.T) {
	t.Parallel()
	args := []string{"run", "-n", "5", "--timeout", "30s", startCounter(t, http.NotFound).URL}
	invoke(t, args...).expect(t, 1, "FAILED  errors<1%: measured 100% (404: 5)", "'status.404>=99%'")
	invoke(t, append(args, "--threshold", "status.404>=99%", "--threshold", "p99<30s")...).expect(t, 0)
}

func TestFlagsMeanWhatTheyMeanToCurl(t *testing.T) {
	t.Parallel()
	body := writeTemp(t, "body", "a\r\n{{{{b\n")
	for want, args := range map[string][]string{
		`GET "" "" ""`: nil,
		`POST "application/x-www-form-urlencoded" "" "a=1&b=1"`:       {"-d", "a=1", "-d", "b={{seq}}"},
		`POST "application/x-www-form-urlencoded" "" "a{{b"`:          {"-d", "@" + body},
		`PUT "text/plain" "" "a\r\n{{{{b\n"`:                          {"-X", "PUT", "--data-binary", "@" + body, "-T", "text/plain"},
		`POST "application/json" "Basic YW5uOnA6dw==" "{\"a\": [1]}"`: {"-d", `{"a": [1]}`, "-H", "content-type: application/json", "-u", "ann:p:w"},
	} {
		server := startCounter(t, nil)
		invoke(t, append([]string{"run", "-n", "1", server.URL}, args...)...).expect(t, 0)
		r := server.requests()[0]
		if got := fmt.Sprintf("%s %q %q %q", r.Method, strings.Join(r.Header["Content-Type"], ","), r.Header.Get("Authorization"), server.bodies[0]); got != want {
			t.Errorf("%q: got %s, want %s", args, got, want)
		}
	}
}

func TestOwnAuthorityClientCertificateAndResolve(t *testing.T) {
	t.Parallel()
	server := newCounter(nil)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	cert := writeTemp(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	keyFile := writeTemp(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	address, _ := url.Parse(server.URL)
	name := "example.com:" + address.Port() // the name in httptest's certificate
	for _, trust := range []string{"--cacert=" + cert, "--insecure"} {
		invoke(t, "run", "-n", "1", trust, "--cert", cert, "--key", keyFile, "--resolve", strings.ToUpper(name)+":127.0.0.1", "https://"+name).expect(t, 0, "200: 1")
	}
	if got := server.requests(); len(got) != 2 || got[0].TLS.ServerName != "example.com" || len(got[0].TLS.PeerCertificates) != 1 {
		t.Errorf("the server got %d requests", len(got))
	}
}

func TestScenarioSendsItsSecretsAndReportsNone(t *testing.T) {
	server := startCounter(t, nil)
	t.Setenv("BASE", server.URL)
	t.Setenv("TOKEN", "s3cret")
	path := writeTemp(t, "a.yaml", `base_url: "{{env.BASE}}"
rate: 1
duration: 100ms
headers: {Authorization: "Bearer {{env.TOKEN}}", X-Team: a}
requests: [{url: "/{{env.TOKEN}}?key={{env.TOKEN}}"}]
`)
	file := filepath.Join(t.TempDir(), "run.jsonl")
	run := invoke(t, "run", "--rate", "50", "-H", "X-Team: b", "--out", file, path).expect(t, 0, "200: 5")
	stored, _ := os.ReadFile(file)
	all := run.stdout + run.stderr + string(stored) + invoke(t, "report", "--html", file).expect(t, 0, "<svg").stdout
	if strings.Contains(all, "s3cret") || strings.Contains(all, server.Listener.Addr().String()) {
		t.Errorf("a secret is in:\n%s", all)
	}
	if r := server.requests()[0]; r.Header.Get("Authorization") != "Bearer s3cret" || !reflect.DeepEqual(r.Header["X-Team"], []string{"b"}) {
		t.Errorf("the server got %v", r.Header)
	}
}

func TestBadInputStopsTheRunBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	server := startCounter(t, nil)
	u, earlier := server.URL, writeTemp(t, "run.jsonl", "an earlier run")
	staged := writeTemp(t, "a.yaml", "stages: [{ramp: 1s, rate: 5}]\nrequests: [{url: '"+u+"'}]")
	for want, args := range map[string][]string{
		"give one URL":               {},
		"neither a file nor a URL":   {"localhost:8080"},
		`--rate is "0"`:              {"--rate", "0", u},
		`--rate is "fast"`:           {"--rate", "fast", u},
		"--duration is 0s":           {"--duration", "0", u},
		"missing unit":               {"--duration", "30", u},
		"either --duration or":       {"-n", "5", "-z", "1s", u},
		"--connections is 0":         {"-c", "0", u},
		"--timeout is -1s":           {"--timeout", "-1s", u},
		"use poisson":                {"--arrivals", "x", u},
		"-H number 2":                {"-H", "A: b", "-H", "Bearer x", u},
		"needs a data file":          {u + "/{{data.id}}"},
		"no PEM certificate":         {"--cacert", earlier, u},
		"--resolve is":               {"--resolve", "a:1", u},
		"but no request goes there":  {"--resolve", "localhost:1:127.0.0.1", u},
		"UNSET is empty or not set":  {"-u", "ann:{{env.UNSET}}", u},
		"a saved page shows nothing": {"--scrape", writeTemp(t, "a.prom", `go_sql_in_use_connections{db_name="a"} 1`), u},
		"run with --scrape":          {"--threshold", "alerts=0", u},
		`no request is named "x"`:    {"--threshold", "x:p99<1s", u},
		"cannot scrape":              {"--scrape", testprog.FreeAddress(t), u},
		"c.yaml: line 1":             {"--scrape", u, "--scrape-config", writeTemp(t, "c.yaml", "basic_auth: s3cret"), u},
		"the last is 3/4":            {"--shard", "4/4", u},
		"needs --start-at":           {"--shard", "0/4", u},
		"--start-at is":              {"--start-at", "START_TIME", u},
		"starting the run file":      {"--out", t.TempDir(), u},
		"both write to stdout":       {"--out", "-", "--json", u},
		"both --rate and --duration": {"--rate", "5", staged},
		"go with a URL":              {"-X", "PUT", staged},
		"t.txt:2: URL":               {writeTemp(t, "t.txt", "GET "+u+"\nGET nowhere\n")},
	} {
		invoke(t, append([]string{"run", "--out", earlier}, args...)...).expect(t, 2, want)
	}
	if kept, _ := os.ReadFile(earlier); len(server.requests()) > 0 || string(kept) != "an earlier run" {
		t.Errorf("the server got %d requests, and the run file holds %q", len(server.requests()), kept)
	}
}

func TestFallbackThatHidesAnOpenBreakerFailsTheRun(t *testing.T) {
	t.Parallel()
	for _, failing := range []bool{false, true} {
		t.Run(fmt.Sprint("failing ", failing), func(t *testing.T) {
			teststall.Run(t, func(t testing.TB) {
				shop, err := fixtures.Start(fixtures.Config{})
				if err != nil {
					t.Fatal(err)
				}
				defer shop.Close()
				args := []string{"run", "--rate", "40", "-z", "2s", "--timeout", "30s", "--scrape", shop.Gateway.MetricsURL(), shop.Gateway.URL() + "/browse"}
				if !failing {
					invoke(t, append(args, "--threshold", "amplification<1.5")...).expect(t, 0, "200: 80", "gateway -> recommendations", "ok      amplification")
					return
				}
				shop.Recommendations.SetFault(fixtures.Fault{Errors: 1})
				invoke(t, args...).expect(t, 1, "200: 80", "recommendations: closed -> open", "FAILED  hidden open breaker: gateway -> recommendations")
			})
		})
	}
}

// The server refuses everything after its first two steps, which
// makes the answer independent of the machine's speed.
func TestCapacityOnARealServer(t *testing.T) {
	t.Parallel()
	var server *counter
	server = startCounter(t, func(w http.ResponseWriter, _ *http.Request) {
		if len(server.requests()) > 15 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	o := invoke(t, "capacity", "--from", "20", "--step", "250ms", "--recovery", "1ms", "--threshold", "p99<30s",
		"--timeout", "30s", "--json", server.URL+"/?{{seq}}").expect(t, 1, "did not recover")
	var result struct {
		Capacity float64
		GaveWay  struct {
			Side string
			Rate float64
		} `json:"gave_way"`
	}
	if err := json.Unmarshal([]byte(o.stdout), &result); err != nil || result.Capacity != 40 || result.GaveWay.Rate != 80 || result.GaveWay.Side != "target" {
		t.Errorf("%v in %s", err, o.stdout)
	}
	seen := map[string]bool{}
	for _, r := range server.requests() {
		seen[r.URL.RawQuery] = true
	}
	if len(seen) != 5+10+20+5 {
		t.Errorf("%d different sequence numbers in three steps and a probe", len(seen))
	}
}
