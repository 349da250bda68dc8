package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/teststall"
)

// window is long enough that a short pause at its edge stays within the tolerance.
const window = 20 * time.Second

// patience keeps the whole run within three minutes.
const patience = 150 * time.Second

// A report is the part of `resiltop snapshot --json` that is checked here.
type report struct {
	At      time.Time
	Sources []struct {
		Source, Problem string
		Up              bool
	}
	Dependencies []dependencyRow
	Services     []serviceRow
}

type dependencyRow struct {
	Caller, Dependency, Target string
	shown
}

type serviceRow struct {
	Name      string
	Instances int
	shown
}

// shown is a row's figures. One that resiltop does not know is nil.
type shown struct {
	Rate        *float64 `json:"rate"`
	ErrorShare  *float64 `json:"error_share"`
	MeanSeconds *float64 `json:"mean_seconds"`
}

// resiltop is the command, built from this tree.
type resiltop struct {
	path   string
	stalls *teststall.Stalls
	// giveUp is when no more snapshots are taken again.
	giveUp time.Time
}

func build(t *testing.T) resiltop {
	path := filepath.Join(t.TempDir(), "resiltop")
	cmd := exec.Command("go", "build", "-o", path, "./cmd/resiltop")
	cmd.Dir = ".."
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building resiltop: %v\n%s", err, output)
	}
	return resiltop{path, teststall.Watch(t), time.Now().Add(patience)}
}

// expect checks a snapshot. A stall of the machine sets the test's timers apart
// from the instrumentation's, so only then is a wrong snapshot taken again.
func (r resiltop) expect(t *testing.T, e expectation, args ...string) {
	t.Helper()
	for {
		began := time.Now()
		found := new(findings)
		if shown, err := r.snapshot(t.Context(), args...); err != nil {
			found.note(false, "%v", err)
		} else {
			found = e.check(shown)
		}
		stalled := r.stalls.Since(began.Add(-window - e.lag))
		if len(found.wrong) > 0 && stalled && time.Now().Before(r.giveUp) {
			t.Logf("trying again after a stall: %q", found.wrong)
			time.Sleep(time.Until(began.Add(window / 4)))
			continue
		}
		for _, line := range found.right {
			t.Log(line)
		}
		for _, line := range found.wrong {
			t.Error(line)
		}
		if t.Failed() && stalled {
			t.Log("the machine was too busy to tell: it never ran for a whole window without a stall")
		}
		return
	}
}

func (r resiltop) snapshot(ctx context.Context, args ...string) (shown report, err error) {
	var problems bytes.Buffer
	cmd := exec.CommandContext(ctx, r.path, append([]string{"snapshot", "--json", "--timeout=30s", "--window=" + window.String()}, args...)...)
	cmd.Stderr = &problems
	output, err := cmd.Output()
	if err != nil {
		return shown, fmt.Errorf("%v: %w\n%s%s", cmd, err, &problems, output)
	}
	err = json.Unmarshal(output, &shown)
	return shown, err
}
