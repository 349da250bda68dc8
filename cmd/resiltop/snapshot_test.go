package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/resil"
)

func serveGuard(t *testing.T, policy resil.Policy) string {
	t.Helper()
	registry := resil.NewRegistry("orders")
	if _, err := registry.Guard("risk", policy); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(registry.Handler())
	t.Cleanup(server.Close)
	return server.URL + "/metrics"
}

func TestOnlyCheckExitsWithOneOnAnAlert(t *testing.T) {
	t.Parallel()
	calm := serveGuard(t, resil.Policy{})
	open := serveGuard(t, resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}})
	dead := "http://" + testprog.FreeAddress(t) + "/metrics"
	for _, c := range []struct {
		args   []string
		status int
	}{
		{[]string{"check", calm}, 0},
		{[]string{"check", open}, 1},
		{[]string{"check", calm, dead}, 1},
		{[]string{"snapshot", open, dead}, 0},
		{[]string{open}, 0}, // the dashboard, without a terminal
	} {
		status, stdout, stderr := runResiltop(t, append(c.args, "--window=200ms", "--interval=100ms")...)
		if status != c.status || !strings.Contains(stdout, "orders -> risk") {
			t.Errorf("%v exited %d, want %d and a row:\n%s%s", c.args, status, c.status, stdout, stderr)
		}
	}
}

func TestSnapshotJSONGivesNullForWhatIsUnknown(t *testing.T) {
	t.Parallel()
	_, stdout, stderr := runResiltop(t, "snapshot", "--json", "--window=200ms", "--interval=100ms", serveGuard(t, resil.Policy{}))
	var got struct {
		Dependencies []map[string]json.RawMessage
		Alerts       json.RawMessage
	}
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || len(got.Dependencies) != 1 || string(got.Alerts) != "[]" {
		t.Fatalf("%v:\n%s%s", err, stdout, stderr)
	}
	for field, want := range map[string]string{
		"caller": `"orders"`, "dependency": `"risk"`, "instances": "1", "rate": "0", "error_share": "null",
		"mean_seconds": "null", "p99_seconds": "null", "amplification": "null", "breaker": "null", "bulkhead": "null",
	} {
		if value := string(got.Dependencies[0][field]); value != want {
			t.Errorf("%s is %s, want %s", field, value, want)
		}
	}
}

func TestAnUnreadableSourceNamesItsCause(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.HandleFunc("/html", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!DOCTYPE html><html></html>") })
	mux.HandleFunc("/other", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "go_goroutines 7") })
	server := httptest.NewServer(mux)
	defer server.Close()
	for source, cause := range map[string]string{
		testprog.FreeAddress(t): "refused", server.URL + "/gone": "404", server.URL + "/html": "HTML", server.URL + "/other": "resil",
	} {
		status, stdout, stderr := runResiltop(t, "snapshot", "--window=200ms", "--interval=100ms", source)
		if status != 2 || stdout != "" || !strings.Contains(strings.TrimPrefix(stderr, "resiltop"), cause) {
			t.Errorf("%s exited %d, want 2 and %q:\n%s%s", source, status, cause, stdout, stderr)
		}
	}
}

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	root := rootCommand()
	for _, cmd := range append(root.Commands(), root) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}
