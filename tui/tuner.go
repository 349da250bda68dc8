package tui

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/tuning"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// undoDepth is how many changes can be taken back.
const undoDepth = 32

// proposal is a change that waits for a yes.
type proposal struct {
	edge           diagnose.Edge
	targets        []target
	setting, value string
	// ceiling is a bulkhead.size to set with it, for an adaptive limit where there is no pool yet.
	ceiling string
	// reset takes the setting back to its configured value.
	reset bool
	ttl   time.Duration
	// effect and reasons back up a suggested value.
	effect  line
	reasons []string
}

// change is a proposal that was sent, to those targets that may have taken it.
type change struct {
	proposal
	id string
}

// tuner changes settings through the services' admin endpoints. Requests run
// in the background, so the screen never waits for one.
type tuner struct {
	client  *tuning.Client
	aliases map[string]string
	// background runs work off the screen's goroutine, and what it returns on it.
	background func(work func(context.Context) (then func()))
	notify     func(t tone, text string)

	dialog dialog   // nil: none is open
	made   []change // oldest first
}

// offerAdvice asks whether to turn on an adaptive limit where that is advised, and otherwise to apply the suggested size.
func (t *tuner) offerAdvice(r *diagnose.Report, d *diagnose.Dependency) {
	advice := adviceToAdapt(d)
	if advice == nil {
		t.offerSize(r, d)
		return
	}
	p := proposal{edge: d.Edge, setting: advice.Setting, value: "true", reasons: []string{advice.Message}}
	if d.Bulkhead == nil {
		ceiling := int(sizingOf(d).ToSet())
		if ceiling == 0 {
			t.dialog = &message{title: "No ceiling to suggest for " + d.String(), paragraphs: []string{advice.Message, "No healthy traffic has been seen to size it from. Press e to set both."}}
			return
		}
		p.ceiling, p.effect = strconv.Itoa(ceiling), beforeAfter("bulkhead.size", "no bulkhead", strconv.Itoa(ceiling))
	}
	t.confirm(r, d, p)
}

func adviceToAdapt(d *diagnose.Dependency) *sizing.Advice {
	if i := slices.IndexFunc(d.Advice, func(a sizing.Advice) bool { return a.Setting == diagnose.AdaptiveSetting }); i >= 0 {
		return &d.Advice[i]
	}
	return nil
}

func (t *tuner) offerSize(r *diagnose.Report, d *diagnose.Dependency) {
	s := sizingOf(d)
	size := int(s.ToSet())
	if size == 0 || s.Baseline {
		t.dialog = &message{title: "No size to suggest for " + d.String(), paragraphs: s.Notes}
		return
	}
	p := proposal{edge: d.Edge, setting: "bulkhead.size", value: strconv.Itoa(size), reasons: slices.Concat(s.Arithmetic, s.Notes)}
	if expected := s.Predict(littlelaw.Pool{Size: size}).Rejections; expected.IsKnown() && d.Bulkhead != nil {
		now := figure(d.Bulkhead.RejectRate.Over(d.Rate), func(share float64) string { return show.Percent(min(share, 1)) }, always(plain))
		p.effect = beforeAfter("calls rejected", now.String(), "an expected "+show.Percent(expected.Or(0)))
	}
	t.confirm(r, d, p)
}

func (t *tuner) confirm(r *diagnose.Report, d *diagnose.Dependency, p proposal) {
	t.read(r, d, func(targets []target) dialog {
		p.targets = targets
		return &confirmChange{tuner: t, proposal: p}
	})
}

func (t *tuner) edit(r *diagnose.Report, d *diagnose.Dependency) {
	t.read(r, d, func(targets []target) dialog { return newEditor(t, d.Edge, targets) })
}

func (t *tuner) offerUndo() {
	if len(t.made) == 0 {
		t.notify(warning, "Nothing to undo. Press e, then r, to reset an override made elsewhere.")
		return
	}
	t.dialog = &confirmUndo{t, t.made[len(t.made)-1]}
}

