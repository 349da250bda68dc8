package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/tuning"
)

var (
	assignmentPattern = regexp.MustCompile(`^[\w.-]+=`)
	sourcePattern     = regexp.MustCompile(`://|:\d+(/|$)`)
)

// parse splits the arguments into sources and a change, which may be empty.
func (f *tuneFlags) parse(args []string) (sources []string, change resiladmin.Change, err error) {
	change = resiladmin.Change{
		Dependency: f.dependency, Set: map[string]string{}, TTLSeconds: f.ttl.Seconds(),
		Reset: f.unset, ResetAll: f.reset, Undo: f.undo, Version: f.version,
		// One ID for all instances, so that one --undo finds the change on each.
		ID: strings.ToLower(rand.Text()[:8]),
	}
	if i := slices.Index(args, ""); i >= 0 {
		return nil, change, fmt.Errorf("argument %d is empty; is a shell variable not set?", i+1)
	}
	var names []string
	for _, arg := range args {
		if !assignmentPattern.MatchString(arg) {
			names = append(names, arg)
			continue
		}
		setting, value, _ := strings.Cut(arg, "=")
		if _, twice := change.Set[setting]; twice {
			return nil, change, fmt.Errorf("%s is given twice", setting)
		}
		change.Set[setting] = value
	}
	if last := len(names) - 1; f.dependency == "" && last >= 0 && last+len(f.sources.config.Lists) > 0 && !sourcePattern.MatchString(names[last]) {
		change.Dependency, names = names[last], names[:last]
	}
	for _, name := range names {
		if _, err := tuning.AdminURL(strings.TrimPrefix(name, dnsPrefix)); err != nil || !sourcePattern.MatchString(name) {
			return nil, change, fmt.Errorf("argument %d is not a metrics URL or host:port; the form is: tune localhost:9102 risk bulkhead.size=60", slices.Index(args, name)+1)
		}
	}
	return names, change, f.check(names, change)
}

// completeSetting offers the settings' names once a source and a dependency are typed.
func completeSetting(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if len(args) > 0 && !sourcePattern.MatchString(args[len(args)-1]) {
		for _, name := range resil.SettingNames() {
			names = append(names, name+"=")
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func (f *tuneFlags) check(sources []string, change resiladmin.Change) error {
	actions := countActions(change)
	switch {
	case !f.sources.given(sources):
		return errors.New("name a service's metrics URL or host:port, as in: tune localhost:9102 risk bulkhead.size=60")
	case actions > 1:
		return errors.New("do one thing at a time: set values, --unset, --reset or --undo")
	case actions == 1 && change.Dependency == "":
		return errors.New("name the dependency after the sources; tune SOURCE lists them")
	case actions == 1 && (f.export || f.all):
		return errors.New("--export and --all only show; make the change first")
	case f.export && (f.json || f.all):
		return errors.New("--export goes with neither --json nor --all")
	case f.ttl > 0 && len(change.Set) == 0:
		return errors.New("--ttl needs a SETTING=VALUE to apply to")
	case f.version != "" && actions == 0:
		return errors.New("--if-version needs a change to apply to")
	}
	return nil
}

func countActions(change resiladmin.Change) int {
	count := 0
	for _, asked := range []bool{len(change.Set) > 0, len(change.Reset) > 0, change.ResetAll, change.Undo != ""} {
		if asked {
			count++
		}
	}
	return count
}
