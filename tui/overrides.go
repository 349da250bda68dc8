package tui

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
)

// override is one overridden setting, on so many instances of an edge.
type override struct {
	diagnose.Setting
	instances int
}

func overridesOf(d *diagnose.Dependency) []override {
	var found []override
	for i := range d.PerInstance {
		for _, s := range d.PerInstance[i].Settings {
			if !s.Overridden {
				continue
			}
			at := slices.IndexFunc(found, func(o override) bool { return o.Name == s.Name && o.Value == s.Value })
			if at < 0 {
				at, found = len(found), append(found, override{Setting: s})
			}
			found[at].instances++
		}
	}
	return found
}

// describeOverride says what an override replaced and how long it lasts.
func describeOverride(s diagnose.Setting) string {
	lasts := "until reset"
	if left, ok := s.SecondsLeft.Get(); ok {
		lasts = show.Age(timecalc.FromSeconds(left)) + " left"
	}
	return "configured " + cmp.Or(s.Configured, "none") + ", " + lasts
}

func (o override) describe(instances int) string {
	text := o.Name + "=" + o.Value + " (" + describeOverride(o.Setting)
	if o.instances < instances {
		text += fmt.Sprintf(", on %d of %d instances", o.instances, instances)
	}
	return text + ")"
}

func describeLost(s diagnose.Setting) string {
	return s.Name + "=" + s.Value + " was lost in a restart"
}

// overrideColumn shows the time left of the override that ends first.
var overrideColumn = column{priority: important, left: true, cell: func(r *row) line {
	if r.lostOverrides > 0 {
		return warning.text("◆lost")
	}
	if len(r.overrides) == 0 {
		return nil
	}
	soonest := math.Inf(1)
	for _, o := range r.overrides {
		soonest = min(soonest, o.SecondsLeft.Or(soonest))
	}
	if slices.ContainsFunc(r.overrides, func(o override) bool { return diagnose.IsFaultSetting(o.Name) }) && !math.IsInf(soonest, 1) {
		return warning.text("◆fault")
	}
	if math.IsInf(soonest, 1) {
		return tuned.text("◆")
	}
	return tuned.text("◆" + shortAge(timecalc.FromSeconds(soonest)))
}}
