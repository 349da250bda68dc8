package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

// lostShown is how long a row points out an override that a restart took away.
const lostShown = 10 * time.Minute

type lostOverride struct {
	scrape.Override
	at time.Time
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
func (in *instanceWatch) followSettings() {
	if in.Restarted && in.before != nil {
		for _, o := range in.before.Overrides {
			if left, expires := o.SecondsLeft.Get(); !expires || left > in.At.Sub(in.before.At).Seconds() {
				in.lost = append(in.lost, lostOverride{o, in.seen})
			}
		}
	}
	in.lost = slices.DeleteFunc(in.lost, func(o lostOverride) bool {
		restored := overrideOf(in.Instance, o.Setting) != nil || in.Policy != nil && in.Policy.Get(o.Setting) == o.Value
		return restored || in.seen.Sub(o.at) > lostShown
	})
	if in.before == nil || in.policyChanged() || len(in.Overrides)+len(in.before.Overrides) > 0 {
		in.settings = settingsInForce(in.Instance)
	}
}

func (in *instanceWatch) policyChanged() bool {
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

// settingChanges describes for the timeline what has changed since the last snapshot.
func (in *instanceWatch) settingChanges() []string {
	var messages, changes []string
	for _, o := range in.lost {
		if o.at.Equal(in.seen) {
			messages = append(messages, lostMessage(o.Setting, o.Value))
		}
	}
	if in.before == nil || in.before.Policy == nil || in.Policy == nil || !in.policyChanged() {
		return messages
	}
	was, is := in.before.Policy, in.Policy
	done := map[string]bool{}
	for _, o := range in.lost {
		done[o.Setting] = o.at.Equal(in.seen)
	}
	for _, s := range slices.Concat(is.Settings(), was.Settings()) {
		if done[s.Name] || was.Get(s.Name) == is.Get(s.Name) {
			continue
		}
		done[s.Name] = true
		change := fmt.Sprintf("%s %s -> %s", s.Name, valueOrOff(was, s.Name), valueOrOff(is, s.Name))
		if overrideOf(in.Instance, s.Name) != nil {
			change += " (override)"
		} else if overrideOf(in.before, s.Name) != nil {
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

func lostMessage(setting, value string) string {
	return fmt.Sprintf("the override %s=%s was lost in a restart", setting, value)
}

func lostOverrides(instances []*instanceWatch) []Setting {
	var all []Setting
	for _, in := range instances {
		for _, o := range in.lost {
			if lost := (Setting{Name: o.Setting, Value: o.Value, Configured: o.Configured}); !slices.Contains(all, lost) {
				all = append(all, lost)
			}
		}
	}
	return all
}
