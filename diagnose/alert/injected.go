package alert

import (
	"fmt"
	"time"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
)

func checkInjected(e *cause.Edge) *condition {
	j := &e.Injection
	s := &condition{severity: Warning, raises: true, noHold: true, since: j.Since, action: e.InjectedAction()}
	switch ago := e.Now.Sub(j.Unseen); {
	case j.On > 0:
		s.message = fmt.Sprintf("a fault is injected%s: %s", e.InjectedOn(), j.Settings())
		if left, known := j.SecondsLeft.Get(); known {
			s.message += ", for another " + show.Age(timecalc.FromSeconds(left).Round(time.Second))
		}
	case ago <= measure.TripShownFor:
		s.message, s.action = "a fault was injected, and ended, between two scrapes", "Nothing: the errors or delays of that moment were not real."
	default:
		return nil
	}
	return s
}
