package doctor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilyaml"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/doctor"
)

func diagnoseFiles(t *testing.T, texts ...string) doctor.Diagnosis {
	t.Helper()
	var files []*resilyaml.File
	for _, text := range texts {
		file, err := resilyaml.Parse("p.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	d, _ := doctor.Examine(files, nil, nil)
	return d
}

// wantFinding expects one finding of a rule and no other, or none when rule is "".
func wantFinding(t *testing.T, d doctor.Diagnosis, rule, evidence string) {
	t.Helper()
	switch {
	case d.Examined == 0:
		t.Error("nothing was examined")
	case rule == "" && len(d.Findings) == 0:
	case len(d.Findings) != 1 || d.Findings[0].Rule != rule || !strings.Contains(d.Findings[0].Message, evidence) || d.Findings[0].Fix == "":
		all, _ := json.Marshal(d.Findings)
		t.Errorf("got %s\nwant only %q with %q", all, rule, evidence)
	}
}

func guardFile(caller, dependency, settings string) string {
	return fmt.Sprintf("caller: %s\ndefaults: {bulkhead.size: 10}\nguards: {%s: {%s}}", caller, dependency, settings)
}

func springRetry(settings string) string {
	return "resilience4j:\n  bulkhead.configs.default: {}\n  retry.instances.b: {waitDuration: 1s, enableRandomizedWait: true, " + settings + "}"
}

func TestDoctorOnFiles(t *testing.T) {
	one := func(settings string) []string { return []string{guardFile("a", "b", settings)} }
	two := func(upper, lower string) []string { return append(one(upper), guardFile("b", "c", lower)) }
	three := func(top string) []string {
		return append(two(top, "timeout: 1s"), guardFile("c", "d", "timeout: 0.5s, retry.attempts: 2"))
	}
	const pools = "defaults: {bulkhead.size: %d}\nguards: {a: {}, b: {}, c: {}}"
	const shared = "resilience4j:\n  timelimiter.instances: {a: {}, b: {}}\n  bulkhead.instances: {%s}"
	for _, c := range []struct {
		rule, evidence string
		fires, quiet   []string
	}{
		{"timeout_exceeds_caller", "2s is not less than the 2s of a -> b", two("timeout: 2s", "timeout: 2s"), two("timeout: 2s", "timeout: 1.9s")},
		{"timeout_exceeds_caller", "of a -> b-read", []string{guardFile("a", "b-read", "target: b"), guardFile("b", "c", "")},
			[]string{guardFile("a", "b-read", ""), guardFile("b", "c", "")}},
		{"long_timeout", "11s is over 10s", one("timeout: 11s"), one("timeout: 10s")},
		{"attempts_exceed_deadline", "time out after 1s, only 2 of its 3", one("timeout: 1s, deadline: 2s, retry.attempts: 3"),
			one("timeout: 1s, deadline: 2.2s, retry.attempts: 3")},
		{"attempts_exceed_deadline", "fail at once, only 1 of its 3", one("deadline: 2s, retry.backoff: 5s"), one("retry.backoff: 5s")},
		{"no_jitter", "exactly 100ms", one("retry.no_jitter: true"), one("retry: {no_jitter: true, attempts: 1}")},
		{"too_many_retries", "5 attempts are 4 retries", one("retry.attempts: 5"), one("retry.attempts: 4")},
		{"retries_in_several_layers", "9 requests on c", two("retry.every_layer: true", "timeout: 1s, retry.attempts: 3"),
			two("retry.attempts: 3", "timeout: 1s, retry.attempts: 3")},
		{"retries_in_several_layers", "6 requests on d", three("retry.every_layer: true"), three("retry.attempts: 3")},
		{"retries_client_errors", "HttpClientErrorException", []string{springRetry("retryExceptions: [org.x.HttpClientErrorException]")},
			[]string{springRetry("retryExceptions: [org.x.HttpServerErrorException, java.io.IOException]")}},
		{"retries_client_errors", "java.lang.Exception", []string{springRetry("retryExceptions: [java.lang.Exception]")},
			[]string{springRetry("retryExceptions: [java.lang.Exception], ignoreExceptions: [feign.FeignException$FeignClientException]")}},
		// 1 - 0.95^20 - 20 x 0.05 x 0.95^19 is 0.264.
		{"breaker_trips_on_noise", "2 failures in 20 calls can open the breaker; if a harmless 5% fail at random, the chance of that is 26.4%",
			one("breaker.failure_rate: 0.1"), one("breaker: {window: 10, min_calls: 5}")},
		{"breaker_trips_on_noise", "2 failures in a row", one("breaker.consecutive: 2"), one("breaker.consecutive: 3")},
		{"too_many_probes", "11 probes", one("breaker.probes: 11"), one("breaker.probes: 10")},
		{"breaker_too_few_calls", "the rate limit admits 11", one("breaker.window_time: 10s, rate_limit.rate: 1"), one("breaker.window_time: 30s, rate_limit.rate: 1")},
		{"no_bulkhead", "no bulkhead", one("bulkhead: off"), one("")},
		{"oversized_pool", "500 slots", one("bulkhead.size: 500"), one("bulkhead.size: 499")},
		{"oversized_pool", "200 request threads", []string{"resilience4j.thread-pool-bulkhead.configs.default.maxThreadPoolSize: 200"}, one("bulkhead.size: 200")},
		{"oversized_pools_in_total", "3 pools have 1,200 slots", []string{fmt.Sprintf(pools, 400)}, []string{fmt.Sprintf(pools, 300)}},
		{"overload_without_limit", "3 times the usual load", one("retry: {attempts: 3, budget: 2}"), one("retry: {attempts: 3, budget: 2}, bulkhead.adaptive: true")},
		{"overload_without_limit", "no breaker", one("retry: {attempts: 2, budget: 1}"), one("retry: {attempts: 2, budget: 1}, breaker.failure_rate: 0.5")},
		{"shared_bulkhead", "a and b have none", []string{fmt.Sprintf(shared, "common: {}")}, []string{fmt.Sprintf(shared, "a: {}, b: {}, c: {}")}},
	} {
		t.Run(c.rule, func(t *testing.T) {
			d := diagnoseFiles(t, c.fires...)
			if c.rule == "shared_bulkhead" { // it comes with these by its nature
				d.Findings = slices.DeleteFunc(d.Findings, func(f doctor.Finding) bool { return f.Rule == "no_bulkhead" })
			}
			wantFinding(t, d, c.rule, c.evidence)
			wantFinding(t, diagnoseFiles(t, c.quiet...), "", "")
		})
	}
}

func TestDoctorEndsOnACycle(t *testing.T) {
	d := diagnoseFiles(t, guardFile("a", "b", "retry.every_layer: true"), guardFile("b", "a", "timeout: 1s"))
	wantFinding(t, d, "timeout_exceeds_caller", "of b -> a")
}

func TestAFileThatNamesNoCallerIsQuotedByItsGuard(t *testing.T) {
	d := diagnoseFiles(t, "guards: {b: {timeout: 1s, bulkhead.size: 10}}", guardFile("b", "c", "timeout: 2s"))
	wantFinding(t, d, "timeout_exceeds_caller", "the 1s of b,")
}

// clinic runs real registries in process, for the doctor to read.
type clinic struct {
	*testing.T
	pages map[string]http.Handler
	ctx   context.Context
	load  sync.WaitGroup
}

func (c *clinic) RoundTrip(r *http.Request) (*http.Response, error) {
	page := httptest.NewRecorder()
	c.pages[r.URL.Host].ServeHTTP(page, r)
	return page.Result(), nil
}

func (c *clinic) service(caller, dependency, settings string) (*resil.Registry, *resil.Guard) {
	policy, err := resil.ParsePolicy("bulkhead.size=100 " + settings)
	if err != nil {
		c.Fatal(err)
	}
	registry := resil.NewRegistry(caller)
	guard, err := registry.Guard(dependency, policy)
	if err != nil {
		c.Fatal(err)
	}
	c.pages[fmt.Sprint(caller, len(c.pages))] = registry.Handler()
	return registry, guard
}

func (c *clinic) every(gap time.Duration, call func(context.Context)) {
	c.load.Go(func() {
		for ; c.ctx.Err() == nil; time.Sleep(gap) {
			c.load.Go(func() { call(context.Background()) })
		}
	})
}

func diagnoseLive(t *testing.T, setUp func(*clinic)) (d doctor.Diagnosis) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		c := &clinic{T: t, pages: map[string]http.Handler{}, ctx: ctx}
		defer c.load.Wait()
		defer stop()
		setUp(c)
		config := scrape.Config{Transport: c, Once: true, Interval: 5 * time.Second}
		for host := range c.pages {
			config.Sources = append(config.Sources, "http://"+host+"/metrics")
		}
		feed, err := scrape.Open(config)
		if err != nil {
			t.Fatal(err)
		}
		defer feed.Close()
		for {
			snapshot, err := feed.Next(ctx)
			if errors.Is(err, io.EOF) {
				return
			} else if err != nil {
				t.Fatal(err)
			}
			d, _ = doctor.Examine(nil, snapshot, nil)
		}
	})
	return d
}

