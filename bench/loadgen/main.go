// Command loadgen measures the CPU that loadgen, wrk, h2load, ghz and vegeta spend
// on a request to nginx or grpc-go on loopback, each pinned to one core with the
// server on another. It needs Linux, nginx, wrk, h2load and taskset, and builds the rest.
//
//	cd bench && go run ./loadgen
//
// With -stalls it measures loadgen against a server that freezes, and one that
// never answers.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

const (
	vegetaModule = "github.com/tsenart/vegeta/v12@v12.13.0"
	ghzModule    = "github.com/bojand/ghz/cmd/ghz@v0.93.0"
)

var (
	rounds   = flag.Int("rounds", 3, "runs of each generator, taken in turn; the median is shown")
	duration = flag.Duration("duration", 2*time.Second, "length of a run, in whole seconds")
	rate     = flag.Int("rate", 20000, "requests a second in the open loop")
	only     = flag.String("only", "", "run the comparisons whose names hold this text")
	asServer = flag.Bool("serve-grpc", false, "be the gRPC server; the benchmark uses this itself")
	stalls   = flag.Bool("stalls", false, "measure P99 and memory against stalled servers instead")
	tools    = flag.String("tools", "", "directory for the built programs; those already in it are used")
)

// counter is a server that counts the requests it takes.
type counter interface {
	requests() (int, error)
}

// generator is one command line, and what its runs measured.
type generator struct {
	name    string
	command []string

	micros, rates    []float64
	lateP50, lateP99 []float64
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *asServer {
		return serveGRPC()
	}
	dir, err := os.MkdirTemp("", "loadgen-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if *tools == "" {
		*tools = dir
	}
	if err := build(*tools); err != nil {
		return err
	}
	if *stalls {
		return measureStalls()
	}
	web, err := startNginx(dir)
	if err != nil {
		return err
	}
	defer web.stop()
	rpc, err := startGRPC()
	if err != nil {
		return err
	}
	defer rpc.stop()
	all, err := comparisons(dir, web, rpc)
	if err != nil {
		return err
	}
	for _, c := range all {
		if strings.Contains(c.name, *only) {
			if err := c.run(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c comparison) run() error {
	for range *rounds {
		for _, g := range c.generators {
			if err := g.measure(c.server); err != nil {
				return fmt.Errorf("%s: %s: %w", c.name, g.name, err)
			}
		}
	}
	return c.print()
}

func build(dir string) error {
	const loadgen = "github.com/resiltop/resiltop/cmd/loadgen"
	for name, args := range map[string][]string{
		"loadgen":          {"build", "-C", "..", "-o", filepath.Join(dir, "loadgen"), loadgen},
		"loadgen-portable": {"build", "-C", "..", "-tags", "portable", "-o", filepath.Join(dir, "loadgen-portable"), loadgen},
		"vegeta":           {"install", vegetaModule},
		"ghz":              {"install", ghzModule},
	} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			continue
		}
		cmd := exec.Command("go", args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "GOBIN="+dir), os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("building %s: %w", name, err)
		}
	}
	return nil
}

// measure divides the whole process's CPU time by the requests that the server counted.
func (g *generator) measure(server counter) error {
	before, err := server.requests()
	if err != nil {
		return err
	}
	cmd := exec.Command("taskset", append([]string{"-c", "0"}, g.command...)...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return err
	}
	after, err := server.requests()
	if err != nil {
		return err
	}
	requests := float64(after - before)
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	g.micros = append(g.micros, float64(cpu.Microseconds())/requests)
	g.rates = append(g.rates, requests/duration.Seconds())

	var report struct {
		Scheduled float64
		Lateness  struct{ P50, P99 *float64 } `json:"lateness_seconds"`
	}
	if json.Unmarshal(output, &report) != nil {
		return nil // a peer
	}
	if report.Scheduled != requests {
		return fmt.Errorf("it reports %.0f requests, and the server counted %.0f", report.Scheduled, requests)
	}
	if late := report.Lateness; late.P50 != nil {
		g.lateP50, g.lateP99 = append(g.lateP50, *late.P50*1e6), append(g.lateP99, *late.P99*1e6)
	}
	return nil
}

func (c comparison) print() error {
	all := c.generators
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\n%-40s\trequests/s\tCPU µs/request\trange\tratio\tlate P50 µs\tlate P99 µs\n", c.name)
	for _, g := range all {
		fmt.Fprintf(w, "%s\t%.0f\t%.2f\t%.2f-%.2f\t%.2f", g.name, median(g.rates), median(g.micros),
			slices.Min(g.micros), slices.Max(g.micros), median(g.micros)/median(all[0].micros))
		if g.lateP50 == nil {
			fmt.Fprintln(w, "\t-\t-")
		} else {
			fmt.Fprintf(w, "\t%.0f\t%.0f\n", median(g.lateP50), median(g.lateP99))
		}
	}
	return w.Flush()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
