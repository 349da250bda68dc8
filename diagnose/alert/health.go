package alert

import (
	"fmt"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/health"
)

// checkIll makes the rule for an edge whose calls are slow, or the one for those that fail.
func checkIll(kind string) func(*cause.Edge) *sign {
	return func(e *cause.Edge) *sign {
		v := e.Health.Worst()
		if !v.Ill() {
			return nil
		}
		s := illSign(v, e.Trouble(), kind)
		if s != nil {
			s.message, s.covers = fmt.Sprintf("calls to %s are %s: %s", e.Target, kind, s.message), []string{OnFallback}
			s.action = fmt.Sprintf("Look at %s.", e.Target)
		}
		return s
	}
}

// checkAnswers makes the same rules for what a service answers.
func checkAnswers(kind string) func(*cause.Service) *sign {
	return func(service *cause.Service) *sign {
		v := service.Verdict()
		if !v.Ill() {
			return nil
		}
		s := illSign(v, service.Trouble(), kind)
		if s != nil {
			s.message = fmt.Sprintf("%s is %s: %s", service.Name, kind, s.message)
			s.action = fmt.Sprintf("Look at %s.", service.Name)
		}
		return s
	}
}

func illSign(v *health.Verdict, t cause.Trouble, kind string) *sign {
	if t.Kind != kind {
		return nil
	}
	return &sign{severity: criticalIf(t.Severe), proven: v.Firm, unconfirmed: !v.Firm, past: v.Easing, since: v.Since, message: t.Evidence}
}
