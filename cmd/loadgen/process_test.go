//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

type process struct {
	*exec.Cmd
	stdout, stderr strings.Builder
	ended          chan struct{}
}

// command runs loadgen after a line of shell.
func command(t testing.TB, prelude string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", prelude + "\nexec \"$0\" \"$@\"", os.Args[0]}, args...)...)
	cmd.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0", "TERM=xterm")
	return cmd
}

func spawn(t testing.TB, prelude string, args ...string) *process {
	p := &process{Cmd: command(t, prelude, args...), ended: make(chan struct{})}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = p.Wait()
	}()
	return p
}

// await gives up as soon as the process has ended.
func (p *process) await(t testing.TB, what string, done func() bool) {
	await(t, what, func() bool {
		select {
		case <-p.ended:
			if !done() {
				t.Fatalf("it ended before %s: %+v", what, p.wait())
			}
		default:
		}
		return done()
	})
}

func (p *process) wait() outcome {
	<-p.ended
	return outcome{p.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

func hangs(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestCtrlCPrintsTheReportSoFar(t *testing.T) {
	t.Parallel()
	server := startCounter(t, nil)
	p := spawn(t, "", "run", "--rate", "100", "-z", "1m", "--json", server.URL)
	await(t, "load arrives", func() bool { return len(server.requests()) >= 10 })
	_ = p.Process.Signal(os.Interrupt)
	r := p.wait().expect(t, 1, "FAILED  interrupted").report(t)
	if got := len(server.requests()); got < r.Status["200"] || got > r.Status["200"]+r.Errors["unfinished"] {
		t.Errorf("the server got %d; %+v", got, r)
	}
}

func TestSecondCtrlCExitsAtOnce(t *testing.T) {
	t.Parallel()
	server := startCounter(t, hangs)
	// Its stdout is a full pipe, so it cannot end by printing its report.
	unread, full, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer full.Close()
	for n := 1; n > 0; n, _ = full.Write(make([]byte, 1<<20)) {
		_ = full.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
	}
	cmd := command(t, "", "run", "--rate", "20", "-z", "1m", "--timeout", "1m", server.URL)
	cmd.Stdout = full
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	await(t, "a request hangs", func() bool { return len(server.requests()) > 0 })
	go func() { _ = cmd.Wait() }()
	await(t, "a signal has ended it", func() bool { return cmd.Process.Signal(os.Interrupt) != nil })
}

func TestKilledRunKeepsWhatItHadMeasured(t *testing.T) {
	t.Parallel()
	server, file := startCounter(t, nil), filepath.Join(t.TempDir(), "run.jsonl")
	p := spawn(t, "", "run", "--rate", "50", "--arrivals", "even", "-z", "1m", "--out", file, server.URL)
	await(t, "two seconds are on disk", func() bool {
		text, _ := os.ReadFile(file)
		return strings.Count(string(text), "\n") >= 3
	})
	_ = p.Process.Kill()
	p.wait()
	r := invoke(t, "report", "--json", file).expect(t, 1, "was killed").report(t)
	if r.Status["200"] < 40 || r.Status["200"] > len(server.requests()) {
		t.Errorf("the server got %d; %+v", len(server.requests()), r)
	}
}

func TestGeneratorsOwnPauseIsNotBlamedOnTheServer(t *testing.T) {
	t.Parallel()
	server := startCounter(t, nil)
	p := spawn(t, "", "run", "--rate", "50", "--arrivals", "even", "-z", "3s", "--timeout", "30s", "--json", server.URL)
	await(t, "load arrives", func() bool { return len(server.requests()) > 0 })
	_ = p.Process.Signal(syscall.SIGSTOP)
	time.Sleep(2 * time.Second)
	_ = p.Process.Signal(syscall.SIGCONT)
	r := p.wait().expect(t, 0, "loadgen itself ran").report(t)
	if r.Lateness["p90"] < 1 || r.Latency["p90"] < 1 || r.ServiceTime["p90"] > r.Lateness["p90"]/2 || len(server.requests()) != 150 {
		t.Errorf("%+v", r)
	}
}

func TestRunningOutOfFileDescriptorsIsOurLimit(t *testing.T) {
	t.Parallel()
	server := startCounter(t, hangs)
	r := spawn(t, "ulimit -n 24", "run", "--rate", "200", "-z", "500ms", "--timeout", "2s", "--json", server.URL).wait().
		expect(t, 1, "loadgen ran out of file descriptors").report(t)
	if r.NotSentCauses["file_limit"] < 30 || len(r.Errors) != 1 || r.Errors["timeout"] < 5 {
		t.Errorf("%+v", r)
	}
}

func TestShardsSplitTheLoadAndTheirLogsMerge(t *testing.T) {
	t.Parallel()
	server, rows := startCounter(t, nil), "id\n"
	for i := range 100 {
		rows += fmt.Sprintln(i)
	}
	data := writeTemp(t, "ids.csv", rows)
	startAt := time.Now().Add(5 * time.Second)
	var shards []*process
	for i := range 3 {
		shards = append(shards, spawn(t, fmt.Sprintf("export %s=%d; exec 2>&1", jobIndex, i), "run", "--shard=auto/3", "--out=-",
			"--start-at="+startAt.Format(time.RFC3339Nano), "--rate=100", "-z=1s", "--timeout=30s", "--csv", data, server.URL+"/?id={{data.id}}&n={{seq}}"))
	}
	await(t, "load arrives", func() bool { return len(server.requests()) > 0 })
	if early := time.Until(startAt); early > 0 {
		t.Errorf("load came %s before the start time", early)
	}
	var logs []string
	for _, p := range shards {
		logs = append(logs, p.wait().expect(t, 0).stdout)
	}
	ids, numbers := map[string]bool{}, map[string]bool{}
	for _, r := range server.requests() {
		ids[r.URL.Query().Get("id")], numbers[r.URL.Query().Get("n")] = true, true
	}
	r := invoke(t, "report", "--json", writeTemp(t, "all.log", strings.Join(logs, ""))).expect(t, 0).report(t)
	if r.Status["200"] != 100 || len(server.requests()) != 100 || len(ids) != 100 || len(numbers) != 100 {
		t.Errorf("the server got %d requests, %d ids and %d numbers; %+v", len(server.requests()), len(ids), len(numbers), r)
	}
	invoke(t, "report", writeTemp(t, "0.log", logs[0]), writeTemp(t, "2.log", logs[2])).expect(t, 1, "shard 1 of 3 is missing", "200: 67")
}