func sleeper(d time.Duration, err error) func(context.Context) (int, error) {
	return func(context.Context) (int, error) {
		time.Sleep(d)
		return 0, err
	}
}

func pick[T any](faulty bool, ifFaulty, ifSound T) T {
	if faulty {
		return ifFaulty
	}
	return ifSound
}

func TestDoctorOnLiveServices(t *testing.T) {
	const tick = 100 * time.Millisecond
	failing := sleeper(0, errors.New("boom"))
	for _, test := range []struct {
		rule, evidence string
		setUp          func(c *clinic, faulty bool)
	}{
		{"timeout_exceeds_caller", "1.5s is not less", func(c *clinic, faulty bool) {
			c.service("a", "b", "")
			_, g := c.service("b", "c", "")
			c.every(tick, func(ctx context.Context) {
				limited, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				_, _ = resil.Do(pick(faulty, ctx, limited), g, sleeper(0, nil))
			})
		}},
		{"retries_in_several_layers", "9 requests on c", func(c *clinic, faulty bool) {
			c.service("a", "b", "retry.attempts=3")
			if b, _ := c.service("b", "c", "timeout=1s retry.attempts=3"); !faulty {
				_, _ = b.Server(resil.Limits{})
			}
		}},
		{"retry_without_key", "neither idempotent nor keyed", func(c *clinic, faulty bool) {
			_, g := c.service("a", "b", "retry.attempts=3")
			c.every(tick, func(ctx context.Context) {
				_, _ = resil.Do(ctx, g, failing, pick(faulty, resil.CallOption{}, resil.Keyed()))
			})
		}},
		{"retry_without_key", "failed over", func(c *clinic, faulty bool) {
			_, g := c.service("a", "b", "retry.attempts=3 breaker.min_calls=1000")
			cluster, err := resil.NewCluster(g, "one", "two")
			if err != nil {
				c.Fatal(err)
			}
			c.every(tick, func(ctx context.Context) {
				mode := pick(faulty, resil.Failover[int], resil.Failfast[int])
				_, _ = mode(ctx, cluster, func(ctx context.Context, _ string) (int, error) { return failing(ctx) })
			})
		}},
		{"breaker_too_few_calls", "needs 100 calls within 5s", func(c *clinic, faulty bool) {
			_, g := c.service("a", "b", "breaker.window_time=5s breaker.min_calls=100")
			c.every(pick(faulty, tick, tick/2), func(ctx context.Context) { _, _ = resil.Do(ctx, g, sleeper(0, nil)) })
		}},
		{"overload_without_limit", "time out", func(c *clinic, faulty bool) {
			_, g := c.service("a", "b", fmt.Sprintf("timeout=1s bulkhead.adaptive=%t", !faulty))
			workers := make(chan struct{}, 2)
			c.every(tick/20, func(ctx context.Context) {
				_, _ = resil.Do(ctx, g, func(ctx context.Context) (int, error) {
					select {
					case workers <- struct{}{}:
						defer func() { <-workers }()
						return sleeper(tick/2, nil)(ctx)
					case <-ctx.Done():
						return 0, ctx.Err()
					}
				})
			})
		}},
		{"fallback_calls_dependency", "again", func(c *clinic, faulty bool) {
			_, g := c.service("a", "b", "")
			again := func(ctx context.Context, _ error) (int, error) { return resil.Do(ctx, g, failing) }
			c.every(tick, func(ctx context.Context) {
				_, _ = resil.DoOr(ctx, g, failing, pick(faulty, again, func(context.Context, error) (int, error) { return 0, nil }))
			})
		}},
		{"oversized_pool", "600 slots, and its traffic uses about", func(c *clinic, faulty bool) {
			_, g := c.service("a", "b", "bulkhead.size=600")
			c.every(5*time.Millisecond, func(ctx context.Context) { _, _ = resil.Do(ctx, g, sleeper(pick(faulty, tick, time.Second), nil)) })
		}},
		{"semaphore_overrun", "past the timeout of 100ms", func(c *clinic, faulty bool) {
			_, g := c.service("a", "b", "timeout=100ms bulkhead.pool="+pick(faulty, "false", "true"))
			c.every(tick, func(ctx context.Context) { _, _ = resil.Do(ctx, g, sleeper(time.Second, nil)); time.Sleep(time.Second) })
		}},
		{"no_bulkhead", "no limit", func(c *clinic, faulty bool) {
			c.pages["sql"] = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, "go_sql_in_use_connections{db_name=\"db\"} 1\ngo_sql_max_open_connections{db_name=\"db\"} %d\n", pick(faulty, 0, 20))
			})
		}},
	} {
		t.Run(test.rule, func(t *testing.T) {
			wantFinding(t, diagnoseLive(t, func(c *clinic) { test.setUp(c, true) }), test.rule, test.evidence)
			wantFinding(t, diagnoseLive(t, func(c *clinic) { test.setUp(c, false) }), "", "")
		})
	}
}

func TestDoctorGivesOneFindingForAFleetAndSaysWhatItCouldNotSee(t *testing.T) {
	d := diagnoseLive(t, func(c *clinic) {
		for _, timeout := range []string{"1s", "30s", "30s"} {
			c.service("a", "b", "timeout="+timeout)
		}
	})
	wantFinding(t, d, "long_timeout", "30s")
	if len(d.Findings[0].Where) != 2 || len(d.Notes) != 1 || !strings.Contains(d.Notes[0], "no calls were seen on a -> b,") {
		t.Errorf("got %+v", d)
	}
}

func TestDocumentedPoliciesGiveNoFindingAndEveryRuleIsDocumented(t *testing.T) {
	read := func(page string) string {
		text, err := os.ReadFile("../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read("policies.md")+read("spring.md")+read("tuning.md"), -1)
	if len(examples) < 3 {
		t.Fatalf("found only %d examples", len(examples))
	}
	for _, example := range examples {
		wantFinding(t, diagnoseFiles(t, example[1]), "", "")
	}
	for _, rule := range doctor.Rules() {
		if !strings.Contains(read("doctor.md"), "| `"+rule+"` |") {
			t.Errorf("doctor.md lacks %s", rule)
		}
	}
}
