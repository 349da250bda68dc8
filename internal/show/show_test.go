package show

import (
	"testing"
	"time"
)

func TestRoundingNeverMisleads(t *testing.T) {
	for _, c := range [][2]string{
		{Seconds(0.141), "141 ms"}, {Seconds(0.00085), "0.85 ms"}, {Seconds(0.9999), "1 s"}, {Seconds(30), "30 s"},
		{Percent(0), "0%"}, {Percent(1e-6), "<0.01%"}, {Percent(0.9996), ">99.9%"}, {Percent(1), "100%"},
		{Rate(999.7), "1,000/s"}, {Rate(0.4), "0.4/s"}, {Number(-123456), "-123,456"}, {Number(100), "100"},
		{Rate(1.0 / 300), "<0.01/s"}, {Seconds(2e-6), "<0.01 ms"}, {Rate(0), "0/s"},
		{Age(119 * time.Second), "119 s"}, {Age(125 * time.Minute), "2 h 5 min"},
		{Count(1, "caller"), "1 caller"}, {Count(0, "caller"), "0 callers"},
		{Text("a\x1b[2J\u009b\u202e支付\xff"), "a\ufffd[2J\ufffd\ufffd支付\ufffd"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
