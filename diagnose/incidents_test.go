package diagnose_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

var (
	incidentRuns = flag.Int("incidents", 1, "how many seeds to run each kind of incident on")
	showMisses   = flag.Bool("misses", false, "print the report of every incident that is missed")
)

// shop is a random fleet: a front service over two or three middle ones, which
// share a database and have leaves of their own. A batch job uses the database
// too, and one provider gets a call every few seconds.
type shop struct {
	*model
	front, db, batch, rare *modelService
	middle, leaves         []*modelService
	links                  []*modelLink
}

func newShop(seed uint64) *shop {
	s := &shop{model: &model{Rand: rand.New(rand.NewPCG(seed, 7))}}
	names := s.Perm(20) // They say nothing about the order of the calls.
	add := func() *modelService {
		service := &modelService{
			name: fmt.Sprintf("s%02d", names[len(s.services)]), median: s.spreadOver(0.01, 0.06), spread: s.between(0.15, 0.7), parallel: s.chance(0.4),
		}
		if s.chance(0.25) {
			service.heavy, service.heavyTimes = s.between(0.001, 0.01), s.between(4, 12)
		}
		s.services = append(s.services, service)
		return service
	}
	s.front, s.db, s.batch, s.rare = add(), add(), add(), add()
	s.front.rate, s.batch.rate, s.db.heavy = s.between(30, 70), s.between(3, 8), 0
	s.link(s.batch, s.db, 1, 2)
	s.link(s.front, s.rare, s.between(0.25, 0.5)/s.front.rate, 5)
	for i := range 2 + s.IntN(2) {
		middle, leaf := add(), add()
		s.middle, s.leaves, leaf.unseen = append(s.middle, middle), append(s.leaves, leaf), s.chance(0.5)
		s.link(s.front, middle, min(1, s.between(0.6, 1.3)), 5)
		s.link(middle, leaf, min(1, s.between(0.6, 1.3)), 2)
		if i < 2 {
			s.link(middle, s.db, min(1, s.between(0.6, 1.3)), 2)
		}
	}
	s.rare.unseen, s.db.unseen = true, s.chance(0.5)
	for _, service := range s.services {
		instances := 1 + s.IntN(4)/3
		if service == s.middle[0] {
			instances = 3
		}
		service.workers = int(math.Ceil(s.between(4, 8)*s.rateOf(service)*s.meanOf(service)/float64(instances))) + 4
		s.start(service, instances)
		if s.chance(0.3) {
			s.each(service, func(in *modelInstance) { in.fails = 0.002 })
		}
	}
	slices.SortFunc(s.services, func(a, b *modelService) int { return cmp.Compare(a.name, b.name) })
	return s
}

func (s *shop) link(from, to *modelService, share float64, timeout time.Duration) {
	policy := &resil.Policy{Timeout: timeout * time.Second}
	if s.chance(0.2) {
		policy.Timeout = time.Minute
	}
	if s.chance(0.4) {
		policy.Retry.Attempts = 2
	}
	if s.chance(0.5) {
		policy.Breaker.OpenFor = time.Duration(2+s.IntN(9)) * time.Second
	}
	if s.chance(0.5) {
		policy.Bulkhead.Size = 100 + s.IntN(100)
	}
	link := &modelLink{from: from, to: to, share: share, policy: policy, fallback: s.chance(0.15)}
	from.links, s.links = append(from.links, link), append(s.links, link)
}

func (s *shop) rateOf(service *modelService) float64 {
	rate := service.rate
	for _, link := range s.links {
		if link.to == service {
			rate += link.share * s.rateOf(link.from)
		}
	}
	return rate
}

// meanOf takes parallel calls as made in turn.
func (s *shop) meanOf(service *modelService) float64 {
	mean := service.median * math.Exp(service.spread*service.spread/2) * (1 + service.heavy*(service.heavyTimes-1))
	for _, link := range service.links {
		mean += link.share * s.meanOf(link.to)
	}
	return mean
}

func (s *shop) each(service *modelService, change func(*modelInstance)) {
	for _, in := range service.instances {
		change(in)
	}
}

// slowDown makes a service's answers take that many times as long, by its own work.
func (s *shop) slowDown(service *modelService, times float64) func(*modelInstance) {
	own := s.meanOf(&modelService{median: service.median, spread: service.spread})
	return func(in *modelInstance) { in.slowed = 1 + (times-1)*s.meanOf(service)/own }
}

