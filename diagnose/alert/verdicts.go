package alert

import (
	"fmt"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/health"
)

// checkCalls makes the rule for an edge whose calls are slow, or the one for those that fail.
func checkCalls(kind string) func(*cause.Edge) *condition {
	return func(e *cause.Edge) *condition {
		v := e.Health.Worst()
		if !v.Unhealthy() {
			return nil
		}
		s := verdictCondition(v, e.Trouble(), kind)
		if s != nil {
			s.message, s.implies = fmt.Sprintf("calls to %s are %s: %s", e.Target, kind, s.message), []string{OnFallback}
			s.action = fmt.Sprintf("Look at %s.", e.Target)
		}
		return s
	}
}

// checkAnswers makes the same rules for what a service answers.
func checkAnswers(kind string) func(*cause.Service) *condition {
	return func(service *cause.Service) *condition {
		v := service.Verdict()
		if !v.Unhealthy() {
			return nil
		}
		s := verdictCondition(v, service.Trouble(), kind)
		if s != nil {
			s.message = fmt.Sprintf("%s is %s: %s", service.Name, kind, s.message)
			s.action = fmt.Sprintf("Look at %s.", service.Name)
		}
		return s
	}
}

func verdictCondition(v *health.Verdict, t cause.Trouble, kind string) *condition {
	if t.Kind != kind {
		return nil
	}
	return &condition{severity: criticalIf(t.Severe), raises: v.Confirmed, unconfirmed: !v.Confirmed, ended: v.Easing, since: v.Since, message: t.Evidence}
}
