package scrape

import (
	"iter"
	"math"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/promapi"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// stream is a series, with its labels as its page had them.
type stream struct {
	*promapi.Series
	family *dialect.Family
	own    text.Labels
}

// nativeBounds are the classic bounds that a native histogram is read into, in
// seconds: four to each doubling, from 0.12 ms to 128 s.
var nativeBounds = func() (bounds []float64) {
	for quarter := -13 * 4; quarter <= 7*4; quarter++ {
		bounds = append(bounds, math.Exp2(float64(quarter)/4))
	}
	return append(bounds, math.Inf(1))
}()

// samples gives the series' samples, and if asked its native histograms as classic ones.
func (s stream) samples(native bool) iter.Seq2[*dialect.Family, text.Sample] {
	id := text.ID([]byte(s.Name+string(s.Labels))) + math.Float64bits(s.Bound)
	return func(yield func(*dialect.Family, text.Sample) bool) {
		for i, p := range s.Points {
			// VictoriaMetrics keeps a sample that it is sent twice.
			if i > 0 && p.At-s.Points[i-1].At <= sameScrape || math.IsNaN(p.Value) && s.family.IsCounted() {
				continue
			}
			if !yield(s.family, text.Sample{ID: id, Labels: s.own, Value: p.Value, Bound: s.Bound, At: time.UnixMilli(p.At)}) {
				return
			}
		}
		if !native || len(s.Histograms) == 0 {
			return
		}
		count, sum, bucket, ok := dialect.Parts(s.Name)
		for i := 0; ok && i < len(s.Histograms); i++ {
			h, part := &s.Histograms[i], id
			give := func(f *dialect.Family, value, bound float64) {
				part++
				ok = ok && yield(f, text.Sample{ID: part, Labels: s.own, Value: value, Bound: bound, At: time.UnixMilli(h.At)})
			}
			give(count, h.Count, 0)
			give(sum, h.Sum, 0)
			for j := 0; j < len(nativeBounds) && bucket.Unit() > 0; j++ {
				give(bucket, h.Below(nativeBounds[j]/bucket.Unit()), nativeBounds[j]/bucket.Unit())
			}
		}
	}
}
