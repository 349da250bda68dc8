//go:build linux

package scale

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"
)

var (
	pods   = flag.Int("pods", 1000, "Istio pods that Prometheus scrapes, ten to a service")
	warmUp = flag.Duration("warmup", 2*time.Minute, "how long Prometheus scrapes the pods first; resiltop reads 2m of history")
)

// BenchmarkIstio runs the dashboard, with its defaults, on a mesh in a real
// Prometheus. One iteration is one scrape of every pod, of 15 s.
func BenchmarkIstio(b *testing.B) {
	command := buildCommand(b)
	sidecars := httptest.NewServer(mesh{*pods / podsPerService, time.Now()})
	b.Cleanup(sidecars.Close)
	var groups []string
	for pod := range *pods {
		const group = "{targets: [%[1]q], labels: {__metrics_path__: /%[2]d, instance: '10.4.%[3]d.%[4]d:15020', namespace: shop, app: %[5]s, pod: %[5]s-v1-7c9d8b6f54-%05[2]d}}"
		groups = append(groups, fmt.Sprintf(group, sidecars.Listener.Addr(), pod, pod/250, pod%250, meshService(pod/podsPerService)))
	}
	address := startPrometheus(b, groups)
	time.Sleep(*warmUp)

	serverCPU := func() float64 { return prometheusMetric(b, address, "process_cpu_seconds_total") }
	serverAtStart := serverCPU()
	d := openDashboard(b, command, "service-0", "--prometheus", address)
	before, serverBefore := d.cpuSeconds(b), serverCPU()
	for b.Loop() {
		time.Sleep(scrapeInterval)
	}
	b.ReportMetric(d.firstScreen.Seconds(), "first-screen-s")
	// Unlike the wait, the work of both programs is the same on a busy machine.
	b.ReportMetric(before+serverBefore-serverAtStart, "first-screen-cpu-s")
	b.ReportMetric((d.cpuSeconds(b)-before)/b.Elapsed().Seconds(), "cores")
	b.ReportMetric(d.peakMB(b), "peak-RSS-MB")
	b.ReportMetric((serverCPU()-serverBefore)/b.Elapsed().Seconds(), "prometheus-cores")
	b.ReportMetric(prometheusMetric(b, address, "prometheus_tsdb_head_series"), "series")
	checkMesh(b, command, address)
}

// checkMesh makes sure that the cost was that of reading the whole mesh, and reading it right.
func checkMesh(b *testing.B, command, address string) {
	var report struct {
		Dependencies []struct {
			Caller, Dependency string
			Rate               float64
		}
	}
	output, err := exec.Command(command, "snapshot", "--json", "--history=45s", "--prometheus", address).Output()
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	if want := *pods / podsPerService * len(hops); err != nil || len(report.Dependencies) != want {
		b.Fatalf("%d rows, want %d (%v)", len(report.Dependencies), want, err)
	}
	for _, row := range report.Dependencies {
		if want := float64(podsPerService * callsPerSecond); math.Abs(row.Rate/want-1) > 0.05 {
			b.Fatalf("%+v, want a rate of %v", row, want)
		}
	}
}

// prometheusMetric reads one of Prometheus' own metrics.
func prometheusMetric(b *testing.B, address, name string) float64 {
	answer, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		b.Fatal(err)
	}
	defer answer.Body.Close()
	page, err := io.ReadAll(answer.Body)
	if err != nil {
		b.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return number(b, value)
}
