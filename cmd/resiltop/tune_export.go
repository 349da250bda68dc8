package main

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// exportOverrides writes the instances' overrides as one policy file.
func exportOverrides(w io.Writer, answers []answer) error {
	caller, overrides, err := sharedOverrides(answers)
	if err != nil || caller == "" {
		return err
	}
	if len(overrides) == 0 {
		printLine(w, "# %s has no overrides", caller)
		return nil
	}
	printLine(w, "caller: %s", yamlWord(caller))
	printLine(w, "guards:")
	for _, dependency := range slices.Sorted(maps.Keys(overrides)) {
		printLine(w, "  %s:", yamlWord(dependency))
		// Sorted, "retry: off" comes before the retry settings that were put on top of it.
		slices.SortFunc(overrides[dependency], func(a, b resiladmin.Override) int { return strings.Compare(a.Setting, b.Setting) })
		for _, o := range overrides[dependency] {
			printLine(w, "    %s: %s  # %s", yamlWord(o.Setting), yamlWord(o.Value), describeOverride(o))
		}
	}
	return nil
}

// sharedOverrides gives the overrides by dependency. It fails unless all instances agree, since
// the file will reach them all: a degrade switch set on one must not spread.
func sharedOverrides(answers []answer) (caller string, overrides map[string][]resiladmin.Override, err error) {
	overrides = map[string][]resiladmin.Override{}
	for _, a := range answers {
		for _, guard := range a.Guards {
			// A policy file cannot hold a fault.
			guard.Overrides = slices.DeleteFunc(slices.Clone(guard.Overrides), func(o resiladmin.Override) bool { return diagnose.IsFaultSetting(o.Setting) })
			if caller != "" && caller != guard.Caller {
				return "", nil, fmt.Errorf("a policy file is for one service; export %s and %s apart", caller, guard.Caller)
			}
			if first, seen := overrides[guard.Dependency]; seen && assignments(first) != assignments(guard.Overrides) {
				return "", nil, fmt.Errorf("the instances differ on %s: one has %s, and %s has %s; export the one that is right",
					guard.Dependency, assignments(first), a.Source, assignments(guard.Overrides))
			}
			caller, overrides[guard.Dependency] = guard.Caller, guard.Overrides
		}
	}
	maps.DeleteFunc(overrides, func(_ string, of []resiladmin.Override) bool { return len(of) == 0 })
	return caller, overrides, nil
}

func assignments(overrides []resiladmin.Override) string {
	if len(overrides) == 0 {
		return "no overrides"
	}
	var all []string
	for _, o := range overrides {
		all = append(all, o.Setting+"="+o.Value)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

var plainWord = regexp.MustCompile(`^\w[\w.-]*$`)

func yamlWord(text string) string {
	if plainWord.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}