// read asks every instance for its settings, which also gives the versions
// that keep this operator from overwriting another.
func (t *tuner) read(r *diagnose.Report, d *diagnose.Dependency, next func([]target) dialog) {
	targets := targetsOf(r, d)
	wait := &message{title: "Reading the settings of " + d.String() + "…"}
	t.dialog = wait
	t.background(func(ctx context.Context) func() {
		targets := askAll(targets, func(to *target) (err error) {
			to.state, err = t.state(ctx, to, d.Edge)
			return err
		})
		return func() {
			switch {
			case t.dialog != dialog(wait): // dismissed meanwhile
			case len(answered(targets)) == 0:
				t.dialog = &message{title: "Cannot tune " + d.String(), paragraphs: problems(targets)}
			default:
				t.dialog = next(targets)
			}
		}
	})
}

// state makes sure that the endpoint's guard is the row's: one page may hold
// the metrics of several callers.
func (t *tuner) state(ctx context.Context, to *target, e diagnose.Edge) (*resiladmin.State, error) {
	state, err := t.client.State(ctx, to.url, e.Dependency)
	if err != nil {
		return nil, err
	}
	own := cmp.Or(t.aliases[state.Caller], state.Caller)
	if own != e.Caller && (slices.Contains(to.callers, own) || !t.addsNamespace(e.Caller, state.Caller)) {
		return nil, fmt.Errorf("the admin endpoint there is that of %s, not of %s", state.Caller, e.Caller)
	}
	return state, nil
}

// addsNamespace reports whether a row's caller is service.NAMESPACE, or an alias of that.
func (t *tuner) addsNamespace(caller, service string) bool {
	for name, alias := range t.aliases {
		if alias == caller && strings.HasPrefix(name, service+".") {
			return true
		}
	}
	return strings.HasPrefix(caller, service+".")
}

func (t *tuner) apply(p proposal) {
	c := change{p, rand.Text()}
	request := resiladmin.Change{Dependency: p.edge.Dependency, ID: c.id}
	if p.reset {
		request.Reset = []string{p.setting}
	} else {
		request.Set, request.TTLSeconds = map[string]string{p.setting: p.value}, p.ttl.Seconds()
	}
	if p.ceiling != "" {
		request.Set["bulkhead.size"] = p.ceiling
	}
	t.dialog = nil
	t.notify(muted, "Applying…")
	t.background(func(ctx context.Context) func() {
		sent := askAll(answered(p.targets), func(to *target) error {
			request := request
			request.Caller, request.Version = to.state.Caller, to.state.Version
			return t.send(ctx, to, request)
		})
		// An instance that gave no answer may have taken the change, so undo asks it too.
		c.targets = retryable(sent, func(to target) bool { return !refused(to.err) })
		return func() {
			if len(c.targets) > 0 {
				t.made = append(t.made[max(len(t.made)-undoDepth+1, 0):], c)
			}
			unread := slices.DeleteFunc(slices.Clone(p.targets), func(to target) bool { return to.err == nil })
			t.reportResult("Changed", c, slices.Concat(sent, unread), " Press u to undo.")
		}
	})
}

func (t *tuner) undo(c change) {
	t.made = slices.DeleteFunc(t.made, func(made change) bool { return made.id == c.id })
	t.dialog = nil
	t.notify(muted, "Undoing…")
	t.background(func(ctx context.Context) func() {
		sent := askAll(c.targets, func(to *target) error {
			return t.send(ctx, to, resiladmin.Change{Caller: to.state.Caller, Dependency: c.edge.Dependency, Undo: c.id})
		})
		return func() {
			// Those that did not answer can be asked again.
			if c.targets = retryable(sent, func(to target) bool { return to.err != nil && !refused(to.err) }); len(c.targets) > 0 {
				t.made = append(t.made, c)
			}
			t.reportResult("Restored", c, sent, "")
		}
	})
}

// send goes on when the user quits, so that a change does not reach only some instances.
func (t *tuner) send(ctx context.Context, to *target, request resiladmin.Change) error {
	_, err := t.client.Apply(context.WithoutCancel(ctx), to.url, request)
	return err
}

// reportResult reports success in the footer. Anything less must be dismissed.
func (t *tuner) reportResult(did string, c change, sent []target, hint string) {
	done, what := len(answered(sent)), c.setting+" of "+c.edge.String()
	if done == len(sent) {
		t.notify(good, "✓ "+did+" "+what+"."+hint)
		return
	}
	t.notify(plain, "")
	title := fmt.Sprintf("%s %s on only %d of %d instances", did, what, done, len(sent))
	if done == 0 {
		title = "No instance confirms the change to " + what
	}
	t.dialog = &message{title: title, paragraphs: problems(sent)}
}
