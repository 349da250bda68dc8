package scrape

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/promapi"
)

const (
	// A survey counts no sums and buckets, so its counts are multiplied by these to estimate all series.
	seriesPerRequests, seriesPerOther = 10, 3
	// The next survey comes after surveyShare times as long as the last one took, or after longestSurveyGap.
	surveyShare      = 50
	longestSurveyGap = time.Minute
)

// survey says which of the metrics that we know Prometheus has, and on which
// instances, so that later queries can name both exactly.
type survey struct {
	families map[string]*dialect.Family
	// requests are the instances with request telemetry that the server could add up, and others those with the rest.
	requests, others []surveyed
	due              time.Time
}

type surveyed struct {
	job, instance string
	series        int // about
}

func seriesIn(all []surveyed) (n int) {
	for _, s := range all {
		n += s.series
	}
	return n
}

func takeSurvey(ctx context.Context, q *querier, from, to time.Time) (s survey, err error) {
	began := time.Now()
	names, err := q.names(ctx, "", from, to)
	if isForbidden(err) {
		names = dialect.AllNames()
	} else if err != nil {
		return s, err
	}
	s.families = dialect.Known(names)
	if names, err = q.names(ctx, "{"+dialect.SentinelJavaMatchers+"}", from, to); err != nil && !isForbidden(err) {
		return s, err
	}
	for _, name := range names {
		s.families[name] = cmp.Or(s.families[name], dialect.SentinelJava(name))
	}
	for _, summed := range []bool{true, false} {
		into, weight := &s.others, seriesPerOther
		if summed {
			into, weight = &s.requests, seriesPerRequests
		}
		patterns := s.patterns(func(f *dialect.Family) bool {
			return f.CanBeSummed() == summed && f.BelongsToSystem() && !f.IsSumOrBucket()
		})
		if patterns == nil {
			continue
		}
		counts, err := q.instant(ctx, "count by (job, instance) (last_over_time("+over(q.selection(patterns), to.Sub(from))+"))", to)
		if err != nil {
			return s, err
		}
		for _, c := range counts {
			if len(c.Points) > 0 {
				*into = append(*into, surveyed{c.Labels.Get("job"), c.Labels.Get("instance"), weight * int(c.Points[0].Value)})
			}
		}
		slices.SortFunc(*into, func(a, b surveyed) int {
			return cmp.Or(strings.Compare(a.instance, b.instance), strings.Compare(a.job, b.job))
		})
	}
	s.due = to.Add(min(surveyShare*time.Since(began), longestSurveyGap))
	return s, nil
}

// isForbidden is true of a gateway that lets queries through, and not the listing of names.
func isForbidden(err error) bool {
	refusal, ok := errors.AsType[*promapi.StatusError](err)
	return ok && (refusal.Code/100 == 4 && refusal.Code != http.StatusTooManyRequests || refusal.Code == http.StatusNotImplemented)
}

// patterns select the metrics that pass a test.
func (s *survey) patterns(wanted func(*dialect.Family) bool) (patterns []string) {
	for name, f := range s.families {
		if wanted(f) {
			patterns = append(patterns, f.Pattern(name))
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}
