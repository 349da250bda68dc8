package capacity

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/report"
)

// model is a target that serves a fixed rate and queues the rest, so an
// overload leaves a backlog that spoils whatever is tried next.
type model struct {
	serves, backlog float64
	// spoil changes a run's figures above spoilsAt.
	spoilsAt float64
	spoil    func(*load.Interval)
	sleep    func(time.Duration)
}

func (m *model) try(_ context.Context, rate float64, d time.Duration) (*report.Summary, error) {
	if m.sleep != nil {
		m.sleep(d)
	}
	before := m.backlog
	m.backlog = max(m.backlog+(rate-m.serves)*d.Seconds(), 0)
	latency := time.Millisecond + time.Duration(max(before, m.backlog)/m.serves*float64(time.Second))
	in := &load.Interval{Length: d, Requests: []load.Tally{{Scheduled: 100, Status: map[load.Status]int64{200: 100}}}}
	for range 100 {
		in.Requests[0].Latency.Record(latency)
		in.ServiceTime.Record(latency)
	}
	if m.spoil != nil && rate > m.spoilsAt {
		m.spoil(in)
	}
	result := load.NewResult(load.Setup{Names: []string{"a"}, Stages: []load.Stage{load.Hold(rate, d)}})
	result.Add(in)
	quick, err := report.ParseThreshold("p99<50ms")
	return report.Summarize(&report.Run{Result: result, Thresholds: Thresholds([]report.Threshold{quick}, false)}), err
}

func (m *model) search() *Search {
	return &Search{From: 10, To: 10_000, Step: 10 * time.Second, Precision: 0.05, Recovery: time.Minute, Try: m.try, Progress: func(string) {}}
}

func mustRun(t *testing.T, s *Search) (*Result, string) {
	t.Helper()
	r, err := s.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	_ = r.WriteText(&text)
	return r, text.String()
}

func TestSearchFindsTheCapacityDespiteBacklogs(t *testing.T) {
	for _, serves := range []float64{21, 333, 4100} {
		r, text := mustRun(t, (&model{serves: serves}).search())
		if got := r.Capacity.Or(0); got < 0.95*serves || got > 1.005*serves || !r.Found() || r.AtLeast || r.GaveWay.Side != Target {
			t.Errorf("a target that serves %v:\n%s", serves, text)
		}
	}
}

func TestSearchSaysWhoGaveWay(t *testing.T) {
	slow := func(in *load.Interval) {
		for range 10 {
			in.Requests[0].Latency.Record(time.Second)
		}
	}
	for want, spoil := range map[string]func(*load.Interval){
		"the target gave way:\n  errors<1%": func(in *load.Interval) {
			in.Requests[0].Status = map[load.Status]int64{200: 50, 503: 50}
			in.Lateness.Record(10 * time.Millisecond)
		},
		"loadgen itself ran 1 s late": func(in *load.Interval) { slow(in); in.Lateness.Record(time.Second) },
		"loadgen itself used 99%":     func(in *load.Interval) { slow(in); in.CPU, in.CPULimit = 99, 100 },
		"raise --connections":         func(in *load.Interval) { slow(in); in.Waited = 50 },
		"raise ulimit -n":             func(in *load.Interval) { slow(in); in.OwnLimit = load.FileLimit },
	} {
		r, text := mustRun(t, (&model{serves: 1e6, spoilsAt: 100, spoil: spoil}).search())
		ours := !strings.HasPrefix(want, "the target")
		if !strings.Contains(text, want) || r.Capacity.Or(0) != 100 || r.AtLeast != ours || r.Found() == ours || strings.Contains(text, "loadgen itself gave way") != ours {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func TestSearchEndsWithoutAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if r, text := mustRun(t, (&model{serves: 5}).search()); r.Found() || len(r.Steps) != 1 || !strings.Contains(text, "lower --from") {
			t.Errorf("the first rate fails:\n%s", text)
		}
		if r, text := mustRun(t, (&model{serves: 1e6}).search()); !r.Found() || !strings.Contains(text, "at least 10,000/s") {
			t.Errorf("nothing fails:\n%s", text)
		}
		broken := &model{serves: 100, spoilsAt: 100, sleep: time.Sleep}
		broken.spoil = func(*load.Interval) { broken.serves = 1 }
		if r, text := mustRun(t, broken.search()); r.Found() || !strings.Contains(text, "at least 80/s") || !strings.Contains(text, "did not recover within 1m0s") {
			t.Errorf("the target stays down:\n%s", text)
		}
	})
}

func TestScrapedServicesMustRaiseNoAlertUnlessToldOtherwise(t *testing.T) {
	for given, want := range map[string]string{
		"saturation<90%": "[saturation<90% p99<1s alerts=0]",
		"alerts<=1":      "[alerts<=1 p99<1s]",
		"fallbacks<5%":   "[fallbacks<5% p99<1s]",
		"rate>100":       "[p99<1s alerts=0]",
	} {
		threshold, err := report.ParseThreshold(given)
		if got := fmt.Sprint(Thresholds([]report.Threshold{threshold}, true)); err != nil || got != want {
			t.Errorf("%s: got %s, %v", given, got, err)
		}
	}
}

func ExampleSearch() {
	target := &model{serves: 300}
	search := Search{
		From: 50, To: 10_000, Step: 10 * time.Second, Precision: 0.05, Recovery: time.Minute,
		Try: target.try, Progress: func(string) {},
	}
	result, err := search.Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(result.Steps), "steps")
	_ = result.WriteText(os.Stdout)
	// Output:
	// 8 steps
	// Capacity: 300/s
	// At 313/s, the target gave way:
	//   p99<50ms: measured 434 ms
}
