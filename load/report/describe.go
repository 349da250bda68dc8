package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
)

func listCounts[K cmp.Ordered](counts map[K]int64) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%v: %s", key, count(counts[key])))
	}
	return strings.Join(parts, ", ")
}

// Outcomes lists in one line what became of some requests.
func Outcomes(t *load.Tally) string {
	parts := []string{listCounts(t.Status), listCounts(t.Errors), ""}
	if unsent := t.Unsent(); unsent > 0 {
		parts[2] = "not sent: " + count(unsent)
	}
	if failed := t.ChecksFailed(); failed > 0 {
		parts = append(parts, "of which "+count(failed)+" failed a check")
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

// Title names what a run sends.
func Title(setup *load.Setup) string {
	names := setup.MixNames()
	if len(names) > 3 {
		return show.Text(fmt.Sprintf("%s and %d more", strings.Join(names[:2], ", "), len(names)-2))
	}
	return show.Text(strings.Join(names, ", "))
}

// Describe says in one line how a run sends it.
func Describe(setup *load.Setup) string {
	length := " for " + setup.Duration().String()
	switch {
	case setup.Count > 0 && len(setup.Flows) > 0:
		length = " for " + count(setup.Count) + " flows or requests"
	case setup.Count > 0:
		length = " for " + show.Count(int(setup.Count), "request")
	case setup.Duration() == load.Forever:
		length = " until stopped"
	}
	var parts []string
	if setup.ClosedLoop {
		parts = append(parts, "closed loop on "+show.Count(setup.Connections, "connection")+eachWith(setup.Streams)+length)
	} else {
		parts = append(parts, describeRate(setup.Stages)+length, describeArrivals(setup))
	}
	if len(setup.Protocols) > 0 {
		parts = append(parts, "over "+strings.Join(setup.Protocols, " and "))
	}
	if setup.Warmup > 0 {
		parts = append(parts, "after a warm-up of "+setup.Warmup.String())
	}
	return strings.Join(append(parts, fmt.Sprint("seed ", setup.Seed)), ", ")
}

func eachWith(streams int) string {
	if streams < 2 {
		return ""
	}
	return " of " + show.Count(streams, "stream")
}

func describeRate(stages []load.Stage) string {
	low, high := stages[0].From, stages[0].From
	for _, s := range stages {
		low, high = min(low, s.From, s.To), max(high, s.From, s.To)
	}
	if low == high {
		return show.Rate(high)
	}
	return show.Number(low) + " to " + show.Rate(high)
}

func describeArrivals(setup *load.Setup) string {
	switch setup.Arrivals {
	case load.Bursts:
		return fmt.Sprintf("in bursts of %d", setup.Burst)
	case load.Even:
		return "evenly spaced"
	}
	return "Poisson arrivals"
}

func (s *Summary) description() string {
	setup := &s.run.Result.Setup
	switch total := setup.Shard.Count; {
	case total == 1:
		return Describe(setup)
	case len(s.Shards) == 1:
		return fmt.Sprintf("%s, shard %d/%d", Describe(setup), s.Shards[0], total)
	default:
		return fmt.Sprintf("%s, %d of %d shards", Describe(setup), len(s.Shards), total)
	}
}
