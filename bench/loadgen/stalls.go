package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

func measureStalls() error {
	fmt.Print("frozen for 1 s in 5 s, 1,000/s, HTTP/2, 1 connection of 16: ")
	if err := against(freezing(), "--http2", "--rate", "1000", "--duration", "5s", "--connections", "1", "--streams", "16"); err != nil {
		return err
	}
	fmt.Print("never answers, 3,000/s for 15s, HTTP/2: ")
	if err := against(func(r *http.Request) { <-r.Context().Done() }, "--http2", "--rate", "3000", "--duration", "15s"); err != nil {
		return err
	}
	for _, connections := range []string{"16", "1000"} {
		fmt.Printf("frozen for 1 s in 5 s, 1,000/s, %s connections: ", connections)
		if err := against(freezing(), "--rate", "1000", "--duration", "5s", "--connections", connections); err != nil {
			return err
		}
	}
	for _, duration := range []string{"5s", "50s"} {
		fmt.Printf("never answers, 3,000/s for %s: ", duration)
		if err := against(func(r *http.Request) { <-r.Context().Done() }, "--rate", "3000", "--duration", duration); err != nil {
			return err
		}
	}
	return nil
}

// freezing holds every request in the third second after the first.
func freezing() func(*http.Request) {
	began := sync.OnceValue(time.Now)
	return func(*http.Request) {
		if since := time.Since(began()); since > 2*time.Second {
			time.Sleep(3*time.Second - since)
		}
	}
}

// peakMemory watches a process until it exits. Its rusage would not do: that
// begins at the peak of its parent, which is the server.
func peakMemory(pid int) (kiB int) {
	for ; ; time.Sleep(20 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, peak, running := bytes.Cut(status, []byte("VmHWM:"))
		if !running {
			return kiB
		}
		_, _ = fmt.Sscan(string(peak), &kiB)
	}
}

func against(stall func(*http.Request), args ...string) error {
	var counted atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		counted.Add(1)
		stall(r)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	cmd := exec.Command(filepath.Join(*tools, "loadgen"), append([]string{"run", "--json", "--quiet", server.URL}, args...)...)
	var output bytes.Buffer
	cmd.Stdout = &output
	if err := cmd.Start(); err != nil {
		return err
	}
	peakKiB := peakMemory(cmd.Process.Pid)
	_ = cmd.Wait() // a run without an answer exits 1
	server.Close()
	var report struct {
		Scheduled      int
		NotSent        int `json:"not_sent"`
		Status, Errors map[string]int
		Latency        struct{ P99 float64 } `json:"latency_seconds"`
	}
	if err := json.Unmarshal(output.Bytes(), &report); err != nil {
		return fmt.Errorf("reading loadgen's report: %w", err)
	}
	fmt.Printf("P99 %.3f s, peak memory %.0f MB\n  scheduled %d, not sent %d, status %v, errors %v; the server counted %d\n",
		report.Latency.P99, float64(peakKiB)*1024/1e6, report.Scheduled, report.NotSent, report.Status, report.Errors, counted.Load())
	return nil
}
