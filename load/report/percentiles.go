package report

import (
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// Percentiles are in seconds.
type Percentiles struct {
	P50  scrape.Value `json:"p50"`
	P90  scrape.Value `json:"p90"`
	P99  scrape.Value `json:"p99"`
	P999 scrape.Value `json:"p999"`
	Max  scrape.Value `json:"max"`

	atLeast [len(percentileNames)]bool
}

var (
	percentileNames = [...]string{"p50", "p90", "p99", "p999", "max"}
	quantiles       = [len(percentileNames)]float64{0.5, 0.9, 0.99, 0.999, 1}
)

func (p *Percentiles) values() [len(percentileNames)]*scrape.Value {
	return [...]*scrape.Value{&p.P50, &p.P90, &p.P99, &p.P999, &p.Max}
}

func percentilesOf(measure func(q float64) figure) (p Percentiles) {
	for i, value := range p.values() {
		f := measure(quantiles[i])
		*value, p.atLeast[i] = f.Value, f.IsKnown() && f.atLeast != ""
	}
	return p
}

// lowerBounds names the percentiles that fall among requests that were given up.
func (p Percentiles) lowerBounds() (names []string) {
	for i, name := range percentileNames {
		if p.atLeast[i] {
			names = append(names, name)
		}
	}
	return names
}

// Show writes the percentile with this JSON name, after ">" if it is a lower bound.
func (p Percentiles) Show(name string) string {
	i := slices.Index(percentileNames[:], name)
	return bound(*p.values()[i], p.atLeast[i], show.Seconds)
}
