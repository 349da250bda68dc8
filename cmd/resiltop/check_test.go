package main

import (
	"errors"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

func TestCheckJudgesAllThatItWatchedAndNoHistory(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	failing := diagnose.Report{Alerts: []diagnose.Alert{{
		Kind: diagnose.ServiceFailing, Severity: diagnose.Critical, Edge: diagnose.Edge{Caller: "front"}, Message: "40% of requests fail", Since: noon,
	}}}
	fading := diagnose.Report{Alerts: slices.Clone(failing.Alerts)}
	fading.Alerts[0].Severity, fading.Alerts[0].Message = diagnose.Warning, "3% of requests fail"
	partial := diagnose.Report{Unread: []string{"Prometheus warns: store eu-1 did not answer"}}
	for name, c := range map[string]struct {
		reports []diagnose.Report // a minute apart
		from    time.Duration
		status  int
		text    string
	}{
		"an alert that ended":        {[]diagnose.Report{{}, failing, fading, {}}, 0, 1, "Ended: CRITICAL service_failing front: 40% of requests fail"},
		"an alert that stays":        {[]diagnose.Report{{}, failing, failing}, 0, 1, "1 alert,"},
		"an alert before the window": {[]diagnose.Report{{}, failing, {}}, 90 * time.Second, 0, "0 alerts,"},
		"a partial answer":           {[]diagnose.Report{{}, partial, failing}, 0, 2, "Not read: Prometheus warns: store eu-1"},
		"one before the window":      {[]diagnose.Report{{}, partial, {}}, 90 * time.Second, 0, "0 alerts,"},
	} {
		seen := newAlertHistory()
		for i, r := range c.reports {
			r.At, r.Services = noon.Add(time.Duration(i)*time.Minute), []diagnose.Service{{Name: "front", Answers: diagnose.Answers{Rate: scrape.Known(9)}}}
			seen.add(&r)
		}
		result, status := seen.after(noon.Add(c.from)), 0
		if err := result.verdict(); errors.Is(err, cli.ErrFinding) {
			status = 1
		} else if err != nil {
			status = 2
		}
		var out strings.Builder
		if err := result.write(&out, false); err != nil || status != c.status || !strings.Contains(out.String(), c.text) {
			t.Errorf("%s: status %d, want %d and %q: %v\n%s", name, status, c.status, c.text, err, &out)
		}
	}
}

func TestCheckDoesNotCallAnAlertEndedThatIsNowPartOfAnother(t *testing.T) {
	noon, web, seats := time.Unix(1e9, 0), diagnose.Edge{Caller: "web", Dependency: "seats"}, diagnose.Edge{Caller: "seats", Dependency: "db"}
	seen := newAlertHistory()
	seen.add(&diagnose.Report{At: noon, Alerts: []diagnose.Alert{{Kind: diagnose.DependencySlow, Severity: diagnose.Warning, Edge: web}}})
	seen.add(&diagnose.Report{
		At: noon.Add(time.Second), Alerts: []diagnose.Alert{{Kind: diagnose.BulkheadSaturated, Severity: diagnose.Warning, Edge: seats, Cause: "db"}},
		Dependencies: []diagnose.Dependency{{Edge: web, Cause: "db"}, {Edge: seats, Cause: "db"}},
	})
	if ended := seen.after(time.Time{}).Ended; len(ended) > 0 {
		t.Errorf("these are listed as ended: %+v", ended)
	}
}

func TestCheckFailsOnABreakerThatClosedWhileItWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := resil.NewRegistry("orders")
		guard, err := registry.Guard("risk", resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}})
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(3500*time.Millisecond, func() { _ = guard.SetPolicy(resil.Policy{}) })
		var out strings.Builder
		cmd := new(cobra.Command)
		cmd.SetContext(t.Context())
		cmd.SetOut(&out)
		err = runCheck(cmd, &sourceFlags{config: scrape.Config{Window: time.Minute, Transport: inProcess{registry.Handler()}}}, []string{"orders:1"}, true)
		if !errors.Is(err, cli.ErrFinding) || !strings.Contains(out.String(), `"alerts": []`) || !strings.Contains(out.String(), `"kind": "breaker_forced"`) {
			t.Errorf("%v:\n%s", err, &out)
		}
	})
}

func TestCheckDoesNotPassAServiceThatShowsNothing(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(resil.NewRegistry("orders").Handler())
	defer server.Close()
	status, stdout, stderr := runResiltop(t, "check", "--window=200ms", "--interval=100ms", server.URL)
	if status != 2 || !strings.Contains(stderr, "no source shows a dependency or a service") {
		t.Errorf("status %d:\n%s%s", status, stdout, stderr)
	}
}

func TestCheckDoesNotPassASavedPageOfCounters(t *testing.T) {
	page := savedAs(t, "saved.prom", `traces_service_graph_request_total{client="web",server="pay"} 90`)
	if status, stdout, stderr := runResiltop(t, "check", page); status != 2 || !strings.Contains(stderr, "two reads") {
		t.Errorf("status %d:\n%s%s", status, stdout, stderr)
	}
}
