package drill

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/resil"
)

var (
	systems   = flag.Int("systems", 1, "how many systems of each kind to drill")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first")
)

// build is a system being put together, with the verdicts that follow from how it is built.
type build struct {
	*world
	r *rand.Rand
	// truth is by "caller/dependency fault".
	truth map[string]Verdict
}

func (b *build) between(low, high float64) float64 {
	return low * math.Pow(high/low, b.r.Float64())
}

func (b *build) lasting(low, high time.Duration) time.Duration {
	return timecalc.FromSeconds(b.between(low.Seconds(), high.Seconds())).Round(ms)
}

func (b *build) coin() bool { return b.r.IntN(2) == 0 }

func (b *build) add(name string, work time.Duration) *service {
	s := &service{name: name, instances: 1 + b.r.IntN(3), work: work, deaf: b.coin(), policies: map[string]resil.Policy{}, routes: map[string][]call{}}
	if b.coin() {
		s.errors = b.between(0.0005, 0.004)
	}
	b.services = append(b.services, s)
	return s
}

func (b *build) expect(edge string, failing, slow, hung Verdict) {
	b.truth[edge+" failing"], b.truth[edge+" slow"], b.truth[edge+" hung"] = failing, slow, hung
}

// newBuild has a gateway, whose page "home" has no dependency that is drilled.
func newBuild(seed uint64) (*build, *service) {
	b := &build{world: &world{seed: seed}, r: rand.New(rand.NewPCG(seed, 1)), truth: map[string]Verdict{}}
	b.rate, b.plan.Step, b.timeout = b.between(40, 160), b.lasting(3*time.Second, 20*time.Second), b.lasting(4*time.Second, 12*time.Second)
	b.mix = []entry{{"home", "home", b.between(0.5, 2)}}
	if b.r.IntN(3) == 0 {
		b.thresholds = []string{"p99<2500ms"}
	}
	gateway := b.add("gateway", 3*ms)
	if b.r.IntN(4) == 0 {
		gateway.errors = b.between(0.005, 0.025)
	}
	return b, gateway
}

// route adds a request to the mix, or more work behind the one URL.
func (b *build) route(name string, weight float64, oneURL bool) {
	b.mix = append(b.mix, entry{name, name, weight})
	if oneURL {
		b.mix[len(b.mix)-1].name = "home"
	}
}

func (b *build) rateOf(route string) float64 {
	var part, total float64
	for _, e := range b.mix {
		if total += e.weight; e.route == route {
			part += e.weight
		}
	}
	return b.rate * part / total
}

// tight is a sound policy. Its pool holds all the calls of a slow dependency, or else under half of them.
func (b *build) tight(caller, callee *service, rate float64) (p resil.Policy, roomy bool) {
	p.Timeout = b.lasting(400*ms, 800*ms)
	if b.coin() {
		p.Retry, p.Deadline = resil.Retry{Attempts: 2, Backoff: 20 * ms}, 2*p.Timeout
	}
	if b.r.IntN(4) > 0 {
		p.Breaker = resil.Breaker{FailureRate: 0.5, OpenFor: b.lasting(2*time.Second, 40*time.Second)}
	}
	rate /= float64(caller.instances)
	usual, slow := rate*callee.work.Seconds(), rate*0.7*p.Timeout.Seconds()
	p.Bulkhead.Size = int(usual + 4*math.Sqrt(usual) + 4)
	if roomy = b.coin() || float64(p.Bulkhead.Size) > slow*0.7; roomy {
		p.Bulkhead.Size = int(3*slow) + 15
	}
	return p, roomy
}

func harm(fallback bool) Verdict {
	if fallback {
		return Contained
	}
	return Isolated
}

// guarded adds a soundly guarded dependency behind a new request.
func (b *build) guarded(gateway *service, names []string, fallback func() bool) {
	for _, name := range names {
		b.route("use-"+name, b.between(0.5, 2), false)
	}
	for _, name := range names {
		leaf, optional := b.add(name, b.lasting(5*ms, 40*ms)), fallback()
		policy, roomy := b.tight(gateway, leaf, b.rateOf("use-"+name))
		gateway.policies[name], gateway.routes["use-"+name] = policy, []call{{to: name, fallback: optional}}
		b.expect("gateway/"+name, harm(optional), harm(optional || roomy), harm(optional))
	}
}

