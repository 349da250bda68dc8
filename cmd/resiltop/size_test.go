package main

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilyaml"
	"github.com/resiltop/resiltop/tuning/sizing"
)

func sizeFigures(t *testing.T, line string) string {
	t.Helper()
	status, stdout, stderr := runResiltop(t, strings.Fields("size --json "+line)...)
	var got map[string]json.RawMessage
	if err := json.Unmarshal([]byte(stdout), &got); status != 0 || err != nil {
		t.Fatalf("size %s: status %d, %v\n%s%s", line, status, err, stdout, stderr)
	}
	return fmt.Sprintf("%s %s %s", got["little_p99"], got["minimum"], got["suggested"])
}

func TestSizeCalculates(t *testing.T) {
	for line, want := range map[string]string{
		"--rate 500 --p99 141ms --mean 50ms":                              "71 41 106",
		"--rate 500 --p99 141ms":                                          "71 null 106",
		"--rate 500 --mean 50ms":                                          "null 41 null",
		"--rate 100 --p99 70ms":                                           "7 null 11",
		"--rate 20 --p99 50ms --mean 50ms":                                "1 6 8",
		"--rate 5000 --p99 62ms --mean 10ms":                              "310 71 465",
		"--rate 500 --p99 5ms --mean 29.975ms":                            "3 28 47",
		"--rate 200 --p99 1ms --mean 0.2ms":                               "1 2 10",
		"--rate 200 --p99 1ms":                                            "1 null 10",
		"--rate 400 --times 5 --instances 4 --p99 141ms --mean 50ms":      "71 41 106",
		"--rate 500 --p99 141ms --mean 50ms --headroom 2 --rejections 1%": "71 36 141",
		"--rate 500 --p99 141ms --mean 50ms --rejections 0.01":            "71 36 106",
	} {
		if got := sizeFigures(t, line); got != want {
			t.Errorf("size %s gives %s, want %s", line, got, want)
		}
	}
}

func TestSizeRefusesBadNumbers(t *testing.T) {
	for line, want := range map[string]string{
		"":                                      "give a source, or --rate",
		"--rate 500":                            "give a source, or --rate",
		"--rate 0 --p99 1s":                     "--rate is 0",
		"--rate NaN --p99 1s":                   "--rate is NaN",
		"--rate 500 --p99 141":                  "missing unit",
		"--rate 500 --p99 -1s":                  "--p99 is -1s",
		"--rate 500 --p99 141s --mean 50ms":     "check the units",
		"--rate 1e9 --mean 1000h --times 10000": "check the units",
		"--rate 500 --p99 1s --rejections 1":    "such as 0.1%",
		"--rate 500 --p99 1s --headroom 0.5":    "from 1 to 100",
		"--rate 500 --p99 1s --instances 0":     "1 or more",
		"--rate 500 --mean 1s --wait 1s":        "give --queue too",
		"--p99 1s 127.0.0.1:1":                  "either them or the source",
	} {
		if status, stdout, stderr := runResiltop(t, strings.Fields("size "+line)...); status != 2 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("size %s: status %d, %q, %q; want %q", line, status, stdout, stderr, want)
		}
	}
}

func TestSizePrintsATableAndYAMLThatLoads(t *testing.T) {
	for _, name := range []string{"", "risk", "no", "a: b #c", "1.5", "決済"} {
		_, stdout, _ := runResiltop(t, "size", "--rate=500", "--p99=141ms", "--mean=50ms", "--dependency="+name)
		if !strings.Contains(stdout, "41     0.09%  minimum") {
			t.Errorf("no table in:\n%s", stdout)
		}
		file, err := resilyaml.Parse("pasted.yaml", []byte(stdout[strings.Index(stdout, "# For"):]))
		if err != nil {
			t.Fatalf("%v\n%s", err, stdout)
		}
		if policy, _ := file.Policy(name); policy.Bulkhead.Size != 106 {
			t.Errorf("%q gets %s from:\n%s", name, policy, stdout)
		}
	}
}

func TestSizePlansFromALiveSource(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		registry := resil.NewRegistry("orders")
		guard, err := registry.Guard("risk", resil.Policy{Timeout: time.Minute})
		if _, idleErr := registry.Guard("idle", resil.Policy{}); err != nil || idleErr != nil {
			t.Fatal(err, idleErr)
		}
		ctx, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		defer callers.Wait()
		defer stop()
		for i := range 40 {
			callers.Go(func() {
				for time.Sleep(time.Duration(i) * 10 * time.Millisecond); ctx.Err() == nil; {
					_, _ = resil.Do(ctx, guard, func(context.Context) (bool, error) {
						time.Sleep(400 * time.Millisecond)
						return true, nil
					})
				}
			})
		}
		time.Sleep(time.Second)
		size := func(flags string) (status int, output string) {
			var f sizeFlags
			f.sources.config.Transport = inProcess{registry.Handler()}
			var out strings.Builder
			cmd := f.command()
			cmd.SetArgs(strings.Fields(flags + " orders:1"))
			cmd.SetOut(&out)
			cmd.SetErr(&out)
			return cli.Run(t.Context(), cmd), out.String()
		}

		// 1,000 calls a second of 400 ms fill 400 slots. The P99 is known only to its bucket.
		var plan sizing.Sizes
		_, output := size("--json --dependency orders/risk --rate 1000")
		if err := json.Unmarshal([]byte(output), &plan); err != nil || plan.LittleP99.Or(0) < 400 || plan.LittleP99.Or(0) > 500 || plan.Minimum.Or(0) < 400 || plan.Suggested.Or(0) < 600 {
			t.Errorf("%v: %s", err, output)
		}
		if status, output := size("--dependency risk"); status != 0 || !regexp.MustCompile(`Measured (99\.\d|100)/s on 1 instance`).MatchString(output) {
			t.Errorf("status %d: %s", status, output)
		}
		for flags, want := range map[string]string{
			"--json":            "pick one with --dependency: orders/idle, orders/risk",
			"--dependency rsk":  "the sources have: orders/idle, orders/risk",
			"--dependency idle": "Too few calls",
		} {
			if status, output := size("--window 1s " + flags); status != 2 || !strings.Contains(output, want) {
				t.Errorf("size %s: status %d, %q; want %q", flags, status, output, want)
			}
		}
	})
}
