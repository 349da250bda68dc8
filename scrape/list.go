package scrape

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/textfile"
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
	text, err := textfile.Read(path, maxListBytes)
	if err != nil {
		return nil, fmt.Errorf("reading the list of sources: %w", err)
	}
	var sources []source
	if bare := comment.ReplaceAll(text, nil); fileSDStart.Match(bare) {
		sources, err = parseFileSD(text)
	} else {
		sources, err = parseLines(string(bare))
	}
	if err != nil {
		return nil, fmt.Errorf("reading the list of sources in %s: %w", path, err)
	}
	return sources, nil
}

func parseLines(text string) ([]source, error) {
	var sources []source
	for i, line := range strings.Split(text, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		if len(words) > 1 {
			return nil, fmt.Errorf("line %d: want one source a line", i+1)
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
	Targets []string          `yaml:"targets"`
	Labels  map[string]string `yaml:"labels"`
}

// parseFileSD uses Prometheus' own parser, so that a file means here what it
// does there. That parser also bounds nesting and aliases.
func parseFileSD(text []byte) ([]source, error) {
	documents := yaml.NewDecoder(bytes.NewReader(text))
	documents.SetStrict(true)
	var sources []source
	for {
		var groups []targetGroup
		if err := documents.Decode(&groups); errors.Is(err, io.EOF) {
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
	for name, value := range g.Labels {
		if param, ok := strings.CutPrefix(name, "__param_"); ok {
			query.Set(param, value)
		}
	}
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
		s.caller = cmp.Or(callerFrom(g.Labels), s.caller)
		sources = append(sources, s)
	}
	return sources, nil
}
