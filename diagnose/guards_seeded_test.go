package diagnose_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
)

var (
	seededRuns = flag.Int("runs", 2, "how many seeded incidents, and healthy runs, to simulate")
	firstSeed  = flag.Int("first-seed", 1, "the seed of the first of them")
)

// randomFleet is a call graph with diamonds, sometimes a cycle, mixed
// settings, and noise that harms nobody.
type randomFleet struct {
	*simFleet
	dice  *rand.Rand
	names []string
	edges []diagnose.Edge
	rate  float64
}

func (f *randomFleet) between(low, high float64) float64 { return low + (high-low)*f.dice.Float64() }
func (f *randomFleet) chance(p float64) bool             { return f.dice.Float64() < p }

func (f *randomFleet) millis(low, high float64) time.Duration {
	return time.Duration(math.Exp(f.between(math.Log(low), math.Log(high)))) * millisecond
}

func newRandomFleet(sim *simFleet, seed int) *randomFleet {
	f := &randomFleet{simFleet: sim, dice: rand.New(rand.NewPCG(uint64(seed), 2))}
	n := 4 + f.dice.IntN(5)
	// The names say nothing about the order of the calls.
	for _, i := range f.dice.Perm(n) {
		f.names = append(f.names, fmt.Sprintf("s%d", i))
	}
	links := make([][]simLink, n)
	for to := 1; to < n; to++ {
		callers := []int{max(0, to-1-f.dice.IntN(3))}
		if second := f.dice.IntN(to); f.chance(0.35) && second != callers[0] {
			callers = append(callers, second)
		}
		for _, from := range callers {
			link := simLink{to: f.names[to], policy: f.randomPolicy(n - to), share: min(1, f.between(0.5, 1.5))}
			if f.chance(0.2) {
				link.fallback = popularItems
			}
			links[from] = append(links[from], link)
			f.edges = append(f.edges, diagnose.Edge{Caller: f.names[from], Dependency: link.to})
		}
	}
	if last := n - 1; f.chance(0.15) {
		links[last] = []simLink{{to: f.names[f.dice.IntN(last)], policy: f.randomPolicy(n), share: 0.1}}
	}
	for i, name := range f.names {
		noise := simBehaviour{median: f.millis(2, 60), spread: f.between(0.1, 0.8)}
		if f.chance(0.5) {
			noise.fails = f.between(0, 0.003)
		}
		if f.chance(0.3) {
			noise.tail, noise.tailTime = f.between(0.001, 0.01), f.millis(100, 700)
		}
		instances := 1 + f.dice.IntN(5)/4
		if len(links[i]) == 0 && f.chance(0.7) {
			instances = 0
		}
		f.add(name, instances, noise, links[i]...)
	}
	f.rate = f.between(20, 60)
	f.drive(f.names[0], f.rate)
	return f
}

func (f *randomFleet) randomPolicy(levelsBelow int) resil.Policy {
	p := resil.Policy{Timeout: time.Second + time.Duration(levelsBelow)*500*millisecond}
	if f.chance(0.25) {
		p.Timeout = time.Minute
	}
	if f.chance(0.5) {
		p.Retry = resil.Retry{Attempts: 2 + f.dice.IntN(2), Backoff: f.millis(10, 100)}
		if f.chance(0.3) {
			p.Retry.EveryLayer, p.Retry.Budget = true, 3
		}
	}
	if f.chance(0.5) {
		p.Breaker = resil.Breaker{OpenFor: time.Duration(2+f.dice.IntN(9)) * time.Second}
	}
	if f.chance(0.6) {
		p.Bulkhead = resil.Bulkhead{Size: 150 + f.dice.IntN(100), Queue: 20 * f.dice.IntN(2)}
	}
	if f.chance(0.1) {
		p.Hedge.Budget = 0.1
	}
	return p
}