// behind puts a service between the gateway and the dependency, with that much time.
func (b *build) behind(gateway *service, timeout time.Duration, routes ...string) *service {
	mid := b.add("orders", 4*ms)
	gateway.policies["orders"] = resil.Policy{Timeout: timeout}
	for _, route := range routes {
		gateway.routes[route] = []call{{to: "orders", route: route}}
	}
	return mid
}

func sound(b *build, gateway *service) {
	b.route("order", 1, false)
	b.guarded(gateway, []string{"search", "stock"}[:1+b.r.IntN(2)], b.coin)
	// A second caller of the first dependency, one hop down.
	mid, optional := b.behind(gateway, 3*time.Second, "order"), b.coin()
	policy, roomy := b.tight(mid, b.service("search"), b.rateOf("order"))
	mid.policies["search"], mid.routes["order"] = policy, []call{{to: "search", fallback: optional}}
	b.expect("orders/search", harm(optional), harm(optional || roomy), harm(optional))
	b.expect("gateway/orders", Isolated, "", Isolated) // slow is near the limit on latency, and passes either way
}

func missingFallback(b *build, gateway *service) {
	b.guarded(gateway, []string{"ads"}, func() bool { return false })
	if b.coin() {
		b.mix[1].name = "home"
	}
}

func sharedWorkers(b *build, gateway *service) {
	oneURL, optional := b.r.IntN(3) == 0, b.coin()
	if b.route("order", b.between(0.5, 1.5), oneURL); oneURL {
		b.mix[1].weight = b.mix[0].weight * b.between(0.2, 3)
	}
	leaf, caller, shared := b.add("credit", b.lasting(5*ms, 30*ms)), gateway, gateway
	if b.coin() {
		caller = b.behind(gateway, 2*time.Minute, "order")
		if b.coin() {
			shared, gateway.routes["home"] = caller, []call{{to: "orders", route: "home"}}
		}
	}
	timeout := b.lasting(3*time.Second, time.Minute)
	caller.policies["credit"], caller.routes["order"] = resil.Policy{Timeout: timeout}, []call{{to: "credit", fallback: optional}}
	// Calls that wait want over twice the workers that there are.
	wanted := b.rateOf("order") * min(timeout*8/10, b.timeout).Seconds()
	shared.instances = 1 + b.r.IntN(2)
	shared.workers = int(max(wanted*b.between(0.15, 0.4), 4*b.rate*(leaf.work+8*ms).Seconds()+4)) / shared.instances
	if b.coin() {
		shared.wait = b.lasting(100*ms, time.Second)
	}
	b.plan.Dependencies = []string{"credit"}
	b.expect(caller.name+"/credit", harm(optional), Spread, Spread)
}

func timeoutAboveCallers(b *build, gateway *service) {
	b.route("order", b.between(0.5, 2), b.r.IntN(3) == 0)
	b.add("credit", b.lasting(5*ms, 30*ms))
	outer := b.lasting(400*ms, 2*time.Second)
	mid := b.behind(gateway, outer, "order")
	if b.coin() {
		gateway.policies["orders"] = resil.Policy{Timeout: outer, Breaker: resil.Breaker{OpenFor: b.lasting(2*time.Second, 15*time.Second)}}
	}
	mid.policies["credit"] = resil.Policy{Timeout: time.Duration(float64(outer) * b.between(2, 20))}
	mid.routes["order"], b.plan.Dependencies = []call{{to: "credit", fallback: true}}, []string{"credit"}
	b.expect("orders/credit", Contained, Spread, Spread)
}

// retryStorm has a dependency that works through its whole queue, and whose
// spare capacity is less than the retries. The calls that a hang lets go tip it over.
func retryStorm(b *build, gateway *service) {
	b.route("order", b.between(1, 3), false)
	leaf, optional := b.add("ledger", 0), b.coin()
	leaf.instances, leaf.workers, leaf.deaf = 1, 3+b.r.IntN(4), true
	leaf.work = timecalc.FromSeconds(b.between(0.6, 0.75) * float64(leaf.workers) / b.rateOf("order"))
	gateway.policies["ledger"] = resil.Policy{
		Timeout: (leaf.work * time.Duration(b.between(8, 12))).Round(ms),
		Retry:   resil.Retry{Attempts: 5 + b.r.IntN(2), Backoff: 2 * ms, Multiplier: 1, Budget: b.between(5, 10)},
	}
	gateway.deaf, gateway.routes["order"], b.plan.Faults = true, []call{{to: "ledger", fallback: optional}}, []Fault{Hung}
	b.truth["gateway/ledger failing"], b.truth["gateway/ledger hung"] = harm(optional), Stuck
}

