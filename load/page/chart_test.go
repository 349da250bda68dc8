package page

import (
	"slices"
	"testing"
	"time"
)

func TestLongRunKeepsItsSpikeOnTheChart(t *testing.T) {
	s := &Series{}
	for i := range 86_400 {
		s.Points = append(s.Points, Point{time.Duration(i) * time.Second, 1})
	}
	s.Points[50_001].Value = 9
	s.thin(24 * time.Hour)
	if len(s.Points) > plotWidth || !slices.Contains(s.Points, Point{50_001 * time.Second, 9}) {
		t.Errorf("%d points", len(s.Points))
	}
}