// inject breaks something, and returns what a cause should name.
func (f *randomFleet) inject(before *diagnose.Report) (subject, kind string) {
	edge := f.edges[f.dice.IntN(len(f.edges))]
	switch f.dice.IntN(3) {
	case 0:
		f.change(edge.Dependency, slowedTo(f.millis(1000, 30000)))
		return edge.Dependency, "slow"
	case 1:
		f.change(edge.Dependency, failing(min(1, f.between(0.3, 1.3))))
		return edge.Dependency, "failing"
	}
	// Only a pool with some load can be too small.
	rows := slices.Clone(before.Dependencies)
	load := func(row diagnose.Dependency) float64 {
		return row.Rate.Or(0) * row.MeanSeconds.Or(0) / float64(row.Instances)
	}
	f.dice.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	row := rows[max(0, slices.IndexFunc(rows, func(row diagnose.Dependency) bool { return load(row) > 0.5 }))]
	size := max(1, int(load(row)*f.between(0.3, 1)))
	f.tune(row.Caller, row.Dependency, func(p *resil.Policy) {
		// With a queue, a pool that keeps up on average turns nobody away.
		if p.Bulkhead.Size = size; float64(size) > 0.8*load(row) {
			p.Bulkhead.Queue, p.Bulkhead.Wait = 0, 0
		}
	})
	return row.String(), "undersized"
}

func firstCause(reports ...*diagnose.Report) string {
	for _, r := range reports {
		if len(r.Causes) > 0 {
			return r.Causes[0].Subject
		}
	}
	return "nothing"
}

func TestSeededIncidentsAreTracedToTheInjectedFault(t *testing.T) {
	t.Parallel()
	moments := []string{"the first cause named, within 5 s", "10 s after the fault", "opened 30 s after the fault, for 5 s"}
	right := make([]int, len(moments))
	for seed := *firstSeed; seed < *firstSeed+*seededRuns; seed++ {
		simulate(t, uint64(seed), func(sim *simFleet) {
			f := newRandomFleet(sim, seed)
			time.Sleep(10 * time.Second)
			before := f.after(3)
			time.Sleep(f.millis(1, 999))
			subject, kind := f.inject(before)

			reports := f.watch(10)
			f.closeFeed()
			time.Sleep(20 * time.Second)
			for i, seen := range [][]*diagnose.Report{reports[:5], reports[9:], {f.check()}} {
				if got := firstCause(seen...); got == subject {
					right[i]++
				} else {
					t.Logf("seed %d, %s is %s; %s: %s\n%v\n%s", seed, subject, kind, moments[i], got, f.edges, describeReport(seen[len(seen)-1]))
				}
			}
		})
	}
	// The scheduler and the library's jitter are not seeded, so even a few runs may have one miss.
	if all := len(moments) * *seededRuns; right[0]+right[1]+right[2] < 95*all/100 {
		t.Errorf("right in %v of %d each", right, *seededRuns)
	}
	for i, moment := range moments {
		t.Logf("right in %d of %d: %s", right[i], *seededRuns, moment)
		if right[i] < 95**seededRuns/100 {
			t.Errorf("%s: right in under 95%%", moment)
		}
	}
}

func TestSeededHealthyRunsRaiseNoAlert(t *testing.T) {
	t.Parallel()
	quiet := 0
	for seed := *firstSeed; seed < *firstSeed+*seededRuns; seed++ {
		simulate(t, uint64(seed), func(sim *simFleet) {
			f := newRandomFleet(sim, seed)
			// Half are watched from their first call, with no history to go by.
			time.Sleep(time.Duration(f.dice.IntN(2)) * 5 * time.Second)
			f.watch(10)
			time.Sleep(f.millis(1, 999))
			f.restart(f.edges[f.dice.IntN(len(f.edges))].Caller, 0)
			f.watch(5)
			f.drive(f.names[0], f.rate/2)
			f.watch(15)
			if i := slices.IndexFunc(f.reports, func(r *diagnose.Report) bool { return len(r.Alerts) > 0 }); i >= 0 {
				t.Errorf("seed %d:\n%s", seed, describeReport(f.reports[i]))
			} else {
				quiet++
			}
		})
	}
	t.Logf("no alert in %d of %d", quiet, *seededRuns)
}
