package alert

import (
	"fmt"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
)

func checkSaturated(e *cause.Edge) *condition {
	if e.Pool.NearlyFull == 0 {
		return nil
	}
	return &condition{
		severity: criticalIf(e.RejectedShare() >= 0.05), raises: e.Pool.Ongoing,
		ended:   e.Pool.Full > 0 && e.Now.Sub(e.Pool.LastOngoing) > shortHold,
		implies: []string{LoadShed, DependencySlow, OnFallback},
		message: fmt.Sprintf("the pool is short of slots%s: %s", measure.OnSome(e.Pool.NearlyFull, len(e.Live)), e.PoolEvidence()),
		action:  fmt.Sprintf("Check whether %s has slowed down. If it has not, enlarge the pool.", e.Target),
	}
}
