package drill

import (
	"cmp"
	"slices"
	"time"

	"github.com/resiltop/resiltop/scrape"
)

// chartLines is how many requests, and how many guards, a drill's charts show.
const chartLines = 6

// timeline is what a drill's charts need. Its times are in seconds from its own start.
type timeline struct {
	Began  float64 `json:"began"`
	Healed float64 `json:"healed"`
	End    float64 `json:"end"`
	// Requests are sorted into slices of time by when they were due.
	Slices   []float64     `json:"slices"`
	Requests []requestLine `json:"requests"`
	Reads    []float64     `json:"reads"`
	Guards   []guardLine   `json:"guards"`
}

type requestLine struct {
	Name     string         `json:"name"`
	Suffered []scrape.Value `json:"suffered_share"`
	P99      []scrape.Value `json:"p99_seconds"`
}

type guardLine struct {
	Name     string                `json:"name"`
	InFlight []scrape.Value        `json:"in_flight"`
	Breaker  []scrape.BreakerState `json:"breaker"`
}

func (b *baseline) timeline(t *trial) *timeline {
	since := func(at time.Duration) float64 { return (at - t.seen.from).Round(time.Millisecond).Seconds() }
	line := &timeline{Began: since(t.began), Healed: since(t.healed), End: since(t.seen.to)}
	var parts []stretch
	width := min(max((t.seen.to-t.seen.from)/60, 250*time.Millisecond), time.Minute)
	// Slices meet where the fault begins, so that none shows harm before it.
	for from := t.began - (t.began-t.seen.from)/width*width; from+width <= t.seen.to; from += width {
		parts, line.Slices = append(parts, t.seen.between(from, from+width).endedSince(0)), append(line.Slices, since(from+width/2))
	}
	for _, name := range b.worstNames(t.seen) {
		r, within := requestLine{Name: b.names[name]}, b.within(b.eased(name, b.timeoutRoom(t)))
		for _, part := range parts {
			sh := part.share(name, func(r request) bool { return r.failed || r.latency > within })
			var p99 scrape.Value
			if sh.all > 0 {
				p99 = scrape.Known(part.p99(name).Seconds())
			}
			r.Suffered, r.P99 = append(r.Suffered, scrape.Known(sh.bad/sh.all)), append(r.P99, p99)
		}
		line.Requests = append(line.Requests, r)
	}
	for _, r := range t.seen.readings {
		line.Reads = append(line.Reads, since(r.to))
	}
	guards := append([]*guard{t.guard}, b.guards.above(t.guard)...)
	for _, g := range guards[:min(len(guards), chartLines)] {
		one := guardLine{Name: g.String()}
		for _, r := range t.seen.readings {
			c := r.guards[g.Edge]
			var inFlight scrape.Value
			if c.seconds > 0 {
				inFlight = scrape.Known(c.inFlight)
			}
			one.InFlight, one.Breaker = append(one.InFlight, inFlight), append(one.Breaker, c.breaker)
		}
		line.Guards = append(line.Guards, one)
	}
	return line
}

// worstNames picks those that failed most, or else slowed most, and keeps their order.
func (b *baseline) worstNames(s stretch) []int {
	names, score := make([]int, len(b.names)), make([]float64, len(b.names))
	for name := range names {
		names[name] = name
		score[name] = s.share(name, failed).value() + (s.p99(name)-b.p99[name]).Seconds()/b.timeout.Seconds()
	}
	slices.SortStableFunc(names, func(a, b int) int { return cmp.Compare(score[b], score[a]) })
	return slices.Sorted(slices.Values(names[:min(len(names), chartLines)]))
}
