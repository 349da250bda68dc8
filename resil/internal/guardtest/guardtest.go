// Package guardtest makes guards for tests, and reads them through their metrics.
package guardtest

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/resiltop/resiltop/resil"
)

// Rig is a guard named "risk" in a registry of its own.
type Rig struct {
	*resil.Guard
	Registry *resil.Registry
	t        testing.TB
}

// New makes a rig, or fails the test.
func New(t testing.TB, p resil.Policy, options ...resil.RegistryOption) *Rig {
	t.Helper()
	options = append([]resil.RegistryOption{resil.WithLog(slog.New(slog.DiscardHandler))}, options...)
	r := &Rig{Registry: resil.NewRegistry("orders", options...), t: t}
	var err error
	if r.Guard, err = r.Registry.Guard("risk", p); err != nil {
		t.Fatal(err)
	}
	return r
}

// Of makes a rig of a guard that exists.
func Of(t testing.TB, registry *resil.Registry, g *resil.Guard) *Rig {
	return &Rig{Guard: g, Registry: registry, t: t}
}

// Series holds values under short names, such as "calls_total{success}". The
// labels caller and dependency are left out, and a histogram gives its _count
// and _sum.
type Series map[string]float64

// Total adds up the series of a family.
func (s Series) Total(family string) (sum float64) {
	for name, value := range s {
		if strings.HasPrefix(name, family+"{") {
			sum += value
		}
	}
	return sum
}

// Read scrapes the registry.
func (r *Rig) Read() Series {
	r.t.Helper()
	page := prometheus.NewPedanticRegistry()
	page.MustRegister(r.Registry)
	families, err := page.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	all := Series{}
	for _, family := range families {
		for _, m := range family.Metric {
			name := strings.TrimPrefix(family.GetName(), "resil_")
			for _, label := range m.Label {
				if label.GetName() != "caller" && label.GetName() != "dependency" {
					name += "{" + label.GetValue() + "}"
				}
			}
			if h := m.Histogram; h != nil {
				all[name+"_count"] += float64(h.GetSampleCount())
				all[name+"_sum"] += h.GetSampleSum()
			} else {
				all[name] += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return all
}

// Expect fails the test unless these series exist and have these values.
func (r *Rig) Expect(want Series) {
	r.t.Helper()
	got := r.Read()
	for name, value := range want {
		if have, ok := got[name]; !ok {
			r.t.Errorf("there is no series %s", name)
		} else if have != value {
			r.t.Errorf("%s is %v, want %v", name, have, value)
		}
	}
}

// Await is Expect for values that another goroutine is about to bring about.
func (r *Rig) Await(want Series) {
	r.t.Helper()
	for giveUp := time.Now().Add(20 * time.Second); time.Now().Before(giveUp); time.Sleep(10 * time.Millisecond) {
		got, reached := r.Read(), true
		for name, value := range want {
			reached = reached && got[name] == value
		}
		if reached {
			break
		}
	}
	r.Expect(want)
}
