package promapi

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	jsoniter "github.com/json-iterator/go"

	"github.com/resiltop/resiltop/scrape/internal/text"
)

// Series is one series of an answer.
type Series struct {
	Name string
	// Labels leave out the name and a bucket's bound, which is NaN without one.
	Labels text.Labels
	Bound  float64
	Points []Point
	// Histograms are its native ones.
	Histograms []Histogram
}

// Times gives the times of its samples.
func (s *Series) Times() (times []time.Time) {
	for _, p := range s.Points {
		times = append(times, time.UnixMilli(p.At))
	}
	for _, h := range s.Histograms {
		times = append(times, time.UnixMilli(h.At))
	}
	return times
}

// Point is a value at a time, in Unix milliseconds.
type Point struct {
	At    int64
	Value float64
}

// Histogram is a native histogram at a time.
type Histogram struct {
	At         int64
	Count, Sum float64
	Buckets    []Bucket
}

// Bucket counts the observations between two bounds.
type Bucket struct{ Lower, Upper, Count float64 }

// Below estimates the observations up to a bound.
func (h *Histogram) Below(bound float64) (n float64) {
	for _, b := range h.Buckets {
		switch {
		case b.Upper <= bound*(1+1e-9):
			n += b.Count
		case b.Lower < bound && !math.IsInf(b.Upper, 1):
			lower := max(b.Lower, 0)
			n += b.Count * max(bound-lower, 0) / (b.Upper - lower)
		}
	}
	return n
}

type decoder struct {
	it *jsoniter.Iterator
	Answer
	status, problem string

	pairs  [][2]string
	labels []byte
	last   text.Labels
}

func (d *decoder) fields(each func(key string)) {
	d.it.ReadMapCB(func(it *jsoniter.Iterator, key string) bool {
		each(key)
		return it.Error == nil
	})
}

func (d *decoder) items(each func(i int)) {
	i := 0
	d.it.ReadArrayCB(func(it *jsoniter.Iterator) bool {
		each(i)
		i++
		return it.Error == nil
	})
}

func (d *decoder) read() {
	d.fields(func(key string) {
		switch key {
		case "status":
			d.status = d.it.ReadString()
		case "error":
			d.problem = d.it.ReadString()
		case "data":
			d.data()
		case "warnings":
			d.items(func(int) {
				// Prometheus 2 puts its remarks on a query's style here too.
				if warning := d.it.ReadString(); !strings.HasPrefix(warning, "PromQL info") {
					d.Warnings = append(d.Warnings, warning)
				}
			})
		case "isPartial": // VictoriaMetrics' warning
			if d.it.ReadBool() {
				d.Warnings = append(d.Warnings, "some of its storage nodes did not answer")
			}
		default:
			d.it.Skip()
		}
	})
}

func (d *decoder) data() {
	if d.it.WhatIsNext() == jsoniter.ArrayValue {
		d.items(func(int) { d.Names = append(d.Names, d.it.ReadString()) })
		return
	}
	d.fields(func(key string) {
		if key != "result" {
			d.it.Skip()
			return
		}
		d.items(func(int) { d.Series = append(d.Series, d.series()) })
	})
}

func (d *decoder) series() Series {
	s := Series{Bound: math.NaN()}
	d.fields(func(key string) {
		switch key {
		case "metric":
			d.metric(&s)
		case "value":
			s.Points = append(s.Points, d.point())
		case "values":
			d.items(func(int) { s.Points = append(s.Points, d.point()) })
		case "histogram":
			s.Histograms = append(s.Histograms, d.histogram())
		case "histograms":
			d.items(func(int) { s.Histograms = append(s.Histograms, d.histogram()) })
		default:
			d.it.Skip()
		}
	})
	return s
}

func (d *decoder) metric(s *Series) {
	d.pairs, d.labels = d.pairs[:0], d.labels[:0]
	d.fields(func(name string) {
		switch value := d.it.ReadString(); name {
		case "__name__":
			s.Name = value
		case "le":
			if bound, err := strconv.ParseFloat(value, 64); err == nil {
				s.Bound = bound
			}
		default:
			d.pairs = append(d.pairs, [2]string{name, value})
		}
	})
	// The text identifies the series, and not every server keeps one order.
	slices.SortFunc(d.pairs, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
	for _, pair := range d.pairs {
		d.labels = text.AppendLabel(d.labels, pair[0], pair[1])
	}
	if string(d.last) != string(d.labels) {
		d.last = text.Labels(d.labels)
	}
	s.Labels = d.last
}

func (d *decoder) time() int64 { return int64(math.Round(d.it.ReadFloat64() * 1000)) }

func (d *decoder) number() float64 {
	n, err := strconv.ParseFloat(d.it.ReadString(), 64)
	if err != nil {
		return math.NaN()
	}
	return n
}

func (d *decoder) point() (p Point) {
	d.items(func(i int) {
		if i == 0 {
			p.At = d.time()
		} else {
			p.Value = d.number()
		}
	})
	return p
}

func (d *decoder) histogram() (h Histogram) {
	d.items(func(i int) {
		if i == 0 {
			h.At = d.time()
			return
		}
		d.fields(func(key string) {
			switch key {
			case "count":
				h.Count = d.number()
			case "sum":
				h.Sum = d.number()
			case "buckets":
				d.items(func(int) { h.Buckets = append(h.Buckets, d.bucket()) })
			default:
				d.it.Skip()
			}
		})
	})
	return h
}

// bucket reads [which bounds it includes, lower, upper, count].
func (d *decoder) bucket() Bucket {
	var numbers [4]float64
	d.items(func(i int) {
		if i == 0 || i >= len(numbers) {
			d.it.Skip()
		} else {
			numbers[i] = d.number()
		}
	})
	return Bucket{numbers[1], numbers[2], numbers[3]}
}
