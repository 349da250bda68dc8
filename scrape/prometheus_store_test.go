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
}

const scrapeInterval = 15 * time.Second

type storedSeries struct {
	Metric map[string]string `json:"metric"`
	Values [][2]any          `json:"values"`
}

var (
	storedLine    = regexp.MustCompile(`(?m)^(\w+)(\{.*\})? (\S+)$`)
	storedMatcher = regexp.MustCompile(`(\w+)(=~?)("[^"]*")`)
	storedRange   = regexp.MustCompile(`\[(\w+)\]`)
)

func (s *store) selected(query string, from, to time.Time) (all []storedSeries) {
	if strings.HasPrefix(query, "up") {
		query = `__name__="up"`
	}
	wanted := map[string]*regexp.Regexp{}
	for _, m := range storedMatcher.FindAllStringSubmatch(query, -1) {
		pattern, _ := strconv.Unquote(m[3])
		wanted[m[1]] = regexp.MustCompile("^(" + pattern + ")$")
	}
	for at := from.Truncate(scrapeInterval).Add(scrapeInterval); !at.After(to) && time.Since(at) >= s.late; at = at.Add(scrapeInterval) {
		for job, page := range s.scrape(at) {
			if !s.pushed {
				page = fmt.Sprintf("up %d\n%s", min(len(page), 1), page)
			}
			for _, line := range storedLine.FindAllStringSubmatch(page, -1) {
				labels := map[string]string{"__name__": line[1], "job": job, "instance": job + ":1"}
				for _, m := range storedMatcher.FindAllStringSubmatch(line[2], -1) {
					labels[m[1]] = strings.Trim(m[3], `"`)
				}
				matches := true
				for name, pattern := range wanted {
					matches = matches && pattern.MatchString(labels[name])
				}
				if matches {
					all = append(all, storedSeries{labels, [][2]any{{at.Unix(), line[3]}}})
				}
			}
		}
	}
	return all
}

// joined gives one series for each key.
func joined(all []storedSeries, key func(map[string]string) string) (series []storedSeries) {
	positions := map[string]int{}
	for _, s := range all {
		if i, found := positions[key(s.Metric)]; found {
			series[i].Values = append(series[i].Values, s.Values...)
		} else {
			positions[key(s.Metric)], series = len(series), append(series, s)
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
			names = append(names, series.Metric["__name__"])
		}
		data, _ := json.Marshal(names)
		fmt.Fprintf(w, `{%s"status":"success","data":%s}`, s.extra, data)
		return
	}
	// Without a range, it gives the targets of the newest scrape.
	query, to, length := r.FormValue("query"), moment("time"), s.late+scrapeInterval
	if m := storedRange.FindStringSubmatch(query); m != nil {
		length, _ = time.ParseDuration(m[1])
	}
	all := s.selected(query, to.Add(-length), to)
	result := joined(all, func(labels map[string]string) string { return fmt.Sprint(labels) })
	if strings.HasPrefix(query, "count by") {
		result = joined(result, func(labels map[string]string) string { return labels["instance"] })
		for i := range result {
			result[i].Values = [][2]any{{to.Unix(), "1"}}
		}
	} else {
		sent := len(slices.DeleteFunc(all, func(s storedSeries) bool { return s.Metric["__name__"] == "up" }))
		s.sent, s.most = s.sent+sent, max(s.most, sent)
	}
	data, _ := json.Marshal(result)
	fmt.Fprintf(w, `{%s"status":"success","data":{"resultType":"matrix","result":%s}}`, s.extra, data)
}
