package measure

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

func TestUnknownNeverPassesForZero(t *testing.T) {
	var unknown Value
	for what, v := range map[string]Value{
		"NaN": Known(math.NaN()), "infinity": Known(math.Inf(1)), "1/0": Known(1).Over(Known(0)),
		"unknown/1": unknown.Over(Known(1)), "unknown+unknown": unknown.Plus(unknown), "1-unknown": Known(1).Minus(unknown),
		"the rate of an empty stretch": new(Counts).Rate(Known(0)), "the calls of an empty stretch": new(Counts).Ended(),
		"an empty mean": Histogram{Count: Known(0), Sum: Known(0)}.Mean(), "a P99 without buckets": Histogram{Count: Known(9)}.Quantile(0.99),
	} {
		valuetest.Unknown(t, what, v)
	}
	values := []Value{{}, Known(0), Known(1.5)}
	encoded, _ := json.Marshal(values)
	var decoded []Value
	if err := json.Unmarshal(encoded, &decoded); err != nil || string(encoded) != "[null,0,1.5]" || !slices.Equal(decoded, values) {
		t.Errorf("%s read back as %v, %v", encoded, decoded, err)
	}
}

func TestThenAddsEveryCount(t *testing.T) {
	c := Counts{Seconds: 2}
	for _, v := range c.Plain() {
		*v = Known(3)
	}
	sum := c.Then(c)
	for field, value := range reflect.ValueOf(sum).Fields() {
		if v, ok := reflect.TypeAssert[Value](value); ok {
			valuetest.Equal(t, field.Name, v, 6)
		}
	}
	valuetest.Equal(t, "the rate of two outcomes", sum.Rate(sum.Ended(Failure, Timeout)), 3)
	valuetest.Equal(t, "all outcomes", sum.Ended(), 6*float64(NumOutcomes))
}

func histogramOf(durations []float64, ratio float64) Histogram {
	h := Histogram{Count: Known(float64(len(durations))), Sum: Known(0)}
	for i := 0.0; math.Pow(2, i*ratio) < 1<<16; i++ {
		h.Bounds = append(h.Bounds, math.Pow(2, i*ratio)/1000)
	}
	h.Bounds = append(h.Bounds, math.Inf(1))
	h.Buckets = make([]float64, len(h.Bounds))
	for _, d := range durations {
		i, _ := slices.BinarySearch(h.Bounds, d)
		h.Buckets[i]++
		h.Sum = h.Sum.Plus(Known(d))
	}
	return h
}

func TestMergedBucketsGiveThePercentileOfAllCalls(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(n int, median float64) (durations []float64) {
		for range n {
			durations = append(durations, median*math.Exp(random.NormFloat64()/2))
		}
		return durations
	}
	quick, slow := draw(9000, 0.01), draw(1000, 2)
	all := slices.Sorted(slices.Values(slices.Concat(quick, slow)))
	for _, slowRatio := range []float64{0.25, 0.5} {
		merged := histogramOf(quick, 0.25).Plus(histogramOf(slow, slowRatio))
		valuetest.Near(t, "P99", merged.Quantile(0.99), all[9900], 0.08)
		valuetest.Near(t, "P50", merged.Quantile(0.5), all[5000], 0.08)
	}
	withoutBuckets := histogramOf(quick, 0.25).Plus(Histogram{Count: Known(1000), Sum: Known(2000)})
	valuetest.Unknown(t, "the P99 when one instance has no buckets", withoutBuckets.Quantile(0.99))
	valuetest.Near(t, "their mean", withoutBuckets.Mean(), 0.21, 0.01)
}
