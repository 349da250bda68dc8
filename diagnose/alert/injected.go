package alert

import (
	"fmt"
	"time"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
)

func checkInjected(e *cause.Edge) *sign {
	j := &e.Injection
	s := &sign{severity: Warning, proven: true, exact: true, since: j.Since, action: e.InjectedAction()}
	switch ago := e.Now.Sub(j.Unseen); {
	case j.On > 0:
		s.message = fmt.Sprintf("a fault is injected%s: %s", e.InjectedOn(), j.Settings())
		if left, known := j.SecondsLeft.Get(); known {
			s.message += ", for another " + show.Age(e.Now.Sub(measure.SecondsBefore(e.Now, left)).Round(time.Second))
		}
	case ago <= measure.TripShown:
		s.message, s.action = "a fault was injected, and ended, between two scrapes", "Nothing: the errors or delays of that moment were not real."
	default:
		return nil
	}
	return s
}

// Label is the alert's kind, with a mark if an injected fault explains it.
func (a *Alert) Label() string {
	if a.Injected && a.Kind != FaultInjected {
		return a.Kind + " (injected)"
	}
	return a.Kind
}
