package main

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilyaml"
	"github.com/resiltop/resiltop/tuning"
)

const tuneToken = "open-sesame-123"

// startTunable serves orders, whose guard risk has 40 slots, and returns its host:port.
func startTunable(t *testing.T, token string, options ...resil.AdminOption) (string, *resil.Guard) {
	registry := resil.NewRegistry("orders")
	guard, err := registry.Guard("risk", resil.Policy{Retry: resil.Retry{Attempts: 3}, Bulkhead: resil.Bulkhead{Size: 40}})
	if err != nil {
		t.Fatal(err)
	}
	admin, err := registry.AdminHandler(token, append(options, resil.AdminLog(slog.New(slog.DiscardHandler)))...)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/metrics", registry.Handler())
	mux.Handle("/resil/", admin)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), guard
}

func TestTuneSetsShowsExportsAndResets(t *testing.T) {
	address, guard := startTunable(t, tuneToken)
	configured := guard.Policy()
	expectCommand(t, "tune "+address, 0, "orders -> risk", "runs as configured")
	expectCommand(t, "tune --ttl 10m --operator first http://me:pw@"+address+"/metrics risk bulkhead.size=50", 0, "bulkhead.size 40 -> 50", "back to 40 in 10 min")
	t.Setenv(tuning.OperatorVariable, "second\x1b[2J")
	expectCommand(t, "tune "+address+" risk bulkhead.size=60 degrade=on breaker.force=open retry=off target=a:b", 0, "replaced bulkhead.size=50, set by first", "by second")
	expectCommand(t, "tune "+address+" risk deadline=1s retry.attempts=2", 0, "ends a call before its timeout")
	expectCommand(t, "tune --all "+address+" risk", 0, "override degrade=true (configured false; until reset", "transport.connect")

	exported, err := resilyaml.Parse("export", []byte(expectCommand(t, "tune --export "+address, 0)))
	if err != nil {
		t.Fatal(err)
	}
	if policy, _ := exported.Policy("risk"); policy.WithDefaults() != guard.Policy() {
		t.Errorf("exported %s\nin force %s", policy, guard.Policy())
	}

	expectCommand(t, "tune --unset degrade,breaker "+address+" risk", 0, "degrade true -> false", "breaker.force open -> auto", "removed degrade=true")
	expectCommand(t, "tune --reset "+address+" risk", 0, "runs as configured")
	if guard.Policy() != configured {
		t.Errorf("after a reset: %s", guard.Policy())
	}
}

func TestTuneReportsEachInstanceAndUndoesOnlyItsOwnChange(t *testing.T) {
	first, firstGuard := startTunable(t, tuneToken)
	second, secondGuard := startTunable(t, tuneToken)
	locked, lockedGuard := startTunable(t, "another")
	expectCommand(t, "tune "+second+" risk bulkhead.size=45", 0)
	expectCommand(t, "tune --export "+first+" "+second, 2, "one has no overrides", "has bulkhead.size=45")
	out := expectCommand(t, "tune "+first+" http://"+first+"/metrics "+locked+" risk bulkhead.size=60", 1, "refused: wrong token", "Applied on 1 of 2")
	expectCommand(t, "tune --export "+first+" "+second, 2, "instances differ on risk: one has bulkhead.size=60", "has bulkhead.size=45")
	undo := regexp.MustCompile(`--undo \w+`).FindString(out)
	expectCommand(t, "tune "+undo+" "+first+" "+second+" risk", 1, "bulkhead.size 60 -> 40", "no such change")
	for guard, want := range map[*resil.Guard]int{firstGuard: 40, secondGuard: 45, lockedGuard: 40} {
		if got := guard.Policy().Bulkhead.Size; got != want {
			t.Errorf("a pool has %d slots, want %d", got, want)
		}
	}
	expectCommand(t, "tune --sources "+savedAs(t, "list", first+"\n"+second+"\n")+" risk bulkhead.size=70", 0, "Applied on 2 of 2")
	expectCommand(t, "tune --export "+first+" "+second, 0, "risk:\n    bulkhead.size: 70  #")
}

func TestTuneComparesVersions(t *testing.T) {
	address, _ := startTunable(t, tuneToken)
	var shown struct{ Instances []answer }
	if err := json.Unmarshal([]byte(expectCommand(t, "tune --json "+address, 0)), &shown); err != nil {
		t.Fatal(err)
	}
	line := "tune --json --if-version " + shown.Instances[0].Guards[0].Version + " " + address + " risk timeout=1s"
	expectCommand(t, line, 0, `"before": "1.5s"`)
	expectCommand(t, line, 1, `"refused": "stale"`)
}

