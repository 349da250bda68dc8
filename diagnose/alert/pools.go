package alert

import (
	"fmt"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
)

func checkSaturated(e *cause.Edge) *sign {
	if e.Pool.Nearly == 0 {
		return nil
	}
	return &sign{
		severity: criticalIf(e.RejectedShare() >= 0.05 || e.HeldUpByDatabase() && e.From.Trouble().Severe), proven: e.Pool.Ongoing,
		past:    e.Pool.Full > 0 && e.Now.Sub(e.Pool.LastOngoing) > shortHold,
		covers:  []string{LoadShed, DependencySlow, OnFallback},
		message: fmt.Sprintf("the pool is short of slots%s: %s", measure.OnSome(e.Pool.Nearly, len(e.Live)), e.PoolEvidence()),
		action:  fmt.Sprintf("Check whether %s has slowed down. If it has not, enlarge the pool.", e.Target),
	}
}
