//go:build linux

package scale

import (
	"flag"
	"testing"
	"time"
)

var baseline = flag.String("baseline", "", "another build of resiltop, to compare this tree's with")

// BenchmarkAgainstBaseline has two dashboards read the same 100 pages at the
// same time, so that a busy machine slows both. One iteration is one refresh.
func BenchmarkAgainstBaseline(b *testing.B) {
	if *baseline == "" {
		b.Skip("skipped: no -baseline to compare with")
	}
	command := buildCommand(b)
	args := append([]string{"--interval=" + interval.String()}, startFleet(b, 100)...)
	ours, theirs := openDashboard(b, command, "dependency-", args...), openDashboard(b, *baseline, "dependency-", args...)
	time.Sleep(3 * interval)

	oursBefore, theirsBefore := ours.cpuSeconds(b), theirs.cpuSeconds(b)
	for b.Loop() {
		time.Sleep(interval)
	}
	ourCPU, theirCPU := ours.cpuSeconds(b)-oursBefore, theirs.cpuSeconds(b)-theirsBefore
	b.ReportMetric(ourCPU/b.Elapsed().Seconds(), "cores")
	b.ReportMetric(ourCPU/theirCPU, "cores/baseline")
	b.ReportMetric(ours.peakMB(b), "peak-RSS-MB")
	b.ReportMetric(ours.peakMB(b)/theirs.peakMB(b), "RSS/baseline")
}
