package dialect

import (
	"math"
	"time"
)

// A series that appears is usually new, such as that of the first 503s of an outage, and its
// whole value belongs to this step. But an old series can appear too, holding hours of counts.
// So it counts as new only up to NewSeriesFactor times the calls of a step, plus NewSeriesSlack.
const (
	NewSeriesFactor = 2
	NewSeriesSlack  = 20
)

// differ remembers one instance's counters, to difference each by itself.
type differ struct {
	// ids and totals are in the order of the last page, which is nearly always that of the next.
	ids    []uint64
	totals []float64
	// gone holds the last samples of series that have left, so that one that returns is not taken for new.
	gone map[uint64]lastSample
	at   time.Time // of the last page
	// rates hold what each dialect counted a second in the last step.
	rates map[*dialect]float64
}

type lastSample struct {
	total float64
	at    time.Time
}

// change is what a page did to an instance's counters.
type change struct{ rose, fell, appeared int }

func (c change) none() bool { return c == change{} }

// restarted is true when at least as many counters fell as rose. A few series can begin again without a restart.
func (c change) restarted() bool { return c.fell > 0 && c.fell >= c.rose }

// counterSamples gives every sample that is not a gauge.
func (in *instance) counterSamples(yield func(*metric, *sample) bool) {
	for _, g := range in.groups {
		for _, m := range g.metrics {
			for i := range m.samples {
				if m.family.kind != gauge && !yield(m, &m.samples[i]) {
					return
				}
			}
		}
	}
}

// subtract sets the step of every sample to its difference, or to NaN if it is not on the last page.
func (d *differ) subtract(in *instance) (c change) {
	var index map[uint64]int
	next := 0
	for m, s := range in.counterSamples {
		at, found := next, next < len(d.ids) && d.ids[next] == s.id
		if !found {
			if index == nil {
				index = make(map[uint64]int, len(d.ids))
				for i, id := range d.ids {
					index[id] = i
				}
			}
			at, found = index[s.id]
		}
		if s.step = math.NaN(); found {
			s.step, next = s.total-d.totals[at], at+1
		}
		switch kind := m.family.kind; {
		case kind == perSecond && !found:
			s.step = s.total
		case kind != counter:
		case !found:
			c.appeared++
		case s.step > 0:
			c.rose++
		case s.step < 0:
			c.fell++
		}
	}
	return c
}

// fillNewSeries gives steps to the series that appeared or began again.
func (d *differ) fillNewSeries(in *instance, now time.Time) {
	seconds, counted := now.Sub(d.at).Seconds(), map[*dialect]float64{}
	for m, s := range in.counterSamples {
		// A series that is back after a gap gets this step's share of what it counted meanwhile.
		if math.IsNaN(s.step) {
			if last, returned := d.gone[s.id]; returned && s.total >= last.total {
				s.step = (s.total - last.total) * seconds / now.Sub(last.at).Seconds()
			}
		}
		if m.family.kind == counter && s.step > 0 {
			counted[m.family.dialect] += s.step
		}
	}
	rates := make(map[*dialect]float64, len(counted))
	for _, g := range in.groups {
		room := NewSeriesFactor*max(counted[g.dialect], d.rates[g.dialect]*seconds) + NewSeriesSlack
		rates[g.dialect] += d.fillGroup(g, room) / seconds
	}
	d.rates = rates
}

// fillGroup gives the group's new series their totals as steps, unless those add up to more than room.
// It decides for the whole group, since a histogram's series must agree. It returns what the group counted.
func (d *differ) fillGroup(g *group, room float64) (counted float64) {
	only := instance{groups: []*group{g}}
	var fresh float64
	restarted := false
	for m, s := range only.counterSamples {
		if m.family.kind == counter && !(s.step >= 0) && s.total > 0 {
			fresh, restarted = fresh+s.total, restarted || s.step < 0
		}
	}
	for m, s := range only.counterSamples {
		switch {
		case s.step >= 0:
		case s.step < 0 && !restarted:
			s.step = 0
		case fresh <= room && s.total >= 0:
			s.step = s.total
		default:
			s.step = math.NaN()
		}
		if g.hasSteps = g.hasSteps || s.step >= 0; m.family.kind == counter && s.step > 0 {
			counted += s.step
		}
	}
	return counted
}

// remember makes a page the one that the next is compared with.
func (d *differ) remember(in *instance, now time.Time) {
	n, same, before := 0, true, d.at
	d.at = now
	for _, s := range in.counterSamples {
		if same = same && n < len(d.ids) && d.ids[n] == s.id; same {
			d.totals[n] = s.total
		}
		n++
	}
	if same && n == len(d.ids) {
		return
	}
	if d.gone == nil || len(d.gone) > 2*n+1000 {
		d.gone = map[uint64]lastSample{}
	}
	ids, totals := make([]uint64, 0, n), make([]float64, 0, n)
	for _, s := range in.counterSamples {
		ids, totals = append(ids, s.id), append(totals, s.total)
	}
	if len(d.ids) > 0 {
		present := make(map[uint64]bool, n)
		for _, id := range ids {
			present[id] = true
			delete(d.gone, id)
		}
		for i, id := range d.ids {
			if !present[id] {
				d.gone[id] = lastSample{d.totals[i], before}
			}
		}
	}
	d.ids, d.totals = ids, totals
}
