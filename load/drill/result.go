package drill

import (
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/doctor"
)

// Verdict is what a fault did.
type Verdict string

// The verdicts. The first two pass.
const (
	Contained Verdict = "contained" // every request kept to its thresholds
	Isolated  Verdict = "isolated"  // only the requests that need the dependency suffered
	Spread    Verdict = "spread"    // others suffered too
	Stuck     Verdict = "stuck"     // the system did not recover in the time allowed
	Untested  Verdict = "untested"  // the drill could not tell
)

// Result is what --json prints.
type Result struct {
	Drills []Drill `json:"drills"`
	Passed bool    `json:"passed"`

	Start       time.Time `json:"start"`
	Requests    []string  `json:"requests"`
	Rate        float64   `json:"rate"`
	StepSeconds float64   `json:"step_seconds"`
	// Pools and Findings are from before the first fault.
	Pools    []Pool           `json:"pools"`
	Findings []doctor.Finding `json:"findings"`
	Notes    []string         `json:"notes,omitempty"`
}

// Pool is one guard's healthy traffic, and the sizes of one instance's pool.
type Pool struct {
	diagnose.Edge
	Instances  int          `json:"instances"`
	Rate       scrape.Value `json:"rate"`
	P99Seconds scrape.Value `json:"p99_seconds"`
	Size       scrape.Value `json:"size"`
	Minimum    scrape.Value `json:"minimum"`
	Suggested  scrape.Value `json:"suggested"`
}

// Drill is one fault on one dependency.
type Drill struct {
	diagnose.Edge
	Fault   Fault   `json:"fault"`
	Verdict Verdict `json:"verdict"`
	// Affected names the requests that suffered, and Requests says how much.
	Affected []string `json:"affected"`
	// RecoverySeconds runs from the fault's end to the last trouble.
	RecoverySeconds scrape.Value `json:"recovery_seconds"`
	// Reason says why it is untested or stuck, or why the fault ended early.
	Reason string `json:"reason,omitempty"`
	// Unmet lists the expectations that it did not meet.
	Unmet []string `json:"unmet,omitempty"`

	// Injected has the fault's settings. A command's text is not kept: it may hold a secret.
	Injected string  `json:"injected,omitempty"`
	Seconds  float64 `json:"fault_seconds"`
	Requests []Harm  `json:"requests,omitempty"`
	// Unseen names the requests of which too few were sent to judge.
	Unseen []string `json:"unseen,omitempty"`

	// Calls reached the guard. BreakerSeconds runs from the fault's start until its breaker opened.
	Calls          scrape.Value `json:"calls"`
	HasBreaker     bool         `json:"has_breaker"`
	BreakerSeconds scrape.Value `json:"breaker_seconds"`
	FallbackShare  scrape.Value `json:"fallback_share"`
	// FullShare is that of the calls that found its pool full.
	FullShare scrape.Value `json:"pool_full_share"`
	// Amplification is the attempts for each call that users cause, with the retries of every layer.
	Amplification scrape.Value `json:"amplification"`

	// AlsoOpened lists the guards further up whose breakers opened.
	AlsoOpened []diagnose.Edge `json:"also_opened,omitempty"`
	// Hidden lists the other guards whose fallbacks the fault set off.
	Hidden []Hidden `json:"hidden,omitempty"`

	// Carrier says what carried the fault.
	Carrier string   `json:"carrier,omitempty"`
	Advice  []Advice `json:"advice,omitempty"`

	timeline *timeline
}

// Hidden is harm that a fallback kept from users.
type Hidden struct {
	diagnose.Edge
	FallbackShare float64 `json:"fallback_share"`
}

// Passed reports whether the verdict is good, and every expectation was met.
func (d *Drill) Passed() bool {
	return (d.Verdict == Contained || d.Verdict == Isolated) && len(d.Unmet) == 0
}

// victims suffered without needing the dependency.
func (d *Drill) victims() (names []string) {
	for _, h := range d.Requests {
		if h.Spread {
			names = append(names, h.Name)
		}
	}
	return names
}

func (r *Result) put(i int, d Drill) {
	r.Drills[i] = d
	r.Passed = !slices.ContainsFunc(r.Drills, func(d Drill) bool { return !d.Passed() })
}

func (e *Expectation) unmetBy(d *Drill) (unmet []string) {
	if e.Dependency != "" && !refersTo(e.Dependency, d.Edge) {
		return nil
	}
	if e.Optional && len(d.Affected) > 0 {
		unmet = append(unmet, fmt.Sprintf("%s should be optional, and %s suffered", d.Dependency, list(d.Affected)))
	}
	if e.Optional && len(d.Affected) == 0 && len(d.Unseen) > 0 {
		unmet = append(unmet, fmt.Sprintf("%s should be optional, and %s came too rarely to tell", d.Dependency, list(d.Unseen)))
	}
	for _, name := range e.Survives {
		if slices.Contains(d.Affected, name) {
			unmet = append(unmet, name+" should survive, and suffered")
		} else if slices.Contains(d.Unseen, name) {
			unmet = append(unmet, name+" should survive, and was sent too rarely to tell")
		}
	}
	if took, known := d.RecoverySeconds.Get(); known && e.Recovery > 0 && took >= e.Recovery.Seconds() {
		unmet = append(unmet, fmt.Sprintf("recovery should take under %s, and took %s", seconds(e.Recovery), show.Seconds(took)))
	}
	return unmet
}