func TestTuneMistakesChangeNothing(t *testing.T) {
	address, guard := startTunable(t, tuneToken)
	configured := guard.Policy()
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"URL risk timeout=1s bulkhead.sise=60", 1, `did you mean "bulkhead.size"`},
		{"URL risc timeout=1s", 1, `did you mean "risk"`},
		{"URL --dependency db:5432 timeout=1s", 1, `no guard "db:5432"`},
		{"URL/elsewhere/metrics risk timeout=1s", 2, "must mount AdminHandler"},
		{"", 2, "name a service"},
		{"URL timeout=1s", 2, "name the dependency"},
		{"URL risk bulkhead.size 60", 2, "argument 2"},
		{"URL risk timeout=1s timeout=2s", 2, "given twice"},
		{"URL risk timeout=1s --reset", 2, "one thing at a time"},
		{"URL risk timeout=1s --ttl 0", 2, "above 0"},
		{"URL risk --ttl 1m", 2, "needs a SETTING=VALUE"},
	} {
		expectCommand(t, "tune "+strings.ReplaceAll(c.args, "URL", address), c.status, c.want)
	}
	t.Setenv(tuning.TokenVariable, "")
	expectCommand(t, "tune "+address+" risk timeout=1s", 2, tuning.TokenVariable)
	if guard.Policy() != configured {
		t.Errorf("the policy is now %s", guard.Policy())
	}
}

func TestTuneTakesADependencyAsSizePrintsIt(t *testing.T) {
	source, guard := startTunable(t, tuneToken)
	expectCommand(t, "tune "+source+" orders/risk bulkhead.size=60", 0, "bulkhead.size 40 -> 60")
	expectCommand(t, "tune "+source+" orders/risk", 0, "override bulkhead.size=60")
	expectCommand(t, "tune "+source+" gateway/risk bulkhead.size=70", 1, `no guard "gateway/risk"`)
	if size := guard.Policy().Bulkhead.Size; size != 60 {
		t.Errorf("the pool has %d slots, want 60", size)
	}
}

func TestTheExamplesOfTuneRunOnTheDemoShop(t *testing.T) {
	t.Setenv(tuning.TokenVariable, tuneToken)
	shop, err := fixtures.Start(fixtures.Config{Token: tuneToken})
	if err != nil {
		t.Fatal(err)
	}
	defer shop.Close()
	addresses := strings.NewReplacer("localhost:9102", shop.Orders.MetricsURL(), "localhost:9103", shop.Risk.MetricsURL())
	for example := range strings.Lines(tuneCommand().Example) {
		example, _, _ = strings.Cut(addresses.Replace(example), "#")
		if strings.Contains(example, "localhost") {
			t.Fatalf("%s names no service of the shop", example)
		}
		expectCommand(t, strings.TrimPrefix(example, "  resiltop"), 0)
	}
}

func TestAFaultIsShownEverywhereAndNeverExported(t *testing.T) {
	t.Parallel()
	strict, _ := startTunable(t, tuneToken)
	expectCommand(t, "tune --ttl 1m "+strict+" risk fault.hang=on", 1, "refused", "resil.AllowFaults()")

	service, guard := startTunable(t, tuneToken, resil.AllowFaults())
	expectCommand(t, "tune "+service+" risk fault.delay=2s", 1, "needs a TTL", "--ttl")
	expectCommand(t, "tune --ttl 1m "+service+" risk fault.errors=50", 1, "fault.errors")
	expectCommand(t, "tune --ttl 1m "+service+" risk fault.delay=2s fault.errors=0.5 bulkhead.size=9", 0, "fault.delay=2s")
	if f := guard.Policy().Fault; f != (resil.Fault{Delay: 2 * time.Second, Errors: 0.5}) {
		t.Errorf("the guard has %+v", f)
	}
	recording := filepath.Join(t.TempDir(), "drill.rec")
	expectCommand(t, "check --window 200ms --record "+recording+" "+service, 1, "A fault is injected into orders -> risk: fault.delay=2s fault.errors=0.5", "fault_injected")
	expectCommand(t, "replay "+recording, 0, "fault_injected")
	expectCommand(t, "snapshot --json --window 200ms "+service, 0, `"settings": "fault.delay=2s fault.errors=0.5"`)
	for _, change := range []string{"", "fault=off"} {
		expectCommand(t, "tune "+service+" risk "+change, 0)
		if file := expectCommand(t, "tune --export "+service, 0, "bulkhead.size: 9"); strings.Contains(file, "fault") {
			t.Errorf("a fault was exported:\n%s", file)
		}
	}
	expectCommand(t, "check --window 200ms "+service, 0)
}

func FuzzTuneArguments(f *testing.F) {
	f.Add("localhost:9102 risk bulkhead.size=60")
	f.Add("http://me:pw@orders/metrics?a=b dns+orders:80 orders/db:5432 retry=off =")
	f.Add("localhost:9102 ")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		sources, change, err := new(tuneFlags).parse(args)
		if err != nil {
			return
		}
		used := len(sources) + len(change.Set)
		if change.Dependency != "" {
			used++
		}
		if used != len(args) {
			t.Errorf("%q gave the sources %q and %+v", args, sources, change)
		}
	})
}

func TestTheShellCompletesSettingsAndRules(t *testing.T) {
	expectCommand(t, "__complete tune localhost:9101 risk bulk", 0, "bulkhead.size=\n")
	expectCommand(t, "__complete doctor --skip no", 0, "no_jitter\n")
}
