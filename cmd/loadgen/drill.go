package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load/drill"
	"github.com/resiltop/resiltop/tuning"
)

// drillRate is low enough for most staging systems, and gives each drill 2,000 requests.
const drillRate = 100

type drillFlags struct {
	plan  planFlags
	judge judgeFlags
	admin adminFlags

	given                      drill.Plan
	rate                       float64
	faults                     []string
	maxHarm, out               string
	allowCommands, json, quiet bool
}

func drillCommand() *cobra.Command {
	var f drillFlags
	cmd := &cobra.Command{
		Use:   "drill [flags] URL | SCENARIO.yaml | TARGETS",
		Short: "Learn what users see when each dependency fails, slows or hangs",
		Long: `Hold a steady load, check that the system is well, and then make each guarded
dependency fail, slow down and hang in turn. This breaks requests on purpose, so
run it in staging. Each drill gets a verdict:

  contained  every request kept to its thresholds
  isolated   only the requests that need the dependency suffered
  spread     others suffered too
  stuck      the system did not recover in the time allowed
  untested   the drill could not tell, as when too few calls reached the guard

The exit status is 1 on the last three, and on an expectation that was not met.

The services must pass resil.AllowFaults() to their admin endpoints, whose token
comes from $` + tuning.TokenVariable + `. For other services, a scenario gives commands.
A fault ends on every exit, and by itself if loadgen is killed.`,
		Example: `  loadgen drill --scrape localhost:9101 --scrape localhost:9102 http://localhost:9101/browse
  loadgen drill --dependency credit --fault hung --out drill.jsonl examples/scenarios/drill.yaml`,
		Args: oneTarget,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.Float64Var(&f.rate, "rate", 0, fmt.Sprintf("requests a second (default: the scenario's highest, or %d)", drillRate))
	flags.DurationVar(&f.given.Step, "step", drill.DefaultStep, "how long each fault lasts")
	flags.StringSliceVar(&f.given.Dependencies, "dependency", nil, "drill only this `NAME` or CALLER/NAME; repeatable")
	flags.StringSliceVar(&f.given.Skip, "skip", nil, "leave out this `NAME` or CALLER/NAME; repeatable")
	flags.StringSliceVar(&f.faults, "fault", nil, "run only this `FAULT`, slow or hung, after failing; or only failing")
	flags.DurationVar(&f.given.Recovery, "recovery", 0, "the time allowed to recover (default: 1.5 steps, at least 10s, plus the pauses of breakers that opened)")
	flags.StringVar(&f.maxHarm, "max-harm", "", "end a fault once over this `PERCENTAGE` of all requests fail or are late (default: end only a total outage)")
	flags.BoolVar(&f.allowCommands, "allow-commands", false, "run the scenario's inject and heal commands")
	f.judge.add(cmd)
	flags.Lookup("threshold").Usage = "a `CONDITION` that each request must keep to, such as 'p99<500ms' or 'checkout:errors<5%'; repeatable"
	flags.Lookup("scrape").Usage = "the metrics `SOURCE` of an instance that has guards; give every instance"
	f.admin.add(cmd)
	f.plan.addUnpaced(cmd)
	flags.StringVar(&f.out, "out", "", "write a run `FILE`, from which loadgen report --html makes a page")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	flags.BoolVar(&f.quiet, "quiet", false, "show no progress")
	return cmd
}

func (f *drillFlags) run(cmd *cobra.Command, args []string) error {
	s, err := f.plan.unpaced(cmd, args[0])
	if err != nil {
		return err
	}
	runner := drill.Runner{Plan: s.Drill, Load: s.Plan}
	if err := f.apply(cmd, &runner); err != nil {
		return err
	}
	if len(f.judge.sources)+len(s.Scrape)+len(runner.Commands) == 0 {
		return errors.New("give the metrics of the services that have guards, as in --scrape localhost:9101, or a scenario with commands")
	}
	if err := f.showCommands(cmd, runner.ChosenCommands()); err != nil {
		return err
	}
	if len(runner.Commands) == 0 || os.Getenv(tuning.TokenVariable) != "" {
		if runner.Client, err = f.admin.client(f.judge.httpConfig); err != nil {
			return err
		}
	}
	f.judge.interval = runner.Interval()
	var stop func()
	if runner.Options, stop, err = f.judge.open(cmd.Context(), s); err != nil {
		return err
	}
	defer stop()
	file := runFile{path: f.out}
	if f.out != "" {
		runner.Options.OpenFile = file.create
	}
	if !f.quiet {
		runner.Progress = func(line string) { cmd.PrintErrln(line) }
	}

	result, err := runner.Run(cmd.Context())
	if err = errors.Join(err, file.close()); result == nil {
		return err
	}
	if !f.quiet {
		cmd.PrintErrln()
	}
	return exitStatus(errors.Join(err, writeResult(cmd.OutOrStdout(), result, f.json)), result.Passed)
}

// apply lets the flags that were given replace the scenario's settings.
func (f *drillFlags) apply(cmd *cobra.Command, r *drill.Runner) (err error) {
	given := cmd.Flags().Changed
	for _, stage := range r.Load.Stages {
		r.Rate = max(r.Rate, stage.From, stage.To)
	}
	r.Rate, r.Recovery = cmp.Or(f.rate, r.Rate, drillRate), cmp.Or(f.given.Recovery, r.Recovery)
	switch {
	case given("rate") && !(f.rate > 0):
		return fmt.Errorf("--rate is %v; use a number of requests a second", f.rate)
	case f.given.Step == 0:
		return errors.New("--step is 0s; use 1s to 1h")
	case f.out == "-":
		return errors.New("--out needs a file's name, since the result goes to stdout")
	case given("step"):
		r.Step = f.given.Step
	}
	if given("dependency") {
		r.Dependencies, r.Skip = f.given.Dependencies, nil
	}
	r.Skip = append(r.Skip, f.given.Skip...)
	if given("fault") {
		r.Faults = make([]drill.Fault, len(f.faults))
	}
	for i, name := range f.faults {
		if r.Faults[i], err = drill.ParseFault(name); err != nil {
			return fmt.Errorf("--fault: %w", err)
		}
	}
	if given("max-harm") {
		if r.MaxHarm, err = drill.ParseHarm(f.maxHarm); err != nil {
			return fmt.Errorf("--max-harm: %w", err)
		}
	}
	return r.Check()
}

// showCommands prints them even with --quiet: a scenario is a file that may have come from anyone.
func (f *drillFlags) showCommands(cmd *cobra.Command, commands []drill.Command) error {
	for _, c := range commands {
		cmd.PrintErrln(show.Text(fmt.Sprintf("Commands for %s %s:", c.Dependency, c.Fault)))
		for _, part := range [][2]string{{"  inject: ", c.Inject}, {"  confirm: ", c.Confirm}, {"  heal:   ", c.Heal}} {
			if part[1] == "" {
				continue
			}
			label := part[0]
			for line := range strings.SplitSeq(strings.TrimSpace(part[1]), "\n") {
				cmd.PrintErrln(label + show.Text(strings.ReplaceAll(line, "\t", " ")))
				label = strings.Repeat(" ", len(label))
			}
		}
	}
	if len(commands) > 0 && !f.allowCommands {
		return errors.New("nothing was run; read the commands above, and add --allow-commands to run them")
	}
	return nil
}
