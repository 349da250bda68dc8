package diagnose_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// nonsense makes snapshots whose figures are unknown, huge or at odds with
// each other, on a graph that is full of cycles.
type nonsense struct{ *rand.Rand }

func (n nonsense) value() scrape.Value {
	return scrape.Known([]float64{math.NaN(), math.NaN(), 0, 0, 1, 3, 40, 100, 500, 1e18}[n.IntN(10)])
}

// fill sets every Value among the fields of a struct.
func (n nonsense) fill(target reflect.Value) {
	for _, field := range target.Fields() {
		if field.Type() == reflect.TypeFor[scrape.Value]() {
			field.Set(reflect.ValueOf(n.value()))
		}
	}
}

func (n nonsense) counts() scrape.Counts {
	c := scrape.Counts{Seconds: []float64{0, 1, 5}[n.IntN(3)]}
	n.fill(reflect.ValueOf(&c).Elem())
	for range 4 {
		c.Calls[n.IntN(len(c.Calls))] = n.value()
	}
	c.SlotTime = scrape.Histogram{Count: n.value(), Sum: n.value()}
	if n.IntN(3) > 0 {
		fast, slow := n.value().Or(0), n.value().Or(0)
		c.SlotTime = scrape.Histogram{
			Count: scrape.Known(fast + slow), Sum: n.value(),
			Bounds: []float64{0.01, 1, 10, math.Inf(1)}, Buckets: []float64{fast, 0, slow, 0},
		}
	}
	return c
}

func (n nonsense) instance(source string, at time.Time) scrape.Instance {
	in := scrape.Instance{Source: source, At: at, Stale: n.IntN(8) == 0, Restarted: n.IntN(20) == 0, Window: n.counts(), Step: n.counts(), Total: n.counts()}
	n.fill(reflect.ValueOf(&in).Elem())
	if n.IntN(2) == 0 {
		in.Breaker = &scrape.Breaker{State: []scrape.BreakerState{scrape.Closed, scrape.Opened, scrape.HalfOpen, scrape.ForcedOpen, scrape.Disabled}[n.IntN(5)]}
		n.fill(reflect.ValueOf(in.Breaker).Elem())
	}
	if n.IntN(2) == 0 {
		in.Bulkhead = &scrape.Bulkhead{AtLimit: n.IntN(9) == 0}
		n.fill(reflect.ValueOf(in.Bulkhead).Elem())
	}
	return in
}

func (n nonsense) snapshot(at time.Time) *scrape.Snapshot {
	s := &scrape.Snapshot{At: at}
	names := []string{"a", "b", "c", "d"}
	for _, caller := range names {
		s.Sources = append(s.Sources, scrape.SourceStatus{Source: caller + "0", Up: n.IntN(8) > 0, Problem: "refused"})
		server := scrape.Server{Caller: caller, Source: caller + "0", Window: scrape.Served{Seconds: float64(n.IntN(3))}}
		n.fill(reflect.ValueOf(&server).Elem())
		s.Servers = append(s.Servers, server)
		for _, target := range names {
			edge := scrape.Edge{Caller: caller, Dependency: target, Target: target}
			for i := range n.IntN(3) {
				edge.Instances = append(edge.Instances, n.instance(fmt.Sprint(caller, i), at))
			}
			if len(edge.Instances) > 0 {
				s.Edges = append(s.Edges, edge)
			}
		}
	}
	return s
}

func TestAnySnapshotsGiveASoundReportAndAReplayTheSame(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seededRuns) {
		n, at := nonsense{rand.New(rand.NewPCG(seed, 3))}, time.Unix(1e9, 0)
		live, replay := diagnose.NewAnalyzer(), diagnose.NewAnalyzer()
		for range 30 {
			at = at.Add([]time.Duration{0, time.Second, time.Second, time.Second, 20 * time.Second}[n.IntN(5)])
			snapshot := n.snapshot(at)
			r, again := live.Observe(snapshot), replay.Observe(snapshot)
			if _, err := json.Marshal(r); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if !slices.Equal(r.Alerts, again.Alerts) || !reflect.DeepEqual(r.Causes, again.Causes) || !slices.Equal(r.Events, again.Events) {
				t.Fatalf("seed %d gave\n%s\nand then\n%s", seed, describeReport(r), describeReport(again))
			}
			for _, a := range r.Alerts {
				hasCause := slices.ContainsFunc(r.Causes, func(c diagnose.Cause) bool { return c.Subject == a.Cause })
				if a.Cause != "" && !hasCause || a.Action == "" || strings.Contains(a.Message, "NaN") || strings.Contains(a.Message, "Inf") {
					t.Fatalf("seed %d: %s [%s]: %s. %s", seed, a.Kind, a.Cause, a.Message, a.Action)
				}
			}
			if len(r.Chain) != len(snapshot.Edges) || len(r.Dependencies) != len(snapshot.Edges) {
				t.Fatalf("seed %d: %d edges, %d hops, %d rows", seed, len(snapshot.Edges), len(r.Chain), len(r.Dependencies))
			}
		}
	}
}
