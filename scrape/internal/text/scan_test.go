package text

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"pgregory.net/rapid"
)

// everything is a page that wants every metric.
type everything struct {
	names   []string
	samples []Sample
}

func (*everything) Help([]byte) {}

func (e *everything) Wants(name []byte) bool {
	e.names = append(e.names, string(name))
	return true
}

func (e *everything) Add(s Sample) error {
	e.samples = append(e.samples, s)
	return nil
}

func scan(page string) *everything {
	var all everything
	_, _ = Scan(strings.NewReader(page), &all)
	return &all
}

func TestSamplesAgreeWithExpfmt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var labels []string
		values := rapid.StringOf(rapid.RuneFrom([]rune("abn\\\"\n,{}= #é支")))
		for name, value := range rapid.MapOfN(rapid.StringMatching(`[ab]{1,3}`), values, 0, 4).Draw(t, "labels") {
			labels = append(labels, name+`="`+escaper.Replace(value)+`"`)
		}
		slices.Sort(labels)
		line := fmt.Sprintf("m{%s} %v\n", strings.Join(labels, ","), rapid.Float64().Draw(t, "value"))
		parser := expfmt.NewTextParser(model.UTF8Validation)
		oracle, err := parser.TextToMetricFamilies(strings.NewReader(line))
		if err != nil {
			t.Fatal(err)
		}
		want, got := oracle["m"].GetMetric()[0], scan(line).samples
		if len(got) != 1 || got[0].Value != want.GetUntyped().GetValue() {
			t.Fatalf("got %v", got)
		}
		wanted := map[string]string{"a": "", "b": "", "ab": ""}
		for _, label := range want.GetLabel() {
			wanted[label.GetName()] = label.GetValue()
		}
		for name, want := range wanted {
			if value := got[0].Labels.Get(name); value != want {
				t.Fatalf("%s is %q, want %q", name, value, want)
			}
		}
	})
}

func TestDotsReadAsUnderscores(t *testing.T) {
	for _, line := range []string{`{"http.calls","http.route"="/a"} 3`, `http.calls{http.route="/a"} 3`, `http_calls{http_route="/a"} 3`} {
		if got := scan(line); len(got.samples) != 1 || got.names[0] != "http_calls" || got.samples[0].Labels.Get("http_route") != "/a" {
			t.Errorf("%s gave %+v", line, got)
		}
	}
}

func TestTimestampsComeInMillisecondsOrSeconds(t *testing.T) {
	for _, line := range []string{"m 1 1700000000500", "m 1 1700000000.5 # {id=\"a\"} 1 17"} {
		if at := scan(line).samples[0].At; at.UnixMilli() != 1700000000500 {
			t.Errorf("%s is at %v", line, at)
		}
	}
}

func TestNumbersReadAsStrconvReadsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.StringMatching(`[0-9]{0,9}\.?[0-9]{0,9}[.e]?`).Draw(t, "number")
		want, wantErr := strconv.ParseFloat(number, 64)
		if got, err := parseNumber(number); got != want || (err == nil) != (wantErr == nil) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}
