package scrape

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

const maxAnswerBytes = 256 << 20

// Only label matchers pass, so a selector cannot become another query.
var selectorSyntax = regexp.MustCompile(`^(\s*[a-zA-Z_]\w*\s*(=~?|![=~])\s*("([^"\\]|\\.)*"|'([^'\\]|\\.)*')\s*(,|$))*\s*$`)

// querier asks Prometheus for raw samples. It asks for no rate or quantile, so
// that dialects, restarts and windows work as they do on pages.
type querier struct {
	source
	api      promv1.API
	client   *http.Client
	timeout  time.Duration
	selector string // without braces
}

func newQuerier(cfg Config) (*querier, error) {
	s, err := parseAddress(cfg.Prometheus)
	if err != nil {
		return nil, fmt.Errorf("--prometheus: %w", err)
	}
	q := &querier{source: s, timeout: cfg.Timeout, selector: strings.Trim(cfg.Selector, "{} ")}
	if !selectorSyntax.MatchString(q.selector) {
		return nil, fmt.Errorf(`--selector %s is not a list of label matchers; write it as 'job="shop",namespace=~"prod.*"'`, cfg.Selector)
	}
	if q.client, err = newClient(s, cfg); err != nil {
		return nil, err
	}
	limited := *q.client
	limited.Transport = limitedAnswers{q.client.Transport}
	client, err := api.NewClient(api.Config{Address: s.url.String(), Client: &limited})
	if err != nil {
		return nil, fmt.Errorf("--prometheus %s is not a valid URL", s.name)
	}
	q.api = promv1.NewAPI(client)
	return q, nil
}

// limitedAnswers is needed because the API client reads an answer whole.
type limitedAnswers struct{ http.RoundTripper }

func (l limitedAnswers) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxAnswerBytes)
	}
	return resp, err
}

var knownNames = strings.Join(slices.Sorted(maps.Keys(families)), "|")

// known returns the samples of known metrics, and of up, that the selector and
// more matchers select.
func (q *querier) known(ctx context.Context, matchers string, from, to time.Time) (map[string]model.Matrix, error) {
	return q.samples(ctx, fmt.Sprintf(`{__name__=~"up|%s",%s%s}`, knownNames, matchers, q.selector), from, to)
}

// samples returns series by the name of their target.
func (q *querier) samples(ctx context.Context, selector string, from, to time.Time) (map[string]model.Matrix, error) {
	ctx, cancel := context.WithTimeout(ctx, q.timeout)
	defer cancel()
	answer, _, _, err := q.api.Query(ctx, fmt.Sprintf("%s[%dms]", selector, max(to.Sub(from).Milliseconds(), 1)), to)
	if err != nil && ctx.Err() != nil {
		return nil, timeoutError{limit: q.timeout}
	}
	matrix, _ := answer.(model.Matrix)
	byTarget := map[string]model.Matrix{}
	for _, s := range matrix {
		name := targetName(s.Metric)
		byTarget[name] = append(byTarget[name], s)
	}
	return byTarget, err
}

func (q *querier) explain(err error) string {
	name := "Prometheus at " + q.name
	refusal, answered := errors.AsType[*promv1.Error](err)
	switch {
	case is[*http.MaxBytesError](err):
		return fmt.Sprintf("%s sent over %d MiB for one query; narrow it with --selector", name, maxAnswerBytes>>20)
	case !answered:
		return name + " " + explain(err)
	case strings.HasSuffix(refusal.Msg, ": 401"), strings.HasSuffix(refusal.Msg, ": 403"):
		return fmt.Sprintf("%s refused the query (%s); give credentials in the URL or with --http-config", name, refusal.Msg)
	case refusal.Type == promv1.ErrClient, refusal.Type == promv1.ErrBadResponse:
		return fmt.Sprintf("%s did not answer as the query API does (%.100s); give the server's own URL, such as http://prometheus:9090", name, refusal.Msg)
	}
	return fmt.Sprintf("%s refused the query (%.200s); check --selector, or narrow it", name, refusal.Msg)
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labelText writes labels as the page had them. Where a target has a label of
// the same name, such as a pod's "name", Prometheus moves the page's own aside.
func labelText(metric model.Metric) string {
	var text strings.Builder
	for name, value := range metric {
		if name == model.MetricNameLabel || metric[model.ExportedLabelPrefix+name] != "" {
			continue
		}
		if own := strings.TrimPrefix(string(name), model.ExportedLabelPrefix); own != "" && nameLength(own) == len(own) {
			text.WriteString(own + `="` + escaper.Replace(string(value)) + `",`)
		}
	}
	return text.String()
}
