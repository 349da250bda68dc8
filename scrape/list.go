package scrape

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/textfile"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

const maxListBytes = 4 << 20

var (
	comment = regexp.MustCompile(`(?m)(^|[ \t])#.*`)
	// An IPv6 address in a plain list also starts with a bracket.
	fileSDStart = regexp.MustCompile(`^\s*(-|\[\s*[{\]])`)

	errTooManySources = fmt.Errorf("it is over the limit of %s sources; use --prometheus for such a fleet", show.Number(maxSources))
)

// readList reads a file of sources: one a line, or Prometheus' file_sd.
func readList(path string) ([]source, error) {
	content, err := textfile.Read(path, maxListBytes)
	if err != nil {
		return nil, fmt.Errorf("reading the list of sources: %w", err)
	}
	var sources []source
	// JSON's escapes, such as \/, are not all YAML's.
	if json.Valid(content) && fileSDStart.Match(content) {
		sources, err = parseFileSD(jsonDecoder(content))
	} else if bare := comment.ReplaceAll(content, nil); fileSDStart.Match(bare) {
		sources, err = parseFileSD(yamlDecoder(content))
	} else {
		sources, err = parseLines(string(bare))
	}
	if err != nil {
		return nil, fmt.Errorf("reading the list of sources in %s: %w", path, err)
	}
	return sources, nil
}

func parseLines(content string) ([]source, error) {
	var sources []source
	for i, line := range strings.Split(content, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		if len(words) > 1 {
			return nil, fmt.Errorf("line %d: want one source a line; a comment starts with #", i+1)
		}
		s, err := parseAddress(words[0])
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		if sources = append(sources, s); len(sources) > maxSources {
			return nil, errTooManySources
		}
	}
	return sources, nil
}

type targetGroup struct {
	Targets []string          `json:"targets" yaml:"targets"`
	Labels  map[string]string `json:"labels" yaml:"labels"`
}

// The decoders are Prometheus' own, so that a file means here what it does
// there. They also bound nesting and aliases.
func yamlDecoder(content []byte) func(*[]targetGroup) error {
	documents := yaml.NewDecoder(bytes.NewReader(content))
	documents.SetStrict(true)
	return func(groups *[]targetGroup) error { return documents.Decode(groups) }
}

func jsonDecoder(content []byte) func(*[]targetGroup) error {
	documents := json.NewDecoder(bytes.NewReader(content))
	documents.DisallowUnknownFields()
	return func(groups *[]targetGroup) error { return documents.Decode(groups) }
}

func parseFileSD(decode func(*[]targetGroup) error) ([]source, error) {
	var sources []source
	for {
		var groups []targetGroup
		if err := decode(&groups); errors.Is(err, io.EOF) {
			return sources, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w; want a list of {targets, labels}", textfile.YAMLError(err))
		}
		for _, g := range groups {
			if len(sources)+len(g.Targets) > maxSources {
				return nil, errTooManySources
			}
			more, err := g.sources()
			if err != nil {
				return nil, err
			}
			sources = append(sources, more...)
		}
	}
}

func (g targetGroup) sources() ([]source, error) {
	query := url.Values{}
	var labels []byte
	for _, name := range slices.Sorted(maps.Keys(g.Labels)) {
		value := g.Labels[name]
		labels = text.AppendLabel(labels, name, value)
		if param, ok := strings.CutPrefix(name, "__param_"); ok {
			query.Set(param, value)
		}
	}
	service := dialect.ServiceOf(text.Labels(labels))
	page := url.URL{Path: g.Labels["__metrics_path__"], RawQuery: query.Encode()}
	// Prometheus takes a path without its slash, which here would join the port.
	if page.Path != "" {
		page.Path = "/" + strings.TrimPrefix(page.Path, "/")
	}
	var sources []source
	for _, target := range g.Targets {
		if target = strings.TrimSpace(target); !strings.Contains(target, "://") {
			target = cmp.Or(g.Labels["__scheme__"], "http") + "://" + target + page.String()
		}
		s, err := parseAddress(target)
		if err != nil {
			return nil, err
		}
		s.labels = text.Labels(labels)
		s.caller = measure.Name{Service: cmp.Or(service.Service, s.caller.Service), Namespace: service.Namespace}
		sources = append(sources, s)
	}
	return sources, nil
}
