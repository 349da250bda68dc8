package health

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// ForgetAfter is how long an edge or an instance that has left the snapshots keeps its history, so that a
// restart does not lose it.
const ForgetAfter = time.Minute

// Part is the verdict on one instance.
type Part struct {
	Name string
	Verdict
	// Outlier means that it is slow or failing while others are well.
	Outlier bool
}

// Source gives the calls of a whole or of one of its instances. Total is asked for once.
type Source struct {
	Name  string
	Step  Sample
	Total func() Sample
}

// Group follows some calls as a whole and by instance: one instance of twelve
// hardly moves the total. The zero value has seen none.
type Group struct {
	whole   Detector
	members map[string]*member
	parts   []Part
}

type member struct {
	Detector
	seen time.Time
}

// Observe takes the next step. Fewer than two instances need no verdicts of their own.
func (g *Group) Observe(whole Source, instances []Source, info StepInfo) Verdict {
	v := g.whole.take(&whole, info)
	maps.DeleteFunc(g.members, func(_ string, m *member) bool { return info.At.Sub(m.seen) > ForgetAfter })
	if len(instances) < 2 {
		return v
	}
	if g.members == nil {
		g.members = map[string]*member{}
	}
	g.parts = g.parts[:0]
	young := false
	for i := range instances {
		in := &instances[i]
		m := g.members[in.Name]
		if m == nil {
			m = &member{}
			g.members[in.Name] = m
		}
		if m.seen = info.At; !m.Started() {
			m.Start(in.Total(), info)
		}
		young = young || m.coldStart != nil
	}
	if young {
		g.lendBaseline(instances)
	}
	for i := range instances {
		g.parts = append(g.parts, Part{Name: instances[i].Name, Verdict: g.members[instances[i].Name].take(&instances[i], info)})
	}
	v.Parts = g.parts
	v.markOutliers()
	return v
}

// lendBaseline gives a typical instance's baseline to a new one that has been far slower from its first
// call. That one has no healthy past of its own to be compared with.
func (g *Group) lendBaseline(instances []Source) {
	var known []*baseline
	for i := range instances {
		if m := g.members[instances[i].Name]; m.baseline.known() {
			known = append(known, &m.baseline)
		}
	}
	if len(known) <= len(instances)/2 {
		return
	}
	slices.SortStableFunc(known, func(a, b *baseline) int { return cmp.Compare(a.p50, b.p50) })
	typical := known[(len(known)-1)/2]
	far := max(4*typical.p50, typical.p50+0.05, typical.p99)
	for i := range instances {
		m, step := g.members[instances[i].Name], &instances[i].Step
		if m.coldStart != nil && (m.baseline.p50 > far || !m.baseline.known() && step.Waiting > 1 && step.Oldest.Or(0) > far) {
			// The lent baseline counts as many calls as all the known instances have made.
			lent := stretch{typical.scaled(float64(len(known))), times{typical.times.bounds, slices.Clone(typical.times.counts)}}
			lent.times.scale(float64(len(known)))
			lent.Seconds, lent.Offered = typical.Seconds, typical.Offered
			m.restart(&lent)
			m.baseline.watched.learn(&typical.watched.stretch)
			m.coldStart = nil
		}
	}
}

// Accept takes a slowdown as usual, when it has been found to be no fault. It amends the last verdict.
func (g *Group) Accept(v *Verdict) {
	g.whole.rebaseline()
	for _, m := range g.members {
		m.rebaseline()
	}
	*v = g.whole.Verdict(v.at)
}

func (d *Detector) take(s *Source, info StepInfo) Verdict {
	if !d.Started() {
		d.Start(s.Total(), info)
	}
	d.Observe(s.Step, info)
	v := d.Verdict(info.At)
	v.Injected = info.Injected
	return v
}

// Outliers names the instances that are slow or failing while others are well.
func (v *Verdict) Outliers() (names []string) {
	for i := range v.Parts {
		if v.Parts[i].Outlier {
			names = append(names, v.Parts[i].Name)
		}
	}
	return names
}

// OutliersInBaseline names the instances whose baselines hold far more failures than those of the rest.
func (v *Verdict) OutliersInBaseline() (names []string) {
	for i := range v.Parts {
		own := v.Parts[i].Baseline
		failed := own.Failed * own.Tried
		others := (v.Baseline.Failed*v.Baseline.Tried - failed + 1) / (v.Baseline.Tried - own.Tried + 2)
		if others > 0 && own.Failed >= 3*others && surprise(failed, own.Tried, others) >= 7 {
			names = append(names, v.Parts[i].Name)
		}
	}
	return names
}

// Worst is the verdict on the whole, unless that is healthy and an outlier among its instances is not.
func (v *Verdict) Worst() *Verdict {
	for i := range v.Parts {
		if p := &v.Parts[i]; !v.Unhealthy() && p.Outlier && p.Unhealthy() {
			return &p.Verdict
		}
	}
	return v
}

// markOutliers compares each instance with the better half.
func (v *Verdict) markOutliers() {
	unhealthy := v
	for i := range v.Parts {
		if p := &v.Parts[i].Verdict; p.Unhealthy() && (!unhealthy.Unhealthy() || unhealthy == v || p.Since.Before(unhealthy.Since)) {
			unhealthy = p
		}
	}
	if !unhealthy.Unhealthy() {
		return
	}
	type peer struct {
		*Part
		Counts
	}
	from := unhealthy.RecentFrom(unhealthy.Since)
	var peers []peer
	for i := range v.Parts {
		if c := v.Parts[i].After(from); !c.Idle() {
			peers = append(peers, peer{&v.Parts[i], c})
		}
	}
	if len(peers) < 2 {
		return
	}
	betterHalf := func(by func(Counts) float64) (sum Counts, delay float64, unhealthy bool) {
		slices.SortStableFunc(peers, func(a, b peer) int { return cmp.Compare(by(a.Counts), by(b.Counts)) })
		for _, p := range peers[:len(peers)/2] {
			sum, delay, unhealthy = sum.Plus(p.Counts), delay+p.Delay(p.Counts), unhealthy || p.Slow
		}
		return sum, delay, unhealthy
	}

	quick, delay, slow := betterHalf(Counts.Wait)
	for _, p := range peers {
		own := p.Delay(p.Counts) / max(p.Ended, 1)
		apart := p.Wait() >= max(1.5*quick.Wait(), quick.Wait()+noticeSeconds)
		shown := p.Slow && own > 4*delay/max(quick.Ended, 1) || v.Slow && delay < quick.Spent/4 && p.Ended >= 2*fewCalls && p.Wait() >= 2.5*quick.Wait()
		p.Outlier = !slow && quick.Ended >= fewCalls && apart && shown
	}
	best, _, _ := betterHalf(Counts.FailedShare)
	share := (best.Failed + 1) / (best.Tried + 2)
	for _, p := range peers {
		if (p.Failing || v.Failing) && p.FailedShare() >= 4*share && surprise(p.Failed, p.Tried, share) >= 8 {
			p.Outlier = true
		}
	}
}
