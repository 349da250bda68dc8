// Package scenario reads the files that describe a load: YAML scenarios, CSV
// data and vegeta's target files. Every error names the file and the line.
package scenario

import (
	"path/filepath"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/drill"
	"github.com/resiltop/resiltop/load/report"
)

// Scenario is a plan, with what to watch and to judge it by.
type Scenario struct {
	// Plan has no stages when the file gives none.
	Plan       load.Plan
	Thresholds []report.Threshold
	Scrape     []string
	Drill      drill.Plan
}

// document is a scenario as it is written.
type document struct {
	BaseURL  scalar            `yaml:"base_url"`
	Headers  map[scalar]scalar `yaml:"headers"`
	Data     scalar            `yaml:"data"`
	Requests []request         `yaml:"requests"`

	Setup      []request `yaml:"setup"`
	SetupEvery scalar    `yaml:"setup_every"`
	MaxFlows   scalar    `yaml:"max_flows"`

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
	HTTP        scalar `yaml:"http"`
	Streams     scalar `yaml:"streams"`
	Protoset    scalar `yaml:"protoset"`

	Scrape     []scalar `yaml:"scrape"`
	Thresholds []scalar `yaml:"thresholds"`

	Drill drillSection `yaml:"drill"`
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
		s.Plan.Requests = append(s.Plan.Requests, r.entry(doc, i, &request))
	}
	s.Plan.Login = r.login(doc)
	for _, source := range doc.Scrape {
		s.Scrape = append(s.Scrape, source.text)
	}
	for _, text := range doc.Thresholds {
		threshold, err := report.ParseThreshold(text.text)
		r.check(text, err)
		s.Thresholds = append(s.Thresholds, threshold)
	}
	s.Drill = r.drill(&doc.Drill)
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
		MaxFlows:    int(r.whole("max_flows", doc.MaxFlows, load.MaxFlows)),
		HTTP:        r.httpVersion(doc.HTTP),
		Streams:     int(r.whole("streams", doc.Streams, load.MaxStreams)),
	}
	if doc.Protoset.given() {
		descriptors, err := ReadBody(r.beside(doc.Protoset))
		r.check(doc.Protoset, err)
		plan.Descriptors = []byte(descriptors)
	}
	if plan.Timeout > load.MaxTimeout {
		r.fail(doc.Timeout, "timeout is over the limit of %s", load.MaxTimeout)
	}
	if doc.Burst.given() && plan.Arrivals != load.Bursts {
		r.fail(doc.Burst, "burst needs arrivals: bursts")
	}
	return plan
}

func (r *reader) httpVersion(s scalar) load.Version {
	return load.Version(r.oneOf("http", s, string(load.HTTP1), string(load.HTTP2)))
}

func (r *reader) beside(name scalar) string {
	if filepath.IsAbs(name.text) {
		return name.text
	}
	return filepath.Join(filepath.Dir(r.path), name.text)
}