func (s *shop) pick(from ...[]*modelService) *modelService {
	all := slices.Concat(from...)
	return all[s.IntN(len(all))]
}

func (s *shop) backend() *modelService { return s.pick(s.middle, s.leaves, []*modelService{s.db}) }

func (s *shop) linkBetween(from, to *modelService) *modelLink {
	return from.links[slices.IndexFunc(from.links, func(l *modelLink) bool { return l.to == to })]
}

func (s *shop) leafLink() *modelLink {
	i := s.IntN(len(s.middle))
	return s.linkBetween(s.middle[i], s.leaves[i])
}

func (l *modelLink) String() string { return l.from.name + " -> " + l.to.name }

func (l *modelLink) tune(change func(*resil.Policy)) {
	policy := *l.policy
	change(&policy)
	l.policy = &policy
}

// truth is what the causes must say: these subjects first, and in the first of them this kind and these words.
type truth struct {
	subjects   []string
	kind, says string
}

func blames(service *modelService) truth { return truth{subjects: []string{service.name}} }

func oneInstance(change func(*shop, *modelInstance)) func(*shop) truth {
	return func(s *shop) truth {
		in := s.middle[0].instances[s.IntN(3)]
		change(s, in)
		return truth{subjects: []string{s.middle[0].name}, says: "1 of 3 instances: " + in.name}
	}
}

func onDatabaseLink(change func(*shop, *modelLink)) func(*shop) truth {
	return func(s *shop) truth {
		link := s.linkBetween(s.middle[s.IntN(2)], s.db)
		change(s, link)
		return truth{subjects: []string{link.String()}, kind: "link"}
	}
}

// tighten leaves the database room for little more than twice its traffic.
func tighten(s *shop) {
	s.db.instances, s.db.median = s.db.instances[:1], max(s.db.median, 0.03)
	s.db.workers = int(math.Ceil(2 * s.rateOf(s.db) * s.meanOf(s.db)))
}

