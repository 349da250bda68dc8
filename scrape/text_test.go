package scrape

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

const cleanPage = `# TYPE resil_in_flight gauge
resil_in_flight{caller="订单",dependency="ri\"sk, {x}"} 26
resil_bulkhead_size{caller="订单",dependency="ri\"sk, {x}"} 40
other_total{path="/a b"} 7
# TYPE resil_breaker_state gauge
resil_breaker_state{caller="订单",dependency="ri\"sk, {x}",state="open"} 1
`

func mustRead(t *testing.T, page string) *measure.Reading {
	t.Helper()
	r, err := new(dialect.Source).ReadText(strings.NewReader(page), time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	r.Processes[0].At = time.Time{}
	return r
}

func edgesOf(r *measure.Reading) []measure.Edge { return r.Processes[0].Edges }

func TestPagesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	want := mustRead(t, cleanPage)
	if e := edgesOf(want)[0]; e.Caller.Service != "订单" || e.Dependency != `ri"sk, {x}` || e.Bulkhead.InUse != Known(26) || e.Breaker.State != Opened {
		t.Fatalf("got %+v", e)
	}
	for name, page := range map[string]string{
		"CRLF":            strings.ReplaceAll(cleanPage, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + strings.TrimPrefix(cleanPage, "# TYPE resil_in_flight gauge\n"),
		"no last newline": strings.TrimSpace(cleanPage),
		"stray spaces":    strings.NewReplacer("\n", " \t\n\n  ", `{caller=`, ` { caller = `, `"} `, "\" }\t ").Replace(cleanPage),
		"trailing commas": strings.ReplaceAll(cleanPage, `"} `, `",} `),
		"timestamps":      strings.NewReplacer(" 26", " 26 1700000000000", " 40", " 4.0E1 1700000000.5").Replace(cleanPage),
		"OpenMetrics":     strings.NewReplacer(" 26", ` 26 # {trace_id="a"} 0.3 17.5`, " 7", ` 7 # {trace_id="b"} 1`).Replace(cleanPage) + "# EOF\n",
		"repeated TYPE":   cleanPage + "# TYPE resil_in_flight gauge\n# HELP resil_in_flight again\n",
		"quoted names":    strings.ReplaceAll(cleanPage, `{caller`, `{"k8s.node"="a",caller`) + `{"a.b",c="d"} 1`,
	} {
		if got := mustRead(t, page); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestOneBadLineCostsThatLine(t *testing.T) {
	want := edgesOf(mustRead(t, cleanPage))
	for line, cause := range map[string]string{
		`resil_in_flight{caller="x",dependency="y} 1`:                  "labels are malformed",
		`resil_in_flight{caller="x",dependency="y"} many`:              "not a number",
		`resil_in_flight{caller="x",dependency="y"} 1resil 2`:          "not a number",
		`resil_in_flight{caller="x",dependency="y"}`:                   "not a number",
		`curl: (18) transfer closed`:                                   "not a metric",
		strings.Split(cleanPage, "\n")[1]:                              "repeats",
		strings.Repeat("x", 3*text.MaxLineBytes):                       "KiB long",
		`resil_in_flight{caller="` + strings.Repeat("x", 600) + `"} 1`: "bytes long",
	} {
		r := mustRead(t, strings.Replace(cleanPage, "other_total", line+"\nother_total", 1))
		if wantText(t, fmt.Sprint(r.Notes), "line 4", cause); !reflect.DeepEqual(edgesOf(r), want) {
			t.Errorf("%.60s: got %+v", line, edgesOf(r))
		}
	}
	if r := mustRead(t, cleanPage+strings.Repeat("noise\n", 1000)); len(r.Notes) != 4 {
		t.Errorf("got %d notes", len(r.Notes))
	}
}

func TestBucketsMayComeInAnyOrderAndFromSeveralSeries(t *testing.T) {
	page := strings.ReplaceAll(`
@_bucket{pool="p",kind="a",le="+Inf"} 6
@_bucket{pool="p",kind="a",le="100.0"} 5
@_bucket{pool="p",kind="a",le="10"} 1 # {trace_id="x"} 3
@_bucket{pool="p",kind="b",le="10"} 2
@_bucket{pool="p",kind="b",le="1e2"} 4
@_bucket{le="+Inf",pool="p",kind="b"} 4
@_count{pool="p",kind="a"} 6
@_count{pool="p",kind="b"} 4
@_sum{pool="p"} 300`, "@", "hikaricp_connection_usage_millis")
	want := Histogram{Count: Known(10), Sum: Known(0.3), Bounds: []float64{0.01, 0.1, math.Inf(1)}, Buckets: []float64{3, 6, 1}}
	for _, saved := range []string{page, page + page} {
		if h := edgesOf(mustRead(t, saved))[0].Total.SlotTime; !reflect.DeepEqual(h, want) {
			t.Errorf("got %+v", h)
		}
	}
}

// FuzzPages reads two pages as one source's, which runs every dialect's steps too.
func FuzzPages(f *testing.F) {
	for _, page := range []string{cleanPage, resilience4jPage(1), envoyPage(1), hikariPages[0], hikariPages[1], oldHAProxyPage} {
		f.Add(page, strings.ReplaceAll(page, "1", "2"))
	}
	f.Add("resil_in_flight{caller=\"\x1b[2J\",dependency=\"\xff\"} NaN", `resil_policy_info{dependency="a",settings="target=\"\\x1b\""} 1`)
	f.Fuzz(func(t *testing.T, first, second string) {
		track, source := newTracker(5*time.Second, nil), new(dialect.Source)
		for i, page := range []string{first, second} {
			r, err := source.ReadText(strings.NewReader(page), time.Unix(int64(1+i), 0))
			if err != nil {
				continue
			}
			next := &frame{Sources: []sourceReadings{{"source", []*measure.Reading{r}}}}
			if _, err := json.Marshal(next); err != nil {
				t.Fatalf("it cannot be recorded: %v", err)
			}
			for _, e := range track.advance(next).Edges {
				if names := e.Caller + e.Dependency + e.Target; show.Text(names) != names || !utf8.ValidString(names) {
					t.Fatalf("%q is not safe to print", names)
				}
				w := e.Instances[0].Window
				if w.Ended().Or(0) < 0 || w.Retries.Or(0) < 0 || w.SlotTime.Plus(w.AttemptTime).Quantile(0.99).Or(0) < 0 {
					t.Fatalf("a count is negative: %+v", w)
				}
			}
		}
	})
}
