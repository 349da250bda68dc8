package scenario

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/load/drill"
)

// drillSection is a scenario's drill, as it is written.
type drillSection struct {
	Step         scalar             `yaml:"step"`
	Recovery     scalar             `yaml:"recovery"`
	MaxHarm      scalar             `yaml:"max_harm"`
	Dependencies []scalar           `yaml:"dependencies"`
	Skip         []scalar           `yaml:"skip"`
	Faults       []scalar           `yaml:"faults"`
	Expect       []drillExpectation `yaml:"expect"`
	Commands     []drillCommands    `yaml:"commands"`
}

type drillExpectation struct {
	Dependency scalar   `yaml:"dependency"`
	Optional   scalar   `yaml:"optional"`
	Survives   []scalar `yaml:"survives"`
	Recovery   scalar   `yaml:"recovery"`
}

type drillCommands struct {
	Dependency scalar     `yaml:"dependency"`
	NeededBy   *[]scalar  `yaml:"needed_by"`
	Failing    drillLines `yaml:"failing"`
	Slow       drillLines `yaml:"slow"`
	Hung       drillLines `yaml:"hung"`
}

type drillLines struct {
	Inject  scalar `yaml:"inject"`
	Heal    scalar `yaml:"heal"`
	Confirm scalar `yaml:"confirm"`
}

func (r *reader) drill(in *drillSection) drill.Plan {
	plan := drill.Plan{
		Step: r.duration("step", in.Step), Recovery: r.duration("recovery", in.Recovery),
		Dependencies: r.names(in.Dependencies), Skip: r.names(in.Skip),
	}
	r.check(in.Step, (&drill.Plan{Step: plan.Step}).Check())
	r.check(in.Recovery, plan.Check())
	if in.MaxHarm.given() {
		var err error
		plan.MaxHarm, err = drill.ParseHarm(in.MaxHarm.text)
		r.check(in.MaxHarm, err)
	}
	for _, name := range in.Faults {
		fault, err := drill.ParseFault(name.text)
		r.check(name, err)
		plan.Faults = append(plan.Faults, fault)
	}
	for _, e := range in.Expect {
		if !firstGiven(e.Optional, e.Recovery).given() && len(e.Survives) == 0 {
			r.fail(e.Dependency, "an expectation needs optional, survives or recovery")
		}
		plan.Expect = append(plan.Expect, drill.Expectation{
			Dependency: e.Dependency.text, Optional: r.oneOf("optional", e.Optional, "true", "false") == "true",
			Survives: r.names(e.Survives), Recovery: r.duration("recovery", e.Recovery),
		})
	}
	for _, c := range in.Commands {
		if slices.ContainsFunc(plan.Commands, func(earlier drill.Command) bool { return earlier.Dependency == c.Dependency.text }) {
			r.fail(c.Dependency, "%s has commands twice; give all its faults in one entry", c.Dependency.text)
		}
		plan.Commands = append(plan.Commands, r.drillCommands(&c)...)
	}
	return plan
}

func (r *reader) drillCommands(in *drillCommands) (commands []drill.Command) {
	for i, lines := range []drillLines{in.Failing, in.Slow, in.Hung} {
		at := firstGiven(lines.Inject, lines.Heal, lines.Confirm)
		if !at.given() {
			continue
		}
		if strings.TrimSpace(lines.Inject.text) == "" || strings.TrimSpace(lines.Heal.text) == "" {
			r.fail(at, "a fault needs both an inject and a heal command")
		}
		if in.Dependency.text == "" {
			r.fail(at, "commands need a dependency")
		}
		c := drill.Command{
			Dependency: in.Dependency.text, Fault: []drill.Fault{drill.Failing, drill.Slow, drill.Hung}[i],
			Inject: lines.Inject.text, Heal: lines.Heal.text, Confirm: strings.TrimSpace(lines.Confirm.text), Dir: filepath.Dir(r.path),
		}
		if in.NeededBy != nil {
			c.NeededBy = append([]string{}, r.names(*in.NeededBy)...)
		}
		commands = append(commands, c)
	}
	if len(commands) == 0 {
		r.fail(in.Dependency, "commands need failing, slow or hung, each with inject and heal")
	}
	return commands
}

func (r *reader) names(in []scalar) (names []string) {
	for _, name := range in {
		if name.text == "" {
			r.fail(name, "a name in drill is empty")
		}
		names = append(names, name.text)
	}
	return names
}
