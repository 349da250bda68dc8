package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/fixtures"
)

func TestDoctorPassesTheShopOnlyWithSoundSettings(t *testing.T) {
	shop, err := fixtures.Start(fixtures.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer shop.Close()
	line := "doctor --window 100ms " + strings.Join(shop.Sources(), " ")
	expectCommand(t, line, 0, "0 findings in 4 guards")
	for want, settings := range map[string]fixtures.Settings{
		"long_timeout  risk -> credit":                 fixtures.Lax(),
		"retries_in_several_layers  gateway -> orders": fixtures.Storm(),
	} {
		if err := shop.Apply(settings); err != nil {
			t.Fatal(err)
		}
		expectCommand(t, line, 1, want)
	}
}

func TestDoctorCommand(t *testing.T) {
	address, _ := startTunable(t, tuneToken)
	slow := savedAs(t, "slow.yml", "guards:\n  risk: {timeout: 30s, bulkhead.size: 9}\n")
	expectCommand(t, "doctor "+slow, 1, "long_timeout  risk  ("+slow+":2)", "Fix: set timeout", "1 finding in 1 guard")
	expectCommand(t, "doctor --json "+slow, 1, `"rule": "long_timeout"`, `"caller": null`, `"dependency": "risk"`)
	expectCommand(t, "doctor --json --skip long_timeout "+slow, 0, `"findings": []`)
	expectCommand(t, "doctor --skip long "+slow, 2, "no rule")
	expectCommand(t, "doctor "+savedAs(t, "bad.yaml", "guards:\n  risk: {timout: 1s}\n"), 2, "bad.yaml:2", `"timeout"?`)
	expectCommand(t, "doctor "+savedAs(t, "bad", "guards:\n  risk: {timout: 1s}\n"), 2, "bad:2")
	for _, name := range []string{"application.properties", "from-configmap"} {
		spring := savedAs(t, name, "spring.application.name=shop\nresilience4j.retry.instances.pay.maxAttempts=9\n")
		expectCommand(t, "doctor "+spring, 1, "too_many_retries  shop -> pay  ("+spring+":2)")
	}
	expectCommand(t, "doctor", 2, "policy file")

	// A file for the caller and a running service make one chain.
	gateway := savedAs(t, "policies", "caller: gateway\nguards:\n  orders: {timeout: 1s, bulkhead.size: 9}\n")
	expectCommand(t, "doctor --window 100ms "+address, 0, "0 findings in 1 guard")
	expectCommand(t, "doctor --window 100ms "+address+" "+gateway, 1, "timeout_exceeds_caller  orders -> risk")
	expectCommand(t, "doctor --window 100ms "+address+"/missing "+gateway, 2, "404")
}

func TestDoctorGivesNoCleanResultOnAPartialAnswer(t *testing.T) {
	t.Parallel()
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data := fmt.Sprintf(`{"result": [{"metric": {"__name__": "go_sql_in_use_connections", "job": "shop", "instance": "a:1", "db_name": "db"}, "values": [[%d, "1"]]}]}`,
			time.Now().Unix()-10)
		if strings.HasSuffix(r.URL.Path, "/values") {
			data = `["go_sql_in_use_connections"]`
		} else if strings.HasPrefix(r.FormValue("query"), "up") {
			data = `{"result": []}`
		}
		fmt.Fprintf(w, `{"status": "success", "warnings": ["store eu-1 did not answer"], "data": %s}`, data)
	}))
	defer prometheus.Close()
	expectCommand(t, "doctor --prometheus "+prometheus.URL, 2, "store eu-1 did not answer", "0 findings in 1 guard", "no clean result")
}
