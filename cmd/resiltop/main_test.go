package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/tuning"
)

// asProgram is set for a copy of the test binary that is to run as resiltop.
const asProgram = "RESILTOP_TEST_AS_PROGRAM"

// longestWait is how long a test waits for a condition. Only one that fails takes that long.
const longestWait = 2 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	// Most tests here wait for a window of real time, so more can run at once than there are cores.
	if err := errors.Join(os.Setenv(tuning.TokenVariable, tuneToken), flag.Set("test.parallel", "6")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func runInto(ctx context.Context, out io.Writer, args ...string) (status int, stderr string) {
	var errOut strings.Builder
	root := rootCommand()
	// A busy machine may take longer than the default to answer one read.
	for _, cmd := range append(root.Commands(), root) {
		_ = cmd.Flags().Set("timeout", "1m") // not every command has it
	}
	root.SetArgs(append([]string{}, args...)) // nil would mean the test's own
	root.SetOut(out)
	root.SetErr(&errOut)
	return cli.Run(ctx, root), errOut.String()
}

func runResiltop(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out strings.Builder
	status, stderr = runInto(t.Context(), &out, args...)
	return status, out.String(), stderr
}

// expectCommand runs a command line, checks its status and its output on both
// streams, and returns its standard output.
func expectCommand(t *testing.T, line string, status int, texts ...string) string {
	t.Helper()
	got, stdout, stderr := runResiltop(t, strings.Fields(line)...)
	all := stdout + stderr
	if got != status || strings.Contains(all, tuneToken) || strings.Contains(all, "\x1b") {
		t.Errorf("%s: status %d, want %d, and neither the token nor an escape in:\n%s", line, got, status, all)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("%s: no %q in:\n%s", line, text, all)
		}
	}
	return stdout
}

func savedIn(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func savedAs(t *testing.T, name, text string) string { return savedIn(t, t.TempDir(), name, text) }

// inProcess answers every request without a socket, so that a test can run on a fake clock.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), nil
}

const oldRecording = "../../scrape/testdata/version1.recording"

func TestEveryCommandReportsAFailedWrite(t *testing.T) {
	t.Parallel()
	service, _ := startTunable(t, tuneToken)
	page := savedAs(t, "saved.prom", `resil_breaker_state{caller="a",dependency="b",state="open"} 1`+"\n")
	policies := savedAs(t, "policies.yaml", "guards: {db: {timeout: 1m}}\n")
	for _, line := range []string{
		page, "snapshot " + page, "check " + page, "check --json " + page, "doctor " + policies, "size --rate 5 --mean 1s", "rules", "grafana",
		"tune " + service, "tune --export " + service, "replay --summary " + oldRecording, "demo", "demo --serve", "--help", "--version", "completion bash",
	} {
		if status, stderr := runInto(t.Context(), fullDisk{}, strings.Fields(line)...); status != 2 || !strings.Contains(stderr, "writing the output: no space left") {
			t.Errorf("%s: status %d, and %q", line, status, stderr)
		}
	}
}

func TestAClosedPipeIsReportedInWords(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	_ = reader.Close()
	var stderr strings.Builder
	// Its output is more than a pipe holds, in case another test's child has a copy of the reader for a moment.
	cmd := exec.Command(os.Args[0], "rules", "--kubernetes", "--label", "long="+strings.Repeat("x", 100_000))
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{asProgram + "=1", "GORACE=atexit_sleep_ms=0"}, writer, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(stderr.String(), "writing the output") {
		t.Errorf("%v, and %q", err, &stderr)
	}
}

func TestEveryCommandSaysThatItWasInterrupted(t *testing.T) {
	t.Parallel()
	service, _ := startTunable(t, tuneToken)
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	for _, line := range []string{service, "snapshot " + service, "check " + service, "doctor " + service, "size " + service, "tune " + service, "replay " + oldRecording, "demo"} {
		if status, stderr := runInto(ctx, io.Discard, strings.Fields(line)...); status != 2 || !strings.Contains(stderr, "resiltop: interrupted") {
			t.Errorf("%s: status %d, and %q", line, status, stderr)
		}
	}
}
