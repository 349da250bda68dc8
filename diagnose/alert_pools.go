package diagnose

import (
	"fmt"

	"github.com/resiltop/resiltop/scrape"
)

func checkSaturated(e *edgeWatch) *sign {
	if e.pool.nearly == 0 {
		return nil
	}
	c := e.poolCounts()
	rejected := shareOfCalls(c, scrape.Known(overflow(c))).Or(0)
	s := &sign{
		severity: criticalIf(rejected >= 0.05), proven: e.pool.ongoing, past: e.pool.full > 0 && !e.pool.sudden && e.now.Sub(e.fault.at) > shortHold,
		covers:  []string{LoadShed, DependencySlow},
		message: fmt.Sprintf("the pool is short of slots%s: %s", onSome(e.pool.nearly, len(e.live)), e.poolEvidence()),
	}
	origin := e.origin()
	switch {
	case origin != e || e.fault.blamesTarget():
		s.action = fmt.Sprintf("Look at %s first. A bigger pool here would only feed the cascade.", origin.subject())
	case e.pool.nearly < len(e.live)/2:
		s.action = "Only some instances are full: check how the load is balanced, and their settings."
	case e.usual.known() && !e.pool.sudden:
		s.action = fmt.Sprintf("Raise bulkhead.size to the suggested size, if %s can take the load.", e.target)
	default:
		s.action = fmt.Sprintf("Check whether %s has slowed down. If it has not, enlarge the pool.", e.target)
	}
	return s
}
