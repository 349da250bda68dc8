package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
)

// merge adds up the shards' histograms, second by second.
func merge(processes map[string]*process) (*Run, error) {
	shards, err := orderShards(slices.Collect(maps.Values(processes)))
	if err != nil {
		return nil, err
	}
	first := shards[0].header
	run := &Run{Result: load.NewResult(first.Setup), Thresholds: first.Thresholds, reference: first.Reference}
	seconds := map[int64][]*placedLine{}
	for _, p := range shards {
		run.Shards = append(run.Shards, p.index())
		run.Gaps = append(run.Gaps, p.gaps()...)
		run.Result.Interrupted = run.Result.Interrupted || p.end != nil && p.end.Interrupted
		// Shards that scrape all see the same servers, so one view is enough.
		watches := p.header.Scraped && run.Server == nil
		if watches {
			run.Server = newServer(first.Setup.Warmup)
		}
		for _, number := range slices.Sorted(maps.Keys(p.lines)) {
			if l := p.lines[number]; l.Interval != nil {
				seconds[l.Second] = append(seconds[l.Second], l)
			} else if l.Reading != nil && watches {
				run.Server.add(l.Reading)
			} else if l.Drill != nil {
				run.Drill = append(run.Drill, l.Drill)
			}
		}
	}
	for _, second := range slices.Sorted(maps.Keys(seconds)) {
		in, err := mergeSecond(seconds[second], &first.Setup)
		if err != nil {
			return nil, err
		}
		run.Result.Add(in)
	}
	closeOpenCounts(run.Result)
	run.Gaps = append(missingShards(run.Shards, first.Setup.Shard.Count), run.Gaps...)
	return run, nil
}

func (p *process) index() int { return p.header.Setup.Shard.Index }

// orderShards makes sure that the processes are different shards of one run.
func orderShards(all []*process) ([]*process, error) {
	if len(all) == 0 {
		return nil, errors.New("the files hold no whole line of a run")
	}
	for _, p := range all {
		if p.header == nil {
			return nil, fmt.Errorf("%s lacks the first line of its run; with kubectl logs, use --tail=-1", p.path)
		}
		if err := p.header.Setup.Check(); err != nil {
			return nil, fmt.Errorf("%s: the first line of the run is damaged: %w", p.path, err)
		}
	}
	slices.SortFunc(all, func(a, b *process) int { return cmp.Or(a.index()-b.index(), strings.Compare(a.path, b.path)) })
	for i, p := range all[1:] {
		before := all[i]
		if !sameRun(&before.header.Setup, &p.header.Setup) {
			return nil, fmt.Errorf("%s and %s hold different runs; to compare two runs, give the earlier as --baseline", before.path, p.path)
		}
		if before.index() == p.index() {
			return nil, fmt.Errorf("%s and %s both hold shard %d, which ran twice; leave one out", before.path, p.path, p.index())
		}
	}
	return all, nil
}

func sameRun(a, b *load.Setup) bool {
	return a.Start.Equal(b.Start) && a.Shard.Count == b.Shard.Count && a.Warmup == b.Warmup && sameLoad(a, b)
}

func sameLoad(a, b *load.Setup) bool {
	return a.ClosedLoop == b.ClosedLoop && slices.Equal(a.Stages, b.Stages) && slices.Equal(a.Names, b.Names) &&
		a.Arrivals == b.Arrivals && a.Burst == b.Burst && a.Timeout == b.Timeout && a.Connections == b.Connections &&
		slices.Equal(a.Protocols, b.Protocols) && a.Streams == b.Streams && a.Checks == b.Checks &&
		slices.EqualFunc(a.Flows, b.Flows, func(a, b load.Flow) bool { return a.Name == b.Name && slices.Equal(a.Steps, b.Steps) })
}

func (p *process) gaps() (gaps []string) {
	who := "the run"
	if p.header.Setup.Shard.Count > 1 {
		who = "shard " + strconv.Itoa(p.index())
	}
	if lost := p.last + 1 - len(p.lines); lost > 0 {
		gaps = append(gaps, fmt.Sprintf("%s has lost %s in %s", who, show.Count(lost, "line"), p.path))
	}
	if p.end == nil {
		gaps = append(gaps, fmt.Sprintf("%s was killed or is still going: %s has no end", who, p.path))
	}
	return gaps
}

func missingShards(present []int, total int) []string {
	var missing []string
	for index := range total {
		if _, found := slices.BinarySearch(present, index); !found {
			missing = append(missing, strconv.Itoa(index))
		}
	}
	switch len(missing) {
	case 0:
		return nil
	case 1:
		return []string{fmt.Sprintf("shard %s of %d is missing", missing[0], total)}
	}
	return []string{fmt.Sprintf("shards %s of %d are missing", strings.Join(missing, ", "), total)}
}

func mergeSecond(lines []*placedLine, setup *load.Setup) (*load.Interval, error) {
	var sum *load.Interval
	for _, l := range lines {
		in := &load.Interval{}
		if err := json.Unmarshal(l.Interval, in); err != nil {
			return nil, fmt.Errorf("%s: %w", l.where, err)
		}
		if len(in.Requests) != len(setup.Names) || len(in.Flows) != len(setup.Flows) {
			return nil, fmt.Errorf("%s: the line has %d requests and %d flows, and the run has %d and %d",
				l.where, len(in.Requests), len(in.Flows), len(setup.Names), len(setup.Flows))
		}
		if sum == nil {
			sum = in
		} else {
			sum.Merge(in)
		}
	}
	return sum, nil
}

// closeOpenCounts accounts for requests and flows of which the files hold only the start or the end.
func closeOpenCounts(r *load.Result) {
	for i := range r.Requests {
		rest := unsettled(&r.Requests[i])
		r.Requests[i].Merge(rest)
		r.Merge(rest)
	}
	for i := range r.Flows {
		r.Flows[i].Merge(unsettled(&r.Flows[i]))
	}
}

func unsettled(t *load.Tally) *load.Tally {
	open := t.Scheduled - t.Ended()
	if open > 0 {
		return &load.Tally{Errors: map[load.Failure]int64{load.Unfinished: open}}
	}
	return &load.Tally{Scheduled: -open}
}
