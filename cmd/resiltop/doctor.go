package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/textfile"
	"github.com/resiltop/resiltop/resil/resilyaml"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/connections"
	"github.com/resiltop/resiltop/tuning/doctor"
)

type doctorFlags struct {
	sources  sourceFlags
	profiles []string
	skip     []string
	limits   connections.Limits
	json     bool
}

func doctorCommand() *cobra.Command {
	var flags doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor SOURCE|FILE...",
		Short: "Find settings that would make an incident worse",
		Long: `Examines running services, policy files and Spring's application.yml or
application.properties, and gives the evidence and the fix for each finding. Name
the services of a chain together: some faults lie between two of them. It exits 1
on a finding.`,
		Example: `  resiltop doctor 127.0.0.1:9101 127.0.0.1:9102
  resiltop doctor policies.yaml
  resiltop doctor --max-connections postgres=100 dns+orders:9101
  resiltop doctor --profile prod --json application.yml`,
		RunE: flags.run,
	}
	flags.sources.add(cmd)
	flags.limits = addLimitsFlag(cmd)
	cmd.Flags().StringSliceVar(&flags.profiles, "profile", nil, "active Spring `profiles`")
	cmd.Flags().StringSliceVar(&flags.skip, "skip", nil, "`rules` to leave out")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print JSON")
	_ = cmd.RegisterFlagCompletionFunc("skip", cobra.FixedCompletions(doctor.Rules(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command, args []string) error {
	if !f.sources.given(args) {
		return errors.New("name a metrics URL, a host:port or a policy file, as in: resiltop doctor policies.yaml")
	}
	for _, rule := range f.skip {
		if !slices.Contains(doctor.Rules(), rule) {
			return fmt.Errorf("--skip: no rule %q; there are %s", rule, strings.Join(doctor.Rules(), ", "))
		}
	}
	files, sources, err := f.loadFiles(args)
	if err != nil {
		return err
	}
	last := new(scrape.Snapshot)
	if f.sources.given(sources) {
		if err := f.sources.observe(cmd.Context(), sources, func(s *scrape.Snapshot) { last = s }); err != nil {
			return err
		}
	}
	diagnosis, err := doctor.Examine(files, last, f.limits)
	if err != nil {
		return fmt.Errorf("--max-connections: %w", err)
	}
	diagnosis.Findings = slices.DeleteFunc(diagnosis.Findings, func(found doctor.Finding) bool { return slices.Contains(f.skip, found.Rule) })
	unread := unreadIn(last)
	for _, problem := range unread {
		diagnosis.Notes = append(diagnosis.Notes, "not examined: "+problem)
	}
	if !f.json {
		printDiagnosis(cmd.OutOrStdout(), diagnosis)
	} else if err := cli.WriteJSON(cmd.OutOrStdout(), diagnosis); err != nil {
		return err
	}
	switch {
	case len(diagnosis.Findings) > 0:
		return cli.ErrFinding
	case len(unread) > 0:
		return errors.New("not everything was read, so this is no clean result")
	}
	return nil
}

// unreadIn says what a snapshot lacks: parts of a fleet, and sources that never answered.
func unreadIn(snapshot *scrape.Snapshot) []string {
	unread := slices.Clone(snapshot.Unread)
	for _, source := range snapshot.Sources {
		if source.LastRead.IsZero() && !slices.Contains(snapshot.Unread, source.Problem) {
			unread = append(unread, source.Problem)
		}
	}
	return unread
}

// loadFiles reads the arguments that are policy files, and returns the others.
func (f *doctorFlags) loadFiles(args []string) (files []*resilyaml.File, sources []string, err error) {
	for _, arg := range args {
		if !isPolicyFile(arg) {
			sources = append(sources, arg)
			continue
		}
		file, err := resilyaml.Load(arg, resilyaml.Profiles(f.profiles...))
		if err != nil {
			return nil, nil, err
		}
		files = append(files, file)
	}
	return files, sources, nil
}

var policyKey = regexp.MustCompile(`(?m)^(guards:|defaults:|resilience4j[.:])`)

// isPolicyFile goes by the name, or else by a key that no saved page has.
func isPolicyFile(arg string) bool {
	if extension := strings.ToLower(filepath.Ext(arg)); slices.Contains([]string{".yaml", ".yml", ".properties"}, extension) {
		return !strings.Contains(arg, "://")
	}
	// Looking into a pipe would leave nothing to read.
	if info, err := os.Stat(arg); err != nil || !info.Mode().IsRegular() {
		return false
	}
	text, err := textfile.Read(arg, resilyaml.MaxBytes)
	return err == nil && policyKey.Match(text)
}

func printDiagnosis(w io.Writer, d doctor.Diagnosis) {
	for _, found := range d.Findings {
		where := found.Where[0]
		if more := len(found.Where) - 1; more > 0 {
			where += fmt.Sprintf(" and %d more", more)
		}
		printLine(w, "%s  %s  (%s)", found.Rule, found.Guard, where)
		printLine(w, "  %s", found.Message)
		printLine(w, "  Fix: %s", found.Fix)
		fmt.Fprintln(w)
	}
	for _, note := range d.Notes {
		printLine(w, "Note: %s", note)
	}
	printLine(w, "%s in %s.", show.Count(len(d.Findings), "finding"), show.Count(d.Examined, "guard"))
}
