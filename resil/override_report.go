package resil

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/resil/resiladmin"
)

// adminState leaves Caller to the endpoint. overrides.mu must be held.
func (g *Guard) adminState() resiladmin.State {
	o := &g.overrides
	state := resiladmin.State{
		Dependency: g.Name(), Version: o.version,
		InForce: map[string]string{}, Overrides: []resiladmin.Override{},
	}
	inForce := g.Policy()
	for _, name := range settingNames {
		state.InForce[name] = inForce.Get(name)
	}
	for _, e := range o.list() {
		shown := resiladmin.Override{Setting: e.setting, Value: e.value, Configured: e.configured, Operator: e.operator, At: e.at}
		if !e.expires.IsZero() {
			shown.SecondsLeft = new(e.secondsLeft(time.Now()))
			shown.Then = o.stack.at(e.expires).over(o.configured).WithDefaults().Get(e.setting)
		}
		state.Overrides = append(state.Overrides, shown)
	}
	if o.waiting != nil {
		if err := o.stack.fit(*o.waiting); err != nil {
			state.Waiting = err.Error()
		}
	}
	return state
}

// completeResult adds the state after a change. overrides.mu must be held.
func (g *Guard) completeResult(result *resiladmin.Result) {
	result.After, result.Differences = g.adminState(), []resiladmin.Difference{}
	for _, name := range settingNames {
		if result.Before.InForce[name] != result.After.InForce[name] {
			result.Differences = append(result.Differences, resiladmin.Difference{
				Setting: name, Before: valueOrOff(result.Before.InForce, name), After: valueOrOff(result.After.InForce, name),
			})
		}
	}
}

// valueOrOff keeps a bulkhead that is not there from reading as one of size 0.
func valueOrOff(inForce map[string]string, name string) string {
	group, _, inGroup := strings.Cut(name, ".")
	isSet := func(member string) bool { return inForce[member] != Policy{}.Get(member) }
	if inGroup && name != "breaker.force" && !slices.ContainsFunc(settingsOf(group), isSet) {
		return groupOff
	}
	return inForce[name]
}

func logChange(log *slog.Logger, message string, result *resiladmin.Result, who ...any) {
	var before, after []string
	for _, d := range result.Differences {
		before, after = append(before, d.Setting+"="+d.Before), append(after, d.Setting+"="+d.After)
	}
	log = log.With("dependency", result.After.Dependency)
	log.With(who...).Info(message, "before", strings.Join(before, " "), "after", strings.Join(after, " "))
	logFault(log, result)
}

func describeChange(c resiladmin.Change) string {
	switch {
	case c.Undo != "":
		return "undo " + c.Undo
	case c.ResetAll:
		return "reset"
	case len(c.Reset) > 0:
		return "reset " + strings.Join(c.Reset, " ")
	}
	text := "set"
	for _, name := range slices.Sorted(maps.Keys(c.Set)) {
		text += " " + name + "=" + c.Set[name]
	}
	if c.TTLSeconds > 0 {
		text += " for " + formatDuration(time.Duration(c.TTLSeconds*float64(time.Second)))
	}
	return text
}
