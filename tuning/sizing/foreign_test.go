package sizing_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// foreignPool feeds an analyzer as a source without buckets would.
type foreignPool struct {
	analyzer *diagnose.Analyzer
	now      time.Time
	// pool is of 50 slots unless it is set.
	pool *scrape.Bulkhead
}

// after gives each instance its rate for that many seconds. A time of 0 is not exported.
func (f *foreignPool) after(seconds int, mean, quotedP99 float64, rates ...float64) diagnose.Dependency {
	if f.analyzer == nil {
		f.analyzer, f.now = diagnose.NewAnalyzer(), time.Now()
	}
	var row diagnose.Dependency
	for range seconds {
		f.now = f.now.Add(time.Second)
		edge := scrape.Edge{Caller: "orders", Dependency: "db"}
		for i, rate := range rates {
			in := scrape.Instance{Source: fmt.Sprint("orders-", i), At: f.now, Bulkhead: cmp.Or(f.pool, &scrape.Bulkhead{Size: scrape.Known(50)})}
			in.Step = scrape.Counts{Seconds: 1, Arrivals: scrape.Known(rate)}
			if mean > 0 {
				in.Step.SlotTime = scrape.Histogram{Count: scrape.Known(rate), Sum: scrape.Known(rate * mean)}
			}
			if quotedP99 > 0 {
				in.QuotedP99 = scrape.Known(quotedP99)
			}
			in.Window = in.Step
			edge.Instances = append(edge.Instances, in)
		}
		row = f.analyzer.Observe(&scrape.Snapshot{At: f.now, Edges: []scrape.Edge{edge}}).Dependencies[0]
	}
	return row
}

func threeFigures(s *sizing.Sizes) string {
	return fmt.Sprint(s.LittleP99.Or(-1), s.Minimum.Or(-1), s.Suggested.Or(-1))
}

func TestAForeignSourceGivesOnlyWhatCanBeKnown(t *testing.T) {
	for _, c := range []struct {
		mean, p99     float64
		figures, note string
	}{
		{0.05, 0.141, "71 41 106", "the source's own figure"},
		{0.05, 0, "-1 41 -1", "only a mean"},
		{0, 0, "-1 -1 -1", "does not export how long a slot is held"},
	} {
		s := new(foreignPool).after(10, c.mean, c.p99, 500).Sizing
		if got := threeFigures(s); got != c.figures {
			t.Errorf("mean %v and P99 %v give %s, want %s", c.mean, c.p99, got, c.figures)
		}
		wantNote(t, s, c.note)
	}
}

func TestAThreadPoolIsAdvisedByItsCoreSize(t *testing.T) {
	for most, want := range map[float64]string{200: "Raise coreThreadPoolSize to 66.", 40: "Raise coreThreadPoolSize and maxThreadPoolSize to 66."} {
		threads := foreignPool{pool: &scrape.Bulkhead{Size: scrape.Known(8), MaxSize: scrape.Known(most)}}
		row := threads.after(10, 0.05, 0, 500)
		if len(row.Advice) != 1 || !strings.HasSuffix(row.Advice[0].Message, want) {
			t.Errorf("with at most %v threads: %+v", most, row.Advice)
		}
		wantNote(t, row.Sizing, "for coreThreadPoolSize")
	}
}

func TestAQuotedP99ThatRemembersAnIncidentIsNotSizedFrom(t *testing.T) {
	var pool foreignPool
	pool.after(30, 0.05, 0.141, 500)
	if s := pool.after(30, 2, 3, 25).Sizing; threeFigures(s) != "71 41 106" || !s.Baseline {
		t.Errorf("in the incident: %+v", s)
	}
	if s := pool.after(60, 0.05, 3, 500).Sizing; threeFigures(s) != "71 41 106" || s.Baseline {
		t.Errorf("after it: %+v", s)
	}
}

func TestASlowerSpeedThatLastsBecomesNormal(t *testing.T) {
	var pool foreignPool
	pool.after(30, 0.025, 0, 500)
	if s := pool.after(59*60, 0.05, 0, 500).Sizing; !s.Baseline {
		t.Errorf("after 59 minutes: %+v", s)
	}
	wantMinimum(t, pool.after(2*60, 0.05, 0, 500).Sizing, 41)
}

func TestAPlanKeepsTheShareOfTheInstanceThatNeedsMost(t *testing.T) {
	row := new(foreignPool).after(10, 0.05, 0.141, 100, 250, 50)
	for _, c := range []struct {
		goal sizing.Goal
		want string
	}{
		{sizing.Goal{Times: 2}, "71 41 106"},
		{sizing.Goal{Rate: 800}, "71 41 106"},
		{sizing.Goal{Times: 4, Instances: 6}, "71 41 106"},
		{sizing.Goal{Times: 2, Headroom: 2, Rejections: 0.01}, "71 36 141"},
	} {
		if got := threeFigures(row.Plan(c.goal)); got != c.want {
			t.Errorf("%+v gives %s, want %s", c.goal, got, c.want)
		}
	}
}
