package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// printLine writes one line that holds text from a service or a file.
func printLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, show.Text(fmt.Sprintf(format, args...)))
}

func (f *tuneFlags) print(cmd *cobra.Command, answers []answer) error {
	out := cmd.OutOrStdout()
	var changed []*resiladmin.Result
	for _, a := range answers {
		switch {
		case a.Refused != "":
			printLine(cmd.ErrOrStderr(), "%s  refused: %s", a.Source, a.Error)
		case a.Error != "":
			printLine(cmd.ErrOrStderr(), "%s  failed: %s", a.Source, a.Error)
		case f.json || f.export:
		case a.Change != nil:
			printChange(out, a.Source, a.Change)
			changed = append(changed, a.Change)
		default:
			printGuards(out, a, f.all)
		}
	}
	switch {
	case f.json:
		return cli.WriteJSON(out, map[string][]answer{"instances": answers})
	case f.export:
		return exportOverrides(out, answers)
	case len(changed) > 0 && len(answers) > 1:
		printLine(out, "Applied on %d of %d instances.", len(changed), len(answers))
	}
	if len(changed) > 0 && f.undo == "" {
		printLine(out, "To take it back: --undo %s", changed[0].ID)
	}
	return nil
}

func printChange(w io.Writer, source string, change *resiladmin.Result) {
	after := change.After
	printLine(w, "%s  %s -> %s", source, after.Caller, after.Dependency)
	for _, difference := range change.Differences {
		printLine(w, "  %s", difference)
	}
	if len(change.Differences) == 0 {
		printLine(w, "  the settings in force stay the same")
	}
	for _, old := range change.Before.Overrides {
		switch i := slices.IndexFunc(after.Overrides, func(o resiladmin.Override) bool { return o.Setting == old.Setting }); {
		case i < 0:
			printLine(w, "  removed %s=%s, set by %s", old.Setting, old.Value, operatorOf(old))
		case !after.Overrides[i].At.Equal(old.At):
			printLine(w, "  replaced %s=%s, set by %s", old.Setting, old.Value, operatorOf(old))
		}
	}
	printOverrides(w, after)
	timeout, _ := time.ParseDuration(after.InForce["timeout"])
	if deadline, _ := time.ParseDuration(after.InForce["deadline"]); deadline < timeout {
		printLine(w, "  note: the deadline of %s ends a call before its timeout of %s", after.InForce["deadline"], after.InForce["timeout"])
	}
}

func printGuards(w io.Writer, a answer, all bool) {
	if len(a.Guards) == 0 {
		printLine(w, "%s  no guards", a.Source)
	}
	for _, guard := range a.Guards {
		printLine(w, "%s  %s -> %s  (version %s)", a.Source, guard.Caller, guard.Dependency, guard.Version)
		if all {
			printInForce(w, guard.InForce)
		}
		printOverrides(w, guard)
	}
}

// printInForce keeps the policy's order, and puts a newer library's settings last.
func printInForce(w io.Writer, inForce map[string]string) {
	rest := maps.Clone(inForce)
	for _, name := range slices.Concat(resil.SettingNames(), slices.Sorted(maps.Keys(inForce))) {
		if value, ok := rest[name]; ok {
			printLine(w, "  %-26s %s", name, value)
			delete(rest, name)
		}
	}
}

func printOverrides(w io.Writer, guard resiladmin.State) {
	if len(guard.Overrides) == 0 {
		printLine(w, "  no overrides: it runs as configured")
	}
	for _, o := range guard.Overrides {
		printLine(w, "  override %s=%s (%s)", o.Setting, o.Value, describeOverride(o))
	}
	if guard.Waiting != "" {
		printLine(w, "  a reloaded policy waits until the overrides fit it: %s", guard.Waiting)
	}
}

func describeOverride(o resiladmin.Override) string {
	lasts := "until reset or restart"
	if o.SecondsLeft != nil {
		left := timecalc.FromSeconds(*o.SecondsLeft).Round(time.Second)
		lasts = fmt.Sprintf("back to %s in %s", o.Then, show.Age(left))
	}
	return fmt.Sprintf("configured %s; %s; by %s", cmp.Or(o.Configured, "none"), lasts, operatorOf(o))
}

func operatorOf(o resiladmin.Override) string { return cmp.Or(o.Operator, "someone unnamed") }
