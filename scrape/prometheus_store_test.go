package scrape

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// store answers resiltop's queries for raw samples as Prometheus does, on a
// fake clock. Other tests use a real one.
type store struct {
	// scrape gives the page of each job at a moment: "" when it is down.
	scrape func(at time.Time) map[string]string
	// pushed leaves out up, and late is how long a sample takes to arrive.
	pushed bool
	late   time.Duration
	// extra is put into every answer.
	extra string
	// sent counts the samples in the answers other than up, and most those in one.
	sent, most int
	mu         sync.Mutex
	// parsed saves parsing a page again for each query.
	parsed map[[2]string][]storedSample
}

const scrapeInterval = 15 * time.Second

type storedSeries struct {
	Metric json.RawMessage `json:"metric"`
	Values [][2]any        `json:"values"`
	labels map[string]string
}

type storedSample struct {
	storedSeries
	value string
}

var (
	storedLine    = regexp.MustCompile(`(?m)^(\w+)(\{.*\})? (\S+)$`)
	storedMatcher = regexp.MustCompile(`(\w+)(=~?)("[^"]*")`)
	storedRange   = regexp.MustCompile(`\[(\w+)\]`)
)

func (s *store) parse(job, page string) []storedSample {
	samples, found := s.parsed[[2]string{job, page}]
	if found {
		return samples
	}
	for _, line := range storedLine.FindAllStringSubmatch(page, -1) {
		labels := map[string]string{"__name__": line[1], "job": job, "instance": job + ":1"}
		for _, m := range storedMatcher.FindAllStringSubmatch(line[2], -1) {
			labels[m[1]] = strings.Trim(m[3], `"`)
		}
		metric, _ := json.Marshal(labels)
		samples = append(samples, storedSample{storedSeries{Metric: metric, labels: labels}, line[3]})
	}
	if s.parsed == nil {
		s.parsed = map[[2]string][]storedSample{}
	}
	s.parsed[[2]string{job, page}] = samples
	return samples
}

// matching gives a test for the labels that a query selects.
func matching(query string) func(labels map[string]string) bool {
	if strings.HasPrefix(query, "up") {
		query = `__name__="up"`
	}
	wanted, verdicts := map[string]*regexp.Regexp{}, map[[2]string]bool{}
	for _, m := range storedMatcher.FindAllStringSubmatch(query, -1) {
		pattern, _ := strconv.Unquote(m[3])
		wanted[m[1]] = regexp.MustCompile("^(" + pattern + ")$")
	}
	return func(labels map[string]string) bool {
		for name, pattern := range wanted {
			label := [2]string{name, labels[name]}
			if _, known := verdicts[label]; !known {
				verdicts[label] = pattern.MatchString(labels[name])
			}
			if !verdicts[label] {
				return false
			}
		}
		return true
	}
}

func (s *store) selected(query string, from, to time.Time) (all []storedSeries) {
	matches := matching(query)
	for at := from.Truncate(scrapeInterval).Add(scrapeInterval); !at.After(to) && time.Since(at) >= s.late; at = at.Add(scrapeInterval) {
		for job, page := range s.scrape(at) {
			if !s.pushed {
				page = fmt.Sprintf("up %d\n%s", min(len(page), 1), page)
			}
			for _, sample := range s.parse(job, page) {
				if matches(sample.labels) {
					sample.Values = [][2]any{{at.Unix(), sample.value}}
					all = append(all, sample.storedSeries)
				}
			}
		}
	}
	return all
}

// joined gives one series for each key.
func joined(all []storedSeries, key func(storedSeries) string) (series []storedSeries) {
	positions := map[string]int{}
	for _, s := range all {
		if i, found := positions[key(s)]; found {
			series[i].Values = append(series[i].Values, s.Values...)
		} else {
			positions[key(s)], series = len(series), append(series, s)
		}
	}
	return series
}

func (s *store) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	moment := func(field string) time.Time {
		unix, _ := strconv.ParseFloat(r.FormValue(field), 64)
		return time.UnixMilli(int64(unix * 1000))
	}
	if strings.HasSuffix(r.URL.Path, "/values") {
		names := []string{}
		for _, series := range s.selected(r.FormValue("match[]"), moment("start"), moment("end")) {
			names = append(names, series.labels["__name__"])
		}
		data, _ := json.Marshal(slices.Compact(slices.Sorted(slices.Values(names))))
		fmt.Fprintf(w, `{%s"status":"success","data":%s}`, s.extra, data)
		return
	}
	// Without a range, it gives the targets of the newest scrape.
	query, to, length := r.FormValue("query"), moment("time"), s.late+scrapeInterval
	if m := storedRange.FindStringSubmatch(query); m != nil {
		length, _ = time.ParseDuration(m[1])
	}
	all := s.selected(query, to.Add(-length), to)
	result := joined(all, func(s storedSeries) string { return string(s.Metric) })
	if strings.HasPrefix(query, "count by") {
		result = joined(result, func(s storedSeries) string { return s.labels["instance"] })
		for i := range result {
			result[i].Values = [][2]any{{to.Unix(), "1"}}
		}
	} else {
		sent := len(slices.DeleteFunc(all, func(s storedSeries) bool { return s.labels["__name__"] == "up" }))
		s.sent, s.most = s.sent+sent, max(s.most, sent)
	}
	data, _ := json.Marshal(result)
	fmt.Fprintf(w, `{%s"status":"success","data":{"resultType":"matrix","result":%s}}`, s.extra, data)
}
