//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/internal/teststall"
	"github.com/resiltop/resiltop/load/drill"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/resil/resilhttp"
	"github.com/resiltop/resiltop/tuning"
)

func spawnDrill(t testing.TB, args ...string) *process {
	return spawn(t, "", append([]string{"drill"}, args...)...)
}

// verdicts checks the exit status and the verdicts of a run with --json, each with who suffered or whom it spread to.
func (o outcome) verdicts(t testing.TB, status int, want string) (result drill.Result) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.expect(t, status).stdout), &result); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, d := range result.Drills {
		names := d.Affected
		if d.Verdict == drill.Spread {
			names = nil
		}
		for _, h := range d.Requests {
			if h.Spread {
				names = append(names, h.Name)
			}
		}
		got = append(got, fmt.Sprint(d.Fault, "=", d.Verdict, names))
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("want %s, got %s:\n%s", want, got, o.stdout)
	}
	return result
}

func must[T any](t testing.TB) func(T, error) T {
	return func(v T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func startShop(t testing.TB, settings fixtures.Settings) (scenario string) {
	shop := must[*fixtures.Shop](t)(fixtures.Start(fixtures.Config{Token: adminToken}))
	t.Cleanup(func() { _ = shop.Close() })
	if err := shop.Apply(settings); err != nil {
		t.Fatal(err)
	}
	return writeTemp(t, "shop.yaml", fmt.Sprintf(`
base_url: %s
rate: 75
requests:
  - {name: browse, url: /browse}
  - {name: checkout, weight: 2, method: POST, url: /checkout}
scrape: [%s]
drill: {step: 2s, dependencies: [credit]}
`, shop.Gateway.URL(), strings.Join(shop.Sources(), ", ")))
}

func TestSoundShopContainsCreditAndItsRunFileSaysSoAgain(t *testing.T) {
	teststall.Run(t, func(t testing.TB) {
		file := filepath.Join(t.TempDir(), "drill.jsonl")
		o := spawnDrill(t, "--json", "--rate=30", "--out", file, startShop(t, fixtures.Sound())).wait().
			expect(t, 0, "3 drills at 30/s will take about", `"caller": "risk"`, `"dependency": "credit"`, `"recovery_seconds"`)
		o.verdicts(t, 0, "failing=contained[] slow=contained[] hung=contained[]")
		if again := invoke(t, "report", "--json", file).expect(t, 0); again.stdout != o.stdout {
			t.Errorf("the run gave\n%s\nand its file\n%s", o.stdout, again.stdout)
		}
		invoke(t, "report", file).expect(t, 0, "risk -> credit  contained  contained  contained", "PASSED")
		invoke(t, "report", "--html", file).expect(t, 0, "Pool sizes", "The doctor's findings", "Calls in flight", `class="open"`, "fault.hang=on")
		invoke(t, "report", "--threshold", "p99<1s", file).expect(t, 2, "judged as they ran")
	})
}

func TestLaxShopSpreadsUntilItTakesTheAdvice(t *testing.T) {
	teststall.Run(t, func(t testing.TB) {
		scenario := startShop(t, fixtures.Lax())
		result := spawnDrill(t, "--json", "--fault=hung", scenario).wait().verdicts(t, 1, "failing=isolated[checkout] hung=spread[browse]")
		if carrier := result.Drills[1].Carrier; !strings.Contains(carrier, "the workers of gateway") {
			t.Error(carrier)
		}
		client := must[*tuning.Client](t)(tuning.NewClient(tuning.ClientConfig{Token: adminToken}))
		for _, a := range result.Drills[1].Advice {
			source := strings.Fields(a.Command)[2]
			must[*resiladmin.Result](t)(client.Apply(t.Context(), source, resiladmin.Change{Caller: a.Caller, Dependency: a.Dependency, Set: a.Set}))
		}
		spawnDrill(t, "--json", "--fault=hung", scenario).wait().verdicts(t, 0, "failing=isolated[checkout] hung=isolated[checkout]")
	})
}

// web has 20 workers, a page that needs nothing, and one that needs stock.
type web struct {
	*httptest.Server
	guard *resil.Guard
}

func startWeb(t testing.TB, stock string, policy resil.Policy, options ...resil.AdminOption) web {
	registry, workers := resil.NewRegistry("web", resil.WithLog(slog.New(slog.DiscardHandler))), make(chan struct{}, 20)
	guard := must[*resil.Guard](t)(registry.Guard("stock", policy))
	client, mux := &http.Client{Transport: resilhttp.Transport(guard, nil)}, http.NewServeMux()
	mux.Handle("/metrics", registry.Handler())
	mux.Handle("/resil/", must[http.Handler](t)(registry.AdminHandler(adminToken, append(options, resil.AdminLog(slog.New(slog.DiscardHandler)))...)))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		select {
		case workers <- struct{}{}:
			defer func() { <-workers }()
		case <-time.After(300 * time.Millisecond):
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if r.URL.Path != "/buy" {
			return
		}
		request, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, stock, nil)
		if answer, err := client.Do(request); err != nil {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			_ = answer.Body.Close()
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return web{server, guard}
}

func (w web) scenario(t testing.TB, more string) string {
	return writeTemp(t, "web.yaml", "base_url: "+w.URL+"\nrate: 50\nrequests: [{name: home, url: /}, {name: buy, url: /buy}]\n"+more)
}

const toxiproxyCommands = `
drill:
  commands:
    - dependency: stock
      failing:
        inject: |
          curl -fsS PROXY -d '{"enabled": false}'
        heal: |
          curl -fsS PROXY -d '{"enabled": true}'
      slow:
        inject: |
          curl -fsS PROXY/toxics -d '{"name": "drill", "type": "latency", "attributes": {"latency": 2500}}'
        heal: curl -fsS -X DELETE PROXY/toxics/drill
      hung:
        inject: |
          curl -fsS PROXY/toxics -d '{"name": "drill", "type": "timeout", "attributes": {"timeout": 0}}'
        heal: curl -fsS -X DELETE PROXY/toxics/drill
`

// throughToxiproxy gives the address of a proxy to the server, and the commands that break it.
func throughToxiproxy(t testing.TB, server *counter) (url, commands string) {
	testprog.Find(t, "curl")
	api, proxy := testprog.FreeAddress(t), testprog.FreeAddress(t)
	host, port, _ := net.SplitHostPort(api)
	testprog.Serve(t, api, "toxiproxy-server", "-host", host, "-port", port)
	create := fmt.Sprintf(`{"name": "stock", "listen": %q, "upstream": %q}`, proxy, server.Listener.Addr())
	_ = must[*http.Response](t)(http.Post("http://"+api+"/proxies", "application/json", strings.NewReader(create))).Body.Close()
	return "http://" + proxy, strings.ReplaceAll(toxiproxyCommands, "PROXY", "http://"+api+"/proxies/stock")
}

func TestToxiproxyGivesTheVerdictsOfTheGuardsOwnFaults(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		pool, status int
		want         string
	}{
		"lax":   {100, 1, "failing=isolated[buy] slow=spread[home] hung=spread[home]"},
		"sound": {10, 0, "failing=isolated[buy] slow=isolated[buy] hung=isolated[buy]"},
	} {
		t.Run(name, func(t *testing.T) {
			teststall.Run(t, func(t testing.TB) {
				policy, stock := resil.Policy{Timeout: 3 * time.Second, Bulkhead: resil.Bulkhead{Size: c.pool}}, startCounter(t, nil)
				proxy, commands := throughToxiproxy(t, stock)
				proxied, guarded := startWeb(t, proxy, policy), startWeb(t, stock.URL, policy, resil.AllowFaults())
				// The proxied service is drilled as one without resil would be: with no metrics and no token.
				byCommand := spawn(t, "unset "+tuning.TokenVariable, "drill", "--json", "--step=2s", "--allow-commands", proxied.scenario(t, commands))
				spawnDrill(t, "--json", "--step=2s", "--scrape", guarded.URL+"/metrics", guarded.scenario(t, "")).wait().verdicts(t, c.status, c.want)
				byCommand.wait().verdicts(t, c.status, c.want)
			})
		})
	}
}

// marks are commands that leave a trace of each time they ran, beside the scenario.
func marks(inject string) string {
	return "drill:\n  step: 1s\n  commands:\n    - {dependency: stock, hung: {inject: 'echo inject >> trace; " + inject + "', heal: 'echo heal >> trace'}}\n"
}

func traceOf(scenario string) string {
	text, _ := os.ReadFile(filepath.Join(filepath.Dir(scenario), "trace"))
	return strings.Join(strings.Fields(string(text)), " ")
}

func TestCommandsAreShownAndNeedTheFlag(t *testing.T) {
	t.Parallel()
	server := startCounter(t, nil)
	scenario := web{Server: server.Server}.scenario(t, marks("true"))
	invoke(t, "drill", "--quiet", scenario).expect(t, 2, "inject: echo inject >> trace; true", "heal:   echo heal >> trace", "--allow-commands")
	if traceOf(scenario) != "" || len(server.requests()) > 0 {
		t.Errorf("%q ran, and %d requests were sent", traceOf(scenario), len(server.requests()))
	}
}

func TestCommandIsHealedOnceHoweverTheDrillEnds(t *testing.T) {
	for name, c := range map[string]struct {
		inject string
		signal syscall.Signal
		status int
		says   string
		trace  string
	}{
		"Ctrl-C":                {"true", syscall.SIGINT, 1, "interrupted", "inject heal"},
		"kill -9":               {"true", syscall.SIGKILL, -1, "", "inject heal"},
		"kill -9 while it runs": {"sleep 1; echo injected >> trace", syscall.SIGKILL, -1, "", "inject injected heal"},
		"an inject that fails":  {"echo no such pod; exit 3", 0, 2, "exit status 3\nno such pod", "inject heal"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario := web{Server: startCounter(t, nil).Server}.scenario(t, marks(c.inject))
			p := spawnDrill(t, "--allow-commands", scenario)
			p.await(t, "the fault is on", func() bool { return traceOf(scenario) != "" })
			_ = p.Process.Signal(c.signal)
			p.wait().expect(t, c.status, c.says)
			await(t, "it is healed", func() bool { return strings.HasSuffix(traceOf(scenario), "heal") })
			if traceOf(scenario) != c.trace {
				t.Error(traceOf(scenario))
			}
		})
	}
}

func TestCommandThatChangesNothingPassesOnlyIfConfirmed(t *testing.T) {
	for name, c := range map[string]struct {
		lines  string
		status int
		says   string
	}{
		"it does nothing":           {"inject: 'true', heal: 'true'", 1, "nothing shows that the command had an effect"},
		"it is confirmed":           {"inject: touch down, heal: rm down, confirm: test -e down", 0, "failing: contained"},
		"it is not confirmed":       {"inject: 'true', heal: 'true', confirm: test -e down", 2, "finds no fault"},
		"anything would confirm it": {"inject: 'true', heal: 'true', confirm: 'true'", 2, "succeeds before the fault"},
	} {
		t.Run(name, func(t *testing.T) {
			teststall.Run(t, func(t testing.TB) {
				// Answers take long enough that a busy machine does not double them.
				server := startCounter(t, func(http.ResponseWriter, *http.Request) { time.Sleep(400 * time.Millisecond) })
				scenario := web{Server: server.Server}.scenario(t, "drill: {step: 1s, commands: [{dependency: stock, failing: {"+c.lines+"}}]}")
				invoke(t, "drill", "--allow-commands", scenario).expect(t, c.status, c.says)
			})
		})
	}
}

func TestGuardsFaultEndsAfterKill9AndTheFileKeepsThePlan(t *testing.T) {
	teststall.Run(t, func(t testing.TB) {
		w, file := startWeb(t, startCounter(t, nil).URL, resil.Policy{}, resil.AllowFaults()), filepath.Join(t.TempDir(), "drill.jsonl")
		p := spawnDrill(t, "--step=1s", "--out", file, "--scrape", w.URL+"/metrics", w.URL+"/buy")
		p.await(t, "the fault is on", func() bool { return w.guard.Policy().Fault.On() })
		_ = p.Process.Kill()
		p.wait()
		await(t, "it has ended", func() bool { return !w.guard.Policy().Fault.On() })
		invoke(t, "report", file).expect(t, 1, "UNTESTED", "the run was killed")
	})
}

func TestDrillRefusesBeforeAnyLoad(t *testing.T) {
	t.Parallel()
	stock := startCounter(t, nil)
	w := startWeb(t, stock.URL, resil.Policy{})
	for says, args := range map[string][]string{
		"pass resil.AllowFaults()": {"--scrape", w.URL + "/metrics"},
		"--scrape localhost:9101":  nil,
		`"dead" is not a fault`:    {"--fault=dead"},
		"use 1s to 1h":             {"--step=10ms"},
		"such as 50%":              {"--max-harm=50"},
	} {
		spawnDrill(t, append(args, w.URL+"/buy")...).wait().expect(t, 2, says)
	}
	for says, section := range map[string]string{
		"web.yaml:4: a fault needs both":  "drill: {commands: [{dependency: stock, hung: {inject: x}}]}",
		`web.yaml:4: unknown field "opt"`: "drill: {expect: [{opt: true}]}",
		"web.yaml:4: the step is 2h":      "drill: {step: 2h}",
		`no request is named "bye"`:       marks("true") + "  expect: [{survives: [bye]}]",
	} {
		spawnDrill(t, "--allow-commands", w.scenario(t, section)).wait().expect(t, 2, says)
	}
	if len(stock.requests()) > 0 {
		t.Error("load was sent")
	}
}

// health answers for "stock" through a guard, and for anything else by itself.
type health struct {
	grpc_health_v1.UnimplementedHealthServer
	guard *resil.Guard
}

func (h health) Check(ctx context.Context, r *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	if r.Service == "stock" {
		if _, err := resil.Do(ctx, h.guard, func(context.Context) (bool, error) { return true, nil }); err != nil {
			return nil, status.Error(codes.Unavailable, err.Error())
		}
	}
	return &grpc_health_v1.HealthCheckResponse{}, nil
}

func TestFlowIsJudgedWholeAcrossItsThinkTimeOverGRPC(t *testing.T) {
	teststall.Run(t, func(t testing.TB) {
		w := startWeb(t, "", resil.Policy{Timeout: 300 * time.Millisecond}, resil.AllowFaults())
		server, listener := grpc.NewServer(), must[net.Listener](t)(net.Listen("tcp", "127.0.0.1:0"))
		grpc_health_v1.RegisterHealthServer(server, health{guard: w.guard})
		reflection.Register(server)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		scenario := writeTemp(t, "flow.yaml", "base_url: grpc://"+listener.Addr().String()+`
rate: 30
requests:
  - {name: ping, url: /grpc.health.v1.Health/Check, json: '{}'}
  - name: order
    steps:
      - {url: /grpc.health.v1.Health/Check, json: '{}', think: 1500ms}
      - {url: /grpc.health.v1.Health/Check, json: '{"service": "stock"}'}
`)
		result := spawnDrill(t, "--json", "--step=1s", "--fault=hung", "--scrape", w.URL+"/metrics", scenario).wait().
			verdicts(t, 0, "failing=isolated[order] hung=isolated[order]")
		if slices.ContainsFunc(result.Drills, func(d drill.Drill) bool { return d.Requests[0].Failed < 0.8 }) {
			t.Errorf("%+v", result.Drills)
		}
	})
}

func TestOurOwnConnectionLimitIsNotCalledSpread(t *testing.T) {
	teststall.Run(t, func(t testing.TB) {
		w := startWeb(t, startCounter(t, nil).URL, resil.Policy{Timeout: time.Minute}, resil.AllowFaults())
		spawnDrill(t, "--step=2s", "--timeout=3s", "--connections=10", "--threshold=p90<1s", "--fault=hung", "--scrape", w.URL+"/metrics", w.scenario(t, "")).wait().
			expect(t, 1, "hung: untested", "raise --connections")
	})
}
