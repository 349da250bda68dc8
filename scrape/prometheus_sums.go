package scrape

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/promapi"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// probesPerJob and maxProbes say how many instances are asked how often they are scraped.
const (
	probesPerJob = 3
	maxProbes    = 30
)

// aggregator has Prometheus add up request telemetry. It asks, once for each scrape
// interval, for the rate between each series' last two samples. So each series
// is differenced by itself, and each scrape counts once.
type aggregator struct {
	querier *querier
	// step is the scrape interval, and last the end of the last step.
	step time.Duration
	last time.Time
	// skipNewSeries leaves out the costly search for new series, for a first screen.
	skipNewSeries bool
}

func (s *aggregator) load(ctx context.Context, of *survey, to time.Time) ([]*measure.Reading, error) {
	if to.Sub(s.last) < s.step {
		return nil, nil
	}
	stored, err := s.probe(ctx, of, to)
	if err != nil || s.step == 0 {
		return nil, err
	}
	s.last = timecalc.Later(s.last, stored.Add(-2*chunk))
	pages := make([]dialect.SummedPage, max(stored.Sub(s.last)/s.step, 0))
	if len(pages) == 0 {
		return nil, nil
	}
	// The last step ends with the newest samples, unless that would leave a gap after the one before.
	first := s.last.Add(s.step).Truncate(time.Millisecond)
	if len(pages) > 1 {
		first = stored.Add(-time.Duration(len(pages)-1) * s.step)
	}
	if err := s.fill(ctx, of, pages, first); err != nil {
		return nil, err
	}
	s.skipNewSeries = false
	var readings []*measure.Reading
	for i := range pages {
		s.last = first.Add(time.Duration(i) * s.step)
		if r := pages[i].Read(s.last, s.step); len(r.Processes) > 0 {
			readings = append(readings, r)
		}
		pages[i] = dialect.SummedPage{}
	}
	return readings, nil
}

// probe sets the step from a few instances' samples, and returns the time up to which all jobs' are stored.
func (s *aggregator) probe(ctx context.Context, of *survey, to time.Time) (stored time.Time, err error) {
	var instances []string
	probed := map[string]int{}
	for round := range probesPerJob {
		for _, in := range of.requests {
			if probed[in.job] == round && len(instances) < maxProbes && !slices.Contains(instances, in.instance) {
				instances, probed[in.job] = append(instances, in.instance), round+1
			}
		}
	}
	patterns := of.patterns(func(f *dialect.Family) bool { return f.CanBeSummed() && !f.IsSumOrBucket() })
	if patterns == nil || instances == nil {
		return stored, nil
	}
	all, err := s.querier.instant(ctx, over(s.querier.selection(patterns, oneOf("instance", instances)), 2*chunk), to)
	newest, gaps := map[string]time.Time{}, map[string][]time.Duration{}
	for _, series := range all {
		job, times := series.Labels.Get("job"), series.Times()
		for i, at := range times {
			if newest[job] = timecalc.Later(newest[job], at); i > 0 && at.After(times[i-1]) {
				gaps[job] = append(gaps[job], at.Sub(times[i-1]))
			}
		}
	}
	var step time.Duration
	for _, all := range gaps {
		slices.Sort(all)
		step = max(step, all[len(all)/2].Round(100*time.Millisecond), time.Second)
	}
	s.step, stored = cmp.Or(step, s.step), to.Truncate(time.Millisecond)
	// A job whose samples are late holds the sums back, and one that has left does not.
	anyPrompt := slices.ContainsFunc(slices.Collect(maps.Values(newest)), func(at time.Time) bool { return to.Sub(at) <= s.step })
	for _, at := range newest {
		if behind := to.Sub(at); behind > s.step+time.Second && time.Since(at) <= s.step+maxStorageDelay || !anyPrompt && behind <= s.step+maxStorageDelay {
			stored = timecalc.Earlier(stored, at)
		}
	}
	return stored, err
}