// sharedBreaker has one breaker for two requests, most of which need the dependency.
func sharedBreaker(b *build, gateway *service) {
	b.route("order", b.mix[0].weight*b.between(1.5, 2.5), false)
	leaf, mid := b.add("credit", b.lasting(5*ms, 30*ms)), b.behind(gateway, 3*time.Second, "order", "home")
	gateway.policies["orders"] = resil.Policy{Timeout: 3 * time.Second, Breaker: resil.Breaker{FailureRate: 0.4, OpenFor: b.lasting(3*time.Second, 15*time.Second)}}
	mid.policies["credit"], _ = b.tight(mid, leaf, b.rateOf("order"))
	mid.routes["order"], b.plan.Dependencies, b.plan.Faults = []call{{to: "credit"}}, []string{"credit"}, []Fault{Hung}
	b.truth["orders/credit failing"], b.truth["orders/credit hung"] = Spread, Spread
}

var kinds = []struct {
	name  string
	build func(*build, *service)
}{
	{"sound", sound}, {"missing fallback", missingFallback}, {"shared workers", sharedWorkers},
	{"timeout above the caller's", timeoutAboveCallers}, {"retry storm", retryStorm}, {"shared breaker", sharedBreaker},
}

func textOf(r *Result) string {
	var text strings.Builder
	_ = r.WriteText(&text)
	return text.String()
}

func drillOnce(t *testing.T, w *world, advice ...Advice) (result *Result) {
	synctest.Test(t, func(t *testing.T) {
		w.start(t)
		for _, a := range advice {
			w.follow(t, a)
		}
		var err error
		if result, err = w.drill(t.Context()); err != nil {
			t.Fatalf("seed %d: %v", w.seed, err)
		}
	})
	return result
}

// A system counts as right only if every one of its verdicts is. One that
// fails is then built again with the drill's advice, and must pass.
func TestVerdictsAndAdviceOnSeededSystems(t *testing.T) {
	for k, kind := range kinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			var right, verdicts, rightVerdicts, advised, mended int
			for n := range uint64(*systems) {
				fresh := func() *build {
					b, gateway := newBuild((*firstSeed+n)*10 + uint64(k))
					kind.build(b, gateway)
					return b
				}
				b := fresh()
				result := drillOnce(t, b.world)
				var wrong []string
				var advice []Advice
				for _, d := range result.Drills {
					name := fmt.Sprint(d.Path(), " ", d.Fault)
					want, known := b.truth[name]
					if verdicts++; known && (d.Verdict == want || want == "" && d.Passed()) {
						rightVerdicts++
					} else {
						wrong = append(wrong, fmt.Sprintf("%s is %s", name, want))
					}
					if (d.Verdict == Spread || d.Verdict == Stuck) && len(d.Advice) == 0 {
						t.Errorf("-seed %d: no advice in:\n%s", *firstSeed+n, textOf(result))
					}
					advice = append(advice, d.Advice...)
				}
				if len(wrong) == 0 && len(result.Drills) == len(b.truth) {
					right++
				} else {
					t.Logf("-seed %d: %q, but:\n%s", *firstSeed+n, wrong, textOf(result))
				}
				if kind.name == "sound" && !result.Passed {
					t.Errorf("-seed %d: a sound system failed", *firstSeed+n)
				}
				if len(advice) == 0 {
					continue
				}
				advised++
				if again := drillOnce(t, fresh().world, advice...); again.Passed {
					mended++
				} else {
					t.Logf("-seed %d: the advice of\n%s\ngives\n%s", *firstSeed+n, textOf(result), textOf(again))
				}
			}
			t.Logf("SCORE %s: %d of %d systems right (%d of %d verdicts); the advice mended %d of %d", kind.name, right, *systems, rightVerdicts, verdicts, mended, advised)
			if float64(right) < 0.95*float64(*systems) || float64(mended) < 0.9*float64(advised) {
				t.Fail()
			}
		})
	}
}
