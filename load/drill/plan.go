// Package drill puts a fault on one dependency after another under steady
// load, and says what users saw.
//
// [Runner] does the I/O, and gathers plain figures: each request's outcome, and
// each guard's counts. The verdict (harm.go, recovery.go, judge.go), the
// advice (advice.go) and when to end a fault (timing.go) are pure functions of
// those figures, and of the baseline that was measured while all was well.
package drill

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose"
)

// Fault is what a drill does to a dependency.
type Fault string

// The faults, in the order in which they run.
const (
	Failing Fault = "failing" // every call fails at once
	Slow    Fault = "slow"    // every call is answered just inside its timeout
	Hung    Fault = "hung"    // no call is answered
)

var allFaults = []Fault{Failing, Slow, Hung}

// ParseFault reads a fault's name.
func ParseFault(name string) (Fault, error) {
	if fault := Fault(strings.ToLower(strings.TrimSpace(name))); slices.Contains(allFaults, fault) {
		return fault, nil
	}
	return "", fmt.Errorf("%q is not a fault; use failing, slow or hung", name)
}

// ParseHarm reads a limit such as "50%".
func ParseHarm(text string) (float64, error) {
	digits, signed := strings.CutSuffix(strings.ReplaceAll(text, " ", ""), "%")
	if n, err := strconv.ParseFloat(digits, 64); err == nil && signed && n > 0 && n <= 100 {
		return n / 100, nil
	}
	return 0, fmt.Errorf("the harm limit is %q; use a percentage over 0, such as 50%%", text)
}

// DefaultStep is how long a fault lasts.
const DefaultStep = 20 * time.Second

// Plan says which drills to run, and what they must show. The zero Plan runs them all.
// A dependency is written NAME or CALLER/NAME.
type Plan struct {
	Step time.Duration
	// Recovery is the time allowed after a fault. Zero leaves it to the step and the breakers.
	Recovery time.Duration
	// MaxHarm ends a fault once more than this share of all requests fail or are
	// late. Zero ends only a total outage, once it has nothing more to show.
	MaxHarm float64

	Dependencies, Skip []string
	Faults             []Fault
	Expect             []Expectation
	Commands           []Command
}

// Expectation asks more of the drills of one dependency, or without one of all.
type Expectation struct {
	Dependency string
	// Optional means that no request may suffer.
	Optional bool
	// Survives names requests that may not suffer.
	Survives []string
	Recovery time.Duration
}

// Command is a fault that lines of shell inject and heal.
type Command struct {
	Dependency   string
	Fault        Fault
	Inject, Heal string
	// Confirm, if given, is a line that succeeds only while the fault is on.
	Confirm string
	// NeededBy names the requests that need the dependency, in place of a failing drill.
	NeededBy []string
	// Dir is where the lines run.
	Dir string
}

// Check reports what is wrong with a plan, as far as that can be told before any load.
func (p *Plan) Check() error {
	switch {
	case p.step() < time.Second || p.step() > time.Hour:
		return fmt.Errorf("the step is %s; use 1s to 1h", p.Step)
	case p.Recovery < 0 || p.Recovery > time.Hour:
		return fmt.Errorf("the time to recover is %s; use up to 1h", p.Recovery)
	}
	return nil
}

func (p *Plan) step() time.Duration { return cmp.Or(p.Step, DefaultStep) }

// Interval is how often the sources should be read: short steps need more than one read a second.
func (p *Plan) Interval() time.Duration { return min(time.Second, p.step()/4) }

// hold is how long something must last to be believed.
func (p *Plan) hold() time.Duration { return min(max(p.step()/4, time.Second), 5*time.Second) }

// usualRecovery is the time allowed to recover, before any breaker adds its own.
func (p *Plan) usualRecovery() time.Duration { return max(p.step()*3/2, 10*time.Second) }

// runs includes Failing always: it shows which requests need a dependency.
func (p *Plan) runs(fault Fault) bool {
	return fault == Failing || len(p.Faults) == 0 || slices.Contains(p.Faults, fault)
}

func (p *Plan) chooses(edge diagnose.Edge) bool {
	named := func(name string) bool { return refersTo(name, edge) }
	return (len(p.Dependencies) == 0 || slices.ContainsFunc(p.Dependencies, named)) && !slices.ContainsFunc(p.Skip, named)
}

// ChosenCommands are those that the plan will run.
func (p *Plan) ChosenCommands() []Command {
	return slices.DeleteFunc(slices.Clone(p.Commands), func(c Command) bool { return !p.runs(c.Fault) || !p.chooses(c.edge()) })
}

func (c *Command) edge() diagnose.Edge {
	if caller, name, found := strings.Cut(c.Dependency, "/"); found {
		return diagnose.Edge{Caller: caller, Dependency: name}
	}
	return diagnose.Edge{Dependency: c.Dependency}
}

// refersTo reports whether a user's name stands for an edge. One without a caller is every caller's.
func refersTo(name string, edge diagnose.Edge) bool {
	return name == edge.Dependency || name == edge.Path() || edge.Caller == "" && strings.HasSuffix(name, "/"+edge.Dependency)
}

func title(edge diagnose.Edge) string {
	if edge.Caller == "" {
		return edge.Dependency
	}
	return edge.String()
}
