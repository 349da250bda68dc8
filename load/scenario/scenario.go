// Package scenario reads the files that describe a load: YAML scenarios, CSV
// data and vegeta's target files. Every error names the file and the line.
package scenario

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/report"
)

// Scenario is a plan, with what to watch and to judge it by.
type Scenario struct {
	// Plan has no stages when the file gives none.
	Plan       load.Plan
	Thresholds []report.Threshold
	Scrape     []string
}

// document is a scenario as it is written.
type document struct {
	BaseURL  scalar            `yaml:"base_url"`
	Headers  map[scalar]scalar `yaml:"headers"`
	Data     scalar            `yaml:"data"`
	Requests []request         `yaml:"requests"`

	Rate     scalar  `yaml:"rate"`
	Duration scalar  `yaml:"duration"`
	Stages   []stage `yaml:"stages"`
	Warmup   scalar  `yaml:"warmup"`
	Arrivals scalar  `yaml:"arrivals"`
	Burst    scalar  `yaml:"burst"`
	Seed     scalar  `yaml:"seed"`

	Connections scalar `yaml:"connections"`
	Timeout     scalar `yaml:"timeout"`
	KeepAlive   scalar `yaml:"keep_alive"`

	Scrape     []scalar `yaml:"scrape"`
	Thresholds []scalar `yaml:"thresholds"`
}

type request struct {
	Name     scalar            `yaml:"name"`
	Weight   scalar            `yaml:"weight"`
	Method   scalar            `yaml:"method"`
	URL      scalar            `yaml:"url"`
	Headers  map[scalar]scalar `yaml:"headers"`
	Body     scalar            `yaml:"body"`
	JSON     scalar            `yaml:"json"`
	BodyFile scalar            `yaml:"body_file"`
}

// Read reads a YAML scenario. The files that it names are found beside it.
func Read(path string) (*Scenario, error) {
	doc, err := decode(path)
	if err != nil {
		return nil, err
	}
	r := &reader{path: path}
	s := &Scenario{Plan: r.settings(doc)}
	r.stages(doc, &s.Plan)
	if doc.Data.given() {
		s.Plan.Data, err = ReadData(r.beside(doc.Data))
		r.check(doc.Data, err)
	}
	if len(doc.Requests) == 0 {
		r.fail(scalar{line: 1}, "there are no requests; list at least one under requests, with a url")
	}
	for i, request := range doc.Requests {
		if r.err != nil {
			return nil, r.err
		}
		s.Plan.Requests = append(s.Plan.Requests, r.request(doc, i, &request))
	}
	for _, source := range doc.Scrape {
		s.Scrape = append(s.Scrape, source.text)
	}
	for _, text := range doc.Thresholds {
		threshold, err := report.ParseThreshold(text.text)
		r.check(text, err)
		s.Thresholds = append(s.Thresholds, threshold)
	}
	return s, r.err
}

func (r *reader) settings(doc *document) load.Plan {
	plan := load.Plan{
		Warmup:      r.duration("warmup", doc.Warmup),
		Timeout:     r.duration("timeout", doc.Timeout),
		Arrivals:    load.Arrivals(r.oneOf("arrivals", doc.Arrivals, "poisson", "even", "bursts")),
		Burst:       int(r.whole("burst", doc.Burst, load.MaxConnections)),
		Seed:        r.whole("seed", doc.Seed, 1<<63),
		Connections: int(r.whole("connections", doc.Connections, load.MaxConnections)),
		NoKeepAlive: r.oneOf("keep_alive", doc.KeepAlive, "true", "false") == "false",
	}
	if plan.Timeout > load.MaxTimeout {
		r.fail(doc.Timeout, "timeout is over the limit of %s", load.MaxTimeout)
	}
	if doc.Burst.given() && plan.Arrivals != load.Bursts {
		r.fail(doc.Burst, "burst needs arrivals: bursts")
	}
	return plan
}

func (r *reader) request(doc *document, index int, in *request) load.Request {
	if !in.URL.given() {
		r.fail(firstGiven(in.Name, in.Method, in.Weight, in.Body, in.JSON, in.BodyFile), "request %d has no url", index+1)
	}
	out := load.Request{
		Name: in.Name.text, Weight: r.number("weight", in.Weight), Method: in.Method.text,
		URL: in.URL.text, Where: r.where(in.URL), BodyWhere: r.where(firstGiven(in.Body, in.JSON, in.BodyFile)),
	}
	if in.Weight.given() && out.Weight == 0 {
		r.fail(in.Weight, "weight must be more than 0; to leave a request out, remove it")
	}
	if strings.HasPrefix(out.URL, "/") {
		if !doc.BaseURL.given() {
			r.fail(in.URL, "url is only a path; give the whole URL, or set base_url")
		}
		out.Name = cmp.Or(out.Name, in.shortName())
		out.URL = strings.TrimSuffix(doc.BaseURL.text, "/") + out.URL
	}
	out.Body = r.body(in)
	out.Header = r.headers(in.Headers)
	if in.JSON.given() {
		out.AddMissing(load.Header{Name: "Content-Type", Value: "application/json"})
	}
	out.AddMissing(r.headers(doc.Headers)...)
	return out
}

// shortName leaves out the base URL, which all requests share.
func (in *request) shortName() string {
	method := "GET"
	if firstGiven(in.Body, in.JSON, in.BodyFile).text != "" {
		method = "POST"
	}
	path, _, _ := strings.Cut(in.URL.text, "?")
	return cmp.Or(in.Method.text, method) + " " + path
}

var placeholder = regexp.MustCompile(`\{\{[^{}"]+\}\}`)

func (r *reader) body(in *request) string {
	if bodies := allGiven(in.Body, in.JSON, in.BodyFile); len(bodies) > 1 {
		r.fail(bodies[1], "a request takes only one of body, json and body_file")
	}
	if in.JSON.given() && !json.Valid([]byte(placeholder.ReplaceAllString(in.JSON.text, "0"))) {
		r.fail(in.JSON, "json is not valid JSON; to send it all the same, use body")
	}
	if !in.BodyFile.given() {
		return cmp.Or(in.Body.text, in.JSON.text)
	}
	body, err := ReadBody(r.beside(in.BodyFile))
	r.check(in.BodyFile, err)
	if r.bodyBytes += len(body); r.bodyBytes > maxBodies {
		r.check(in.BodyFile, errManyBodies)
		return ""
	}
	return load.Literal(body)
}

// headers keeps the order of the file.
func (r *reader) headers(in map[scalar]scalar) (out []load.Header) {
	inFileOrder := func(a, b scalar) int { return cmp.Or(a.line-b.line, strings.Compare(a.text, b.text)) }
	names := slices.SortedFunc(maps.Keys(in), inFileOrder)
	if len(names) > load.MaxHeaders {
		r.check(names[load.MaxHeaders], errManyHeaders)
		return nil
	}
	for _, name := range names {
		if !in[name].given() {
			r.fail(name, `header %s has no value; write "" to send it empty, and put quotes round null or text that begins with #`, name.text)
		}
		out = append(out, load.Header{Name: name.text, Value: in[name].text, Where: r.where(name)})
	}
	return out
}

func (r *reader) beside(name scalar) string {
	if filepath.IsAbs(name.text) {
		return name.text
	}
	return filepath.Join(filepath.Dir(r.path), name.text)
}
