package dialect

import (
	"math"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

func known(n float64) measure.Value { return measure.Known(n) }

// sample is a series' value, and its difference from the last page.
type sample struct {
	labels text.Labels
	id     uint64
	bound  float64
	// A gauge's step is its total. A step that is not known is NaN.
	total, step float64
}

// metric holds the samples of one family in one group.
type metric struct {
	family  *Family
	samples []sample
}

// group holds the series that one dialect has about one subject.
type group struct {
	subject
	dialect *dialect
	metrics []*metric
	// hasSteps means that its counters have differences from the last page.
	hasSteps bool
	// givesSteps means that its methods return those differences, and not the totals.
	givesSteps bool
}

func (g *group) steps() *group {
	view := *g
	view.givesSteps = true
	return &view
}

// get returns the series of the first of the names that the page has: later
// names are other spellings of the same metric.
func (g *group) get(names ...string) series {
	for _, name := range names {
		for _, m := range g.metrics {
			if m.family.name == name {
				return series{m.samples, g.givesSteps}
			}
		}
	}
	return series{}
}

func (g *group) has(names ...string) bool { return g.get(names...).exists() }

func (g *group) sum(names ...string) measure.Value { return g.get(names...).sum() }

// total is a counter's total, even from a group that gives steps. A choice made by it is
// the same for the step and for the total.
func (g *group) total(names ...string) measure.Value {
	return series{samples: g.get(names...).samples}.sum()
}

// highest is for ages and times, which do not add up.
func (g *group) highest(name string) measure.Value { return g.get(name).highest() }

func (g *group) histogram(name string, unit float64) measure.Histogram {
	return newHistogram(g.get(name+"_count"), g.get(name+"_sum"), g.get(name+"_bucket"), unit)
}

// where returns the group without the series that fail a test.
func (g *group) where(keep func(text.Labels) bool) *group {
	kept := *g
	kept.metrics = nil
	for _, m := range g.metrics {
		if samples := (series{samples: m.samples}).where(keep).samples; samples != nil {
			kept.metrics = append(kept.metrics, &metric{m.family, samples})
		}
	}
	return &kept
}

// split returns a group for each value of a label.
func (g *group) split(label string) map[string]*group {
	parts := map[string]*group{}
	for _, m := range g.metrics {
		for _, s := range m.samples {
			value := s.labels.Get(label)
			if value == "" || len(value) > measure.MaxNameBytes {
				continue
			}
			part := parts[show.Text(value)]
			if part == nil {
				part = &group{subject: g.subject, dialect: g.dialect, hasSteps: g.hasSteps}
				parts[safeCopy(value)] = part
			}
			to := part.metric(m.family)
			to.samples = append(to.samples, s)
		}
	}
	return parts
}

// metric finds or adds the place of a family's samples.
func (g *group) metric(f *Family) *metric {
	for _, m := range slices.Backward(g.metrics) {
		if m.family.name == f.name {
			return m
		}
	}
	g.metrics = append(g.metrics, &metric{family: f})
	return g.metrics[len(g.metrics)-1]
}

// safeCopy makes a name safe to print, and copies it so that it does not keep its whole line in memory.
func safeCopy(name string) string { return strings.Clone(show.Text(name)) }

// series are the samples of one metric, as totals or as steps.
type series struct {
	samples    []sample
	givesSteps bool
}

func (all series) exists() bool { return len(all.samples) > 0 }

func (all series) value(s *sample) float64 {
	if all.givesSteps {
		return s.step
	}
	return s.total
}

// each gives labels and values.
func (all series) each(yield func(text.Labels, float64) bool) {
	for i := range all.samples {
		if s := &all.samples[i]; !yield(s.labels, all.value(s)) {
			return
		}
	}
}

// sum is unknown without samples. NaN, which exporters use for "unset", is left out.
func (all series) sum() measure.Value {
	var sum measure.Value
	for _, n := range all.each {
		sum = sum.Plus(known(n))
	}
	return sum
}

// sumOf adds up the samples whose label has one of the values.
func (all series) sumOf(label string, values ...string) measure.Value {
	var sum measure.Value
	for l, n := range all.each {
		if slices.Contains(values, l.Get(label)) {
			sum = sum.Plus(known(n))
		}
	}
	return sum
}

func (all series) highest() measure.Value {
	var highest measure.Value
	for _, n := range all.each {
		highest = highest.Max(known(n))
	}
	return highest
}

// p99 is the worst that a summary quotes.
func (all series) p99(unit float64) measure.Value {
	var worst measure.Value
	for l, n := range all.each {
		if n >= 0 && l.Get("quantile") == "0.99" {
			worst = worst.Max(known(n * unit))
		}
	}
	return worst
}

func (all series) where(keep func(text.Labels) bool) series {
	kept := series{givesSteps: all.givesSteps}
	var passes bool
	for i, s := range all.samples {
		// A histogram's buckets share their labels.
		if i == 0 || s.labels != all.samples[i-1].labels {
			passes = keep(s.labels)
		}
		if passes {
			kept.samples = append(kept.samples, s)
		}
	}
	return kept
}

// The units of exported durations, in seconds.
const (
	seconds      = 1
	milliseconds = 0.001
)

// newHistogram adds up the series of a histogram or a summary.
func newHistogram(count, sum, buckets series, unit float64) measure.Histogram {
	h := measure.Histogram{Count: count.sum(), Sum: sum.sum().Times(unit)}
	if !h.Count.IsKnown() {
		return measure.Histogram{}
	}
	room := min(len(buckets.samples), 128)
	bounds, below := make([]float64, 0, room), make([]float64, 0, room)
	for i := range buckets.samples {
		s := &buckets.samples[i]
		bound, n := s.bound*unit, buckets.value(s)
		if math.IsNaN(n) {
			continue
		}
		// Past 2^53 a count is not one, and sums of such could overflow.
		if math.IsNaN(bound) || n >= 1<<53 {
			return h
		}
		if last := len(bounds) - 1; last < 0 || bound > bounds[last] {
			bounds, below = append(bounds, bound), append(below, n)
		} else if i, found := slices.BinarySearch(bounds, bound); found {
			below[i] += n
		} else {
			bounds, below = slices.Insert(bounds, i, bound), slices.Insert(below, i, n)
		}
		if len(bounds) > measure.MaxBuckets {
			return h
		}
	}
	if len(bounds) < 2 || bounds[0] < 0 || !math.IsInf(bounds[len(bounds)-1], 1) {
		return h
	}
	// Some exporters read their buckets one by one while calls go on, so a
	// bucket can be a little behind the one below it.
	var counted float64
	for i, n := range below {
		below[i] = max(n-counted, 0)
		counted += below[i]
	}
	h.Bounds, h.Buckets = bounds, below
	if len(bounds) < room {
		h.Bounds, h.Buckets = slices.Clone(bounds), slices.Clone(below)
	}
	return h
}