func (s *aggregator) fill(ctx context.Context, of *survey, pages []dialect.SummedPage, first time.Time) error {
	type job struct {
		name   string
		sum    dialect.Sum
		answer []promapi.Series
	}
	var jobs []*job
	queries, ctx := errgroup.WithContext(ctx)
	queries.SetLimit(2)
	for _, name := range slices.Sorted(maps.Keys(of.families)) {
		if !of.families[name].CanBeSummed() {
			continue
		}
		for _, sum := range of.families[name].Sums() {
			j := &job{name: name, sum: sum}
			jobs = append(jobs, j)
			queries.Go(func() (err error) {
				j.answer, err = s.querier.steps(ctx, s.query(name, &sum), first, first.Add(time.Duration(len(pages)-1)*s.step), s.step)
				return err
			})
		}
	}
	if err := queries.Wait(); err != nil {
		return err
	}
	for _, j := range jobs {
		for i := range j.answer {
			series := &j.answer[i]
			series.Name = j.name
			for f, sample := range (stream{series, of.families[j.name], series.Labels}).samples(true) {
				page := int(math.Round(sample.At.Sub(first).Seconds() / s.step.Seconds()))
				if page < 0 || page >= len(pages) {
					continue
				}
				if !j.sum.Counting && !j.sum.Gauge {
					sample.Value *= s.step.Seconds()
				}
				if err := pages[page].Add(&j.sum, f, sample); errors.Is(err, text.ErrOverLimit) {
					s.querier.warn(fmt.Sprintf("Prometheus at %s, even added up, %v, or narrow it with --selector", s.querier.name, err))
				}
			}
		}
		j.answer = nil
	}
	return nil
}

func (s *aggregator) query(name string, sum *dialect.Sum) string {
	// Where a metric's name has dots, its labels have them too.
	spell := func(label string) []string {
		if dotted := dialect.Dotted(label); strings.Contains(name, ".") && dotted != label {
			return []string{label, strconv.Quote(dotted)}
		}
		return []string{label}
	}
	var matchers, by []string
	for _, m := range sum.Matchers {
		for _, label := range spell(m.Label) {
			matchers = append(matchers, label+m.Condition)
		}
	}
	for _, label := range slices.Compact(slices.Sorted(slices.Values(sum.By))) {
		by = append(by, spell(label)...)
	}
	selection := func(name string) string { return s.querier.selection([]string{name}, matchers...) }
	// This range holds two samples of every series, wherever in the interval it is scraped.
	recent := over(selection(name), s.step*11/5+time.Second)
	each := "irate(" + recent + ")"
	if _, _, _, native := dialect.Parts(name); native {
		// irate takes native histograms only in late versions of Prometheus.
		each = "rate(" + recent + ") unless " + selection(name+"_count")
	} else if sum.Gauge {
		each = "last_over_time(" + recent + ")"
	}
	if sum.OfResults && !sum.Counting && !s.skipNewSeries {
		each = s.newSeriesRate(selection(name)) + " or " + each
	}
	kept := strings.Join(by, ",")
	if sum.Counting {
		return fmt.Sprintf("count by (%s) (count by (%[1]s,instance,exported_instance) (%s))", kept, each)
	}
	return fmt.Sprintf("sum by (%s) (%s)", kept, each)
}

// newSeriesRate gives the rate of series that have only one sample yet, as the first
// 503s of an outage have. Like a page's, they count only if they are small
// beside the traffic of their instance.
func (s *aggregator) newSeriesRate(selection string) string {
	const instance = "job,instance,exported_job,exported_instance"
	step := s.step.Seconds()
	born := fmt.Sprintf("last_over_time(%s) unless last_over_time(%s offset %dms)", over(selection, s.step), over(selection, 5*time.Minute), s.step.Milliseconds())
	room := fmt.Sprintf("%v * sum by (%s) (rate(%s)) + %v", dialect.NewSeriesFactor, instance, over(selection, 4*s.step), dialect.NewSeriesSlack/step)
	return fmt.Sprintf("(%s) / %v <= on (%s) group_left () (%s)", born, step, instance, room)
}
