package resil

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/resil/internal/spelling"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// AllowFaults lets whoever has the token inject a [Fault], as a drill does.
// Without it they are refused.
func AllowFaults() AdminOption {
	return func(a *admin) {
		a.faultsAllowed = true
		a.registry.faultsAllowed.Store(true)
	}
}

// checkFaults refuses a stack with new faults that are not allowed, would never
// end, or would miss their aim. overrides.mu must be held.
func (g *Guard) checkFaults(stack overrideStack, allowed bool) *resiladmin.Refusal {
	for _, o := range stack.minus(g.overrides.stack) {
		f := overrideStack{o}.over(Policy{}).Fault
		switch {
		case f == Fault{}:
			continue
		case !allowed:
			return refuse(resiladmin.FaultsNotAllowed, "this service does not allow faults; it must pass resil.AllowFaults() to AdminHandler")
		case o.expires.IsZero():
			return refuse(resiladmin.Invalid, "%s needs a TTL, so that the fault ends whatever becomes of you; resiltop tune takes one as --ttl 1m", o.setting)
		case f.Member == "":
			continue
		}
		if names := g.memberNames(); len(names) == 0 {
			return refuse(resiladmin.Invalid, "fault.member: %s has no cluster", g.name)
		} else if !slices.Contains(names, f.Member) {
			hint := spelling.Hint(f.Member, names, fmt.Sprintf("; it has %.200s", strings.Join(names, ", ")))
			return refuse(resiladmin.Invalid, "fault.member: %s has no member %.60q%s", g.name, f.Member, hint)
		}
	}
	if err := stack.checkMemberLasts(); err != nil {
		return refuse(resiladmin.Invalid, "%v", err)
	}
	return nil
}

// checkMemberLasts checks that no TTL turns a fault on one member into a fault on all.
func (s overrideStack) checkMemberLasts() error {
	before := s.over(Policy{}).Fault
	for _, t := range s.expiries() {
		after := s.at(t).over(Policy{}).Fault
		if after.On() && after.Member != before.Member {
			return errors.New("fault.member would end before the rest of the fault, which would then hit other members; set them together")
		}
		before = after
	}
	return nil
}

func (g *Guard) memberNames() (names []string) {
	g.lock()
	defer g.unlock()
	if g.circuit.members != nil {
		for _, m := range g.circuit.members.list {
			names = append(names, m.name)
		}
	}
	return names
}

// logFault warns whoever reads the log that the errors which follow are not real.
func logFault(log *slog.Logger, result *resiladmin.Result) {
	before, after := faultOf(result.Before), faultOf(result.After)
	switch {
	case before == after:
	case after.On():
		log.Warn("resil: injecting a fault", "fault", Policy{Fault: after}.String())
	case before.On():
		log.Warn("resil: the injected fault has ended")
	}
}

func faultOf(state resiladmin.State) Fault {
	var p Policy
	for _, name := range settingsOf("fault") {
		_ = p.Set(name, state.InForce[name]) // Get wrote it.
	}
	return p.Fault
}
