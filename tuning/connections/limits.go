package connections

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
)

// Limits holds the limits that the user gives, by the name of a dependency or of
// its target. The one without a name is for all the pools that look like a
// database's. It is the value of a flag.
type Limits map[string]int

// Set takes N or NAME=N.
func (l Limits) Set(text string) error {
	cut := strings.LastIndexByte(text, '=')
	n, err := strconv.Atoi(strings.TrimSpace(text[cut+1:]))
	if err != nil || n < 1 {
		return errors.New("want a number of connections, as in 100 or postgres=100")
	}
	l[show.Text(strings.TrimSpace(text[:max(cut, 0)]))] = n
	return nil
}

// Type names the value in a command's help.
func (Limits) Type() string { return "[NAME=]N" }

func (l Limits) String() string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(l)) {
		all = append(all, strings.TrimPrefix(fmt.Sprint(name, "=", l[name]), "="))
	}
	return strings.Join(all, ",")
}

// Check refuses a limit that applies to no pool, since the user would think that it was checked.
func (l Limits) Check(pools Pools) error {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		switch {
		case slices.ContainsFunc(pools, func(p Pool) bool { return p.isNamed(name) || name == "" && p.IsOfADatabase() }):
		case name == "":
			return fmt.Errorf("no pool is named like a database's; give its name, as in NAME=%d", l[name])
		default:
			return fmt.Errorf("no pool leads to %q", name)
		}
	}
	return nil
}