var incidentKinds = []struct {
	name    string
	prepare func(*shop)
	inject  func(*shop) truth
	// A hard fault must be named within 5 s, and a subtle one needs a longer look.
	hard, subtle bool
}{
	{name: "hung", hard: true, inject: func(s *shop) truth {
		service, seconds := s.backend(), s.spreadOver(1, 30)
		s.each(service, func(in *modelInstance) { in.slowed = seconds / service.median })
		return blames(service)
	}},
	{name: "failing", hard: true, inject: func(s *shop) truth {
		service, share := s.backend(), s.between(0.3, 1.3)
		s.each(service, func(in *modelInstance) { in.fails = share })
		return blames(service)
	}},
	{name: "small_pool", hard: true, prepare: func(s *shop) { s.leaves[0].median = 0.06 }, inject: func(s *shop) truth {
		link := s.linkBetween(s.front, s.middle[0])
		link.tune(func(p *resil.Policy) { p.Bulkhead.Size = max(1, int(s.front.rate*link.share*s.meanOf(link.to)/4)) })
		return truth{subjects: []string{link.String()}, kind: "undersized"}
	}},
	{name: "front_errors", hard: true, inject: func(s *shop) truth {
		share := s.between(0.2, 0.6)
		s.each(s.front, func(in *modelInstance) { in.fails = share })
		return blames(s.front)
	}},
	{name: "front_slow", inject: func(s *shop) truth {
		s.each(s.front, s.slowDown(s.front, s.between(3, 8)))
		return blames(s.front)
	}},
	{name: "fallbacks", hard: true, inject: func(s *shop) truth {
		link := s.leafLink()
		link.fallback, link.to.declines = true, true
		return blames(link.to)
	}},
	{name: "starved_caller", inject: func(s *shop) truth {
		service, wait := s.middle[s.IntN(2)], s.between(0.1, 0.4)
		s.each(service, func(in *modelInstance) { in.starved = wait })
		return blames(service)
	}},
	{name: "link_cut", inject: onDatabaseLink(func(_ *shop, l *modelLink) { l.lost = 1 })},
	{name: "link_lossy", subtle: true, inject: onDatabaseLink(func(s *shop, l *modelLink) { l.resent = s.between(0.2, 0.6) })},
	{name: "low_timeout", hard: true, inject: func(s *shop) truth {
		link := s.leafLink()
		link.tune(func(p *resil.Policy) {
			p.Timeout = time.Duration(s.between(0.4, 1) * link.to.median * float64(time.Second))
		})
		return truth{subjects: []string{link.String()}, kind: "setting"}
	}},
	{name: "instance_dead", inject: func(s *shop) truth {
		s.middle[0].instances[s.IntN(3)].dead = true
		return blames(s.middle[0]) // One that was never read cannot be told to be its instance.
	}},
	{name: "instance_slow", inject: oneInstance(func(s *shop, in *modelInstance) { s.slowDown(s.middle[0], s.between(4, 12))(in) })},
	{name: "instance_failing", inject: oneInstance(func(s *shop, in *modelInstance) { in.fails = s.between(0.4, 1.2) })},
	{name: "surge", prepare: tighten, inject: func(s *shop) truth {
		s.front.rate *= s.between(2.8, 3.5)
		return truth{subjects: []string{s.db.name}, kind: "overloaded"}
	}},
	{name: "flood", prepare: tighten, inject: func(s *shop) truth {
		s.batch.rate, s.batch.workers = s.between(1.8, 3)*s.rateOf(s.db), 1000
		return truth{subjects: []string{s.db.name}, kind: "overloaded", says: "calls from " + s.batch.name}
	}},
	{name: "two_faults", subtle: true, prepare: func(s *shop) {
		for _, service := range s.services {
			service.workers *= 10
		}
	}, inject: func(s *shop) truth {
		link := s.leafLink()
		for _, service := range []*modelService{link.from, link.to} {
			seconds, share := s.between(0.25, 0.5), s.between(0.12, 0.25)
			if s.chance(0.5) {
				s.each(service, func(in *modelInstance) { in.slowed = seconds / service.median })
			} else {
				s.each(service, func(in *modelInstance) { in.fails = share })
			}
		}
		return truth{subjects: []string{link.from.name, link.to.name}}
	}},
	{name: "modestly_slow", subtle: true, inject: func(s *shop) truth {
		service := s.backend()
		s.each(service, s.slowDown(service, s.between(2, 3)))
		return blames(service)
	}},
	{name: "modest_errors", subtle: true, inject: func(s *shop) truth {
		service, share := s.backend(), s.between(0.05, 0.08)
		s.each(service, func(in *modelInstance) { in.fails = share })
		return blames(service)
	}},
	{name: "ramp", subtle: true, inject: func(s *shop) truth {
		service := s.backend()
		for second := range faultSeconds {
			s.after(float64(second), func() { s.each(service, s.slowDown(service, 1+3*float64(second)/faultSeconds)) })
		}
		return blames(service)
	}},
	{name: "thin_traffic", subtle: true, inject: func(s *shop) truth {
		times := s.between(15, 50)
		s.each(s.rare, func(in *modelInstance) { in.slowed = times })
		return blames(s.rare)
	}},

	{name: "healthy", inject: func(*shop) truth { return truth{} }},
	{name: "rolling_restart", inject: func(s *shop) truth {
		for i, in := range s.middle[0].instances {
			s.after(float64(20*i), func() { in.drained = true })
			s.after(float64(20*i)+s.between(3, 15), func() { in.drained = false })
		}
		return truth{}
	}},
	{name: "healthy_rise", inject: func(s *shop) truth {
		s.front.rate *= s.between(1.5, 2.5)
		return truth{}
	}},
	{name: "mix_of_calls", prepare: func(s *shop) {
		s.leaves[0].heavy, s.leaves[0].heavyTimes, s.leaves[0].median = s.between(0.1, 0.25), s.between(8, 20), 0.01
		for _, service := range s.services {
			service.workers *= 4
		}
	}, inject: func(s *shop) truth {
		s.leaves[0].heavy = s.between(0.4, 0.7)
		return truth{}
	}},
}

const healthySeconds, faultSeconds, openedAfter = 120, 75, 40

var watchers = []string{"watched at 1 s", "watched at 15 s", "opened at 1 s", "opened at 15 s"}

// runIncident returns the watchers in the order of their names.
func runIncident(kind int, seed uint64) (truth, []*modelWatcher) {
	k, s := incidentKinds[kind], newShop(seed)
	if k.prepare != nil {
		k.prepare(s)
	}
	var want truth
	s.after(healthySeconds+s.Float64(), func() { want = k.inject(s) })
	end, opened, look := healthySeconds+faultSeconds, healthySeconds+openedAfter, 5
	if k.subtle {
		look = 30
	}
	all := []*modelWatcher{
		{from: healthySeconds - 30, to: end, interval: 1}, {from: 1 + s.IntN(15), to: end, interval: 15},
		{from: opened, to: opened + look, interval: 1}, {from: opened, to: opened + 30, interval: 15},
	}
	ledger := &modelLedger{s.model, map[*modelInstance]*ledgerLine[scrape.Served]{}, map[*modelGuard]*ledgerLine[scrape.Counts]{}}
	for range end {
		ledger.runSecond()
		for _, w := range all {
			w.look(ledger)
		}
	}
	return want, all
}

