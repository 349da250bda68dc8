package report

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"time"

	"github.com/resiltop/resiltop/load"
)

// fileVersion rises when an older release would misread a run file. Version 2
// only adds to version 1: checks, flows, gRPC's statuses, drills and baselines.
const fileVersion = 2

// lineMark begins each line, so that it can be found among a log's other text.
const lineMark = `{"loadgen":`

// line is one line of a run file. It names its process and its place, so that
// the logs of several shards can be mixed, and a lost line is noticed.
type line struct {
	Version int    `json:"loadgen"`
	Process string `json:"process"`
	Number  int    `json:"n"`

	Header *header `json:"header,omitempty"`
	// Interval stays encoded until it is needed: its histograms are large.
	Second   int64           `json:"second,omitempty"`
	Interval json.RawMessage `json:"interval,omitempty"`
	Reading  *reading        `json:"reading,omitempty"`
	// Drill is a record of package drill.
	Drill json.RawMessage `json:"drill,omitempty"`
	End   *ending         `json:"end,omitempty"`
}

type header struct {
	Setup      load.Setup  `json:"setup"`
	Thresholds []Threshold `json:"thresholds,omitempty"`
	Scraped    bool        `json:"scraped,omitempty"`
	Reference  *reference  `json:"baseline,omitempty"`
}

type ending struct {
	Interrupted bool `json:"interrupted"`
}

// fileWriter writes each line at once, so that a killed run keeps what it had
// measured. A nil fileWriter writes nothing.
type fileWriter struct {
	encoder *json.Encoder
	process string
	lines   int
	err     error // the first
}

func newFileWriter(w io.Writer, h header) (*fileWriter, error) {
	f := &fileWriter{encoder: json.NewEncoder(w), process: rand.Text()[:10]}
	f.encoder.SetEscapeHTML(false)
	f.write(line{Header: &h})
	return f, f.err
}

func (f *fileWriter) write(l line) {
	if f == nil || f.err != nil {
		return
	}
	l.Version, l.Process, l.Number = fileVersion, f.process, f.lines
	f.lines++
	f.err = f.encoder.Encode(l)
}

func (f *fileWriter) interval(in *load.Interval) {
	if f == nil {
		return
	}
	encoded, err := json.Marshal(in)
	f.err = cmp.Or(f.err, err)
	f.write(line{Second: int64(in.At / time.Second), Interval: encoded})
}

func (f *fileWriter) end(interrupted bool) error {
	if f == nil {
		return nil
	}
	f.write(line{End: &ending{interrupted}})
	return f.err
}
