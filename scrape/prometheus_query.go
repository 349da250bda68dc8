package scrape

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/promapi"
)

// Only label matchers pass, so a selector cannot become another query.
var selectorSyntax = regexp.MustCompile(`^(\s*([a-zA-Z_]\w*|"[\w.]+")\s*(=~?|![=~])\s*("([^"\\]|\\.)*"|'([^'\\]|\\.)*')\s*(,|$))*\s*$`)

// querier asks Prometheus, within the timeout, and collects its warnings.
type querier struct {
	source
	api      promapi.Client
	timeout  time.Duration
	selector string // without braces

	mu       sync.Mutex
	warnings []string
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
	q.api.URL = s.url
	q.api.HTTP, err = newClient(s, cfg)
	return q, err
}

// selection selects metrics by their names, among the series that the user's selector and more matchers allow.
func (q *querier) selection(patterns []string, matchers ...string) string {
	name := fmt.Sprintf("__name__=~%q", strings.Join(patterns, "|"))
	if plain := strings.ReplaceAll(patterns[0], `\.`, "."); len(patterns) == 1 && !strings.Contains(plain, "+") {
		name = fmt.Sprintf("__name__=%q", plain)
	}
	return "{" + strings.TrimSuffix(strings.Join(slices.Concat([]string{name}, matchers, []string{q.selector}), ","), ",") + "}"
}

// over makes a selection give the raw samples of a stretch of time.
func over(selection string, length time.Duration) string {
	return fmt.Sprintf("%s[%dms]", selection, max(length.Milliseconds(), 1))
}

func oneOf(label string, values []string) string {
	var quoted []string
	for _, value := range values {
		quoted = append(quoted, regexp.QuoteMeta(value))
	}
	return fmt.Sprintf("%s=~%q", label, strings.Join(quoted, "|"))
}

func (q *querier) instant(ctx context.Context, query string, at time.Time) ([]promapi.Series, error) {
	answer, err := q.ask(ctx, func(ctx context.Context) (*promapi.Answer, error) { return q.api.Instant(ctx, query, at) })
	return answer.Series, err
}

// steps evaluates a query at each step. Its answer may go on past to.
func (q *querier) steps(ctx context.Context, query string, from, to time.Time, step time.Duration) ([]promapi.Series, error) {
	if from.Equal(to) {
		return q.instant(ctx, query, to)
	}
	// VictoriaMetrics replaces the last 30 s of a range with the point before them,
	// unless the range runs on into the future.
	if time.Since(to) < 35*time.Second {
		to = time.Now().Add(3 * step)
	}
	answer, err := q.ask(ctx, func(ctx context.Context) (*promapi.Answer, error) { return q.api.Range(ctx, query, from, to, step) })
	return answer.Series, err
}

func (q *querier) names(ctx context.Context, selector string, from, to time.Time) ([]string, error) {
	answer, err := q.ask(ctx, func(ctx context.Context) (*promapi.Answer, error) { return q.api.MetricNames(ctx, selector, from, to) })
	return answer.Names, err
}

func (q *querier) ask(ctx context.Context, question func(context.Context) (*promapi.Answer, error)) (promapi.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, q.timeout)
	defer cancel()
	answer, err := question(ctx)
	if err != nil && ctx.Err() != nil {
		err = timeoutError{limit: q.timeout}
	}
	if err != nil {
		return promapi.Answer{}, err
	}
	for _, warning := range answer.Warnings {
		q.warn(fmt.Sprintf("Prometheus at %s warns that its answer may be incomplete: %.300s", q.name, warning))
	}
	return *answer, nil
}

func (q *querier) warn(warning string) {
	const most = 3
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.warnings) < most && !slices.Contains(q.warnings, warning) {
		q.warnings = append(q.warnings, warning)
	}
}

func (q *querier) explain(err error) string {
	name := "Prometheus at " + q.name
	const notTheAPI = "%s did not answer as the query API does (%s); give the server's own URL, such as http://prometheus:9090"
	refusal, answered := errors.AsType[*promapi.StatusError](err)
	switch {
	case is[*http.MaxBytesError](err):
		return fmt.Sprintf("%s sent over %d MiB for one query; narrow it with --selector", name, promapi.MaxAnswerBytes>>20)
	case errors.Is(err, promapi.ErrNotTheAPI):
		return fmt.Sprintf(notTheAPI, name, "it sent something else")
	case !answered:
		return name + " " + explain(err)
	case refusal.Code == http.StatusNotFound:
		return fmt.Sprintf(notTheAPI, name, statusError{code: refusal.Code})
	case refusal.Message == "":
		return name + " " + statusError{refusal.Code, refusal.Location}.Error()
	case refusal.Code == http.StatusBadRequest, refusal.Code == http.StatusUnprocessableEntity, refusal.Code == http.StatusOK:
		return fmt.Sprintf("%s refused the query (%.200s); check --selector, or narrow it", name, refusal.Message)
	}
	return fmt.Sprintf("%s %v (%.200s)", name, statusError{code: refusal.Code}, refusal.Message)
}
