package teststall

import (
	"slices"
	"testing"
)

func TestATryKeepsItsFailuresAndCleansUpAsItEnds(t *testing.T) {
	var order []string
	one := &try{TB: t}
	one.run(func(t testing.TB) {
		t.Cleanup(func() { order = append(order, "first") })
		t.Cleanup(func() { order = append(order, "second") })
		t.Errorf("%d wrong", 1)
		t.Fatal("fatal")
		order = append(order, "after Fatal")
	})
	if !slices.Equal(one.failures, []string{"1 wrong\n", "fatal\n"}) || !slices.Equal(order, []string{"second", "first"}) {
		t.Errorf("the failures are %q, and it ran %q", one.failures, order)
	}
}
