package main

import (
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/tuning"
)

// asCommand makes the test binary act as loadgen, for tests that need a process.
const asCommand = "LOADGEN_TEST_AS_COMMAND"

const adminToken = "the-token-of-the-tests"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	_ = os.Setenv(tuning.TokenVariable, adminToken) // here, since t.Setenv would keep the longest tests from running in parallel
	_ = flag.Set("test.parallel", "8")              // these tests mostly wait
	os.Exit(m.Run())
}

type outcome struct {
	status         int
	stdout, stderr string
}

func invoke(t testing.TB, args ...string) outcome {
	var stdout, stderr strings.Builder
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	status := cli.Run(t.Context(), root)
	return outcome{status, stdout.String(), stderr.String()}
}

func (o outcome) expect(t testing.TB, status int, texts ...string) outcome {
	t.Helper()
	missing := slices.DeleteFunc(texts, func(text string) bool { return strings.Contains(o.stdout+o.stderr, text) })
	if o.status != status || len(missing) > 0 {
		t.Fatalf("want status %d and %q; got %d:\n%s\n%s", status, missing, o.status, o.stdout, o.stderr)
	}
	return o
}

// printed is the JSON report as a script sees it.
type printed struct {
	Scheduled     int
	NotSent       int            `json:"not_sent"`
	NotSentCauses map[string]int `json:"not_sent_causes"`
	Status        map[string]int
	Errors        map[string]int
	Latency       map[string]float64 `json:"latency_seconds"`
	ServiceTime   map[string]float64 `json:"service_time_seconds"`
	Lateness      map[string]float64 `json:"lateness_seconds"`
	Mode          string
}

// report also checks that every request is accounted for.
func (o outcome) report(t testing.TB) (p printed) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &p); err != nil {
		t.Fatalf("%v in:\n%s\n%s", err, o.stdout, o.stderr)
	}
	rest := p.Scheduled - p.NotSent
	for _, counts := range []map[string]int{p.Status, p.Errors} {
		for _, n := range counts {
			rest -= n
		}
	}
	if rest != 0 {
		t.Errorf("%d requests are not accounted for in %+v", rest, p)
	}
	return p
}

// counter is a server that keeps what it got.
type counter struct {
	*httptest.Server
	mu     sync.Mutex
	got    []*http.Request
	bodies []string
}

func newCounter(handle http.HandlerFunc) *counter {
	c := &counter{}
	c.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		c.got, c.bodies = append(c.got, r), append(c.bodies, string(body))
		c.mu.Unlock()
		if handle != nil {
			handle(w, r)
		}
	}))
	return c
}

func startCounter(t testing.TB, handle http.HandlerFunc) *counter {
	c := newCounter(handle)
	c.Start()
	t.Cleanup(c.Close)
	return c
}

func (c *counter) requests() []*http.Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.got)
}

func writeTemp(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range append(rootCommand().Commands(), rootCommand()) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}