// named reports whether the report's first causes are the true ones.
func (want truth) named(r *diagnose.Report) bool {
	if len(r.Causes) < len(want.subjects) {
		return false
	}
	for _, c := range r.Causes[:len(want.subjects)] {
		if !slices.Contains(want.subjects, c.Subject) || c.Easing || c.Kind != cmp.Or(want.kind, c.Kind) || !strings.Contains(c.Message, want.says) {
			return false
		}
	}
	return true
}

// wrongBlame returns the first report whose top line blames what is healthy, or with no fault has any alert.
func (want truth) wrongBlame(reports []*diagnose.Report) *diagnose.Report {
	for _, r := range reports {
		// An instance that is away when resiltop is opened was not read, which is rightly an alert.
		unread := func(a diagnose.Alert) bool {
			return a.Kind == diagnose.SourceDown && !strings.Contains(a.Message, "figures")
		}
		if len(want.subjects) == 0 && len(slices.DeleteFunc(slices.Clone(r.Alerts), unread)) > 0 || len(r.Causes) > 0 && !slices.Contains(want.subjects, r.Causes[0].Subject) {
			return r
		}
	}
	return nil
}

// enough allows for the luck of few runs: two standard errors, which fade as the runs grow.
func enough(hits, runs int, share float64) bool {
	return float64(hits) >= share*float64(runs)-2*math.Sqrt(share*(1-share)*float64(runs))*min(1, 10/float64(runs))
}

func TestEveryKindOfIncidentIsNamedAndNothingHealthyIs(t *testing.T) {
	t.Parallel()
	var runs, wrongBlames atomic.Int64
	t.Cleanup(func() {
		all, wrong := int(runs.Load()), int(wrongBlames.Load())
		if t.Logf("something healthy was blamed in %d of %d", wrong, all); !enough(all-wrong, all, 0.98) {
			t.Error("that is over 2%")
		}
	})
	for kind, k := range incidentKinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			right, wrong, quick := make([]int, len(watchers)), make([]int, len(watchers)), 0
			for seed := *firstSeed; seed < *firstSeed+*incidentRuns; seed++ {
				want, all := runIncident(kind, uint64(seed))
				note := func(what string, r *diagnose.Report) {
					if *showMisses {
						t.Logf("seed %d, %s: want %v at %.0f s\n%s", seed, what, want, r.At.Sub(modelTime(healthySeconds)).Seconds(), describeCauses(r))
					}
				}
				for i, w := range all {
					last, wrongBlame := w.reports[len(w.reports)-1], want.wrongBlame(w.reports)
					if wrongBlame != nil {
						wrong[i]++
						note("wrong when "+watchers[i], wrongBlame)
					}
					if want.named(last) && (len(want.subjects) > 0 || wrongBlame == nil) {
						right[i]++
					} else if wrongBlame != last && len(want.subjects) > 0 {
						note("missed when "+watchers[i], last)
					}
				}
				// The fault begins within the second after the last healthy one.
				if r := all[0].reports[healthySeconds-all[0].from+5]; want.named(r) {
					quick++
				} else if k.hard {
					note("late", r)
				}
			}
			t.Logf("of %d: right %v, wrong at some time %v, within 5 s %d", *incidentRuns, right, wrong, quick)
			for i, watcher := range watchers {
				runs.Add(int64(*incidentRuns))
				wrongBlames.Add(int64(wrong[i]))
				if !enough(right[i], *incidentRuns, 0.9) {
					t.Errorf("right in %d of %d when %s", right[i], *incidentRuns, watcher)
				}
			}
			if k.hard && !enough(quick, *incidentRuns, 0.9) {
				t.Errorf("named within 5 s in %d of %d", quick, *incidentRuns)
			}
		})
	}
}

func describeCauses(r *diagnose.Report) string {
	var lines []string
	for _, c := range r.Causes {
		lines = append(lines, string(c.Severity)+" "+c.Message)
	}
	if len(lines) == 0 {
		return strings.Join(alertNames(r), ", ")
	}
	return strings.Join(lines, "\n")
}
