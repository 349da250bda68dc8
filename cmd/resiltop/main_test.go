package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/tuning"
)

// asProgram is set for a copy of the test binary that is to run as resiltop.
const asProgram = "RESILTOP_TEST_AS_PROGRAM"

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

func runInto(ctx context.Context, out io.Writer, line string) (status int, stderr string) {
	var errOut strings.Builder
	root := rootCommand()
	root.SetArgs(strings.Fields(line))
	root.SetOut(out)
	root.SetErr(&errOut)
	return cli.Run(ctx, root), errOut.String()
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
		if status, stderr := runInto(t.Context(), fullDisk{}, line); status != 2 || !strings.Contains(stderr, "writing the output: no space left") {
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
		if status, stderr := runInto(ctx, io.Discard, line); status != 2 || !strings.Contains(stderr, "resiltop: interrupted") {
			t.Errorf("%s: status %d, and %q", line, status, stderr)
		}
	}
}
