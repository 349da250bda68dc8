package scenario

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/load"
)

// inDirectory moves the test to a directory with these names and contents.
func inDirectory(t *testing.T, namesAndContents ...string) {
	t.Chdir(t.TempDir())
	for i := 0; i < len(namesAndContents); i += 2 {
		if err := os.WriteFile(namesAndContents[i], []byte(namesAndContents[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// spellings are the ways in which the same text gets saved.
var spellings = map[string]func(string) string{
	"clean":           func(s string) string { return s },
	"CRLF with a BOM": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
	"CR":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
	"no last newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
	"trailing spaces": func(s string) string { return strings.ReplaceAll(s, "\n", "  \n") + "\n\n" },
}

func TestScenarioBecomesAPlan(t *testing.T) {
	const text = `base_url: http://localhost/v1/
headers: &common
  X-Version: 1.10
  X-Code: 007
warmup: 2s
arrivals: bursts
burst: 5
seed: 3
connections: 9
timeout: 750ms
keep_alive: false
stages:
  - {ramp: 10s, rate: 100}
  - {spike: 1s, rate: 900}
  - hold: 1m
  - {ramp: 5s, from: 50, rate: 0}
requests:
  - url: /größe?q=1
  - name: order
    weight: 2.5
    url: http://127.0.0.1/orders
    headers: {x-code: "{{uuid}}"}
    json: '{"a": 1}'
  - {method: PUT, url: /raw, body_file: body.bin, headers: *common}
scrape: [localhost:9101]
thresholds: [order:p99 < 1s]
`
	version := load.Header{Name: "X-Version", Value: "1.10", Where: "a.yaml:3"}
	common := []load.Header{version, {Name: "X-Code", Value: "007", Where: "a.yaml:4"}}
	want := load.Plan{
		Warmup: 2 * time.Second, Arrivals: load.Bursts, Burst: 5, Seed: 3, Connections: 9, Timeout: 750 * time.Millisecond, NoKeepAlive: true,
		Stages: []load.Stage{{To: 100, Duration: 10 * time.Second}, load.Hold(900, time.Second), load.Hold(100, time.Minute), {From: 50, Duration: 5 * time.Second}},
		Requests: []load.Request{
			{Name: "GET /größe", URL: "http://localhost/v1/größe?q=1", Header: common, Where: "a.yaml:18", BodyWhere: "a.yaml"},
			{Name: "order", Weight: 2.5, URL: "http://127.0.0.1/orders", Body: `{"a": 1}`, Where: "a.yaml:21", BodyWhere: "a.yaml:23",
				Header: []load.Header{version, {Name: "Content-Type", Value: "application/json"}, {Name: "x-code", Value: "{{uuid}}", Where: "a.yaml:22"}}},
			{Name: "PUT /raw", Method: "PUT", URL: "http://localhost/v1/raw", Header: common, Body: "\xff\r\n{{{{", Where: "a.yaml:24", BodyWhere: "a.yaml:24"},
		},
	}
	for name, spell := range spellings {
		t.Run(name, func(t *testing.T) {
			inDirectory(t, "a.yaml", spell(text), "body.bin", "\xff\r\n{{")
			s, err := Read("a.yaml")
			if err != nil {
				t.Fatal(err)
			}
			if !reflect.DeepEqual(s.Plan, want) || s.Scrape[0] != "localhost:9101" || s.Thresholds[0].String() != "order:p99 < 1s" {
				t.Errorf("got  %+v\nwant %+v", s, want)
			}
		})
	}
}

func TestEmptyLinesAndMarksAroundAScenarioChangeNothing(t *testing.T) {
	const first, second = "requests:\n  - url: http://localhost/\n", "  - url: http://localhost/b\n"
	for _, text := range []string{
		first + "\t\n" + second,
		"# a\n---\n" + first + second + "---\n# b\n---\n",
		"%YAML 1.2\n---\n" + first + second + "...\n",
	} {
		inDirectory(t, "a.yaml", text)
		if s, err := Read("a.yaml"); err != nil || len(s.Plan.Requests) != 2 {
			t.Errorf("%q gave %+v and %v", text, s, err)
		}
	}
}

func TestBadScenarioNamesTheLineAndTheCause(t *testing.T) {
	const start = "requests:\n  - url: http://localhost/\n"
	for text, want := range map[string]string{
		"":                                               "a.yaml:1: there are no requests",
		start + "durration: 5s":                          `a.yaml:3: unknown field "durration"`,
		start + "timeout: 5":                             "a.yaml:3: timeout is \"5\"; use a duration with its unit",
		start + "timeout: 5s\ntimeout: 6s":               "a.yaml:4: mapping key \"timeout\" already defined",
		start + "rate: 1,000\nduration: 1s":              `a.yaml:3: rate is "1,000"`,
		start + "duration: 5s":                           "a.yaml:3: duration needs a rate",
		start + "arrivals: random":                       "a.yaml:3: arrivals is \"random\"; use one of poisson",
		start + "stages:\n  - hold: 5s":                  "a.yaml:4: the stage needs a rate",
		start + "stages:\n  - rate: 5":                   "a.yaml:4: stage 1 needs exactly one of",
		start + "thresholds:\n  - p99<250":               "a.yaml:4: threshold \"p99<250\": the limit must be a duration",
		start + "thresholds: p99<1s":                     "a.yaml:3: ",
		start + "data: none.csv":                         "a.yaml:3: open none.csv",
		start + "    weight: 0":                          "a.yaml:3: weight must be more than 0",
		start + "    json: {a: 1}":                       "a.yaml:3: this must be one value; put quotes",
		start + "    json: '{a: 1}'":                     "a.yaml:3: json is not valid JSON",
		start + "    body: a\n    body_file: b":          "a.yaml:4: a request takes only one of",
		start + "    body: '{{nope}}'":                   "a.yaml:3: body: {{nope}} is not a placeholder",
		start + "headers:\n  A: '{{env.UNSET}}'":         "a.yaml:4: header A: the environment variable UNSET",
		start + "headers:\n  A: {{uuid}}":                "a.yaml:4: ",
		start + "  - name: x":                            "a.yaml:3: request 2 has no url",
		start + "  - url: /a":                            "a.yaml:3: url is only a path",
		start + "  - url: localhost":                     "a.yaml:3: URL \"localhost\": it must begin with http://",
		start + "---\n" + start:                          "more than one YAML document",
		start + "---\n# none\n---\nthresholds: [max<1s]": "a.yaml:6: there is more than one YAML document",
		start + "...\n" + start:                          "a.yaml:4: there is more than one YAML document",
		"---\n---\n" + start:                             "a.yaml:3: there is more than one YAML document",
		start + "headers:\n  Origin: null":               "a.yaml:4: header Origin has no value",
		start + "headers:\n  Colour: #fff":               "a.yaml:4: header Colour has no value",
		start + "headers:\n  A: a\n  A: b":               "a.yaml:5: mapping key \"A\" already defined",
		start + "headers:\n  A: !!str 5":                 "a.yaml:4: tags are not supported",
		start + "headers:\n\tA: b":                       "a.yaml:4: found character 'tab'",
		start + "# caf\xe9":                              "a.yaml:3: the text is not UTF-8",
		strings.Repeat("#", maxScenario+1):               "over the limit",
		start + "  - &a {url: /}\n  - {<<: [*a, *a]}":    "a.yaml:4: << is not supported",
		start + "timeout:\u00a05s":                       "a.yaml:3: there is a no-break space",
		strings.Repeat("- ", 5000) + "a":                 "a.yaml:1: ",
		"a: " + strings.Repeat("[", 30_000):              "a.yaml:1: the scenario is over the limit",
		start + "  - url: http://localhost/\n   name: b": "a.yaml:4: ",
	} {
		inDirectory(t, "a.yaml", text)
		s, err := Read("a.yaml")
		if err == nil {
			s.Plan.Stages = []load.Stage{load.Hold(1, time.Second)}
			err = s.Plan.Check()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestDataKeepsOnlyQuotedSpaces(t *testing.T) {
	want := &load.Data{Columns: []string{"id", "city"}, Rows: []load.Row{
		{Values: []string{"007", "São Paulo"}, Where: "a.csv:3"},
		{Values: []string{` a,"b" `, ""}, Where: "a.csv:5"},
		{Values: []string{"x, y", "3"}, Where: "a.csv:6"},
	}}
	for name, spell := range spellings {
		inDirectory(t, "a.csv", spell("id , city\n\n007, São Paulo\n,\n \" a,\"\"b\"\" \",\n\"x, y\",3\n"))
		if got, err := ReadData("a.csv"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestDataWithOtherSeparators(t *testing.T) {
	for _, text := range []string{"a;b;c\n1,5;;x\n", "a\tb\tc\n1,5\t\tx\n",
		"\ufeffsep=;\r\na,1;b;c\r\n1,5;;x\r\n", "sep=|\na|b|c\n1,5||x\n", "\"sep=,\",,\na,b,c\n\"1,5\",,x\n", "SEP=\t\na\tb\tc\n1,5\t\tx\n"} {
		inDirectory(t, "a.csv", text)
		if got, err := ReadData("a.csv"); err != nil || !reflect.DeepEqual(got.Rows[0].Values, []string{"1,5", "", "x"}) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestBadDataNamesTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n":           "has no rows",
		"a,b\n1,2\n3\n":   "a.csv:3: the row has 1 value, and",
		"sep=;\na;b\n3\n": "a.csv:3: the row has 1 value, and",
		"a,a\n1,2\n":      `a.csv:1: two columns are named "a"`,
		"a,b\n1,\"2\n3\n": "a.csv:2: extraneous or missing",
		"a\n1\na\n":       "a.csv:3: the row repeats the column names",

		"a\n" + strings.Repeat(",", maxLine+1): "a.csv:2: the line is over the limit",
	} {
		inDirectory(t, "a.csv", text)
		if _, err := ReadData("a.csv"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestVegetaTargetsInBothFormats(t *testing.T) {
	for _, text := range []string{
		"# a comment\nGET http://localhost/a%2Fb/é\nPOST http://localhost/b\n# another\nx-id: {{1}}\n@body.txt\n",
		`{"method":"GET","url":"http://localhost/a%2Fb/é"}` + "\n\n" + `{"method":"POST","url":"http://localhost/b","body":"e3toaX19","header":{"x-id":["{{1}}"]}}` + "\n",
	} {
		for name, spell := range spellings {
			inDirectory(t, "targets", spell(text), "body.txt", "{{hi}}")
			s, err := ReadTargets("targets")
			if err != nil {
				t.Fatal(err)
			}
			r := s.Plan.Requests
			if !s.Plan.InOrder || len(r) != 2 || !strings.HasSuffix(r[0].URL, "b/%C3%A9") || r[1].Method != http.MethodPost ||
				r[1].Body != load.Literal("{{hi}}") || r[1].Header[0].Name != "x-id" || r[1].Header[0].Value != load.Literal("{{1}}") {
				t.Errorf("%s: got %+v", name, r)
			}
		}
	}
}

// The wanted requests are those that vegeta 12.13 sends for the same files.
func TestTargetsThatVegetaSends(t *testing.T) {
	for text, want := range map[string]string{
		"POST http://h/\nContent-Length: 47\nTransfer-Encoding: chunked\nTrailer: X\n@body\n":                               "POST http://h/ [] abc",
		"GET http://h/\nHost: a\nHost: b\nX: 1\nX: 2\n":                                                                     "GET http://h/ [Host=a X=1 X=2] ",
		"# caf\xe9\nGET http://h/caf\xe9 x\n":                                                                               "GET http://h/caf%E9%20x [] ",
		`{"name":"home","tags":[1],"method":"GET","url":"http://h/","Body":"?","header":null}`:                              "GET http://h/ [] ",
		`{"method":"PUT","url":"http://h/","body":null,"header":{"Host":[""],"Content-Length":["9"],"A":null,"B":[" b "]}}`: "PUT http://h/ [B=b] ",
	} {
		inDirectory(t, "t", text, "body", "abc")
		s, err := ReadTargets("t")
		if err != nil {
			t.Fatal(err)
		}
		r, headers := s.Plan.Requests[0], []string{}
		for _, h := range r.Header {
			headers = append(headers, h.Name+"="+h.Value)
		}
		if got := fmt.Sprint(r.Method, " ", r.URL, " ", headers, " ", r.Body); got != want {
			t.Errorf("%q:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestBadTargetsNameTheLineAndTheCause(t *testing.T) {
	const start = "GET http://localhost/\n"
	for text, want := range map[string]string{
		"# nothing\n":                  "has no targets",
		"http://localhost/\n":          "t:1: a target begins with a method",
		start + "http://localhost/b\n": "t:2: a target begins with a method",
		start + "get http://a/\n":      "t:2: the line is none of",
		start + "@missing\n":           "t:2: open missing",
		`{"method":"GET"}`:             "t:1: each line must hold one target",
		`{"url":"u","body":"?"}`:       "t:1: a JSON target is",

		start + strings.Repeat("A: b\n", 300): "t:202: a request is over the limit of 200 headers",
	} {
		inDirectory(t, "t", text)
		if _, err := ReadTargets("t"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzFiles(f *testing.F) {
	examples, _ := filepath.Glob("../../examples/scenarios/*")
	for _, path := range examples {
		text, _ := os.ReadFile(path)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if strings.ContainsAny(string(text), "@") || strings.Contains(string(text), "body_file") {
			return // it would open a file of the fuzzer's choice
		}
		path := filepath.Join(t.TempDir(), "input")
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		_, yamlErr := Read(path)
		_, targetsErr := ReadTargets(path)
		_, dataErr := ReadData(path)
		for _, err := range []error{yamlErr, targetsErr, dataErr} {
			if err != nil && !strings.Contains(err.Error(), path) {
				t.Errorf("the error does not name the file: %v", err)
			}
		}
	})
}
