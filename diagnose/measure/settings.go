package measure

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

// Setting is one setting in force.
type Setting struct {
	Name       string `json:"name"`
	Value      string `json:"value"`
	Overridden bool   `json:"overridden,omitempty"`
	// Configured and SecondsLeft describe an override.
	Configured  string       `json:"configured,omitempty"`
	SecondsLeft scrape.Value `json:"seconds_left,omitzero"`
}

// lostShown is how long a row points out an override that a restart took away.
const lostShown = 10 * time.Minute

// Change is a setting that took a new value between two reads.
type Change struct {
	Setting, Was, Is string
	After, Before    time.Time
}

func (c Change) String() string { return c.Setting + " " + c.Was + " -> " + c.Is }

type lostOverride struct {
	scrape.Override
	at time.Time
}

// Override is nil for a setting that has none.
func (in *Instance) Override(setting string) *scrape.Override {
	return overrideOf(in.Instance, setting)
}

func overrideOf(in *scrape.Instance, setting string) *scrape.Override {
	for i := range in.Overrides {
		if in.Overrides[i].Setting == setting {
			return &in.Overrides[i]
		}
	}
	return nil
}

// followSettings keeps the list of settings, and of lost overrides, up to date.
func (in *Instance) followSettings() {
	if in.Restarted && in.before != nil {
		for _, o := range in.before.Overrides {
			// Nobody wants a fault back.
			if left, expires := o.SecondsLeft.Get(); !IsFaultSetting(o.Setting) && (!expires || left > in.At.Sub(in.before.At).Seconds()) {
				in.lost = append(in.lost, lostOverride{o, in.seen})
			}
		}
	}
	in.lost = slices.DeleteFunc(in.lost, func(o lostOverride) bool {
		restored := overrideOf(in.Instance, o.Setting) != nil || in.Policy != nil && in.Policy.Get(o.Setting) == o.Value
		return restored || in.seen.Sub(o.at) > lostShown
	})
	if in.before == nil || in.policyChanged() || len(in.Overrides)+len(in.before.Overrides) > 0 {
		in.Settings = settingsInForce(in.Instance)
	}
	for _, next := range in.newChanges() {
		in.Changed = append(slices.DeleteFunc(in.Changed, func(c Change) bool { return c.Setting == next.Setting }), next)
	}
}

// newChanges lists the settings that differ from the last snapshot's.
func (in *Instance) newChanges() (changes []Change) {
	if in.before == nil || in.before.Policy == nil || in.Policy == nil || !in.policyChanged() {
		return nil
	}
	was, is := in.before.Policy, in.Policy
	for _, s := range slices.Concat(is.Settings(), was.Settings()) {
		if was.Get(s.Name) != is.Get(s.Name) && !slices.ContainsFunc(changes, func(c Change) bool { return c.Setting == s.Name }) {
			changes = append(changes, Change{s.Name, valueOrOff(was, s.Name), valueOrOff(is, s.Name), in.before.At, in.At})
		}
	}
	return changes
}

func (in *Instance) policyChanged() bool {
	was, is := in.before.Policy, in.Policy
	return was != is && (was == nil || is == nil || *was != *is)
}

func settingsInForce(in *scrape.Instance) []Setting {
	if in.Policy == nil {
		return nil
	}
	var settings []Setting
	for _, s := range in.Policy.Settings() {
		settings = append(settings, Setting{Name: s.Name, Value: s.Value})
	}
	for _, o := range in.Overrides {
		overridden := Setting{Name: o.Setting, Value: o.Value, Overridden: true, Configured: o.Configured, SecondsLeft: o.SecondsLeft}
		// An override to zero is not among the policy's settings.
		if i := slices.IndexFunc(settings, func(s Setting) bool { return s.Name == o.Setting }); i >= 0 {
			settings[i] = overridden
		} else {
			settings = append(settings, overridden)
		}
	}
	return settings
}

// SettingChanges describes for the timeline what has changed since the last snapshot.
func (in *Instance) SettingChanges() []string {
	var messages, changes []string
	for _, o := range in.lost {
		if o.at.Equal(in.seen) {
			messages = append(messages, LostMessage(o.Setting, o.Value))
		}
	}
	for _, c := range in.newChanges() {
		if slices.ContainsFunc(in.lost, func(o lostOverride) bool { return o.Setting == c.Setting && o.at.Equal(in.seen) }) {
			continue
		}
		change := c.String()
		if overrideOf(in.Instance, c.Setting) != nil {
			change += " (override)"
		} else if overrideOf(in.before, c.Setting) != nil {
			change += " (override ended)"
		}
		changes = append(changes, change)
	}
	if len(changes) > 0 {
		messages = append(messages, strings.Join(changes, ", "))
	}
	return messages
}

// valueOrOff gives "off", not 0, for a setting whose whole group is off.
func valueOrOff(p *resil.Policy, setting string) string {
	if group, _, _ := strings.Cut(setting, "."); p.Get(group) == "off" {
		return "off"
	}
	return p.Get(setting)
}

// LostMessage says that a restart took an override away.
func LostMessage(setting, value string) string {
	return fmt.Sprintf("the override %s=%s was lost in a restart", setting, value)
}

// LostOverrides are those that a restart has lately taken away.
func (e *Calls) LostOverrides() []Setting {
	var all []Setting
	for _, in := range e.Live {
		for _, o := range in.lost {
			if lost := (Setting{Name: o.Setting, Value: o.Value, Configured: o.Configured}); !slices.Contains(all, lost) {
				all = append(all, lost)
			}
		}
	}
	return all
}

// UsesResil reports an edge whose guard is resil's.
func (e *Calls) UsesResil() bool { return e.Any(func(in *Instance) bool { return in.Policy != nil }) }

// Named gives a setting by its name where the caller uses resil, and otherwise in words.
func (e *Calls) Named(setting, words string) string {
	if e.UsesResil() {
		return setting
	}
	return words
}
