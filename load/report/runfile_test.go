package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

// shardLines are the lines of one shard's run file.
func shardLines(t testing.TB, setup load.Setup, intervals ...*load.Interval) []string {
	var text strings.Builder
	f, _ := newFileWriter(&text, header{Setup: setup})
	for _, in := range intervals {
		f.interval(in)
	}
	if err := f.end(false); err != nil {
		t.Fatal(err)
	}
	return slices.Collect(strings.Lines(text.String()))
}

func readTexts(t *testing.T, texts ...string) (*Run, error) {
	var paths []string
	for _, text := range texts {
		path := filepath.Join(t.TempDir(), "run")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	return Read(paths...)
}

func mustRead(t *testing.T, texts ...string) *Summary {
	t.Helper()
	run, err := readTexts(t, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return Summarize(run)
}

func join(lines []string) string { return strings.Join(lines, "") }

func TestShardsMergeAsHistograms(t *testing.T) {
	quick := shardLines(t, testSetup(load.Shard{Index: 0, Count: 2}), answered(9, 980, 200, time.Millisecond))
	slow := shardLines(t, testSetup(load.Shard{Index: 1, Count: 2}), answered(9, 20, 200, time.Second))
	var log string
	for i := range quick {
		log += "[pod/loadgen-1] " + slow[i] + "some other line\n" + strings.Replace(quick[i], "\n", "\r\n", 1)
	}
	for name, files := range map[string][]string{"files": {join(slow), join(quick)}, "one log": {"\ufeff" + log}, "a file given twice": {log, join(quick)}} {
		// The mean of the shards' percentiles would be half a second for each.
		s := mustRead(t, files...)
		second := s.run.Result.Timeline[0]
		if !s.Passed || s.Scheduled != 1000 || s.Latency.P90.Or(0) != 0.001 || s.Latency.P99.Or(0) < 1 || second.P90 != time.Millisecond || second.Sent != 1000 {
			t.Errorf("%s: %d requests, %+v, %+v %s", name, s.Scheduled, s.Latency, second, failures(s))
		}
	}
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	first := answered(0, 90, 200, time.Millisecond)
	first.Requests[0].Scheduled = 100
	last := answered(9, 110, 200, time.Millisecond)
	last.Requests[0].Scheduled = 100
	lines := shardLines(t, testSetup(load.Shard{Count: 1}), first, last)
	for want, c := range map[string]struct {
		files                 []string
		scheduled, unfinished int64
	}{
		"was killed":                   {[]string{lines[0] + lines[1] + lines[2][:50]}, 100, 10},
		"has lost 1 line":              {[]string{lines[0] + lines[2] + lines[3]}, 110, 0},
		"shards 0, 2 of 3 are missing": {[]string{"", join(shardLines(t, testSetup(load.Shard{Index: 1, Count: 3}), first, last))}, 200, 0},
	} {
		s := mustRead(t, c.files...)
		if s.Passed || !strings.Contains(failures(s), want) || s.Scheduled != c.scheduled || s.Errors[load.Unfinished] != c.unfinished ||
			s.Status[200] != c.scheduled-c.unfinished {
			t.Errorf("%s: got %q with %+v", want, failures(s), s.Counts)
		}
	}
}

func TestFilesThatDoNotBelongAreRefused(t *testing.T) {
	setup := testSetup(load.Shard{Count: 1})
	lines := shardLines(t, setup, answered(0, 1, 200, 0))
	later := setup
	later.Start = later.Start.Add(time.Hour)
	for want, files := range map[string][]string{
		"holds no run":                      {join(lines), `{"scheduled": 1}`},
		"run:1: the run file has version 3": {strings.ReplaceAll(join(lines), `{"loadgen":2`, `{"loadgen":3`)},
		"--tail=-1":                         {join(lines[1:])},
		"different runs":                    {join(lines), join(shardLines(t, later))},
		"ran twice":                         {join(lines), join(shardLines(t, setup))},
		"run:2: a histogram is damaged":     {strings.Replace(join(lines), "HIST", "MIST", 1)},
	} {
		if _, err := readTexts(t, files...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// The file is kept as the first release wrote it.
func TestVersion1Opens(t *testing.T) {
	run, err := Read("testdata/v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	s := Summarize(run)
	if s.Status[200] != 400 || s.Latency.P99.Or(0) != 0.112895 || len(s.Server.Dependencies) != 2 ||
		!strings.Contains(failures(s), "hidden open breaker: gateway -> recommendations") || !strings.Contains(failures(s), "alerts=0") {
		t.Errorf("%+v\n%s", s.Counts, failures(s))
	}
}

// Beside each run file is what the release that wrote it printed with --json,
// without the verdict. A later release may add figures, and change none.
func TestEveryStoredVersionOpensWhole(t *testing.T) {
	var compare func(where string, got, want any)
	compare = func(where string, got, want any) {
		switch want := want.(type) {
		case map[string]any:
			fields, _ := got.(map[string]any)
			for key := range want {
				compare(where+"."+key, fields[key], want[key])
			}
		case []any:
			items, _ := got.([]any)
			if len(items) != len(want) {
				t.Fatalf("%s is %v, and was %v", where, got, want)
			}
			for i := range want {
				compare(fmt.Sprint(where, ".", i), items[i], want[i])
			}
		default:
			if got != want {
				t.Errorf("%s is %v, and was %v", where, got, want)
			}
		}
	}
	for _, name := range []string{"v1", "v1-shards", "v2"} {
		run, err := Read("testdata/" + name + ".jsonl")
		if err != nil {
			t.Fatal(err)
		}
		var got, want any
		now, _ := json.Marshal(Summarize(run))
		then, _ := os.ReadFile("testdata/" + name + ".json")
		if err := errors.Join(json.Unmarshal(now, &got), json.Unmarshal(then, &want)); err != nil {
			t.Fatal(err)
		}
		compare(name, got, want)
	}
}

func TestAKilledRunAccountsForItsFlows(t *testing.T) {
	setup := testSetup(load.Shard{Count: 1})
	setup.Flows = []load.Flow{{Name: "f", Steps: []int{0}}}
	in := answered(0, 7, 200, time.Millisecond)
	in.Flows = []load.Tally{{Scheduled: 10, Status: map[load.Status]int64{200: 7}}}
	lines := shardLines(t, setup, in)
	if f := mustRead(t, lines[0]+lines[1]).Flows[0]; f.Completed != 7 || f.Errors[load.Unfinished] != 3 {
		t.Errorf("%+v", f)
	}
	if _, err := readTexts(t, strings.Replace(join(lines), `"steps":[0]`, `"steps":[9]`, 1)); err == nil {
		t.Error("a flow with a step that does not exist was read")
	}
}

func TestForeignTextStaysText(t *testing.T) {
	const hostile = "</script><img src=x>\x1b[2J"
	s := summarize(t, "", answered(9, 5, 200, time.Millisecond))
	run := s.run
	run.Result.Setup.Names[0], run.Result.Details = hostile, map[load.Failure]string{load.TLS: hostile}
	run.Server = newServer(0)
	run.Server.add(&reading{At: time.Second, keyedCause: keyedCause{Message: hostile}, Events: []Event{{1, hostile, hostile, hostile}}, Samples: []sample{{
		Edge: diagnose.Edge{Caller: hostile, Dependency: hostile}, Breaker: scrape.Opened, Saturation: scrape.Known(1), Hidden: 1, Advice: []string{hostile},
	}}})
	var text, page strings.Builder
	if err := Summarize(run).WriteText(&text); err != nil || strings.Contains(text.String(), "\x1b") {
		t.Errorf("%v: %q", err, &text)
	}
	if err := Summarize(run).WriteHTML(&page); err != nil || strings.Contains(page.String(), "<img") || strings.Count(page.String(), "</script>") != 1 {
		t.Errorf("%v: %s", err, &page)
	}
}

func TestPageStandsAloneWithEveryChart(t *testing.T) {
	run, err := Read("testdata/v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var page strings.Builder
	if err := Summarize(run).WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`\b(src|href)=|url\(|@import|NaN|ZgotmplZ`).FindString(page.String()); found != "" {
		t.Errorf("the page holds %s", found)
	}
	for _, title := range []string{"Latency", "Requests", "Breakers", "Pools", "Amplification", "Concurrency"} {
		if !strings.Contains(page.String(), "<b>"+title+"</b>") {
			t.Errorf("there is no chart of %s", title)
		}
	}
}

func FuzzRunFile(f *testing.F) {
	f.Add(join(shardLines(f, testSetup(load.Shard{Count: 1}), answered(0, 3, 200, time.Millisecond))))
	v1, _ := os.ReadFile("testdata/v1.jsonl")
	f.Add(join(slices.Collect(strings.Lines(string(v1)))[:4]))
	f.Fuzz(func(t *testing.T, text string) {
		processes := map[string]*process{}
		if scan("run", []byte(text), processes) != nil {
			return
		}
		run, err := merge(processes)
		if err != nil {
			return
		}
		if r := run.Result; r.Scheduled != r.Ended() {
			t.Errorf("%d scheduled, %d ended", r.Scheduled, r.Ended())
		}
		if s := Summarize(run); s.WriteText(io.Discard) != nil || s.WriteHTML(io.Discard) != nil {
			t.Error("the run cannot be shown")
		}
	})
}
