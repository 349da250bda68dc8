package resil

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/resil/resiladmin"
)

const (
	maxEdits     = 64 // remembered for undo
	maxOverrides = 200
	maxTTL       = 30 * 24 * time.Hour
	maxValue     = 256 // bytes of a value, an operator's name or an ID
)

// edit is what one change did to the stack.
type edit struct {
	id             string
	added, removed overrideStack
}

func refuse(reason resiladmin.Reason, format string, args ...any) *resiladmin.Refusal {
	return &resiladmin.Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// change makes an operator's change, whole or not at all.
func (g *Guard) change(c resiladmin.Change, faultsAllowed bool, log *slog.Logger) (*resiladmin.Result, *resiladmin.Refusal) {
	if refusal := checkForm(c); refusal != nil {
		return nil, refusal
	}
	o := &g.overrides
	g.lockOverrides()
	defer g.unlockOverrides()
	if c.Version != "" && c.Version != o.version {
		return nil, refuse(resiladmin.Stale, "%s has changed since version %.40s was read; look at it again, then repeat the change", g.Name(), c.Version)
	}
	result := &resiladmin.Result{ID: cmp.Or(c.ID, newID()), Before: g.adminState()}
	stack, edits, refusal := o.plan(c, result.ID)
	if refusal == nil {
		refusal = g.checkFaults(stack, faultsAllowed)
	}
	if refusal != nil {
		return nil, refusal
	}
	if err := g.commit(stack); err != nil {
		return nil, refuse(resiladmin.Invalid, "%v", err)
	}
	o.edits, o.log = edits, log
	g.completeResult(result)
	return result, nil
}

func checkForm(c resiladmin.Change) *resiladmin.Refusal {
	asked := []bool{len(c.Set) > 0, len(c.Reset) > 0, c.ResetAll, c.Undo != ""}
	switch {
	case len(slices.DeleteFunc(asked, func(is bool) bool { return !is })) != 1:
		return refuse(resiladmin.Malformed, "a change has exactly one of set, reset, reset_all and undo")
	case c.TTLSeconds != 0 && len(c.Set) == 0:
		return refuse(resiladmin.Malformed, "a TTL goes only with set")
	case c.TTLSeconds < 0 || c.TTLSeconds > maxTTL.Seconds():
		return refuse(resiladmin.Invalid, "a TTL is between 0 and 30 days, not %g s", c.TTLSeconds)
	case len(c.Operator) > maxValue || len(c.ID) > maxValue:
		return refuse(resiladmin.Malformed, "the operator's name and the ID have a limit of %d bytes", maxValue)
	}
	return nil
}

// plan returns the stack and the edits as they will be after a change.
func (o *overrides) plan(c resiladmin.Change, id string) (overrideStack, []edit, *resiladmin.Refusal) {
	var stack overrideStack
	var err error
	switch {
	case c.Undo != "":
		return o.undo(c.Undo)
	case len(c.Set) > 0:
		stack, err = o.set(c)
	case len(c.Reset) > 0:
		stack, err = o.reset(c.Reset)
	}
	if err != nil {
		return nil, nil, refuse(resiladmin.Invalid, "%v", err)
	}
	done := edit{id: id, added: stack.minus(o.stack), removed: o.stack.minus(stack)}
	kept := o.edits[max(0, len(o.edits)-maxEdits+1):]
	return stack, append(slices.Clone(kept), done), nil
}

func (o *overrides) set(c resiladmin.Change) (overrideStack, error) {
	stack, now := o.stack, time.Now()
	// In this order a group goes off before its members are set.
	names := slices.Sorted(maps.Keys(c.Set))
	for _, name := range names {
		var parsed Policy
		if err := parsed.Set(name, c.Set[name]); err != nil {
			return nil, err
		}
		if len(c.Set[name]) > maxValue {
			return nil, fmt.Errorf("%s: over the limit of %d bytes", name, maxValue)
		}
		o.serial++
		top := override{serial: o.serial, setting: name, value: parsed.Get(name), operator: c.Operator, at: now}
		if c.TTLSeconds > 0 {
			top.expires = now.Add(time.Duration(c.TTLSeconds * float64(time.Second)))
		}
		stack = stack.push(top)
	}
	for _, name := range names {
		if err := checkEffect(name, o.stack.over(o.configured), stack.over(o.configured)); err != nil {
			return nil, err
		}
	}
	if len(stack) > maxOverrides {
		return nil, fmt.Errorf("over the limit of %d overrides on one guard; reset some", maxOverrides)
	}
	return o.withoutRedundant(stack, names), nil
}

// checkEffect refuses a value that would not do what it says. Whoever types
// bulkhead.size=0 in an incident wants neither the default size nor no limit.
func checkEffect(name string, before, after Policy) error {
	zero := Policy{}.Get(name)
	group, _, inGroup := strings.Cut(name, ".")
	if name == "breaker.window" && after.Breaker.Window > 0 && after.Breaker.WindowTime > 0 {
		return errors.New("breaker.window has no effect while the breaker counts by time; set breaker.window_time=0s with it")
	}
	if after.Get(name) != zero || name == "breaker.force" || name == "target" || group == "fault" {
		return nil
	}
	if inForce := after.WithDefaults().Get(name); inForce != zero {
		return fmt.Errorf("%s=%s would mean its default, %s; give the value that you want%s", name, zero, inForce, offHint(group))
	}
	if inGroup && group != "transport" && before.Get(group) != groupOff && after.Get(group) == groupOff {
		return fmt.Errorf("%s=%s would turn %s off; give another value%s", name, zero, group, offHint(group))
	}
	return nil
}

func offHint(group string) string {
	if group == "transport" || len(settingsOf(group)) == 0 {
		return ""
	}
	return ", or " + group + "=" + groupOff + " for none"
}

// withoutRedundant drops the lasting overrides among names that only repeat the
// configured value. So releasing a forced breaker leaves nothing behind that
// would hide a later reload.
func (o *overrides) withoutRedundant(stack overrideStack, names []string) overrideStack {
	configured := o.configured.WithDefaults()
	for _, e := range stack.visible() {
		if !slices.Contains(names, e.setting) || !e.expires.IsZero() || e.value != configured.Get(e.setting) {
			continue
		}
		if rest := stack.minus(overrideStack{e}); rest.over(o.configured).WithDefaults() == stack.over(o.configured).WithDefaults() {
			stack = rest
		}
	}
	return stack
}

func (o *overrides) reset(names []string) (overrideStack, error) {
	stack := o.stack
	for _, name := range names {
		if settingFields[name] == nil {
			return nil, unknownSetting(name)
		}
		stack = stack.without(func(e override) bool { return covers(name, e.setting) })
	}
	for _, e := range stack {
		if i := slices.IndexFunc(names, func(name string) bool { return covers(e.setting, name) }); i >= 0 {
			return nil, fmt.Errorf("%s is overridden by %s=%s; reset %[2]s", names[i], e.setting, e.value)
		}
	}
	return stack, nil
}

// undo takes back one edit, unless a later one has changed the same settings.
func (o *overrides) undo(id string) (overrideStack, []edit, *resiladmin.Refusal) {
	i := len(o.edits) - 1
	for i >= 0 && id != resiladmin.Last && o.edits[i].id != id {
		i--
	}
	if i < 0 {
		return nil, nil, refuse(resiladmin.NothingToUndo, "no such change to undo; the service remembers a guard's last %d, and none from before a restart", maxEdits)
	}
	undone, now := o.edits[i], time.Now()
	for _, later := range o.edits[i+1:] {
		for _, e := range slices.Concat(later.added.at(now), later.removed) {
			if undone.touches(e.setting) {
				return nil, nil, refuse(resiladmin.Stale, "%s has been changed again since; undo that first, or reset it", e.setting)
			}
		}
	}
	stack := append(o.stack.minus(undone.added), undone.removed.at(now)...)
	slices.SortFunc(stack, func(a, b override) int { return a.serial - b.serial })
	return stack, slices.Delete(slices.Clone(o.edits), i, i+1), nil
}

func (e edit) touches(setting string) bool {
	return slices.ContainsFunc(slices.Concat(e.added, e.removed), func(own override) bool {
		return covers(own.setting, setting) || covers(setting, own.setting)
	})
}
